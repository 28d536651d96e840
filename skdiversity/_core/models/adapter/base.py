"""Ask a model that follows scikit-learn's conventions, and check what it answers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV

from ...predictions.rules import TOLERANCE
from ...predictions.tasks import Task, as_numbers, clean_labels
from ...utils.checks import show
from ...utils.typing import Array, Data, Model
from ..inputs import count_rows
from ..parts import all_parts, comes_from, copy_rows, is_stock, may_write, params_of
from ..structure import declared_task, unwrap

_LARGEST_ROUNDING = 0.01
"""How far from 1 the sum of a row of probabilities may be."""
ONE_VS_ALL = "multiclassova", "multiclass_ova", "ova", "ovr", "MultiClassOneVsAll"
_MONOTONIC = "monotonic_cst", "monotone_constraints", "monotone_constraint", "mc"
_THRESHOLDED = FixedThresholdClassifier, TunedThresholdClassifierCV


@dataclass(frozen=True)
class ColumnSettings:
    """What a model was told about its columns, which are given by position."""

    categorical: tuple[int, ...] = ()
    missing: float | None = None
    """The value that it takes for missing, besides NaN."""
    is_constrained: bool = False
    """Whether any part of it has a monotonic constraint."""


class Adapter:
    """A fitted model, which may be a pipeline or a search.

    The methods that ask it take rows whose columns are in the order of training. They
    never let the model change those rows.
    """

    def __init__(self, model: Model, labels: Array | None = None) -> None:
        self.model, self.labels = model, labels
        inner = unwrap(model)
        self.core, self.steps = inner.core, inner.steps

    @property
    def name(self) -> str:
        """The kind of model, to print."""
        is_wrapped = isinstance(self.core, PositionalModel)
        return type(self.core.model if is_wrapped else self.core).__name__

    @property
    def task(self) -> Task | None:
        """The task that it is for, if it tells."""
        return declared_task(self.core)

    @property
    def answers_as_it_is(self) -> bool:
        """Whether its own ``predict`` and ``predict_proba`` say what this one does."""
        return not (self._predict_is_raw or self._is_one_vs_all)

    @property
    def has_proba(self) -> bool:
        """Whether it gives probabilities."""
        return hasattr(self.model, "predict_proba")

    @property
    def counts_classes(self) -> bool:
        """Whether it knows its classes only as the positions 0, 1, 2, ..."""
        return isinstance(self.model, PositionalModel)

    @property
    def n_classes(self) -> int | None:
        """The number of those positions, if it tells."""
        return int(self.model.n_classes)

    @cached_property
    def classes(self) -> Array | None:
        """The label of each column of its probabilities, if that is known."""
        if self.counts_classes:
            return self.labels
        own = getattr(self.model, "classes_", None)
        return None if own is None or not len(own) else self._decode(np.asarray(own))

    def labels_among(self, known: Array | None) -> Array:
        """Return the labels of its positions, given the sorted labels seen."""
        count = self.n_classes
        if known is not None and count in (None, len(known)):
            return known
        if count and (known is None or set(known.tolist()) <= set(range(count))):
            return np.arange(count)
        raise ValueError(
            f"The {self.name} knows its {count or 'own'} classes only by position, and "
            f"the labels seen are {show([] if known is None else known)}. Pass a y "
            "with every class, or with each label's position."
        )

    def predict_numbers(self, X: Data) -> Array:
        """Return a regressor's prediction for each row."""
        numbers = as_numbers(self._one_per_row(self._predict(X), X), "its answer")
        if not np.isfinite(numbers).all():
            raise ValueError("predict gave NaN or infinity.")
        return numbers

    def predict_labels(self, X: Data) -> Array:
        """Return a classifier's decision for each row."""
        if self._predict_is_raw:
            assert self.classes is not None
            return self.classes[self.predict_proba(X).argmax(axis=1)]
        return self._decode(self._one_per_row(self._predict(X), X))

    def predict_proba(self, X: Data, as_given: bool = False) -> Array:
        """Return a probability for each row and each of its `classes`.

        Unless `as_given`, they are in double precision, and any rounding that
        ``log_loss`` would complain of is undone.
        """
        proba = given = self._predict_proba(X)
        width = proba.shape[-1] if self.classes is None else len(self.classes)
        if proba.shape != (expected := (count_rows(X), width)):
            raise ValueError(f"predict_proba gave shape {proba.shape}, not {expected}.")
        proba = proba.astype(np.float64, copy=False)
        least, most, excess = _extremes(proba)
        if least >= 0 and most <= 1 and excess <= TOLERANCE:
            return given if as_given else proba
        is_rescaled = self._is_one_vs_all and excess < width
        if not (least >= -1e-9 and (excess < _LARGEST_ROUNDING or is_rescaled)):
            raise ValueError(
                "predict_proba gave NaN, or rows that do not sum to 1, so they are no "
                "probabilities. If they are raw scores, apply the link in "
                "predict_proba. In a pool, voting='hard' needs only the labels."
            )
        if as_given and not is_rescaled:
            return given
        proba = np.maximum(proba, 0)
        return proba / proba.sum(axis=1, keepdims=True)

    def predict_margins(self, X: Data) -> Array | None:
        """Return what its ``decision_function`` says, if it has one."""
        if self._predict_is_raw or not hasattr(self.model, "decision_function"):
            return None
        return np.asarray(self.model.decision_function(self.prepare(X)))

    def prepare(self, X: Data) -> Data:
        """Return rows as `run` takes them."""
        return copy_rows(X) if self._may_write else X

    def run(self, prepared: Data) -> object:
        """Make the library's own call for a prediction, and nothing else."""
        return self.model.predict(prepared)

    @cached_property
    def may_overrule_proba(self) -> bool:
        """Whether it may, by design, predict another class than its likeliest."""
        if self.counts_classes or not self.has_proba:
            return False
        for part in all_parts(self.model):
            params = params_of(part)
            # An SVM strays a little from its probabilities, but only weights mean it.
            is_shifted = params.get("probability") is True and params["class_weight"]
            if not is_stock(part) or isinstance(part, _THRESHOLDED) or is_shifted:
                return True
        return self.stated_threshold is not None

    @property
    def stated_threshold(self) -> float | None:
        """From which probability of the second of `classes` it says that it decides."""
        core = self.core
        names = "best_threshold_", "threshold_", "threshold"
        stated = next((getattr(core, n) for n in names if hasattr(core, n)), None)
        if not isinstance(stated, float | np.floating):
            return None
        positive = getattr(core, "pos_label", None)
        is_first = positive is not None and positive == core.classes_[0]
        return 1 - float(stated) if is_first else float(stated)

    def column_settings(self) -> ColumnSettings:
        """Return what it was told about its columns, as far as they are those of X."""
        parts = map(params_of, all_parts(self.model))
        given = [params.get(name) for params in parts for name in _MONOTONIC]
        own = self._own_column_settings()
        is_constrained = own.is_constrained or any(map(has_signs, given))
        own = ColumnSettings() if self.steps else own
        return replace(own, is_constrained=is_constrained)

    def _own_column_settings(self) -> ColumnSettings:
        marked = getattr(self.core, "is_categorical_", None)
        return ColumnSettings(
            () if marked is None else tuple(np.flatnonzero(marked).tolist())
        )

    def _predict(self, X: Data) -> Array:
        return np.asarray(self.run(self.prepare(X)))

    def _predict_proba(self, X: Data) -> Array:
        return np.asarray(self.model.predict_proba(self.prepare(X)))

    @cached_property
    def _predict_is_raw(self) -> bool:
        """Whether its answers must be worked out from what ``predict`` gives."""
        return self.counts_classes

    @cached_property
    def _may_write(self) -> bool:
        return may_write(self.model)

    @cached_property
    def _is_one_vs_all(self) -> bool:
        """Whether some part gives each class a sigmoid of its own."""
        return any(
            params_of(part).get(name) in ONE_VS_ALL
            for part in all_parts(self.model)
            for name in ("objective", "loss_function")
            if comes_from(part, "lightgbm", "catboost")
        )

    def _decode(self, answers: Array) -> Array:
        answers = clean_labels(answers, "Its answer")
        return answers if self.labels is None else self.labels[answers.astype(np.intp)]

    @staticmethod
    def _one_per_row(answers: Array, X: Data) -> Array:
        n_rows = count_rows(X)
        if answers.shape not in ((n_rows,), (n_rows, 1)):
            raise ValueError(
                f"predict gave shape {answers.shape}, not one answer per row. Only "
                "one target at a time is supported."
            )
        return answers.ravel()


