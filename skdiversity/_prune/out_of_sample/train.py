"""Train copies of an unfitted pool. The user's own objects are never fitted."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property, partial

import joblib
import numpy as np
from sklearn import ensemble
from sklearn.pipeline import Pipeline

from ..._core.models.inputs import ColumnSelector, Dataset, transformed
from ..._core.models.member import Member, MemberWrapper, blaming
from ..._core.models.parts import comes_from, is_native, params_of, parts_of
from ..._core.models.structure import (
    FORESTS,
    LISTED,
    VOTING,
    Unwrapped,
    check_ensemble,
    check_square,
    cut_columns,
    declared_task,
    default_pool,
    entries_of,
    is_fitted,
    is_list,
    is_search,
    last_step,
    may_have,
    unwrap,
    with_last_step,
)
from ..._core.models.training import (
    Routed,
    Seeder,
    encode_eval_sets,
    fit_model,
    named_models,
    routed_for_rows,
    unfitted_copy,
    weight_keyword,
)
from ..._core.models.unpack import (
    Failures,
    Pool,
    as_member,
    attempt,
    lacking_proba,
    pool_of,
    unpack,
)
from ..._core.predictions.rules import VOTE_RULES, VoteRule
from ..._core.predictions.tasks import CLASSIFICATION, Task
from ..._core.utils.checks import is_fraction
from ..._core.utils.parallel import Progress, retrying, run_tasks
from ..._core.utils.typing import Array, Data, Folds, Model, Params
from ..._validation.splits import Split, make_splits
from ..pool.agreement import check_parent, overrides_answers
from ..selection.plan import Plan


@dataclass(frozen=True)
class OutOfSampleSettings:
    """How a pool is trained and asked. Most are parameters of the estimators."""

    prefit: bool | str = "auto"
    cv: Folds = "auto"
    seed: int = 0
    split_seed: int = 0
    is_seeded: bool = True
    """Whether the seed is the same in every fit."""
    on_error: str = "raise"
    memory: str | joblib.Memory | None = None
    n_jobs: int | None = None
    verbose: int = 0
    keep_frozen: bool = False
    """Whether frozen entries of a list stay as they are, on the caller's word."""
    voting: str = "auto"
    plan: Plan | None = None
    """The one plan that will read the predictions. Without it, they serve any."""

    def __post_init__(self) -> None:
        if isinstance(self.cv, Iterator):  # It would be used up by its first reader.
            object.__setattr__(self, "cv", list(self.cv))

    @property
    def cv_name(self) -> str | None:
        """The ``cv`` if it is a name, and None if it gives splits."""
        return self.cv if isinstance(self.cv, str) else None

    def rule(self, pool: Pool) -> VoteRule:
        """Return the rule by which a pool votes."""
        return VOTE_RULES.get(self.voting, pool.default_rule)


class SeededPool:
    """An unfitted copy of a pool, in which every random part has a seed.

    With `keep_frozen`, the entries of a list that are not trainable stay as they are.
    """

    def __init__(
        self, pool: Model, seed: int, task: Task, keep_frozen: bool = False
    ) -> None:
        self._seeder = Seeder(seed)
        self.inner: Unwrapped | None = None
        self.entries: dict[str, Model] = {}
        """The members, if they are the same models in every fit."""
        if is_list(pool):
            self.entries = {
                name: m if keep_frozen and is_frozen(m) else self._copy(name, m)
                for name, m in entries_of(pool)
            }
            self.pool: Model = list(self.entries.items())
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
            self.inner = unwrap(self.pool)
            if isinstance(self.inner.core, LISTED) and not self.inner.searched:
                self.entries = dict(entries_of(self.inner.core.estimators))
        self.was_seeded = self._seeder.was_needed

    @property
    def size(self) -> int | None:
        """The number of members, where it is known before training."""
        if self.inner is None or self.entries:
            return len(self.entries)
        may_stop_early = isinstance(self.inner.core, ensemble.AdaBoostClassifier)
        is_unknown = self.inner.searched or may_stop_early
        return None if is_unknown else self.inner.core.n_estimators

    @property
    def lacks_proba(self) -> str | None:
        """Why the pool will not be able to vote softly, as far as is known."""
        models, inner = self.entries, self.inner
        if inner and not (models or inner.searched or inner.core.estimator is None):
            models = {"estimator": inner.core.estimator}
        for model in models.values():
            if may_have(model, "predict_proba") or is_native(last_step(model)):
                return None
        return lacking_proba(list(models))

    @property
    def votes_hard(self) -> bool:
        """Whether the pool is an ensemble that counts its members' labels."""
        core = None if self.inner is None else self.inner.core
        is_boosted = isinstance(core, ensemble.AdaBoostClassifier)
        return is_boosted or getattr(core, "voting", None) == "hard"

    def _copy(self, name: str, model: Model) -> Model:
        if _cannot_be_trained(model):
            raise ValueError(f"Member {name!r} cannot be trained. Use prefit='auto'.")
        # In place of a frozen model, ``clone`` would return the original.
        thawed = with_last_step(model, last_step(model))
        return self._seeder.seed(unfitted_copy(thawed))


