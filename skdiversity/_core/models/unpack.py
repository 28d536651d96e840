"""Take a fitted pool apart into members, and note those that fail."""

import copy
import warnings
from collections.abc import Callable, Container, Iterable
from dataclasses import dataclass, field, replace
from typing import TypeVar

import numpy as np
from sklearn import ensemble
from sklearn.compose import ColumnTransformer
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import get_tags

from ..predictions.rules import HARD, VoteRule
from ..predictions.tasks import CLASSIFICATION, NO_CLASSES, Task, encode, task_of
from ..utils.checks import show
from ..utils.parallel import is_lost_work
from ..utils.typing import Array, Data, Model
from .adapter import OnnxAdapter
from .classes import (
    check_label_order,
    common_classes,
    name_positions,
    probed,
    with_labels_said,
)
from .inputs import (
    ColumnSelector,
    Inputs,
    Preprocessing,
    column_names,
    recorded_columns,
    trained_columns,
)
from .member import Member, MemberWrapper, encodes_categories, is_plain_tree
from .parts import all_parts, is_cv_booster
from .structure import (
    FORESTS,
    LISTED,
    TIE_BREAKER,
    Unwrapped,
    check_ensemble,
    entries_of,
    is_dropped,
    is_list,
    last_step,
    refuse_other_task,
    thaw,
    unwrap,
    with_last_step,
)

Result = TypeVar("Result")


@dataclass
class Failures:
    """Why members failed. The pools of all folds share one record."""

    names: list[str]
    """Every member, in the user's order."""
    reasons: dict[str, str] = field(default_factory=dict)

    def note(self, name: str, reason: str | None) -> None:
        """Record a member's first failure, if any, and raise once none is left."""
        if reason is not None:
            self.reasons.setdefault(name, reason)
        if len(self.reasons) == len(self.names):
            raise ValueError(
                "Every member failed, so there is none to choose from. The first "
                f"reason is: {next(iter(self.reasons.values()))}"
            )

    def try_out(
        self, members: Iterable[Member], inputs: Inputs, labels: bool, outputs: bool
    ) -> None:
        """Ask members one by one, and note those that fail."""
        for member in members:
            reason = attempt(_ask, member, inputs, labels=labels, outputs=outputs)
            self.note(member.name, reason)

    def screen(self, members: Iterable[Member], inputs: Inputs) -> None:
        """Note those that cannot answer at all, before they decide how to vote."""
        sample = inputs.sample()
        for member in members:
            reason = attempt(_ask, member, sample, labels=True)
            may_vote_softly = reason is not None and member.has_outputs
            if may_vote_softly and attempt(_ask, member, sample, outputs=True) is None:
                continue
            self.note(member.name, reason)


def _ask(
    member: Member, inputs: Inputs, labels: bool = False, outputs: bool = False
) -> None:
    X = member.read(inputs)
    if outputs:
        member.outputs(X)
    if labels:
        member.codes(X)


def attempt(
    work: Callable[..., Result], *arguments: object, **options: object
) -> Result | str:
    """Return the result of some work, or the reason that it failed."""
    try:
        return work(*arguments, **options)
    except Exception as error:
        if is_lost_work(error):
            raise
        cause = error.__cause__ or error  # The member's name is recorded beside it.
        return f"{type(cause).__name__}: {cause}"


@dataclass(eq=False)
class Pool:
    """Fitted members that share one list of classes."""

    members: list[Member]
    weights: Array | None = None
    """The parent's own voting weights."""
    votes_hard: bool = False
    parent: Unwrapped | None = None
    failures: Failures | None = None
    """Where failing members are noted. Without it, they raise."""

    @property
    def classes(self) -> Array:
        """The labels, sorted."""
        return self.members[0].classes

    @property
    def task(self) -> Task:
        """The kind of target that the members predict."""
        return self.members[0].task

    @property
    def whole_weights(self) -> Array:
        """The weights with which the whole pool votes."""
        return np.ones(len(self.members)) if self.weights is None else self.weights

    @property
    def label_only(self) -> list[str]:
        """The members without probabilities, whose labels count as certain."""
        return [member.name for member in self.members if not member.has_outputs]

    @property
    def lacks_proba(self) -> str | None:
        """Why the pool cannot vote softly, if no member has probabilities."""
        if any(member.has_outputs for member in self.members):
            return None
        return lacking_proba(self.label_only)

    @property
    def default_rule(self) -> VoteRule:
        """What ``voting="auto"`` stands for."""
        is_hard = self.task.has_classes and (self.votes_hard or self.lacks_proba)
        return HARD if is_hard else self.task.averaging

    def names(self, positions: Iterable[int] | None = None) -> dict[int, str]:
        """Return the names of some members, or of all, by their positions."""
        positions = range(len(self.members)) if positions is None else positions
        return {int(at): self.members[at].name for at in positions}

    def with_classes(self, classes: Array) -> "Pool":
        """Return the pool with its answers aligned to more classes."""
        return replace(self, members=[m.changed(classes=classes) for m in self.members])

    def without(self, names: Container[str]) -> "Pool":
        """Return the pool without some members, and without their weights."""
        kept = [at for at, m in enumerate(self.members) if m.name not in names]
        weights = None if self.weights is None else self.weights[kept]
        return replace(self, members=[self.members[at] for at in kept], weights=weights)


