"""Check what a table of predictions holds, and build a `PredictionMatrix` from it."""

import re
from contextlib import suppress
from dataclasses import replace
from itertools import filterfalse

import numpy as np
from numpy.typing import ArrayLike

from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.rules import HARD, MEAN, SOFT, VOTE_RULES, VoteRule
from .._core.predictions.tasks import (
    CLASSIFICATION,
    FOR_NUMBERS,
    NO_CLASSES,
    REGRESSION,
    Task,
    clean_labels,
    clean_target,
    code_dtype,
    encode,
    encode_known,
    is_text,
    look_unrelated,
    respelled,
    task_of,
)
from .._core.utils.checks import check_option, check_weights, show
from .._core.utils.memory import CACHE_SIZED, blocks
from .._core.utils.typing import Array, Data
from .against_target import check_class_order, check_no_target_column
from .class_columns import padded_codes
from .read import TableLike, read_table
from .table import FEW_ROWS, Table, as_values, find_blanks, is_number, spread

_ROUNDING = 1e-6  # How far single precision can leave a probability, or their sum.
_BOOKKEEPING = re.compile(
    r"(?i:|index|idx|unnamed: \d+|(.*[_ .])?(uu)?id|row([_ .]?(id|no|num\w*|names?))?"
    r"|((k|cv|val|test)[_ .-]?)?(fold|split)s?([_ .]?(id|idx|index|no|num\w*))?)"
    r"|.*[a-z]I[dD]"
)
_AS_NUMBERS = (
    "If the predictions are numbers, read them as such: check the file's separator, "
    "decimal mark, header rows and word for blanks, and remove any % sign."
)


def relative_row_weights(weights: Array | None) -> Array | None:
    """Scale row weights to at most about 1; equal ones become None, which is faster."""
    if weights is None or (weights[0] > 0 and (weights == weights[0]).all()):
        return None
    return np.ldexp(weights, -np.frexp(weights.max())[1])  # A power of 2 is exact.


def repeats_per_weight(weights: Array | None) -> float | None:
    """Return how many rows a relative weight of 1 repeats, if weights are counts."""
    if weights is None or (weights % 1).any() or not weights.any():
        return None
    relative = relative_row_weights(weights)
    return float(weights.max() / (1.0 if relative is None else relative.max()))


def as_matrix(
    y_true: ArrayLike,
    predictions: TableLike | Table,
    *,
    voting: str = "hard",
    classes: ArrayLike | None = None,
    mask: TableLike | None = None,
    sample_weight: ArrayLike | None = None,
) -> PredictionMatrix:
    """Check and encode predictions in any form that `read_table` takes."""
    check_option("voting", voting, (*VOTE_RULES, MEAN.name))
    task = REGRESSION if voting == MEAN.name else CLASSIFICATION
    y = task.clean(y_true, "y_true")
    table = read_table(y_true, predictions, classes, mask)
    check_lengths(y, table)
    votes = encode_table(y, table, task, classes, sample_weight)
    rule = VOTE_RULES.get(voting, MEAN)
    if votes.stored_proba is None and not rule.reads_labels:
        raise ValueError(
            f"voting={voting!r} needs probabilities, but predictions holds labels. "
            "Pass probabilities, or use voting='hard'."
        )
    check_no_target_column(table, votes)
    # Members may be measured however wrong they are, once their classes are certain.
    if classes is None and task == CLASSIFICATION:
        is_one_column = votes.stored_proba is not None and table.values.ndim == 2
        if is_one_column or not np.bincount(votes.y, minlength=votes.n_classes).all():
            check_class_order(table, votes)
    return votes.under(rule)


def check_lengths(y: Array, table: Table) -> None:
    """Refuse a target and a table with different numbers of rows."""
    if len(y) != len(table.values):
        raise ValueError(
            f"y_true and predictions have inconsistent lengths: {len(y)} and "
            f"{len(table.values)} rows. Put samples on the first axis and members on "
            "the second."
        )


