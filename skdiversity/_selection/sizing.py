"""How many members to keep. Each meaning of ``n_estimators`` is one object."""

from abc import ABC, abstractmethod
from dataclasses import dataclass, field
from math import isqrt

import numpy as np

from .._predictions.matrix import PredictionMatrix
from .._predictions.rules import TOLERANCE
from .._utils.checks import is_count, is_fraction
from .._utils.typing import Array
from ..criteria import Criterion, Objective
from ..search import Search, Trace
from .losses import Loss, get_loss
from .rows import N_FOLDS, stratified_folds

MIN_PICKS_WITH_REPLACEMENT = 50
AUTO_LIMIT, SLOW_AUTO_LIMIT = 1000, 50


@dataclass(frozen=True)
class Problem:
    """A search that is ready to run, but for its size."""

    votes: PredictionMatrix
    criterion: Criterion
    search: Search
    replace: bool
    weights: Array
    seed: int

    def objective(self, votes: PredictionMatrix | None = None) -> Objective:
        """Bind the criterion to all rows, or to some."""
        return self.criterion.bind(votes or self.votes, self.weights, self.seed)

    @property
    def n_voters(self) -> int:
        """The number of members that have a weight."""
        return int(np.count_nonzero(self.weights))


@dataclass
class Sized:
    """The subsets that a search found, and the size to keep."""

    trace: Trace
    size: int
    columns: dict[str, Array] = field(default_factory=dict)
    """What decided the size, for the selection's path."""


class Sizing(ABC):
    """Runs a search, and says which of its sizes to keep."""

    def count(self, n_members: int, replace: bool) -> int | None:
        """Return the number of picks if it is known beforehand, or refuse it."""
        return None

    @abstractmethod
    def solve(self, problem: Problem) -> Sized:
        """Search, and choose a size."""


@dataclass(frozen=True)
class FixedSize(Sizing):
    """A number of picks, or a fraction of the pool."""

    size: float

    def count(self, n_members: int, replace: bool) -> int:
        if not is_count(self.size):
            return max(1, int(self.size * n_members + 0.5))
        if self.size > n_members and not replace:
            raise ValueError(
                f"n_estimators={self.size} is larger than the pool, which has "
                f"{n_members} members. Ask for at most {n_members}, or 1.0 for all."
            )
        return int(self.size)

    def solve(self, problem: Problem) -> Sized:
        size = self.count(problem.votes.n_members, problem.replace)
        size = size if problem.replace else min(size, problem.n_voters)
        return Sized(
            problem.search.run(problem.objective(), size, problem.replace), size
        )


@dataclass(frozen=True)
class CrossValidatedSize(Sizing):
    """The smallest size whose loss on held-out folds is close to the best."""

    loss: Loss
    limit: int
    relative_slack: float = 0.01
    absolute_slack: float = 0.0

    def solve(self, problem: Problem) -> Sized:
        losses = self._held_out_losses(problem)
        size = self._smallest_good(losses, problem.votes)
        # The path shows the sizes that were passed over, too.
        objective, search = problem.objective(), problem.search
        trace = search.survey(objective, len(losses), problem.replace)
        search.refine(objective, trace, size, problem.replace)
        return Sized(trace, size, {"cv_loss": losses[: len(trace.subsets)]})

    def _held_out_losses(self, problem: Problem) -> Array:
        """Select on some rows and measure every size on the others, for each fold."""
        least = MIN_PICKS_WITH_REPLACEMENT if problem.replace else 1
        largest = min(max(problem.n_voters, least), self.limit)
        curves, fold_weights = [], []
        for train, test in problem.votes.derived(_folds):
            trace = problem.search.survey(
                problem.objective(train), largest, problem.replace
            )
            curves.append(self.loss(test, trace.subsets, problem.weights))
            fold_weights.append(test.total_weight)
        n_sizes = min(map(len, curves))
        losses = np.ma.masked_invalid([curve[:n_sizes] for curve in curves])
        return np.ma.filled(np.ma.average(losses, axis=0, weights=fold_weights), np.inf)

    def _smallest_good(self, losses: Array, votes: PredictionMatrix) -> int:
        # Out of bag, only about a third of a subset votes on each row. That makes the
        # losses of tiny subsets too noisy to trust, and overstates what pruning costs.
        smallest, lenience = (isqrt(len(losses)), 2) if votes.masked else (1, 1)
        losses = losses[smallest - 1 :]
        slack = self.absolute_slack or self.relative_slack * abs(losses.min())
        good = losses <= losses.min() + lenience * slack + TOLERANCE * votes.task.unit
        return smallest + int(good.argmax())


def get_sizing(n_estimators: object, criterion: Criterion) -> Sizing:
    """Turn ``n_estimators`` into the object that carries it out."""
    if is_fraction(n_estimators) or (is_count(n_estimators) and n_estimators >= 1):
        return FixedSize(n_estimators)
    if not (isinstance(n_estimators, str) and n_estimators == "auto"):
        raise ValueError(
            "n_estimators must be a count of at least 1, a fraction in (0, 1] or "
            f"'auto', but is {n_estimators!r}."
        )
    limit = SLOW_AUTO_LIMIT if criterion.is_slow else AUTO_LIMIT
    # The best infidelity is zero, so a share of it would keep every member.
    slack = 0.01 if criterion.sized_by == "fidelity" else 0.0
    return CrossValidatedSize(get_loss(criterion.sized_by), limit, absolute_slack=slack)


def _folds(votes: PredictionMatrix) -> list[tuple[PredictionMatrix, PredictionMatrix]]:
    # Every fold should see every class, which scorers such as roc_auc need.
    strata = votes.task.strata(votes.y)
    counts = np.bincount(strata)
    rarest = int(counts[counts > 1].min(initial=N_FOLDS))
    n_folds = min(rarest, votes.n_rows)
    if n_folds < 2:
        return [(votes, votes)]
    return votes.split(stratified_folds(strata, n_folds))
