"""Write a cut as plain scikit-learn trees, which hold only the nodes kept."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np
from scipy import sparse
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from .._utils.typing import Array, Model
from .cut import Cut
from .lesson import Lesson
from .nodes import LEAF, split_levels

UNDEFINED = -2
"""What scikit-learn stores as the feature and the threshold of a leaf."""


@dataclass(frozen=True)
class ShrunkForest:
    """Cut trees with refitted leaves, to be averaged with equal weights.

    Attributes
    ----------
    trees : list of DecisionTreeClassifier or DecisionTreeRegressor
        They read all columns, and their classes are 0, 1, and so on. A node's impurity
        is the variance of the refitted leaves below it.
    kept : array of int
        The position of each tree's original among the trees that were given.
    scale : float
        The probabilities are ``softmax(scale * mean leaf)``. For regression it is 1,
        and the prediction is the mean leaf.
    """

    trees: list[Model]
    kept: Array
    scale: float

    @property
    def n_nodes(self) -> int:
        """The number of nodes in all trees."""
        return sum(tree.tree_.node_count for tree in self.trees)


def build_forest(
    cut: Cut,
    trees: Sequence[Model],
    features: Sequence[Array | None],
    lesson: Lesson,
    template: Model,
) -> ShrunkForest:
    """Return the trees in use, or one root if the output is a constant."""
    table, chosen = cut.table, cut.in_use
    if not chosen.any():
        chosen[0] = True
    leaves, scores = cut.leaves[chosen], cut.values[chosen].astype(np.float64)
    kept = np.unique(table.tree[leaves])
    scores = len(kept) * scores + cut.bias
    if isinstance(template, DecisionTreeRegressor):
        values, scale = lesson.offset + lesson.unit * scores, 1.0
    else:
        values, scale = _as_class_shares(scores, template.n_classes_)

    nodes = table.with_ancestors(leaves)
    is_leaf = np.isin(nodes, leaves)
    left = np.where(is_leaf, LEAF, np.arange(1, len(nodes) + 1))
    right = np.where(is_leaf, LEAF, np.searchsorted(nodes, table.right[nodes]))
    roots = np.searchsorted(nodes, table.roots[kept])
    spans = list(map(slice, roots, [*roots[1:], len(nodes)]))
    records = np.concatenate(
        [
            _read_nodes(trees[at], features[at], table.original[nodes[span]])
            for at, span in zip(kept, spans, strict=True)
        ]
    )
    records["feature"][is_leaf] = records["threshold"][is_leaf] = UNDEFINED
    records["missing_go_to_left"][is_leaf] = 0
    node_values = np.empty((len(nodes), values.shape[1]))
    node_values[is_leaf] = values
    heights = _fill_splits(records, node_values, left, right, roots)

    built = []
    for span in spans:
        own = records[span]
        for field, child in ("left_child", left), ("right_child", right):
            own[field] = np.where(is_leaf[span], LEAF, child[span] - span.start)
        built.append(_plant(template, own, node_values[span], heights[span.start]))
    return ShrunkForest(built, kept, scale)


def make_template(n_features: int, n_classes: int) -> Model:
    """Fit a tree without splits, so that scikit-learn sets every fitted attribute."""
    y = np.repeat(np.arange(max(n_classes, 1)), 3)
    kind = DecisionTreeClassifier if n_classes else DecisionTreeRegressor
    return kind(random_state=0).fit(sparse.csc_matrix((len(y), n_features)), y)


def _as_class_shares(logits: Array, n_classes: int) -> tuple[Array, float]:
    """Return valid class shares, and the factor that turns them back into logits."""
    if n_classes == 2:
        logits = np.column_stack([np.zeros(len(logits)), logits])
    logits = logits - logits.mean(axis=1, keepdims=True)
    scale = max(1.0, -n_classes * float(logits.min()))
    return np.maximum(logits / scale + 1 / n_classes, 0), scale


def _read_nodes(tree: Model, columns: Array | None, nodes: Array) -> Array:
    records = tree.tree_.__getstate__()["nodes"][nodes]
    if columns is not None:
        records["feature"] = np.asarray(columns)[np.maximum(records["feature"], 0)]
    return records


def _fill_splits(
    records: Array, values: Array, left: Array, right: Array, roots: Array
) -> Array:
    """Set the splits' values and all impurities; return each node's height."""
    mass, impurity = records["weighted_n_node_samples"], records["impurity"]
    impurity[:] = 0
    heights = np.zeros(len(left), dtype=int)
    for splits in reversed(split_levels(left, right, roots)):
        first, second = left[splits], right[splits]
        share = mass[second] / (mass[first] + mass[second])
        gap = values[second] - values[first]
        values[splits] = values[first] + share[:, None] * gap
        between = share * (1 - share) * (gap**2).sum(axis=1)
        within = (1 - share) * impurity[first] + share * impurity[second]
        impurity[splits] = between + within
        heights[splits] = 1 + np.maximum(heights[first], heights[second])
    return heights


def _plant(template: Model, records: Array, values: Array, depth: int) -> Model:
    tree = copy.deepcopy(template)
    # Only a new, empty structure allocates room for the state that it is given.
    kind, arguments, state = tree.tree_.__reduce__()
    tree.tree_ = kind(*arguments)
    # Copying field by field leaves the padding zero, so equal trees pickle alike.
    nodes = np.zeros(len(records), dtype=state["nodes"].dtype)
    for field in nodes.dtype.names or ():
        nodes[field] = records[field]
    state.update(
        max_depth=int(depth),
        node_count=len(nodes),
        nodes=nodes,
        values=np.ascontiguousarray(values[:, None]),
    )
    tree.tree_.__setstate__(state)
    return tree
