"""Read stored predictions, in any form that people keep them, as one array."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from numbers import Real

import numpy as np
from numpy.typing import ArrayLike

from .._predictions.labels import as_label_array, is_missing
from .._utils.blocks import CACHE_SIZED, blocks
from .._utils.checks import show, warn
from .._utils.typing import Array, Data

TableLike = ArrayLike | Mapping[str, ArrayLike]
"""An array, a data frame, a dict of per-member outputs, or a list of them."""


@dataclass(frozen=True, eq=False)
class Table:
    """Predictions with samples first, whose values are not checked yet."""

    values: Array
    """(rows, members), or (rows, members, classes). It may be the user's own array."""
    names: list[str]
    mask: Array | None = None

    @property
    def n_members(self) -> int:
        """The number of members."""
        return len(self.names)

    @cached_property
    def holds_labels(self) -> bool:
        """Whether each usable entry is one whole number or text, as a label is."""
        if self.values.ndim == 3:
            return False
        if self.values.dtype.kind not in "fO":
            return True
        for block in blocks(len(self.values), self.values.shape[1], CACHE_SIZED):
            entries = self.values[block]
            if self.mask is not None:
                entries = entries[self.mask[block]]
            if entries.dtype.kind == "O":
                entries = np.array(
                    [v for v in set(entries.flat) if isinstance(v, Real)], np.float64
                )
            if (entries > np.floor(entries)).any():
                return False
        return True

    def in_order_of(self, names: Sequence[str] | None) -> "Table":
        """Return the members of these names, if both sides have names that differ."""
        if names is None or list(names) == self.names:
            return self
        if not are_names(names) or not are_names(self.names):
            return self
        if missing := [name for name in names if name not in self.names]:
            raise ValueError(
                f"predictions lacks the members {show(missing)}, which the selection "
                "was made from. Pass the predictions of the whole pool."
            )
        order = [self.names.index(name) for name in names]
        mask = None if self.mask is None else self.mask[:, order]
        return Table(self.values[:, order], list(names), mask)

    def show(self, members: Array | Sequence[int]) -> str:
        """Format some members for a message, by name if they have names."""
        is_named = are_names(self.names)
        return show(self.names[at] if is_named else at for at in members)


def position_names(n_members: int) -> list[str]:
    """Return what members without names are called."""
    return list(map(str, range(n_members)))


def are_names(names: Sequence[str]) -> bool:
    """Tell whether names say more than the members' positions do."""
    return any(name != str(at) for at, name in enumerate(names))


class Columns:
    """The members in a user's container, of which only those asked for are read.

    `n_rows` or `n_members`, whichever is known, tells a list of members from one of
    rows.
    """

    def __init__(
        self, given: Data, n_rows: int | None = None, n_members: int | None = None
    ) -> None:
        self._whole: Data = None
        self._parts: list[Data] = []
        if (named := _members_of(given, n_rows, n_members)) is not None:
            names, self._parts = [name for name, _ in named], [p for _, p in named]
        elif _is_frame(given):
            names, self._whole = list(given.columns), given
        else:
            self._whole = _as_samples_first(given)
            names = list(range(self._whole.shape[1]))
        if not names:
            raise ValueError("The pool is empty: predictions has no members.")
        self.names = list(map(str, names))
        is_keyed = _is_frame(given) or isinstance(given, Mapping)
        self.has_headers = is_keyed or are_names(self.names)

    def indexed(self) -> dict[str, Data]:
        """Return the objects that may carry a pandas index, by what to call them."""
        parts = zip(self.names, self._parts, strict=False)
        return {"predictions": self._whole} | {f"member {n!r}": p for n, p in parts}

    def read(self, labels: Array | None = None, only: Array | None = None) -> Array:
        """Return the values. `labels` orders the class columns of members' frames."""
        whole, positions = self._whole, range(len(self.names)) if only is None else only
        if isinstance(whole, np.ndarray):
            values = whole if only is None else whole[:, only]
        elif whole is not None and only is None and _has_one_number_type(whole):
            values = np.asarray(whole)
        else:
            parts = [
                self._parts[at] if whole is None else _column(whole, int(at))
                for at in positions
            ]
            values = _stack(parts, [self.names[at] for at in positions], labels)
        if not len(values):
            raise ValueError("predictions has 0 samples. Pass at least one row.")
        return _numbers_if_possible(values)

    def read_mask(self, mask: Data, n_rows: int, only: Array | None = None) -> Array:
        """Return a mask for `read`, with its columns matched by name if it has them."""
        shape = n_rows, len(self.names)
        flags = np.asarray(mask) if not _may_hold_members(mask) else None
        if flags is None:
            own = Columns(mask, n_rows)
            flags = own.read()
            if own.names != self.names and sorted(own.names) == sorted(set(self.names)):
                flags = flags[:, [own.names.index(name) for name in self.names]]
        is_boolean = flags.dtype == bool or np.isin(flags, (0, 1)).all()
        if flags.shape != shape or not is_boolean:
            raise ValueError(
                f"mask must be boolean of shape {shape}, True where a prediction may "
                f"be used, but is {flags.dtype} of shape {flags.shape}."
            )
        return (flags if only is None else flags[:, only]).astype(bool, copy=False)


