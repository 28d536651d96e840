"""The base class of all criteria, and the adapter for plain functions."""

import inspect
from collections.abc import Callable
from functools import partial
from typing import ClassVar

import numpy as np

from .._predictions.matrix import PredictionMatrix
from .._predictions.rules import VOTE_RULES
from .._utils.parameters import Parameterized
from .._utils.typing import Array, Scoring
from ._objective import Objective, VoteObjective

METRIC_ADVICE = (
    "To apply a metric to the members' vote, pass a scorer: a name such as 'roc_auc', "
    "or sklearn.metrics.make_scorer(metric), with greater_is_better=False for a loss "
    "and response_method='predict_proba' if it needs probabilities."
)


class Criterion(Parameterized):
    """What a search maximizes.

    To write one, subclass this and define one of three methods. From the simplest to
    the fastest, they are :meth:`evaluate`, :meth:`evaluate_all` and :meth:`bind`.
    Constructor arguments become parameters that a grid search can reach.

    Examples
    --------
    >>> from skdiversity import select_members
    >>> from skdiversity.criteria import Criterion
    >>> class Coverage(Criterion):
    ...     def evaluate(self, y_true, predictions):
    ...         return (predictions == y_true[:, None]).any(axis=1).mean()
    >>> votes = [[0, 0, 1], [1, 1, 0], [0, 0, 1]]
    >>> select_members([0, 1, 1], votes, criterion=Coverage(), n_estimators=2).indices
    array([0, 2])
    """

    sign: ClassVar[int] = 1
    """-1 if the criterion is the negative of the quantity that it is named after."""
    on_votes: ClassVar[bool] = True
    """Whether it is defined on labels, so that ``voting="auto"`` means "hard"."""
    voting_rules: ClassVar[tuple[str, ...]] = tuple(VOTE_RULES)
    scores_subsets: ClassVar[bool] = True
    """False if it only ranks the next member, so that only forward search applies."""
    allows_repeats: ClassVar[bool] = True
    needs_labels: ClassVar[bool] = True

    @property
    def sized_by(self) -> Scoring:
        """What ``n_estimators="auto"`` compares: "brier", "log_loss" or a scorer."""
        return "brier"

    @property
    def is_slow(self) -> bool:
        """Whether each candidate costs a call, so that "auto" should try fewer."""
        return self._hook() == "evaluate"

    def evaluate(self, y_true: Array, predictions: Array) -> float:
        """Return the value of one subset, as :class:`FunctionCriterion` describes."""
        raise NotImplementedError(
            f"{type(self).__name__} must define evaluate(self, y_true, predictions)."
        )

    def evaluate_all(self, shares: Array, votes: PredictionMatrix) -> Array:
        """Return the value of many votes, of shape (candidates, classes, rows)."""
        raise NotImplementedError

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        """Return the :class:`Objective` that scores subsets of these predictions."""
        if self._hook() == "evaluate_all":
            return VoteObjective(
                votes, weights, partial(self.evaluate_all, votes=votes)
            )
        return FunctionObjective(votes, weights, self.evaluate)

    def check(self) -> None:
        """Refuse bad parameters before any work is done."""
        hook = self._hook()
        if hook != "bind" and type(self).bind is not Criterion.bind:
            raise TypeError(
                f"{type(self).__name__} defines {hook}, but it inherits from a "
                "criterion that would never call it. Subclass Criterion instead."
            )

    def _hook(self) -> str:
        """Name the fastest way of scoring that the most derived class defines."""
        for kind in type(self).__mro__:
            for hook in ("bind", "evaluate_all", "evaluate"):
                if hook in vars(kind) and kind is not Criterion:
                    return hook
        return "evaluate"


class FunctionCriterion(Criterion):
    """Maximize a plain function. Passing a function as ``criterion`` does this.

    It is called once per candidate and step, so it is slow, and "auto" tries at most
    50 members. Among single members that it cannot tell apart, or calls NaN, the most
    accurate is picked.

    Parameters
    ----------
    function : callable
        ``function(y_true, predictions) -> float``. `predictions` has one column of
        labels per pick, or probabilities if ``voting`` is "soft" or "product", or
        numbers for regression. Unequal weights need keyword arguments named ``weights``
        and ``sample_weight``. A label that a mask hides is replaced by its row's
        commonest usable label.

    Examples
    --------
    >>> from skdiversity import select_members
    >>> def mean_accuracy(y_true, predictions):
    ...     return (predictions == y_true[:, None]).mean()
    >>> votes = [[1, 0], [1, 1]]
    >>> select_members([0, 1], votes, criterion=mean_accuracy, n_estimators=1).indices
    array([1])
    """

    is_slow = True

    def __init__(self, function: Callable[..., float]) -> None:
        self.function = function

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        return FunctionObjective(votes, weights, self.function)


class FunctionObjective(Objective):
    """Calls a function on the predictions of every candidate subset."""

    first_pick = "score_then_accuracy"

    def __init__(
        self, votes: PredictionMatrix, weights: Array, function: Callable[..., float]
    ) -> None:
        super().__init__(votes, weights)
        self._function = function
        self._name = getattr(function, "__qualname__", repr(function))
        self._y = votes.task.decode(votes.y, votes.classes)
        self._predictions = _as_given(votes)
        self._options: dict[str, Array] = {}
        if votes.sample_weight is not None:
            self._require("sample_weight")
            self._options["sample_weight"] = votes.sample_weight
        if not self.uniform:
            self._require("weights")

    def _require(self, keyword: str) -> None:
        parameters = inspect.signature(self._function).parameters.values()
        if not any(p.name == keyword or p.kind is p.VAR_KEYWORD for p in parameters):
            raise ValueError(
                f"The criterion {self._name} would ignore {keyword}. Give it a keyword "
                f"argument named {keyword}, or use equal weights."
            )

    def score_steps(self, candidates: Array, step: int) -> Array:
        everyone = np.arange(len(self.counts))
        subsets = (
            np.repeat(everyone, self.counts + step * (everyone == c))
            for c in candidates
        )
        return np.array([self._call(subset) for subset in subsets])

    def _call(self, subset: Array) -> float:
        options = {} if self.uniform else {"weights": self.weights[subset]}
        arguments = self._y.copy(), self._predictions[:, subset]
        try:
            value = float(self._function(*arguments, **options, **self._options))
        except ZeroDivisionError:
            if len(subset) > 1:
                raise
            value = np.nan  # One member has no pairs to average over.
        except ValueError as error:
            raise ValueError(
                f"The criterion {self._name} failed on predictions of shape "
                f"{arguments[1].shape}: {error} A plain function gets one column per "
                f"member. {METRIC_ADVICE}"
            ) from error
        if np.isnan(value) and len(subset) > 1:
            raise ValueError(
                f"The criterion {self._name} returned NaN for the members "
                f"{subset.tolist()}. Make it return a number, larger for better."
            )
        return -np.inf if np.isnan(value) else value


def _as_given(votes: PredictionMatrix) -> Array:
    """Return samples-first predictions, with hidden entries filled in."""
    if votes.rule.reads_labels:
        labels = votes.labels()
        if votes.masked:
            commonest = votes.usable_support().sum(axis=0).argmax(axis=0)
            if votes.abstains:  # A silent member must not borrow the others' answer.
                commonest[:] = np.bincount(votes.y).argmax()
            labels = np.where(votes.usable(), labels, commonest)
        return votes.classes[labels.T]
    return votes.task.samples_first(votes.rule.shares(votes.support(), 1.0, axis=1))
