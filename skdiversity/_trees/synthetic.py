"""Make up rows that resemble the real ones, by mixing neighbours."""

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from .._utils.blocks import blocks
from .._utils.typing import Array, Data

N_NEIGHBOURS = 5
SEARCHED_TOGETHER = 2048
NOISE = 0.4
"""The standard deviation of the noise, as a share of the gap between two neighbours."""


class RowMixer:
    """Mix each row with one of its neighbours, feature by feature.

    Neighbours are sought only among rows that are close in `order`, which keeps the
    time in step with the number of rows. A `reach` above one adds neighbours and noise.
    """

    def __init__(
        self, X: Data, order: Array, rng: np.random.Generator, reach: float = 1.0
    ) -> None:
        self._X, self._rng, self._noise = X, rng, np.float32(NOISE * reach)
        self._is_continuous = _has_three_values(X)
        n_rows = X.shape[0]
        n_groups = -(-n_rows // SEARCHED_TOGETHER)
        n_neighbours = np.clip(n_rows - 1, 1, round(N_NEIGHBOURS * reach**2))
        self._neighbours = np.zeros((n_rows, n_neighbours), dtype=np.intp)
        if n_rows > 1:
            search = NearestNeighbors(n_neighbors=n_neighbours, algorithm="brute")
            for rows in np.array_split(order, n_groups):
                search.fit(_standardize(X[rows]))
                self._neighbours[rows] = rows[search.kneighbors(return_distance=False)]

    def draw_partners(self, rows: Array) -> Array:
        """Return a random neighbour of each row."""
        choice = self._rng.integers(self._neighbours.shape[1], size=len(rows))
        return self._neighbours[rows, choice]

    def mix(self, rows: Array, partners: Array) -> Data:
        """Return one new row for each pair. Two-valued columns get no noise."""
        own, other = self._X[rows], self._X[partners]
        if sparse.issparse(own):
            gap = other - own
            swapped, noise = self._draw(
                gap.data.shape, self._is_continuous[gap.indices]
            )
            gap.data *= swapped + noise
            return own + gap
        swapped, noise = self._draw(own.shape, self._is_continuous)
        with np.errstate(
            over="ignore"
        ):  # Values may lie at the end of float32's range.
            noise *= np.nan_to_num(other - own)
            mixed = np.where(swapped, other, own) + noise
        return np.nan_to_num(mixed, copy=False, nan=np.nan)

    def _draw(self, shape: tuple[int, ...], is_noisy: Array) -> tuple[Array, Array]:
        noise = self._rng.standard_normal(shape, dtype=np.float32)
        noise *= is_noisy * self._noise
        return self._rng.integers(2, size=shape, dtype=bool), noise


def _has_three_values(X: Data) -> Array:
    """Tell for each column whether some value lies strictly between two others."""
    if sparse.issparse(X):
        low, high = X.min(axis=0).toarray().ravel(), X.max(axis=0).toarray().ravel()
        inside = (low[X.indices] < X.data) & (X.data < high[X.indices])
        has_inner = np.bincount(X.indices[inside], minlength=X.shape[1]) > 0
        return has_inner | ((low < 0) & (high > 0))
    low, high = np.fmin.reduce(X), np.fmax.reduce(X)
    found = np.zeros(X.shape[1], dtype=bool)
    for rows in blocks(*X.shape):
        found |= ((low < X[rows]) & (X[rows] < high)).any(axis=0)
    return found


def _standardize(X: Data) -> Data:
    """Give columns unit variance, with a missing value at its column's mean."""
    X = X.astype(np.float64)
    if sparse.issparse(X):
        mean = np.bincount(X.indices, X.data, X.shape[1]) / X.shape[0]
        variance = np.bincount(X.indices, X.data**2, X.shape[1]) / X.shape[0] - mean**2
        X.data /= np.sqrt(np.where(variance > 0, variance, 1))[X.indices]
        return X
    known = np.maximum(np.isfinite(X).sum(axis=0), 1)
    X = np.nan_to_num(X - np.nansum(X, axis=0) / known)
    spread = X.std(axis=0)
    return X / np.where(spread > 0, spread, 1)