def read_table(
    y_true: ArrayLike | None,
    predictions: TableLike | Table,
    classes: ArrayLike | None = None,
    mask: TableLike | None = None,
) -> Table:
    """Read what a user passed. A `Table` is returned as it is, with its own mask."""
    if isinstance(predictions, Table):
        return predictions
    y = None if y_true is None else np.atleast_1d(as_label_array(y_true))
    columns = Columns(predictions, None if y is None else len(y))
    values = columns.read(_expected_labels(y, classes, predictions))
    check_row_order({"y_true": y_true} | columns.indexed() | {"mask": mask})
    usable = None if mask is None else columns.read_mask(mask, len(values))
    names = columns.names
    if len(set(names)) < len(names):
        repeated = sorted({name for name in names if names.count(name) > 1})
        warn(
            f"predictions repeats the names {show(repeated)}, so its members are known "
            "by position only. Give each member a name of its own."
        )
        names = position_names(len(names))
    return Table(values, names, usable)


def check_row_order(given: Mapping[str, Data]) -> None:
    """Warn if pandas objects hold the same rows in different orders."""
    indexes = [
        (name, item.index) for name, item in given.items() if hasattr(item, "iloc")
    ]
    for name, index in indexes[1:]:
        first_name, first = indexes[0]
        if len(index) != len(first) or index.equals(first):
            continue
        if index.nlevels == first.nlevels and index.isin(first).all():
            warn(
                f"{first_name} and {name} have the same index in different orders. "
                "Rows are matched by position, not by index. If the index identifies "
                "the rows, put both in one order first, as with sort_index()."
            )
            return


def _is_frame(given: Data) -> bool:
    return hasattr(given, "columns") and hasattr(given, "dtypes")


def _is_array(given: Data) -> bool:
    return len(getattr(given, "shape", ())) > 0


def _is_named_array(entry: Data) -> bool:
    is_pair = isinstance(entry, tuple) and len(entry) == 2
    return is_pair and isinstance(entry[0], str) and _is_array(entry[1])


def _column(frame: Data, at: int) -> Data:
    return frame.iloc[:, at] if hasattr(frame, "iloc") else frame[:, at]


def _has_one_number_type(frame: Data) -> bool:
    same_type = len(set(frame.dtypes)) == 1
    return same_type and np.asarray(_column(frame, 0)).dtype.kind in "biuf"


def _may_hold_members(given: Data) -> bool:
    is_list = isinstance(given, list | tuple) and all(map(_is_array, given))
    return is_list or _is_frame(given) or isinstance(given, Mapping)


def _members_of(
    given: Data, n_rows: int | None, n_members: int | None
) -> list[tuple[object, Data]] | None:
    """Return each member's name and outputs, or None if samples come first."""
    if isinstance(given, Mapping):
        return list(given.items())
    if isinstance(given, np.ndarray) and given.dtype.names:
        return [(name, given[name]) for name in given.dtype.names]
    if _is_frame(given):
        return _members_by_top_level(given)
    if not isinstance(given, list | tuple) or not given:
        return None
    if all(map(_is_named_array, given)):
        return list(given)
    if not all(map(_is_array, given)) or not _lists_members(given, n_rows, n_members):
        return None
    names = [getattr(part, "name", None) for part in given]
    is_named = all(isinstance(name, str) and name for name in names)
    if is_named and len(set(names)) == len(names):
        return list(zip(names, given, strict=True))
    return list(enumerate(given))


def _members_by_top_level(frame: Data) -> list[tuple[object, Data]] | None:
    """Split columns such as ("svm", "cat"), ("svm", "dog") into one frame a model."""
    if getattr(frame.columns, "nlevels", 1) != 2:
        return None
    named = [(name, frame[name]) for name in frame.columns.unique(0)]
    if len({part.shape[1:] for _, part in named}) > 1 or frame.shape[1] == len(named):
        return None
    head = [_numbers_if_possible(np.asarray(part.iloc[:100])) for _, part in named]
    if any(part.dtype.kind != "f" for part in head):
        return None
    # Otherwise the second level is another part of the members' names.
    return None if (abs(np.sum(head, axis=2) - 1) > 0.1).any() else named


