"""Recognise what is commonly wrong with a table of predictions, and say so."""

import re
from numbers import Real

import numpy as np

from .._predictions.labels import encode, is_missing, is_text
from .._predictions.matrix import PredictionMatrix
from .._utils.blocks import blocks
from .._utils.checks import show, warn
from .._utils.typing import Array
from .read import Table

_FEW_ROWS = 10  # With fewer, anything can be a coincidence.
_ID_NAME = re.compile(r"^(|index|unnamed: \d+|(.*[_ ])?id|row.*)$", re.IGNORECASE)
_FRACTION = re.compile(r"^\W*\d*[.,]\d|\d ?%$")
_DROP_IDS = "Drop them, or make them the index, as with read_csv(..., index_col=0)."


def check_no_blanks(table: Table, blank: Array) -> None:
    """Refuse the blanks, marked (rows, members), that the mask does not hide."""
    blank = blank if table.mask is None else blank & table.mask
    if blank.any():
        members = table.show(np.flatnonzero(blank.any(axis=0)))
        raise ValueError(
            f"The predictions of the members {members} contain NaN or infinity, or "
            f"other missing values, first in row {blank.any(axis=1).argmax()}. Remove "
            "those members, or pass a mask that is False for those entries, such as "
            "mask=table.notna()."
        )


def find_blanks(values: Array, empty_is_label: bool = False) -> Array:
    """Mark the entries that are None, NaN, infinite or empty text."""
    if values.dtype.kind == "f":
        return ~np.isfinite(values)
    blank = np.zeros(values.shape, dtype=bool)
    if values.dtype.kind == "O" and any(map(is_missing, set(values.flat))):
        blank = np.fromiter(map(is_missing, values.flat), bool).reshape(values.shape)
        values = np.where(blank, np.nan, values)
    if values.dtype.kind in "OUT" and not empty_is_label:
        blank |= values == ""
    return blank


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
            examples[member] = next(filter(_is_no_number, values[:, member].flat))
    if examples:
        raise _text_columns(table, examples)
    return values.astype(np.float64)


def _text_columns(table: Table, examples: dict[int, str]) -> ValueError:
    return ValueError(
        f"The columns {table.show(list(examples))} hold text, such as "
        f"{next(iter(examples.values()))!r}, where numbers are needed. Drop any id or "
        "target column. If they are predictions, read them as numbers: check the "
        "file's separator, decimal mark and header rows, and remove any % sign."
    )


def _is_no_number(value: str) -> bool:
    try:
        float(value)
    except (TypeError, ValueError):
        return True
    return False


def not_probabilities(table: Table, values: Array, bad: Array) -> ValueError:
    """Word why the finite `values` of the `bad` members are not probabilities."""
    ids = [at for at in bad if values.ndim == 2 and _is_id(table, values, at)]
    if ids:
        return _id_columns(table, ids)
    own = values[:, bad] if table.mask is None else values[:, bad][table.mask[:, bad]]
    low, high = float(own.min()), float(own.max())
    sums = own.sum(axis=-1) if values.ndim == 3 else None
    if high <= 0:
        fix = "They look like log-probabilities or logits. Apply numpy.exp or expit."
    elif low < 0:
        function = "expit" if sums is None else "softmax over the classes"
        fix = (
            f"They look like logits or decision scores. Apply scipy.special.{function}."
        )
    elif sums is None and len(np.unique(own)) <= 2:
        fix = "They look like labels or the target. Drop them, or pass probabilities."
    elif 1 < high <= 100 if sums is None else np.allclose(sums, 100, atol=10):
        fix = "They look like percentages. Divide them by 100."
    elif sums is None:
        fix = "Drop any id or feature column, and turn scores into probabilities."
    else:
        fix = (
            f"Their sums range from {sums.min():.3g} to {sums.max():.3g}, but must be "
            "1 over the last axis. Give every class a column, and divide by the sum."
        )
    if sums is None:
        fix += " For a numeric target, pass criterion='squared_error'."
    return ValueError(
        f"The predictions of the members {table.show(bad)} are not probabilities: "
        f"they range from {low:.3g} to {high:.3g}. {fix}"
    )


