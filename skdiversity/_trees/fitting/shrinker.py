"""Take trees to a budget of nodes, and on to the next, by the steps in this folder."""

import numpy as np

from ..._utils.parallel import ONE_BLAS_THREAD, Progress
from ..._utils.typing import Array
from ..lessons.lesson import Lesson
from ..links import Link
from ..tree_sum import TreeSum
from .bins import Bins
from .build import build_sum
from .grow import grow
from .level import levelled
from .losses import loss_for
from .merge import merge
from .move import move
from .refit import refit
from .student import Group, Student

MIN_NODES = 3
"""One split and its two leaves."""
OVERSHOOT, REGROWTH = 2.0, 1.4
"""The trees first grow to so many times the budget, and later to so many again."""
KEPT_PER_MERGE = 0.6
FALL_OF_BAR = 0.4
LEAST_WORTH = 1e-3
LARGEST_RESHAPED_TREE = 600
"""Moving splits takes a tree's nodes times the rows, and large trees gain little."""
TF = 1.0
CBAR = 2


def check_budget(budget: int, n_groups: int = 1) -> None:
    """Refuse a budget that cannot hold one split, and a leaf for each other group."""
    if budget < (least := MIN_NODES + n_groups - 1):
        others = f", and {n_groups - 1} more classes need a leaf each" * (n_groups > 1)
        raise ValueError(
            f"max_nodes allows {budget} in all, which is too small: a tree with one "
            f"split has {MIN_NODES} nodes{others}. Raise max_nodes to {least} or more."
        )


class Shrinker:
    """Fits a lesson with trees that it grows itself, or that it is given as a start."""

    def __init__(
        self,
        lesson: Lesson,
        n_categories: Array,
        link: Link,
        rng: np.random.Generator,
        verbose: int,
        start: Group | None = None,
    ) -> None:
        self._lesson, self._verbose, self._adds_trees = lesson, verbose, start is None
        loss = loss_for(link, lesson.targets, lesson.weights)
        bases = loss.best_constant().astype(np.float32)[:, None]
        groups = [Group([], base) for base in bases] if start is None else [start]
        self._student = Student(Bins(lesson.X, n_categories), loss, groups, rng)
        self._n_nodes_given, self._harm = self._student.n_nodes, np.inf

    @property
    def origins(self) -> list[int]:
        """Where each tree stood among those of the start."""
        return [tree.origin for tree in self._student.groups[0].trees]

    def fit_to(self, budget: int, n_cycles: int) -> TreeSum:
        """Return trees within a budget, which may be above or below the last one.

        Each cycle grows the trees and merges them back, and is kept if it has helped.
        """
        student = self._student
        progress = Progress(f"fitting {budget:,} nodes", 2 + n_cycles, self._verbose)
        with ONE_BLAS_THREAD:  # So that the rounding never depends on the threads.
            if not self._adds_trees:  # Given trees never outgrow their start.
                budget = min(budget, self._n_nodes_given)
            elif student.n_nodes < budget:
                self._grow(OVERSHOOT * budget, budget)
            progress.advance()
            while (n_nodes := student.n_nodes) > budget:
                kept = int(KEPT_PER_MERGE * n_nodes)
                self._merge(
                    kept if kept > 1.1 * budget else budget, n_nodes < 4 * budget
                )
            progress.advance()
            for _ in range(n_cycles):
                if self._has_small_trees():
                    self._try_cycle(budget)
                progress.advance()
            refit(student, 2, 6)
            return levelled(build_sum(student), self._lesson.given)

    def change_link(self, link: Link) -> None:
        """Keep the splits, and fit the leaves afresh under another link."""
        student, (group,) = self._student, self._student.groups
        student.loss = loss_for(link, self._lesson.targets, self._lesson.weights)
        group.base = student.loss.best_constant().astype(np.float32)
        for leaf in group.leaves():
            leaf.value = np.zeros_like(leaf.value)
        student.add_up()
        refit(student, 6, 6)
        self._harm = np.inf

    def _has_small_trees(self) -> bool:
        trees = (tree for group in self._student.groups for tree in group.trees)
        return all(len(tree.walk()) <= LARGEST_RESHAPED_TREE for tree in trees)

    def _grow(self, size: float, budget: int) -> None:
        student, bar = self._student, CBAR * self._harm
        per_group = budget / len(student.groups)
        most_trees = round(TF * per_group**0.5) if self._adds_trees else 0
        while (before := student.n_nodes) < size:
            best = grow(student, bar, most_trees)
            if best < LEAST_WORTH:
                return
            if (after := student.n_nodes) > before:
                refit(student, 1, 4)
            bar = min(bar, best) * FALL_OF_BAR ** (1 if after < 1.5 * before else 0.5)

    def _merge(self, budget: int, moves: bool = True) -> None:
        self._harm = max(merge(self._student, budget), LEAST_WORTH)
        refit(self._student, 1, 6)
        if moves and self._has_small_trees():
            move(self._student)
            refit(self._student, 1, 4)

    def _try_cycle(self, budget: int) -> None:
        student = self._student
        before, loss = [g.copy() for g in student.groups], self._loss()
        self._grow(REGROWTH * budget, budget)
        if student.n_nodes > budget:
            self._merge(budget)
        if self._loss() > loss:
            student.groups = before
            student.add_up()

    def _loss(self) -> float:
        return self._student.loss.value(self._student.scores)
