"""Find the fitted models at any depth of a pool, each with the rows as it reads them.

The same models are found however they are arranged: in an ensemble, a list, a pipeline
or a wrapper of any library.
"""

from collections.abc import Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass

import numpy as np
from sklearn import ensemble

from ..._core.models.inputs import Inputs, count_rows, transformed
from ..._core.models.member import Member, MemberWrapper, encodes_categories
from ..._core.models.out_of_bag import probes
from ..._core.models.parts import copy_rows, is_cv_booster
from ..._core.models.structure import (
    GROWN,
    LISTED,
    is_fitted,
    is_list,
    models_of,
    unwrap,
)
from ..._core.models.training import unfitted_copy
from ..._core.models.unpack import Pool, as_member, unpack
from ..._core.predictions.matrix import PredictionMatrix
from ..._core.utils.typing import Array, Data, Model

_BOOSTED = (
    ensemble.AdaBoostRegressor,
    ensemble.GradientBoostingClassifier,
    ensemble.GradientBoostingRegressor,
)


@dataclass(eq=False)
class SeenRows:
    """The rows at one place inside a pool. X is computed only when it is needed."""

    source: "Inputs | SeenRows"
    """X itself, or the rows one level further out."""
    y: Array | None
    """Numbers, or positions in `classes` with -1 for another class. None if unknown."""
    classes: Array
    through: Model = None
    """The transformer or the member that the source passes through, if any."""
    is_shared: bool = False
    """Whether X has several readers, and so is kept once it is computed."""

    def inputs(self) -> Inputs:
        """Return X."""
        source, through = self.source, self.through
        if isinstance(source, Inputs):
            return source
        if through is None:
            inputs = source.inputs()
        elif isinstance(through, Member):
            inputs = Inputs(through.select(source.read_by(through)))
        elif is_fitted(through):
            inputs = Inputs(transformed(source.inputs().X, [through]))
        else:
            X = copy_rows(source.inputs().X)
            inputs = Inputs(unfitted_copy(through).fit_transform(X, source.y))
        if self.is_shared:
            self.source = inputs
        return inputs

    def read_by(self, member: Member) -> Data:
        """Return X as a member's methods take it."""
        inputs = self.inputs()
        return member.reading(inputs.X).read(inputs)

    def strata(self) -> Array:
        """Return a number for each row's class, or all 0 where there is none."""
        if self.y is None or not len(self.classes):
            return np.zeros(count_rows(self.inputs().X), np.intp)
        return np.unique(self.y, return_inverse=True)[1]

    def after(self, step: Model) -> "SeenRows":
        """Return the rows as a transformer passes them on, or a member to its model."""
        return SeenRows(self, self.y, self.classes, through=step)

    def among(self, classes: Array) -> "SeenRows":
        """Return the rows for a model of these classes, which may be codes of ours."""
        if self.y is None or len(classes) == len(self.classes):
            return SeenRows(self, self.y, classes)
        position = {label: at for at, label in enumerate(classes.tolist())}
        codes = np.array([*(position.get(c, -1) for c in self.classes.tolist()), -1])
        return SeenRows(self, codes[self.y] if codes.max() >= 0 else None, classes)

    def shared(self) -> "SeenRows":
        """Return the rows for several readers."""
        return SeenRows(self, self.y, self.classes, is_shared=True)


@dataclass(frozen=True, eq=False)
class Part:
    """One fitted model, without any pipeline or search around it."""

    member: Member
    rows: SeenRows
    name: str
    """The member of the whole pool that holds it."""
    family: int | None = None
    """Equal for the parts that one ensemble grew, of which a few speak for all."""
    errors: Array | None = None
    """Each row's miss or residual, if the model has been asked already."""
    subsample: float = 1.0
    """The share of the training rows that a stage of gradient boosting drew."""

    def given(self) -> Data:
        """Return X as its member takes it."""
        return self.rows.read_by(self.member)

    def read(self) -> Data:
        """Return X as its model takes it."""
        return self.member.select(self.given())