def _is_id(table: Table, values: Array, member: int) -> bool:
    """Tell whether a column counts or names the rows."""
    column = values[:, member]
    if len(column) < 3 or (column[:100] % 1 != 0).any():
        return False
    steps = np.diff(np.sort(column))
    if _ID_NAME.match(table.names[member]) or (steps == 1).all():
        return bool(steps.all())
    return len(column) >= _FEW_ROWS and bool((np.diff(column) > 0).all())


def _id_columns(table: Table, ids: list[int]) -> ValueError:
    return ValueError(
        f"The columns {table.show(ids)} look like row numbers or an id, not like "
        f"predictions. {_DROP_IDS}"
    )


def check_no_id_among_numbers(table: Table, numbers: Array, y: Array) -> None:
    """Refuse a column that counts the rows, unless it does predict the target."""
    if len(y) < _FEW_ROWS:
        return
    whole = np.flatnonzero((numbers[:_FEW_ROWS] % 1 == 0).all(axis=0))
    ids = [
        at
        for at in whole.tolist()
        if _is_id(table, numbers, at)
        and np.mean((numbers[:, at] - y) ** 2) > y.var() > 0
    ]
    if ids:
        raise _id_columns(table, ids)


def _spread(length: int, count: int) -> slice:
    """Return about `count` evenly spaced positions."""
    return slice(None, None, max(1, length // count))


def check_label_columns(table: Table, known: Array) -> None:
    """Refuse columns that are no labels like `known`, beside columns that are."""
    rows = _spread(len(table.values), 200)
    sample, odd, ids, unparsed = table.values[rows], [], [], {}
    for member in range(table.n_members):
        column = sample[:, member]
        column = column if table.mask is None else column[table.mask[rows, member]]
        distinct = set(column.tolist())
        unknown = distinct.difference(known.tolist())
        texts = [v for v in unknown if isinstance(v, str) and _FRACTION.search(v)]
        if len(texts) > len(known):
            unparsed[member] = min(texts)
        elif len(unknown) > 0.7 * len(column) and len(column) >= _FEW_ROWS:
            ids.append(member)
        elif any(isinstance(value, Real) == is_text(known) for value in unknown):
            odd.append(member)
    if unparsed:
        raise _text_columns(table, unparsed)
    if 0 < len(ids) <= table.n_members / 2:
        raise _id_columns(table, ids)
    if odd and len(odd) + len(ids) < table.n_members:
        raise ValueError(
            f"Unknown label type: predictions mixes types. The columns "
            f"{table.show(odd)} do not hold labels like {show(known)}. Drop them, or "
            "give all members' labels the same type."
        )


def check_are_labels(y: Array, predicted: Array, usable: Array | None = None) -> None:
    """Refuse predictions, (rows, members), that only pass for labels like `y`."""
    rows, members = _spread(len(y), 500), _spread(predicted.shape[1], 30)
    known, predicted = np.unique(y), predicted[rows, members]
    if len(known) < 2 or len(y) < _FEW_ROWS or is_text(y) != is_text(predicted):
        return
    truth = np.broadcast_to(y[rows, None], predicted.shape)
    kept = slice(None) if usable is None else usable[rows, members]
    truth, predicted = truth[kept].ravel(), predicted[kept].ravel()
    unknown = encode(predicted, known) < 0
    if unknown.sum() > len(unknown) / 2:
        cause = (
            "Most predictions are values that y_true never has, so they are not "
            "labels. Divide percentages by 100, decode a tree's positions in its "
            "forest's classes_, hide placeholders with mask=, or pass "
            "criterion='squared_error' for a numeric target."
        )
    elif _are_positions(truth, predicted, known, unknown):
        cause = (
            "They look like positions: a forest's trees predict positions in its "
            "classes_. Pass forest.classes_[positions]."
        )
    else:
        return
    raise ValueError(
        f"y_true has the labels {show(known)}, but predictions has "
        f"{show(np.unique(predicted))}. {cause} If they are labels after all, list "
        "every label in classes=."
    )


def _are_positions(
    truth: Array, predicted: Array, known: Array, unknown: Array
) -> bool:
    if is_text(predicted) or len(np.unique(predicted)) < 2 or predicted.min() < 0:
        return False
    if predicted.max() < len(known):
        as_positions = np.mean(known[predicted.astype(np.intp)] == truth)
        if as_positions > 2 * np.mean(predicted == truth) + 0.3:
            return True
    # If y lacks a class, positions cannot be decoded. But then the rows of some class
    # mostly get one value that y never has, and hardly ever their own label.
    for label in np.unique(truth[unknown]):
        own = predicted[truth == label]
        values, counts = np.unique(own, return_counts=True)
        is_replaced = values[counts.argmax()] not in known
        is_common = len(own) >= max(_FEW_ROWS, 0.2 * len(truth) / len(known))
        if is_replaced and is_common and (own == label).sum() < counts.max() / 3:
            return True
    return False


def warn_of_target_columns(table: Table, votes: PredictionMatrix) -> None:
    """Warn of members that equal the target, where the others' errors rule out luck."""
    if votes.n_rows < _FEW_ROWS // 2:
        return
    suspects = np.arange(votes.n_members)
    for block in [slice(0, 32), *blocks(votes.n_rows, 1, 2**12)]:
        suspects = suspects[~_differs(votes, block, suspects).any(axis=1)]
        if not len(suspects):
            return
    others = np.setdiff1d(np.arange(votes.n_members), suspects)
    if len(others) < len(suspects):
        return
    rows, others = _spread(votes.n_rows, 2000), others[_spread(len(others), 30)]
    differs = _differs(votes, rows, others)
    seen = votes.usable(rows, others).sum(axis=1) if votes.masked else differs.shape[1]
    rate = np.median(differs.sum(axis=1) / np.maximum(seen, 1))
    tried = votes.usable(members=suspects).sum(axis=1) if votes.masked else votes.n_rows
    luck = np.full(len(suspects), (1 - rate) ** tried) * votes.n_members
    if (luck < 1e-3).any():
        warn(
            f"The columns {table.show(suspects[luck < 1e-3])} equal the target, so "
            "nothing can beat them. Drop the target from the table. If they are "
            "predictions, they were probably made on the rows trained on."
        )


def _differs(votes: PredictionMatrix, rows: slice, members: Array) -> Array:
    """Mark the usable entries that are not exactly the target, (members, rows)."""
    if votes.stored_proba is None:
        return votes.wrong(rows, members)
    y, given = votes.y[rows], votes.proba(rows, members)
    if votes.n_classes:
        differs = given[:, y, np.arange(len(y))] != 1
    else:
        differs = ~np.isclose(given[:, 0], y, rtol=1e-14, atol=0)
    return differs & votes.usable(rows, members) if votes.masked else differs


def warn_if_upside_down(votes: PredictionMatrix) -> None:
    """Warn if a table's one column per member is the other class's probability."""
    rows, members = _spread(votes.n_rows, 1000), np.arange(votes.n_members)
    y, members = votes.y[rows], members[_spread(len(members), 15)]
    positive = votes.proba(rows, members)[:, 1].astype(np.float64)
    positive -= positive.mean(axis=1, keepdims=True)
    noise = np.sqrt((positive**2).sum(axis=1) * y.var())
    if (positive @ y < -4 * noise).mean() > 0.5:
        first, second = votes.classes.tolist()
        warn(
            f"Each column is read as the probability of {second!r}, but most are lower "
            f"on the rows of that class. If they are the probability of {first!r}, "
            f"pass classes={[second, first]}: the last class is the positive one."
        )
