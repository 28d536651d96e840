"""Criteria that maximize a diversity measure.

Each starts from the most accurate member. A member picked twice counts as two.
"""

from typing import ClassVar

import numpy as np

from .._core.predictions.gram import ResidualGram, joint_errors
from .._core.predictions.matrix import PredictionMatrix
from .._core.utils.memory import CACHE_SIZED, BlockStream
from .._core.utils.typing import Array
from ..metrics._formulas import (
    MOMENT_MEASURES,
    ROW_MEASURES,
    Moments,
    PairTable,
    ratio,
)
from ..metrics._regression import correlation_of, mean_residuals
from ._base import Criterion
from ._objective import Objective, QuadraticForm


class _MeasureObjective(Objective):
    first_pick = "accuracy"

    def __init__(
        self, votes: PredictionMatrix, weights: Array, measure: str, sign: int
    ) -> None:
        self._measure, self._sign = measure, sign
        super().__init__(votes, weights)


class MomentObjective(_MeasureObjective):
    """Tang's measures, from the sums of the wrong weight per row and of its square."""

    def start(self) -> None:
        self._joint = joint_errors(self.votes)
        self._errors = self._joint.diagonal
        self._squares = QuadraticForm(self._errors)
        self._wrong = self._self_weight = self._self_error = 0.0

    def update(self, member: int, amount: float) -> None:
        self._squares.update(member, amount, self._joint.row(member))
        self._wrong += amount * self._errors[member]
        self._self_weight += amount * self.weights[member]
        self._self_error += amount * self.weights[member] * self._errors[member]

    def score_steps(self, candidates: Array, step: int) -> Array:
        amounts, errors = self.amounts(candidates, step), self._errors[candidates]
        vote_weight, own = self.vote_weight + amounts, step * amounts**2
        scale = vote_weight**2 * self.votes.total_weight
        moments = Moments(
            size=self.size + step,
            mean=(self._wrong + amounts * errors)
            / (vote_weight * self.votes.total_weight),
            mean_square=self._squares.after(candidates, amounts) / scale,
            self_weight=(self._self_weight + own) / vote_weight**2,
            self_error=(self._self_error + own * errors) / scale,
        )
        return self._sign * MOMENT_MEASURES[self._measure](moments)

    def accuracies(self) -> Array:
        if self.votes.masked:
            return self.votes.merits
        return 1 - self._errors / self.votes.total_weight  # Saves a pass.


class PairObjective(_MeasureObjective):
    """The weighted mean over pairs of Q or the correlation."""

    def start(self) -> None:
        self._pairs = QuadraticForm(np.ones(self.votes.n_members))
        self._self_weight = 0.0

    def associations(self, member: int) -> Array:
        """Return the measure between one member and each member."""
        joint, total = joint_errors(self.votes), self.votes.total_weight
        errors = joint.diagonal / total
        table = PairTable(errors[member], errors, joint.row(member) / total)
        return getattr(table, self._measure)()

    def update(self, member: int, amount: float) -> None:
        row = self.associations(member)
        row[member] = 1.0
        self._pairs.update(member, amount, row)
        self._self_weight += amount * self.weights[member]

    def score_steps(self, candidates: Array, step: int) -> Array:
        if self.size + step == 1:
            return np.full(len(candidates), float(self._sign))
        amounts = self.amounts(candidates, step)
        own = self._self_weight + step * amounts**2
        pairs = self._pairs.after(candidates, amounts) - own
        return self._sign * ratio(pairs, (self.vote_weight + amounts) ** 2 - own, 1.0)


class _ResidualPairs(PairObjective):
    def associations(self, member: int) -> Array:
        gram, total = self.votes.derived(ResidualGram), self.votes.total_weight
        means, squares = self.votes.derived(mean_residuals), gram.diagonal / total
        own = means[member], squares[member]
        return correlation_of(gram.row(member) / total, own, (means, squares))


class RowObjective(_MeasureObjective):
    """A measure that is a mean over rows of a function of the wrong weight."""

    def start(self) -> None:
        votes = self.votes
        self._errors = BlockStream(
            votes.errors, votes.n_rows, votes.n_members, CACHE_SIZED
        )
        self._wrong = np.zeros(votes.n_rows)

    def update(self, member: int, amount: float) -> None:
        self._wrong += amount * self.votes.errors(members=np.array([member]))[0]

    def score_steps(self, candidates: Array, step: int) -> Array:
        amounts = step * self.weights[candidates, None]
        total, counted = np.zeros((2, len(candidates)))
        for block, errors in self._errors:
            wrong = (self._wrong[block] + amounts * errors[candidates]) / (
                self.vote_weight + amounts
            )
            terms, counts = ROW_MEASURES[self._measure](wrong, self.size + step)
            total += terms @ self.votes.row_weight[block]
            counted += counts @ self.votes.row_weight[block]
        return self._sign * ratio(total, counted, 0.0)


class _Measure(Criterion):
    _measure: ClassVar[str]
    _objective: ClassVar[type[MomentObjective | PairObjective | RowObjective]]

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        return self._objective(votes.hard, weights, self._measure, self.sign)


class Disagreement(_Measure):
    """Maximize how often exactly one member of a pair is right.

    ``2 mean(l (L - l)) / (L (L - 1))``, where l of L members are wrong on a row (Tang,
    eq. 6). A step costs one pass over the bit-packed errors.
    :func:`~skdiversity.metrics.disagreement` gives the range and the degenerate cases.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="disagreement", n_estimators=3).indices
    array([0, 4, 3])
    """

    _measure, _objective = "disagreement", MomentObjective


