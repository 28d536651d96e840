"""Train copies of an unfitted pool. The user's own objects are never fitted."""

import copy
from dataclasses import dataclass, field

import numpy as np
from sklearn import ensemble
from sklearn.base import clone
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline

from .._predictions.tasks import CLASSIFICATION, Task
from .._utils.parallel import Progress, retrying, run_tasks
from .._utils.typing import Array, Data, Model, Params
from .adapters import Member, blaming
from .inputs import Dataset, count_rows, take_rows
from .member import MemberWrapper
from .routing import Routed, fit_model, named_models, weight_keyword
from .structure import (
    FORESTS,
    LISTED,
    VOTING,
    Entries,
    check_ensemble,
    declared_task,
    default_pool,
    entries_of,
    is_fitted,
    is_list,
    unwrap,
)
from .unpack import Pool, as_member, lacking_proba, pool_of, unpack


def parameters_named(model: Model, name: str) -> Params:
    """Return a parameter wherever it occurs in a model, by its nested key."""
    params = model.get_params() if hasattr(model, "get_params") else {}
    return {
        key: params[key] for key in sorted(params) if key.rpartition("__")[2] == name
    }


class SeededPool:
    """An unfitted copy of a pool, in which every unset ``random_state`` is seeded."""

    def __init__(self, pool: Model, seed: int, task: Task = CLASSIFICATION) -> None:
        self._rng, self.was_seeded = np.random.RandomState(seed), False
        self.pool: Model
        if is_list(pool):
            self.pool = [
                (name, self._copy(name, model)) for name, model in entries_of(pool)
            ]
        else:
            pool = default_pool(task) if pool is None else pool
            check_ensemble(pool)
            core = unwrap(pool).core
            if getattr(core, "cv", None) == "prefit" and not is_fitted(core):
                raise ValueError(
                    "This stack holds fitted members (cv='prefit'), which training it "
                    "would replace. Pass its estimators as the pool, or fit it first."
                )
            self.pool = self._copy("pool", pool)
        self.inner = None if is_list(pool) else unwrap(self.pool)

    @property
    def entries(self) -> Entries | None:
        """The members, if they are the same models in every fit."""
        if self.inner is None:
            return list(self.pool)
        if isinstance(self.inner.core, LISTED) and not self.inner.searched:
            return entries_of(self.inner.core.estimators)
        return None

    @property
    def size(self) -> int | None:
        """The number of members, where it is known before training."""
        if self.entries is not None:
            return len(self.entries)
        assert self.inner is not None
        may_stop_early = isinstance(self.inner.core, ensemble.AdaBoostClassifier)
        return (
            None
            if self.inner.searched or may_stop_early
            else self.inner.core.n_estimators
        )

    @property
    def lacks_proba(self) -> str | None:
        """Why the pool will not be able to vote softly, as far as is known."""
        entries = self.entries or []
        if self.inner and getattr(self.inner.core, "estimator", None) is not None:
            entries = (
                []
                if self.inner.searched
                else [("estimator", self.inner.core.estimator)]
            )
        return lacking_proba(
            [n for n, model in entries if not hasattr(model, "predict_proba")]
        )

    def _copy(self, name: str, model: Model) -> Model:
        if isinstance(model, MemberWrapper) or not hasattr(model, "fit"):
            raise ValueError(f"Member {name!r} cannot be trained. Use prefit='auto'.")
        model = clone(_for_training(model), safe=False)
        for key, value in parameters_named(model, "random_state").items():
            seed = self._rng.randint(np.iinfo(np.int32).max)
            if value is None:
                model.set_params(**{key: seed})
                self.was_seeded = True
        return model


def _for_training(model: Model) -> Model:
    """Thaw a frozen model, in place of which ``clone`` would return the original."""
    if isinstance(model, FrozenEstimator):
        return _for_training(model.estimator)
    if isinstance(model, Pipeline):
        *steps, (name, last) = model.steps
        model = copy.copy(model)
        model.steps = [*steps, (name, _for_training(last))]
    return model


