"""ROC AUC and average precision after each step, with few sorts."""

import numpy as np

from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.rules import SOFT, TOLERANCE
from .._core.utils.memory import CACHE_SIZED, blocks, fits_in_memory
from .._core.utils.typing import Array
from .._scoring.area_ceilings import Ceilings, CurveSums, Workspace
from .._scoring.areas import AreaMetric, Curve
from ._objective import Objective

_ROUNDING = 100 * TOLERANCE  # Long sums of weights round by more than ties do.
_FEW_ENTRIES = 2**13  # Sorting so many takes no longer than the calls around it.
_REST = 5  # Steps without ceilings, after one in which they ruled out too few.


class ScreenedAreas(Objective):
    """An area under curves, for which only the contenders' rows are sorted.

    Coarse histograms give each candidate a ceiling. Fine ones lower the ceilings that
    reach the leader's score, and those that still reach the best score are sorted.
    """

    def __init__(
        self, votes: PredictionMatrix, weights: Array, metric: AreaMetric
    ) -> None:
        super().__init__(votes, weights)
        self._metric = metric
        tables = zip(metric.curves, _read(votes, metric.curves), strict=True)
        self._sums = [CurveSums(c, metric.area, table, weights) for c, table in tables]
        self._workspace = Workspace(votes.n_rows, votes.n_members)
        self._n_rows = max(len(curve.rows) for curve in metric.curves)
        self._fine_bins = 2.0 * self._n_rows + _FEW_ENTRIES
        self._coarse_bins, self._rest = self._fine_bins / 16, 0

    @staticmethod
    def suit(votes: PredictionMatrix, metric: AreaMetric) -> bool:
        """Tell whether the vote is a mean, and all that it ranks fits in memory."""
        n_entries = votes.n_members * sum(len(curve.rows) for curve in metric.curves)
        return votes.rule.is_linear and fits_in_memory(8 * n_entries)

    def update(self, member: int, amount: float) -> None:
        for sums in self._sums:
            sums.totals += amount * sums.support[member]

    def score_steps(self, candidates: Array, step: int) -> Array:
        scores = np.empty(len(candidates))
        for part in blocks(len(candidates), self._n_rows, CACHE_SIZED // 2):
            members = candidates[part]
            amounts = step * self.weights[members, None]
            areas = [s.areas(members, amounts, self.vote_weight) for s in self._sums]
            scores[part] = self._metric.average(areas)
        return scores

    def score_contenders(self, candidates: Array, step: int) -> Array:
        if self._rest or len(candidates) * self._n_rows < 4 * _FEW_ENTRIES:
            self._rest = max(self._rest - 1, 0)
            return self.score_steps(candidates, step)
        curves = [
            Ceilings(sums, step, self.vote_weight, self._workspace)
            for sums in self._sums
        ]
        ceilings = self._bound(curves, candidates, self._coarse_bins)
        if all(curve.is_exact for curve in curves):
            return ceilings

        scores = np.full(len(candidates), -np.inf)
        leader = ceilings.argmax(keepdims=True)
        scores[leader] = self.score_steps(candidates[leader], step)
        ceilings[leader] = -np.inf
        rivals = np.flatnonzero(ceilings >= scores[leader] - _ROUNDING)
        if len(rivals) and 2 * self._coarse_bins < self._fine_bins:
            ceilings[rivals] = self._bound(curves, candidates[rivals], self._fine_bins)
        # Move toward as many coarse bins as would take the time of the fine ones.
        balanced = 1.5 * self._fine_bins * (len(rivals) + 1) / len(candidates)
        self._coarse_bins = self._coarse_bins**0.75 * balanced**0.25

        rivals, n_sorted = rivals[ceilings[rivals].argsort()[::-1]], 1
        while len(rivals := rivals[ceilings[rivals] >= scores.max() - _ROUNDING]):
            # The best score rises early, so the first batches are small.
            size = max(n_sorted, _FEW_ENTRIES // self._n_rows)
            batch, rivals = rivals[:size], rivals[size:]
            scores[batch] = self.score_steps(candidates[batch], step)
            n_sorted += len(batch)
        if self.size and n_sorted > 0.75 * len(candidates):  # As with repeated rows.
            self._rest = _REST
        return scores

    def _bound(self, curves: list[Ceilings], members: Array, bins: float) -> Array:
        return self._metric.average([curve.bound(members, bins) for curve in curves])


def _read(votes: PredictionMatrix, curves: list[Curve]) -> list[Array]:
    """Return the support that each curve ranks, (members, the curve's rows)."""
    tables = [np.empty((votes.n_members, len(curve.rows))) for curve in curves]
    read = votes.proba if votes.rule == SOFT and not votes.masked else votes.support
    for part in blocks(votes.n_members, votes.n_rows * votes.width, CACHE_SIZED):
        support = read(members=np.arange(part.start, part.stop))
        for curve, table in zip(curves, tables, strict=True):
            table[part] = curve.ranked(support)
    return tables
