"""Real and made-up rows with their targets, on which the small trees are fitted."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.neighbors import NearestNeighbors

from .._core.predictions.rules import Link
from .._core.utils.memory import blocks
from .._core.utils.parallel import Progress
from .._core.utils.typing import Array, Data
from .teacher import Teacher, sharpen, soft_targets

REAL_ROW_WEIGHT = 4.0
INHERITED_SHARE = 0.4
"""How much of a made-up row's target comes from the two rows that it mixes."""
FEWEST_MADE_UP = 20_000
MOST_PER_REAL_ROW = 100
MOST_ROWS, MOST_ENTRIES = 150_000, 30_000_000
"""The limits for the real rows and for the made-up ones, unless the budget is huge."""
N_NEIGHBOURS = 5
SEARCHED_TOGETHER = 4096
NOISE = 0.4
"""The standard deviation of the noise, as a share of the gap between two neighbours."""


@dataclass(frozen=True)
class TransferSet:
    """Rows with targets, of shape (rows, width), and weights."""

    X: Data
    targets: Array
    weights: Array
    extremes: tuple[float, float]
    """The least and the largest of the parent's own outputs on the rows."""

    def narrowest_link(self, n_classes: int) -> Link:
        """Return the link with the narrowest range that holds the parent's outputs."""
        if n_classes:
            return "logit" if n_classes == 2 else "softmax"
        low, high = self.extremes
        if 0 <= low < high:
            return "logit" if high <= 1 else "log"
        return "identity"


