"""Check the arrays that users pass, and build `PredictionMatrix` from them."""

import numpy as np
from numpy.typing import ArrayLike

from .._utils.blocks import CACHE_SIZED, blocks
from .._utils.checks import check_option, check_weights, show
from .._utils.typing import Array
from .labels import (
    as_label_array,
    clean_labels,
    clean_target,
    code_dtype,
    encode,
    encode_known,
    look_unrelated,
)
from .matrix import PredictionMatrix
from .rules import MEAN, VOTE_RULES
from .tasks import CLASSIFICATION, NO_CLASSES, REGRESSION, as_numbers


def relative_row_weights(weights: Array | None) -> Array | None:
    """Scale row weights to at most about 1; equal ones become None, which is faster."""
    if weights is None or (weights[0] > 0 and (weights == weights[0]).all()):
        return None
    return np.ldexp(weights, -np.frexp(weights.max())[1])  # A power of 2 is exact.


def are_probabilities(proba: Array) -> bool:
    """Tell whether the last axis is non-negative and sums to one."""
    sums = proba @ np.ones(proba.shape[-1], dtype=np.result_type(proba, np.float32))
    return bool(proba.min() >= -1e-9 and sums.min() > 0.99 and sums.max() < 1.01)


def as_prediction_array(predictions: ArrayLike) -> Array:
    """Return predictions as an array of two or three dimensions."""
    array = as_label_array(predictions)
    if array.ndim not in (2, 3):
        raise ValueError(
            "predictions must hold labels of shape (n_samples, n_members) or "
            "probabilities of shape (n_samples, n_members, n_classes), but has shape "
            f"{array.shape}."
        )
    if array.shape[1] == 0:
        raise ValueError("The pool is empty: predictions has no members.")
    if array.shape[0] == 0:
        raise ValueError("predictions has 0 samples. Pass at least one row.")
    return array


