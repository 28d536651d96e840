"""The one way from a parent to small trees, also for the pruners' ``max_nodes``."""

from collections.abc import Sequence

import numpy as np
from scipy.special import entr

from .._core.predictions.rules import Link
from .._core.utils.parallel import ONE_BLAS_THREAD, Progress
from .._core.utils.typing import Array
from .._trees.small_model import TreeSum
from .fitting.bins import Bins
from .fitting.cut import cut_forest
from .fitting.losses import loss_for
from .fitting.merge import merge
from .fitting.refit import refit
from .fitting.splits import grow, move
from .fitting.student import Group, Student, build_sum
from .monotone import MonotoneColumns, ProbedColumns
from .teacher import Teacher, with_teachers_mean
from .transfer_set import TransferSet, make_transfer_set

MIN_NODES = 3
"""One split and its two leaves."""
OVERSHOOT, REGROWTH = 2.0, 1.4
"""The trees first grow to so many times the budget, and later to so many again."""
KEPT_PER_MERGE = 0.6
FALL_OF_BAR = 0.4
LEAST_WORTH = 1e-3
LEAST_GAIN = 2e-6
"""A split adds nothing if it saves less than this share of the parent's own loss."""
MOST_CYCLES, CYCLED_NODES = 4, 1200
"""Small models gain most from growing and merging again, and it costs them least."""
LARGEST_CYCLED = 2500


def fewest_nodes(n_scores: int) -> int:
    """Return the nodes of one split, and of a leaf for each other score."""
    return MIN_NODES + n_scores - 1


def check_budget(budget: int, n_scores: int = 1) -> None:
    """Refuse a budget that cannot hold the `fewest_nodes`."""
    if budget < (least := fewest_nodes(n_scores)):
        others = f", and {n_scores - 1} more classes need a leaf each"
        raise ValueError(
            f"max_nodes allows {budget} in all, which is too small: a tree with one "
            f"split has {MIN_NODES} nodes{others if n_scores > 1 else ''}. Raise "
            f"max_nodes to {least} or more."
        )