@dataclass
class PositionalModel:
    """A model without ``classes_`` that gives probabilities, as neural networks do."""

    model: Model
    n_classes: int

    @classmethod
    def if_needed(cls, model: Model, X: Data) -> Model:
        """Wrap a classifier if its answers on some rows show that it is such a one."""
        said = cls(model, 0).predict(copy_rows(X))
        width = said.shape[1] if said.ndim == 2 else 1
        if said.dtype.kind != "f" or (width == 1 and not (said % 1 > 0).any()):
            return model
        labels = np.asarray(model.predict(copy_rows(X)))
        if hasattr(model, "predict_proba") and not np.array_equal(labels, said):
            # Its own decisions would be lost, so they must be the likeliest classes.
            likeliest = with_both_classes(said).argmax(axis=1)
            own, top = (
                np.unique(v, return_inverse=True)[1] for v in (labels, likeliest)
            )
            if not np.array_equal(own, top):
                return model
        return cls(model, max(width, 2))

    def predict(self, X: Data) -> Array:
        """Return its answers as it gives them."""
        ask = getattr(self.model, "predict_proba", self.model.predict)
        return np.asarray(ask(X))

    def predict_proba(self, X: Data) -> Array:
        """Return one column for each class."""
        return with_both_classes(self.predict(X))


def _extremes(proba: Array) -> tuple[float, float, float]:
    """Return the least and the largest entry, and how far a row's sum gets from 1."""
    if len(proba) == 1:  # Each of NumPy's calls would take longer than all of this.
        row = proba[0].tolist()
        return min(row), max(row), abs(sum(row) - 1)
    return proba.min(), proba.max(), np.abs(proba @ np.ones(proba.shape[1]) - 1).max()


def with_both_classes(proba: Array) -> Array:
    """Add the first of two classes to probabilities that are only the second's."""
    proba = proba.reshape(len(proba), -1)
    return np.hstack([1 - proba, proba]) if proba.shape[1] == 1 else proba


def has_signs(constraints: object) -> bool:
    """Tell whether monotonic constraints, as any library writes them, are not all 0."""
    if isinstance(constraints, str):  # Such as "(1,0,-1)" or "age:1,debt:-1".
        return bool(re.search(r"(?<![\w.])1\b(?!:)", constraints))
    if isinstance(constraints, Mapping):
        return any(constraints.values())
    return bool(np.any(np.asarray(constraints, dtype=bool)))
