"""Real and made-up rows with their targets, on which the cut trees are fitted."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._utils.blocks import blocks
from .._utils.parallel import Progress
from .._utils.typing import Array, Model
from .losses import Logistic, Loss, Softmax, Squared
from .nodes import find_leaves
from .synthetic import RowMixer
from .teaching import Teaching, label_real_rows, sharpen

REAL_ROW_WEIGHT = 4.0
PARENTS_SHARE = 0.4
"""How much of a made-up row's target comes from the two rows that it mixes."""
FEWEST_MADE_UP, MOST_PER_REAL_ROW = 12_000, 100


@dataclass(frozen=True)
class Lesson:
    """Real and made-up rows: the leaves they reach, as (trees, rows), and their loss.

    A regression target is ``offset + unit * score``.
    """

    leaves: Array
    loss: Loss
    offset: float = 0.0
    unit: float = 1.0


def prepare_lesson(
    trees: Sequence[Model],
    features: Sequence[Array | None],
    teaching: Teaching,
    budget: int,
    rng: np.random.Generator,
    verbose: int,
) -> Lesson:
    """Make up rows, label them and the real ones, and send all through the trees."""
    real = label_real_rows(teaching)
    X, (n_real, width) = real.X, real.targets.shape
    # Rows that are few beside those the trees were grown on know less than the pool.
    # They then count less, and the made-up rows stray further from them.
    n_trained = max(n_real, *(tree.tree_.n_node_samples[0] for tree in trees))
    coverage = n_real / n_trained
    n_made = _count_made_up_rows(n_real, n_trained, width, budget)
    real_leaves = find_leaves(trees, features, X)
    # In this order, successive rows take the same branches, which is much faster.
    order = np.lexsort(real_leaves[:3])
    mixer = RowMixer(X, order, rng, reach=2 - coverage)
    rows = order[_spread_by_weight(real.weights[order], n_made)]
    partners = mixer.draw_partners(rows)

    share = PARENTS_SHARE * coverage
    offset, unit, inherited = 0.0, 1.0, share * real.targets
    if not teaching.n_classes:
        offset = np.average(real.targets[:, 0], weights=real.weights)
        unit = np.abs(real.targets - offset).max() or 1.0
        # A forest flattens slopes, and misses a row by about what it misses next to it.
        inherited += coverage * (real.targets - teaching.teacher(X))
    leaves = np.empty((len(trees), n_made + n_real), dtype=np.int32)
    targets = np.empty((n_made + n_real, width), dtype=np.float32)
    leaves[:, n_made:] = real_leaves[:, order]
    targets[n_made:] = (real.targets[order] - offset) / unit

    progress = Progress("labelling made-up rows", n_made, verbose)
    row_width = X.nnz // n_real if sparse.issparse(X) else X.shape[1]
    for block in blocks(n_made, max(row_width, width)):
        mixed = mixer.mix(rows[block], partners[block])
        taught = (1 - share) * sharpen(teaching.teacher(mixed), real.power)
        taught += (inherited[rows[block]] + inherited[partners[block]]) / 2
        targets[block] = (taught - offset) / unit
        leaves[:, block] = find_leaves(trees, features, mixed)
        progress.advance(mixed.shape[0])

    real_weight = max(1, REAL_ROW_WEIGHT * coverage)
    weights = np.concatenate([np.ones(n_made), real_weight * real.weights[order]])
    if not teaching.n_classes:
        return Lesson(leaves, Squared(targets, weights), offset, unit)
    if teaching.n_classes == 2:
        return Lesson(leaves, Logistic(targets[:, 1:], weights))
    return Lesson(leaves, Softmax(targets, weights))


def _count_made_up_rows(n_real: int, n_trained: int, width: int, budget: int) -> int:
    """Return how many rows to make up. With many classes, each costs and says more."""
    per_row = np.clip(30 / width, 1, 3)
    wanted = max(per_row * n_trained, budget, FEWEST_MADE_UP)
    return int(min(wanted, MOST_PER_REAL_ROW * n_real))


def _spread_by_weight(weights: Array, count: int) -> Array:
    """Return `count` ascending positions, each as often as its weight deserves."""
    ends = np.cumsum(weights)
    return np.searchsorted(ends, (np.arange(count) + 0.5) * (ends[-1] / count))
