"""Find the lead at which a row may stop, so that few enough decisions change.

Stopping a vote early goes back to Hernández-Lobato, Martínez-Muñoz and Suárez (2009).
The lead is set by a binomial test, as in "Learn then Test" (Angelopoulos et al.).
"""

from dataclasses import dataclass, replace
from functools import cached_property
from math import ceil, log, log1p

import numpy as np
from scipy.stats import binom

from .._core.models.inputs import spread_rows
from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.rules import VoteRule, summable_weights
from .._core.utils.typing import Array
from .._scoring.answers import Answers
from .._validation.size_search import ValidationVotes
from .._validation.tolerance import Verdict, results_in
from .._validation.validation_set import ValidationSet
from ..search import Budget, Costs
from .out_of_sample.predicted import PoolPredictions
from .pool.early_exit import CONFIDENCE, EarlyExit
from .pool.ensemble import FittedEnsemble
from .selection.cascade import FIRST_STAGE, Cascade, stage_sums
from .selection.plan import Plan

MOST_SINGLE_STAGES = 32
FEWEST_OUT_OF_BAG = 8
"""Draws from fewer answers agree more than the members would."""
CLASS_SHARE = 0.1
"""The most that may change of one class's decisions, or a rare class could vanish."""
_ENOUGH_CHANGES = 400
"""Rows that allow more changes than these would barely move the rule."""


