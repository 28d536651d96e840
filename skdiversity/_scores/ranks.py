"""What ranks ahead of each positive row, for many rankings at once."""

from functools import cached_property
from typing import Protocol

import numpy as np

from .._utils.typing import Array

DECIMALS = 12
"""Shares that agree to so many decimals are tied, so that rounding splits no tie."""

_SHARE_BITS = (10**DECIMALS).bit_length()


class Ranks(Protocol):
    """The row weight that ranks ahead of each positive row, (rankings, positives)."""

    def mean(self, values: Array) -> Array:
        """Average over the positive rows, by their weight."""

    @property
    def negative_weight(self) -> float:
        """The weight of all negative rows."""

    @property
    def negatives_above(self) -> Array:
        """The negative rows with a larger share."""

    @property
    def negatives_reached(self) -> Array:
        """The negative rows with a larger or equal share."""

    @property
    def positives_reached(self) -> Array:
        """The positive rows with a larger or equal share, the row itself included."""


class SortedRanks:
    """Exact `Ranks` of shares of shape (rankings, rows), from one sort of integers.

    A key holds, from its highest bits: the ranking's number, so that all keys ascend
    together; how far the share is below 1; and whether the row is positive. The first
    `n_positives` rows are the positive ones.
    """

    def __init__(self, shares: Array, n_positives: int, weight: Array | None) -> None:
        n_rankings, n_rows = shares.shape
        scaled = shares.clip(0, 1)
        scaled *= 10.0**DECIMALS
        keys = np.rint(scaled, out=scaled).astype(np.int64)
        keys *= -2
        keys += 2 * 10**DECIMALS + (np.arange(n_rows) < n_positives)
        self._weight = None
        if weight is None:
            keys.sort(axis=1)
        else:
            keys, order = _sort_with_order(keys)
            self._weight = weight.take(order)
        keys += np.arange(n_rankings)[:, None] << (_SHARE_BITS + 1)
        self._keys = keys.ravel()
        self._is_positive = (keys.astype(np.uint8) & 1).view(bool)
        self._positives = np.flatnonzero(self._is_positive).reshape(n_rankings, -1)
        self._starts = n_rows * np.arange(n_rankings)[:, None]
        self._own_keys = self._keys.take(self._positives)
        self.negative_weight = _weight_after(n_positives, n_rows, weight)

    def mean(self, values: Array) -> Array:
        """Average over the positive rows, by their weight."""
        if self._weight is None:
            return values.sum(axis=1) / values.shape[1]
        return np.vecdot(values, self._own_weight) / self._own_weight.sum(axis=1)

    @cached_property
    def negatives_reached(self) -> Array:
        """The negatives before each positive, since they sort first in a tie."""
        if self._weight is None:
            return self._positives - self._starts - np.arange(self._positives.shape[1])
        return self._negatives_before.take(self._positives)

    @cached_property
    def negatives_above(self) -> Array:
        """The negatives before each positive's tie."""
        # Only the first of equal positives can follow a negative with its share.
        first = np.flatnonzero(
            self._keys.take(self._positives - 1) == self._own_keys - 1
        )
        above = self.negatives_reached
        if len(first):
            keys, above = self._own_keys.ravel(), above.copy()
            start = self._keys.searchsorted(keys[first] - 1)
            if self._weight is None:
                before = above.take(first) - (self._positives.take(first) - start)
            else:
                before = self._negatives_before.take(start)
            np.put(above, first, before)
            above = above.take(self._tie_edges[:-1]).repeat(np.diff(self._tie_edges))
        return above.reshape(self._positives.shape)

    @cached_property
    def positives_reached(self) -> Array:
        """The positives up to the end of each one's tie."""
        weight = self._own_weight
        reached = weight.cumsum(axis=1).take(self._tie_edges[1:] - 1)
        return reached.repeat(np.diff(self._tie_edges)).reshape(weight.shape)

    @cached_property
    def _tie_edges(self) -> Array:
        """Where each run of equal positives starts, and where the last one ends."""
        keys = self._own_keys.ravel()
        return np.flatnonzero(np.concatenate([[True], keys[1:] != keys[:-1], [True]]))

    @cached_property
    def _own_weight(self) -> Array:
        if self._weight is None:
            return np.ones(self._positives.shape)
        return self._weight.take(self._positives)

    @cached_property
    def _negatives_before(self) -> Array:
        assert self._weight is not None
        before = np.zeros_like(self._weight)
        np.cumsum(
            (self._weight * ~self._is_positive)[:, :-1], axis=1, out=before[:, 1:]
        )
        return before


