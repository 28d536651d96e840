"""What a pool argument is: its wrappers, its entries, and whether it is fitted."""

from contextlib import suppress
from dataclasses import dataclass, field

import numpy as np
from sklearn import ensemble
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags
from sklearn.utils.validation import check_is_fitted

from .._predictions.tasks import CLASSIFICATION, REGRESSION, Task
from .._utils.checks import show
from .._utils.typing import Model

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
"""The name of the voter, of negligible weight, that settles the ties of an export."""
SHRUNK_TREES = "shrunk_trees"
"""The name of the forest inside the export of a shrunk classifier."""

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
        elif all(
            hasattr(core, name) for name in ("estimator", "refit", "cv", "scoring")
        ):
            if not core.refit:
                raise ValueError(
                    f"{type(core).__name__} has refit=False, so it holds no model. Use "
                    "refit=True, or make_pool(estimator, param_grid) for its "
                    "candidates."
                )
            if not hasattr(core, "best_estimator_") and hasattr(core, "estimator_"):
                return found  # Tuned, but not a parameter search.
            found.core = getattr(core, "best_estimator_", core.estimator)
            found.searched = True
        else:
            return found


def is_list(pool: Model) -> bool:
    """Tell whether a pool is given as a list of members."""
    return isinstance(pool, list | tuple | np.ndarray)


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
    models = (entry[1] if is_named(entry) else entry for entry in pool)
    return [model for model in models if not isinstance(model, str)]


def entries_of(pool: Model) -> Entries:
    """Check a list of members, name the unnamed, and leave out the dropped."""
    entries = []
    for position, entry in enumerate(pool):
        name, model = entry if is_named(entry) else (None, entry)
        if is_dropped(model):
            continue
        kind = type(unwrap(model).core).__name__
        name = name or f"{kind.lower()}_{position}"
        if isinstance(model, type) or not hasattr(model, "predict"):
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
    kind = None
    if hasattr(model, "__sklearn_tags__") and not isinstance(model, type):
        with suppress(AttributeError):  # Raised by a wrapper around a tagless model.
            kind = get_tags(model).estimator_type
    for task in CLASSIFICATION, REGRESSION:
        if kind == task.estimator_type:
            return task
    has_classes = hasattr(model, "predict_proba") or hasattr(model, "classes_")
    return CLASSIFICATION if has_classes else None


def check_task(pool: Model, task: Task) -> None:
    """Refuse a classifier in a regression pool, or the reverse."""
    named = entries_of(pool) if is_list(pool) else [(None, pool)]
    for name, model in named:
        found = declared_task(unwrap(model).core)
        if found is not None and found != task:
            culprit = "The pool" if name is None else f"Member {name!r}"
            raise ValueError(
                f"{culprit} is a {found.estimator_type} "
                f"({type(unwrap(model).core).__name__}), but this is {task.name}. Pass "
                f"only {task.estimator_type}s, or use "
                f"DiversityPruning{found.estimator_type.title()}."
            )


def check_ensemble(model: Model) -> None:
    """Refuse a whole pool whose parts do not vote."""
    core = unwrap(model).core
    if isinstance(core, (*GROWN, *LISTED)):
        return
    kind = type(core).__name__
    if not hasattr(core, "predict") or isinstance(core, type):
        raise TypeError(
            f"pool must be an ensemble or a list of models, but is {core!r}."
        )
    reason = "it is a single voter"
    if isinstance(core, ensemble.AdaBoostRegressor):
        reason = "it predicts their weighted median, which no weighted mean reproduces"
    elif any(word in kind for word in ("Boost", "XGB", "LGBM")):
        reason = (
            "its trees are corrections that add up to one score, and mean nothing alone"
        )
    raise ValueError(
        f"{kind} has no voting members to choose from: {reason}. Put it in a list with "
        "other models, or list variants of it with make_pool(estimator, param_grid)."
    )


def is_fitted(model: Model) -> bool:
    """Tell whether a model can predict. An object that cannot be fitted can."""
    if not hasattr(model, "fit"):
        return True
    if isinstance(model, type):
        return False
    if not hasattr(model, "__sklearn_tags__"):
        return any(key.endswith("_") for key in getattr(model, "__dict__", ()))
    try:
        check_is_fitted(model)
    except NotFittedError:
        return False
    return True


def is_kept(pool: Model, prefit: Model) -> bool:
    """Tell whether a pool is used as it is, and refuse a half-fitted one."""
    if prefit is False:
        return False
    named = entries_of(pool) if is_list(pool) else [("pool", pool)]
    unfitted = [name for name, model in named if model is None or not is_fitted(model)]
    if unfitted and prefit is True:
        raise NotFittedError(
            f"prefit=True needs a fitted pool, but {show(unfitted)} is not fitted. Fit "
            "it first. In a parameter grid, wrap it in FrozenEstimator, or clone "
            "unfits it."
        )
    if 0 < len(unfitted) < len(named):
        raise ValueError(
            f"The pool mixes fitted and unfitted members: {show(unfitted)} are not "
            "fitted. Fit them too, or pass prefit=False to train every member afresh."
        )
    return not unfitted
