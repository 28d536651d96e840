"""The two models of a report, and what they answer on the test rows."""

from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cached_property, partial
from numbers import Real
from typing import Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError

from .._core.models.adapter import Adapter, OnnxAdapter, adapt
from .._core.models.classes import check_label_order
from .._core.models.inputs import (
    Dataset,
    Inputs,
    Preprocessing,
    as_rows,
    check_lengths,
    count_rows,
    take_rows,
    transformed,
)
from .._core.models.structure import (
    is_fitted,
    is_kept,
    is_list,
    may_have,
    refuse_other_task,
    stays_as_it_is,
    unwrap,
)
from .._core.models.unpack import as_member, lone_member, other_order, unpack
from .._core.predictions.tasks import NO_CLASSES, REGRESSION, Task, task_of
from .._core.utils.checks import check_share, check_weights, show
from .._core.utils.typing import Array, Data, Model
from .._prune.base import BasePruner
from .._prune.pool.agreement import vote_threshold
from .._prune.pool.ensemble import FittedEnsemble, PredictionCache, whole_ensemble
from .._scoring.answers import Answers, Features, precomputed_model
from .._scoring.influence import ScoredRows
from .._shrink.base import BaseShrunk
from .._validation.leaks.evidence import training_evidence
from .._validation.tolerance import Tolerance, Tolerances


@dataclass(eq=False)
class ReportedModel:
    """A fitted model, and the way from the user's X to its own."""

    adapter: Adapter
    route: Preprocessing

    @classmethod
    def of(cls, model: Model, X: Data = None) -> Self:
        """Return a model as it finds its columns in rows like X."""
        columns = as_member("model", model).route.columns or other_order(model, X)
        return cls(adapt(model), Preprocessing(columns=columns).reading(X))

    def beside(self, model: Model, X: Data) -> "ReportedModel":
        """Return another model that reads what this one's last step reads."""
        other = ReportedModel.of(model, self.transform(X))
        if not self.steps:
            return other
        route = replace(self.route, steps=(*self.steps, *other.route.steps))
        return replace(other, route=route)

    def knowing(self, classes: Array, X: Data, y: Array | None) -> "ReportedModel":
        """Return the model with labels for any classes that it knows by position."""
        model, task = self.adapter.model, task_of(classes)
        known = classes if task.has_classes else None
        rows = self.read(X)
        member = lone_member(self.name, model, rows, known, task)
        check_label_order(member, rows, y)
        return replace(self, adapter=member.adapter)

    @property
    def model(self) -> Model:
        """The model without its pipeline or search."""
        return self.adapter.core

    @property
    def name(self) -> str:
        """The kind of model, to print."""
        is_pool = isinstance(self.model, _VotingNumbers)
        return "the whole pool" if is_pool else self.adapter.name

    @property
    def steps(self) -> tuple[Model, ...]:
        """All that comes between the user's X and `model`."""
        return *self.route.steps, *self.adapter.steps

    @property
    def classes(self) -> Array:
        """The model's labels; empty for regression, or if it does not tell them."""
        return NO_CLASSES if self.adapter.classes is None else self.adapter.classes

    def read(self, X: Data) -> Data:
        """Return X as the adapter takes it."""
        return Inputs(X).along(self.route)

    def transform(self, X: Data) -> Data:
        """Return X as `model` takes it."""
        return transformed(self.read(X), self.adapter.steps)

    def answers(self, X: Data, classes: Array) -> Answers:
        """Return all that a scorer may ask about some rows."""
        return Answers.of_adapter(self.adapter, self.read(X), classes)

    def as_estimator(self, classes: Array, like: Answers) -> Model:
        """Return an estimator that answers any rows, for a user's own scorer."""
        is_own = self.adapter.answers_as_it_is and hasattr(self.model, "fit")
        if is_own and not self.route.steps:
            return self.adapter.model
        return precomputed_model(partial(self.answers, classes=classes), classes, like)


@dataclass(eq=False)
class _VotingNumbers:
    """A list of regressors as one model."""

    ensemble: FittedEnsemble

    def predict(self, X: Data) -> Array:
        return self.ensemble.vote(PredictionCache(X))[:, 0]


class _VotingLabels(_VotingNumbers):
    """A list of classifiers as one model."""

    @property
    def classes_(self) -> Array:
        return self.ensemble.members[0].classes

    def predict_proba(self, X: Data) -> Array:
        return self.ensemble.vote(PredictionCache(X))

    def predict(self, X: Data) -> Array:
        return self.classes_[self.ensemble.decide(self.predict_proba(X))]


