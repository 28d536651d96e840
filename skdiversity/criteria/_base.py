"""The base class of all criteria, and the adapter for plain functions."""

import copy
import inspect
from collections.abc import Callable
from functools import partial
from typing import ClassVar

import numpy as np

from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.rules import SOFT, VOTE_RULES
from .._core.utils.checks import Parameterized, check_option, warn
from .._core.utils.typing import Array, Scoring
from ._objective import Objective, VoteObjective

METRIC_ADVICE = (
    "To apply a metric to the members' vote, pass a scorer: a name such as 'roc_auc', "
    "or sklearn.metrics.make_scorer(metric), with greater_is_better=False for a loss "
    "and response_method='predict_proba' if it needs probabilities."
)
_HOW_TO_SAY = "as an attribute of its class or in FunctionCriterion(function, reads)"


def _labels(votes: PredictionMatrix) -> Array:
    labels = votes.labels()
    if votes.masked:
        counts = votes.hard.usable_support().sum(axis=0)
        # Less than one vote, so that the pool decides a tie, and not a class's name.
        favour = counts.mean(axis=1, keepdims=True) / (2 * votes.n_members)
        if votes.abstains:  # A silent member must not borrow the others' answer.
            counts[:] = np.bincount(votes.y, minlength=votes.n_classes)[:, None]
        commonest = (counts + favour).argmax(axis=0)
        labels = np.where(votes.usable(), labels, commonest)
    return votes.classes[labels.T]


def _own_votes(votes: PredictionMatrix) -> Array:
    """Return the vote that each member would give alone."""
    return votes.task.samples_first(votes.rule.shares(votes.support(), 1.0, axis=1))


READINGS: dict[str, Callable[[PredictionMatrix], Array]] = {
    "labels": _labels,
    "errors": lambda votes: votes.hard.errors().T,
    "votes": lambda votes: _own_votes(votes.hard),
    "probabilities": lambda votes: _own_votes(
        votes.under(SOFT) if votes.rule.reads_labels else votes
    ),
    "numbers": _own_votes,
}
"""What a criterion can read, samples first. Built-in ones read all but labels."""


