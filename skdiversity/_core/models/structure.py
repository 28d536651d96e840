"""What a pool argument is: its wrappers, its entries, and whether it is fitted."""

import copy
import inspect
import warnings
from collections.abc import Callable, Mapping
from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from sklearn import ensemble
from sklearn.compose import ColumnTransformer
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import TunedThresholdClassifierCV
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from ..predictions.tasks import CLASSIFICATION, REGRESSION, Task
from ..utils.checks import show
from ..utils.typing import Data, Model
from .inputs import Dataset
from .parts import (
    comes_from,
    is_cv_booster,
    is_native,
    is_onnx,
    is_stock,
    params_of,
    parts_of,
    tags_of,
)

FORESTS = (
    ensemble.RandomForestClassifier,
    ensemble.RandomForestRegressor,
    ensemble.ExtraTreesClassifier,
    ensemble.ExtraTreesRegressor,
)
BAGGED = (*FORESTS, ensemble.BaggingClassifier, ensemble.BaggingRegressor)
GROWN = (*BAGGED, ensemble.AdaBoostClassifier)
"""Ensembles that make their own members, which differ from one fit to the next."""
VOTING = (ensemble.VotingClassifier, ensemble.VotingRegressor)
LISTED = (*VOTING, ensemble.StackingClassifier, ensemble.StackingRegressor)
"""Ensembles of the user's named members."""
TIE_BREAKER = "first_class_wins_ties"
"""The name of a voter that an export adds to settle ties. It is no member."""
SHRUNK_TREES = "shrunk_trees"
"""The name under which an export stacks trees whose leaves were refitted."""

Entries = list[tuple[str, Model]]


def default_pool(task: Task) -> Model:
    """Return what ``pool=None`` stands for."""
    if task == REGRESSION:
        return ensemble.RandomForestRegressor()
    # Old scikit-learn otherwise gives a row its own leaf however little it weighs.
    return ensemble.RandomForestClassifier(min_weight_fraction_leaf=1e-7)


@dataclass
class Unwrapped:
    """A model without the pipelines, searches and freezing around it."""

    core: Model
    steps: list[Model] = field(default_factory=list)
    resampled: bool = False
    searched: bool = False
    frozen: bool = False
    layers: list[Model] = field(default_factory=list)
    """The wrappers that were taken off, from the outside in."""


def unwrap(model: Model) -> Unwrapped:
    """Find the classifier inside a model, and the transformers that feed it."""
    found = Unwrapped(model)
    while True:
        core = found.core
        if isinstance(core, FrozenEstimator):
            found.core, found.frozen = core.estimator, True
        elif isinstance(core, Pipeline):
            *steps, found.core = (step for _, step in core.steps)
            steps = [
                step for step in steps if step is not None and not isinstance(step, str)
            ]
            found.steps += [step for step in steps if not hasattr(step, "fit_resample")]
            found.resampled |= any(hasattr(step, "fit_resample") for step in steps)
        elif is_search(core) and core.refit:
            found.core = getattr(core, "best_estimator_", core.estimator)
            found.searched = True
        elif is_search(core):
            raise ValueError(
                f"{type(core).__name__} has refit=False, so it holds no model. Use "
                "refit=True, or make_pool(search) for its best candidates."
            )
        else:
            return found
        found.layers.append(core)


def thaw(model: Model) -> Model:
    """Return the model inside any ``FrozenEstimator``."""
    return thaw(model.estimator) if isinstance(model, FrozenEstimator) else model


def last_step(model: Model) -> Model:
    """Return the model inside any pipelines and freezing."""
    if isinstance(model, FrozenEstimator):
        return last_step(model.estimator)
    return last_step(model.steps[-1][1]) if isinstance(model, Pipeline) else model


def with_last_step(model: Model, last: Model) -> Model:
    """Return the same pipelines, unfrozen, around another `last_step`."""
    if isinstance(model, FrozenEstimator):
        return with_last_step(model.estimator, last)
    if not isinstance(model, Pipeline):
        return last
    *steps, (name, end) = model.steps
    pipeline = copy.copy(model)
    pipeline.steps = [*steps, (name, with_last_step(end, last))]
    return pipeline