def is_frozen(model: Model) -> bool:
    """Tell whether a fitted model is one of which no copy may be trained."""
    return _cannot_be_trained(model) or unwrap(model).frozen


def _cannot_be_trained(model: Model) -> bool:
    is_fixed = isinstance(model, MemberWrapper) or is_native(last_step(model))
    return is_fixed or not hasattr(model, "fit")


def copies_of(given: Model, fitted: Pool, seed: int) -> SeededPool:
    """Return a template whose members will be like those of a fitted pool."""
    while is_search(search := last_step(given)):  # Its best candidate has the members.
        given = with_last_step(given, search.best_estimator_)
    template = SeededPool(given, seed, fitted.task)
    for member in fitted.members:
        unfitted = unwrap(template.entries[member.name])
        if not unfitted.searched:
            _fix_rounds(unfitted.core, unwrap(member.estimator).core)
    return template


def _fix_rounds(model: Model, fitted: Model) -> None:
    """Give a booster's copy as many rounds as early stopping left to the original."""
    if type(model) is not type(fitted):
        return
    given = params_of(model)
    if comes_from(model, "lightgbm") and fitted.best_iteration_:
        no_stopping = {key: 0 for key in given if key.startswith("early_stop")}
        model.set_params(n_estimators=fitted.best_iteration_, **no_stopping)
    elif comes_from(model, "xgboost") and hasattr(fitted, "best_iteration"):
        model.set_params(early_stopping_rounds=None, callbacks=None)
        model.set_params(n_estimators=fitted.best_iteration + 1)
    elif comes_from(model, "catboost") and fitted.get_best_iteration() is not None:
        aliases = given.keys() & {"n_estimators", "num_boost_round", "num_trees"}
        rounds = {next(iter(aliases), "iterations"): fitted.tree_count_}
        rate = {} if "eta" in given else {"learning_rate": fitted.learning_rate_}
        model.set_params(use_best_model=False, **rounds, **rate)


@dataclass
class Trainer:
    """Fits a template on any rows of one data set."""

    template: SeededPool
    data: Dataset
    settings: OutOfSampleSettings = field(default_factory=OutOfSampleSettings)
    routed: Routed = field(default_factory=dict)
    fitted: Pool | None = None
    """The user's fitted pool, if the template is a copy of it."""

    def __post_init__(self) -> None:
        self.classes = self.data.task.classes_in(self.data.y)
        if len(self.classes) == 1:
            raise ValueError(
                f"y has only one class, in {len(self.data.y)} sample(s). Training a "
                "pool needs at least two classes."
            )
        check_square(self.template.pool, self.data)
        self.failures = None
        if self.fitted is not None:
            self.classes, self.failures = self.fitted.classes, self.fitted.failures
        elif self.settings.on_error == "skip" and self.template.entries:
            self.failures = Failures(list(self.template.entries))
        self.params: Routed = {}
        for name, model in named_models(self.template.pool):
            self.params[name] = dict(self.routed.get(name, {}))
            if is_frozen(model):
                continue
            if self.fitted is not None:  # The original may have had no weights either.
                attempt(self._pass_weights, name, model)
            elif self.failures is not None and self.template.inner is None:
                self.failures.note(name, attempt(self._pass_weights, name, model))
            else:
                self._pass_weights(name, model)

    def _pass_weights(self, name: str, model: Model) -> None:
        weight = self.data.sample_weight
        if weight is not None and (keyword := weight_keyword(name, model)):
            self.params[name][keyword] = weight

    @property
    def has_folds(self) -> bool:
        """Whether members stay the same from fit to fit, and will be refitted."""
        return bool(self.template.entries) and not is_fraction(self.settings.cv)

    @cached_property
    def splits(self) -> list[Split]:
        """The rows that train members and those that judge them, drawn only once."""
        cv, seed = self.settings.cv, self.settings.split_seed
        return make_splits(cv, self.data, self.has_folds, seed)

    def fit(self, rows: Array | None = None, only: list[str] | None = None) -> Pool:
        """Train on some rows, and leave out the members that are skipped.

        `only` names the members to train, if the template has `entries`.
        """
        data, failures = self.data.take(rows), self.failures
        params = routed_for_rows(self.params, rows, len(self.data.y))
        names = [name for name in self._working() if only is None or name in only]
        if self.template.inner is None:
            pool = self._fit_apart(names, data, params)
        elif failures is None:
            pool = self._fit_parent(names, data, params)
        elif isinstance(found := attempt(self._fit_parent, names, data, params), Pool):
            pool = found
        else:  # The parent does not say which of its members failed.
            for name in names:
                alone = attempt(self._fit_parent, [name], data, params)
                failures.note(name, alone if isinstance(alone, str) else None)
            pool = self._fit_parent(self._working(), data, params)
        pool = replace(pool.with_classes(self.classes), failures=failures)
        if failures is None:
            return pool
        failures.screen(pool.members, data.inputs)
        return pool.without(failures.reasons)

    def columns(self, name: str | None = None) -> tuple[ColumnSelector, ...]:
        """Return any step that picks the columns on which an original was trained."""
        members = [] if self.fitted is None else self.fitted.members
        steps = next((m.route.steps for m in members if name in (None, m.name)), ())
        return tuple(step for step in steps if isinstance(step, ColumnSelector))

    def _working(self) -> list[str]:
        failed = () if self.failures is None else self.failures.reasons
        return [name for name in self.template.entries if name not in failed]

    def _fit_apart(self, names: list[str], data: Dataset, params: Routed) -> Pool:
        models, failures = self.template.entries, self.failures
        outline = replace(data, X=None)  # Dask sends X once if it is a direct argument.
        tasks = [
            (n, models[n], data.X, outline, params[n], self.columns(n)) for n in names
        ]
        work = _fit_member if failures is None else partial(attempt, _fit_member)
        results = run_tasks(work, tasks, self.settings.n_jobs)
        progress, members = Progress("training", len(names), self.settings.verbose), []
        for name, result in zip(names, results, strict=True):
            if isinstance(result, Member):
                members.append(result)
            elif failures is not None:
                failures.note(name, result)
            progress.advance()
        return pool_of(members, data.y, data.task)

    def _fit_parent(self, names: list[str], data: Dataset, params: Routed) -> Pool:
        steps, X = cut_columns(self.template.pool, data)
        X = transformed(X, self.columns())
        model = retrying(lambda: self._fit_ensemble(names, X, data.y, params["pool"]))
        model = Pipeline([("cut", *steps), ("pool", model)]) if steps else model
        pool = unpack(model, X=data.X if self.columns() else None)
        check_parent(pool, data.inputs)
        return pool

    def _fit_ensemble(
        self, names: list[str], X: Data, y: Array, params: Params
    ) -> Model:
        model, settings = unfitted_copy(self.template.pool), self.settings
        if self.template.entries:
            model = with_last_step(model, _voting_over(last_step(model), names))
        core = unwrap(model).core
        if settings.n_jobs is not None and getattr(core, "n_jobs", 0) is None:
            core.n_jobs = settings.n_jobs
        with blaming(f"Training the pool ({type(core).__name__})"):
            if settings.verbose and is_plain_forest(model) and not model.oob_score:
                return _grow_in_stages(model, X, y, params)
            progress = Progress("training", 1, settings.verbose)
            fit_model(model, X, y, params)
            progress.advance()
        return model


