"""Convert between sums of trees and scikit-learn's fitted trees and forests."""

import copy
from collections.abc import Sequence
from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from .._core.predictions.rules import Link
from .._core.utils.typing import Array, Model
from .small_model import LEAF, NUMERIC, TreeSum, round_down


def write_trees(trees: TreeSum, n_classes: int = 0) -> list[Model]:
    """Return a scikit-learn tree for each tree of a sum whose splits are numeric.

    The leaves keep their values, so the base and the link are left to the caller. With
    `n_classes` the values are class shares. A node's impurity is the variance of the
    leaves below it.
    """
    template = _template(trees.n_features, n_classes)
    stump = DecisionTreeRegressor(random_state=0).fit([[0], [1]], [0, 1])
    split, leaf = stump.tree_.__getstate__()["nodes"][:2]
    is_leaf = ~trees.is_split
    # Copying field by field leaves the padding zero, so equal trees pickle alike.
    nodes = np.zeros(trees.n_nodes, dtype=split.dtype)
    for field in nodes.dtype.names or ():
        nodes[field][is_leaf], nodes[field][~is_leaf] = leaf[field], split[field]
    offset = trees.roots[trees.tree_of_node]
    of_splits = {
        "left_child": trees.left - offset,
        "right_child": trees.right - offset,
        "feature": trees.feature,
        "threshold": trees.threshold,
        "missing_go_to_left": trees.missing_left,
    }
    for field, values in of_splits.items():
        nodes[field][~is_leaf] = values[~is_leaf]

    squares, heights = trees.gains(), np.zeros(trees.n_nodes, dtype=int)
    for splits in reversed(trees.levels):
        left, right = trees.left[splits], trees.right[splits]
        squares[splits] += squares[left] + squares[right]
        heights[splits] = 1 + np.maximum(heights[left], heights[right])
    nodes["n_node_samples"] = nodes["weighted_n_node_samples"] = trees.count
    nodes["impurity"] = squares / trees.count
    means = trees.node_means()
    return [
        _plant(template, nodes[span], means[span], heights[span.start])
        for span in trees.spans
    ]


def set_values(tree: Model, values: Array) -> None:
    """Replace the class shares or means of a tree's nodes, in place."""
    tree.tree_.value[:, 0] = values


def _template(n_features: int, n_classes: int) -> Model:
    """Fit a tree, so that scikit-learn sets every fitted attribute."""
    y = np.repeat(np.arange(max(n_classes, 1)), 3)
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    return kind(random_state=0).fit(sparse.csc_matrix((len(y), n_features)), y)


def _plant(template: Model, nodes: Array, values: Array, depth: int) -> Model:
    tree = copy.deepcopy(template)
    # Only a new, empty structure allocates room for the state that it is given.
    kind, arguments, state = tree.tree_.__reduce__()
    tree.tree_ = kind(*arguments)
    state.update(
        max_depth=int(depth),
        node_count=len(nodes),
        nodes=nodes,
        values=np.ascontiguousarray(values[:, None]),
    )
    tree.tree_.__setstate__(state)
    return tree


def as_forest(trees: TreeSum, n_classes: int) -> tuple[list[Model], float]:
    """Return scikit-learn trees, and a scale that makes their mean leaf the scores.

    A classifier's leaves must be class shares, so its logits are scaled to fit.
    """
    values, scale = len(trees.roots) * trees.value + trees.base, 1.0
    if n_classes:
        if n_classes == 2:
            values = np.column_stack([np.zeros(len(values)), values])
        values -= values.mean(axis=1, keepdims=True)
        scale = max(1.0, -n_classes * float(values[trees.left == LEAF].min()))
        values = np.maximum(values / scale + 1 / n_classes, 0)
    return write_trees(replace(trees, value=values), n_classes), scale


def from_forest(forest: Sequence[Model], scale: float, link: Link) -> TreeSum:
    """Undo `as_forest`."""
    trees = read_trees(forest, [None] * len(forest), forest[0].n_features_in_)
    value = trees.value * (scale / len(forest))
    if value.shape[1] == 2:
        value = np.diff(value)
    return replace(trees, value=value, base=np.zeros(value.shape[1]), link=link)


def read_trees(
    trees: Sequence[Model],
    features: Sequence[Array | None],
    n_features: int,
    values: Sequence[Array] | None = None,
) -> TreeSum:
    """Return the plain sum of trees with numeric splits, node for node.

    `features` holds each tree's column subset, or None if it reads all columns.
    `values` may replace each tree's own, of shape (nodes, width).
    """
    structures = [tree.tree_ for tree in trees]
    sizes = [structure.node_count for structure in structures]
    roots = np.cumsum([0, *sizes[:-1]])

    def joined(name: str) -> Array:
        return np.concatenate([getattr(structure, name) for structure in structures])

    is_leaf, offset = joined("children_left") == LEAF, np.repeat(roots, sizes)
    feature = [
        own.feature if columns is None else np.take(columns, own.feature, mode="clip")
        for own, columns in zip(structures, features, strict=True)
    ]
    value = joined("value")[:, 0] if values is None else np.concatenate(values)
    value = value * is_leaf[:, None]
    return TreeSum(
        roots=roots,
        left=np.where(is_leaf, LEAF, joined("children_left") + offset),
        right=np.where(is_leaf, LEAF, joined("children_right") + offset),
        feature=np.where(is_leaf, LEAF, np.concatenate(feature)),
        threshold=round_down(joined("threshold")),
        category_set=np.full(len(is_leaf), NUMERIC),
        left_categories=np.empty((0, 0), dtype=bool),
        missing_left=joined("missing_go_to_left").astype(bool),
        value=value,
        count=joined("n_node_samples"),
        base=np.zeros(value.shape[1]),
        link="identity",
        n_features=n_features,
    )