def is_search(model: Model) -> bool:
    """Tell whether a model is a parameter search, of any library."""
    lookalikes = TunedThresholdClassifierCV, FrozenEstimator
    if isinstance(model, lookalikes) or is_native(model):
        return False
    is_tuned = hasattr(model, "estimator_") and not hasattr(model, "best_estimator_")
    return not is_tuned and all(
        hasattr(model, name) for name in ("estimator", "refit", "cv", "scoring")
    )


def is_list(pool: Model) -> bool:
    """Tell whether a pool is given member by member, in a list or a dict."""
    return isinstance(pool, list | tuple | np.ndarray | Mapping)


def as_list(pool: Model) -> list[Model]:
    """Return the entries of a list, or those of a dict as ``(name, model)`` pairs."""
    if isinstance(pool, Mapping):
        return [(str(name), model) for name, model in pool.items()]
    return list(pool)


def is_named(entry: Model) -> bool:
    """Tell whether a list entry is a ``(name, classifier)`` pair."""
    return (
        isinstance(entry, list | tuple)
        and len(entry) == 2
        and isinstance(entry[0], str)
    )


def is_dropped(model: Model) -> bool:
    """Tell whether an entry is the placeholder "drop"."""
    return isinstance(model, str) and model == "drop"


def models_of(pool: Model) -> list[Model]:
    """Return the models that a pool argument holds, without checking them."""
    if not is_list(pool):
        return [] if pool is None or isinstance(pool, str) else [pool]
    models = (entry[1] if is_named(entry) else entry for entry in as_list(pool))
    return [model for model in models if not isinstance(model, str)]


def replace_models(pool: Model, exchange: Callable[[Model], Model]) -> Model:
    """Return a pool argument of the same form, with another object for each model."""
    if isinstance(pool, Mapping):
        return {name: replace_models(pool[name], exchange) for name in pool}
    if is_list(pool):
        entries = [replace_models(entry, exchange) for entry in pool]
        return tuple(entries) if isinstance(pool, tuple) else entries
    return pool if isinstance(pool, str) else exchange(pool)


def may_have(model: Model, method: str) -> bool:
    """Tell whether a model has a method, or is a stack that shows it once fitted."""
    core = unwrap(model).core
    if hasattr(model, method) or is_onnx(core):
        return True
    return getattr(core, "final_estimator", False) is None


def entries_of(pool: Model) -> Entries:
    """Check a list of members, name the unnamed, and leave out the dropped."""
    entries = []
    for position, entry in enumerate(as_list(pool)):
        name, model = entry if is_named(entry) else (None, entry)
        if is_dropped(model):
            continue
        kind = type(unwrap(model).core).__name__
        name = name or f"{kind.lower()}_{position}"
        if isinstance(model, type) or not may_have(model, "predict"):
            raise TypeError(
                f"Member {name!r} is {model!r}, not a classifier instance or a "
                "regressor instance. Every member needs a predict method."
            )
        entries.append((name, model))
    if not entries:
        raise ValueError("The pool is empty. Pass at least one model.")
    names = [name for name, _ in entries]
    if len(set(names)) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        raise ValueError(
            f"Members must have distinct names, but {show(repeated)} repeat."
        )
    return entries


def declared_task(model: Model) -> Task | None:
    """Return the task that a model says it is for, if it says."""
    if is_native(model):  # Only its adapter can tell.
        return None
    if (tags := tags_of(model)) is not None:
        for task in CLASSIFICATION, REGRESSION:
            if tags.estimator_type == task.estimator_type:
                return task
    has_classes = hasattr(model, "predict_proba") or hasattr(model, "classes_")
    return CLASSIFICATION if has_classes else None


def check_task(pool: Model, task: Task) -> None:
    """Refuse a classifier in a regression pool, or the reverse."""
    other = "Regressor" if task.has_classes else "Classifier"
    remedy = f", or use DiversityPruning{other}"
    for name, model in entries_of(pool) if is_list(pool) else [(None, pool)]:
        who = "The pool" if name is None else f"Member {name!r}"
        kind = type(core := unwrap(model).core).__name__
        refuse_other_task(who, kind, declared_task(core), task, remedy)