def _sort_with_order(keys: Array) -> tuple[Array, Array]:
    """Sort each row of keys; also return where each key came from."""
    index_bits = keys.shape[1].bit_length()
    if _SHARE_BITS + 1 + index_bits > 63:
        order = keys.argsort(axis=1)
        return np.take_along_axis(keys, order, axis=1), order
    # Carrying the index in the spare bits is twice as fast as argsort.
    keys <<= index_bits
    keys += np.arange(keys.shape[1])
    keys.sort(axis=1)
    return keys >> index_bits, keys & (2**index_bits - 1)


class BinnedRanks:
    """`Ranks` from histograms of integer levels, (rankings, rows); 0 ranks first.

    With ``doubt=None`` each level is a bin, and the ranks are exact. Otherwise rows
    whose levels differ by at most `doubt`, or that share a bin of ``2**shift`` levels,
    are ranked in favour of the positive one, which bounds either area from above.
    The first `n_positives` rows are the positive ones. No level, give or take the
    doubt, may fall in the first bin.
    """

    def __init__(
        self,
        levels: Array,
        n_positives: int,
        weight: Array | None,
        n_bins: int,
        shift: int,
        doubt: int | None,
    ) -> None:
        self._levels, self._n_bins = levels, n_bins
        self._shift, self._doubt = shift, doubt
        self._positives, self._negatives = slice(n_positives), slice(n_positives, None)
        self._weight = weight
        self._offsets = n_bins * np.arange(len(levels))[:, None]
        self.negative_weight = _weight_after(n_positives, levels.shape[1], weight)

    def mean(self, values: Array) -> Array:
        """Average over the positive rows, by their weight."""
        if self._weight is None:
            return values.sum(axis=1) / values.shape[1]
        weight = self._weight[self._positives]
        return values @ weight / weight.sum()

    @cached_property
    def negatives_above(self) -> Array:
        """The negatives in earlier bins."""
        bins = self._bins(self._positives, -(self._doubt or 0))
        return self._negatives_through.take(bins - 1)

    @property
    def negatives_reached(self) -> Array:
        """The negatives that are certainly no lower."""
        if self._doubt is not None:
            return self.negatives_above
        return self._negatives_through.take(self._bins(self._positives))

    @property
    def positives_reached(self) -> Array:
        """The positives that may be no lower."""
        bins = self._bins(self._positives, self._doubt or 0)
        return self._through(self._positives).take(bins)

    @cached_property
    def _negatives_through(self) -> Array:
        return self._through(self._negatives)

    def _bins(self, rows: slice, nudge: int = 0) -> Array:
        levels = self._levels[:, rows]
        return ((levels + nudge if nudge else levels) >> self._shift) + self._offsets

    def _through(self, rows: slice) -> Array:
        """Return the weight of some rows up to and including each bin."""
        bins, weight = self._bins(rows), self._weight
        if weight is not None:
            weight = np.broadcast_to(weight[rows], bins.shape).ravel()
        mass = np.bincount(bins.ravel(), weight, len(bins) * self._n_bins)
        table: Array = mass.reshape(len(bins), -1)
        return table.cumsum(axis=1, out=table)


def _weight_after(start: int, n_rows: int, weight: Array | None) -> float:
    return float(n_rows - start if weight is None else weight[start:].sum())
