"""ROC AUC and average precision after each step, with few sorts.

Sorting is the cost of these metrics. A histogram is several times cheaper, and gives
each candidate a ceiling. Only those whose ceiling reaches an exact score are sorted.
"""

import numpy as np

from .._predictions.matrix import PredictionMatrix
from .._predictions.rules import TOLERANCE, near_best
from .._scores.areas import Area, AreaMetric, Curve
from .._scores.ranks import BinnedRanks
from .._utils.blocks import CACHE_SIZED, blocks, fits_in_memory
from .._utils.typing import Array
from ._objective import Objective, VoteObjective

_FINEST_GRID = 2**30
_FINEST_EXACT_GRID = 10_000
_BINS_PER_ROW = (0.25, 2.0)


def area_objective(
    votes: PredictionMatrix, weights: Array, metric: AreaMetric
) -> Objective:
    """Return the fastest objective for an area under curves."""
    n_entries = votes.n_members * sum(len(curve.rows) for curve in metric.curves)
    if votes.rule.is_linear and fits_in_memory(4 * n_entries):
        return _ScreenedAreas(votes, weights, metric)
    return VoteObjective(votes, weights, metric)


class _Levels:
    """The members' weighted support on one curve's rows, rounded to integers."""

    def __init__(self, curve: Curve, levels: Array, is_exact: bool) -> None:
        self._curve, self._levels, self._is_exact = curve, levels, is_exact
        self._reach = int(levels.max())
        self._total = np.zeros(len(curve.rows), np.int64)

    def update(self, member: int, picks: int) -> None:
        self._total += np.int64(picks) * self._levels[member]

    def ceilings(
        self, area: Area, candidates: Array, step: int, size: int, bins_per_row: float
    ) -> tuple[Array, bool]:
        """Bound each candidate's area from above, and tell whether that is exact."""
        curve = self._curve
        # Dropping the lowest bits keeps the sums in 32, which halves the traffic.
        dropped = max(0, (int(self._total.max()) + self._reach).bit_length() - 29)
        total, reach = self._total >> dropped, self._reach >> dropped
        # Each pick may be off by half a level on each of two rows, and near ties count.
        is_exact = self._is_exact and not dropped
        doubt = 0 if is_exact else (2 * (size + 1) >> dropped) + 3
        top = int(total.max()) + (step > 0) * reach + doubt
        span = top - int(total.min()) + (step < 0) * reach + doubt
        shift = int(span / (2 * bins_per_row * len(total))).bit_length()
        if is_exact and span < 8 * len(total):
            shift = 0  # That is cheaper than to sort the candidates with many ties.
        is_exact, n_bins = is_exact and not shift, (span >> shift) + 2
        depth = (top + (1 << shift) - total).astype(np.int32)
        move, areas = np.subtract if step > 0 else np.add, []
        for part in blocks(len(candidates), len(depth), CACHE_SIZED):
            levels = self._levels.take(candidates[part], axis=0)
            levels >>= dropped
            ranks = BinnedRanks(
                move(depth, levels, out=levels),
                curve.n_positives,
                curve.row_weight,
                n_bins,
                shift,
                None if is_exact else doubt,
            )
            areas.append(area(ranks))
        return np.concatenate(areas), is_exact


class _ScreenedAreas(VoteObjective):
    def __init__(
        self, votes: PredictionMatrix, weights: Array, metric: AreaMetric
    ) -> None:
        super().__init__(votes, weights, metric)
        self._metric, self._bins_per_row = metric, _BINS_PER_ROW[0]
        self._levels = self._round_to(self._likely_grid()) or self._round_to(
            _FINEST_GRID
        )

    def update(self, member: int, amount: float) -> None:
        super().update(member, amount)
        for levels in self._levels:
            levels.update(member, round(amount / self.weights[member]))

    def score_contenders(self, candidates: Array, step: int) -> Array:
        options = self._metric.area, candidates, step, self.size, self._bins_per_row
        areas, exact = zip(*(c.ceilings(*options) for c in self._levels), strict=True)
        ceilings = self._metric.average(list(areas))
        if all(exact):
            return ceilings
        scores = np.full(len(candidates), -np.inf)
        leader = ceilings.argmax(keepdims=True)
        scores[leader] = self.score_steps(candidates[leader], step)
        # Long sums of weights round by more than the tolerance for ties.
        rivals = ceilings >= scores[leader] - 100 * TOLERANCE
        rivals[leader] = False
        if rivals.any():
            scores[rivals] = self.score_steps(candidates[rivals], step)
        self._adapt_bins((rivals & ~near_best(scores)).mean())
        return scores

    def _adapt_bins(self, sorted_in_vain: float) -> None:
        """Balance the cost of more bins against that of the sorts that they save."""
        cost_of_bins = 0.05 * self._bins_per_row
        if sorted_in_vain > 2 * cost_of_bins:
            self._bins_per_row = min(2 * self._bins_per_row, _BINS_PER_ROW[1])
        elif sorted_in_vain < cost_of_bins / 2:
            self._bins_per_row = max(self._bins_per_row / 2, _BINS_PER_ROW[0])

    def _likely_grid(self) -> int:
        """Guess n for which votes or rounded probabilities are multiples of 1/n."""
        rows = blocks(self.votes.n_rows, self.votes.n_members, 2**12)[0]
        sample = self.weights[:, None] * self.votes.support(rows)[:, -1]
        gaps = np.diff(np.unique(np.append(sample, [0, 1])))
        grid = round(1 / gaps[gaps > TOLERANCE].min())
        return grid if grid <= _FINEST_EXACT_GRID else _FINEST_GRID

    def _round_to(self, grid: int) -> list[_Levels]:
        """Return each curve's levels; none if a coarse grid does not hold them all."""
        curves, is_exact = self._metric.curves, grid != _FINEST_GRID
        members = np.arange(self.votes.n_members)
        tables = [np.empty((len(members), len(c.rows)), np.int32) for c in curves]
        for part in blocks(len(members), self.totals.size, 4 * CACHE_SIZED):
            support = self.support(members[part])
            for curve, table in zip(curves, tables, strict=True):
                scaled = support[:, curve.code].take(curve.rows, axis=1)
                scaled *= grid * self.weights[part, None]
                table[part] = np.rint(scaled)
                if is_exact and np.abs(scaled - table[part]).max() > 1e-14 * grid:
                    return []
        return [_Levels(*pair, is_exact) for pair in zip(curves, tables, strict=True)]