class Parts:
    """Collects what is fitted in a pool. What cannot be looked into is passed over."""

    def __init__(self) -> None:
        self.models: list[Part] = []
        self.steps: list[tuple[Model, SeenRows]] = []
        """The fitted transformers."""
        self.groups: list[tuple[Pool, SeenRows]] = []
        """Members that read the same rows, and so may have been bagged together."""
        self._visited: set[int] = set()

    def add(self, model: Model, rows: SeenRows, name: str | None = None) -> None:
        """Add a pool argument or any model, whether it is fitted or not."""
        if is_list(model) or isinstance(model, MemberWrapper):
            self._add_all(models_of(model), rows, name)
            return
        with suppress(Exception):
            self._add_wrapped(model, rows, name or type(unwrap(model).core).__name__)

    def add_pool(
        self,
        pool: Pool,
        rows: SeenRows,
        name: str | None = None,
        votes: PredictionMatrix | None = None,
    ) -> None:
        """Add unpacked members. `votes` holds their answers, if they were asked."""
        rows = rows.among(pool.classes).shared()
        self.groups.append((pool, rows))
        is_grown = pool.parent is not None and isinstance(pool.parent.core, GROWN)
        family = len(self.groups) if is_grown else None
        positions = list(range(len(pool.members)))
        if is_grown and not pool.members[0].is_tree:
            positions = probes(len(positions))
        routes = {tuple(map(id, m.route.steps)): m.route.steps for m in pool.members}
        for steps in routes.values():
            self._add_steps(steps, rows, name or "pool")
        for at in positions:
            member = pool.members[at]
            if member.is_tree:
                self.models.append(Part(member, rows, name or member.name, family))
                continue
            with suppress(Exception):
                inside = rows.after(member)
                if len(rows.classes) and member.own_classes is not None:
                    inside = inside.among(np.unique(member.own_classes))
                errors = None if votes is None else _errors_of(at, votes)
                self._add_wrapped(member.estimator, inside, name or member.name, errors)

    def _add_all(self, models: list[Model], rows: SeenRows, name: str | None) -> None:
        rows, siblings = rows.shared(), dict[bytes, list[Member]]()
        for model in models:
            with suppress(Exception):
                inner = unwrap(model)
                is_bare = not (inner.steps or inner.searched)
                if not (is_bare and _can_predict(inner.core)):
                    self.add(model, rows, name)
                    continue
                is_named = isinstance(inner.core, MemberWrapper)
                own_name = inner.core.name if is_named else type(inner.core).__name__
                member = _with_own_classes(as_member(own_name, inner.core), rows)
                siblings.setdefault(member.classes.tobytes(), []).append(member)
        for members in siblings.values():
            self.add_pool(Pool(members), rows, name)

    def _add_steps(
        self, steps: tuple[Model, ...], rows: SeenRows, name: str
    ) -> SeenRows:
        for step in steps:
            if is_fitted(step):
                self.steps.append((step, rows))
            self.add(step, rows, name)
            rows = rows.after(step)
        return rows

    def _add_wrapped(
        self, model: Model, rows: SeenRows, name: str, errors: Array | None = None
    ) -> None:
        inner = unwrap(model)
        core, rows = inner.core, self._add_steps(tuple(inner.steps), rows, name)
        if isinstance(core, MemberWrapper):
            self._add_all([core], rows, name)
            return
        if id(core) in self._visited:
            return
        self._visited.add(id(core))
        if is_cv_booster(core) or not _can_predict(core):
            self._add_all(list(held_by(core)), rows, name)
            return
        member = _with_own_classes(as_member(name, core), rows)
        rows = rows.among(member.classes)
        self.models.append(Part(member, rows, name, errors=errors))
        if isinstance(core, _BOOSTED):
            self._add_boosted(core, rows, name)
        elif isinstance(core, (*GROWN, *LISTED)) and (pool := _unpacked(core)):
            self.add_pool(pool, rows, name)
        else:
            self._add_all(list(held_by(core)), rows, name)

    def _add_boosted(self, core: Model, rows: SeenRows, name: str) -> None:
        """Add some stages. They predict corrections, so the targets do not apply."""
        stages = [s[0] if isinstance(s, np.ndarray) else s for s in core.estimators_]
        rows = SeenRows(rows, None, rows.classes, is_shared=True)
        subsample = getattr(core, "subsample", 1.0)
        for at in probes(len(stages), 32):
            member = as_member(name, stages[at])
            self.models.append(Part(member, rows, name, id(core), subsample=subsample))


def held_by(model: Model) -> Iterator[Model]:
    """Yield the models and transformers that an object's public attributes hold."""
    held = {k: v for k, v in getattr(model, "__dict__", {}).items() if k[0] != "_"}
    with suppress(AttributeError):  # It may be a property.
        held["estimators_"] = model.estimators_
    return _models_in(held)


def _models_in(value: object) -> Iterator[Model]:
    if isinstance(value, Mapping):
        value = list(value.values())
    if isinstance(value, list | tuple):
        for item in value:
            yield from _models_in(item)
    elif not isinstance(value, type) and any(
        hasattr(value, method) for method in ("fit", "predict", "predict_proba")
    ):
        yield value


def _errors_of(member: int, votes: PredictionMatrix) -> Array:
    if votes.task.has_classes:
        return votes.wrong(members=np.array([member]))[0]
    return votes.usable_residuals(members=np.array([member]))[0, 0]


def _can_predict(model: Model) -> bool:
    return hasattr(model, "predict") and is_fitted(model)


def _with_own_classes(member: Member, rows: SeenRows) -> Member:
    """Give a member its classes. One that declares none shares those of the rows."""
    if member.task.has_classes:
        return member
    own = member.own_classes
    if own is not None:
        return member.changed(classes=np.unique(own))
    return member if member.is_tree else member.changed(classes=rows.classes)


def _unpacked(model: Model) -> Pool | None:
    with suppress(ValueError):
        # The members of a categorical forest are such forests again.
        return None if encodes_categories(model) else unpack(model)
    return None
