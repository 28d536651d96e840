"""A plan applied to predictions: a search that is ready to run, and what it finds."""

from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from ..._core.predictions.aggregate import staged_brier
from ..._core.predictions.matrix import PredictionMatrix
from ..._core.predictions.rules import MEAN, SOFT, VoteRule
from ..._core.utils.memory import blocks
from ..._core.utils.typing import Array
from ...criteria import (
    AbsoluteError,
    Accuracy,
    BalancedAccuracy,
    Brier,
    Criterion,
    LogLoss,
    Objective,
    Scorer,
    SquaredError,
)
from ...search import Budget, Trace
from .plan import Plan
from .result import Selection, describe_path
from .weights import selection_weights

SCORE_THE_VOTE = {Brier, LogLoss, Accuracy, BalancedAccuracy, Scorer}
SCORE_THE_VOTE |= {SquaredError, AbsoluteError}
"""The criteria that depend on the members only through their vote."""
MIN_PICKS_WITH_REPLACEMENT = 50
AUTO_LIMIT, SLOW_AUTO_LIMIT = 1000, 50
_HARM = 0.02
"""The share by which fitted weights may raise a loss; a score may also fall by 0.01."""
_VOTES_PER_CALL = 16  # Some criteria compare every pair of what they are given.


class WeightedSubset(NamedTuple):
    """Distinct members, their weights, which sum to 1, and their vote rule."""

    indices: Array
    weights: Array
    rule: VoteRule


@dataclass
class SearchResult:
    """The subsets that a search found, and the size to keep."""

    trace: Trace
    size: int
    subset: WeightedSubset
    columns: dict[str, Array] = field(default_factory=dict)
    """What decided the size, for the selection's path."""
    frontier: list[Array] | None = None
    """Under a `Budget`, the subsets that lose less than any cheaper one."""


class SelectionProblem:
    """A search that is ready to run, but for its size."""

    def __init__(self, votes: PredictionMatrix, plan: Plan, seed: int) -> None:
        plan.check_pool(votes.n_members)
        self.votes, self.plan, self.seed = votes.with_neutral_ties(), plan, seed
        self.criterion, self.search = plan.criterion, plan.search
        self.replace = plan.replace
        self.weights = selection_weights(plan.weights, self.votes)
        self.n_voters = int(np.count_nonzero(self.weights))
        if plan.weight_fitter is not None:
            self.votes = self.votes.under(
                plan.weight_fitter.rule_for_search(votes.rule)
            )

    @property
    def auto_limit(self) -> int:
        """The largest size that is tried when none is given."""
        # On a forest of the usual size, a user's criterion competes with the built-in
        # ones on equal terms. The second half of a search adds a third to its cost.
        is_spared = self.criterion.reads and self.n_voters <= 2 * SLOW_AUTO_LIMIT
        is_slow = (self.criterion.is_slow and not is_spared) or self.votes.abstains
        return SLOW_AUTO_LIMIT if is_slow else AUTO_LIMIT

    @property
    def largest_size(self) -> int:
        """The most picks that "auto" compares."""
        least = MIN_PICKS_WITH_REPLACEMENT if self.replace else 1
        return min(max(self.n_voters, least), self.auto_limit)

    @cached_property
    def every_size(self) -> Trace:
        """A subset of each size up to the whole pool, or up to `auto_limit`."""
        largest = min(self.n_voters, self.auto_limit)
        return self.search.run(self.objective(), largest, self.replace)

    def objective(
        self, votes: PredictionMatrix | None = None, weights: Array | None = None
    ) -> Objective:
        """Bind the criterion, by default to all rows and to the pool's weights."""
        votes = votes or self.votes
        weights = self.weights if weights is None else weights
        if votes.abstains and type(self.criterion) in SCORE_THE_VOTE:
            return AbstainingVote(votes, weights, self.criterion, self.seed)
        return self.search.bind(self.criterion, votes, weights, self.seed)

    def weighted(self, picks: Array) -> WeightedSubset:
        """Return the members of a subset with the weights that they vote by."""
        plain, fitter = self._unfitted(picks), self.plan.weight_fitter
        if fitter is None:
            return plain
        weights, rule = fitter.fit_vote(self.votes, plain.indices)
        kept = weights > 1e-7 * weights.sum()  # The solvers' own precision.
        weights = weights[kept] / weights[kept].sum()
        fitted = WeightedSubset(plain.indices[kept], weights, rule)
        # Brier is the default, so it does not say which metric the user cares for.
        if type(self.criterion) not in SCORE_THE_VOTE - {Brier}:
            return fitted
        plain = max(plain, self._unfitted(picks[:1]), key=self._score)
        return plain if self._is_clearly_worse(fitted, plain) else fitted

    def selection(self, found: SearchResult) -> Selection:
        """Describe the outcome of a search."""
        votes, trace, costs, cost_path = self.votes, found.trace, None, None
        path = describe_path(votes, trace.subsets, trace.values, self.weights)
        if isinstance(self.search, Budget):
            costs = self.search.costs
            subsets = [*(found.frontier or trace.subsets), np.flatnonzero(self.weights)]
            cost_path = {
                "members": subsets,
                "cost": np.array([costs.of(subset) for subset in subsets]),
                "validation_loss": staged_brier(votes, subsets, self.weights),
            }
        return Selection(
            indices=found.subset.indices,
            weights=found.subset.weights,
            path=path | found.columns,
            voting=found.subset.rule.name,
            size=found.size,
            pool_weights=self.weights,
            optimal=None if trace.gap is None else trace.gap == 0,
            gap=trace.gap,
            rule=found.subset.rule,
            pool_names=votes.names,
            classes=votes.classes,
            costs=costs,
            cost_path=cost_path,
        )

    def _unfitted(self, picks: Array) -> WeightedSubset:
        indices = np.array(list(dict.fromkeys(picks.tolist())), np.intp)
        weights = np.bincount(picks)[indices] * self.weights[indices]
        return WeightedSubset(indices, weights / weights.sum(), self.votes.rule)

    def _score(self, subset: WeightedSubset) -> float:
        weights = np.bincount(subset.indices, subset.weights, self.votes.n_members)
        votes = self.votes.under(subset.rule)
        return self.objective(votes, weights / weights.max()).value_of(subset.indices)

    def _is_clearly_worse(self, subset: WeightedSubset, other: WeightedSubset) -> bool:
        """Tell whether weights that were fitted for another metric harm this one."""
        score, unit = self._score(other), self.votes.task.unit
        loss = unit - score if score > 0 else -score
        return score - self._score(subset) > max(_HARM * abs(loss), unit / 100, 1e-12)


