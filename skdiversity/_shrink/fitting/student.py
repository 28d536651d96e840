"""The trees while they are being fitted, with the rows in each leaf."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy import sparse

from ..._core.utils.typing import Array
from ..._trees.small_model import LEAF, NUMERIC, TreeSum
from ..monotone import MonotoneColumns
from .bins import MISSING, Bins, Rule
from .losses import LARGEST_LOGIT, LeafLoss, Logistic

FEWEST_SAMPLED, SAMPLED_PART = 4000, 8


@dataclass(eq=False, slots=True)
class Node:
    """A leaf with its value and rows, or a split with its rule and children."""

    value: Array
    rows: Array
    rule: Rule | None = None
    children: tuple["Node", ...] = ()
    origin: int = -1
    """For a root, the position of the parent's tree that it was cut from."""

    def walk(self) -> list["Node"]:
        """List this node and all below it, depth first and from the left."""
        found, waiting = [], [self]
        while waiting:
            found.append(node := waiting.pop())
            waiting += node.children[::-1]
        return found

    def leaves(self) -> list["Node"]:
        """List the leaves below this node, from the left."""
        return [node for node in self.walk() if not node.children]

    def split(self, rule: Rule, goes_left: Array, steps: Array) -> None:
        """Give a leaf two children, whose values differ from its own by `steps`."""
        sides = self.rows.compress(goes_left), self.rows.compress(~goes_left)
        self.children = tuple(map(Node, self.value + steps, sides))
        self.rule, self.rows = rule, NO_ROWS

    def merge(self) -> None:
        """Turn a split above two leaves into a leaf, with their mean value."""
        left, right = self.children
        self.rows = np.concatenate([left.rows, right.rows])
        self.rows.sort(kind="stable")
        share = len(right.rows) / max(1, len(self.rows))
        self.value = left.value + share * (right.value - left.value)
        self.rule, self.children = None, ()

    def copy(self) -> "Node":
        """Return a tree that later steps leave alone. They replace arrays whole."""
        copies: dict[Node, Node] = {}
        for node in reversed(self.walk()):
            copies[node] = replace(node, children=tuple(map(copies.pop, node.children)))
        return copies[self]

    def become(self, other: "Node") -> None:
        """Take the place of a node below."""
        self.value, self.rows = other.value, other.rows
        self.rule, self.children = other.rule, other.children


NO_ROWS = np.empty(0, np.int32)


@dataclass(eq=False)
class Group:
    """The trees that add to the same scores: all trees, or those of one class."""

    trees: list[Node]
    base: Array

    def leaves(self) -> list[Node]:
        """List the leaves, tree after tree."""
        return [leaf for tree in self.trees for leaf in tree.leaves()]

    def copy(self) -> "Group":
        """Return a group that later steps leave alone."""
        return Group([tree.copy() for tree in self.trees], self.base)

    def drop_bare_trees(self) -> None:
        """Move the value of each tree without a split into the base."""
        for tree in self.trees:
            if not tree.children:
                self.base = self.base + tree.value
        self.trees = [tree for tree in self.trees if tree.children]


