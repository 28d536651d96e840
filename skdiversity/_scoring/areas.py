"""scikit-learn's ROC AUC and average precision, for many votes at once."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from itertools import permutations

import numpy as np

from .._core.utils.typing import Array

DECIMALS = 12
"""Shares that agree to so many decimals are tied, so that rounding splits no tie."""

_SHARE_BITS = (10**DECIMALS).bit_length()
_DROPPED_BITS = 8  # Without them, a share fits in 32.


class Ranks:
    """The rows of some rankings in order, from the largest share to the least.

    The sorted `keys` have shape (rankings, rows). Each is a negated share with one more
    bit, which is 1 for a positive row, so the negative rows of a tie come first.
    """

    def __init__(self, keys: Array, n_positives: int, weight: Array | None) -> None:
        self.keys, self.n_positives, self.weight = keys, n_positives, weight
        self.is_positive = keys & 1

    @cached_property
    def mixed_ties(self) -> Array:
        """The flat positions of the positive rows that follow a negative in a tie."""
        is_tie = np.zeros(self.keys.shape, dtype=bool)
        np.equal(self.keys[:, 1:] ^ self.keys[:, :-1], 1, out=is_tie[:, 1:])
        return np.flatnonzero(is_tie)

    @cached_property
    def positives(self) -> Array:
        """The flat positions of the positive rows."""
        return np.flatnonzero(self.is_positive.astype(bool))

    @cached_property
    def last_of_ties(self) -> Array:
        """Which of the `positives` are followed by no positive row of equal share."""
        keys = self.keys.take(self.positives)
        is_last = np.append(keys[1:] != keys[:-1], True)
        is_last[self.n_positives - 1 :: self.n_positives] = True
        return np.flatnonzero(is_last)

    def weight_through(self, positions: Array) -> Array:
        """Return the weight of the rows up to some flat positions, these included."""
        if self.weight is None:
            return positions % self.keys.shape[1] + 1.0
        return self.weight.cumsum(axis=1).take(positions)

    def tied_pairs(self) -> Array | float:
        """Return the weight of the pairs of a positive and a negative row that tie."""
        if not len(firsts := self.mixed_ties):
            return 0.0
        n_rankings, n_rows = self.keys.shape
        # With the ranking's number in their highest bits, all keys ascend together.
        numbers = np.arange(n_rankings)[:, None] << (_SHARE_BITS + 2)
        keys = (self.keys + numbers).ravel()
        starts, stops = keys.searchsorted([keys[firsts] - 1, keys[firsts] + 1])
        if self.weight is None:
            pairs = (firsts - starts) * (stops - firsts)
        else:
            edges = np.column_stack([starts, firsts, stops]).ravel()
            sums = np.add.reduceat(np.append(self.weight, 0), edges)
            pairs = sums[0::3] * sums[1::3]
        return np.bincount(firsts // n_rows, pairs, n_rankings)


Area = Callable[[Ranks], Array]


def roc_area(ranks: Ranks) -> Array:
    """Return the chance that a positive row outranks a negative; a tie counts half."""
    if ranks.weight is None:
        n_rows, n_positives = ranks.keys.shape[1], ranks.n_positives
        places = ranks.is_positive @ np.arange(n_rows, dtype=np.float64)
        lost = places - n_positives * (n_positives - 1) / 2
        pairs = n_positives * (n_rows - n_positives)
    else:
        positives = ranks.weight * ranks.is_positive
        negatives_ahead = (ranks.weight - positives).cumsum(axis=1)
        lost = np.vecdot(positives, negatives_ahead)
        pairs = positives.sum(axis=1) * negatives_ahead[:, -1]
    return 1 - (lost - ranks.tied_pairs() / 2) / pairs


def precision_area(ranks: Ranks) -> Array:
    """Return the mean of the precisions at the positive rows' shares."""
    lasts, shape = ranks.last_of_ties, (len(ranks.keys), ranks.n_positives)
    if ranks.weight is None:
        weight, right = np.ones(shape), lasts % ranks.n_positives + 1
    else:
        weight = ranks.weight.take(ranks.positives).reshape(shape)
        right = weight.cumsum(axis=1).take(lasts)
    precisions = right / ranks.weight_through(ranks.positives[lasts])
    if len(lasts) < weight.size:
        precisions = precisions.repeat(np.diff(lasts, prepend=-1))
    return np.vecdot(precisions.reshape(shape), weight) / weight.sum(axis=1)


