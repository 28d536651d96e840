"""The one model between shrinking and all that follows it: a sum of trees."""

from dataclasses import dataclass, fields
from functools import cached_property

import numpy as np
from scipy import sparse

from .._core.models.trees import LEAF
from .._core.predictions.rules import Link, through_link
from .._core.utils.memory import blocks
from .._core.utils.typing import Array, Data, Params
from .columns import Columns

NUMERIC = -1
"""The category set of a node that has none."""
_ENTRIES_AT_ONCE = 2**20
_FEW_TREES = 100
"""Up to here, one row walks down each tree sooner than all splits are tested."""


@dataclass(frozen=True, eq=False)
class TreeSum:
    """Trees whose leaves add up to scores, which a link turns into outputs.

    The nodes stand in flat arrays, tree after tree, each parent before its children.
    There is at least one tree, and a tree may be a single leaf. Rows are float32, with
    NaN for a missing value and 0, 1, ... for categories.

    Attributes
    ----------
    roots : array of int, shape (trees,)
        Each tree's first node.
    left, right, feature : array of int, shape (nodes,)
        A split's children and the column that it reads, or `LEAF`.
    threshold : array of float32, shape (nodes,)
        A number goes left if it is at most this, which may be infinite. On the way to
        a file, thresholds and rows may be float64.
    category_set : array of int, shape (nodes,)
        A split's row in `left_categories`, or `NUMERIC`.
    left_categories : array of bool, shape (sets, most categories)
        Whether each category goes left.
    missing_left : array of bool, shape (nodes,)
        Whether a missing value goes left.
    value : array of shape (nodes, width)
        What a leaf adds, and zero for a split. Either a leaf holds every score, or the
        width is 1 and tree ``i`` serves score ``i % len(base)``.
    count : array of int, shape (nodes,)
        How many rows reached the node when it was fitted; at least one.
    base : array of shape (scores,)
        The scores before any tree. Two classes have one score, under the logit link,
        but a vote has a score for each class, under the identity.
    link : {"identity", "log", "logit", "softmax"}
        What the scores are of the outputs.
    n_features : int
        The number of columns.
    """

    roots: Array
    left: Array
    right: Array
    feature: Array
    threshold: Array
    category_set: Array
    left_categories: Array
    missing_left: Array
    value: Array
    count: Array
    base: Array
    link: Link
    n_features: int

    @property
    def n_nodes(self) -> int:
        """The number of splits and leaves."""
        return len(self.left)

    @property
    def is_split(self) -> Array:
        """Whether each node has children."""
        return self.left != LEAF

    @property
    def spans(self) -> list[slice]:
        """The nodes of each tree."""
        ends = [*self.roots.tolist(), self.n_nodes]
        return list(map(slice, ends[:-1], ends[1:]))

    @property
    def tree_of_node(self) -> Array:
        """The position of each node's tree."""
        return np.searchsorted(self.roots, np.arange(self.n_nodes), "right") - 1

    @cached_property
    def levels(self) -> list[Array]:
        """The splits, in one array for each depth."""
        levels, nodes = [], self.roots
        while len(nodes := nodes[self.left[nodes] != LEAF]):
            levels.append(nodes)
            nodes = np.concatenate([self.left[nodes], self.right[nodes]])
        return levels

    def predict(self, X: Data) -> Array:
        """Return the outputs, of shape (rows, scores)."""
        return through_link(self.link, self.scores(X))

    def scores(self, X: Data) -> Array:
        """Return the base plus the leaves that dense or CSR rows reach."""
        if isinstance(X, np.ndarray) and len(X) == 1 and len(self.roots) <= _FEW_TREES:
            added = self.value.take(self._walker.leaves(X[0].tolist()), axis=0)
            return added.reshape(-1, 1, len(self.base)).sum(axis=0) + self.base
        scores = np.empty((X.shape[0], len(self.base)))
        for rows in blocks(len(scores), self.n_nodes, _ENTRIES_AT_ONCE):
            added = self.value.take(self._router.leaves(X[rows]), axis=0)
            groups = len(self.base) // self.value.shape[1]
            added = added.reshape(-1, groups, *added.shape[1:]).sum(axis=0)
            scores[rows] = added.transpose(1, 0, 2).reshape(-1, len(self.base))
        return scores + self.base

    def node_means(self) -> Array:
        """Return the mean of the leaves below each node, weighted by their rows."""
        means = self.value.copy()
        for splits in reversed(self.levels):
            left, right = self.left[splits], self.right[splits]
            share = self.count[right] / (self.count[left] + self.count[right])
            means[splits] = means[left] + share[:, None] * (means[right] - means[left])
        return means

    def gains(self) -> Array:
        """Return how much of its tree's sum of squares each split accounts for."""
        means, left, right = self.node_means(), self.left, self.right
        rows = 1 / (1 / self.count[left] + 1 / self.count[right])
        return rows * ((means[left] - means[right]) ** 2).sum(axis=1)

    def feature_importances(self) -> Array:
        """Return each column's share of the `gains`."""
        splits = self.is_split
        total = np.bincount(self.feature[splits], self.gains()[splits], self.n_features)
        return total / (total.sum() or 1.0)

    def to_plain(self) -> Params:
        """Return the constructor's arguments, which are arrays, text and numbers."""
        return {field.name: getattr(self, field.name) for field in fields(self)}

    @cached_property
    def _router(self) -> "_Router":
        return _Router(self)

    @cached_property
    def _walker(self) -> "_Walker":
        return _Walker(self)