def lacking_proba(names: list[str]) -> str | None:
    """Word the reason that `Plan.rule` gives for refusing a soft vote."""
    return f"the members {show(names)} have no predict_proba" if names else None


def unpack(
    pool: Model, y: Array | None = None, task: Task = CLASSIFICATION, X: Data = None
) -> Pool:
    """Unpack a fitted ensemble or list.

    `y` adds classes if members declare none. `X` shows the order of the columns.
    """
    if is_cv_booster(folds := last_step(pool)):
        pool = {
            f"fold_{at}": with_last_step(pool, booster)
            for at, booster in enumerate(folds.boosters)
        }
    if not is_list(pool):
        return _unpack_ensemble(pool, X)
    members = [_member_on(name, model, X) for name, model in entries_of(pool)]
    if X is None or not task.has_classes:
        return pool_of(members, y, task)
    members, known = [probed(member, X) for member in members], y
    for member in members:
        if isinstance(member.adapter, OnnxAdapter):
            known = with_labels_said(member, X, known)
    found = pool_of(members, known, task)
    for member in found.members:
        check_label_order(member, X, y)
    return found


def lone_member(
    name: str, model: Model, X: Data, y: Array | None, task: Task
) -> Member:
    """Return any one model as a member, with its own classes or those it shows."""
    member, known = _member_on(name, model, X), y
    if task.has_classes:
        member = probed(member, X)
        known = with_labels_said(member, X, y)
    member = pool_of([member], known, task).members[0]
    check_label_order(member, X, y)
    return member


def _member_on(name: str, model: Model, X: Data) -> Member:
    """Return a model as a member that finds its columns in frames like X."""
    member = as_member(name, model)
    if member.route.columns is None:
        member.route = replace(member.route, columns=other_order(model, X))
    return member.reading(X)


def other_order(model: Model, X: Data) -> tuple[str, ...] | None:
    """Return the columns of X as some part of a model has them, if that differs.

    A wrapper or a first step may keep no names, and LightGBM never compares them.
    """
    given, inner = tuple(map(str, column_names(X) or ())), unwrap(model)
    if not given or isinstance(inner.core, MemberWrapper):
        return None
    parts = (part for step in [*inner.steps, inner.core] for part in all_parts(step))
    for part in parts:
        if names := recorded_columns(part):
            is_shuffled = names != given and sorted(names) == sorted(given)
            is_by_name = isinstance(part, ColumnTransformer)
            return names if is_shuffled and not is_by_name else None
    return None


def _unpack_ensemble(pool: Model, X: Data) -> Pool:
    check_ensemble(pool)
    parent = unwrap(pool)
    shared = Preprocessing(tuple(parent.steps), columns=_leading_columns(parent))
    shared = shared.reading(X)
    parent.steps = list(shared.steps)
    core = parent.core
    classes = getattr(core, "classes_", NO_CLASSES)
    if getattr(core, "n_outputs_", 1) > 1 or isinstance(classes, list):
        raise ValueError(
            "The pool predicts several outputs. Prune one output at a time."
        )
    if isinstance(core, LISTED):
        return _unpack_listed(parent, shared, classes)
    shared = replace(shared, inner_columns=trained_columns(core))
    if isinstance(core, FORESTS) and encodes_categories(core):
        members = [
            Member(_forest_of_one(core, tree), f"member_{at}", shared, classes=classes)
            for at, tree in enumerate(core.estimators_)
        ]
        return Pool(members, parent=parent)

    is_boosted = isinstance(core, ensemble.AdaBoostClassifier)
    n_members = len(core.estimators_)
    features = getattr(core, "estimators_features_", [None] * n_members)
    estimators = [_without_samplers(estimator) for estimator in core.estimators_]
    form = _tree_form(estimators[0]) if all(map(is_plain_tree, estimators)) else "array"
    route = replace(shared, form=form, n_features=core.n_features_in_)
    labels = classes if task_of(classes).has_classes and not is_boosted else None
    members = [
        Member(estimator, f"member_{at}", route, features[at], labels, classes)
        for at, estimator in enumerate(estimators)
    ]
    # Boosting that stopped early has more weights than members.
    weights = core.estimator_weights_[:n_members] if is_boosted else None
    return Pool(members, weights, is_boosted, parent)