def encode_table(
    y: Array | None,
    table: Table,
    task: Task,
    classes: ArrayLike | None,
    sample_weight: ArrayLike | None,
) -> PredictionMatrix:
    """Check a table against a clean target. Its vote is the mean of what it holds.

    Without a target, that of the result is all zeros.
    """
    classes = None if classes is None else check_classes(classes)
    if sample_weight is not None:
        n_rows = len(table.values)
        sample_weight = check_weights(sample_weight, "sample_weight", n_rows, "row")
    _check_no_bookkeeping(table)
    _check_mask(table, sample_weight)
    if task == REGRESSION:
        votes = _of_numbers(table)
    elif table.holds_labels:
        votes = _of_labels(table, classes, y)
    else:
        votes = _of_probabilities(table, classes, y)
    return replace(
        votes,
        y=votes.y if y is None else task.encode(y, votes.classes, "y_true", "classes"),
        sample_weight=relative_row_weights(sample_weight),
        repeats_per_weight=repeats_per_weight(sample_weight),
        names=table.names,
    )


def encode_new_table(
    table: Table, rule: VoteRule, classes: Array | None
) -> PredictionMatrix:
    """Check predictions that are to be combined. Unknown classes are those found."""
    if rule == MEAN:
        return _of_numbers(table)
    if not table.holds_labels or _are_certainties(table, rule, classes):
        return _of_probabilities(table, classes).under(rule)
    if not rule.reads_labels:
        raise ValueError(
            f"The selection's {rule.name} vote needs probabilities, but predictions "
            "holds labels. Pass what the members were selected on."
        )
    return _of_labels(table, classes).under(rule)


def _are_certainties(table: Table, rule: VoteRule, classes: Array | None) -> bool:
    """Tell whether whole numbers are probabilities that happen to be all 0 or 1."""
    given = table.values if table.mask is None else table.values[table.mask]
    if given.dtype.kind not in "biuf" or (classes is not None and len(classes) != 2):
        return False
    given = given[np.isfinite(given)]
    could_be_labels = classes is None or (encode(given, classes) >= 0).all()
    if could_be_labels and rule.reads_labels:
        return False
    return bool(np.isin(given, (0, 1)).all())


def guess_task(
    y: ArrayLike | None, table: Table, expects_numbers: bool = False
) -> Task:
    """Tell regression from classification where no option says which it is."""
    target = np.asarray([] if y is None else y)
    if target.dtype.kind == "f" and (target > np.floor(target)).any():
        return REGRESSION
    kinds = {target.dtype.kind, table.values.dtype.kind}
    if table.values.ndim == 3 or not kinds <= set("biuf"):
        return CLASSIFICATION
    given = table.values[:1000]
    given = given if table.mask is None else given[table.mask[:1000]]
    if expects_numbers:  # Labels such as ratings can be scored as numbers, too.
        are_labels = table.holds_labels and np.isin(given, target).mean() > 0.5
        return CLASSIFICATION if are_labels else REGRESSION
    is_binary = y is not None and len(np.unique(target)) <= 2
    could_be_probabilities = not ((given < 0) | (given > 1)).any()
    if table.holds_labels or is_binary or could_be_probabilities:
        return CLASSIFICATION
    return REGRESSION


def check_classes(classes: ArrayLike) -> Array:
    """Return the user's ``classes`` as an array of distinct labels."""
    labels = clean_target(classes, "classes")
    if len(np.unique(labels)) < len(labels):
        raise ValueError(f"classes repeats a label: {show(labels)}.")
    return labels


def _check_no_bookkeeping(table: Table) -> None:
    """Refuse columns that are named as ids or folds are, unless they hold fractions."""
    found = []
    for at, name in enumerate(table.names if table.values.ndim == 2 else ()):
        if _BOOKKEEPING.fullmatch(name.strip()):
            column = as_values(table.values[:, at])
            if column.dtype.kind != "f" or not (column > np.floor(column)).any():
                found.append(name)
    if found:
        raise ValueError(
            f"The columns {show(found)} are named like row numbers, an id or folds. "
            "Name the id in id_column=, pass folds as cv=, and drop the others. If "
            "they are predictions, rename them."
        )


