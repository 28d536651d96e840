"""The design of a comparison: its data sets and splits, its methods and its metrics."""

from collections.abc import Mapping, Sequence
from collections.abc import Set as AbstractSet
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import get_scorer
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv
from sklearn.utils.multiclass import type_of_target

from .._core.models.inputs import Dataset, as_rows, check_lengths
from .._core.models.structure import (
    GROWN,
    check_square,
    check_task,
    declared_task,
    is_list,
    models_of,
    unwrap,
)
from .._core.predictions.tasks import CLASSIFICATION, REGRESSION, Task
from .._core.utils.checks import check_option, is_count, show
from .._core.utils.typing import Array, Data, Folds, Model, Params, Scoring
from .._prune.out_of_sample.train import SeededPool, is_frozen
from .._prune.selection.plan import BLEND, Plan, make_plan
from .._scoring.paired import scoring_name
from .._validation.leaks.evidence import training_evidence
from .._validation.tolerance import Tolerance
from ..criteria import Scorer
from ..criteria._registry import CriterionLike, describe, tasks_of
from ..exceptions import LeakageWarning
from .records import Record, label_of


@dataclass(eq=False)
class NamedDataset:
    """One data set, with its pool."""

    name: str
    data: Dataset
    pool: Model

    def check_models(self, baselines: Mapping[str, Model], is_fresh: bool) -> None:
        """Refuse a pool or a baseline of the other task, or one that saw these rows.

        `is_fresh` is the user's word that none did.
        """
        owners = {"the pool": self.pool}
        owners |= {f"the baseline {n!r}": [(n, m)] for n, m in baselines.items()}
        for owner, models in owners.items():
            check_task(models, self.data.task)
            if not all_frozen(models):
                check_square(models, self.data)
            if is_fresh:
                continue
            if found := training_evidence(as_used(models, self.data.task), self.data):
                raise LeakageWarning(
                    f"A frozen part of {owner} was trained on {self.name!r} ({found}), "
                    "so no split of those rows is a fair test. Pass rows that it never "
                    "saw, or unfreeze it so that each split trains it anew. "
                    "selection_cv='fresh' declares that it never saw these rows."
                )


@dataclass(eq=False)
class Split:
    """The training and test rows of one split of a data set."""

    source: NamedDataset
    number: int
    train: Array
    test: Array
    seed: int


def read_sources(
    X: Data, y: ArrayLike | None, groups: ArrayLike | None, pool: Model
) -> list[NamedDataset]:
    """Check one data set or a dict of them, and give each its pool."""
    given = _named_data(X, y, groups)
    pools = _pools_by_name(pool, list(given)) if y is None else {"data": pool}
    task = _task_of(pools, [parts[1] for parts in given.values()])
    return [
        NamedDataset(name, _checked(task, *parts), pools[name])
        for name, parts in given.items()
    ]


def all_frozen(pool: Model) -> bool:
    """Tell whether a pool is used as it is, because no part of it can be trained."""
    models = models_of(pool)
    return bool(models) and all(map(is_frozen, models))


def can_grow(pool: Model) -> bool:
    """Tell whether a smaller ensemble of the same kind can be trained."""
    if pool is None:
        return True
    is_whole = not (is_list(pool) or all_frozen(pool))
    return is_whole and isinstance(unwrap(pool).core, GROWN)


def as_used(pool: Model, task: Task, seed: int = 0) -> Model:
    """Return a pool's frozen models as they are, and seeded copies of the others."""
    if all_frozen(pool):
        return pool
    return SeededPool(pool, seed, task, keep_frozen=True).pool


def _named_data(
    X: Data, y: ArrayLike | None, groups: ArrayLike | None
) -> dict[str, tuple[Data, ...]]:
    is_many = isinstance(X, Mapping)
    given: Data = X if is_many else {"data": (X, y, groups)}
    if is_many != (y is None) or (is_many and groups is not None) or not given:
        raise ValueError("Pass either X and y, or one dict of the form {name: (X, y)}.")
    for name, parts in given.items():
        if not isinstance(parts, list | tuple) or len(parts) not in (2, 3):
            raise ValueError(
                f"The data set {name!r} must be (X, y) or (X, y, groups). "
                "scikit-learn's loaders return that with return_X_y=True."
            )
    named = {str(name): tuple(parts) for name, parts in given.items()}
    if len(named) < len(given):
        raise ValueError("Two data sets have names that print the same. Rename one.")
    return named


def _pools_by_name(pool: Model, names: list[str]) -> dict[str, Model]:
    """Return each data set's pool. A dict with other keys names one pool's members."""
    given = {str(k): v for k, v in pool.items()} if isinstance(pool, Mapping) else {}
    if not set(names) & set(given):
        return dict.fromkeys(names, pool)
    if missing := [name for name in names if name not in given]:
        raise ValueError(
            f"pool has an entry for some data sets, but none for {show(missing)}."
        )
    return {name: given[name] for name in names}


