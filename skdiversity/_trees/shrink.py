"""Shrink trees to each of several budgets of nodes, in one run."""

from collections.abc import Iterator, Sequence

import numpy as np

from .._utils.parallel import Progress
from .._utils.typing import Array, Model
from .build import build_sum
from .cut import Cut
from .lesson import prepare_lesson
from .nodes import NodeTable
from .read import read_trees
from .teaching import Teaching
from .tree_sum import TreeSum

MIN_NODES = 3
"""One split and its two leaves."""
OVERSHOOT, LEAST_OVERSHOOT = 6, 2
"""The trees grow to so many times the smallest budget, and the largest one."""
GROWTH, KEPT_PER_ROUND = 0.6, 0.75
WORK_FROM_ROOTS = 2 * 10**8
"""The most targets times nodes for which growth starts at the roots."""


def check_budget(budget: int) -> None:
    """Refuse a budget that cannot hold one split."""
    if budget < MIN_NODES:
        raise ValueError(
            f"max_nodes allows {budget} in all, which is too small: a tree with one "
            f"split has {MIN_NODES} nodes. Raise max_nodes."
        )


def check_trees(trees: Sequence[Model]) -> None:
    """Refuse trees that cannot be shrunk faithfully."""
    for tree in trees:
        if tree.monotonic_cst is not None and np.any(tree.monotonic_cst):
            raise ValueError(
                "max_nodes refits the leaves, which would break the trees' monotonic "
                "constraints (monotonic_cst). Leave max_nodes=None to keep whole "
                "trees, which still obey them."
            )
        if getattr(tree, "is_categorical_", None) is not None:
            raise ValueError(
                "max_nodes cannot cut trees that were fitted with "
                "categorical_features. Encode those columns in a pipeline step before "
                "the trees, or leave max_nodes=None to keep whole trees."
            )


def trees_for_budget(budget: int, pool_nodes: int, n_members: int) -> int:
    """Return how many trees to offer to `shrink`, which keeps those that it needs."""
    whole_trees = budget * n_members / pool_nodes
    return int(min(n_members, max(100, _most_trees(whole_trees))))


def shrink(
    trees: Sequence[Model],
    features: Sequence[Array | None],
    teaching: Teaching,
    budgets: Sequence[int],
    seed: int,
    verbose: int = 0,
) -> Iterator[tuple[TreeSum, Array]]:
    """Yield a sum within each descending budget, and the positions of its trees.

    Starting from the roots, splits of the given trees are restored in the order of
    their use to the whole, until the largest budget is well exceeded. Then the least
    useful are merged away again. All leaves are refitted together after every round.
    `features` holds each tree's column subset, or None if it reads all columns.
    """
    check_trees(trees)
    check_budget(min(budgets))
    if list(budgets) != sorted(budgets, reverse=True):
        raise ValueError(f"The budgets must descend, but are {list(budgets)}.")
    return _walk_down(trees, features, teaching, budgets, seed, verbose)


def _walk_down(
    trees: Sequence[Model],
    features: Sequence[Array | None],
    teaching: Teaching,
    budgets: Sequence[int],
    seed: int,
    verbose: int,
) -> Iterator[tuple[TreeSum, Array]]:
    rng = np.random.default_rng(seed)
    lesson = prepare_lesson(trees, features, teaching, budgets[-1], rng, verbose)
    whole = read_trees(trees, features, teaching.X.shape[1])
    table = NodeTable(whole, lesson.leaves)
    cut = Cut(
        table, lesson.loss, _most_trees(budgets[0] * len(trees) / len(table.tree))
    )
    peak = max(OVERSHOOT * budgets[-1], LEAST_OVERSHOOT * budgets[0])
    _grow(cut, budgets[0], min(peak, len(table.tree)), verbose)
    progress = Progress("cutting nodes", max(1, cut.n_nodes - budgets[-1]), verbose)
    for budget in budgets:
        while (before := cut.n_nodes) > budget:
            cut.prune(max(budget, int(KEPT_PER_ROUND * before)))
            cut.refit(n_steps=1, n_iterations=4)
            progress.advance(before - max(cut.n_nodes, budgets[-1]))
        cut.refit(n_steps=2, n_iterations=6)
        yield build_sum(cut, whole, lesson)


def _most_trees(whole_trees: float) -> int:
    """Limit the trees in use, given how many whole trees the budget would hold.

    More trees are a little more accurate, but each adds to the time of a prediction.
    """
    return int(max(5, 14 * whole_trees**0.5, 2 * whole_trees))


def _grow(cut: Cut, budget: int, size: int, verbose: int) -> None:
    progress = Progress("choosing nodes", size, verbose)
    # Growing from the roots finds better splits, but takes many more rounds.
    if cut.loss.targets.size * budget > WORK_FROM_ROOTS:
        cut.open_busiest(budget)
        cut.refit(n_steps=3, n_iterations=4)
    shown = 0
    while cut.n_nodes < size:
        n_nodes = min(GROWTH * cut.n_nodes, size - cut.n_nodes)
        if not cut.grow(max(4, int(n_nodes / 2))):
            break
        cut.refit(n_steps=1, n_iterations=4)
        progress.advance(min(cut.n_nodes, size) - shown)
        shown = cut.n_nodes
