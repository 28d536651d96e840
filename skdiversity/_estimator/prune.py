"""From a pool's predictions to a fitted ensemble, for ``fit`` and for comparisons."""

from dataclasses import replace
from typing import NamedTuple

from sklearn.base import clone

from .._pool.costs import measure_costs
from .._pool.gather import PoolPredictions
from .._predictions.matrix import PredictionMatrix
from .._predictions.rules import summable_weights
from .._selection.plan import Plan
from .._selection.result import Selection
from .._selection.select import label_by_pool_vote, select
from .._utils.parallel import Progress
from .ensemble import FittedEnsemble


class Pruned(NamedTuple):
    """A model, with how it was chosen and the predictions that it was chosen on."""

    ensemble: FittedEnsemble
    selection: Selection
    votes: PredictionMatrix


def prune(
    predicted: PoolPredictions, plan: Plan, seed: int, verbose: int = 0
) -> Pruned:
    """Choose members by a plan, and make them vote."""
    pool, data = predicted.pool, predicted.data
    rule = pool.rule(plan)
    if plan.weighs_by("auto") and pool.weights is not None:
        plan = replace(plan, weights=pool.weights)
    if plan.measures_costs:
        costs = measure_costs(plan.search.cost, pool.members, data.X, rule)
        plan = replace(plan, search=clone(plan.search).set_params(cost=costs))
    votes = predicted.votes(rule)
    votes = votes if data.has_labels else label_by_pool_vote(votes, plan)

    progress = Progress("selecting", 1, verbose)
    selection = select(votes, plan, seed)
    progress.advance()

    chosen, weights = selection.indices, summable_weights(selection.weights)
    ensemble = FittedEnsemble(predicted.final_members(chosen), weights, rule, chosen)
    return Pruned(ensemble, selection, votes)
