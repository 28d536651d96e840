"""Compare an export with its model, on given rows or on ones that aim at the leaves."""

import warnings
from collections.abc import Sequence
from contextlib import AbstractContextManager, suppress

import numpy as np

from ..._core.utils.typing import Array, Data
from ..columns import Columns
from ..small_model import LEAF, SmallModel, TreeSum
from .layout import next_above

_MOST_ROWS = 2_000
_MOST_ENTRIES = 2**22
_CHOICES = 16
_EPSILON = float(np.finfo(np.float32).eps)
_LARGEST_DRIFT = 0.01
"""How far rounding may move a prediction, in standard deviations of all of them."""


def agreeing_labels(
    labels: Array,
    classes: Array,
    proba: Array,
    threshold: float | None,
    slack: Array | float,
) -> Array:
    """Mark the labels that some probabilities decide on, or miss by only the slack."""
    if labels.shape != proba.shape[:1]:
        return np.zeros(len(proba), dtype=bool)
    if threshold is not None:
        proba = np.column_stack([np.full(len(labels), threshold), proba[:, 1]])
    may_win = proba >= proba.max(axis=1, keepdims=True) - 2 * slack
    return (may_win & (labels[:, None] == classes)).any(axis=1)


def agreeing_outputs(outputs: Array, expected: Array, slack: Array | float) -> Array:
    """Mark the rows in which no output differs by more than the slack."""
    if outputs.shape != expected.shape:
        return np.zeros(len(expected), dtype=bool)
    return (np.abs(outputs - expected) <= slack).all(axis=1)


def check_agreement(library: str, agrees: Array, remedy: str) -> None:
    """Refuse an export unless it agrees on every row."""
    if not agrees.all():
        raise no_export(
            library,
            f"it gives other answers on {np.count_nonzero(~agrees)} of {len(agrees)} "
            f"rows. {remedy}",
        )


def check_trees(
    library: str,
    model: SmallModel,
    rows: Array,
    outputs: Array,
    labels: Array | None = None,
) -> None:
    """Refuse answers to `probing_rows` that single precision does not explain.

    With two classes, `outputs` may hold both probabilities or only the second.
    """
    trees, outputs = model.trees, outputs.reshape(len(rows), -1)
    expected = model.as_outputs(trees.predict(rows))
    slack: Array | float = _rounding(trees)
    if len(model.classes) == 2 and outputs.shape[1] == 1:
        outputs = np.hstack([1 - outputs, outputs])
    if trees.link == "log":
        slack = slack * expected + np.finfo(np.float32).tiny
    if not len(model.classes) and (spread := np.std(expected - expected[0])):
        slack = np.minimum(slack, _LARGEST_DRIFT * spread)
    agrees = agreeing_outputs(outputs, expected, slack)
    if labels is not None:
        agrees &= agreeing_labels(
            labels, model.classes, expected, model.threshold, slack
        )
    remedy = (
        "Single precision cannot hold targets so large, or so far from zero. Centre "
        "and rescale them, or use to_lightgbm()."
    )
    check_agreement(library, agrees, remedy)


def no_export(library: str, problem: str) -> ValueError:
    """Return the error for a model that a library cannot hold."""
    return ValueError(f"There is no exact {library} export: {problem}")


def is_far_from_zero(model: SmallModel) -> bool:
    """Tell whether a sum in single precision may blur a regressor's predictions."""
    trees = model.trees
    if len(model.classes):
        return False
    leaves, roots = np.where(trees.is_split, np.nan, trees.value[:, 0]), trees.roots
    ranges = np.fmax.reduceat(leaves, roots) - np.fmin.reduceat(leaves, roots)
    # The standard deviation can be a small part of the range, hence the margin.
    return bool(0 < _LARGEST_DRIFT * ranges.sum() / 40 < _rounding(trees))


def _rounding(trees: TreeSum) -> float:
    """Return how far a score may move when it is added up in single precision."""
    largest = np.maximum.reduceat(np.abs(trees.value), trees.roots)
    by_round = largest.reshape(-1, len(trees.base))
    size = (by_round.sum(axis=0) + np.abs(trees.base)).max()
    if trees.link != "identity":
        size += 1  # The link itself rounds too.
    return float(_EPSILON * size * (4 + np.sqrt(len(by_round))))


def probing_rows(model: SmallModel) -> Array:
    """Return encoded rows that aim at each leaf, and mixtures of them.

    Their numbers lie on a threshold or right above it, or are missing.
    """
    trees, random = model.trees, np.random.default_rng(0)
    n_aimed = np.clip(_MOST_ENTRIES // trees.n_features, 32, _MOST_ROWS) // 2
    at = np.resize(random.permutation(np.flatnonzero(~trees.is_split)), n_aimed)
    splits = np.flatnonzero(trees.is_split)

    # For each node, a few values in its parent's column that lead there.
    parent = np.full(trees.n_nodes, LEAF)
    parent[trees.left[splits]] = parent[trees.right[splits]] = splits
    entries = np.zeros((trees.n_nodes, _CHOICES), trees.threshold.dtype)
    entries[trees.left[splits]] = trees.threshold[splits, None]
    entries[trees.right[splits]] = next_above(trees.threshold[splits, None])
    for node, goes_left in model.left_categories().items():
        for child, side in (
            (trees.left[node], goes_left),
            (trees.right[node], ~goes_left),
        ):
            codes = np.flatnonzero(side) if side.any() else [np.nan]
            entries[child] = random.choice(codes, _CHOICES)
    missing_side = np.where(trees.missing_left, trees.left, trees.right)[splits]
    entries[missing_side, : _CHOICES // 4] = np.nan

    rows = np.zeros((len(at), trees.n_features), entries.dtype)
    row = np.arange(len(at))
    path = []
    while (climbs := parent[at] != LEAF).any():
        path.append((row := row[climbs], at := at[climbs]))
        at = parent[at]
    for row, at in reversed(path):  # The deepest split on a column is the tightest.
        choice = random.integers(_CHOICES, size=len(at))
        rows[row, trees.feature[parent[at]]] = entries[at, choice]
    return np.concatenate([rows, random.permuted(rows, axis=0)])


def with_own_numbers(rows: Array, columns: Columns) -> Array:
    """Return `probing_rows` in which numbered categories have their own numbers.

    Every other missing one becomes a number that is no category.
    """
    rows = rows.copy()
    for at in columns.numbered:
        labels = np.array(columns.categories[at], dtype=np.float64)
        unseen = np.setdiff1d(np.arange(len(labels) + 1), labels)[0]
        blank = np.resize([np.nan, unseen], len(rows))
        known = labels[np.nan_to_num(rows[:, at]).astype(np.intp)]
        rows[:, at] = np.where(np.isnan(rows[:, at]), blank, known)
    return rows


def with_names(rows: Array, names: Sequence[str]) -> Data:
    """Return the rows as a data frame, if there are names and pandas is installed."""
    if names:
        with suppress(ImportError):
            from pandas import DataFrame

            return DataFrame(rows, columns=names)
    return rows


def quietly() -> AbstractContextManager[None]:
    """Hide the warnings about rows that the user did not ask to have predicted."""
    return warnings.catch_warnings(action="ignore")
