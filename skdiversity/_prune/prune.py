"""From a pool's predictions to a fitted ensemble, for ``fit`` and for comparisons."""

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from .._blend.combiner import Combiner
from .._blend.fit import fit_combiner
from .._core.models.inputs import as_rows, take_rows
from .._core.predictions.aggregate import against_pool_vote
from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.rules import summable_weights
from .._core.utils.parallel import Progress
from .._core.utils.typing import Array, Data, Scoring
from .._validation.validation_set import ValidationSet
from ..criteria import Brier, SquaredError
from ..exceptions import InfeasibleError
from ..search import Budget, Forward, Trace
from .exit_calibration import ExitingVotes, exit_calibration
from .out_of_sample.predicted import PoolPredictions
from .pool.agreement import vote_threshold
from .pool.costs import Stopwatch, node_costs
from .pool.early_exit import EarlyExit
from .pool.ensemble import FittedEnsemble
from .selection.plan import BLEND, Plan
from .selection.problem import SearchResult, SelectionProblem, WeightedSubset
from .selection.result import Selection
from .selection.select import label_by_pool_vote, select
from .selection.sizing import choose_size
from .shrinking import shrink_pool
from .validation import validation_votes

_ATTEMPTS = 4


@dataclass
class Pruned:
    """A model, with how it was chosen and the predictions that it was chosen on."""

    ensemble: FittedEnsemble
    selection: Selection
    """The members that the ensemble holds, as they were before any shrinking."""
    predicted: PoolPredictions
    votes: PredictionMatrix
    """The part of those predictions that chose the members."""
    is_shrunk: bool = False
    early_exit: EarlyExit | None = None


def prune(
    predicted: PoolPredictions,
    plan: Plan,
    seed: int,
    validation: ValidationSet | None = None,
    check_input: Callable[[Data], Data] = as_rows,
) -> Pruned:
    """Choose members by a plan, shrink them if it says so, and make them vote.

    `check_input` is what the model will do to its rows first, which latency includes.
    """
    if validation is not None:
        predicted = predicted.without_members_failing_on(validation.data)
    pool, budget = predicted.pool, plan.search
    listed = None if pool.failures is None else pool.failures.names
    plan = plan.for_members(list(pool.names().values()), listed)
    if plan.weighs_by("auto") and pool.weights is not None:
        plan = replace(plan, weights=pool.weights)
    if not (isinstance(budget, Budget) and plan.measures_costs):
        return _choose(predicted, plan, seed, validation)
    if budget.cost == "nodes":
        plan = plan.with_costs(node_costs(pool.members))
        return _choose(predicted, plan, seed, validation)

    stopwatch = Stopwatch(predicted.data.X, budget.batch_size, check_input)
    costs = stopwatch.costs(pool.members, plan.rule_for(pool))
    for _ in range(_ATTEMPTS):
        pruned = _choose(predicted, plan.with_costs(costs), seed, validation)
        if budget.total is None:
            return pruned
        # Seconds that were measured apart need not add up, so time the result too.
        seconds = stopwatch.latency(pruned.ensemble, predicted.settings.n_jobs)
        if seconds <= budget.total:
            return pruned
        costs = costs.times(seconds / costs.of(pruned.ensemble.positions))
    raise InfeasibleError(
        f"No subset stayed within the budget of {budget.total:g} seconds: the last one "
        f"tried took {seconds:.3g}. Raise the budget, or fit on a quieter machine."
    )


