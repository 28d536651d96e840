"""Criteria that maximize the worst margins."""

import numpy as np

from .._core.predictions.aggregate import compact
from .._core.predictions.gram import PackedErrors
from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.rules import TOLERANCE, near_best
from .._core.utils.checks import check_option, check_share
from .._core.utils.memory import blocks
from .._core.utils.typing import Array
from ..metrics._ensemble import MARGIN_KINDS
from ..metrics._formulas import margins_of, mean_of_worst
from ._base import Criterion
from ._objective import Objective, VoteObjective


class MinMargin(Criterion):
    """Maximize the least margin on any row.

    The margin is the true class's share of the vote minus the others' (Tang, eq. 14),
    between -1 and 1. The least one ties for most candidates, so ties go to the better
    next-worst margin, and so on; row weights count there like repeated rows. It starts
    from the most accurate member. A step reads only the rows near the worst.

    Parameters
    ----------
    kind : {"sum", "max"}, default="sum"
        Subtract all other classes' shares, or the largest.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="min_margin", n_estimators=3).indices
    array([0, 2, 3])
    """

    def __init__(self, kind: str = "sum") -> None:
        self.kind = kind

    def check(self) -> None:
        super().check()
        check_option("kind", self.kind, MARGIN_KINDS)

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        if not _is_linear(votes, self.kind):
            return _AnyMinMargin(compact(votes), weights, self.kind)
        is_unweighted = votes.sample_weight is None and (weights == 1).all()
        if votes.has_hard_labels and is_unweighted:
            return _PackedMinMargin(votes, weights)
        return LinearMinMargin(votes, weights)


class SoftMargin(Criterion):
    """Maximize the mean of the worst share of margins.

    This is the regularised minimum margin whose absence Tang notes (section 3.2): a few
    noisy rows no longer decide. It lies between -1 and 1 and starts from the most
    accurate member. A step costs O(rows x members).

    Parameters
    ----------
    quantile : float, default=0.25
        The share of the rows to average. Keep it above the share that every member
        gets wrong.
    kind : {"sum", "max"}, default="sum"
        Subtract all other classes' shares, or the largest.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> from skdiversity.criteria import SoftMargin
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion=SoftMargin(0.5), n_estimators=3).indices
    array([0, 1, 2])
    """

    def __init__(self, quantile: float = 0.25, kind: str = "sum") -> None:
        self.quantile = quantile
        self.kind = kind

    def check(self) -> None:
        super().check()
        check_share("quantile", self.quantile)
        check_option("kind", self.kind, MARGIN_KINDS)

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        if _is_linear(votes, self.kind):
            return _LinearSoftMargin(votes, weights, self.quantile)
        votes = compact(votes)

        def evaluate(shares: Array) -> Array:
            margins = margins_of(shares, votes.y, self.kind)
            return mean_of_worst(margins, votes.sample_weight, self.quantile)

        objective = VoteObjective(votes, weights, evaluate)
        objective.first_pick = "accuracy"
        return objective


def _is_linear(votes: PredictionMatrix, kind: str) -> bool:
    return votes.rule.is_linear and (kind == "sum" or votes.n_classes == 2)


def _lexicographic_best(margins: Array, row_weight: Array) -> Array:
    """Return the candidates (rows of `margins`) with the best sorted margins."""
    alive = np.arange(len(margins))
    while len(alive) > 1:
        # A row on which all agree shifts every distribution alike.
        differs = margins.max(axis=0) > margins.min(axis=0) + TOLERANCE
        if not differs.any():
            break
        margins, row_weight = margins[:, differs], row_weight[differs]
        at_worst = margins <= margins.min(axis=1).max() + TOLERANCE
        keep = near_best(margins.min(axis=1).clip(max=2))
        keep[keep] = near_best(-(at_worst[keep] @ row_weight))
        margins, alive = np.where(at_worst, np.inf, margins)[keep], alive[keep]
    return alive


class _LinearMargins(Objective):
    """Margins that are twice the weighted mean support for the true class, minus 1."""

    first_pick = "accuracy"

    def start(self) -> None:
        self._true = np.zeros(self.votes.n_rows)

    def update(self, member: int, amount: float) -> None:
        self._true += amount * self.votes.true_support(members=np.array([member]))[0]

    def _margins(self, candidates: Array, step: int, rows: Array | slice) -> Array:
        amounts = step * self.weights[candidates, None]
        if isinstance(rows, slice) or 8 * len(candidates) < self.votes.n_members:
            support = self.votes.true_support(rows, candidates)
        else:
            support = self.votes.true_support(rows)[candidates]
        return (self._true[rows] + amounts * support) * (
            2 / (self.vote_weight + amounts)
        ) - 1


