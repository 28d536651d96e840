"""Read scikit-learn's fitted trees. No other module looks inside a ``tree_``."""

from collections.abc import Sequence

import numpy as np

from .._utils.typing import Array, Model
from .tree_sum import LEAF, NUMERIC, TreeSum, round_down


def read_trees(
    trees: Sequence[Model], features: Sequence[Array | None], n_features: int
) -> TreeSum:
    """Return the plain sum of trees with numeric splits, node for node.

    `features` holds each tree's column subset, or None if it reads all columns.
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
    value = joined("value")[:, 0] * is_leaf[:, None]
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
