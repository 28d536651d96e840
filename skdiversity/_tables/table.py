"""A table of predictions, and the values of its cells."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field, replace
from decimal import Decimal
from functools import cached_property
from numbers import Real

import numpy as np

from .._core.predictions.tasks import as_label_array, is_text
from .._core.utils.checks import is_missing, show
from .._core.utils.memory import CACHE_SIZED, blocks
from .._core.utils.typing import Array, Data

FEW_ROWS = 10
"""With fewer, anything can be a coincidence."""


@dataclass(frozen=True, eq=False)
class Table:
    """Predictions with samples first, whose values are not checked yet."""

    values: Array
    """(rows, members), or (rows, members, classes). It may be the user's own array."""
    names: list[str]
    mask: Array | None = None
    headers: dict[str, list[str]] = field(default_factory=dict)
    """The headers of the members' columns, in the order of the classes."""
    ids: Array | None = None
    """The id of each row, if an id column was named."""
    rows: Array | None = None
    """The position of each row among those passed, if some were dropped."""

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
        return replace(self, values=self.values[:, order], names=list(names), mask=mask)

    def take(self, rows: Array) -> "Table":
        """Return some rows, given in ascending order; as a view if they are a run."""
        is_run = rows[-1] - rows[0] == len(rows) - 1
        kept = slice(rows[0], rows[-1] + 1) if is_run else rows
        mask, ids = (None if a is None else a[kept] for a in (self.mask, self.ids))
        return replace(self, values=self.values[kept], mask=mask, ids=ids, rows=rows)

    def show_row(self, at: int) -> str:
        """Format a row for a message, as the user knows it."""
        if self.ids is not None:
            return f"the row of id {show([self.ids[at]])[1:-1]}"
        return f"row {at if self.rows is None else self.rows[at]}"

    def called(self, member: int) -> str | int:
        """Return a member's name for a message, or its position if it has none."""
        return self.names[member] if are_names(self.names) else int(member)

    def show(self, members: Array | Sequence[int]) -> str:
        """Format some members for a message."""
        return show(map(self.called, members))

    def show_headers(self, member: int = 0) -> str:
        """Return a sentence that lists a member's columns, if they have headers."""
        name = self.names[member]
        headers = self.headers.get(name)
        return f" The columns of {name!r} are {show(headers)}." if headers else ""


def position_names(n_members: int) -> list[str]:
    """Return what members without names are called."""
    return list(map(str, range(n_members)))


def are_names(names: Sequence[str]) -> bool:
    """Tell whether names say more than the members' positions do."""
    return any(name != str(at) for at, name in enumerate(names))


def spread(length: int, count: int) -> slice:
    """Return about `count` evenly spaced positions."""
    return slice(None, None, max(1, length // count))


def one_line(name: str) -> str:
    """Return a name as it is printed in a table: line breaks and the like escaped."""
    return "".join(each if each.isprintable() else repr(each)[1:-1] for each in name)


def find_blanks(values: Array, empty_is_label: bool = False) -> Array:
    """Mark the entries that are None, NaN, infinite or empty text."""
    if values.dtype.kind in "fM":
        return ~np.isfinite(values)
    blank = np.zeros(values.shape, dtype=bool)
    if values.dtype.kind == "O" and any(map(is_missing, set(values.flat))):
        blank = np.fromiter(map(is_missing, values.flat), bool).reshape(values.shape)
        values = np.where(blank, np.nan, values)
    if values.dtype.kind in "OU" and not empty_is_label:
        blank |= values == ""
    return blank


def as_values(given: Data, labels: Array | None = None) -> Array:
    """Return an array in which numbers are numbers, with NaN for their blanks.

    `labels`, the values that the target takes, tell whether text may be numbers.
    """
    try:
        values = as_label_array(given)
    except ValueError:  # Cells of class probabilities, of which some are null.
        values = np.fromiter(given, object)
    if values.dtype.kind != "O":
        return values
    first = next((value for value in values.flat if not _is_blank(value)), None)
    if isinstance(first, list | np.ndarray):
        return _from_cells(values, len(first))
    if isinstance(first, dict):
        raise ValueError(
            "predictions holds a dict in each row. Give each class a column, as "
            "pandas.DataFrame(list(dicts)) does, and pass one such frame per member."
        )
    if isinstance(first, str):
        return _parsed(values, labels) if is_number(first) else values
    entries = [np.nan if is_missing(value) else value for value in values.flat]
    kinds = set(map(type, entries))
    if not all(issubclass(kind, Real | np.bool_ | Decimal) for kind in kinds):
        return values
    numbers = np.array(entries, np.float64 if Decimal in kinds else None)
    return numbers.reshape(values.shape)


def is_number(value: str) -> bool:
    """Tell whether a value is a number or spells one."""
    try:
        float(value)
    except (TypeError, ValueError):
        return False
    return True


def _is_blank(cell: object) -> bool:
    if isinstance(cell, str):
        return not cell
    return not isinstance(cell, list | np.ndarray) and is_missing(cell)


def _from_cells(cells: Array, width: int) -> Array:
    rows = [[np.nan] * width if _is_blank(cell) else cell for cell in cells.flat]
    if len(widths := {np.size(row) for row in rows}) > 1:
        raise ValueError(
            f"predictions holds lists of {min(widths)} and of {max(widths)} entries. "
            "Give every row one entry per member, and every cell one per class."
        )
    return as_values(np.array(rows)).reshape(*cells.shape, width)


def _parsed(text: Array, labels: Array | None) -> Array:
    """Read numbers that came as text, as from a CSV file that starts with blanks."""
    if labels is not None and not (is_text(labels) and any(map(is_number, labels))):
        with suppress(TypeError, ValueError):
            return np.where(find_blanks(text), np.nan, text).astype(np.float64)
    return text