class FunctionObjective(Objective):
    """Calls a function on the predictions of every candidate subset."""

    def __init__(
        self,
        votes: PredictionMatrix,
        weights: Array,
        function: Callable[..., float],
        reads: str | None,
        reading_order: tuple[str, str],
    ) -> None:
        super().__init__(votes, weights)
        self.first_pick = "score_or_accuracy" if reads else "score_then_accuracy"
        self._function = function
        self._name = getattr(function, "__qualname__", repr(function))
        self._y = votes.task.decode(votes.y, votes.classes)
        self._options: dict[str, Array] = {}
        if votes.sample_weight is not None:
            self._require("sample_weight")
            self._options["sample_weight"] = votes.sample_weight
        if not self.uniform:
            self._require("weights")
        # Without `reads`, a function may have these arguments for ends of its own.
        named = inspect.signature(function).parameters if reads else ()
        if "classes" in named:
            self._options["classes"] = votes.classes
        self._mask = votes.usable().T if votes.masked and "mask" in named else None

        reads = reads or self._find_reading(reading_order)
        self._predictions = READINGS[reads](votes)
        if reads == "labels" and votes.masked and self._mask is None:
            warn(
                f"The criterion {self._name} reads labels, so it cannot be compared "
                "with the built-in criteria on these rows. Some entries are hidden, as "
                "in-bag ones are. Built-in criteria see fractions there, which a label "
                f"cannot hold. To get the same, set reads='errors' or 'votes', "
                f"{_HOW_TO_SAY}. Or select on held-out rows, with cv=0.3 in an "
                "estimator or selection_cv=0.3 in compare_criteria."
            )

    def _require(self, keyword: str) -> None:
        parameters = inspect.signature(self._function).parameters.values()
        if not any(p.name == keyword or p.kind is p.VAR_KEYWORD for p in parameters):
            raise ValueError(
                f"The criterion {self._name} would ignore {keyword}. Give it a keyword "
                f"argument named {keyword}, or use equal weights."
            )

    def _find_reading(self, order: tuple[str, str]) -> str:
        """Give a function that does not say the first input, unless it fails on it."""
        if not self.votes.n_classes:
            return "numbers"
        if self.votes.rule.reads_labels:
            return "labels"
        # One member would let labels broadcast against probabilities without an error.
        pair = np.resize(np.flatnonzero(self.weights), 2)
        try:
            self._call(READINGS[order[0]](self.votes), pair)
        except Exception:  # If no input suits it, the search meets the error again.
            return order[1]
        return order[0]

    def score_steps(self, candidates: Array, step: int) -> Array:
        everyone = np.arange(len(self.counts))
        subsets = (
            np.repeat(everyone, self.counts + step * (everyone == c))
            for c in candidates
        )
        return np.array([self._score(subset) for subset in subsets])

    def _call(self, predictions: Array, subset: Array) -> float:
        options = dict(self._options)
        if not self.uniform:
            options["weights"] = self.weights[subset]
        if self._mask is not None:
            options["mask"] = self._mask[:, subset]
        return float(self._function(self._y.copy(), predictions[:, subset], **options))

    def _score(self, subset: Array) -> float:
        try:
            value = self._call(self._predictions, subset)
        except ZeroDivisionError:
            if len(subset) > 1:
                raise
            value = np.nan  # One member has no pairs to average over.
        except ValueError as error:
            raise ValueError(
                f"The criterion {self._name} failed on predictions of shape "
                f"{self._predictions[:, subset].shape}: {error} A plain function gets "
                f"one column per member. To choose what they hold, set reads, "
                f"{_HOW_TO_SAY}. {METRIC_ADVICE}"
            ) from error
        if np.isnan(value) and len(subset) > 1:
            raise ValueError(
                f"The criterion {self._name} returned NaN for the members "
                f"{subset.tolist()}. Make it return a number, larger for better."
            )
        return -np.inf if np.isnan(value) else value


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
    ...     reads = "errors"
    ...     def evaluate(self, y_true, errors):
    ...         return 1 - errors.prod(axis=1).mean()
    >>> votes = [[0, 0, 1], [1, 1, 0], [0, 0, 1]]
    >>> select_members([0, 1, 1], votes, criterion=Coverage(), n_estimators=2).indices
    array([0, 2])
    """

    reads: str | None = None
    """What :meth:`evaluate` gets under any vote. See :class:`FunctionCriterion`."""
    sign: ClassVar[int] = 1
    """-1 if the criterion is the negative of the quantity that it is named after."""
    voting_rules: ClassVar[tuple[str, ...]] = tuple(VOTE_RULES)
    scores_subsets: ClassVar[bool] = True
    """False if it only ranks the next member, so that few searches apply."""
    allows_repeats: ClassVar[bool] = True
    needs_labels: ClassVar[bool] = True
    _reading_order = "labels", "probabilities"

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
        return FunctionObjective(
            votes, weights, self.evaluate, self.reads, self._reading_order
        )

    def check(self) -> None:
        """Refuse bad parameters before any work is done."""
        if self.reads is not None:
            check_option("reads", self.reads, READINGS)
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

    It is called once per candidate and step, so it is slow, and "auto" tries at most 50
    members; with `reads`, it tries all of a pool of up to 100. If it calls every single
    member NaN, or equally good, the most accurate is picked first.

    Parameters
    ----------
    function : callable
        ``function(y_true, predictions) -> float``. `predictions` has one row per sample
        and one column per pick. Unequal weights need keyword arguments named
        ``weights`` and ``sample_weight``. With `reads`, the function also gets
        ``classes`` and any ``mask`` of usable entries, if it has such arguments.
    reads : {"labels", "errors", "votes", "probabilities", "numbers"}, default=None
        What `predictions` holds, under any vote. "errors" are 1.0 for a wrong label and
        0.0 for a right one. "votes" are one-hot labels; like "probabilities", they have
        a last axis for the classes. "numbers" are for regression. Where a mask hides an
        entry, these four hold what the built-in criteria see. A label cannot, so it
        becomes its row's commonest, with a warning. By default, a classifier's function
        gets labels, or probabilities if you name a soft or product vote. Under such a
        vote, one that fails on its input gets the other.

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

    def __init__(
        self, function: Callable[..., float], reads: str | None = None
    ) -> None:
        self.function = function
        self.reads = reads

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        return FunctionObjective(
            votes, weights, self.function, self.reads, self._reading_order
        )


def for_voting(criterion: Criterion, voting: str) -> Criterion:
    """Offer probabilities to a function first, if the user named a vote of them."""
    if voting not in ("soft", "product") or criterion.reads or not criterion.is_slow:
        return criterion
    criterion = copy.copy(criterion)
    criterion._reading_order = "probabilities", "labels"
    return criterion