class _LinearSoftMargin(_LinearMargins):
    def __init__(
        self, votes: PredictionMatrix, weights: Array, quantile: float
    ) -> None:
        super().__init__(votes, weights)
        self._quantile = quantile

    def score_steps(self, candidates: Array, step: int) -> Array:
        # A row more than one vote above the quantile cannot fall below it.
        weight = self.votes.row_weight
        edge = np.quantile(
            self._true, self._quantile, weights=weight, method="inverted_cdf"
        )
        rows = np.flatnonzero(self._true <= edge + self.weights.max() * (1 + 1e-9))
        share = min(1.0, self._quantile * weight.sum() / weight[rows].sum())
        row_weight = None if self.votes.sample_weight is None else weight[rows]
        parts = blocks(len(candidates), len(rows))
        margins = (self._margins(candidates[part], step, rows) for part in parts)
        return np.concatenate(
            [mean_of_worst(part, row_weight, share) for part in margins]
        )


class LinearMinMargin(_LinearMargins):
    """The least margin, for any weights, masks and probabilities."""

    def score_steps(self, candidates: Array, step: int) -> Array:
        rows = np.flatnonzero(self._true <= self._true.min() + self.weights.max())
        parts = blocks(len(rows), self.votes.n_members)
        least = [self._margins(candidates, step, rows[p]).min(axis=1) for p in parts]
        return np.min(least, axis=0)

    def break_tie(self, tied: Array, step: int) -> int:
        if len(tied) == 1:
            return int(tied[0])
        order, n_worst = np.argsort(self._true), 64
        while len(tied) > 1:
            rows = np.sort(order[:n_worst])
            margins = self._margins(tied, step, rows)
            if n_worst < len(order):  # The rows left out end no lower than this.
                amounts = step * self.weights[tied]
                lowest = self._true[order[n_worst]] + np.minimum(amounts, 0)
                floor = (2 * lowest / (self.vote_weight + amounts) - 1).min()
                margins[margins >= floor - TOLERANCE] = np.inf
            tied = tied[_lexicographic_best(margins, self.votes.row_weight[rows])]
            if n_worst >= len(order):
                break
            n_worst *= 8
        return int(tied[0])


class _PackedMinMargin(LinearMinMargin):
    """With equal votes, rows fall into levels by how many members are right.

    The sorted margins are best for the candidate that moves the fewest rows down,
    or fails to lift the fewest, on the worst level; then on the next, and so on.
    """

    def start(self) -> None:
        super().start()
        self._errors = self.votes.derived(PackedErrors)

    def update(self, member: int, amount: float) -> None:
        bits = self._errors.bits[member].view(np.uint8)
        self._true += amount * np.unpackbits(
            ~bits, count=len(self._true), bitorder="little"
        )

    def _left_low(self, candidates: Array, step: int, level: float) -> Array:
        """Count the rows of one level that end on the lower of their two outcomes."""
        rows = self._true == level
        wrong = self._errors.among(rows, candidates)
        return wrong if step > 0 else np.count_nonzero(rows) - wrong

    def score_steps(self, candidates: Array, step: int) -> Array:
        worst = self._true.min()
        lifted = self._left_low(candidates, step, worst) == 0
        return 2 * (worst + min(step, 0) + lifted) / (self.vote_weight + step) - 1

    def break_tie(self, tied: Array, step: int) -> int:
        for level in range(int(self._true.min()), self.size + 1):
            if len(tied) == 1:
                break
            low = self._left_low(tied, step, level)
            tied = tied[low == low.min()]
        return int(tied[0])

    def accuracies(self) -> Array:
        return 1 - self._errors.diagonal / self.votes.total_weight


class _AnyMinMargin(VoteObjective):
    """The least margin where it is not linear in the members' weights."""

    first_pick = "accuracy"

    def __init__(self, votes: PredictionMatrix, weights: Array, kind: str) -> None:
        self._kind = kind
        super().__init__(
            votes, weights, lambda s: margins_of(s, votes.y, kind).min(axis=1)
        )

    def break_tie(self, tied: Array, step: int) -> int:
        best = tied[:0]
        for part in blocks(len(tied), self.totals.size):
            rivals = np.concatenate([best, tied[part]])
            margins = margins_of(self.shares(rivals, step), self.votes.y, self._kind)
            best = rivals[_lexicographic_best(margins, self.votes.row_weight)][:1]
        return int(best[0])