def _check_mask(table: Table, sample_weight: Array | None) -> None:
    if (mask := table.mask) is None:
        return
    counted = mask if sample_weight is None else mask[sample_weight > 0]
    if len(unjudged := np.flatnonzero(~counted.any(axis=0))):
        raise ValueError(
            f"mask hides every prediction of the members {table.show(unjudged)} on the "
            "rows that have weight. Remove them; True marks the entries to use."
        )


def _matrix(
    table: Table, classes: Array, rule: VoteRule, **stored: Data
) -> PredictionMatrix:
    """Return a matrix of checked values, whose targets are all zeros."""
    # The pool's vote may take the targets' place, and is then cast to their type.
    y = np.zeros(len(table.values), np.intp if len(classes) else np.float64)
    mask = None if table.mask is None or table.mask.all() else table.mask.T
    task = task_of(classes)
    return PredictionMatrix(y, classes, rule, stored_mask=mask, task=task, **stored)


def _of_numbers(table: Table) -> PredictionMatrix:
    shape = table.values.shape
    if shape[2:] not in ((), (1,)):
        raise ValueError(
            "Regression takes one number per row and member, but predictions has shape "
            f"{shape}. For probabilities, use a criterion such as 'brier'."
            + table.show_headers()
        )
    numbers = as_real_numbers(table).reshape(shape[:2])
    with np.errstate(invalid="ignore"):
        is_finite = np.isfinite(numbers.sum(dtype=np.float64))
    if not is_finite:
        _check_no_blanks(table, ~np.isfinite(numbers))
        numbers = numbers if table.mask is None else np.where(table.mask, numbers, 0.0)
    return _matrix(table, NO_CLASSES, MEAN, stored_proba=numbers.T[:, None])


def _of_probabilities(
    table: Table, classes: Array | None, y: Array | None = None
) -> PredictionMatrix:
    n_columns = 2 if table.values.ndim == 2 else table.values.shape[2]
    if classes is None and y is not None:
        classes = padded_codes(np.unique(y), n_columns)
    classes = np.arange(n_columns) if classes is None else classes
    if len(classes) != n_columns:
        raise _not_a_column_per_class(table, classes, is_new=y is None)
    proba = as_real_numbers(table)
    excess = _excess(proba)
    if excess is None and table.mask is not None:  # Hidden entries may hold anything.
        usable = table.mask if proba.ndim == 2 else table.mask[..., None]
        proba = np.where(usable, proba, proba.dtype.type(1 / n_columns))
        excess = _excess(proba)
    if excess is None:
        _check_no_blanks(table, ~np.isfinite(np.atleast_3d(proba)).all(axis=2))
        raise _not_probabilities(table, proba)
    stored, is_rounded = np.atleast_3d(proba).transpose(1, 2, 0), excess > _ROUNDING
    return _matrix(table, classes, SOFT, stored_proba=stored, is_rounded=is_rounded)


def _excess(proba: Array) -> float | None:
    """Return how far a sum strays from 1, or None if these are no probabilities."""
    largest = 0.0
    for block in blocks(len(proba), proba[0].size, CACHE_SIZED):
        part = proba[block]
        if not part.min() >= -_ROUNDING:
            return None
        if proba.ndim == 2:
            excess, allowed = float(part.max()) - 1, _ROUNDING
        else:
            excess, allowed = _excess_of_sums(part), 0.01 + _ROUNDING
            if allowed < excess < np.inf and np.allclose(part, part.round(4), 0, 1e-6):
                # Rounding to two decimals moves each class by up to 0.005.
                allowed = min(0.005 * part.shape[2], 0.25) + _ROUNDING
        if not excess <= allowed:
            return None
        largest = max(largest, excess)
    return largest


