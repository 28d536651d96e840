"""What the whole pool and the labels say about the user's own rows."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from scipy.optimize import minimize_scalar

from .._utils.typing import Array, Data, Rows

ENTRIES_TO_CALIBRATE = 2**20
EXTRA_POWER = 1.3
"""Mixing rows and cutting trees both blur the pool's answers, which this offsets."""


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
        Row weights.
    teacher : callable
        Gives the whole pool's output for rows like X, as (rows, width). The width is
        the number of classes, or 1 for regression.
    honest_outputs : array of shape (rows, width) or None
        The pool's output on X from members that did not train on the row. A row
        with no such output is NaN.
    trained_shares : array of shape (n_classes,) or None
        Each class's share of what the trees were trained on, after any class weights
        or resampling.
    """

    X: Data
    y: Array | None
    n_classes: int
    sample_weight: Array | None
    teacher: Callable[[Data], Array]
    honest_outputs: Array | None = None
    trained_shares: Array | None = None


@dataclass(frozen=True)
class RealRows:
    """The rows that count, their targets, and the power for the pool's answers."""

    X: Data
    targets: Array
    weights: Array
    power: float = 1.0


def label_real_rows(teaching: Teaching) -> RealRows:
    """Give each row a target between its label and the pool's honest output.

    The less of the labels' variance the pool explains, the more of it is noise, and
    the less the label counts.
    """
    teaching, weights = _weighted_rows(teaching)
    X, y, honest = teaching.X, teaching.y, teaching.honest_outputs
    if y is None:
        return RealRows(X, teaching.teacher(X).astype(np.float64), weights)
    known = np.zeros(len(y), bool) if honest is None else np.isfinite(honest[:, 0])
    if teaching.n_classes:
        targets = (y[:, None] == np.arange(teaching.n_classes)).astype(np.float64)
        # Heavy class weights can put all rows of a rare class in every tree's bag.
        is_judged = set(np.unique(y[known])) >= set(np.flatnonzero(np.bincount(y) > 1))
    else:
        targets, is_judged = y[:, None].astype(np.float64), True
    if honest is None or not known.any() or not is_judged:
        outputs = teaching.teacher(X)
        weights = weights * _class_weights(teaching, outputs, weights, slice(None))
        return RealRows(X, (targets + outputs) / 2, weights / weights.mean())

    weights = weights * _class_weights(teaching, honest, weights, known)
    weights /= weights.mean()
    honest, labels, counted = honest[known], targets[known], weights[known]
    power = _fit_power(honest, y[known], counted) if teaching.n_classes else 1.0
    errors = sharpen(honest, power) - labels
    unexplained = counted @ (errors**2).sum(axis=1)
    spread = labels - np.average(labels, axis=0, weights=counted)
    total = counted @ (spread**2).sum(axis=1)
    targets[known] += errors * (unexplained / total if unexplained < total else 1)
    return RealRows(
        X, targets, weights, EXTRA_POWER * power if teaching.n_classes else 1.0
    )


def sharpen(shares: Array, power: float) -> Array:
    """Raise class shares to a power, and make them add up to one again."""
    if power == 1:
        return shares
    raised = (shares + 0.002 / shares.shape[1]) ** power
    return raised / raised.sum(axis=1, keepdims=True)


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


def _class_weights(
    teaching: Teaching, outputs: Array, weights: Array, known: Rows
) -> Array | float:
    """Return factors under which the labels favour each class as the pool does.

    Labels alone would undo a pool's class weights. But deep trees show only a part of
    theirs, so the full weights would overshoot. The factors are the power of those
    weights at which the pool's outputs and the labels have the same mean.
    """
    y, trained = teaching.y, teaching.trained_shares
    if y is None or trained is None:
        return 1.0
    counts = np.bincount(y, minlength=teaching.n_classes)
    ratios = np.where(trained > 0, trained * len(y) / np.maximum(counts, 1), 1)
    codes, weights = y[known], weights[known]
    mass = np.bincount(codes, weights, teaching.n_classes)
    errors = -np.diag(mass)
    np.add.at(errors, codes, outputs[known] * weights[:, None])
    factors = ratios ** np.linspace(0, 1, 21)[:, None]
    mismatch = np.abs(factors @ errors).sum(axis=1) / (factors @ mass)
    return factors[mismatch.argmin(), y]


def _fit_power(shares: Array, codes: Array, weights: Array) -> float:
    """Return the power with the least log loss. With few rows it stays near one."""
    some = slice(None, None, -(-shares.size // ENTRIES_TO_CALIBRATE))
    shares, codes, weights = shares[some], codes[some], weights[some]

    def penalized_loss(log_power: float) -> float:
        right = sharpen(shares, np.exp(log_power))[np.arange(len(codes)), codes]
        return log_power**2 - weights @ np.log(right + 1e-12)

    found = minimize_scalar(penalized_loss, bounds=(-1.2, 1.8), options={"xatol": 0.01})
    return float(np.exp(found.x))
