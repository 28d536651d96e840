"""Upper bounds on an area under a curve, for each member that could join a vote.

A ceiling comes from histograms, which cost a tenth of a sort. A row's bin is the
leading bits of its sum in single precision. Those bits rise about as a logarithm does,
so the bins can be narrowest where a rare class's shares crowd.
"""

from functools import cached_property
from math import ceil, log2

import numpy as np
from scipy.sparse import csr_array

from .._core.predictions.rules import TOLERANCE
from .._core.utils.memory import CACHE_SIZED, blocks
from .._core.utils.typing import Array
from .areas import Area, Curve, rank, roc_area, untied_areas

_POSITIVES, _NEGATIVES = 0, 1
_MANTISSA_BITS = 23
_DOUBT = 16  # In units of the last place, rounding parts two tied sums by less.
_LEAST_FLOOR = 1e-4  # Of the vote's weight. From there up, a tie is within one unit.
_FINEST_GRID = 10_000
_MOST_LEVELS_PER_ROW = 4  # Up to here, a bin for each level of a grid beats sorting.
_PATIENCE = 8  # After so many sorts in a row that met ties, more ties are expected.


class CurveSums:
    """The members' support on one curve's rows, and its sum over a subset.

    A height is a sum's distance from the end of the ranking that needs the narrowest
    bins. A member's `rises` are what it adds to the heights of each side's rows.
    """

    def __init__(
        self, curve: Curve, area: Area, support: Array, weights: Array
    ) -> None:
        self.curve, self.area, self.support = curve, area, support
        self.totals = np.zeros(len(curve.rows))
        self.grid = _common_grid(support, weights)
        self._patience = _PATIENCE
        # The first rows decide the precision, and the larger class's crowd the AUC.
        self.from_top = area is not roc_area or 2 * curve.n_positives > len(curve.rows)
        self.rises: list[Array] = [
            np.empty(support[:, side].shape, np.float32) for side in curve.sides
        ]
        for part in blocks(len(support), len(curve.rows), CACHE_SIZED // 4):
            rises = self.heights(support[part] * weights[part, None])
            for table, side in zip(self.rises, curve.sides, strict=True):
                table[part] = rises[:, side]
        lows = [table.min(axis=1) for table in self.rises]
        highs = [table.max(axis=1) for table in self.rises]
        self.most = float(np.max(highs))
        self.has_tied_ends = np.equal(*lows).any() or np.equal(*highs).any()
        crowd = self.rises[_POSITIVES if self.from_top else _NEGATIVES]
        usual = float(crowd[::8].mean()) / (self.most or 1)
        self.n_doublings = round(log2(1 + 1 / max(usual, 1e-3)))
        """How often the bins double in width, from the lowest height to the highest."""

    def heights(self, sums: Array) -> Array:
        """Return the heights of weighted sums; in levels, if there is a grid."""
        if self.from_top:
            heights = sums.max(axis=-1, keepdims=True) - sums
        else:
            heights = sums - sums.min(axis=-1, keepdims=True)
        return np.rint(self.grid * heights) if self.grid else heights

    def areas(self, members: Array, amounts: Array, vote_weight: float) -> Array:
        """Return the exact area after each member gains its amount, (members, 1)."""
        curve, shares = self.curve, self.support.take(members, axis=0)
        shares *= amounts
        shares += self.totals
        shares /= vote_weight + amounts
        if curve.row_weight is None and self._patience:
            areas = untied_areas(self.area, shares, curve.n_positives)
            self._patience = self._patience - 1 if areas is None else _PATIENCE
            if areas is not None:
                return areas
        return self.area(rank(shares, curve.n_positives, curve.row_weight))

    def tied_ends(self, members: Array) -> Array:
        """Weigh the rows that tie for the last place, and the first, after adding.

        Trees give many rows exactly 0 or 1. The shape is (ends, sides, members).
        """
        curve, totals = self.curve, self.totals
        ends = totals == np.array([[totals.min()], [totals.max()]])
        is_positive = np.arange(len(totals)) < curve.n_positives
        groups = np.packbits(ends[:, None] & [is_positive, ~is_positive], axis=2)
        tied = self._at_ends[:, None, members] & groups[:, :, None]
        if curve.row_weight is None:
            return np.bitwise_count(tied).sum(axis=3, dtype=np.int64)
        return np.unpackbits(tied, axis=3, count=len(totals)) @ curve.row_weight

    @cached_property
    def _at_ends(self) -> Array:
        """One bit for each row that gets a member's least support, and its most."""
        is_least = self.support == self.support.min(axis=1, keepdims=True)
        is_most = self.support == self.support.max(axis=1, keepdims=True)
        # The ties of a constant member must count only once.
        return np.packbits([is_least, is_most & ~is_least], axis=2)


def _common_grid(support: Array, weights: Array) -> int | None:
    """Find n for which votes or rounded probabilities are all multiples of 1/n."""
    sample = weights[:, None] * support[:, :: 1 + support.size // 2**12]
    gaps = np.diff(np.sort(np.append(sample, [0, 1])))
    grid = round(1 / gaps[gaps > TOLERANCE].min())
    if grid > _FINEST_GRID:
        return None
    for part in blocks(len(support), support.shape[1], CACHE_SIZED):
        levels = support[part] * (grid * weights[part, None])
        if abs(levels - np.rint(levels)).max() > 1e-14 * grid:
            return None
    return grid


class Workspace:
    """Memory for the bins of a batch of members, which all curves use in turn."""

    def __init__(self, n_rows: int, n_members: int) -> None:
        self.batch_size = blocks(n_members, n_rows, 4 * CACHE_SIZED)[0].stop
        self.bins = np.empty(self.batch_size * n_rows, np.int32)
        # Counts must hold twice the number of pairs of a positive and a negative row.
        self._ones = np.ones_like(self.bins, np.int32 if n_rows < 2**16 else np.int64)
        self._matrices: dict[tuple[int, int], csr_array] = {}

    def histograms(self, bins: Array, weight: Array | None, width: int) -> csr_array:
        """Return (members, width), with each row's weight added at its bin.

        SciPy sums by bin twice as fast as bincount, because it checks nothing. So the
        bins, of shape (members, rows), must be within the width.
        """
        ones = self._ones[: bins.size]
        data = ones if weight is None else np.tile(weight, len(bins))
        starts = np.arange(0, bins.size + 1, bins.shape[1], dtype=np.int32)
        shape = len(bins), width
        if shape not in self._matrices:  # Building one is slower than using it.
            self._matrices[shape] = csr_array(shape, dtype=data.dtype)
        matrix = self._matrices[shape]
        matrix.data, matrix.indices, matrix.indptr = data, bins.ravel(), starts
        return matrix


class Ceilings:
    """Bounds one curve's area after adding (+1) or removing (-1) each member.

    Bin 0 ranks first, and whatever the bins leave open counts for the positive rows.
    If the sums are on a coarse grid, each level gets its own bin, and the areas are
    exact.
    """

    def __init__(
        self, sums: CurveSums, step: int, vote_weight: float, workspace: Workspace
    ) -> None:
        self._sums, self._step, self._workspace = sums, step, workspace
        heights = sums.heights(sums.totals)
        tallest, fall = float(heights.max()), sums.most if step < 0 else 0.0
        span = tallest + sums.most
        most_levels = min(_MOST_LEVELS_PER_ROW * len(heights), 2**_MANTISSA_BITS)
        self.is_exact = bool(sums.grid) and span < most_levels
        self._has_tied_ends = sums.has_tied_ends and step > 0 and not self.is_exact
        # No height ends below the floor, so rounding moves each by a few units at most.
        if self.is_exact:
            floor = 2.0 ** int(span).bit_length()
            self._shift, self._doubt = _MANTISSA_BITS - int(span).bit_length(), 0
        else:
            least = _LEAST_FLOOR * (vote_weight + 1) * (sums.grid or 1)
            floor = max(span / (2**sums.n_doublings - 1), least, fall)
            self._doubt = _DOUBT
        heights += floor + fall
        self._heights = heights.astype(np.float32)
        # These round as the rows do, so no row can pass them.
        ends = np.array([floor + fall, tallest + (floor + fall)], np.float32)
        ends[0 if step < 0 else 1] += np.float32(step * sums.most)
        self._lowest, self._highest = ends.view(np.int32).tolist()

    def bound(self, members: Array, most_bins: float) -> Array:
        """Return the members' ceilings, which more bins make tighter."""
        reach = self._highest - self._lowest + 2 * self._doubt
        if not self.is_exact:
            self._shift = int(reach / max(16, most_bins)).bit_length()
        # A round number of bins seldom changes, which spares building matrices.
        self._n_bins = 16 * ceil(((reach >> self._shift) + 2) / 16)
        # The bits of all bins in a batch must fit in 31.
        most = min(2 * CACHE_SIZED, 2**30 >> self._shift) // self._n_bins
        n_batches = ceil(len(members) / max(1, min(most, self._workspace.batch_size)))
        batches = blocks(len(members), 1, ceil(len(members) / n_batches))
        bound = self._roc_areas if self._sums.area is roc_area else self._precisions
        return np.concatenate([bound(members[batch]) for batch in batches])

    def _roc_areas(self, members: Array) -> Array:
        """Sum, over the negative rows, the positives that may rank ahead."""
        n_positives, n_negatives = self._sums.curve.side_weights
        ahead = _running_sums(self._histograms(members, _POSITIVES, 0))
        negatives = self._histograms(members, _NEGATIVES, self._doubt, apart=True)
        if self.is_exact:  # Those in the same bin tie, and count half.
            ahead[:, 1:] += ahead[:, :-1]
            return negatives @ ahead.ravel() / (2 * n_positives * n_negatives)
        wins = negatives @ ahead.ravel()
        if self._has_tied_ends:
            wins = wins - self._sums.tied_ends(members).prod(axis=1).sum(axis=0) / 2
        return wins / (n_positives * n_negatives)

    def _precisions(self, members: Array) -> Array:
        """Average, over the positive rows, the largest precision at their shares."""
        n_positives, n_negatives = self._sums.curve.side_weights
        # A bin later, a negative row counts only against the rows that it surely beats.
        delay = 0 if self.is_exact else 2 * self._doubt + (1 << self._shift)
        right = _running_sums(self._histograms(members, _POSITIVES, 0))
        wrong = _running_sums(self._histograms(members, _NEGATIVES, delay))
        excess: Array | float = 0.0
        if self._has_tied_ends:  # It also counts against those that it surely ties.
            last, first = self._sums.tied_ends(members)
            np.maximum(wrong, first[_NEGATIVES, :, None], out=wrong)
            n_rows = n_positives + n_negatives
            gaps = n_positives / (n_rows - last[_NEGATIVES]) - n_positives / n_rows
            excess = last[_POSITIVES] * gaps
        wrong += right
        with np.errstate(invalid="ignore"):  # No row reads the bins ahead of all rows.
            precisions = right / wrong
        positives = self._histograms(members, _POSITIVES, self._doubt, apart=True)
        return (positives @ precisions.ravel() - excess) / n_positives

    def _histograms(
        self, members: Array, side: int, delay: int, apart: bool = False
    ) -> csr_array:
        """Return the histograms of one side's rows, ranked `delay` units later.

        If they are `apart`, each has columns of its own, for its own part of a table.
        """
        curve, rises = self._sums.curve, self._sums.rises[side]
        rows, shape = curve.sides[side], (len(members), len(rises[0]))
        bins = self._workspace.bins[: shape[0] * shape[1]].reshape(shape)
        heights = bins.view(np.float32)
        if members.tolist() == list(range(members[0], members[0] + len(members))):
            rises = rises[members[0] : members[-1] + 1]
        else:
            rises = rises.take(members, axis=0, out=heights, mode="clip")
        move = np.add if self._step > 0 else np.subtract
        move(self._heights[rows], rises, out=heights)

        width = self._n_bins * len(members) if apart else self._n_bins
        stride, stop = self._n_bins << self._shift, width << self._shift
        starts = np.arange(delay, delay + stop, stride, dtype=np.int32)[:, None]
        if self._sums.from_top:
            bins += starts - self._lowest
        else:  # An overflow in the sum is undone by the difference.
            np.subtract(starts + self._highest, bins, out=bins)
        bins >>= self._shift
        weight = None if curve.row_weight is None else curve.row_weight[rows]
        return self._workspace.histograms(bins, weight, width)


def _running_sums(histograms: csr_array) -> Array:
    counts = histograms.toarray()
    return counts.cumsum(axis=1, dtype=counts.dtype, out=counts)