def _excess_of_sums(proba: Array) -> float:
    dtype, n_classes = np.result_type(proba, np.float32), proba.shape[-1]
    if n_classes == 2:  # In any memory order, this is faster than to reshape.
        sums = np.add(proba[..., 0], proba[..., 1], dtype=dtype)
    else:
        sums = proba.reshape(-1, n_classes) @ np.ones(n_classes, dtype)
    return float(np.maximum(sums.max() - 1, 1 - sums.min()))


def _not_a_column_per_class(table: Table, classes: Array, is_new: bool) -> ValueError:
    is_flat = table.values.ndim == 2
    if is_flat and len(classes) > 2:
        return ValueError(
            "predictions is continuous, with one number per row and member, but there "
            f"are {len(classes)} classes: {show(classes)}. One column of probabilities "
            "serves two classes only. Pass a dict of each member's name to its array "
            "of shape (n_samples, n_classes)." + ("" if is_new else f" {FOR_NUMBERS}")
        )
    held = "two classes" if is_flat else f"{table.values.shape[2]} probability columns"
    fix = "Give each class a column."
    if not is_new:
        fix += (
            " Pass classes= with every label, in the order of the columns or with the "
            "positive one last."
        )
    return ValueError(
        f"predictions has {held}, but the labels are {show(classes)}. {fix}"
        + table.show_headers()
    )


def _of_labels(
    table: Table, classes: Array | None, y: Array | None = None
) -> PredictionMatrix:
    known = np.unique(y) if classes is None and y is not None else classes
    labels = _clean_labels(table, known)
    known = np.unique(labels) if known is None else known
    if _are_consecutive(known, labels):  # No copy, which matters for large tables.
        offset = int(known[0])
        return _matrix(table, known, HARD, stored_labels=labels.T, label_offset=offset)
    with suppress(ValueError):  # Labels are mostly known, and to respell them is slow.
        return _matrix(table, known, HARD, stored_labels=_codes(labels, known).T)
    labels = respelled(labels, known)
    known = _all_classes(table, labels, known) if classes is None else known
    return _matrix(table, known, HARD, stored_labels=_codes(labels, known).T)


def _codes(labels: Array, classes: Array) -> Array:
    codes, owner = np.empty(labels.shape, code_dtype(len(classes))), "the class list"
    for block in blocks(*labels.shape):
        codes[block] = encode_known(labels[block], classes, "predictions", owner)
    return codes


def _clean_labels(table: Table, known: Array | None) -> Array:
    """Return a table's labels, with some label in place of each hidden entry."""
    labels, mask = table.values, table.mask
    empty_is_label = known is not None and "" in known.tolist()
    if labels.dtype.kind not in "biu":
        _check_no_blanks(table, find_blanks(labels, empty_is_label))
    if mask is not None and mask.any():  # Placeholders such as -1 are no classes.
        labels = np.where(mask, labels, labels[divmod(mask.argmax(), table.n_members)])
    if labels.dtype.kind == "O" and known is not None:
        # Name the column that a mix of text and numbers comes from.
        own_kind = [isinstance(label, str) == is_text(known) for label in labels[0]]
        if any(own_kind) and not all(own_kind):
            odd = np.flatnonzero(np.logical_not(own_kind))
            raise ValueError(
                f"Unknown label type: predictions mixes types. The columns "
                f"{table.show(odd)} do not hold labels like {show(known)}. Drop them, "
                "or give all members' labels the same type."
            )
    return clean_labels(labels, "predictions")


def _are_consecutive(known: Array, labels: Array) -> bool:
    """Tell whether `labels` are integers from a run of `known` integers."""
    if labels.dtype.kind not in "iu" or known.dtype.kind not in "iu" or known[0] < 0:
        return False
    is_run = (known == known[0] + np.arange(len(known))).all()
    if not is_run or labels.max() > known[-1]:
        return False
    return bool(known[0] <= np.iinfo(labels.dtype).min or known[0] <= labels.min())


