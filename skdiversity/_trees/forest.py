"""A sum of trees in the form of a forest, whose trees are averaged, and back again."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from .._utils.typing import Model
from .links import Link
from .read import read_trees
from .tree_sum import LEAF, TreeSum
from .write import write_trees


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
