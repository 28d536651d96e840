"""Ordering rules from the literature that judge a member beside those chosen."""

from math import ceil

import numpy as np

from .._core.predictions.gram import joint_errors
from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.rules import TOLERANCE
from .._core.utils.checks import check_share
from .._core.utils.memory import BLAS_SIZED, CACHE_SIZED, BlockStream, blocks
from .._core.utils.typing import Array
from ._accuracy import AccuracyObjective
from ._base import Criterion
from ._objective import Objective, QuadraticForm

_CHANCE = 0.5 + TOLERANCE  # A copy of the last pick has an error of exactly one half.


class Complementariness(Criterion):
    """Add the member that is right on most of the rows where the vote is wrong.

    The value is that share of all rows (Martínez-Muñoz and Suárez, 2004). It starts
    from the most accurate member and works with forward and Pareto search only. A step
    costs O(rows x members).

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="complementariness", n_estimators=3).indices
    array([0, 2, 3])
    """

    scores_subsets = False

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        return _Complementariness(votes, weights)


class MarginDistance(Criterion):
    """Minimize the distance from the summed signatures to a small positive target.

    A member's signature is +1 on the rows where it is right and -1 elsewhere. The
    chosen signatures are summed and divided by the size of the whole pool, and the
    value is their root mean squared distance from `target` (Martínez-Muñoz,
    Hernández-Lobato and Suárez, 2009). A step costs one pass over the bit-packed
    errors.

    Parameters
    ----------
    target : float, default=0.075
        The margin to aim for on every row. Raise it to keep a larger share of the pool.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="margin_distance", n_estimators=3).indices
    array([0, 4, 3])
    """

    sign = -1

    def __init__(self, target: float = 0.075) -> None:
        self.target = target

    def check(self) -> None:
        super().check()
        check_share("target", self.target)

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        return _MarginDistance(votes.hard, weights, self.target)


class DREP(Criterion):
    """Among the members least like the vote, add the one that makes it most accurate.

    Diversity regularized ensemble pruning (Li, Yu and Zhou, 2012); the value is the
    vote's accuracy. It works with forward and Pareto search only, and a step costs
    O(rows x members). Two departures: the paper stops once the error no longer falls,
    where ``n_estimators`` decides here; and its product of two ±1 outputs becomes
    agreement of labels, which orders members the same way and allows more classes.

    Parameters
    ----------
    rho : float, default=0.25
        The share of the remaining members, rounded up, to consider at each step.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="drep", n_estimators=3).indices
    array([0, 4, 3])
    """

    scores_subsets = False

    def __init__(self, rho: float = 0.25) -> None:
        self.rho = rho

    def check(self) -> None:
        super().check()
        check_share("rho", self.rho)

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        return _DREP(votes, weights, self.rho)


class UWA(Criterion):
    """Add the member that does best on the rows where the chosen ones are divided.

    Uncertainty weighted accuracy (Partalas, Tsoumakas and Vlahavas, 2010). A row's
    stake is the share of the chosen members that are wrong if their vote is right, and
    the share that are right if it is wrong; a tied vote is partly both. A candidate
    wins the stake where it is right and loses it elsewhere. The value is the mean over
    rows, between -1 and 1. It starts from the most accurate member, and a step costs
    O(rows x members). The paper also searches backward; here only forward and Pareto
    search work.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="uwa", n_estimators=3).indices
    array([0, 1, 2])
    """

    scores_subsets = False

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        return _UncertaintyWeighted(votes, weights)


class BoostingOrder(Criterion):
    """Add the member with the least error under AdaBoost's row weights.

    Boosting-based ordering (Martínez-Muñoz and Suárez, 2007). After a pick with the
    weighted error e, the rows that it gets wrong are divided by ``2 e`` and the others
    by ``2 (1 - e)``. Those weights only order the members, and take no part in the
    vote. It works with forward and Pareto search only, and a step costs O(rows x
    members).

    Two cases in which AdaBoost would stop are settled as follows, and were not checked
    against the paper's text. If every candidate's error is above one half, the weights
    are reset before the pick. A pick without errors, or still above one half, leaves
    them as they are.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="boosting_order", n_estimators=3).indices
    array([0, 2, 3])
    """

    sign = -1
    scores_subsets = allows_repeats = False

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        return _BoostingOrder(votes.hard, weights)


class _RowGains(AccuracyObjective):
    """Scores a candidate by what it earns on each row, beside the current vote."""

    first_pick = "accuracy"

    def __init__(self, votes: PredictionMatrix, weights: Array) -> None:
        super().__init__(votes, weights, votes.sample_weight)
        self._labels = votes.hard
        self._right = _right_answers(self._labels)

    def earned(self, gains: Array) -> Array:
        """Return each member's mean over the rows of the gains where it is right."""
        gains = gains * self.votes.row_weight / self.votes.total_weight
        return _sum_where_right(self._right, gains)


