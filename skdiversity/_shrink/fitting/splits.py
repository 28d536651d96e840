"""Choose each tree's splits, new or moved, on what the others leave unexplained."""

from collections.abc import Iterator

import numpy as np

from ..._core.utils.typing import Array, Rows
from .bins import Rule, best_rules, sample_by_size
from .losses import LeafLoss
from .student import NO_ROWS, Node, Student, add_leaves, values_of

DAMPING = 1.0
"""Added to a node's curvature when a split is judged, so few rows gain little."""
LARGEST_STEP = 2.0
BONUS, BONUS_POWER = 20, 1.5
LARGEST_MOVED_TREE = 600
"""The work grows with a tree's nodes times the rows, and large trees gain little."""


def grow(student: Student, bar: float, most_trees: int) -> float:
    """Give every leaf its best split if that is worth more than `bar`.

    Return the highest worth on offer. A group has at most `most_trees`.
    """
    best = 0.0
    for group, loss, scores in student.turns():
        for tree in group.trees:
            best = max(best, _grow_tree(student, tree, loss, scores, bar))
        while len(group.trees) < most_trees:
            tree = Node(
                np.zeros_like(group.base), np.arange(len(scores), dtype=np.int32)
            )
            best = max(best, _grow_tree(student, tree, loss, scores, bar))
            group.trees.append(tree)
            if not tree.children:
                break
        group.drop_bare_trees()
    return best


def _grow_tree(
    student: Student, tree: Node, loss: LeafLoss, scores: Array, bar: float
) -> float:
    derivatives, leaves = np.stack(loss.derivatives(scores)), tree.leaves()
    born: list[Node] = []
    steps_taken = []
    # A tree's first splits gain little, and pay later.
    factor, best = 1 + BONUS / len(leaves) ** BONUS_POWER, 0.0
    for leaf, rule in zip(leaves, _offers(student, leaves, derivatives), strict=True):
        goes_left = student.bins.sends_left(rule, leaf.rows)
        if not 0 < np.count_nonzero(goes_left) < len(goes_left):
            continue
        in_side = np.array([goes_left, ~goes_left], dtype=np.float32)
        sides = in_side @ derivatives.take(leaf.rows, axis=1)
        worth = factor * float(split_gains(sides[:1], sides[1:])[0])
        best = max(best, worth)
        if worth > bar:
            steps = np.clip(-_rank(sides), -LARGEST_STEP, LARGEST_STEP)
            leaf.split(rule, goes_left, steps)
            born += leaf.children
            steps_taken.append(steps)
    if born:
        add_leaves(scores, born, np.vstack(steps_taken))
    return best


def _offers(student: Student, leaves: list[Node], derivatives: Array) -> Iterator[Rule]:
    """Yield each leaf's best rule, as judged on a sample of the rows."""
    pull, bend = np.einsum("kij->ki", np.abs(derivatives))
    sizes = pull + bend * (pull.sum() / (bend.sum() + 1e-9))
    weights = sample_by_size(sizes, student.n_sampled, student.rng)
    is_sampled = weights > 0
    sampled = [leaf.rows.compress(is_sampled.take(leaf.rows)) for leaf in leaves]
    values = [
        _along_main_direction(derivatives.take(rows, axis=1)) * weights.take(rows)
        for rows in sampled
    ]
    return best_rules(student.bins, sampled, values, _rank, _FallInLoss(student))


def _along_main_direction(derivatives: Array) -> Array:
    """Reduce many scores to the one mixture in which the rows' gradients vary most."""
    if derivatives.shape[2] == 1:
        return derivatives[:, :, 0]
    gradient, curvature = derivatives
    direction = (gradient * gradient).sum(axis=0)
    for _ in range(3):
        direction = (gradient @ direction) @ gradient
        direction /= np.abs(direction).max() + 1e-30
    return np.stack([gradient @ direction, curvature @ direction**2])