def rank(shares: Array, n_positives: int, weight: Array | None) -> Ranks:
    """Sort shares of shape (rankings, rows), whose first rows are the positive ones."""
    scaled = shares * -(10.0**DECIMALS)
    keys = np.rint(scaled, out=scaled).astype(np.int64)
    keys += keys
    keys[:, :n_positives] += 1
    if weight is None:
        keys.sort(axis=1)
        return Ranks(keys, n_positives, None)
    index_bits = keys.shape[1].bit_length()
    if _SHARE_BITS + 1 + index_bits > 63:
        order = keys.argsort(axis=1)
        return Ranks(np.take_along_axis(keys, order, 1), n_positives, weight[order])
    # Carrying the index in the spare bits is twice as fast as argsort.
    keys <<= index_bits
    keys += np.arange(keys.shape[1])
    keys.sort(axis=1)
    order = keys & (2**index_bits - 1)
    return Ranks(keys >> index_bits, n_positives, weight.take(order))


def untied_areas(area: Area, shares: Array, n_positives: int) -> Array | None:
    """Return the areas of unweighted rows, or None if a tie might change one.

    This sorts only the leading bits of the keys of `rank`, which is twice as fast.
    """
    scaled = shares * -(10.0**DECIMALS / 2**_DROPPED_BITS)
    scaled += 2**31 - 2**20 + 0.5 / 2**_DROPPED_BITS  # The half unit rounds the share.
    keys = scaled.astype(np.int32)
    keys &= ~1
    keys[:, :n_positives] += 1
    keys.sort(axis=1)
    ranks = Ranks(keys, n_positives, None)
    if len(ranks.mixed_ties):
        return None
    if area is precision_area and len(ranks.last_of_ties) < len(ranks.positives):
        return None
    return area(ranks)


@dataclass(frozen=True)
class Curve:
    """The ranking of some rows by the share of one class."""

    code: int
    rows: Array
    """The rows of that class, followed by the negative rows."""
    n_positives: int
    row_weight: Array | None
    importance: float
    """Its weight in the average over curves."""

    @cached_property
    def side_weights(self) -> list[float]:
        """The weight of the positive rows, and of the negative ones."""
        weight = np.ones(len(self.rows)) if self.row_weight is None else self.row_weight
        return [float(weight[side].sum()) for side in self.sides]

    @cached_property
    def sides(self) -> tuple[slice, slice]:
        """Where `rows` has the positive rows, and the negative ones."""
        return slice(0, self.n_positives), slice(self.n_positives, len(self.rows))

    def ranked(self, shares: Array) -> Array:
        """Return its class's shares on its rows, from (votes, classes, rows)."""
        return shares[:, self.code].take(self.rows, axis=1)


class AreaMetric:
    """The mean area under some curves. Classes that do not occur have no curve."""

    def __init__(self, area: Area, curves: list[Curve]) -> None:
        self.area, self.curves = area, curves
        importances = np.array([curve.importance for curve in curves])
        self._importances = importances / importances.sum()

    def average(self, areas: list[Array]) -> Array:
        """Combine each curve's areas."""
        if len(areas) == 1:
            return areas[0]
        return self._importances @ np.array(areas)

    def __call__(self, shares: Array) -> Array:
        """Score votes of shape (votes, classes, rows)."""
        ranks = (
            rank(c.ranked(shares), c.n_positives, c.row_weight) for c in self.curves
        )
        return self.average([self.area(own) for own in ranks])


def one_against_rest(
    y: Array, codes: Array, row_weight: Array | None, by_prevalence: bool
) -> list[Curve]:
    """Return a curve for each of some classes, with all other rows as negatives."""
    mass, curves = np.bincount(y, row_weight), []
    for code in codes:
        rows = np.argsort(y != code, kind="stable")
        weight = None if row_weight is None else row_weight[rows]
        importance = mass[code] if by_prevalence else 1.0
        curves.append(Curve(code, rows, int((y == code).sum()), weight, importance))
    return curves


def one_against_one(y: Array, by_prevalence: bool) -> list[Curve]:
    """Return a curve for each ordered pair of the classes that occur."""
    rows_of = {code: np.flatnonzero(y == code) for code in np.unique(y)}
    curves = []
    for code, other in permutations(rows_of, 2):
        rows = np.concatenate([rows_of[code], rows_of[other]])
        importance = len(rows) if by_prevalence else 1.0
        curves.append(Curve(code, rows, len(rows_of[code]), None, importance))
    return curves
