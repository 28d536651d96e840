"""A pruned model and its parent, ready to be scored on the same rows."""

import copy
import warnings
from dataclasses import dataclass
from functools import partial

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.utils.validation import check_is_fitted

from .._estimator.base import BasePruner
from .._pool.members.ensemble import FittedEnsemble, whole_ensemble
from .._pool.members.inputs import check_lengths, take_rows
from .._pool.members.predict import Poll
from .._pool.members.structure import declared_task, is_fitted, is_kept, is_list, unwrap
from .._pool.members.unpack import unpack
from .._predictions.tasks import NO_CLASSES, task_of
from .._scores.answers import Answers
from .._scores.rows import ScoredRows
from .._selection.plan import make_plan
from .._selection.tolerance import Tolerance
from .._utils.checks import check_weights, show
from .._utils.typing import Array, Data, Model
from ..exceptions import LeakageWarning


@dataclass(eq=False)
class Contender:
    """A fitted model behind the transformers that feed it."""

    model: Model
    steps: list[Model]

    @property
    def classes(self) -> Array:
        """The model's labels; empty for regression."""
        return np.asarray(getattr(self.model, "classes_", NO_CLASSES))

    @property
    def has_proba(self) -> bool:
        """Whether the model gives probabilities."""
        return hasattr(self.model, "predict_proba")

    def transform(self, X: Data) -> Data:
        """Return X as the model takes it."""
        for step in self.steps:
            X = step.transform(X)
        return X

    def predict(self, X: Data) -> Array:
        """Return labels or numbers."""
        return np.ravel(self.model.predict(self.transform(X)))

    def answers(self, X: Data, classes: Array) -> Answers:
        """Return all that a scorer may ask about some rows."""
        return Answers.of_model(self.model, self.transform(X), classes)


@dataclass(eq=False)
class _VotingNumbers:
    """A list of regressors as one model."""

    ensemble: FittedEnsemble

    def predict(self, X: Data) -> Array:
        return self.ensemble.vote(Poll(X))[:, 0]


class _VotingLabels(_VotingNumbers):
    """A list of classifiers as one model."""

    @property
    def classes_(self) -> Array:
        return self.ensemble.members[0].classes

    def predict_proba(self, X: Data) -> Array:
        return self.ensemble.vote(Poll(X))

    def predict(self, X: Data) -> Array:
        return self.classes_[self.predict_proba(X).argmax(axis=1)]


def find_pruned(model: Model) -> Contender:
    """Find the fitted pruning estimator in a pipeline or a search."""
    inner = unwrap(model)
    if not isinstance(inner.core, BasePruner):
        raise TypeError(
            "The model must be a fitted DiversityPruningClassifier or "
            "DiversityPruningRegressor, alone or in a pipeline or search, not "
            f"{type(inner.core).__name__}."
        )
    check_is_fitted(inner.core)
    return Contender(inner.core, inner.steps)


def tolerance_of(pruner: Model) -> Tolerance | None:
    """Return the tolerance that sets a pruning estimator's size, if one does."""
    sizes = pruner.max_nodes, pruner.n_estimators
    return next((size for size in sizes if isinstance(size, Tolerance)), None)


def keeps_pool(pruner: Model, y: ArrayLike) -> bool:
    """Tell whether a pruning estimator still has the fitted pool that it was given."""
    return bool(pruner.can_predict_pool(y)) and is_kept(pruner.pool, pruner.prefit)


def whole_pool(pruned: Contender) -> FittedEnsemble:
    """Return all members of a kept pool, voting as the pool itself does."""
    task = task_of(pruned.classes)
    pool = unpack(pruned.model.pool, pruned.classes, task).with_classes(pruned.classes)
    pool = pool.silencing(pruned.model.failed_members_)
    return whole_ensemble(pool, pool.rule(make_plan(task=task)))


def find_parent(pruned: Contender, y: ArrayLike, baseline: Model) -> Contender | None:
    """Return the baseline, or else the pool if it was given fitted."""
    pruner = pruned.model
    if baseline is not None:
        _check_baseline(baseline, pruned.classes)
        return Contender(baseline, [])
    if not keeps_pool(pruner, y):
        return None
    if not (is_list(pruner.pool) or pruner.failed_members_):
        return Contender(pruner.pool, pruned.steps)
    voting = _VotingLabels if is_classifier(pruner) else _VotingNumbers
    return Contender(voting(whole_pool(pruned)), pruned.steps)


def _check_baseline(baseline: Model, classes: Array) -> None:
    if isinstance(baseline, type) or not hasattr(baseline, "predict"):
        raise TypeError(
            f"baseline must be a fitted model with a predict method, not {baseline!r}."
        )
    if not is_fitted(baseline):
        raise NotFittedError(
            "baseline is not fitted. Fit it on the training rows first."
        )
    task, declared = task_of(classes), declared_task(baseline)
    if declared is not None and declared != task:
        raise ValueError(
            f"baseline is a {declared.estimator_type}, but the model is a "
            f"{task.estimator_type}. Pass a baseline of the same kind."
        )
    if others := set(getattr(baseline, "classes_", ())) - set(classes):
        raise ValueError(
            f"baseline predicts the labels {show(others)}, but the model has "
            f"{show(classes)}. Fit both on the same labels."
        )


def rows_to_score(
    classes: Array, X: Data, y: ArrayLike, sample_weight: ArrayLike | None
) -> ScoredRows:
    """Check and encode the targets and weights of some test rows."""
    task = task_of(classes)
    targets = task.clean(y, "y", classes)
    check_lengths(X, targets)
    weight = None
    if sample_weight is not None:
        weight = check_weights(sample_weight, "sample_weight", len(targets), "row")
    codes = task.encode(targets, classes, "y", "the model")
    return ScoredRows(codes, classes, weight, features=partial(take_rows, X))


def why_not_fresh(pruned: Contender, X: Data, y: ArrayLike) -> str | None:
    """Say how these rows had a part in making the model, if they seem to have had."""
    pruner, X = copy.copy(pruned.model), pruned.transform(X)
    if pruner.has_seen(X):
        return "these rows include ones that fit got"
    if not keeps_pool(pruner, y):
        return None
    pruner.cv = "auto"  # The setting under which training rows are recognised.
    with warnings.catch_warnings():
        warnings.simplefilter("error", LeakageWarning)
        try:
            if pruner.pool_predictions(X, y).mask is None:
                return None
        except LeakageWarning:
            pass
    return "the pool seems to have been trained on these rows"