def is_ours(model: Model) -> bool:
    """Tell whether a model is one of the estimators that prune or shrink."""
    return isinstance(model, BasePruner | BaseShrunk)


def _checked(model: Model, name: str, X: Data) -> ReportedModel:
    """Check that an argument is a fitted model."""
    inner = unwrap(model)
    if isinstance(model, type) or not may_have(inner.core, "predict"):
        raise TypeError(
            f"{name} must be a fitted model with a predict method, a booster or a "
            f"loaded ONNX model, not {model!r:.80}."
        )
    if not is_fitted(inner.core):
        raise NotFittedError(
            f"{name} is not fitted. Fit it on the training rows first."
        )
    return ReportedModel.of(model, X)


def tolerances_of(model: Model) -> list[Tolerance]:
    """Return the tolerances that set the size of one of our estimators."""
    if not is_ours(model):
        return []
    options = model.get_params(deep=False)
    for name in "max_nodes", "n_estimators":
        if given := Tolerances.given_as(name, options.get(name)):
            return list(given.each)
    return []


def keeps_pool(pruner: Model) -> bool:
    """Tell whether a pruning estimator still has the fitted pool that it was given."""
    return bool(pruner.can_predict_pool(None)) and is_kept(pruner.pool, pruner.prefit)


def whole_pool(pruned: ReportedModel, X: Data) -> FittedEnsemble:
    """Return the members of a kept pool, voting as the pool itself does.

    X holds rows as the pruning estimator takes them.
    """
    model, classes = pruned.model, pruned.classes
    pool = unpack(model.pool, classes, task_of(classes), X).with_classes(classes)
    working = [
        at for at, name in pool.names().items() if name not in model.failed_members_
    ]
    pool = pool.without(model.failed_members_)
    whole = whole_ensemble(pool, pool.default_rule)
    whole.positions = np.array(working)[whole.positions]
    if len(classes) and model.voting == "auto":
        with suppress(ValueError):  # The rule is that of a member that was not kept.
            whole.threshold = vote_threshold(pool, Inputs(X), whole)
    return whole


def _find_parent(
    pruned: ReportedModel, baseline: Model, X: Data
) -> ReportedModel | None:
    """Return the baseline, or else the parent that the model was given fitted."""
    model = pruned.model
    if baseline is not None:
        return _checked(baseline, "baseline", X)
    if not is_ours(model):
        raise TypeError(
            "Only a pruning or shrinking estimator knows its parent, not "
            f"{pruned.name}. Pass the fitted model to compare with as baseline."
        )
    if isinstance(model, BaseShrunk):
        parent = model.estimator
        if isinstance(parent, str) or not stays_as_it_is(parent, model.prefit):
            return None
    elif not keeps_pool(model):
        return None
    elif is_list(parent := model.pool) or model.failed_members_:
        voting = _VotingLabels if is_classifier(model) else _VotingNumbers
        parent = voting(whole_pool(pruned, pruned.transform(X)))
    return pruned.beside(parent, X)


def _shared_classes(
    pruned: ReportedModel, parent: ReportedModel | None, X: Data, y: ArrayLike | None
) -> Array:
    """Return the labels of both models, or none for regression."""
    if parent is None:
        return pruned.classes
    task = pruned.adapter.task or parent.adapter.task or REGRESSION
    refuse_other_task("baseline", parent.name, parent.adapter.task, task)
    if not task.has_classes:
        return NO_CLASSES
    if len(classes := pruned.classes if len(pruned.classes) else parent.classes):
        if others := set(parent.classes) - set(classes):
            raise ValueError(
                f"baseline predicts the labels {show(others)}, but the model has "
                f"{show(classes)}. Fit both on the same labels."
            )
        return classes
    known = None if y is None else task.clean(y)
    # Those that answer with labels come first, since a booster can only be told them.
    for one in sorted([pruned, parent], key=_shows_no_labels):
        model = one.adapter.model
        known = lone_member(one.name, model, one.read(X), known, task).classes
    assert known is not None
    return known


def _shows_no_labels(one: ReportedModel) -> bool:
    return one.adapter.counts_classes and not isinstance(one.adapter, OnnxAdapter)


