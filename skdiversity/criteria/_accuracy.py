"""Criteria built on whether the vote is right, and their running sums."""

from functools import cached_property

import numpy as np

from .._core.predictions.aggregate import against_pool_winners, compact
from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.rules import SOFT, TOLERANCE, win_shares
from .._core.utils.memory import BLAS_SIZED, CACHE_SIZED, BlockStream, blocks
from .._core.utils.typing import Array
from ._base import Criterion
from ._objective import Objective


class AccuracyObjective(Objective):
    """A row is right if its true class beats every rival, and 1/k right if k tie."""

    def __init__(
        self, votes: PredictionMatrix, weights: Array, row_weight: Array | None
    ) -> None:
        votes = compact(votes)
        super().__init__(votes, weights)
        self._row_weight = row_weight
        self._total = votes.n_rows if row_weight is None else row_weight.sum()
        self._rows = np.arange(votes.n_rows)
        self._true_cells = votes.y.astype(np.intp) * votes.n_rows + self._rows
        self._true = np.zeros(votes.n_rows)
        self._rivals = np.zeros((votes.n_classes, votes.n_rows))
        self._rivals.put(self._true_cells, -np.inf)

    def win_shares(self) -> Array:
        """Return each class's part of each row's win under the current subset."""
        totals = self._rivals.copy()
        totals.put(self._true_cells, self._true)
        return win_shares(totals / self.vote_weight)

    def rightness(self) -> Array:
        """Return how right the current subset is on each row, from 0 to 1."""
        return self.win_shares().take(self._true_cells)

    def update(self, member: int, amount: float) -> None:
        one = np.array([member])
        if self.votes.has_hard_labels:
            labels = self.votes.labels(members=one)[0]
            self._true += amount * (labels == self.votes.y)
            cells = labels.astype(np.intp) * self.votes.n_rows + self._rows
            self._rivals.reshape(-1)[cells] += amount
        else:
            support = amount * self.votes.support(members=one)[0]
            self._true += support.take(self._true_cells)
            self._rivals += support

    def score_steps(self, candidates: Array, step: int) -> Array:
        if self.votes.has_hard_labels and step > 0:
            right = self._right_after_label()
        else:
            right = np.sum([self._right_after(*b, step) for b in self._leads], axis=0)
        return right[candidates] / self._total

    @property
    def _tolerance(self) -> float:
        return TOLERANCE * (self.vote_weight + 1)

    def _weight_at(self, rows: Array) -> Array:
        if self._row_weight is None:
            return np.ones(len(rows))
        return self._row_weight[rows]

    def _weigh(self, rows: Array, flags: Array) -> Array:
        """Sum (rows, members) flags over the rows."""
        if self._row_weight is not None:
            return self._row_weight[rows] @ flags
        # Bytes add up many times faster than the 64-bit integers that sum() uses.
        ones = flags.view(np.uint8)
        whole = len(ones) - len(ones) % 255
        runs = ones[:whole].reshape(255, -1).sum(axis=0, dtype=np.uint8)
        rest = ones[whole:].sum(axis=0, dtype=np.uint8)
        return runs.reshape(-1, len(rest)).sum(axis=0, dtype=float) + rest

    def _right_after_label(self) -> Array:
        """Return the weight of the rows that are right after each member's label."""
        lead = self._true - self._rivals.max(axis=0)
        is_close = np.abs(lead) <= self.weights.max() + self._tolerance
        sure = self._weight_at(np.flatnonzero(~is_close & (lead > 0))).sum()
        right, close = np.full(self.votes.n_members, sure), np.flatnonzero(is_close)
        for part in blocks(len(close), self.votes.n_classes, CACHE_SIZED):
            right += self._right_on_close_rows(close[part], lead[close[part]])
        return right

    def _right_on_close_rows(self, rows: Array, lead: Array) -> Array:
        # A label draws level with its class's opponent if its weight is what is
        # `needed`, and passes it with more. These tables are (classes, rows).
        tolerance, is_true = self._tolerance, self.votes.ideal(rows)
        needed = self._true[rows] - self._rivals[:, rows]
        shared = 1 / (1 + (needed <= lead + tolerance).sum(axis=0))
        now = np.where(lead > tolerance, 1.0, shared * (lead >= -tolerance))
        needed = np.where(is_true, -lead, needed)
        if_level = np.where(is_true, shared, now / (1 + now))
        reach = self.weights.max()
        after = np.where(reach >= needed - tolerance, if_level, now)
        after = np.where(reach > needed + tolerance, is_true, after)

        if self.uniform:
            # Most wrong labels have one and the same effect, and need no counting.
            usual = np.where(is_true, 0.0, after).max(axis=0)
            at, codes = np.nonzero((after != usual).T)
            gains = self._sum_gains(rows[at], codes, after[codes, at] - usual[at])
            return self._weight_at(rows) @ usual + gains
        at, codes = np.nonzero((after != now).T)
        needed, if_level = needed[codes, at], if_level[codes, at]
        cells, beyond = (rows[at], codes), is_true[codes, at] - if_level
        gains = self._sum_gains(*cells, if_level - now[at], needed - tolerance)
        gains += self._sum_gains(*cells, beyond, needed + tolerance)
        return self._weight_at(rows) @ now + gains

    def _sum_gains(
        self, rows: Array, codes: Array, gains: Array, needed: Array | None = None
    ) -> Array:
        """Sum, per member, the gains of the labels that it gives with enough weight."""
        total = np.zeros(self.votes.n_members)
        for gain in np.unique(gains):  # There are few, and flags are fast to count.
            cells = np.flatnonzero(gains == gain)
            for part in blocks(len(cells), len(total), 4 * CACHE_SIZED):
                at = cells[part]
                labels = self.votes.labels(rows[at]).T
                hits = labels == codes[at, None].astype(labels.dtype)
                if needed is not None:
                    hits &= self.weights > needed[at, None]
                total += gain * self._weigh(rows[at], hits)
        return total

    @cached_property
    def _leads(self) -> BlockStream["Leads"]:
        votes, weights = self.votes, self.weights
        kind = RoundedLeads if RoundedLeads.suit(votes) else Leads

        def read(block: slice) -> Leads:
            return kind(votes, weights, block)

        width = votes.n_members * votes.n_classes
        return BlockStream(read, votes.n_rows, width, BLAS_SIZED, kind.itemsize)

    def _right_after(self, block: slice, leads: "Leads", step: int) -> Array:
        least, most = leads.least, leads.most
        if step < 0:
            least, most = -most, -least
        tolerance, n_members = self._tolerance, self.votes.n_members
        needed = self._rivals[:, block] - self._true[block]
        possible = np.all(most >= needed - tolerance, axis=0)
        cells = np.flatnonzero(((least <= needed + tolerance) & possible).T)
        right = self._weight_at(block.start + np.flatnonzero(possible)).sum()
        if not len(cells):
            return np.full(n_members, right)

        at = cells // len(needed)
        starts = np.flatnonzero(np.concatenate([[True], at[1:] != at[:-1]]))
        rows, needed = block.start + at[starts], needed[cells - at * len(needed), at]
        loses, ties = leads.compare(cells, needed, step, tolerance)
        loses = _any_in_row(loses, starts)
        lost = self._weigh(rows, loses)
        if ties is not None and len(starts) == len(cells):
            lost += self._weigh(rows, ties) / 2
        elif ties is not None:
            n_ties = _count_in_row(ties, starts, self.votes.n_classes) * ~loses
            for count in range(1, int(n_ties.max()) + 1):
                lost += self._weigh(rows, n_ties == count) * count / (count + 1)
        return right - lost[:n_members]