class DoubleFault(_Measure):
    """Minimize how often both members of a pair are wrong.

    ``mean(l (l - 1)) / (L (L - 1))``, where l of L members are wrong on a row (Tang,
    eq. 8). A step costs one pass over the bit-packed errors.
    :func:`~skdiversity.metrics.double_fault` gives the range and the degenerate cases.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="double_fault", n_estimators=3).indices
    array([0, 2, 3])
    """

    sign = -1
    _measure, _objective = "double_fault", MomentObjective


class KohaviWolpert(_Measure):
    """Maximize the Kohavi-Wolpert variance.

    ``mean(l (L - l)) / L**2``, where l of L members are wrong on a row (Tang, eq. 10).
    With equal weights it picks the same members as disagreement. A step costs one pass
    over the bit-packed errors. :func:`~skdiversity.metrics.kohavi_wolpert` gives the
    range and the degenerate cases.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="kohavi_wolpert", n_estimators=3).indices
    array([0, 4, 3])
    """

    _measure, _objective = "kohavi_wolpert", MomentObjective


class InterraterAgreement(_Measure):
    """Minimize the members' agreement on being right, corrected for chance.

    ``1 - mean(l (L - l)) / (L (L - 1) P (1 - P))``, where l of L members are wrong on a
    row and P is their mean accuracy (Tang, eq. 11). A step costs one pass over the
    bit-packed errors. :func:`~skdiversity.metrics.interrater_agreement` gives the range
    and the degenerate cases.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> criterion = "interrater_agreement"
    >>> select_members(y, votes, criterion=criterion, n_estimators=3).indices
    array([0, 4, 3])
    """

    sign = -1
    _measure, _objective = "interrater_agreement", MomentObjective


class GeneralizedDiversity(_Measure):
    """Maximize the chance that a member is right, given that another is wrong.

    ``1 - mean(l (l - 1)) / ((L - 1) mean(l))``, where l of L members are wrong on a row
    (Tang, eq. 12). A step costs one pass over the bit-packed errors.
    :func:`~skdiversity.metrics.generalized_diversity` gives the range and the
    degenerate cases.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> criterion = "generalized_diversity"
    >>> select_members(y, votes, criterion=criterion, n_estimators=3).indices
    array([0, 2, 3])
    """

    _measure, _objective = "generalized_diversity", MomentObjective


class Difficulty(_Measure):
    """Minimize the variance over rows of the share of members that are right.

    ``var(l / L)``, where l of L members are wrong on a row (Tang, eq. 13). A step costs
    one pass over the bit-packed errors. :func:`~skdiversity.metrics.difficulty` gives
    the range and the degenerate cases.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="difficulty", n_estimators=3).indices
    array([0, 2, 3])
    """

    sign = -1
    _measure, _objective = "difficulty", MomentObjective


class Entropy(_Measure):
    """Maximize how evenly the members split into right and wrong.

    ``mean(min(l, L - l)) / floor(L / 2)``, where l of L members are wrong on a row
    (Kuncheva and Whitaker, 2003). A step costs O(rows x members).
    :func:`~skdiversity.metrics.entropy` gives the range and the degenerate cases.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="entropy", n_estimators=3).indices
    array([0, 4, 3])
    """

    _measure, _objective = "entropy", RowObjective


class CoincidentFailure(_Measure):
    """Maximize how rarely failures coincide.

    The mean of ``(L - l) / (L - 1)`` over the rows with ``l > 0``, where l of L members
    are wrong on a row (Partridge and Krzanowski, 1997). A step costs O(rows x members).
    :func:`~skdiversity.metrics.coincident_failure` gives the range and the degenerate
    cases.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="coincident_failure", n_estimators=3).indices
    array([0, 2, 3])
    """

    _measure, _objective = "coincident_failure", RowObjective


class QStatistic(_Measure):
    """Minimize Yule's Q between the members' errors.

    The mean over pairs of ``(ad - bc) / (ad + bc)``, where both are right on a rows,
    both wrong on d, and one alone on b and c (Kuncheva and Whitaker, 2003). A step
    costs one pass over the bit-packed errors. :func:`~skdiversity.metrics.q_statistic`
    gives the range and the degenerate cases.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="q_statistic", n_estimators=3).indices
    array([0, 2, 3])
    """

    sign = -1
    _measure, _objective = "q_statistic", PairObjective


class Correlation(_Measure):
    """Minimize the correlation between the members' errors.

    The mean over pairs of Pearson's coefficient of the error indicators (Kuncheva and
    Whitaker, 2003). A step costs one pass over the bit-packed errors.
    :func:`~skdiversity.metrics.correlation` gives the range and the degenerate cases.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="correlation", n_estimators=3).indices
    array([0, 4, 3])
    """

    sign = -1
    _measure, _objective = "correlation", PairObjective


class ResidualCorrelation(Criterion):
    """Minimize the correlation between the members' residuals.

    The value is Pearson's coefficient, averaged over pairs, between -1 and 1. It starts
    from the member with the least error, and after that looks at diversity alone, which
    favours bad members. It costs the same as :class:`SquaredError`.

    Examples
    --------
    >>> from skdiversity import select_members
    >>> y, table = [0, 0, 0], [[1, 2, -3], [0, 0, 0], [-1, -2, 3]]
    >>> options = {"criterion": "residual_correlation", "n_estimators": 2}
    >>> select_members(y, table, **options).indices
    array([0, 2])
    """

    sign = -1

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        return _ResidualPairs(votes, weights, "residual_correlation", self.sign)
