"""Read scikit-learn's fitted trees. No other module looks inside a ``tree_``."""

from collections.abc import Sequence

import numpy as np

from .._utils.typing import Array, Data, Model
from .tree_sum import LEAF, NUMERIC, TreeSum, round_down


class TreeView:
    """The nodes of one fitted tree, without a copy. The root comes first."""

    def __init__(self, tree: Model) -> None:
        self._nodes = tree.tree_

    @property
    def values(self) -> Array:
        """Each node's class shares or mean, of shape (nodes, width)."""
        return self._nodes.value[:, 0]

    @property
    def is_leaf(self) -> Array:
        """Whether each node is a leaf."""
        return self._nodes.children_left == LEAF

    @property
    def counts(self) -> Array:
        """How many distinct training rows reached each node."""
        return self._nodes.n_node_samples

    @property
    def weights(self) -> Array:
        """The total weight of those rows, in which a repeated row counts again."""
        return self._nodes.weighted_n_node_samples

    @property
    def impurities(self) -> Array:
        """How mixed the targets of those rows were."""
        return self._nodes.impurity

    def leaves(self, X: Data) -> Array:
        """Return the node that each row ends in. X must be float32; nothing checks."""
        return self._nodes.apply(X)


def own_node_count(model: Model) -> int | None:
    """Return the number of nodes of a fitted scikit-learn tree, or else None."""
    return getattr(getattr(model, "tree_", None), "node_count", None)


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