def refuse_other_task(
    who: str, kind: str, found: Task | None, task: Task, remedy: str = ""
) -> None:
    """Refuse a model that is for another task."""
    if found is not None and found != task:
        raise ValueError(
            f"{who} is a {found.estimator_type} ({kind}), but this is {task.name}. "
            f"Pass only {task.estimator_type}s{remedy}."
        )


def check_ensemble(model: Model) -> None:
    """Refuse a whole pool whose parts do not vote."""
    core = unwrap(model).core
    if is_cv_booster(last_step(model)):
        return
    stacked = core.estimators if isinstance(core, ensemble.StackingClassifier) else []
    if [name for name, _ in stacked] == [SHRUNK_TREES]:
        raise ValueError(
            "This export has no voting members to choose from: the leaves of its "
            "shrunk trees are scores that were fitted together. Prune the original "
            "forest, or put the export in a list with other models."
        )
    if isinstance(core, (*GROWN, *LISTED)):
        return
    kind = type(core).__name__
    if not may_have(core, "predict") or isinstance(core, type):
        raise TypeError(
            f"pool must be an ensemble, or a list or dict of models, but is {core!r}."
        )
    shrunk = f"Shrunk{(declared_task(core) or CLASSIFICATION).estimator_type.title()}"
    inner = unwrap(getattr(core, "estimator", getattr(core, "regressor", None))).core
    if isinstance(inner, (*GROWN, *LISTED)) and not _is_boosted(core):
        raise ValueError(
            f"{kind} has no voting members to choose from: it changes the answers of "
            f"its {type(inner).__name__} after the vote. Prune that ensemble instead, "
            f"and wrap the pruning estimator in {kind}. Or pass it as it is to "
            f"{shrunk}, which makes a small model of any estimator."
        )
    raise ValueError(
        f"{kind} has no voting members to choose from: {_why_no_members(core)}. Put it "
        "in a list with other models, or list variants of it with make_pool(estimator, "
        f"param_grid). To make this one model small, pass it to {shrunk}."
    )


def _is_boosted(model: Model) -> bool:
    is_own = comes_from(model, "sklearn") and "Boost" in type(model).__name__
    return is_own or comes_from(model, "lightgbm", "xgboost", "catboost")


def _why_no_members(model: Model) -> str:
    if isinstance(model, ensemble.AdaBoostRegressor):
        return "it predicts their weighted median, which no weighted mean reproduces"
    if _is_boosted(model):
        given = params_of(model)
        kinds = {given.get(name) for name in ("boosting_type", "boosting", "booster")}
        if kinds & {"rf", "random_forest"} or type(model).__name__.startswith("XGBRF"):
            return "its library keeps the forest's trees in one model, and not apart"
        if "gblinear" in kinds:
            return "it is one linear model"
        return (
            "its trees are corrections that add up to one score, and mean nothing alone"
        )
    if hasattr(model, "n_estimators") or hasattr(model, "estimators"):
        return (
            "only scikit-learn's forests, bagging, AdaBoost, voting and stacking "
            "ensembles can be taken apart"
        )
    return "it is a single voter"


def is_fitted(model: Model) -> bool:
    """Tell whether a model can predict. An object that cannot be fitted can."""
    if isinstance(model, type):
        return False
    return _says_fitted(model) or _answers_through_fitted_parts(model)