def split_gains(gradient: Array, curvature: Array) -> Array:
    """Return twice each split's fall in loss, given sums as (splits, 2, width)."""
    apart = (gradient**2 / (curvature + DAMPING)).sum(axis=(1, 2))
    together = gradient.sum(axis=1) ** 2 / (curvature.sum(axis=1) + DAMPING)
    return np.maximum(apart - together.sum(axis=1), 0)


def _rank(sums: Array) -> Array:
    return sums[0] / (sums[1] + DAMPING)


class _FallInLoss:
    """Twice what both sides' Newton steps save, unless they break a constraint."""

    def __init__(self, student: Student) -> None:
        bins, monotone = student.bins, student.monotone
        self._never_falls = monotone.never_falls[bins.column] & bins.is_inner
        self._never_rises = monotone.never_rises[bins.column] & bins.is_inner
        self._is_free = not (self._never_falls.any() or self._never_rises.any())

    def __call__(self, left: Array, total: Array, at: Rows) -> Array:
        right = total - left
        low, high = _rank(left), _rank(right)
        fall = low * left[0] + high * right[0]
        if not self._is_free:  # A step goes against the gradient.
            fall *= ~np.where(low < high, self._never_falls[at], self._never_rises[at])
        return fall


def move(student: Student) -> None:
    """Give each split, from the top, the rule that sends rows where they cost least.

    The trees keep their shape and their leaves' values. This is tree alternating
    optimization (Carreira-Perpiñán and Tavallali, 2018).
    """
    for group, loss, scores in student.turns():
        for tree in group.trees:
            if len(tree.walk()) > LARGEST_MOVED_TREE:
                continue
            add_leaves(scores, tree.leaves(), -values_of(tree.leaves()))
            _move_tree(student, tree, _left_savings(student, tree, loss, scores))
            _bypass_empty_sides(tree)
            add_leaves(scores, tree.leaves(), values_of(tree.leaves()))
        group.drop_bare_trees()


def _left_savings(
    student: Student, tree: Node, loss: LeafLoss, others: Array
) -> dict[Node, Array]:
    """Return how much less each row costs below a split's left than its right."""
    leaves = tree.leaves()
    costs = dict(zip(leaves, loss.costs(others, values_of(leaves)), strict=True))
    savings = {}
    for node in reversed(tree.walk()):
        if node.rule is not None:
            left, right = map(costs.pop, node.children)
            savings[node] = np.subtract(right, left, out=left)
            right -= savings[node] * student.bins.sends_left(node.rule)
            costs[node] = right
    return savings


def _move_tree(student: Student, tree: Node, savings: dict[Node, Array]) -> None:
    bins, level = student.bins, [tree]
    tree.rows = np.arange(bins.n_rows, dtype=np.int32)
    while level := [node for node in level if node.children]:
        own = [savings[node].take(node.rows) for node in level]
        weights = sample_by_size(
            np.abs(np.concatenate(own)), student.n_sampled, student.rng
        )
        parts = np.split(weights, np.cumsum(list(map(len, own)))[:-1])
        kept = [np.flatnonzero(part > 0) for part in parts]
        rules = best_rules(
            bins,
            [node.rows.take(at) for node, at in zip(level, kept, strict=True)],
            [(s * w).take(at)[None] for s, w, at in zip(own, parts, kept, strict=True)],
            _most_saving_first,
            _saving_on_the_left,
        )
        for node, saving, rule in zip(level, own, rules, strict=True):
            assert node.rule is not None
            old, new = (bins.sends_left(r, node.rows) for r in (node.rule, rule))
            if (saving * (new.view(np.int8) - old.view(np.int8))).sum() > 0:
                node.rule, old = rule, new
            left, right = node.children
            left.rows, right.rows = node.rows.compress(old), node.rows.compress(~old)
            node.rows = NO_ROWS
        level = [child for node in level for child in node.children]


def _most_saving_first(sums: Array) -> Array:
    return -sums[0]


def _saving_on_the_left(left: Array, total: Array, at: Rows) -> Array:
    return left[0]


def _bypass_empty_sides(tree: Node) -> None:
    for node in reversed(tree.walk()):
        used = [c for c in node.children if c.children or len(c.rows)]
        if len(used) < len(node.children):
            node.become((used or node.children)[0])