def as_matrix(
    y_true: ArrayLike,
    predictions: ArrayLike,
    *,
    voting: str = "hard",
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> PredictionMatrix:
    """Check and encode samples-first predictions."""
    check_option("voting", voting, (*VOTE_RULES, MEAN.name))
    task = REGRESSION if voting == MEAN.name else CLASSIFICATION
    array = as_prediction_array(predictions)
    y = task.clean(y_true, "y_true")
    if len(y) != len(array):
        raise ValueError(
            f"y_true and predictions have inconsistent lengths: {len(y)} and "
            f"{len(array)} rows. Put samples on the first axis and members on the "
            "second."
        )
    if classes is not None:
        classes = clean_target(classes, "classes")
        if len(np.unique(classes)) < len(classes):
            raise ValueError(f"classes repeats a label: {show(classes)}.")
    if sample_weight is not None:
        sample_weight = check_weights(sample_weight, "sample_weight", len(y), "row")
    if mask is not None:
        mask = _check_mask(mask, array.shape[:2], sample_weight)

    labels, proba, offset = None, None, 0
    if task == REGRESSION:
        classes, proba = NO_CLASSES, _check_numbers(array, mask).T[:, None]
    elif array.ndim == 3:
        classes = _probability_classes(y, classes, array.shape[2])
        proba = _check_probabilities(array, mask).transpose(1, 2, 0)
    elif not VOTE_RULES[voting].reads_labels:
        raise ValueError(
            f"voting={voting!r} needs probabilities, but predictions holds labels. "
            "Pass shape (n_samples, n_members, n_classes), or use voting='hard'."
        )
    else:
        if mask is not None:
            array = _overwrite_hidden_labels(array, mask)
        classes, codes, offset = _encode_predictions(y, array, classes)
        labels = codes.T
    return PredictionMatrix(
        y=task.encode(y, classes, "y_true", "classes"),
        classes=classes,
        rule=VOTE_RULES.get(voting, MEAN),
        stored_labels=labels,
        stored_proba=proba,
        stored_mask=None if mask is None else mask.T,
        sample_weight=relative_row_weights(sample_weight),
        label_offset=offset,
        task=task,
    )


def _check_mask(
    values: ArrayLike, shape: tuple[int, ...], sample_weight: Array | None
) -> Array | None:
    mask = np.asarray(values)
    if mask.shape != shape or not (mask.dtype == bool or np.isin(mask, (0, 1)).all()):
        raise ValueError(
            f"mask must be boolean of shape {shape}, True where a prediction may be "
            f"used, but is {mask.dtype} of shape {mask.shape}."
        )
    counted = mask if sample_weight is None else mask[sample_weight > 0]
    unjudged = np.flatnonzero(~counted.any(axis=0))
    if len(unjudged):
        raise ValueError(
            f"mask hides every prediction of the members {show(unjudged)} on the rows "
            "that have weight. Remove those members; True marks the entries to use."
        )
    return None if mask.all() else mask.astype(bool, copy=False)


def _overwrite_hidden_labels(labels: Array, mask: Array) -> Array:
    """Keep placeholders such as -1 or NaN from being taken for classes."""
    some_label = labels[mask[:, 0].argmax(), 0]
    return np.where(mask, labels, some_label)


def _probability_classes(y: Array, classes: Array | None, n_columns: int) -> Array:
    if classes is None:
        classes = np.unique(y)
        is_codes = classes.dtype.kind in "iu" and classes[0] == 0
        if is_codes and classes[-1] < n_columns:
            classes = np.arange(n_columns)
    if len(classes) != n_columns:
        raise ValueError(
            f"predictions has {n_columns} probability columns, but the labels are "
            f"{show(classes)}. Pass classes= with the label of each column."
        )
    return classes


def _check_numbers(array: Array, mask: Array | None) -> Array:
    if array.ndim == 3 and array.shape[2] != 1:
        raise ValueError(
            "Regression takes one number per row and member, but predictions has shape "
            f"{array.shape}. For probabilities, use a criterion such as 'brier'."
        )
    numbers = array if array.dtype.kind == "f" else as_numbers(array, "predictions")
    numbers = numbers.reshape(array.shape[:2])
    if np.isfinite(numbers.sum(dtype=np.float64)):
        return numbers
    numbers = numbers if mask is None else np.where(mask, numbers, 0.0)
    if len(bad := np.flatnonzero(~np.isfinite(numbers).all(axis=0))):
        raise ValueError(
            f"The predictions of the members {show(bad)} contain NaN or infinity. "
            "Remove those members, or pass a mask that is False for those entries."
        )
    return numbers


def _check_probabilities(proba: Array, mask: Array | None) -> Array:
    if proba.dtype.kind != "f":
        proba = proba.astype(np.float64)
    n_rows, n_members, n_classes = proba.shape
    for block in blocks(n_rows, n_members * n_classes, CACHE_SIZED):
        if are_probabilities(proba[block].reshape(-1, n_classes)):
            continue
        if mask is not None:  # Hidden entries may hold anything, NaN included.
            tidy = np.where(mask[..., None], proba, proba.dtype.type(1 / n_classes))
            return _check_probabilities(tidy, None)
        bad = [m for m in range(n_members) if not are_probabilities(proba[block, m])]
        raise ValueError(
            f"The predictions of the members {show(bad)} are not probabilities: each "
            "must be finite (no NaN), not negative, and sum to 1 over the last axis."
        )
    return proba


def _encode_predictions(
    y: Array, labels: Array, classes: Array | None
) -> tuple[Array, Array, int]:
    """Return the classes, the codes plus an offset, and that offset."""
    known = np.unique(y) if classes is None else classes
    if labels.dtype.kind in "iu" and known.dtype.kind in "iu":
        # Consecutive integers need no copy, which matters for large matrices.
        first = int(known[0])
        consecutive = (known == first + np.arange(len(known))).all() and first >= 0
        if consecutive and first <= labels.min() and labels.max() <= known[-1]:
            return known, labels, first

    labels = clean_labels(labels, "predictions")
    row_blocks = blocks(*labels.shape)
    if classes is None:
        unknown = any((encode(labels[block], known) < 0).any() for block in row_blocks)
        classes = _all_classes(known, np.unique(labels)) if unknown else known
    codes = np.empty(labels.shape, code_dtype(len(classes)))
    for block in row_blocks:
        codes[block] = encode_known(labels[block], classes, "predictions", "classes")
    return classes, codes, 0


def _all_classes(true: Array, predicted: Array) -> Array:
    if look_unrelated(true, predicted):
        raise ValueError(
            f"y_true has the labels {show(true)}, but predictions has "
            f"{show(predicted)}. Use the same labels in both (a forest's trees predict "
            "positions in its classes_), or list them all in classes=."
        )
    return np.union1d(true, predicted)