class AbstainingVote(Objective):
    """Scores the vote of the members that answer. A row with none counts as wrong."""

    def __init__(
        self, votes: PredictionMatrix, weights: Array, criterion: Criterion, seed: int
    ) -> None:
        super().__init__(votes, weights)
        self._criterion, self._seed = criterion, seed

    def score_steps(self, candidates: Array, step: int) -> Array:
        votes, chosen = self.votes, np.flatnonzero(self.counts)
        totals = np.zeros((votes.width, votes.n_rows))
        vote_weight, voters = np.zeros((2, votes.n_rows))
        for part in blocks(len(chosen), totals.size):
            members = chosen[part]
            counts, usable = self.counts[members], votes.usable(members=members)
            amounts = counts * self.weights[members]
            totals += np.tensordot(amounts, votes.usable_support(members=members), 1)
            vote_weight += amounts @ usable
            voters += counts @ usable

        scores = []
        for part in blocks(len(candidates), totals.size, _VOTES_PER_CALL * totals.size):
            members = candidates[part]
            amounts = step * self.weights[members, None, None]
            usable = votes.usable(members=members)[:, None]
            voted = voters + step * usable > 0
            shares = votes.rule.shares(
                totals + amounts * votes.usable_support(members=members),
                np.where(voted, vote_weight + amounts * usable, 1.0),
                axis=1,
            )
            scores.append(self._score_each(np.where(voted, shares, votes.forfeit)))
        return np.concatenate(scores)

    def _score_each(self, shares: Array) -> Array:
        """Score finished votes, by presenting each as a member that stands alone."""
        votes = self.votes
        alone = replace(
            votes,
            rule=SOFT if votes.n_classes else MEAN,
            stored_proba=shares.clip(min=0) if votes.n_classes else shares,
            stored_labels=None,
            stored_mask=None,
            label_offset=0,
            rows=None,
            parent=None,
            is_rounded=False,
            abstains=False,
        )
        objective = self._criterion.bind(alone, np.ones(len(shares)), self._seed)
        return objective.score_steps(np.arange(len(shares)), 1)