def _choose(
    predicted: PoolPredictions, plan: Plan, seed: int, validation: ValidationSet | None
) -> Pruned:
    verbose = predicted.settings.verbose
    votes, held_out = validation_votes(predicted, plan, validation, seed)
    if votes.n_rows < 2:
        raise ValueError(
            "Members cannot be chosen on 1 sample. Pass more rows that have a weight, "
            "of every class if there are classes, or a cv that holds out more."
        )
    is_one_class = len(votes.classes) > 1 and (votes.y == votes.y[0]).all()
    if is_one_class and predicted.source == "given" and plan.criterion.needs_labels:
        raise ValueError(
            "The rows to choose on are all of one class, so the member that leans most "
            "to it would win. Pass rows of every class, or criterion='fidelity'."
        )
    if not predicted.data.has_labels:
        votes = label_by_pool_vote(votes, plan)
    if plan.max_nodes is not None:
        selection, shrunk = shrink_pool(predicted, votes, plan, held_out, seed)
        if shrunk is None:
            return _keep_whole(predicted, votes, selection)
        return Pruned(shrunk, selection, predicted, votes, is_shrunk=True)

    exits = exit_calibration(predicted, plan, validation, seed)
    if exits is not None and not exits.has_enough_rows:
        plan = replace(plan, early_exit=None)  # Then no member may count on exits.
    if exits is not None and held_out is not None:
        held_out = ExitingVotes(**vars(held_out), exits=exits)
    progress = Progress("selecting", 1, verbose)
    if plan.weighs_by(BLEND):
        groups = take_rows(predicted.data.groups, predicted.rows)
        selection, combiner = select_blend(votes, plan, seed, groups)
    else:
        selection, combiner = select(votes, plan, seed, held_out), None
    progress.advance()
    pruned = _keep_whole(predicted, votes, selection)
    pruned.ensemble.combiner = combiner
    if plan.voting == "auto":
        pool, inputs = predicted.pool, predicted.data.inputs
        pruned.ensemble.threshold = vote_threshold(pool, inputs, pruned.ensemble)
    if exits is not None:
        pruned.early_exit = exits.for_model(pruned.ensemble, selection.tolerance)
    return pruned


def _keep_whole(
    predicted: PoolPredictions, votes: PredictionMatrix, selection: Selection
) -> Pruned:
    members = predicted.final_members(selection.indices)
    weights = summable_weights(selection.weights)
    ensemble = FittedEnsemble(members, weights, selection.vote_rule, selection.indices)
    if ensemble.rule != votes.rule:  # It was fitted, or is the parent's own vote.
        votes = predicted.votes(ensemble.rule)
        if not predicted.data.has_labels:
            votes = against_pool_vote(votes, selection.weights_by_position)
    return Pruned(ensemble, selection, predicted, votes)


def select_blend(
    votes: PredictionMatrix, plan: Plan, seed: int, groups: Array | None
) -> tuple[Selection, Combiner]:
    """Fit a combiner, and describe its members as a selection, largest share first.

    It chooses its own members, unless the plan asks for a way that it does not know.
    """
    problem, scoring = SelectionProblem(votes, plan, seed), _scoring(plan)
    is_metric = scoring is not None or type(plan.criterion) in (Brier, SquaredError)
    if is_metric and type(plan.search) is Forward and not plan.replace:
        searched, offered = None, np.arange(votes.n_members)
    else:
        searched = choose_size(problem)
        offered = np.sort(searched.subset.indices)
        votes = votes.of_members(offered).informative()
    if groups is not None:
        groups = groups[votes.stored_rows]
    limit = plan.n_picks(problem.votes.n_members)
    combiner = fit_combiner(votes, scoring, limit, groups=groups)

    order = np.argsort(-combiner.shares, kind="stable")
    blend = WeightedSubset(
        offered[combiner.members[order]], combiner.shares[order], votes.rule
    )
    sized = searched or SearchResult(_trace(problem, blend.indices), len(order), blend)
    found = problem.selection(replace(sized, subset=blend))
    return replace(found, voting=BLEND), combiner


def _scoring(plan: Plan) -> Scoring | None:
    """Return the criterion's metric, or None for the blend's own loss."""
    sized_by = plan.criterion.sized_by
    if sized_by == "brier":
        return None
    return "neg_log_loss" if sized_by == "log_loss" else sized_by


def _trace(problem: SelectionProblem, order: Array) -> Trace:
    objective = problem.objective()
    subsets = [order[:size] for size in range(1, len(order) + 1)]
    return Trace(subsets, [objective.value_of(subset) for subset in subsets])