def _right_answers(votes: PredictionMatrix) -> BlockStream[Array]:
    return BlockStream(votes.true_support, votes.n_rows, votes.n_members, BLAS_SIZED)


def _sum_where_right(answers: BlockStream[Array], gains: Array) -> Array:
    return np.sum([right @ gains[block] for block, right in answers], axis=0)


class _Complementariness(_RowGains):
    def score_steps(self, candidates: Array, step: int) -> Array:
        missed = 1 - self.rightness() if self.size else np.ones(self.votes.n_rows)
        return self.earned(missed)[candidates]


class _UncertaintyWeighted(_RowGains):
    def start(self) -> None:
        self._right_weight = np.zeros(self.votes.n_rows)

    def update(self, member: int, amount: float) -> None:
        super().update(member, amount)
        right = self._labels.true_support(members=np.array([member]))[0]
        self._right_weight += amount * right

    def score_steps(self, candidates: Array, step: int) -> Array:
        stakes = np.ones(self.votes.n_rows)
        if self.size:
            right, vote = self._right_weight / self.vote_weight, self.rightness()
            stakes = vote * (1 - right) + (1 - vote) * right
        total = stakes @ self.votes.row_weight / self.votes.total_weight
        return 2 * self.earned(stakes)[candidates] - total


class _BoostingOrder(Objective):
    first_pick = "accuracy"

    def start(self) -> None:
        self._right = _right_answers(self.votes)
        self._initial = self.votes.row_weight / self.votes.total_weight
        self._order: list[int] = []
        self._row_weight, self._n_boosted = self._initial, 0

    def update(self, member: int, amount: float) -> None:
        if amount > 0:
            self._order.append(member)
        else:  # Boosting cannot be undone, so it starts again.
            self._order.remove(member)
            self._row_weight, self._n_boosted = self._initial, 0

    def score_steps(self, candidates: Array, step: int) -> Array:
        for member in self._order[self._n_boosted :]:
            self._boost(self.votes.errors(members=np.array([member]))[0])
        self._n_boosted = len(self._order)
        errors = 1 - _sum_where_right(self._right, self._row_weight)[candidates]
        if errors.min() > _CHANCE:
            errors = 1 - _sum_where_right(self._right, self._initial)[candidates]
        return -errors

    def _boost(self, wrong: Array) -> None:
        if wrong @ self._row_weight > _CHANCE:
            self._row_weight = self._initial
        error = wrong @ self._row_weight
        if 0 < error <= _CHANCE:
            factors = wrong / error + (1 - wrong) / (1 - error)
            self._row_weight = self._row_weight * factors / 2


class _MarginDistance(Objective):
    def __init__(self, votes: PredictionMatrix, weights: Array, target: float) -> None:
        super().__init__(votes, weights)
        self._target = target
        self._joint = joint_errors(votes)
        self._squares = QuadraticForm(self._joint.diagonal)

    def update(self, member: int, amount: float) -> None:
        self._squares.update(member, amount, self._joint.row(member))

    def score_steps(self, candidates: Array, step: int) -> Array:
        # With l the wrong weight on a row, the summed signature is vote_weight - 2 l.
        amounts, errors = self.amounts(candidates, step), self._squares.diagonal
        wrong = (self.counts * self.weights) @ errors + amounts * errors[candidates]
        pool = self.weights.sum()
        excess = self.vote_weight + amounts - self._target * pool
        spread = self._squares.after(candidates, amounts) - excess * wrong
        squares = excess**2 + 4 * spread / self.votes.total_weight
        return -np.sqrt(np.maximum(squares, 0.0)) / pool


class _DREP(AccuracyObjective):
    first_pick = "accuracy"

    def __init__(self, votes: PredictionMatrix, weights: Array, rho: float) -> None:
        super().__init__(votes, weights, votes.sample_weight)
        self._rho = rho
        self._vote = np.zeros((self.votes.n_classes, votes.n_rows))
        self._agreement = np.zeros(votes.n_members)

    def best(self, counts: Array, candidates: Array, step: int) -> tuple[int, float]:
        self.move_to(counts)
        if self.size:
            self._follow(self.win_shares())
            order = np.argsort(self._agreement[candidates].round(12), kind="stable")
            n_kept = max(1, ceil(self._rho * len(candidates) - 1e-9))
            candidates = np.sort(candidates[order[:n_kept]])
        return super().best(counts, candidates, step)

    def _follow(self, vote: Array) -> None:
        """Update each member's agreement with the vote, on the rows that changed."""
        change, self._vote = vote - self._vote, vote
        rows, codes = change.T.nonzero()
        gains = change[codes, rows] * self.votes.row_weight[rows]
        for part in blocks(len(rows), self.votes.n_members, CACHE_SIZED):
            judged = self.votes.hard.take(rows[part]).against(codes[part])
            agreed = judged.true_support() @ gains[part]
            self._agreement += agreed / self.votes.total_weight