def _says_fitted(model: Model) -> bool:
    if not hasattr(model, "fit") or is_cv_booster(model):
        return True
    # scikit-learn's own check fails on a wrapper of anything but an estimator.
    if isinstance(model, FrozenEstimator):
        return _says_fitted(model.estimator)
    if isinstance(model, Pipeline):
        steps = [step for step in models_of(model.steps) if step is not None]
        return not steps or _says_fitted(steps[-1])
    if comes_from(model, "catboost"):
        return bool(model.is_fitted())
    if not hasattr(model, "__sklearn_tags__"):
        return any(key.endswith("_") for key in getattr(model, "__dict__", ()))
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def _answers_through_fitted_parts(wrapper: Model) -> bool:
    """Tell whether a wrapper works without ``fit``, as a fixed threshold does."""
    held = _held_models(wrapper)
    if not held or not all(map(is_fitted, held)):
        return False
    if hasattr(wrapper, "classes_") and not isinstance(wrapper, Pipeline):
        return True
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        wrapper.predict(np.zeros((1, held[0].n_features_in_)))
        return True
    return False


def _held_models(wrapper: Model) -> list[Model]:
    given = inspect.signature(type(wrapper).__init__).parameters
    values = (getattr(wrapper, name, None) for name in given if name != "self")
    return [
        model
        for value in values
        for model in models_of(value if isinstance(value, list | tuple) else [value])
        if hasattr(model, "predict") and not isinstance(model, type)
    ]


def stays_as_it_is(model: Model, prefit: bool | str) -> bool:
    """Tell whether a model is taken for fitted under a value of ``prefit``."""
    if prefit is False or model is None:
        return False
    # A user's own class may leave no sign of its training, so their word counts.
    has_test = hasattr(model, "__sklearn_is_fitted__") or isinstance(model, type)
    return (prefit is True and not is_stock(model) and not has_test) or is_fitted(model)


def _wraps_frozen(model: Model) -> bool:
    """Tell whether an unfitted wrapper answers the same after it is cloned and fit."""
    has_frozen = any(isinstance(part, FrozenEstimator) for part in parts_of(model))
    return has_frozen and not _says_fitted(model)


def is_kept(pool: Model, prefit: bool | str) -> bool:
    """Tell whether a pool is used as it is, and refuse a half-fitted one."""
    if prefit is False:
        return False
    named = entries_of(pool) if is_list(pool) else [("pool", pool)]
    unfitted = [name for name, model in named if not stays_as_it_is(model, prefit)]
    if unfitted and prefit is True:
        raise NotFittedError(
            f"prefit=True needs a fitted pool, but {show(unfitted)} is not fitted. Fit "
            "it first. In a parameter grid, wrap it in FrozenEstimator, or clone "
            "unfits it."
        )
    if unfitted and not all(n in unfitted or _wraps_frozen(m) for n, m in named):
        raise ValueError(
            f"The pool mixes fitted and unfitted members: {show(unfitted)} are not "
            "fitted. Fit them too, or pass prefit=False to train every member afresh."
        )
    return not unfitted


def is_pairwise(model: Model) -> bool:
    """Tell whether a model is trained on one column per training row."""
    if isinstance(model, FrozenEstimator | type) or is_native(model):
        return False
    if isinstance(model, Pipeline):
        return any(map(is_pairwise, models_of(model.steps)[:1]))
    if isinstance(model, LISTED):
        return any(map(is_pairwise, models_of(model.estimators)))
    if (tags := tags_of(model)) is not None and tags.input_tags.pairwise:
        return True
    # Not every wrapper passes the tag on.
    inner = getattr(model, "estimator", getattr(model, "regressor", None))
    return inner is not None and is_pairwise(inner)


def cut_columns(model: Model, data: Dataset) -> tuple[tuple[Model, ...], Data]:
    """Return the steps that a model trained on some rows needs, and X after them."""
    if data.positions is None or not is_pairwise(model):
        return (), data.X
    keep = [("training_rows", "passthrough", data.positions.tolist())]
    step = ColumnTransformer(keep, sparse_threshold=1, verbose_feature_names_out=False)
    return (step,), step.fit_transform(data.X)


def check_square(pool: Model, data: Dataset) -> None:
    """Refuse to train on distances whose columns cannot be matched with rows."""
    if data.positions is None and any(map(is_pairwise, models_of(pool))):
        shape = np.shape(data.X)
        if shape != (len(data.y),) * 2:
            raise ValueError(
                "The pool takes precomputed distances or kernels, so training it needs "
                f"one column of X for each row, but X has shape {shape}."
            )
