"""Start the small trees from the most useful splits that a forest has already."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse

from ..._core.models.member import Member
from ..._core.utils.parallel import Progress
from ..._core.utils.typing import Array, Data
from ..._trees.forest import read_trees
from ..._trees.small_model import LEAF, TreeSum
from .bins import Rule
from .losses import LeafLoss
from .merge import FIRST_SPLIT_COST
from .refit import newton_step
from .splits import DAMPING, LARGEST_STEP, split_gains
from .student import NO_ROWS, Group, Node

FEWEST_OFFERED = 100
GROWTH = 0.6
WORK_FROM_ROOTS = 2 * 10**8
"""The most targets times nodes for which growth starts at the roots."""
NODES_PER_OPENED_TREE = 60
SHORTLIST = 3
"""How many splits are judged again for each that is wanted."""
STEP_SHARE = 0.8
"""New leaves start with a cautious Newton step, which the refit then corrects."""


def _most_trees(whole_trees: float) -> int:
    """Limit the trees in use, given how many whole trees the budget would hold.

    More trees are a little more accurate, but each adds to the time of a prediction.
    """
    return int(max(5, 14 * whole_trees**0.5, 2 * whole_trees))


def trees_to_offer(members: Sequence[Member], budget: int) -> int:
    """Return how many trees to choose splits from, for a budget of nodes."""
    n_nodes = sum(len(member.nodes.counts) for member in members)
    needed = _most_trees(budget * len(members) / n_nodes)
    return min(len(members), max(FEWEST_OFFERED, needed))


def cut_forest(
    members: Sequence[Member],
    X: Data,
    loss: LeafLoss,
    budget: int,
    size: int,
    verbose: int,
) -> Group:
    """Return the tops of a forest's trees, with `size` nodes, to merge to a budget.

    Starting from the roots, splits are restored in the order of their use to the whole.
    """
    trees = [member.estimator for member in members]
    whole = read_trees(trees, [member.features for member in members], X.shape[1])
    row_of_leaves = np.dtype((np.int32, X.shape[0]))  # A list would triple the memory.
    leaves = (member.leaves(X) for member in members)
    table = NodeTable(whole, np.fromiter(leaves, row_of_leaves, len(members)))
    cut = Cut(table, loss, _most_trees(budget * len(trees) / whole.n_nodes))
    size, shown = min(size, whole.n_nodes), 0
    progress = Progress("choosing nodes", size, verbose)
    # Growing from the roots finds better splits, but takes many more rounds.
    if loss.targets.size * budget > WORK_FROM_ROOTS:
        cut.open_busiest(budget)
        cut.refit(n_steps=3, n_iterations=4)
    while cut.n_nodes < size:
        n_nodes = min(GROWTH * cut.n_nodes, size - cut.n_nodes)
        if not cut.grow(max(4, int(n_nodes / 2))):
            break
        cut.refit(n_steps=1, n_iterations=4)
        progress.advance(min(cut.n_nodes, size) - shown)
        shown = cut.n_nodes
    return _as_group(cut, whole)


def _as_group(cut: "Cut", whole: TreeSum) -> Group:
    """Return the trees that a cut uses, with their own exact thresholds."""
    table, used = cut.table, cut.in_use
    nodes = {
        at: Node(value, table.rows_of(at))
        for at, value in zip(cut.leaves[used].tolist(), cut.values[used], strict=True)
    }
    for at in table.ancestors(cut.leaves[used])[::-1].tolist():
        own = table.original[at]
        rule = Rule(
            int(whole.feature[own]),
            float(whole.threshold[own]),
            bool(whole.missing_left[own]),
        )
        children = nodes.pop(at + 1), nodes.pop(table.right[at])
        nodes[at] = Node(
            children[0].value, NO_ROWS, rule, children, int(table.tree[at])
        )
    return Group([nodes[at] for at in sorted(nodes)], cut.bias)


def _depth_first_positions(trees: TreeSum) -> Array:
    """Return positions that put each node before its left, then its right subtree."""
    left, right, roots, levels = trees.left, trees.right, trees.roots, trees.levels
    size = np.ones(len(left), dtype=left.dtype)
    for splits in reversed(levels):
        size[splits] += size[left[splits]] + size[right[splits]]
    position = np.empty_like(size)
    position[roots] = roots
    for splits in levels:
        position[left[splits]] = position[splits] + 1
        position[right[splits]] = position[splits] + 1 + size[left[splits]]
    return position


class NodeTable:
    """All nodes in depth-first order, tree after tree, with the rows in each.

    Each tree's rows are sorted by leaf. The rows of any node, leaf or not, are then
    one slice of that order, so no cut of a tree needs the rows to be routed again.
    """

    def __init__(self, trees: TreeSum, leaves: Array) -> None:
        self.n_rows, self.roots = leaves.shape[1], trees.roots
        self.tree, sizes = trees.tree_of_node, np.diff([*self.roots, trees.n_nodes])
        position = _depth_first_positions(trees)
        self.original = order = np.argsort(position, stable=True)
        self.can_split = trees.is_split[order]
        # A left child always follows its parent, so only the right one is stored.
        self.right = np.where(self.can_split, position[trees.right[order]], LEAF)
        self.parent = np.full(len(order), LEAF)
        splits = np.flatnonzero(self.can_split)
        self.parent[splits + 1] = self.parent[self.right[splits]] = splits

        self._rows = np.empty_like(leaves)
        counts = []
        for at, root in enumerate(self.roots):
            reached = position[root + leaves[at]] - root
            narrow = reached.astype(np.min_scalar_type(sizes[at]))  # Sorts faster.
            self._rows[at] = np.argsort(narrow, kind="stable")
            counts.append(np.bincount(reached, minlength=sizes[at]))
        self.count = np.concatenate(counts)
        self._start = np.cumsum(self.count) - self.count - self.tree * self.n_rows
        for splits in reversed(trees.levels):
            splits = position[splits]
            self.count[splits] = self.count[splits + 1] + self.count[self.right[splits]]

    def children(self, splits: Array) -> Array:
        """Return the left and the right child of each split, as (splits, 2)."""
        return np.column_stack([splits + 1, self.right[splits]])

    def ancestors(self, nodes: Array) -> Array:
        """Return all nodes above some nodes, sorted."""
        found = np.zeros(len(self.parent), dtype=bool)
        while len(nodes):
            nodes = self.parent[nodes]
            nodes = np.unique(nodes[(nodes != LEAF) & ~found[nodes]])
            found[nodes] = True
        return np.flatnonzero(found)

    def rows_of(self, node: int) -> Array:
        """Return the rows of one node, in ascending order."""
        own = self._rows[self.tree[node], self._start[node] :][: self.count[node]]
        return np.sort(own)

    def design(self, cut: Array) -> sparse.csr_array:
        """Return which rows are in which node, for sorted nodes that tile trees."""
        trees = np.unique(self.tree[cut])
        rows = self._rows if len(trees) == len(self._rows) else self._rows[trees]
        return self._indicator(rows.ravel(), self.count[cut], self.n_rows)

    def rows_in(self, nodes: Array) -> tuple[Array, sparse.csr_array]:
        """Return the rows of some nodes of one tree, and which rows are in which."""
        counts = self.count[nodes]
        steps = np.arange(counts.sum(), dtype=np.int32)
        shift = self._start[nodes] - np.cumsum(counts) + counts
        rows = self._rows[self.tree[nodes[0]]].take(steps + np.repeat(shift, counts))
        return rows, self._indicator(steps, counts, len(rows))

    def _indicator(self, rows: Array, counts: Array, width: int) -> sparse.csr_array:
        ends = np.zeros(len(counts) + 1, np.int32 if len(rows) < 2**31 else np.int64)
        np.cumsum(counts, out=ends[1:])
        return sparse.csr_array(
            (np.ones(len(rows), np.float32), rows, ends), shape=(len(counts), width)
        )


class Cut:
    """The top of each tree, down to the nodes that serve as its leaves.

    It starts at the roots. `leaves` are sorted nodes of the table, and `values` holds
    their scores. A tree that is cut at its root is not in use, and its value is zero.
    """

    def __init__(self, table: NodeTable, loss: LeafLoss, max_trees: int) -> None:
        self.table, self.loss, self._max_trees = table, loss, max_trees
        self.bias = loss.best_constant().astype(np.float32)
        self.leaves = table.roots.copy()
        self.values = np.zeros((len(self.leaves), len(self.bias)), dtype=np.float32)
        self._scores = np.tile(self.bias, (table.n_rows, 1))

    @property
    def in_use(self) -> Array:
        """Tell for each leaf whether its tree is in use."""
        return self.table.parent[self.leaves] != LEAF

    @property
    def n_nodes(self) -> int:
        """The number of nodes in the trees that are in use."""
        return 2 * int(self.in_use.sum()) - self.n_trees

    @property
    def n_trees(self) -> int:
        """The number of trees in use."""
        return len(self.table.roots) - int((~self.in_use).sum())

    def open_busiest(self, n_nodes: int) -> None:
        """Start from the splits that most rows pass in the first trees."""
        table = self.table
        n_trees = min(self._max_trees, n_nodes // NODES_PER_OPENED_TREE)
        splits = np.flatnonzero(table.can_split & (table.tree < n_trees))
        # A parent comes before its children, also among equal counts.
        splits = splits[np.argsort(-table.count[splits], kind="stable")[: n_nodes // 2]]
        self.leaves = np.setdiff1d(
            np.append(table.roots, table.children(splits)), splits
        )
        self.values = np.zeros((len(self.leaves), len(self.bias)), dtype=np.float32)

    def refit(self, n_steps: int, n_iterations: int) -> None:
        """Fit all leaves together, by Newton steps from their present values."""
        used = self.in_use
        design, values = self.table.design(self.leaves[used]), self.values[used]
        self._scores = design.T @ values + self.bias
        for _ in range(n_steps):
            newton_step(design, self.loss, values, self._scores, n_iterations)
        self.values[used] = values

    def grow(self, n_splits: int) -> bool:
        """Restore about this many of the most useful splits; tell if there were any.

        Many trees offer nearly the same split. So the trees take turns, and each
        judges its offers again on what those before it have left unexplained.
        """
        table = self.table
        room = self._max_trees - self.n_trees
        leaves = self.leaves if room else self.leaves[self.in_use]
        offers = leaves[table.can_split[leaves]]
        if not len(offers):
            return False
        gain, worth = self._judge(offers, leaves)
        best = np.argsort(-worth, kind="stable")[: SHORTLIST * n_splits]
        best = best[worth[best] > 0]
        if not len(best):
            return False
        # An offer stands while its worth would still have put it on the shortlist.
        needed = 0.99 * gain[best] * (worth[best[-1]] / worth[best])
        offers, trees = offers[best], table.tree[offers[best]]
        splits, steps = [], []
        for first in np.sort(np.unique(trees, return_index=True)[1]):
            own = trees == trees[first]
            is_new = table.parent[offers[first]] == LEAF
            if is_new and not room:
                continue
            taken, step = self._take(offers[own], needed[own])
            if is_new:
                room -= len(taken)
            splits.append(taken)
            steps.append(step)
            n_splits -= len(taken)
            if n_splits <= 0:
                break
        return self._split(np.concatenate(splits), np.concatenate(steps))

    def _cost(self, splits: Array) -> Array:
        return np.where(self.table.parent[splits] == LEAF, FIRST_SPLIT_COST, 1.0)

    def _judge(self, offers: Array, leaves: Array) -> tuple[Array, Array]:
        """Return each split's gain, and its gain per cost with the best one below it.

        Looking one level further finds a poor split that leads to a good one.
        """
        table = self.table
        children = table.children(offers)
        has_more = table.can_split[children]
        grandchildren = table.children(children[has_more])
        final = leaves[~table.can_split[leaves]]
        horizon = np.concatenate([final, children[~has_more], grandchildren.ravel()])
        horizon.sort()
        design = table.design(horizon)
        below = np.searchsorted(horizon, grandchildren)
        at = np.searchsorted(horizon, children)
        sums, sums_below = [], []
        for derivative in self.loss.derivatives(self._scores):
            by_node = design @ derivative
            sums.append(by_node[at])
            sums_below.append(by_node[below])
            sums[-1][has_more] = sums_below[-1].sum(axis=1)
        gain, next_gain = split_gains(*sums), np.zeros(children.shape)
        next_gain[has_more] = split_gains(*sums_below)
        cost = self._cost(offers)
        return gain, np.maximum(
            gain / cost, (gain + next_gain.max(axis=1)) / (cost + 1)
        )

    def _take(self, offers: Array, needed: Array) -> tuple[Array, Array]:
        """Add one tree's splits that gain enough to the scores, and return them."""
        children = self.table.children(offers).ravel()
        rows, design = self.table.rows_in(children)
        scores = self._scores.take(rows, axis=0)
        gradient, curvature = (
            (design @ derivative).reshape(len(offers), 2, -1)
            for derivative in self.loss.derivatives(scores, rows)
        )
        stands = split_gains(gradient, curvature) >= needed
        steps = np.clip(-gradient / (curvature + DAMPING), -LARGEST_STEP, LARGEST_STEP)
        steps *= np.float32(STEP_SHARE) * stands[:, None, None]
        if stands.any():
            by_child = steps.reshape(len(children), -1)
            scores += np.repeat(by_child, self.table.count[children], axis=0)
            self._scores[rows] = scores
        return offers[stands], steps[stands]

    def _split(self, splits: Array, steps: Array) -> bool:
        at = np.searchsorted(self.leaves, splits)
        born = (self.values[at, None] + steps).reshape(-1, self.values.shape[1])
        leaves = np.append(np.delete(self.leaves, at), self.table.children(splits))
        values = np.concatenate([np.delete(self.values, at, axis=0), born])
        order = np.argsort(leaves)
        self.leaves, self.values = leaves[order], values[order]
        return len(splits) > 0