def is_plain_forest(model: Model) -> bool:
    """Tell whether a model is a library's own forest, which weighs all rows alike."""
    return type(model) in FORESTS and not getattr(model, "class_weight", None)


def _voting_over(core: Model, kept: list[str]) -> Model:
    """Train only some members, and never a stack's final estimator."""
    members = [(name, m if name in kept else "drop") for name, m in core.estimators]
    if isinstance(core, VOTING) or overrides_answers(core):
        return core.set_params(estimators=members)
    if isinstance(core, ensemble.StackingRegressor):
        return ensemble.VotingRegressor(members, n_jobs=core.n_jobs)
    return ensemble.VotingClassifier(members, voting="soft", n_jobs=core.n_jobs)


def _grow_in_stages(forest: Model, X: Data, y: Array, params: Params) -> Model:
    """Grow the same trees as one ``fit`` would, reporting between stages."""
    total, grown = forest.n_estimators, 0
    progress = Progress("training", total, verbose=1)
    for size in np.unique(np.linspace(0, total, 11).astype(int))[1:].tolist():
        forest.set_params(n_estimators=size, warm_start=True).fit(X, y, **params)
        progress.advance(size - grown)
        grown = size
    return forest


def _fit_member(
    name: str,
    model: Model,
    X: Data,
    outline: Dataset,
    params: Params,
    columns: tuple[ColumnSelector, ...],
) -> Member:
    if is_frozen(model):
        return as_member(name, model).reading(X)
    model, y, labels = unfitted_copy(model), outline.y, None
    with blaming(f"Member {name!r} ({type(model).__name__})"):
        if _needs_codes(model):
            labels, y = np.unique(y, return_inverse=True)
            params = encode_eval_sets(params, labels)
        steps, rows = cut_columns(model, replace(outline, X=X))
        fit_model(model, transformed(rows, columns), y, params)
    return as_member(name, model, (*steps, *columns)).changed(labels=labels)


def _needs_codes(model: Model) -> bool:
    """XGBoost accepts only the labels 0, 1, 2, ..."""
    return declared_task(model) == CLASSIFICATION and any(
        comes_from(part, "xgboost") for part in parts_of(model)
    )
