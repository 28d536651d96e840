"""``max_nodes``: turn the chosen trees of a pool into a much smaller ensemble."""

from collections.abc import Iterator
from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.tree import BaseDecisionTree

from .._core.models.inputs import Preprocessing
from .._core.models.member import Member, MemberWrapper, encodes_categories
from .._core.models.structure import FORESTS, GROWN, LISTED, models_of, unwrap
from .._core.models.unpack import Pool
from .._core.predictions.aggregate import aggregate
from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.rules import MEAN, RANGES, Link, LinkedMean, RefinedVote
from .._core.utils.checks import is_count, is_fraction
from .._core.utils.typing import Array, Data, Model
from .._shrink.distill import MIN_NODES, check_budget, distill
from .._shrink.fitting.cut import trees_to_offer
from .._shrink.teacher import Forest, Teacher, is_within
from .._shrink.transfer_set import TransferSet
from .._trees.forest import as_forest
from .._trees.small_model import TreeSum
from .._validation.size_search import Candidate, ValidationVotes, size_grid
from .out_of_sample.predicted import PoolPredictions
from .pool.costs import count_nodes
from .pool.ensemble import FittedEnsemble, PredictionCache, whole_ensemble
from .selection.plan import Plan
from .selection.problem import SelectionProblem
from .selection.result import Selection
from .selection.select import select
from .selection.sizing import smallest_tolerated

LARGEST_TOLERATED_SHARE = 0.1
"""Where a `Tolerance` starts. Whole trees do as well above it, and cost no refit."""
PROBED_ROWS = 20_000


def check_shrinkable(pool: Model, plan: Plan) -> None:
    """Refuse ``max_nodes`` before any training, where the pool argument shows why."""
    if plan.max_nodes is None:
        return
    if is_count(plan.max_nodes):
        check_budget(plan.max_nodes)
    for model in models_of(pool):
        inner = unwrap(model)
        if inner.searched:
            continue
        for part in _base_models(inner.core):
            if not isinstance(part, (BaseDecisionTree, *FORESTS, MemberWrapper)):
                raise _not_trees(f"the pool has a {type(part).__name__}")


def _base_models(core: Model) -> list[Model]:
    if isinstance(core, LISTED):
        return [unwrap(model).core for model in models_of(core.estimators)]
    if isinstance(core, GROWN) and not isinstance(core, FORESTS):
        return [] if core.estimator is None else [unwrap(core.estimator).core]
    return [core]


def _node_budgets(pool: Pool, plan: Plan) -> list[int]:
    """Return the numbers of nodes to try, and refuse a pool that cannot be shrunk."""
    members, limit = pool.members, plan.max_nodes
    if any(encodes_categories(member.estimator) for member in members):
        raise _not_trees("these were fitted with categorical_features")
    if others := [member for member in members if not member.is_tree]:
        raise _not_trees(
            f"member {others[0].name!r} is a {type(others[0].estimator).__name__}"
        )
    if len({(m.route.steps_key, m.route.n_features) for m in members}) > 1:
        raise _not_trees("the trees have different preprocessing")
    n_nodes = count_nodes(members)
    assert n_nodes is not None
    if not (is_count(limit) or is_fraction(limit)):
        return size_grid(
            max(MIN_NODES, int(LARGEST_TOLERATED_SHARE * n_nodes)), MIN_NODES
        )
    budget = int(limit if is_count(limit) else limit * n_nodes)
    check_budget(budget)
    return [max(MIN_NODES, min(budget, n_nodes))]


def _not_trees(reason: str) -> ValueError:
    return ValueError(
        f"max_nodes shrinks plain scikit-learn decision trees, but {reason}. To shrink "
        "any model, use ShrunkClassifier(model, max_nodes=...) or ShrunkRegressor."
    )


def shrink_pool(
    predicted: PoolPredictions,
    votes: PredictionMatrix,
    plan: Plan,
    held_out: ValidationVotes | None,
    seed: int,
) -> tuple[Selection, FittedEnsemble | None]:
    """Return the trees used and their shrunk form, or None if they must stay whole."""
    members, budgets = predicted.pool.members, _node_budgets(predicted.pool, plan)
    if plan.n_estimators == "auto":
        plan = replace(plan, n_estimators=trees_to_offer(members, budgets[0]))
    offered = select(votes, plan, seed)
    withheld = np.empty(0, np.intp) if held_out is None else held_out.withheld
    ensembles = _shrunk_ensembles(
        predicted, votes, offered.indices, budgets, withheld, seed
    )
    if held_out is None:
        return _used_by(ensemble := next(ensembles), offered), ensemble

    cache = PredictionCache(held_out.validation.data.X, predicted.settings.n_jobs)

    def candidates() -> Iterator[Candidate[FittedEnsemble]]:
        fewest = np.inf
        for ensemble in ensembles:
            if (n_nodes := count_nodes(ensemble.members) or 0) < fewest:
                fewest = n_nodes
                yield Candidate(ensemble, n_nodes, ensemble.vote(cache).T)

    problem = SelectionProblem(votes, plan, seed)
    kept, verdict = smallest_tolerated(problem, held_out, candidates())
    if isinstance(kept, Selection):
        return kept, None
    return _used_by(kept, replace(offered, tolerance=verdict)), kept