@dataclass(frozen=True, eq=False)
class Sample:
    """Some rows of the user's X. Those without weight are left out."""

    models: list[ReportedModel]
    """The parent, if there is one, and then the small model."""
    answers: list[Answers]
    classes: Array
    X: Data
    given_y: Data
    """These two are the user's own, with all rows."""
    positions: Array
    y: Array | None
    """Encoded."""
    weight: Array

    @classmethod
    def of(
        cls,
        model: Model,
        baseline: Model,
        X: Data,
        y: ArrayLike | None,
        sample_weight: ArrayLike | None,
    ) -> Self:
        """Check the arguments, and ask each model once."""
        X = as_rows(X)
        pruned = _checked(model, "model", X)
        if not (n_rows := count_rows(X)):
            raise ValueError("X has 0 samples. Pass at least one row.")
        parent = _find_parent(pruned, baseline, X)
        classes = _shared_classes(pruned, parent, X, y)
        task, targets, codes = task_of(classes), None, None
        if y is not None:
            targets = task.clean(y, "y", classes)
            codes = task.encode(targets, classes, "y", "the model")
            check_lengths(X, codes)
        weight = np.ones(n_rows)
        if sample_weight is not None:
            weight = check_weights(sample_weight, "sample_weight", n_rows, "row")
        models = [pruned] if parent is None else [parent, pruned]
        models = [one.knowing(classes, X, targets) for one in models]
        answers = [one.answers(X, classes) for one in models]
        given_y = y if hasattr(y, "iloc") or y is None else np.asarray(y)
        whole = cls(
            models, answers, classes, X, given_y, np.arange(n_rows), codes, weight
        )
        return whole.take(np.flatnonzero(weight))

    def __len__(self) -> int:
        return len(self.positions)

    @property
    def task(self) -> Task:
        """What both models predict."""
        return task_of(self.classes)

    @property
    def pruned(self) -> ReportedModel:
        """The small model."""
        return self.models[-1]

    @property
    def parent(self) -> ReportedModel | None:
        """The model to compare with, if there is one."""
        return self.models[0] if len(self.models) == 2 else None

    @property
    def has_proba(self) -> bool:
        """Whether the models' shares are their own probabilities or numbers."""
        return all(answers.has_proba for answers in self.answers)

    @property
    def targets(self) -> Array | None:
        """The targets in the user's labels."""
        return None if self.y is None else self.task.decode(self.y, self.classes)

    @cached_property
    def rows(self) -> ScoredRows:
        """The rows to score. Without targets, the parent's decisions stand for them."""
        y = self.answers[0].decisions if self.y is None else self.y
        features = Features(self.X, self.positions)
        return ScoredRows(y, self.classes, self.weight, features=features)

    def features(self, rows: Array | slice = slice(None)) -> Data:
        """Return a copy of the features of some of these rows."""
        return take_rows(self.X, self.positions[rows])

    def take(self, rows: Array) -> Self:
        """Return some of the rows."""
        return replace(
            self,
            answers=[answers.take(rows) for answers in self.answers],
            positions=self.positions[rows],
            y=take_rows(self.y, rows),
            weight=self.weight[rows],
        )

    def mean(self, values: Array) -> float:
        """Return the weighted mean of one value per row."""
        return float(np.average(values, weights=self.weight))

    def require_parent(self) -> None:
        """Refuse to go on with the small model alone."""
        if self.parent is None:
            raise ValueError(
                "There is no parent to compare with, since fit trained it or the model "
                "was saved without it. Pass it fitted as baseline."
            )

    def decided_at(self, threshold: float | None) -> list[Array] | None:
        """Return each model's decisions as positions; a regressor needs a threshold."""
        if threshold is None:
            return [a.decisions for a in self.answers] if len(self.classes) else None
        if len(self.classes) > 2:
            raise ValueError(
                f"threshold needs two classes, but there are {show(self.classes)}. "
                "Leave it out to compare the models' own decisions."
            )
        if not self.has_proba:
            raise ValueError(
                "threshold needs probabilities, but one of the models has no "
                "predict_proba. Leave it out to compare the models' own decisions."
            )
        if len(self.classes):
            check_share("threshold", threshold)
        elif not (isinstance(threshold, Real) and np.isfinite(float(threshold))):
            raise ValueError(f"threshold must be one number, but is {threshold!r}.")
        return [1 * (a.shares[-1] >= threshold) for a in self.answers]

    def why_not_fresh(self) -> str | None:
        """Say how the rows had a part in making either model, if they seem to have."""
        X, y, pruned = self.features(), self.targets, self.pruned
        for one in self.models:
            if is_ours(one.model) and one.model.has_seen(one.transform(X)):
                return "these rows include ones that fit got"
        if isinstance(pruned.model, BasePruner) and keeps_pool(pruned.model):
            who, model, X = "pool", pruned.model.pool, pruned.transform(X)
        elif self.parent is not None:
            who, model, X = "parent", self.parent.model, self.parent.transform(X)
        else:
            return None
        if y is None or not training_evidence(model, Dataset(self.task, X, y)):
            return None
        return f"the {who} seems to have been trained on these rows"