class _Walker:
    """Finds the leaves of one row in plain Python, which spares NumPy's fixed costs."""

    def __init__(self, trees: TreeSum) -> None:
        self._roots = trees.roots.tolist()
        sets = [*trees.left_categories.tolist(), None]  # `NUMERIC` picks the last.
        nodes = zip(
            [sets[at] for at in trees.category_set.tolist()],
            trees.feature.tolist(),
            trees.threshold.tolist(),
            trees.missing_left.tolist(),
            trees.left.tolist(),
            trees.right.tolist(),
            strict=True,
        )
        self._splits = [None if node[-1] == LEAF else node for node in nodes]

    def leaves(self, row: list[float]) -> list[int]:
        """Return the leaf that the row reaches in each tree."""
        reached, splits = [], self._splits
        for node in self._roots:
            while split := splits[node]:
                left_categories, column, threshold, goes_left, left, right = split
                if (value := row[column]) == value:  # It is not NaN.
                    if left_categories is None:
                        goes_left = value <= threshold
                    else:
                        goes_left = left_categories[int(value)]
                node = left if goes_left else right
            reached.append(node)
        return reached


class _Router:
    """Finds leaves by testing every split on every row, from the bottom up.

    For small trees this beats following each row's path, since it only compares and
    adds contiguous arrays of narrow numbers.
    """

    def __init__(self, trees: TreeSum) -> None:
        # Numbered by level, the splits of one level are one slice.
        splits = np.concatenate([np.empty(0, np.intp), *trees.levels])
        leaves = np.flatnonzero(trees.left == LEAF)
        place = np.argsort(np.concatenate([splits, leaves]))
        ends = np.cumsum([0, *map(len, trees.levels)])
        self._levels = [
            (slice(*ends[at : at + 2]), place[trees.left[own]], place[trees.right[own]])
            for at, own in reversed(list(enumerate(trees.levels)))
        ]
        self._roots, self._n_nodes = place[trees.roots], trees.n_nodes
        self._leaves = leaves.astype(np.min_scalar_type(trees.n_nodes))[:, None]
        self._columns, self._column = np.unique(
            trees.feature[splits], return_inverse=True
        )
        self._threshold = trees.threshold[splits, None]
        self._missing_left = trees.missing_left[splits, None]
        self._by_category = np.flatnonzero(trees.category_set[splits] != NUMERIC)
        self._sets = trees.category_set[splits][self._by_category, None]
        self._left_categories = trees.left_categories

    def leaves(self, X: Data) -> Array:
        """Return the leaf that each row reaches in each tree, as (trees, rows)."""
        goes_left = self._test(X)
        reached = np.empty((self._n_nodes, X.shape[0]), self._leaves.dtype)
        reached[len(goes_left) :] = self._leaves
        for splits, left, right in self._levels:
            otherwise = reached.take(right, axis=0)
            change = reached.take(left, axis=0) - otherwise  # It may wrap around.
            change *= goes_left[splits]
            np.add(otherwise, change, out=reached[splits])
        return reached.take(self._roots, axis=0)

    def _test(self, X: Data) -> Array:
        if sparse.issparse(X):
            used = np.ascontiguousarray(X[:, self._columns].toarray().T)
        else:
            used = X.T[self._columns].copy(order="C")
        values = used.take(self._column, axis=0)
        goes_left = values <= self._threshold
        if len(self._by_category):
            codes = np.fmax(values[self._by_category], 0).astype(np.intp)
            goes_left[self._by_category] = self._left_categories[self._sets, codes]
        if (is_missing := np.isnan(used)).any():
            is_missing = is_missing.take(self._column, axis=0)
            goes_left &= ~is_missing
            goes_left |= is_missing & self._missing_left
        return goes_left