def _all_classes(table: Table, labels: Array, true: Array) -> Array:
    """Add the predicted labels that the target lacks, if they are a minority."""
    predicted, sample = np.unique(labels), labels[spread(len(labels), 1000)]
    unknown = encode(sample, true) < 0
    odd = np.flatnonzero((unknown.mean(axis=0) > 0.5) & (sample != sample[0]).any(0))
    odd = odd if len(sample) >= FEW_ROWS and len(true) > 1 else odd[:0]
    if not len(odd) and not look_unrelated(true, predicted):
        return np.union1d(true, predicted)
    who = f"the members {table.show(odd)} predict" if len(odd) else "predictions has"
    said = np.unique(sample[:, odd]) if len(odd) else predicted
    fix = f"Percentages must be divided by 100. {FOR_NUMBERS}"
    raise ValueError(
        f"y_true has the labels {show(true)}, but {who} {show(said)}. Use the same "
        "labels in both (a forest's trees predict positions in its classes_), or list "
        "them all in classes=. Drop any column of ids. "
        + (_AS_NUMBERS if is_text(predicted) else fix)
    )


def _check_no_blanks(table: Table, blank: Array) -> None:
    """Refuse the blanks, marked (rows, members), that the mask does not hide."""
    blank = blank if table.mask is None else blank & table.mask
    if blank.any():
        members = table.show(np.flatnonzero(blank.any(axis=0)))
        row = table.show_row(int(blank.any(axis=1).argmax()))
        raise ValueError(
            f"The predictions of the members {members} contain NaN or infinity, or "
            f"other missing values, first in {row}. Remove those members, or pass a "
            "mask that is False for those entries, such as mask=table.notna()."
        )


def as_real_numbers(table: Table) -> Array:
    """Return the values as floats, with NaN for blanks, and refuse text."""
    values = table.values
    if values.dtype.kind in "biuf":
        return values if values.dtype.kind == "f" else values.astype(np.float64)
    if values.dtype.kind == "c":
        raise ValueError("Complex data not supported: predictions must be real.")
    unread = find_blanks(values)
    if table.mask is not None:
        unread[~table.mask] = True
    values = np.where(unread, np.nan, values.astype(object))
    examples = {}
    for member in range(table.n_members):
        try:
            values[:, member].astype(np.float64)
        except (TypeError, ValueError):
            examples[member] = next(filterfalse(is_number, values[:, member].flat))
    if examples:
        raise ValueError(
            f"The columns {table.show(list(examples))} hold text, such as "
            f"{next(iter(examples.values()))!r}, where numbers are needed. Drop any id "
            f"or target column. {_AS_NUMBERS}"
        )
    return values.astype(np.float64)


def _not_probabilities(table: Table, values: Array) -> ValueError:
    """Word which members' finite `values` are not probabilities, and why."""
    bad = [at for at in range(table.n_members) if _excess(values[:, [at]]) is None]
    own = values[:, bad] if table.mask is None else values[:, bad][table.mask[:, bad]]
    found = f"they range from {own.min():.3g} to {own.max():.3g}"
    if values.ndim == 3:
        sums = own.sum(axis=-1)
        found += f", and their sums from {sums.min():.3g} to {sums.max():.3g}"
        inverse, other = "softmax", "Give every class a column."
    else:
        inverse, other = "expit", f"Drop any id column. {FOR_NUMBERS}"
    fix = f"If they are percentages, divide them by 100. {other}"
    if own.min() < 0:
        fix = f"If they are logits or logarithms, apply scipy.special.{inverse}."
        if values.ndim == 2:
            fix += f" {FOR_NUMBERS}"
    return ValueError(
        f"The predictions of the members {table.show(bad)} are not probabilities: "
        f"{found}. {fix} A blend with scoring='roc_auc' "
        "takes any scores." + table.show_headers(bad[0])
    )
