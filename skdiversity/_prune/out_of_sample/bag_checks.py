"""Tell whether a bagged member learns nothing from the rows outside its bag."""

import warnings
from collections.abc import Callable
from contextlib import suppress

import numpy as np
from scipy import sparse
from sklearn.utils.metadata_routing import get_routing_for_object
from sklearn.utils.validation import has_fit_parameter

from ..._core.models.inputs import Dataset, take_rows
from ..._core.models.member import Member
from ..._core.models.out_of_bag import Bags
from ..._core.models.parts import copy_rows
from ..._core.models.structure import BAGGED, Unwrapped
from ..._core.models.training import Seeder, routing_is_on, unfitted_copy
from ..._core.utils.typing import Array, Data, Model

_SPLITS_GROUPS = "its bags split the groups, so members saw relatives of every row"
_SAMPLE_SIZE = 200
_LEAST_PER_CLASS = 20


def why_no_bags(parent: Unwrapped | None, data: Dataset) -> str | None:
    """Say why an unfitted pool will have no out-of-bag rows, if that is clear."""
    if parent is None or not isinstance(parent.core, BAGGED):
        return "it is not a forest or a bagging ensemble"
    if parent.resampled:
        return "its pipeline resamples the rows before they are bagged"
    if data.groups is not None:
        return _SPLITS_GROUPS
    core = parent.core
    samples_rows = core.bootstrap or hasattr(core, "sampling_strategy")
    if not (samples_rows or core.max_samples not in (None, 1.0) or parent.searched):
        return "it does not sample rows (bootstrap=False)"
    return None


def bag_flaw(bags: Bags, data: Dataset) -> str | None:
    """Say why the rows outside the members' bags cannot judge them, if they cannot."""
    member = bags.pool.members[0]
    if shortage := bags.shortage(data.y, data.sample_weight):
        return shortage
    if data.groups is not None:
        return _SPLITS_GROUPS
    if member.route.steps and _read_targets(member.route.steps, data):
        return "its preprocessing learns from the targets of all rows"
    if _is_bagged_by_weight(member) and _ignores_weights(member, data):
        return "its members ignore the row weights through which bagging samples"
    return None


def row_mismatch(bags: Bags, data: Dataset) -> str | None:
    """Say so if a pool that was trained on these rows sees other ones in predict."""
    is_checkable = bags.pool.members[0].route.steps and bags.leaves_count_rows
    if bags.complete and (
        not is_checkable or bags.match_leaves(data.inputs, data.sample_weight)
    ):
        return None
    return "its preprocessing treats the training rows differently in fit"


def _read_targets(steps: tuple[Model, ...], data: Dataset) -> bool:
    """Tell whether transformers give other features when the targets are shuffled."""

    def features(y: Array) -> Data:
        X = sample.X
        for step in steps:
            if hasattr(step, "fit"):
                step = _seeded_copy(step).fit(copy_rows(X), y)
            X = step.transform(copy_rows(X))
        return X

    for rows in _sample(data), None:  # A step may refuse few rows.
        sample = data.take(rows)
        with suppress(Exception):
            return _depends(features, sample.y, _shuffled(sample.y))
    return False


def _is_bagged_by_weight(member: Member) -> bool:
    """Bagging passes such a member every row, with a weight of 0 outside its bag."""
    if member.is_tree or member.features is None:
        return False
    if routing_is_on():
        with suppress(NotImplementedError):
            routing = get_routing_for_object(member.estimator)
            return bool(routing.consumes("fit", ["sample_weight"]))
    return bool(has_fit_parameter(member.estimator, "sample_weight"))


def _ignores_weights(member: Member, data: Dataset) -> bool:
    """Tell whether a member changes when rows of no weight swap their features.

    Statistics of X alone and of y alone stay as they were, so they raise no alarm.
    """
    rows = _sample(data)
    X, y = member.select(take_rows(member.read(data.inputs), rows)), data.y[rows]
    y = data.task.encode(y, data.task.classes_in(y), "y", "y")
    order, weight = np.arange(len(y)), np.ones(len(y))
    left_out = np.argsort(y, kind="stable")[1::3]
    weight[left_out], swapped = 0, order.copy()
    swapped[left_out] = _shuffled(left_out)

    def answers(order: Array) -> Array:
        model = _seeded_copy(member.estimator).fit(X[order], y, sample_weight=weight)
        methods = "predict_proba", "decision_function", "predict"
        method = next(name for name in methods if hasattr(model, name))
        return getattr(model, method)(copy_rows(X))

    with suppress(Exception):
        return _depends(answers, order, swapped)
    return False


def _depends(result: Callable[[Array], Data], given: Array, changed: Array) -> bool:
    """Tell whether a change moves a result further than repeating the call does."""
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # They would be about our sample.
        first = result(given)
        moved = _distance(first, result(changed))
        return moved > 0.01 and moved > 2 * _distance(first, result(given))


def _distance(first: Data, second: Data) -> float:
    """Return the largest change in a column, relative to the column's spread."""
    a, b = (
        m.toarray() if sparse.issparse(m) else np.asarray(m) for m in (first, second)
    )
    if a.shape != b.shape:
        return np.inf
    try:
        a, b = np.nan_to_num(a.astype(np.float64)), np.nan_to_num(b.astype(np.float64))
    except (TypeError, ValueError):
        return float((a.astype(str) != b.astype(str)).mean(axis=0).max())
    spread = np.maximum(a.std(axis=0), b.std(axis=0)) + 1e-6 * np.abs(a).max(axis=0)
    return float(np.max(np.abs(a - b).mean(axis=0) / np.where(spread > 0, spread, 1)))


def _sample(data: Dataset) -> Array:
    """Return a few hundred rows, with enough of each class for a model's own folds."""
    strata = data.task.strata(data.y)
    order = _shuffled(np.arange(len(strata)))
    by_class = order[np.argsort(strata[order], kind="stable")]
    rank = np.arange(len(strata)) - np.searchsorted(strata[by_class], strata[by_class])
    return np.union1d(order[:_SAMPLE_SIZE], by_class[rank < _LEAST_PER_CLASS])


def _shuffled(values: Array) -> Array:
    return np.random.default_rng(0).permutation(values)


def _seeded_copy(model: Model) -> Model:
    return Seeder(0).seed(unfitted_copy(model))