def make_transfer_set(
    sources: Sequence[Teacher],
    n_nodes: int,
    rng: np.random.Generator,
    verbose: int,
) -> TransferSet:
    """Make up enough rows for so many nodes, and label them and the real ones."""
    teacher = sources[0]
    X, forest, width = teacher.X, teacher.forest, teacher.outputs.shape[1]
    n_real = sum(len(own.outputs) for own in sources)
    n_trained = max(n_real, forest.n_trained if forest else 0)
    most = max(min(MOST_ROWS, MOST_ENTRIES // teacher.row_size), 4 * n_nodes)
    # With many classes, each row costs more and says more.
    wanted = max(np.clip(30 / width, 1, 3) * n_trained, n_nodes, FEWEST_MADE_UP)
    n_made = int(min(wanted, MOST_PER_REAL_ROW * n_real, most))

    progress = Progress("labelling made-up rows", n_made, verbose)
    parts: list[TransferSet] = []
    for source in sources:
        n_rows = len(source.outputs)
        source = source.take(rng.permutation(n_rows)[: most // len(sources)])
        if forest and forest.trees:  # Like rows in succession are routed faster.
            leaves = [member.leaves(source.X) for member in forest.members[:3]]
            source = source.take(np.lexsort(leaves))
        own_share = -(-n_made * n_rows // n_real)
        parts += _labelled_rows(source, own_share, n_real / n_trained, rng, progress)
    stack = sparse.vstack if sparse.issparse(X) else np.vstack
    extremes = np.array([part.extremes for part in parts])
    return TransferSet(
        stack([part.X for part in parts]),
        np.vstack([part.targets for part in parts]),
        np.concatenate([part.weights for part in parts]),
        (extremes.min(), extremes.max()),
    )


def _labelled_rows(
    teacher: Teacher,
    n_made: int,
    coverage: float,
    rng: np.random.Generator,
    progress: Progress,
) -> Iterator[TransferSet]:
    """Yield some real rows with their targets, and then blocks of made-up ones.

    `coverage` is the real rows' number as a share of the parent's training rows. Few
    rows know less than the parent, so they count less, and made-up rows stray further.
    """
    real, outputs = soft_targets(teacher), teacher.outputs
    weights = max(1, REAL_ROW_WEIGHT * coverage) * real.weights
    yield TransferSet(teacher.X, real.targets, weights, (outputs.min(), outputs.max()))

    # Only out-of-sample outputs tell a row's true target, which offspring share.
    reliance = 0.0 if teacher.out_of_sample is None else coverage
    share = INHERITED_SHARE * reliance
    inherited = share * real.targets
    if not teacher.n_classes:
        # A forest flattens slopes, and misses a row by about what it misses nearby.
        inherited += reliance * (real.targets - outputs)
    mixer = RowMixer(teacher.X, teacher.n_categories > 0, rng, reach=2 - coverage)
    sources = _spread_by_weight(weights, n_made)
    for block in blocks(n_made, teacher.row_size):
        rows = sources[block]
        partners = mixer.draw_partners(rows)
        X = mixer.mix(rows, partners)
        outputs = teacher.predict(X).astype(np.float64)
        targets = (1 - share) * sharpen(outputs, real.power)
        targets += (inherited[rows] + inherited[partners]) / 2
        extremes = outputs.min(), outputs.max()
        yield TransferSet(X, targets, np.ones(len(rows)), extremes)
        progress.advance(len(rows))


def _spread_by_weight(weights: Array, count: int) -> Array:
    """Return `count` ascending positions, each as often as its weight deserves."""
    ends = np.cumsum(weights)
    return np.searchsorted(ends, (np.arange(count) + 0.5) * (ends[-1] / count))


class RowMixer:
    """Mix each row with one of its neighbours, column by column.

    Every value of a new row occurs in its column, so any parent accepts it. Neighbours
    are sought only among rows that are close in order, which keeps the time in step
    with the number of rows. A `reach` above one adds neighbours and noise.
    """

    def __init__(
        self, X: Data, is_category: Array, rng: np.random.Generator, reach: float = 1.0
    ) -> None:
        self._X, self._rng, self._noise = X, rng, NOISE * reach
        self._levels = {}
        if not sparse.issparse(X):
            levels = {at: np.unique(X[:, at]) for at in np.flatnonzero(~is_category)}
            levels = {at: own[np.isfinite(own)] for at, own in levels.items()}
            self._levels = {at: own for at, own in levels.items() if len(own) > 2}
        n_rows = X.shape[0]
        n_neighbours = np.clip(n_rows - 1, 1, round(N_NEIGHBOURS * reach**2))
        self._neighbours = np.zeros((n_rows, n_neighbours), dtype=np.intp)
        if n_rows > 1:
            search = NearestNeighbors(n_neighbors=n_neighbours, algorithm="brute")
            n_groups = -(-n_rows // SEARCHED_TOGETHER)
            for rows in np.array_split(np.arange(n_rows), n_groups):
                search.fit(_as_points(X[rows], is_category, rng))
                self._neighbours[rows] = rows[search.kneighbors(return_distance=False)]

    def draw_partners(self, rows: Array) -> Array:
        """Return a random neighbour of each row."""
        choice = self._rng.integers(self._neighbours.shape[1], size=len(rows))
        return self._neighbours[rows, choice]

    def mix(self, rows: Array, partners: Array) -> Data:
        """Return one new row for each pair. Only dense numbers get noise."""
        own, other = self._X[rows], self._X[partners]
        if sparse.issparse(own):
            return self._mix_sparse(own, other)
        is_swapped = self._rng.integers(2, size=own.shape, dtype=bool)
        mixed = np.where(is_swapped, other, own)
        for at, levels in self._levels.items():
            with np.errstate(invalid="ignore"):
                gap = other[:, at].astype(np.float64) - own[:, at]
            noisy = np.flatnonzero(np.isfinite(gap) & (gap != 0))
            noise = self._rng.normal(0, self._noise, len(noisy)) * gap[noisy]
            borders = levels[:-1] / 2 + levels[1:] / 2
            nearest = np.searchsorted(borders, mixed[noisy, at] + noise)
            mixed[noisy, at] = levels[nearest]
        return mixed

    def _mix_sparse(self, own: Data, other: Data) -> Data:
        # Both rows' entries go into one number, so that they share one pattern.
        both = own.astype(np.complex64)
        second = other.astype(np.complex64)
        second.data.real, second.data.imag = 0, other.data
        both += second
        is_swapped = self._rng.integers(2, size=both.nnz, dtype=bool)
        values = np.where(is_swapped, both.data.imag, both.data.real)
        mixed = type(own)((values, both.indices, both.indptr), shape=own.shape)
        mixed.eliminate_zeros()
        return mixed


def _as_points(X: Data, is_category: Array, rng: np.random.Generator) -> Data:
    """Give numbers unit variance, and put unlike categories equally far apart."""
    X = X.astype(np.float64)
    if sparse.issparse(X):
        X.data[~np.isfinite(X.data)] = 0
        mean = np.bincount(X.indices, X.data, X.shape[1]) / X.shape[0]
        variance = np.bincount(X.indices, X.data**2, X.shape[1]) / X.shape[0] - mean**2
        X.data /= np.sqrt(np.where(variance > 0, variance, 1))[X.indices]
        return X
    numbers = np.ma.masked_invalid(X[:, ~is_category])
    numbers = (numbers - numbers.mean(axis=0)).filled(0)
    spread = numbers.std(axis=0)
    parts = [numbers / np.where(spread > 0, spread, 1)]
    for column in X.T[is_category]:
        labels, codes = np.unique(column, return_inverse=True)
        # Random corners of a cube stand in for a column per label.
        corners = rng.choice([-0.25, 0.25], (len(labels), 16))
        parts.append((np.eye(len(labels)) if len(labels) <= 16 else corners)[codes])
    return np.hstack(parts)