class Student:
    """Groups of trees, the rows that they learn from, and those rows' scores."""

    def __init__(
        self,
        bins: Bins,
        loss: LeafLoss,
        groups: list[Group],
        monotone: MonotoneColumns,
        rng: np.random.Generator,
    ) -> None:
        self.monotone = monotone
        self.bins, self.loss, self.groups, self.rng = bins, loss, groups, rng
        self.scores = np.empty(loss.targets.shape, np.float32)
        self.add_up()

    @property
    def n_rounds(self) -> int:
        """The most trees in any group, and at least one."""
        return max(1, *(len(group.trees) for group in self.groups))

    @property
    def n_nodes(self) -> int:
        """The nodes in all trees. A class with fewer trees is filled up with leaves."""
        trees = [tree for group in self.groups for tree in group.trees]
        return self.n_rounds * len(self.groups) + sum(len(t.walk()) - 1 for t in trees)

    @property
    def n_sampled(self) -> int:
        """How many rows a search for one tree's rules looks at."""
        return max(FEWEST_SAMPLED, len(self.scores) // SAMPLED_PART)

    def add_up(self) -> None:
        """Compute the scores afresh from the leaves."""
        parts = np.split(self.scores, len(self.groups), axis=1)
        for group, scores in zip(self.groups, parts, strict=True):
            scores[:] = group.base
            if leaves := group.leaves():
                scores += design_of(leaves, len(scores)).T @ values_of(leaves)

    def turns(self) -> Iterator[tuple[Group, LeafLoss, Array]]:
        """Yield each group with its loss and scores while the others are held fixed.

        Whoever changes the group's trees changes those scores in place to match.
        """
        if len(self.groups) == 1:
            yield self.groups[0], self.loss, self.scores
            return
        scores = np.clip(self.scores.T, -LARGEST_LOGIT, LARGEST_LOGIT, order="C")
        # Taking a class out of the total would lose the others to rounding.
        later = np.zeros_like(scores)
        np.cumsum(np.exp(scores[:0:-1]), axis=0, out=later[-2::-1])
        earlier, weights = np.zeros_like(scores[0]), self.loss.weights[:, 0]
        for at, group in enumerate(self.groups):
            rest = np.log(earlier + later[at])[:, None]
            own = self.scores[:, [at]] - rest
            loss = Logistic(self.loss.targets[:, [at]], weights, self.loss.ridge)
            yield group, loss, own
            self.scores[:, [at]] = own = own + rest
            earlier += np.exp(np.clip(own[:, 0], -LARGEST_LOGIT, LARGEST_LOGIT))


def values_of(leaves: Sequence[Node]) -> Array:
    """Return the leaves' values, as (leaves, width)."""
    return np.array([leaf.value for leaf in leaves], dtype=np.float32)


def add_leaves(scores: Array, leaves: Sequence[Node], values: Array) -> None:
    """Add a value for each of some leaves of one tree to the scores of its rows."""
    reached = np.full(len(scores), len(leaves))
    for at, leaf in enumerate(leaves):
        reached[leaf.rows] = at
    scores += np.vstack([values, np.zeros_like(values[0])]).take(reached, axis=0)


def design_of(leaves: Sequence[Node], n_rows: int) -> sparse.csr_array:
    """Return which rows are in which leaf."""
    rows = np.concatenate([leaf.rows for leaf in leaves])
    ends = np.cumsum([0, *(len(leaf.rows) for leaf in leaves)], dtype=np.int32)
    ones = np.ones(len(rows), np.float32)
    return sparse.csr_array((ones, rows, ends), shape=(len(leaves), n_rows))


def build_sum(student: Student) -> TreeSum:
    """Return the trees in rounds, each with one tree for every group."""
    bins, groups, loss = student.bins, student.groups, student.loss
    zeros, all_rows = np.zeros_like(groups[0].base), np.arange(bins.n_rows)
    trees = [
        group.trees[at] if at < len(group.trees) else Node(zeros, all_rows)
        for at in range(student.n_rounds)
        for group in groups
    ]
    nodes = [node for tree in trees for node in tree.walk()]
    place = {node: at for at, node in enumerate(nodes)}
    left, right, feature = np.full((3, len(nodes)), LEAF, np.int32)
    category_set = np.full(len(nodes), NUMERIC, np.int32)
    threshold = np.zeros(len(nodes), np.float32)
    missing_left = np.zeros(len(nodes), bool)
    value, count = np.zeros((len(nodes), len(zeros))), np.empty_like(left)
    sets: list[Array] = []
    for at, node in reversed(list(enumerate(nodes))):
        if node.rule is None:
            value[at], count[at] = node.value, max(1, len(node.rows))
            continue
        left[at], right[at] = (place[child] for child in node.children)
        count[at] = count[left[at]] + count[right[at]]
        rule = _with_side_for_missing(bins, node.rule, 2 * count[left[at]] > count[at])
        feature[at], threshold[at], missing_left[at], categories = rule
        if categories is not None:
            category_set[at] = len(sets)
            sets.append(categories)
    left_categories = np.zeros((len(sets), max(map(len, sets), default=0)), bool)
    for row, own in zip(left_categories, sets, strict=True):
        row[: len(own)] = own
    base = np.concatenate([group.base for group in groups], dtype=np.float64)
    return TreeSum(
        roots=np.array([place[tree] for tree in trees]),
        left=left,
        right=right,
        feature=feature,
        threshold=threshold,
        category_set=category_set,
        left_categories=left_categories,
        missing_left=missing_left,
        value=loss.unit * value,
        count=count,
        base=loss.offset + loss.unit * base,
        link=loss.link,
        n_features=len(bins.sizes),
    )


def _with_side_for_missing(bins: Bins, rule: Rule, left_is_larger: bool) -> Rule:
    """Where no value was missing, send one with most rows.

    XGBoost takes a sparse zero for missing, so for sparse rows both go the same way.
    """
    if bins.has_missing[rule.column]:
        return rule
    side = rule.threshold >= 0 if bins.is_sparse else bool(left_is_larger)
    categories = rule.left_categories
    if categories is not None:
        categories = np.where(
            bins.category_bins[rule.column] == MISSING, side, categories
        )
    return rule._replace(missing_left=side, left_categories=categories)