@dataclass
class Trainer:
    """Fits a template on any rows of one data set."""

    template: SeededPool
    data: Dataset
    routed: Routed = field(default_factory=dict)
    n_jobs: int | None = None
    verbose: int = 0

    def __post_init__(self) -> None:
        self.classes = self.data.task.classes_in(self.data.y)
        if len(self.classes) == 1:
            raise ValueError(
                f"y has only one class, in {len(self.data.y)} sample(s). Training a "
                "pool needs at least two classes."
            )
        self.params, weight = {}, self.data.sample_weight
        for name, model in named_models(self.template.pool):
            self.params[name] = dict(self.routed.get(name, {}))
            if weight is not None and (keyword := weight_keyword(name, model)):
                self.params[name][keyword] = weight

    def fit(self, rows: Array | None = None, only: Array | None = None) -> Pool:
        """Train on some rows. `only` picks members, if the template has `entries`."""
        X, y = take_rows(self.data.X, rows), take_rows(self.data.y, rows)
        params = {
            name: {key: self._rows_of(value, rows) for key, value in values.items()}
            for name, values in self.params.items()
        }
        entries = self.template.entries
        if entries is not None and only is not None:
            entries = [entries[position] for position in np.sort(only)]
        if self.template.inner is not None:
            pool = unpack(
                retrying(lambda: self._fit_ensemble(X, y, params["pool"], entries))
            )
            return pool.with_classes(self.classes)
        assert entries is not None
        tasks = [(name, model, X, y, params[name]) for name, model in entries]
        progress, members = Progress("training", len(tasks), self.verbose), []
        for member in run_tasks(_fit_member, tasks, self.n_jobs):
            members.append(member)
            progress.advance()
        return pool_of(members, y, self.data.task).with_classes(self.classes)

    def _rows_of(self, value: Data, rows: Array | None) -> Data:
        has_rows = isinstance(value, list) or len(getattr(value, "shape", ())) > 0
        return (
            take_rows(value, rows)
            if has_rows and count_rows(value) == len(self.data.y)
            else value
        )

    def _fit_ensemble(
        self, X: Data, y: Array, params: Params, entries: Entries | None
    ) -> Model:
        model = clone(self.template.pool)
        if entries is not None:
            model = _with_core(model, _voting_over(unwrap(model).core, dict(entries)))
        core = unwrap(model).core
        if self.n_jobs is not None and getattr(core, "n_jobs", 0) is None:
            core.n_jobs = self.n_jobs
        with blaming(f"Training the pool ({type(core).__name__})"):
            grows = type(model) in FORESTS and not (
                getattr(model, "class_weight", None) or model.oob_score
            )
            if self.verbose and grows:
                return _grow_in_stages(model, X, y, params)
            progress = Progress("training", 1, self.verbose)
            fit_model(model, X, y, params)
            progress.advance()
        return model


def _voting_over(core: Model, kept: Params) -> Model:
    """Train only some members, and never a stack's final estimator."""
    members = [(name, m if name in kept else "drop") for name, m in core.estimators]
    if isinstance(core, VOTING):
        return core.set_params(estimators=members)
    if isinstance(core, ensemble.StackingRegressor):
        return ensemble.VotingRegressor(members, n_jobs=core.n_jobs)
    return ensemble.VotingClassifier(members, voting="soft", n_jobs=core.n_jobs)


def _with_core(model: Model, core: Model) -> Model:
    if not isinstance(model, Pipeline):
        return core
    name, last = model.steps[-1]
    model.steps[-1] = name, _with_core(last, core)
    return model


def _grow_in_stages(forest: Model, X: Data, y: Array, params: Params) -> Model:
    """Grow the same trees as one ``fit`` would, reporting between stages."""
    total, grown = forest.n_estimators, 0
    progress = Progress("training", total, verbose=1)
    for size in np.unique(np.linspace(0, total, 11).astype(int))[1:].tolist():
        forest.set_params(n_estimators=size, warm_start=True).fit(X, y, **params)
        progress.advance(size - grown)
        grown = size
    return forest


def _fit_member(name: str, model: Model, X: Data, y: Array, params: Params) -> Member:
    model, labels = clone(model, safe=False), None
    parts = [
        model,
        *(model.get_params().values() if hasattr(model, "get_params") else ()),
    ]
    is_xgboost = any(type(part).__module__.startswith("xgboost") for part in parts)
    if is_xgboost and declared_task(model) == CLASSIFICATION:
        labels, y = np.unique(y, return_inverse=True)  # It accepts only 0, 1, 2, ...
    with blaming(f"Member {name!r} ({type(model).__name__})"):
        fit_model(model, X, y, params)
    return as_member(name, model).changed(labels=labels)
