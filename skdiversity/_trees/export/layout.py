"""Put a model's splits, nodes and labels into the forms that other libraries hold.

A file holds only trees, and reads the user's own numbers in its own precision. So a
marker for missing values and a column's offset must become thresholds.
"""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace

import numpy as np

from ..._core.utils.checks import show
from ..._core.utils.typing import Array
from ..columns import Columns
from ..small_model import LEAF, NUMERIC, SmallModel, TreeSum

_MOST_NODES = 1_000_000
_BELOW, _MISSING, _ABOVE = range(3)
"""Where a value lies beside the marker."""


@dataclass(frozen=True)
class BoosterTree:
    """A tree for one score, numbered level by level, so that siblings are neighbours.

    Attributes
    ----------
    nodes : array
        Each node's position in the sum of trees.
    left : array
        The left child's position in this tree, or `LEAF`. The right child follows it.
    value, count, gain : array
        What a leaf adds, the rows in the leaves below, and a split's importance.
    """

    nodes: Array
    left: Array
    value: Array
    count: Array
    gain: Array


def booster_trees(trees: TreeSum, swapped: Array) -> Iterator[BoosterTree]:
    """Yield trees that serve the scores in turn, and have the base in their leaves.

    The children of the `swapped` splits change sides. A tree whose leaves hold all
    scores is repeated for each.
    """
    left = np.where(swapped, trees.right, trees.left)
    right = np.where(swapped, trees.left, trees.right)
    pairs = [np.column_stack([left[own], right[own]]).ravel() for own in trees.levels]
    order = np.concatenate([trees.roots, *pairs])
    order = order[np.argsort(trees.tree_of_node[order], stable=True)]
    place = np.argsort(order)

    count = trees.count.copy()
    for splits in reversed(trees.levels):  # SHAP values add up only if the counts do.
        count[splits] = count[left[splits]] + count[right[splits]]
    gain = np.array([float(f"{gain:.3g}") for gain in trees.gains()])  # Saves bytes.

    width = trees.value.shape[1]
    # The base comes last, since a large one would round every later addition.
    bases = np.zeros(len(trees.roots) * width)
    bases[-len(trees.base) :] = trees.base
    for span, own_bases in zip(trees.spans, bases.reshape(-1, width), strict=True):
        nodes = order[span]
        is_leaf = left[nodes] == LEAF
        children = np.where(is_leaf, LEAF, place[left[nodes]] - span.start)
        for value in (trees.value[nodes] + own_bases).T:
            yield BoosterTree(nodes, children, value, count[nodes], gain[nodes])


def next_above(thresholds: Array) -> Array:
    """Return the least number of the same precision that goes right."""
    with np.errstate(over="ignore"):
        return np.nextafter(thresholds, np.inf)


def distinct(names: Iterable[str], taken: Iterable[str] = ()) -> list[str]:
    """Add its position to each name that repeats an earlier one, or is `taken`."""
    used, result = set(taken), []
    for at, name in enumerate(names):
        while name in used:
            name = f"{name}_{at}"
        used.add(name)
        result.append(name)
    return result


def unfit_labels(columns: Columns, at: int, reason: str) -> ValueError:
    """Return the error for a column whose categories a format cannot hold."""
    return ValueError(
        f"Column {columns.titles[at]!r} has the categories "
        f"{show(columns.categories[at], 5)}, but {reason}. Rename them before "
        "fitting, or use another export."
    )


def listed_numbers(columns: Columns, at: int, most: int) -> Array:
    """Return the number by which a booster knows each category of a column."""
    labels = np.array(columns.categories[at])
    if at not in columns.numbered:
        return np.arange(len(labels))
    if labels.dtype.kind != "i" or labels.min() < 0 or labels.max() > most:
        reason = f"this format takes only whole numbers from 0 to {most:,} as such"
        raise unfit_labels(columns, at, reason)
    return labels


def in_double_precision(model: SmallModel) -> SmallModel:
    """Return the model with float64 thresholds, for the user's numbers as they are."""
    if model.trees.threshold.dtype == np.float64:
        return model
    model = without_marker(model)
    trees = model.trees
    threshold = widened(trees.threshold) + model.columns.offset_row[trees.feature]
    return replace(model, trees=replace(trees, threshold=threshold))