@dataclass(frozen=True, eq=False)
class ExitCalibration:
    """The pool's answers on rows that it never saw. Their labels are not read."""

    predicted: PoolPredictions
    origin: str
    allowed: float
    costs: Costs
    seed: int

    @property
    def has_enough_rows(self) -> bool:
        """Whether these rows can show the promise at all."""
        return min(map(len, self._samples(self._independent_rows))) >= self._rows_needed

    def for_model(self, ensemble: FittedEnsemble, verdict: Verdict | None) -> EarlyExit:
        """Return `fit`, unless a `Tolerance` found that nothing may be lost."""
        if any(result.kept == "whole pool" for result in results_in(verdict)):
            return self.without_exits(ensemble, "only the whole pool met the Tolerance")
        return self.fit(ensemble)

    def fit(self, ensemble: FittedEnsemble) -> EarlyExit:
        """Return the stages that change at most the allowed share of its decisions."""
        votes = self.predicted.matrix(ensemble.rule).take(self._independent_rows)
        if len(ensemble.members) == 1 or votes.n_classes == 1:
            return self.without_exits(ensemble, "there is only one member or class")
        if votes.masked:
            n_answers = votes.usable(members=ensemble.positions).sum(axis=0)
            votes = votes.take(np.flatnonzero(n_answers >= FEWEST_OUT_OF_BAG))
        samples = self._samples(votes.stored_rows)
        n_rows = min(map(len, samples))
        if n_rows < (needed := self._rows_needed):
            obstacle = f"the promise needs {needed:,} rows. Pass more, as X_check"
            return replace(self.without_exits(ensemble, obstacle), n_rows=n_rows)

        members, weights = ensemble.positions, ensemble.weights
        groups = self._groups(ensemble, votes.masked)
        sums = stage_sums(votes, members, weights, groups, self.seed)
        winners = ensemble.decide_from_totals(sums.sum(axis=0))
        cascade = Cascade(
            members, weights, groups, sums, self.costs, ensemble.threshold
        )
        bars = cascade.least_safe_bars(winners)
        bar = max(_bar(bars[rows], winners[rows], self.allowed) for rows in samples)
        stages, stopped = cascade.stages(bar), cascade.stopped(bar)
        if stopped[-1] == 1:
            return self.without_exits(ensemble, "no lead proved clear enough")
        return EarlyExit(
            self.allowed,
            changed=cascade.changed(bar, winners),
            cost=cascade.cost(bar),
            full_cost=self.costs.of(members),
            asked=[[ensemble.members[at].name for at in s.members] for s in stages],
            stopped=stopped,
            rows=self.origin,
            n_rows=n_rows,
            obstacle=None,
            stages=stages,
            unit=self.costs.unit,
        )

    def without_exits(self, ensemble: FittedEnsemble, obstacle: str) -> EarlyExit:
        """Return the result for a vote in which every member always answers."""
        return EarlyExit(
            self.allowed,
            changed=0.0,
            cost=self.costs.of(ensemble.positions),
            full_cost=self.costs.of(ensemble.positions),
            asked=[ensemble.names],
            stopped=np.ones(1),
            rows=self.origin,
            n_rows=len(self._independent_rows),
            obstacle=obstacle,
            stages=[],
            unit=self.costs.unit,
        )

    def decisions(
        self, ensemble: FittedEnsemble, votes: PredictionMatrix, full: Array
    ) -> Array:
        """Return what early exit makes of the `full` vote's decisions on other rows."""
        stages = self.fit(ensemble).stages
        if not stages:
            return full
        groups, votes = [stage.members for stage in stages], votes.under(ensemble.rule)
        members, weights = ensemble.positions, ensemble.weights
        sums = stage_sums(votes, members, weights, groups, self.seed)
        # Out of bag, the sums are a draw, which has a full vote of its own.
        early = final = ensemble.decide_from_totals(sums.sum(axis=0))
        for stage in reversed(stages[:-1]):
            leader, lead = stage.leaders(sums)
            early = np.where(lead > stage.clear_lead, leader, early)
        return np.where(early != final, early, full)

    @property
    def _rows_needed(self) -> int:
        """With fewer, a test in which no decision changes would still be too weak."""
        return ceil(log(1 - CONFIDENCE) / log1p(-self.allowed))

    @cached_property
    def _independent_rows(self) -> Array:
        """The predictions that count: those with a weight, and one of each group."""
        predicted, data = self.predicted, self.predicted.data
        rows = np.random.default_rng(self.seed).permutation(len(predicted.rows))
        if data.score_weight is not None:
            rows = rows[data.score_weight[predicted.rows[rows]] > 0]
        units = predicted.rows[rows]  # Repeated folds predict a row several times.
        units = units if data.groups is None else data.groups[units]
        rows = np.sort(rows[np.unique(units, return_index=True)[1]])
        most = ceil(_ENOUGH_CHANGES / self.allowed)
        return rows[spread_rows(len(rows), most)]

    def _samples(self, counted: Array) -> list[Array]:
        """Return the rows and, for a promise under row weights too, a draw by those."""
        rows, weights = np.arange(len(counted)), self.predicted.data.score_weight
        if weights is None or not len(rows):
            return [rows]
        weights = weights[self.predicted.rows[counted]]
        chance = np.random.default_rng([self.seed, 1]).random(len(rows))
        return [rows, rows[chance * weights.max() < weights]]

    def _groups(self, ensemble: FittedEnsemble, is_out_of_bag: bool) -> list[Array]:
        """Divide the members into stages: many alike ones double, others go singly."""
        order = np.arange(len(ensemble.members))
        are_trees = all(member.is_tree for member in ensemble.members)
        if is_out_of_bag:  # Draws stand for any members, so none may be put first.
            order = np.random.default_rng(self.seed).permutation(order)
        elif len(order) <= (FIRST_STAGE if are_trees else MOST_SINGLE_STAGES):
            return list(order[:, None])
        doublings = np.arange(len(order).bit_length())
        ends = min(FIRST_STAGE, len(order) // 2) * 2**doublings
        return np.split(order, ends[ends < len(order)])


def exit_calibration(
    predicted: PoolPredictions,
    plan: Plan,
    validation: ValidationSet | None,
    seed: int,
) -> ExitCalibration | None:
    """Return the rows that will set the rule: X_check, or else those of selection."""
    if plan.early_exit is None:
        return None
    names = list(predicted.pool.names().values())
    costs = Costs.per_member(np.ones(len(names)), names, "members")
    costs = plan.search.costs if isinstance(plan.search, Budget) else costs
    origin: str = predicted.source
    if validation is not None and (validation.origin == "check" or origin == "train"):
        origin = validation.origin
        predicted = predicted.on(replace(validation.data, has_labels=False))
    return ExitCalibration(predicted, origin, plan.early_exit, costs, seed)


@dataclass(eq=False, kw_only=True)
class ExitingVotes(ValidationVotes):
    """Shows a `Tolerance` the decisions that each subset makes with early exit."""

    exits: ExitCalibration

    def vote(self, members: Array, weights: Array, rule: VoteRule) -> Answers:
        full, pool = super().vote(members, weights, rule), self.exits.predicted.pool
        voters = [pool.members[at] for at in members]
        ensemble = FittedEnsemble(voters, summable_weights(weights), rule, members)
        ensemble.threshold = self.threshold_of(members, ensemble.weights)
        decisions = self.exits.decisions(ensemble, self.votes, full.decisions)
        return replace(full, decisions=decisions)


def _bar(scores: Array, winners: Array, allowed: float) -> float:
    """Return the least score that so few rows exceed that the promise holds."""
    n_rows = len(scores)
    is_too_few = binom.cdf(np.arange(n_rows), n_rows, allowed) <= 1 - CONFIDENCE
    bar = np.sort(scores)[-max(int(is_too_few.sum()), 1)]
    for winner in np.unique(winners):
        own = np.sort(scores[winners == winner])
        bar = max(bar, own[-1 - int(CLASS_SHARE * len(own))])
    return float(bar)
