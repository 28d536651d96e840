"""The base class of all criteria, and the adapter for plain functions."""

import inspect
from collections.abc import Callable, Sequence
from typing import Any, ClassVar

import numpy as np
from sklearn.base import BaseEstimator

from .._predictions.matrix import PredictionMatrix
from .._predictions.rules import VOTING_RULES
from .._predictions.tally import staged_brier
from .._utils.typing import Array
from ._objective import Objective

SLOW_AUTO_LIMIT = 50


class Criterion(BaseEstimator):
    """What a search maximizes.

    To write one, subclass this and define ``evaluate(self, y_true, predictions)``,
    as described for :class:`FunctionCriterion`. Constructor arguments become
    parameters that a grid search can reach.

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
    voting_rules: ClassVar[tuple[str, ...]] = VOTING_RULES
    scores_subsets: ClassVar[bool] = True
    """False if it only ranks the next member, so that only forward search applies."""
    allows_repeats: ClassVar[bool] = True
    needs_labels: ClassVar[bool] = True

    def evaluate(self, y_true: Array, predictions: Array) -> float:
        """Return the value of the members in `predictions`; larger is better."""
        raise NotImplementedError(
            f"{type(self).__name__} must define evaluate(self, y_true, predictions)."
        )

    def _bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        return FunctionObjective(votes, weights, self.evaluate)

    def _check(self) -> None:
        """Refuse bad parameters before any work is done."""

    def _auto_limit(self) -> int:
        """Return the largest size that ``n_estimators="auto"`` should try."""
        is_slow = type(self)._bind is Criterion._bind
        return SLOW_AUTO_LIMIT if is_slow else 1000

    def _losses(
        self, votes: PredictionMatrix, subsets: Sequence[Array], weights: Array
    ) -> Array:
        """Return the losses by which ``n_estimators="auto"`` compares sizes."""
        return staged_brier(votes, subsets, weights)

    def _slack(self, best_loss: float) -> float:
        """Return how much loss a smaller ensemble may add."""
        return 0.01 * abs(best_loss)


class FunctionCriterion(Criterion):
    """Maximize a plain function. Passing a function as ``criterion`` does this.

    It is called once per candidate and step, so it is slow, and "auto" tries at most
    50 members. Among single members that it cannot tell apart, or calls NaN, the most
    accurate is picked.

    Parameters
    ----------
    function : callable
        ``function(y_true, predictions) -> float``. `predictions` has one column of
        labels per pick, or probabilities if ``voting`` is "soft" or "product". Unequal
        weights need keyword arguments named ``weights`` and ``sample_weight``. A label
        that a mask hides is replaced by its row's commonest usable label.

    Examples
    --------
    >>> from skdiversity import select_members
    >>> def mean_accuracy(y_true, predictions):
    ...     return (predictions == y_true[:, None]).mean()
    >>> votes = [[1, 0], [1, 1]]
    >>> select_members([0, 1], votes, criterion=mean_accuracy, n_estimators=1).indices
    array([1])
    """

    def __init__(self, function: Callable[..., float]) -> None:
        self.function = function

    def _bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        return FunctionObjective(votes, weights, self.function)

    def _auto_limit(self) -> int:
        return SLOW_AUTO_LIMIT


class FunctionObjective(Objective):
    """Calls a function on the predictions of every candidate subset."""

    first_pick = "score_then_accuracy"

    def __init__(
        self, votes: PredictionMatrix, weights: Array, function: Callable[..., Any]
    ) -> None:
        super().__init__(votes, weights)
        self._function = function
        self._name = getattr(function, "__qualname__", repr(function))
        self._y = votes.classes[votes.y]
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

    def _score(self, candidates: Array, step: int) -> Array:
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
        if np.isnan(value) and len(subset) > 1:
            raise ValueError(
                f"The criterion {self._name} returned NaN for the members "
                f"{subset.tolist()}. Make it return a number, larger for better."
            )
        return -np.inf if np.isnan(value) else value


def _as_given(votes: PredictionMatrix) -> Array:
    """Return samples-first predictions, with hidden entries filled in."""
    if votes.voting == "hard":
        labels = votes.labels()
        if votes.masked:
            commonest = votes.usable_support().sum(axis=0).argmax(axis=0)
            labels = np.where(votes.usable(), labels, commonest)
        return votes.classes[labels.T]
    support = votes.support().transpose(2, 0, 1)
    if votes.voting == "product":
        support = np.exp(support)
        support /= support.sum(axis=2, keepdims=True)
    return support