def in_single_precision(model: SmallModel) -> SmallModel:
    """Return a model of float64 thresholds for rows that are rounded to float32.

    A threshold may lie among the numbers that round alike. They then all go where the
    shortest of them goes, since that is the one that tables hold, as with 5.3.
    """
    exact = model.trees.threshold
    with np.errstate(over="ignore"):
        nearest = exact.astype(np.float32)
        lower = np.nextafter(nearest, np.float32(-np.inf))
    threshold = np.where(shortest_decimal(nearest) > exact, lower, nearest)
    return replace(model, trees=replace(model.trees, threshold=threshold))


def shortest_decimal(values: Array) -> Array:
    """Return the numbers with the fewest digits that round to the same float32."""
    return values.astype(np.float32).astype(str).astype(np.float64)


def columns_beyond_float32(model: SmallModel) -> list[int]:
    """Return the columns whose splits tell apart what float32 merges."""
    columns, trees = model.columns, model.trees
    numbers = {at: np.array(columns.categories[at]) for at in columns.numbered}
    long = [at for at, own in numbers.items() if (own.astype(np.float32) != own).any()]
    split_on = set(trees.feature[trees.is_split].tolist())
    return sorted(split_on.intersection([*columns.offsets, *long]))


def widened(thresholds: Array) -> Array:
    """Return the largest float64 numbers that round to at most these float32 ones."""
    # Rounding treats infinity as the power of two after the largest number.
    pair = np.array([thresholds, next_above(thresholds)], dtype=np.float64)
    middle = pair.clip(-(2.0**128), 2.0**128).mean(axis=0)
    with np.errstate(over="ignore"):
        rounds_up = middle.astype(np.float32) > thresholds
    middle[rounds_up] = np.nextafter(middle[rounds_up], -np.inf)
    return np.where(thresholds == np.inf, np.inf, middle)


def without_marker(model: SmallModel) -> SmallModel:
    """Return trees that send NaN and the marker for missing values the same way."""
    trees, columns = model.trees, model.columns
    if columns.marker is None:
        return model
    markers = (columns.marker - columns.offset_row).astype(np.float32)
    marker_left = markers[trees.feature] <= trees.threshold
    is_numeric = trees.is_split & (trees.category_set == NUMERIC)
    is_marked = np.isin(trees.feature, columns.marked)
    missing_left = np.where(is_numeric & ~is_marked, marker_left, trees.missing_left)
    trees = replace(trees, missing_left=missing_left)
    if (is_astray := is_numeric & (missing_left != marker_left)).any():
        trees = _isolating(trees, markers, is_astray)
    return replace(model, trees=trees, columns=replace(columns, marker=None, marked=()))


def _isolating(trees: TreeSum, markers: Array, is_astray: Array) -> TreeSum:
    """Put two splits that isolate the marker above each that would lead it astray."""
    below = np.nextafter(markers, np.float32(-np.inf))
    nodes: list[dict[str, float]] = []

    def add(source: int, **changes: float) -> int:
        if len(nodes) > _MOST_NODES:
            raise ValueError(
                "These trees grow too large when their marker for missing values is "
                "written as splits. Replace the marker by NaN before fitting."
            )
        nodes.append({"source": source, **changes})
        return len(nodes) - 1

    def copy(node: int, sides: dict[int, int]) -> int:
        if trees.left[node] == LEAF:
            return add(node)
        column, threshold = trees.feature[node], trees.threshold[node]
        left, right, side = trees.left[node], trees.right[node], sides.get(column)
        if side == _MISSING:
            return copy(left if trees.missing_left[node] else right, sides)
        if side == _BELOW and threshold >= below[column]:
            return copy(left, sides)
        if side == _ABOVE and threshold <= markers[column]:
            return copy(right, sides)
        if side is not None or not is_astray[node]:
            at = add(node)
            nodes[at] |= {"left": copy(left, sides), "right": copy(right, sides)}
            return at
        outer = add(node, threshold=below[column], missing_left=False)
        inner = add(node, threshold=markers[column], missing_left=True)
        low, missing, high = (
            copy(node, sides | {column: own}) for own in (_BELOW, _MISSING, _ABOVE)
        )
        nodes[outer] |= {"left": low, "right": inner}
        nodes[inner] |= {"left": missing, "right": high}
        return outer

    roots = np.array([copy(root, {}) for root in trees.roots])
    sources = np.array([node.pop("source") for node in nodes])
    by_node = "left right feature threshold category_set missing_left value count"
    arrays = {name: getattr(trees, name)[sources] for name in by_node.split()}
    for at, changes in enumerate(nodes):
        for name, value in changes.items():
            arrays[name][at] = value
    return replace(trees, roots=roots, **arrays)