def _any_in_row(flags: Array, starts: Array) -> Array:
    """Join the flags of each row's cells; eight members at a time, as one word."""
    if len(starts) == len(flags):
        return flags
    return np.bitwise_or.reduceat(flags.view(np.uint64), starts).view(bool)


def _count_in_row(flags: Array, starts: Array, most: int) -> Array:
    """Count the flags of each row's cells; in words too, if no byte can overflow."""
    if most > 255:
        return np.add.reduceat(flags, starts, dtype=np.intp)
    return np.add.reduceat(flags.view(np.uint64), starts).view(np.uint8)


class Leads:
    """Each member's weighted lead of the true class over each class, on some rows.

    A cell is a row and a class. ``least`` and ``most`` bound the members' leads in
    each cell, and have shape (classes, rows).
    """

    itemsize = 8

    def __init__(self, votes: PredictionMatrix, weights: Array, block: slice) -> None:
        self._votes, self._weights, self._block = votes, weights, block
        table = self._read()
        true = table[np.arange(len(table)), votes.y[block]]
        np.subtract(true[:, None], table, out=table)
        self.least, self.most = self._bounds(table)
        self._table = table.reshape(-1, votes.n_members)

    def compare(
        self, cells: Array, needed: Array, step: int, tolerance: float
    ) -> tuple[Array, Array | None]:
        """Mark the members whose lead, times `step`, is less than needed, and equal.

        Both have a row per cell, padded with False to whole 64-bit words. Without any
        tie, the second is None.
        """
        loses, ties = self._no_marks(cells), self._no_marks(cells)
        n_members = self._votes.n_members
        for part in blocks(len(cells), n_members, CACHE_SIZED // 2):
            leads, bar = self._table.take(cells[part], axis=0), needed[part, None]
            if step < 0:
                np.negative(leads, out=leads)
            np.less(leads, bar - tolerance, out=loses[part, :n_members])
            np.less_equal(leads, bar + tolerance, out=ties[part, :n_members])
        ties ^= loses
        return loses, ties if ties.any() else None

    def _read(self) -> Array:
        support = self._votes.support_by_row(self._block)
        if (self._weights != 1).any():
            support *= self._weights
        return support

    def _bounds(self, table: Array) -> tuple[Array, Array]:
        return table.min(axis=2).T.copy(), table.max(axis=2).T.copy()

    def _no_marks(self, cells: Array) -> Array:
        return np.zeros((len(cells), -(-self._votes.n_members // 8) * 8), dtype=bool)


class RoundedLeads(Leads):
    """`Leads` of unmasked probabilities in 16 bits, which are read four times as fast.

    Rounding moves a lead by less than one unit. The few comparisons that this leaves
    in doubt are repeated on the probabilities themselves.
    """

    itemsize = 2
    _UNITS = 32_000
    _AFFORDABLE_DOUBT = 0.05

    @classmethod
    def suit(cls, votes: PredictionMatrix) -> bool:
        """Tell whether doubts will be few. Answers such as 0 and 1 tie too often."""
        if votes.rule != SOFT or votes.masked:
            return False
        stride = 1 + votes.n_rows * votes.n_members * votes.n_classes // 2**13
        sample = votes.support(np.arange(0, votes.n_rows, stride)).ravel()
        shares = np.bincount((sample * cls._UNITS).astype(np.intp)) / len(sample)
        return bool(shares @ shares < cls._AFFORDABLE_DOUBT)

    def compare(
        self, cells: Array, needed: Array, step: int, tolerance: float
    ) -> tuple[Array, Array | None]:
        loses, n_members = self._no_marks(cells), self._votes.n_members
        # A lead at most `lowest` surely loses; one over three units more surely wins.
        lowest = np.floor(needed * self._UNITS - 1.01).astype(np.int16)
        doubts = []
        for part in blocks(len(cells), n_members, CACHE_SIZED):
            leads = self._table.take(cells[part], axis=0)
            if step < 0:
                np.negative(leads, out=leads)
            np.less_equal(leads, lowest[part, None], out=loses[part, :n_members])
            leads -= lowest[part, None] + 1  # Those that lose wrap to large numbers.
            close = np.flatnonzero(leads.view(np.uint16) <= 2)
            doubts.append(part.start * n_members + close)
        at, members = np.divmod(np.concatenate(doubts), n_members)
        excess = step * self._exact(cells[at], members) - needed[at]
        loses[at, members] = excess < -tolerance
        if not (is_tie := np.abs(excess) <= tolerance).any():
            return loses, None
        ties = self._no_marks(cells)
        ties[at, members] = is_tie
        return loses, ties

    def _read(self) -> Array:
        proba = self._votes.proba(self._block).T
        table = np.empty(proba.shape, np.int16)
        scale = self._UNITS * self._weights
        for part in blocks(len(proba), proba[0].size, CACHE_SIZED // 2):
            if (self._weights == 1).all() and proba.itemsize >= 4:
                # Converting in the stored order, and reordering after, is the faster.
                table[part] = (proba[part] * self._UNITS).astype(np.int16)
            else:
                table[part] = proba[part] * scale
        return table

    def _bounds(self, table: Array) -> tuple[Array, Array]:
        least, most = super()._bounds(table)
        return (least - 1.01) / self._UNITS, (most + 1.01) / self._UNITS

    def _exact(self, cells: Array, members: Array) -> Array:
        votes = self._votes
        rows, rivals = np.divmod(cells, votes.n_classes)
        rows += self._block.start
        true = votes.proba_at(members, votes.y[rows], rows).astype(np.float64)
        rival = votes.proba_at(members, rivals, rows)
        return (true - rival) * self._weights[members]


class Accuracy(Criterion):
    """Maximize the accuracy of the vote.

    This is reduced-error pruning (Margineantu and Dietterich, 1997), whose backfitting
    is left to ``search="floating"``. It lies between 0 and 1, and "auto" sizes by it.
    A row on which the true class ties with others, k in all, counts as 1/k right. A
    step reads only the rows that one more vote can flip.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="accuracy", n_estimators=3).indices
    array([0, 1, 2])
    """

    sized_by = "accuracy"

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        return AccuracyObjective(votes, weights, votes.sample_weight)


class BalancedAccuracy(Accuracy):
    """Maximize the vote's mean recall over the classes that occur.

    This is scikit-learn's ``balanced_accuracy_score``, between 0 and 1, and "auto"
    sizes by it. It costs the same as :class:`Accuracy`.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="balanced_accuracy", n_estimators=3).indices
    array([0, 1, 2])
    """

    sized_by = "balanced_accuracy"

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        return AccuracyObjective(votes, weights, votes.balanced_row_weight())


class Fidelity(Accuracy):
    """Maximize agreement with the whole pool's vote, which needs no labels.

    The share of rows on which the two votes agree, between 0 and 1; a tie in either is
    shared among its classes. "auto" takes the fewest members that come within one point
    of the best held-out agreement. It costs the same as :class:`Accuracy`.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> _, votes = datasets.make_toy_votes()
    >>> select_members(None, votes, criterion="fidelity", n_estimators=3).indices
    array([0, 1, 2])
    """

    needs_labels = False
    sized_by = "fidelity"

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        return super().bind(against_pool_winners(votes, weights), weights, seed)


class NetDiversity(Criterion):
    """Maximize good minus bad diversity.

    By Brown and Kuncheva's (2010) identity, this is the members' mean error minus the
    vote's error, between -1 and 1. It rewards weak members that are outvoted. A tied
    vote is partly right here, where the metric of this name gives it to the first
    class. It starts from the most accurate member and costs the same as
    :class:`Accuracy`.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="net_diversity", n_estimators=3).indices
    array([0, 1, 4])
    """

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        return _NetDiversity(votes, weights, votes.sample_weight)


class _NetDiversity(AccuracyObjective):
    first_pick = "accuracy"

    def score_steps(self, candidates: Array, step: int) -> Array:
        accuracies, amounts = self.votes.accuracies, self.amounts(candidates, step)
        right = amounts * accuracies[candidates]
        right += (self.counts * self.weights) @ accuracies
        return super().score_steps(candidates, step) - right / (
            self.vote_weight + amounts
        )
