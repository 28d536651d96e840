"""Turn the whole pool and the user's rows into targets for the cut trees."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse
from scipy.optimize import minimize_scalar

from .._utils.blocks import blocks
from .._utils.parallel import Progress
from .._utils.typing import Array, Data, Model
from .losses import Logistic, Loss, Softmax, Squared
from .nodes import find_leaves
from .synthetic import RowMixer

REAL_ROW_WEIGHT = 1.5
PARENTS_SHARE = 0.3
"""How much of a made-up row's target comes from the two rows that it mixes."""
ENTRIES_PER_BLOCK = 2**21


@dataclass(frozen=True)
class Teaching:
    """What the cut trees learn from.

    Attributes
    ----------
    X : array or CSR matrix of float32, shape (rows, features)
        Rows in the trees' input space, before any column subset. Dense rows may
        hold NaN.
    y : array of shape (rows,) or None
        Class codes or numeric targets, if they are known.
    n_classes : int
        The number of classes, or 0 for regression.
    sample_weight : array of shape (rows,) or None
        Row weights, multiplied by the class weights that the pool was trained with.
    teacher : callable
        Gives the whole pool's output for rows like X, as (rows, width). The width is
        the number of classes, or 1 for regression.
    honest_outputs : array of shape (rows, width) or None
        The pool's output on X from members that did not train on the row. A row
        with no such output is NaN.
    """

    X: Data
    y: Array | None
    n_classes: int
    sample_weight: Array | None
    teacher: Callable[[Data], Array]
    honest_outputs: Array | None = None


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
    teaching, weights = _weighted_rows(teaching)
    X, n_real = teaching.X, len(weights)
    n_made = count_made_up_rows(n_real, budget)
    real_leaves = find_leaves(trees, features, X)
    # In this order, successive rows take the same branches, which is much faster.
    order = np.lexsort(real_leaves[:3])
    mixer = RowMixer(X, order, rng)
    rows = order[_spread_by_weight(weights[order], n_made)]
    partners = mixer.draw_partners(rows)

    real_targets, power = _real_targets(teaching, weights)
    offset, unit = 0.0, 1.0
    if not teaching.n_classes:
        offset = np.average(real_targets[:, 0], weights=weights)
        unit = np.abs(real_targets - offset).max() or 1.0
    leaves = np.empty((len(trees), n_made + n_real), dtype=np.int32)
    targets = np.empty((n_made + n_real, real_targets.shape[1]), dtype=np.float32)
    leaves[:, n_made:] = real_leaves[:, order]
    targets[n_made:] = (real_targets[order] - offset) / unit

    progress = Progress("labelling made-up rows", n_made, verbose)
    row_width = X.nnz // n_real if sparse.issparse(X) else X.shape[1]
    for block in blocks(n_made, max(row_width, targets.shape[1])):
        mixed = mixer.mix(rows[block], partners[block])
        taught = _sharpen(teaching.teacher(mixed), power)
        parents = (real_targets[rows[block]] + real_targets[partners[block]]) / 2
        targets[block] = (taught + PARENTS_SHARE * (parents - taught) - offset) / unit
        leaves[:, block] = find_leaves(trees, features, mixed)
        progress.advance(mixed.shape[0])

    weights = np.concatenate([np.ones(n_made), REAL_ROW_WEIGHT * weights[order]])
    if not teaching.n_classes:
        return Lesson(leaves, Squared(targets, weights), offset, unit)
    if teaching.n_classes == 2:
        return Lesson(leaves, Logistic(targets[:, 1:], weights))
    return Lesson(leaves, Softmax(targets, weights))


def count_made_up_rows(n_real: int, budget: int) -> int:
    """Return how many rows to make up."""
    return min(max(3 * n_real, 20_000), 60 * n_real)


def _weighted_rows(teaching: Teaching) -> tuple[Teaching, Array]:
    """Drop the rows of no weight, and scale the other weights to a mean of one."""
    if teaching.sample_weight is None:
        return teaching, np.ones(teaching.X.shape[0])
    rows = np.flatnonzero(teaching.sample_weight > 0)
    if not len(rows):
        raise ValueError("Every row's weight is zero, so no leaf can be fitted.")
    y, honest = teaching.y, teaching.honest_outputs
    weights = teaching.sample_weight[rows].astype(np.float64)
    weighted = replace(
        teaching,
        X=teaching.X[rows],
        y=None if y is None else y[rows],
        honest_outputs=None if honest is None else honest[rows],
    )
    return weighted, weights / weights.mean()


def _spread_by_weight(weights: Array, count: int) -> Array:
    """Return `count` ascending positions, each as often as its weight deserves."""
    ends = np.cumsum(weights)
    return np.searchsorted(ends, (np.arange(count) + 0.5) * (ends[-1] / count))


def _real_targets(teaching: Teaching, weights: Array) -> tuple[Array, float]:
    """Return each real row's target, and the power that calibrates the pool.

    A target lies between the label and the pool's honest output. The less of the
    labels' variance the pool explains, the more of it is noise, and the less the label
    counts.
    """
    y, honest = teaching.y, teaching.honest_outputs
    if y is None:
        return np.asarray(teaching.teacher(teaching.X), dtype=np.float64), 1.0
    if teaching.n_classes:
        targets = (y[:, None] == np.arange(teaching.n_classes)).astype(np.float64)
    else:
        targets = y[:, None].astype(np.float64)
    if honest is None or not (known := np.isfinite(honest).all(axis=1)).any():
        return (targets + teaching.teacher(teaching.X)) / 2, 1.0

    honest, labels, weights = honest[known], targets[known], weights[known]
    power = _fit_power(honest, y[known], weights) if teaching.n_classes else 1.0
    errors = _sharpen(honest, power) - labels
    spread = labels - np.average(labels, axis=0, weights=weights)
    unexplained, total = (
        _weighted_norm(errors, weights),
        _weighted_norm(spread, weights),
    )
    targets[known] += errors * (
        (unexplained / total) ** 2 if unexplained < total else 1
    )
    return targets, power


def _weighted_norm(values: Array, weights: Array) -> float:
    largest = np.abs(values).max() or 1.0  # Squares of tiny or huge targets are lost.
    return float(largest * np.sqrt(weights @ ((values / largest) ** 2).sum(axis=1)))


def _sharpen(shares: Array, power: float) -> Array:
    """Raise class shares to a power, and make them add up to one again."""
    if power == 1:
        return shares
    raised = (shares + 0.002 / shares.shape[1]) ** power
    return raised / raised.sum(axis=1, keepdims=True)


def _fit_power(shares: Array, codes: Array, weights: Array) -> float:
    """Return the power with the least log loss. With few rows it stays near one."""
    some = slice(None, None, -(-shares.size // ENTRIES_PER_BLOCK))
    shares, codes, weights = shares[some], codes[some], weights[some]

    def penalized_loss(log_power: float) -> float:
        right = _sharpen(shares, np.exp(log_power))[np.arange(len(codes)), codes]
        return log_power**2 - weights @ np.log(right + 1e-12)

    found = minimize_scalar(penalized_loss, bounds=(-1.2, 1.8), options={"xatol": 0.01})
    return float(np.exp(found.x))