def round_down(thresholds: Array) -> Array:
    """Return the float32 thresholds that split float32 rows as these do."""
    with np.errstate(over="ignore"):
        nearest = thresholds.astype(np.float32)
        lower = np.nextafter(nearest, np.float32(-np.inf))
    return np.where(nearest > thresholds, lower, nearest)


@dataclass(frozen=True, eq=False)
class SmallModel:
    """Answers for the user's own rows, in the user's own labels.

    Attributes
    ----------
    trees : TreeSum
        The model itself.
    columns : Columns
        How X becomes its rows.
    classes : array
        The labels; empty for regression.
    threshold : float or None
        With two classes, the least probability at which the second is predicted. None
        stands for the likeliest class, and for the first of a tie.
    """

    trees: TreeSum
    columns: Columns
    classes: Array
    threshold: float | None = None

    def outputs(self, X: Data) -> Array:
        """Return the probabilities as (rows, classes), or the numbers as (rows, 1)."""
        return self.as_outputs(self.trees.predict(self.columns.encode(X)))

    def as_outputs(self, predicted: Array) -> Array:
        """Add the first of two classes, if what the trees predict leaves it out."""
        if len(self.classes) == 2 and predicted.shape[1] == 1:
            return np.concatenate([1 - predicted, predicted], axis=1)
        return predicted

    @property
    def is_vote(self) -> bool:
        """Whether the leaves hold shares of the classes, and not scores."""
        return len(self.classes) > 0 and self.trees.link == "identity"

    def left_categories(self) -> dict[int, Array]:
        """Tell for each split on categories which of its column's labels go left."""
        trees, sizes = self.trees, self.columns.n_categories
        splits = np.flatnonzero(trees.is_split & (trees.category_set != NUMERIC))
        return {
            node: trees.left_categories[trees.category_set[node], : sizes[column]]
            for node, column in zip(splits.tolist(), trees.feature[splits], strict=True)
        }

    def predict(self, X: Data) -> Array:
        """Return a label or a number for each row."""
        outputs = self.outputs(X)
        if not len(self.classes):
            return outputs[:, 0]
        if self.threshold is None:
            return self.classes[outputs.argmax(axis=1)]
        return self.classes[(outputs[:, 1] >= self.threshold).astype(np.intp)]

    def to_plain(self) -> Params:
        """Return the model as arrays, lists, text and numbers."""
        return vars(self) | {
            "trees": self.trees.to_plain(),
            "columns": self.columns.to_plain(),
        }

    @classmethod
    def from_plain(cls, plain: Params) -> "SmallModel":
        """Undo `to_plain`."""
        trees, columns = TreeSum(**plain["trees"]), Columns(*plain["columns"])
        return cls(trees, columns, plain["classes"], plain["threshold"])