def _used_by(ensemble: FittedEnsemble, offered: Selection) -> Selection:
    equal = ensemble.weights / ensemble.weights.sum()
    return replace(offered, indices=ensemble.positions, weights=equal)


def _shrunk_ensembles(
    predicted: PoolPredictions,
    votes: PredictionMatrix,
    chosen: Array,
    budgets: list[int],
    withheld: Array,
    seed: int,
) -> Iterator[FittedEnsemble]:
    """Yield an ensemble for each budget. It learns from all rows but the `withheld`."""
    members, verbose = predicted.final_members(chosen), predicted.settings.verbose
    teacher = _teacher(predicted, votes, members, withheld)
    # Plain sums export as plain forests, so a link is only taken on when it is needed.
    link: Link | None = None if teacher.n_classes else "identity"
    shrinker = distill(teacher, budgets, seed, verbose, link=link, n_trees=len(members))
    for step, budget in enumerate(budgets):
        summed = shrinker.fit_to(budget)
        if _leaves_range(summed, shrinker.rows, teacher.n_classes):
            shrinker = distill(
                teacher, budgets[step:], seed, verbose, n_trees=len(members)
            )
            summed = shrinker.fit_to(budget)
        # New trees take the places of the members that were chosen first.
        kept = shrinker.origins or list(range(len(summed.roots)))
        forest, scale = as_forest(summed, teacher.n_classes)
        labels = members[0].classes if teacher.n_classes else None
        shrunk = [
            members[at].changed(estimator=tree, features=None, labels=labels)
            for at, tree in zip(kept, forest, strict=True)
        ]
        rule = MEAN if summed.link == "identity" else LinkedMean(summed.link)
        if teacher.n_classes:
            rule = RefinedVote(scale)
        yield FittedEnsemble(shrunk, np.ones(len(kept)), rule, chosen[kept])


def _leaves_range(trees: TreeSum, rows: TransferSet, n_classes: int) -> bool:
    """Tell whether a sum gives values that the forest cannot, also on unusual rows."""
    if (link := rows.narrowest_link(n_classes)) == trees.link:
        return False
    rng = np.random.default_rng(0)
    some = rows.X[rng.permutation(rows.X.shape[0])[:PROBED_ROWS]]
    probes = rows.X, _shuffle_columns(some, rng)
    return not all(is_within(trees.predict(X), RANGES[link]).all() for X in probes)


def _shuffle_columns(X: Data, rng: np.random.Generator) -> Data:
    if not sparse.issparse(X):
        return rng.permuted(X, axis=0)
    entries, n_rows = X.tocoo(), X.shape[0]
    rows = (entries.row + rng.integers(n_rows, size=X.shape[1])[entries.col]) % n_rows
    return sparse.csr_array((entries.data, (rows, entries.col)), shape=X.shape)


def _teacher(
    predicted: PoolPredictions,
    votes: PredictionMatrix,
    offered: list[Member],
    withheld: Array,
) -> Teacher:
    pool, everything = predicted.pool, predicted.data
    rows = np.setdiff1d(np.arange(len(everything.y)), withheld)
    data = everything.take(rows if len(withheld) else None)
    # The teacher gets rows that have been through the preprocessing already.
    whole = whole_ensemble(pool, pool.default_rule)
    route = whole.members[0].route
    bare = Preprocessing(form=route.form, n_features=route.n_features)
    whole = replace(whole, members=[m.changed(route=bare) for m in whole.members])

    def predict(X: Data) -> Array:
        return whole.vote(PredictionCache(X, predicted.settings.n_jobs))

    y = unseen = None
    if data.has_labels:
        y = data.task.encode(data.y, pool.classes, "y", "the pool")
    if data.has_labels and predicted.is_out_of_sample:
        shares, voted = aggregate(votes, pool.whole_weights)
        unseen = np.full((len(everything.y), votes.width), np.nan)
        unseen[predicted.rows[votes.stored_rows[voted]]] = shares.T[voted]
        unseen = unseen[rows]
    X = pool.members[0].read(data.inputs)
    return Teacher(
        predict=predict,
        n_classes=len(pool.classes),
        n_categories=np.zeros(X.shape[1], np.intp),
        X=X,
        outputs=predict(X),
        y=y,
        sample_weight=data.sample_weight,
        out_of_sample=unseen,
        forest=Forest(pool.members, offered),
    )