class Shrinker:
    """Grows, merges and moves a student's trees until they fit a budget.

    It plants at most `n_trees`, and that is 0 if the student starts from a forest's.
    """

    def __init__(
        self,
        student: Student,
        teacher: Teacher,
        rows: TransferSet,
        n_trees: int | None,
        verbose: int,
    ) -> None:
        self.rows, self.n_scores = rows, teacher.n_scores
        self._student, self._teacher, self._verbose = student, teacher, verbose
        self._n_trees = np.inf if n_trees is None else n_trees
        self._least_worth = max(LEAST_WORTH, 2 * LEAST_GAIN * _noise(teacher, rows))
        self._harm, self._is_new = np.inf, True

    @property
    def origins(self) -> list[int]:
        """Which of a forest's trees each tree was cut from, if they were."""
        trees = self._student.groups[0].trees
        return [tree.origin for tree in trees if tree.origin >= 0]

    def fit_to(self, budget: int) -> TreeSum:
        """Return trees within a budget, which may be above or below the last one.

        They stay short of it if more nodes would add nothing.
        """
        student, is_large = self._student, budget > LARGEST_CYCLED
        n_cycles = 0
        if self._is_new and not is_large:
            n_cycles = int(np.clip(CYCLED_NODES // budget, 1, MOST_CYCLES))
        progress = Progress(f"fitting {budget:,} nodes", 1 + n_cycles, self._verbose)
        with ONE_BLAS_THREAD:  # So that the rounding never depends on the threads.
            if student.n_nodes < budget:
                self._grow(OVERSHOOT * budget, budget)
            # A search for a size passes too many large ones for careful work.
            self._cut_back(budget, is_hasty=is_large and not self._is_new)
            progress.advance()
            for _ in range(n_cycles):
                self._try_cycle(budget)
                progress.advance()
            refit(student, n_iterations=8)
        self._is_new = False
        return with_teachers_mean(build_sum(student), self._teacher)

    def _grow(self, size: float, budget: int) -> None:
        student, bar = self._student, 2 * self._harm
        per_group = budget / len(student.groups)
        most_trees = int(min(round(per_group**0.5), self._n_trees))
        while (before := student.n_nodes) < size:
            best = grow(student, max(bar, self._least_worth), most_trees)
            if best <= self._least_worth:
                return
            if (after := student.n_nodes) > before:
                refit(student, n_iterations=4)
            bar = min(bar, best) * FALL_OF_BAR ** (1 if after < 1.5 * before else 0.5)

    def _cut_back(self, budget: int, is_hasty: bool = False) -> None:
        student = self._student
        while (n_nodes := student.n_nodes) > budget:
            kept = int(KEPT_PER_MERGE * n_nodes)
            size = kept if kept > 1.1 * budget else budget
            self._harm = max(merge(student, size, is_hasty), self._least_worth)
            refit(student, n_iterations=6)
        if not is_hasty:
            move(student)
            refit(student, n_iterations=4)

    def _try_cycle(self, budget: int) -> None:
        """Grow the trees and merge them back, and keep the result if it is better."""
        student = self._student
        refit(student, n_iterations=4)
        groups = [group.copy() for group in student.groups]
        loss = student.loss.value(student.scores)
        self._grow(REGROWTH * budget, budget)
        self._cut_back(budget)
        if student.loss.value(student.scores) > loss:
            student.groups = groups
            student.add_up()


def _noise(teacher: Teacher, rows: TransferSet) -> float:
    """Return about the loss that the parent itself has on so many rows."""
    if teacher.n_classes:
        return float(rows.weights @ entr(rows.targets).sum(axis=1))
    if teacher.y is None or not (spread := rows.targets.std()):
        return 0.0
    error = np.median(np.abs(teacher.y - teacher.outputs[:, 0]))
    return float(rows.weights.sum() * (error / spread) ** 2)


LARGEST_GROWN, LARGEST_GROWN_FOR_CLASSES = 2500, 10_000
"""Above so many nodes, a forest's own splits are the start, which is much quicker.
With more than two classes, new trees keep their lead for longer."""


def distill(
    teacher: Teacher,
    sizes: Sequence[int],
    seed: int,
    verbose: int = 0,
    *,
    link: Link | None = None,
    signs: Array | None = None,
    unlabeled: Teacher | None = None,
    n_trees: int | None = None,
    shares_trees: bool = True,
) -> Shrinker:
    """Label real and made-up rows, and return what fits trees of any size to them.

    Parameters
    ----------
    teacher : Teacher
        The parent on the user's rows.
    sizes : sequence of int
        The numbers of nodes that will be asked for, in descending order.
    seed, verbose : int
        As in the estimators.
    link : {"identity", "log", "logit"}, default=None
        By default, the one with the narrowest range that holds the parent's outputs.
    signs : array of shape (features,), default=None
        The monotonic constraints. By default, those that the parent is found to obey.
    unlabeled : Teacher, default=None
        The parent on more rows.
    n_trees : int, default=None
        The most trees, if there is a limit.
    shares_trees : bool, default=True
        Whether a forest's classes may share their trees, as they do in the forest.
    """
    rng, teacher = np.random.default_rng(seed), teacher.without_weightless_rows()
    teachers = [teacher] if unlabeled is None else [teacher, unlabeled]
    rows = make_transfer_set(teachers, sizes[-1], rng, verbose)
    if signs is None and teacher.n_classes > 2:
        signs = np.zeros(teacher.X.shape[1])
    monotone = ProbedColumns(teachers, rng) if signs is None else MonotoneColumns(signs)
    link = link or rows.narrowest_link(teacher.n_classes)
    loss = loss_for(link, rows.targets, rows.weights)
    forest = teacher.forest if shares_trees or teacher.n_scores == 1 else None
    largest = LARGEST_GROWN if teacher.n_scores == 1 else LARGEST_GROWN_FOR_CLASSES
    if forest and forest.trees and sizes[0] > largest:
        size = int(OVERSHOOT * sizes[0])
        groups = [cut_forest(forest.trees, rows.X, loss, sizes[0], size, verbose)]
        n_trees = 0
    else:
        base = loss.best_constant().astype(np.float32)
        groups = [Group([], own) for own in np.split(base, 1 if forest else len(base))]
    student = Student(Bins(rows.X, teacher.n_categories), loss, groups, monotone, rng)
    return Shrinker(student, teacher, rows, n_trees, verbose)
