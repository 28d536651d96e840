"""The steps of ``fit``, which ``compare_criteria`` shares."""

import warnings
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils import indexable
from sklearn.utils.class_weight import compute_sample_weight

from .._pool.cache import gather_with_memory
from .._pool.costs import measure_costs
from .._pool.gather import (
    PoolPredictions,
    PredictionSource,
    gather_from_fitted,
    predict_rows,
)
from .._pool.inputs import Inputs, count_rows
from .._pool.routing import route
from .._pool.structure import is_kept, models_of
from .._pool.train import SeededPool, Trainer
from .._pool.unpack import Pool, unpack
from .._predictions.gram import check_pairwise_size
from .._predictions.labels import clean_target, encode_known
from .._predictions.rules import summable_weights
from .._selection.plan import Plan
from .._utils.checks import check_weights, is_count
from .._utils.typing import Array
from ..exceptions import LeakageWarning
from ..search import Budget


@dataclass
class Collected:
    """A pool's honest predictions, with the checked data that they belong to."""

    gathered: PoolPredictions
    y: Array
    sample_weight: Array | None
    trainer: Trainer | None = None


def as_rows(X: Any) -> Any:
    """Return X in a form whose rows can be counted and picked."""
    if X is None or isinstance(X, str) or np.isscalar(X):
        raise ValueError(f"X must have one row per sample, but is {X!r}.")
    return indexable(X)[0]


def check_lengths(X: Any, y: Array) -> None:
    """Refuse X and y of different lengths."""
    if count_rows(X) != len(y):
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {count_rows(X)} and "
            f"{len(y)}."
        )


def rule_for(plan: Plan, pool: Pool) -> str:
    """Return the voting rule of a plan on a pool."""
    return plan.voting_rule(pool.lacks_proba, pool.votes_hard)


def measures_costs(plan: Plan) -> bool:
    """Tell whether a plan needs the final members before it can select."""
    return isinstance(plan.search, Budget) and isinstance(plan.search.cost, str)


def fit_to_pool(plan: Plan, pool: Pool, X: Any) -> Plan:
    """Put the parent's weights and the members' measured costs into a plan."""
    if (
        isinstance(plan.weights, str)
        and plan.weights == "auto"
        and pool.weights is not None
    ):
        plan = replace(plan, weights=pool.weights)
    if measures_costs(plan):
        costs = measure_costs(plan.search.cost, pool.members, X, rule_for(plan, pool))
        plan = replace(plan, search=clone(plan.search).set_params(cost=costs))
    return plan


def vote_weights(plan: Plan, pool: Pool, indices: Array, shares: Array) -> Array:
    """Return the weights to add up: the parent's own, or ones that sum exactly."""
    if pool.weights is not None and plan.weights is pool.weights and not plan.replace:
        return pool.weights[indices]  # So that even its rounding is reproduced.
    return summable_weights(shares)


def collect(
    owner: Any,
    plan: Plan,
    X: Any,
    y: Any,
    sample_weight: Any,
    params: dict[str, Any],
    seed: int,
) -> Collected:
    """Check the data, and get honest predictions of a classifier's whole pool."""
    if is_kept(owner.pool, owner.prefit):
        return _collect_from_fitted(owner, plan, X, y, sample_weight, params)
    if y is None:
        raise ValueError(
            "Training the pool requires y to be passed, but the target y is None."
        )
    template = SeededPool(owner.pool, seed)
    if template.size is not None:
        _check_size(plan, template.size)
    plan.voting_rule(template.lacks_proba)
    y = clean_target(y)
    weight = _row_weights(owner, X, y, sample_weight)
    routed, groups = route(owner, template.pool, params)
    trainer = Trainer(template, X, y, weight, routed, owner.n_jobs, owner.verbose)
    # Without a seed the split is fixed, so that only the pool decides what is cached.
    sourcing = PredictionSource(
        trainer, owner.cv, groups, 0 if owner.random_state is None else seed
    )
    gathered = gather_with_memory(
        sourcing,
        owner.memory,
        rule=lambda pool: rule_for(plan, pool),
        refit_all=measures_costs(plan),
        is_seeded=is_count(owner.random_state),
    )
    return Collected(gathered, y, weight, trainer)


def _collect_from_fitted(
    owner: Any, plan: Plan, X: Any, y: Any, sample_weight: Any, params: dict[str, Any]
) -> Collected:
    if not isinstance(owner.cv, str):
        raise ValueError(
            f"cv={owner.cv!r} cannot be used with a fitted pool, which is never "
            "retrained. Pass rows that it never saw with cv='auto', or use "
            "prefit=False."
        )
    if unused := sorted(set(params) - {"groups"}):
        raise TypeError(
            f"fit got {unused}, but a fitted pool is not trained with them."
        )
    has_labels = y is not None
    if has_labels:
        declared = (getattr(m, "classes_", None) for m in models_of(owner.pool))
        y = clean_target(y, known=next((c for c in declared if c is not None), None))
    pool = unpack(owner.pool, y)
    y = y if has_labels else np.repeat(pool.classes[:1], count_rows(X))
    encode_known(y, pool.classes, "y", "the pool")
    _check_size(plan, len(pool.members))
    if owner.class_weight is not None and not has_labels:
        raise ValueError("class_weight needs labels, but y is None.")
    weight = _row_weights(owner, X, y, sample_weight)
    inputs, rule = Inputs(X), rule_for(plan, pool)
    gathered = predict_rows(
        pool, inputs, len(y), lambda _: rule, owner.n_jobs, owner.verbose
    )
    if has_labels:
        gathered = gather_from_fitted(gathered, inputs, y, weight, owner.cv)
    if gathered.source == "oob" and params.get("groups") is not None:
        warnings.warn(
            "The pool was trained on these rows, and its bags split the groups, so a "
            "member is judged on relatives of its training rows. Pass groups that the "
            "pool never saw, or an unfitted pool.",
            LeakageWarning,
            stacklevel=5,  # The caller of fit.
        )
    return Collected(gathered, y, weight)


def _check_size(plan: Plan, n_members: int) -> None:
    plan.check_pool(n_members)
    check_pairwise_size(n_members, "The diversity report")


def _row_weights(owner: Any, X: Any, y: Array, sample_weight: Any) -> Array | None:
    check_lengths(X, y)
    weight = None
    if sample_weight is not None:
        weight = check_weights(sample_weight, "sample_weight", len(y), "row")
    if owner.class_weight is not None:
        by_class = compute_sample_weight(owner.class_weight, y)
        weight = by_class if weight is None else weight * by_class
        weight = check_weights(
            weight, "class_weight times sample_weight", len(y), "row"
        )
    return weight
