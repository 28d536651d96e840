"""The rows that judge sizes for a `Tolerance`, and that no model may have seen."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import PredefinedSplit

from .._core.models.inputs import Dataset, as_rows, count_rows, take_rows
from .._core.sketch import holds_sketched_rows, sketch_rows
from .._core.utils.checks import is_count, is_fraction, show
from .._core.utils.typing import Array, Data, Folds, Model
from .._scoring.answers import Answers, Features, Outputs
from .._scoring.influence import ScoredRows
from ..exceptions import LeakageWarning
from .drift import is_unlike
from .leaks.evidence import training_evidence
from .splits import HELD_OUT_SHARE, Split, hold_out, make_splits
from .tolerance import Origin, Tolerances

FRESH_SHARE = 0.5
"""The share that is set aside of rows which a fitted model never saw."""
_SURE_TO_OCCUR = 5
"""A class of which so many rows are expected is not absent by chance."""


@dataclass(frozen=True)
class ValidationSet:
    """What may be lost, and rows that have no part in making any of the models."""

    tolerances: Tolerances
    data: Dataset
    origin: Origin

    def scored_rows(self, classes: Array, parent: Outputs) -> ScoredRows:
        """Return the rows to score on. Without labels, the parent is always right."""
        data = self.data
        if data.has_labels:
            y = data.task.encode(data.y, classes, "y_check", "the model")
        elif isinstance(parent, Answers):
            y = parent.decisions
        else:
            y = data.task.decide(parent)
        features = None if data.X is None else Features(data.X, np.arange(len(y)))
        return ScoredRows(y, classes, data.score_weight, data.groups, features)

    def other_rows(self, X: Data) -> Data:
        """Return the rows of X that are not among these, or None if there are none."""
        if X is None:
            return None
        X, own = as_rows(X), sketch_rows(self.data.X, len(self.data.y))
        is_other = ~np.isin(sketch_rows(X, count_rows(X)), own)
        return take_rows(X, np.flatnonzero(is_other)) if is_other.any() else None


def split_validation(
    data: Dataset,
    tolerances: Tolerances | None,
    X_check: Data,
    y_check: ArrayLike | None,
    *,
    fitted: Model,
    seed: int,
    cv: Folds | None = "auto",
) -> tuple[Dataset, ValidationSet | None]:
    """Return the rows to learn from and, if there are tolerances, the validation set.

    Parameters
    ----------
    data : Dataset
        The rows that ``fit`` got.
    tolerances : Tolerances or None
        What may be lost. An empty list only has X_check checked, for another use.
    X_check, y_check : array-like or None
        The user's own validation rows. Without them, some of `data` is set aside.
    fitted : model or None
        Whatever is used as it is, and so must not have been trained on the rows.
    seed : int
        Seeds the rows that are set aside.
    cv : str, number, splitter or None, default="auto"
        The ``cv`` of a model that is still to be trained, or None if it is fitted.
    """
    if tolerances is None:
        if X_check is not None or y_check is not None:
            raise ValueError(
                "X_check and y_check only judge sizes for a Tolerance, and there is "
                "none. Pass one as n_estimators or max_nodes, or leave them out."
            )
        return data, None
    if X_check is not None or y_check is not None:
        check = _read_check_rows(data, X_check, y_check, bool(tolerances.each))
        _refuse_seen_rows(data, check, fitted)
        if any(tolerance.scoring is None for tolerance in tolerances.each):
            _refuse_missing_classes(data, check)
        _refuse_unlike_rows(data, check)
        return data, ValidationSet(tolerances, check, "check")
    if evidence := training_evidence(fitted, data):
        raise no_validation_rows(f"a fitted model was trained on these ({evidence})")
    if cv is None:
        kept, held = halve(data.task.strata(data.y), data.groups, seed)
    else:
        kept, held = _set_aside(data, cv, seed)
    return data.take(kept), ValidationSet(tolerances, data.take(held), "holdout")


def no_validation_rows(reason: str) -> LeakageWarning:
    """Word the refusal of rows that a model has seen."""
    return LeakageWarning(
        f"A Tolerance has no unseen rows to judge sizes on: {reason}. Pass rows that "
        "the model never saw as X_check and y_check, or pass it unfitted."
    )


def halve(strata: Array, groups: Array | None, seed: int) -> Split:
    """Divide rows that no model saw into those to learn from and those to judge on."""
    kept, held = hold_out(FRESH_SHARE, strata, groups, seed)
    if not len(held):
        raise _too_few(len(strata))
    return kept, held


def _set_aside(data: Dataset, cv: Folds, seed: int) -> Split:
    """Divide the rows before any training."""
    if isinstance(cv, str) or is_count(cv) or is_fraction(cv):
        cv = HELD_OUT_SHARE
    elif isinstance(cv, PredefinedSplit) or not hasattr(cv, "split"):
        raise ValueError(
            "A Tolerance sets rows aside, which would shift the positions that cv "
            "lists. Pass X_check and y_check, or a splitter such as KFold as cv."
        )
    try:  # A splitter is obeyed, since it may know about time or groups.
        ((kept, held),) = make_splits(cv, data, folds=False, seed=seed)
    except ValueError as error:
        raise _too_few(len(data.y), f" {error}") from error
    # The splits pass over a class without weight, but its rows would still be scored.
    classes_in = data.task.classes_in
    if len(unseen := np.setdiff1d(classes_in(data.y), classes_in(data.y[kept]))):
        raise ValueError(
            f"A Tolerance would set aside every row of the classes {show(unseen)}, "
            "which no model could then learn. Pass X_check and y_check, so that all "
            "of X is trained on."
        )
    return np.sort(kept), np.sort(held)


def _too_few(n_rows: int, cause: str = "") -> ValueError:
    return ValueError(
        f"No rows could be set aside for a Tolerance from {n_rows} samples. Pass more "
        f"rows or groups, X_check and y_check, or a fixed size.{cause}"
    )


def _read_check_rows(
    data: Dataset, X: Data, y: ArrayLike | None, is_scored: bool
) -> Dataset:
    if X is None or (y is None and data.has_labels and is_scored):
        raise ValueError("Pass both X_check and y_check, or neither.")
    X = as_rows(X)
    if y is None:
        return Dataset(data.task, X, np.zeros(count_rows(X)), has_labels=False)
    target = data.task.clean(y, "y_check")
    if count_rows(X) != len(target):
        raise ValueError(
            f"X_check has {count_rows(X)} rows, but y_check has {len(target)}."
        )
    return Dataset(data.task, X, target)


def _refuse_seen_rows(data: Dataset, check: Dataset, fitted: Model) -> None:
    if holds_sketched_rows(data.X, sketch_rows(check.X)):
        leak = "X_check repeats rows of X"
    elif evidence := training_evidence(fitted, check):
        leak = f"The model was trained on X_check ({evidence})"
    else:
        return
    raise LeakageWarning(
        f"{leak}, so the model would be judged too kindly. Pass rows that have no "
        "part in training, selection or refitting."
    )


def _refuse_missing_classes(data: Dataset, check: Dataset) -> None:
    """Ask for rows of each class, since the default scoring is to keep them all."""
    if not (data.task.has_classes and data.has_labels):
        return
    classes, counts = np.unique(data.y, return_counts=True)
    is_due = counts * len(check.y) >= _SURE_TO_OCCUR * len(data.y)
    is_present = np.isin(classes, check.y)
    # Labels that the model does not know get a better message later.
    if np.isin(check.y, classes).all() and (is_due & ~is_present).any():
        raise ValueError(
            f"y_check has no row of the classes {show(classes[is_due & ~is_present])}, "
            "so a size could give them up unnoticed. Pass rows of every class."
        )


def _refuse_unlike_rows(data: Dataset, check: Dataset) -> None:
    # Labels that the model does not know get a better message later.
    if data.task.has_classes and not {*check.y.tolist()} <= {*data.y.tolist()}:
        check = replace(check, has_labels=False)
    if is_unlike(data, check):
        raise ValueError(
            "What X teaches does not hold on X_check, so a promise made there would "
            "be empty. Prepare X_check as X was, and keep y_check in its order. At the "
            "end of a Pipeline, pass transform_input=['X_check'], or put the steps "
            "inside the pool or estimator. If the rows have truly changed so much, "
            "leave X_check out, and pass them as X to a model that is already fitted."
        )