def _task_of(pools: Mapping[str, Model], targets: list[Data]) -> Task:
    """Return the task that the pools declare, or else the one that the targets suit."""
    for pool in pools.values():
        for model in models_of(pool):
            if task := declared_task(unwrap(model).core):
                return task
    if any(type_of_target(y) == "continuous" for y in targets):
        return REGRESSION
    if any(map(_may_be_amounts, targets)):
        raise ValueError(
            "y holds many different whole numbers, which may be classes or amounts. "
            "Say which with pool=RandomForestClassifier() or RandomForestRegressor()."
        )
    return CLASSIFICATION


def _may_be_amounts(y: Data) -> bool:
    """Tell whether y has many different numbers, of which some occur only once."""
    if np.asarray(y).dtype.kind not in "iuf":
        return False
    counts = np.unique(y, return_counts=True)[1]
    return len(counts) > 20 and counts.min() == 1


def _checked(
    task: Task, X: Data, y: ArrayLike, groups: ArrayLike | None = None
) -> Dataset:
    X, y = as_rows(X), task.clean(y)
    check_lengths(X, y)
    if groups is not None and np.shape(groups) != (len(y),):
        raise ValueError(
            f"groups has shape {np.shape(groups)}, but there are {len(y)} rows. Pass "
            "one group per row."
        )
    return Dataset(task, X, y, groups=None if groups is None else np.asarray(groups))


def make_splits(source: NamedDataset, cv: Folds, seed: int) -> list[Split]:
    """Split a data set, and refuse test rows that are not apart from training."""
    data = source.data
    target = data.task.strata(data.y)
    if is_count(cv):
        kind = StratifiedKFold if data.groups is None else StratifiedGroupKFold
        cv = kind(cv, shuffle=True, random_state=seed)
    elif data.task == REGRESSION:
        target = data.y
    everyone = np.arange(len(target))
    found = check_cv(cv).split(data.X, target, data.groups)
    splits = [(everyone[train], everyone[test]) for train, test in found]
    if not splits or any(np.isin(test, train).any() for train, test in splits):
        raise ValueError(
            "cv must give at least one split, with no test row in training."
        )
    groups = data.groups
    if groups is not None and any(
        not set(groups[train]).isdisjoint(groups[test]) for train, test in splits
    ):
        raise ValueError(
            "cv puts rows of one group into both training and test, which would "
            "flatter every score. Pass a number of folds or a splitter such as "
            "GroupKFold, or leave out groups."
        )
    # Seeds go in steps of two, since the fresh ensemble takes the neighbouring one.
    return [
        Split(source, number, train, test, (seed + 2 * number) % 2**31)
        for number, (train, test) in enumerate(splits)
    ]


WHOLE = "whole pool"
SINGLE = "best single"
RANDOM = "random subset"
FRESH = "fresh ensemble"
BUILTIN_BASELINES = (WHOLE, SINGLE, RANDOM, FRESH)
_OPTIONS = ("criterion", "search", "replace", "voting", "weights", "max_nodes")
_DEFAULT_CRITERIA = {
    CLASSIFICATION: ("brier", "accuracy", "min_margin", "double_fault", "disagreement"),
    REGRESSION: ("squared_error", "absolute_error", "residual_correlation"),
}

Size = float | str | Tolerance | list[Tolerance]
Metrics = Scoring | Sequence[Scoring] | AbstractSet[str] | Mapping[str, Scoring]
Entry = CriterionLike | Params
Criteria = Entry | Sequence[Entry] | Mapping[str, Entry]


@dataclass(frozen=True)
class Method:
    """One column of the result. With no plan and no model, a built-in baseline."""

    name: str
    size: float | str | None = None
    """The ``n_estimators`` that was asked for, as JSON can hold it."""
    plan: Plan | None = None
    model: Model = None

    @property
    def identity(self) -> Record:
        """The fields that tell its records from those of other methods."""
        return {"method": self.name, "n_estimators": self.size}


def pruning_methods(
    criteria: Criteria | None,
    n_estimators: Size | Sequence[Size],
    voting: str,
    task: Task,
) -> list[Method]:
    """Pair every criterion with every size, unless it brings a size of its own."""
    criteria = _DEFAULT_CRITERIA[task] if criteria is None else criteria
    shared_sizes, methods = _sizes(n_estimators), []
    for name, options in _labelled(criteria, task).items():
        own = options.get("n_estimators")
        for size in shared_sizes if own is None else _sizes(own):
            settings = {"voting": voting, **options, "n_estimators": size}
            plan = make_plan(**settings, task=task)
            stored = repr(size) if isinstance(size, Tolerance | list) else size
            methods.append(Method(name, stored, plan))
    return methods