def pool_of(members: list[Member], y: Array | None, task: Task) -> Pool:
    """Give members that were trained apart one list of classes."""
    for member in members:
        adapter = member.adapter
        refuse_other_task(repr(member.name), adapter.name, adapter.task, task)
    if not task.has_classes:
        return Pool(members).with_classes(NO_CLASSES)
    members = name_positions(members, y)
    return Pool(members).with_classes(common_classes(members, y))


def as_member(name: str, model: Model, steps: tuple[Model, ...] = ()) -> Member:
    """Wrap a model that takes the output of `steps` and answers in its own labels."""
    model = thaw(model)
    only_reorders = all(isinstance(step, ColumnSelector) for step in steps)
    if isinstance(model, MemberWrapper) and only_reorders:
        route = model.route
        route = replace(route, steps=(*steps, *route.steps)) if steps else route
        return model.as_member().changed(name=name, route=route)
    if is_cv_booster(folds := last_step(model)):
        folds = copy.copy(folds)
        folds.__deepcopy__ = None  # Or it hands the call on, and its copy is a list.
        model = with_last_step(model, folds)
    names = _leading_columns(unwrap(model))
    route = Preprocessing(steps, "given", None, None if steps else names, names)
    if is_plain_tree(model):
        route = replace(route, form=_tree_form(model), n_features=model.n_features_in_)
    return Member(model, name, route)


def _forest_of_one(forest: Model, tree: Model) -> Model:
    """Only a forest can encode its categories, so each tree gets a copy of it."""
    single = copy.copy(forest).set_params(n_estimators=1, n_jobs=None, verbose=0)
    single.estimators_ = [tree]
    for name in "oob_score_", "oob_decision_function_", "oob_prediction_":
        vars(single).pop(name, None)
    return single


def _unpack_listed(parent: Unwrapped, shared: Preprocessing, classes: Array) -> Pool:
    core = parent.core
    kept = [not is_dropped(m) and name != TIE_BREAKER for name, m in core.estimators]
    names = [name for name, model in core.estimators if not is_dropped(model)]
    if len(names) != len(core.estimators_):
        raise ValueError(
            f"The pool lists {len(names)} members, but was fitted with "
            f"{len(core.estimators_)}. Fit it again after dropping or adding members."
        )
    members, has_classes = [], task_of(classes).has_classes
    for name, model in zip(names, core.estimators_, strict=True):
        if name == TIE_BREAKER:
            continue
        member = as_member(name, model, shared.steps)
        if shared.steps:
            member.route = replace(member.route, columns=shared.columns)
        if has_classes and _answers_in_codes(member, model, core):
            member = member.changed(labels=classes)
        members.append(member)
    weights = getattr(core, "weights", None)
    weights = None if weights is None else np.array(weights, dtype=np.float64)[kept]
    pool = Pool(members, weights, getattr(core, "voting", None) == "hard", parent)
    if not has_classes:
        return pool
    return pool.with_classes(common_classes(members, classes, add_y=True))


def _answers_in_codes(member: Member, model: Model, parent: Model) -> bool:
    """Tell whether the parent trained a member, on codes, or took it as it was."""
    if isinstance(model, MemberWrapper):
        return False
    with member.blame():
        own = member.own_classes
    if own is None:
        is_prefit = isinstance(getattr(parent, "cv", None), str)
        return not (is_prefit or unwrap(model).frozen)
    codes = np.arange(len(parent.classes_))
    if (encode(own, codes) < 0).any():
        return False
    return len(own) == len(codes) or bool((encode(own, parent.classes_) < 0).any())


def _leading_columns(model: Unwrapped) -> tuple[str, ...] | None:
    """Return the columns that a model expects, unless it finds them by name."""
    first = (model.steps or [model.core])[0]
    while isinstance(first, Pipeline | FrozenEstimator):
        first = first.steps[0][1] if isinstance(first, Pipeline) else first.estimator
    if isinstance(first, LISTED):
        columns = (_leading_columns(unwrap(inner)) for inner in first.estimators_)
        return next(filter(None, columns), None)
    return None if isinstance(first, ColumnTransformer) else trained_columns(first)


def _without_samplers(estimator: Model) -> Model:
    """Samplers act only in training, and would tie an export to their package."""
    inner = unwrap(estimator)
    if not inner.resampled or inner.searched:
        return estimator
    if not inner.steps:
        return inner.core
    return Pipeline(
        [(f"step_{at}", s) for at, s in enumerate([*inner.steps, inner.core])]
    )


def _tree_form(tree: Model) -> str:
    if not get_tags(tree).input_tags.allow_nan:
        return "finite_tree"
    if tree.monotonic_cst is not None:  # Only old scikit-learn refuses NaN then.
        try:
            with warnings.catch_warnings(action="ignore"):
                tree.apply(np.full((1, tree.n_features_in_), np.nan))
        except ValueError:
            return "finite_tree"
    return "tree"
