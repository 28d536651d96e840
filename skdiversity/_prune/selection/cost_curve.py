"""The held-out loss of subsets at every cost, from which a `Budget` chooses."""

from dataclasses import dataclass, replace
from functools import cached_property
from itertools import compress
from typing import Self

import numpy as np

from ..._core.models.inputs import spread_rows
from ..._core.predictions.matrix import PredictionMatrix
from ..._core.utils.typing import Array
from ...search import Budget, Trace
from ...search._budget import PricedSubset, best_of_each
from .cascade import FIRST_STAGE, expected_cost
from .losses import Folds, StagedLoss, mean_over_folds
from .problem import SearchResult, SelectionProblem

_MOST_NEWCOMERS, _ROWS_PRICED = 32, 5000
_LEAST_SAVING = 1.02
"""A subset must be cheaper by this factor to replace one that the search found."""


@dataclass(frozen=True)
class CostCurve:
    """Every subset that a budget's search followed, with its cross-validated loss."""

    problem: SelectionProblem
    budget: Budget
    loss: StagedLoss
    subsets: list[PricedSubset]
    losses: Array
    trace: Trace
    """The best subset of each size. These also come first in `subsets`."""

    @classmethod
    def measure(
        cls, problem: SelectionProblem, budget: Budget, folds: Folds, loss: StagedLoss
    ) -> Self:
        """Search on all rows, and again without each fold.

        A subset was chosen on the rows that would judge it. So each fold judges its
        own search's subset of the same size and the nearest cost instead.
        """
        objective, largest = problem.objective(), problem.largest_size
        beams = budget.beams(objective, largest, problem.replace)
        subsets, losses = _by_rank(beams), []
        for train, test in folds:
            own = _by_rank(
                budget.beams(problem.objective(train), largest, problem.replace)
            )
            held_out = loss(test, [subset.picks for subset in own], problem.weights)
            losses.append(held_out[_counterparts(subsets, own)])
        trace = best_of_each(beams, objective)
        return cls(
            problem, budget, loss, subsets, mean_over_folds(losses, folds), trace
        )

    @property
    def sizes(self) -> Array:
        """The number of picks in each subset."""
        return np.array([len(subset.picks) for subset in self.subsets])

    def frontier(self, usable: Array | bool = True) -> Array:
        """Return, cheapest first, the subsets that lose less than any cheaper one."""
        costs = np.array([subset.cost for subset in self.subsets])
        order = np.lexsort((self.sizes, self.losses, costs))
        order = order[np.broadcast_to(usable, len(order))[order]]
        best_so_far = np.minimum.accumulate(self.losses[order])
        return order[np.append(True, best_so_far[1:] < best_so_far[:-1])]

    def result(self, chosen: int) -> SearchResult:
        """Return one of the subsets as the outcome."""
        return self._result(self.subsets[chosen], self.losses[chosen])

    def result_with_exits(
        self, chosen: int, limits: dict[StagedLoss, float]
    ) -> SearchResult:
        """Add, drop and swap members while that lowers the cost with early exit.

        A cheap member that settles most rows can pay for a costly one, so the search's
        costs, which are those of the full vote, may mislead. Each loss on all rows
        stays within its limit, or at most that of the `chosen` subset.
        """
        first = picks = self.subsets[chosen].picks
        if len(picks) > FIRST_STAGE:
            return self.result(chosen)
        votes, weights = self.problem.votes, self.problem.weights
        limits = {
            loss: max(limit, loss(votes, [first], weights)[0])
            for loss, limit in limits.items()
        }
        cost = self._cost_with_exits(picks)
        while near := self._neighbours(picks, limits):
            costs = [self._cost_with_exits(other) for other in near]
            if min(costs) * _LEAST_SAVING >= cost:
                break
            picks, cost = near[np.argmin(costs)], min(costs)
        # No fold has searched for it, so it inherits the optimism of the first.
        before, after = self.loss(votes, [first, picks], weights)
        value = self.problem.objective().value_of(picks)
        subset = PricedSubset(picks, value, self.budget.costs.beyond_overhead(picks))
        return self._result(subset, self.losses[chosen] + (after - before))

    @cached_property
    def _priced_votes(self) -> PredictionMatrix:
        votes = self.problem.votes
        return votes.take(spread_rows(votes.n_rows, _ROWS_PRICED))

    def _cost_with_exits(self, picks: Array) -> float:
        votes, allowed = self._priced_votes, self.problem.plan.early_exit
        assert allowed is not None
        members, weights, _ = self.problem.weighted(picks)
        return expected_cost(votes, members, weights, self.budget.costs, allowed)

    def _neighbours(self, picks: Array, limits: dict[StagedLoss, float]) -> list[Array]:
        """Return the subsets one change away that fit the budget and the limits."""
        problem, costs = self.problem, self.budget.costs
        voters = np.flatnonzero(problem.weights)
        others = voters if problem.replace else np.setdiff1d(voters, picks)
        cheapest = others[np.argsort(costs.own[others], kind="stable")]
        fewer = [np.delete(picks, at) for at in range(len(picks))]
        near = fewer + [
            np.append(kept, newcomer)
            for kept in [*fewer, picks]
            for newcomer in cheapest[:_MOST_NEWCOMERS]
        ]
        sizes = range(1, min(FIRST_STAGE, len(self.trace.subsets)) + 1)
        near = [s for s in near if len(s) in sizes and costs.of(s) <= self.budget.limit]
        for loss, limit in limits.items():
            if near:
                is_good = loss(problem.votes, near, problem.weights) <= limit
                near = list(compress(near, is_good))
        return near

    def _result(self, chosen: PricedSubset, loss: float) -> SearchResult:
        """Put a subset in its size's place on the path."""
        size, n_sizes = len(chosen.picks), len(self.trace.subsets)
        on_path, losses = self.subsets[:n_sizes], self.losses[:n_sizes].copy()
        on_path[size - 1], losses[size - 1] = chosen, loss
        trace = replace(
            self.trace,
            subsets=[subset.picks for subset in on_path],
            values=[subset.value for subset in on_path],
        )
        return SearchResult(
            trace,
            size,
            self.problem.weighted(chosen.picks),
            {"cv_loss": losses},
            frontier=[self.subsets[at].picks for at in self.frontier()],
        )


def _by_rank(beams: list[list[PricedSubset]]) -> list[PricedSubset]:
    """List the best of each size, then the second best, so that neighbours overlap."""
    ranks = range(max(map(len, beams)))
    return [beam[rank] for rank in ranks for beam in beams if rank < len(beam)]


def _counterparts(subsets: list[PricedSubset], others: list[PricedSubset]) -> list[int]:
    """Return for each subset the other of the nearest size, and then cost."""
    sizes = np.array([len(other.picks) for other in others])
    costs = np.array([other.cost for other in others])
    found = []
    for subset in subsets:
        alike = np.flatnonzero(sizes == min(len(subset.picks), sizes.max()))
        found.append(int(alike[np.abs(costs[alike] - subset.cost).argmin()]))
    return found