def with_baselines(
    pruning: list[Method],
    builtin: bool | Sequence[str],
    baselines: Mapping[str, Model] | None,
    pools_grow: bool,
) -> list[Method]:
    """Return all methods, with those that match a size after those that find it."""
    names = _builtin_names(builtin, pools_grow)
    # By repr, because the count 1 equals the fraction 1.0.
    sizes = {repr(method.size): method.size for method in pruning}.values()
    methods = [
        *(Method(name) for name in (WHOLE, SINGLE) if name in names),
        *pruning,
        *(Method(n, size) for n in (RANDOM, FRESH) if n in names for size in sizes),
        *_own_baselines({} if baselines is None else baselines),
    ]
    labels = [label_of(method.identity) for method in methods]
    repeated = {label for label in labels if labels.count(label) > 1}
    repeated |= {method.name for method in pruning if method.name in names}
    if repeated:
        raise ValueError(
            f"Two methods have the same name: {show(sorted(repeated))}. A criterion or "
            "an estimator must not be labelled like a baseline."
        )
    return methods


def named_metrics(scoring: Metrics | None, task: Task) -> dict[str, Scoring]:
    """Return each metric under its name, and refuse one that the task cannot have."""
    usual = "accuracy" if task.has_classes else "r2"
    scoring = usual if scoring is None else scoring
    if isinstance(scoring, Mapping):
        pairs = [(str(name), metric) for name, metric in scoring.items()]
    else:
        listed: Model = sorted(scoring) if isinstance(scoring, AbstractSet) else scoring
        listed = listed if isinstance(listed, list | tuple) else [listed]
        pairs = [(scoring_name(metric), metric) for metric in listed]
    if not pairs or len(dict(pairs)) < len(pairs):
        raise ValueError(
            "scoring must hold at least one metric, each with a name of its own. Pass "
            "a dict to name them."
        )
    for name, metric in pairs:
        if not callable(get_scorer(metric)):
            raise ValueError(f"scoring must be a scorer or its name, not {metric!r}.")
        if task not in tasks_of(Scorer(metric)):
            raise ValueError(
                f"scoring={name!r} is not for {task.name}. Use {usual!r} or another "
                f"{task.name} scorer."
            )
    return dict(pairs)


def _sizes(n_estimators: Size | Sequence[Size]) -> list[Size]:
    """List the sizes to try. An inner list is one size: tolerances that all hold."""
    listed: Model = n_estimators
    if not isinstance(listed, list | tuple):
        listed = np.atleast_1d(np.asarray(listed, dtype=object))
    sizes: list[Size] = [
        list(size) if isinstance(size, list | tuple) else np.asarray(size).item()
        for size in listed
    ]
    if not sizes:
        raise ValueError("n_estimators must be a size or a list of sizes, not empty.")
    return list({repr(size): size for size in sizes}.values())


def _labelled(criteria: Criteria, task: Task) -> dict[str, Params]:
    if isinstance(criteria, Mapping):
        pairs = [(str(label), _options(entry)) for label, entry in criteria.items()]
    else:
        entries: Model = criteria if isinstance(criteria, list | tuple) else [criteria]
        pairs = [(_label(options, task), options) for options in map(_options, entries)]
    if not pairs:
        raise ValueError("criteria must hold at least one criterion.")
    if len(dict(pairs)) < len(pairs):
        raise ValueError("Two criteria have the same name. Pass a dict to label them.")
    return dict(pairs)


def _options(entry: Entry) -> Params:
    if not isinstance(entry, Mapping):
        return {"criterion": entry}
    if unknown := set(entry) - {*_OPTIONS, "n_estimators"}:
        raise ValueError(
            f"A method may set {', '.join(_OPTIONS)} and n_estimators, but one sets "
            f"{show(unknown)}."
        )
    return dict(entry)


def _label(options: Params, task: Task) -> str:
    if "n_estimators" in options:
        raise ValueError(
            "Pass sizes in n_estimators, or label the method that has a size of its "
            "own: criteria={label: options}."
        )
    name = describe(make_plan(**options, task=task).criterion)
    if isinstance(weights := options.get("weights"), str) and weights == BLEND:
        name += ", blended"
    max_nodes = options.get("max_nodes")
    return name if max_nodes is None else f"{name}, max_nodes={max_nodes}"


def _builtin_names(builtin: bool | Sequence[str], pools_grow: bool) -> list[str]:
    if isinstance(builtin, bool | np.bool_):
        return [n for n in BUILTIN_BASELINES if builtin and (pools_grow or n != FRESH)]
    names = [builtin] if isinstance(builtin, str) else list(builtin)
    for name in names:
        check_option("built-in baseline", name, BUILTIN_BASELINES)
    if FRESH in names and not pools_grow:
        raise ValueError(
            f"The baseline {FRESH!r} needs every pool to be a forest, bagging or "
            "boosting that is not frozen. Leave it out of builtin_baselines."
        )
    return names


def _own_baselines(baselines: Mapping[str, Model]) -> list[Method]:
    if not isinstance(baselines, Mapping):
        raise ValueError(
            "baselines must be a dict of the form {name: estimator}. To choose among "
            "the built-in ones, use builtin_baselines."
        )
    for name, model in baselines.items():
        if isinstance(model, type) or not hasattr(model, "predict"):
            raise ValueError(
                f"The baseline {name!r} is {model!r}. Pass an instance of an estimator."
            )
    return [Method(str(name), model=model) for name, model in baselines.items()]