def _lists_members(
    parts: Sequence[Data], n_rows: int | None, n_members: int | None
) -> bool:
    """Tell a list with one array per member from one with an array per row."""
    outer, inner = len(parts), len(parts[0])
    if n_rows is not None and not outer == inner == n_rows:
        return outer != n_rows
    if n_members is not None and not outer == inner == n_members:
        return inner != n_members
    if outer == inner == 1:
        return False
    doubt = (
        f"predictions is a list of {outer} arrays of length {inner}, which is "
        "ambiguous: they could be rows or members. Pass members as a dict by name, "
        "or rows as one array."
    )
    # Labels and class probabilities have always been read as rows when selecting.
    is_one_number = not Table(np.atleast_2d(np.asarray(parts[0])), []).holds_labels
    if n_members is not None or (is_one_number and len(parts[0].shape) == 1):
        raise ValueError(doubt)
    warn(f"{doubt} They are read as rows.")
    return False


def _as_samples_first(given: Data) -> Array:
    array = as_label_array(given)
    if array.ndim not in (2, 3):
        raise ValueError(
            "predictions must be a table of shape (n_samples, n_members), class "
            "probabilities of shape (n_samples, n_members, n_classes), or a dict with "
            f"each member's predictions, but has shape {array.shape}."
        )
    return array


def _numbers_if_possible(values: Array) -> Array:
    """Turn objects that are all numbers or blanks into numbers, with NaN for blanks."""
    if values.dtype.kind != "O" or not values.size or isinstance(values.flat[0], str):
        return values
    if isinstance(values.flat[0], list | np.ndarray):  # A cell of class probabilities.
        return np.array(values.tolist())
    entries = [np.nan if is_missing(value) else value for value in values.flat]
    if not all(isinstance(value, Real | np.bool_) for value in entries):
        return values
    return np.array(entries).reshape(values.shape)


def _stack(parts: list[Data], names: list[str], labels: Array | None) -> Array:
    """Join the members' outputs, with each member contiguous in memory."""
    first_frame = next(filter(_is_frame, parts), None)
    arrays: list[Array] = []
    for name, part in zip(names, parts, strict=True):
        array = _numbers_if_possible(as_label_array(part))
        if array.ndim not in (1, 2) or (arrays and len(array) != len(arrays[0])):
            rows = f", and {names[0]!r} has {len(arrays[0])} rows" if arrays else ""
            raise ValueError(
                f"The predictions of {name!r} have shape {array.shape}{rows}. Each "
                "member needs shape (n_samples,) or (n_samples, n_classes)."
            )
        if _is_frame(part):
            array = array[:, _class_order(part, first_frame, labels)]
        arrays.append(array[:, 0] if array.shape[1:] == (1,) else array)

    widths = [array.shape[1] if array.ndim == 2 else 1 for array in arrays]
    if set(widths) == {1, 2} and all(array.dtype.kind in "biuf" for array in arrays):
        arrays = [a if a.ndim == 2 else np.column_stack([1 - a, a]) for a in arrays]
    elif len(set(widths)) > 1:
        wide, narrow = int(np.argmax(widths)), int(np.argmin(widths))
        raise ValueError(
            f"{names[wide]!r} has {widths[wide]} columns, but {names[narrow]!r} has "
            f"{widths[narrow]}. Give every member one column per class."
        )
    kinds = {array.dtype.kind for array in arrays}
    if len(kinds) > 1 and not kinds <= set("biuf"):  # NumPy would make numbers text.
        arrays = [array.astype(object) for array in arrays]
    return np.moveaxis(np.stack([array.T for array in arrays]), -1, 0)


def _class_order(frame: Data, first: Data, labels: Array | None) -> slice | list[int]:
    """Order a member's columns by the labels that they name, or as the first's are."""
    own, reference = (list(map(str, each.columns)) for each in (frame, first))
    if labels is not None and len(labels) == len(own):
        found = [_columns_named_for(label, own) for label in labels.tolist()]
        order = [columns[0] for columns in found if len(columns) == 1]
        if len(set(order)) == len(own):
            return order
    if sorted(own) == sorted(set(reference)):
        return [own.index(name) for name in reference]
    return slice(None)


def _columns_named_for(label: object, columns: list[str]) -> list[int]:
    """Find the columns called "cat" or else, say, "proba_cat"."""
    spellings = {str(label)}
    if isinstance(label, Real):
        spellings |= {str(float(label)), str(int(float(label)))}
    exact = [at for at, name in enumerate(columns) if name in spellings]
    ending = re.compile(rf"[_ :]({'|'.join(map(re.escape, spellings))})$")
    return exact or [at for at, name in enumerate(columns) if ending.search(name)]


def _expected_labels(
    y: Array | None, classes: ArrayLike | None, predictions: Data
) -> Array | None:
    if classes is not None:
        return as_label_array(classes).ravel()
    if y is None or isinstance(predictions, np.ndarray):  # An array has no headers.
        return None
    try:
        return np.unique(y)
    except TypeError:  # Blanks or mixed types, which the check of y reports.
        return None
