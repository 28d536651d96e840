"""Read the user's columns as the float32 rows that a sum of trees takes."""

from collections import Counter
from collections.abc import Callable, Collection, Hashable, Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from itertools import repeat

import numpy as np
from scipy import sparse

from .._core.frames import (
    USE_A_PIPELINE,
    Column,
    Frame,
    as_numbers,
    as_table,
    read_columns,
)
from .._core.utils.checks import is_missing, show
from .._core.utils.typing import Array, Data

MOST_CATEGORIES = 10_000
FEWEST_TEXTS = 50
"""A column with more labels is free text if a third of its rows have their own."""
_FEW_ROWS = 256
"""Up to here, Python's objects cost less than asking a frame for each column."""
_ENOUGH_LEVELS = 2**14
"""Small trees lose nothing if float32 merges neighbours among so many values."""
_ROWS_TO_ASK = 2_000


@dataclass(frozen=True)
class Columns:
    """The columns that a small model reads.

    Attributes
    ----------
    count : int
        The number of columns.
    names : list or None
        Their names, if they came in a data frame.
    categories : dict of int to list
        The labels of each column that has categories. A label's code is its position.
    numbered : list of int
        The columns of categories that come as plain numbers.
    offsets : dict of int to float
        What is subtracted from a column whose values float32 would merge.
    marker : float or None
        A number that stands for a missing value. The trees read NaN as that number.
    marked : list of int
        The columns in which the trees read the marker as NaN instead.
    is_sparse : bool or None
        Whether the rows of ``fit`` were sparse, or None if that is unknown.
    has_nan : bool
        Whether those rows had missing values, besides absent entries.
    """

    count: int
    names: Sequence[Hashable] | None = None
    categories: dict[int, list[Hashable]] = field(default_factory=dict)
    numbered: Sequence[int] = ()
    offsets: dict[int, float] = field(default_factory=dict)
    marker: float | None = None
    marked: Sequence[int] = ()
    is_sparse: bool | None = False
    has_nan: bool = False

    @classmethod
    def of(
        cls,
        X: Data,
        *,
        categorical: Collection[int] = (),
        missing: float | None = None,
        predict: Callable[[Data], Array] | None = None,
    ) -> "Columns":
        """Describe an array, a sparse matrix or a data frame, as a parent reads it.

        Parameters
        ----------
        X : array-like, sparse matrix or data frame
            The rows of ``fit``.
        categorical : collection of int
            The positions of columns whose numbers are categories.
        missing : float, default=None
            The parent's marker for missing values.
        predict : callable, default=None
            The parent's answers for rows like X. Values that it tells apart stay apart.
        """
        table = as_table(X)
        names = table.names if isinstance(table, Frame) else None
        is_sparse = sparse.issparse(table)
        marker = None if missing is None or np.isnan(missing) else float(missing)
        if is_sparse and marker == 0:  # An absent entry has no other meaning.
            marker = None
        categories, numbered = {}, []
        if len(categorical) or not (is_sparse or _holds_only_numbers(table)):
            for at, column in enumerate(read_columns(table)):
                if column.kind in ("category", "text"):
                    categories[at] = _labels(column)
                elif column.kind == "time":
                    raise ValueError(
                        f"Column {column.name!r} holds dates or times. {USE_A_PIPELINE}"
                    )
                elif at in categorical:
                    categories[at] = _numbered_labels(column, marker)
                    numbered.append(at)
        categories = {at: labels for at, labels in categories.items() if labels}
        columns = cls(
            table.shape[1],
            names,
            categories,
            numbered=[at for at in numbered if at in categories],
            marker=marker,
            is_sparse=is_sparse,
        )
        numbers = table.data if is_sparse else columns._read(table)
        has_nan = np.isnan(numbers).any() or (marker or np.nan) in numbers
        offsets = _offsets(table, numbers, predict) if predict and not is_sparse else {}
        return replace(columns, offsets=offsets, has_nan=bool(has_nan))

    def unordered_marker_in(self, monotone: Iterable[int]) -> "Columns":
        """Read the marker as NaN in some columns, to free it of their constraint."""
        numeric = set(map(int, monotone)) - set(self.categories)
        return self if self.marker is None else replace(self, marked=sorted(numeric))

    @property
    def titles(self) -> list[str]:
        """Each column's name as text, or LightGBM's name for an unnamed one."""
        names = self.names or [""] * self.count
        return [str(name) or f"Column_{at}" for at, name in enumerate(names)]

    @property
    def labelled(self) -> dict[int, list[Hashable]]:
        """The `categories` that do not come as plain numbers, in the columns' order."""
        ordered = sorted(self.categories.items())
        return {at: labels for at, labels in ordered if at not in self.numbered}

    @property
    def n_categories(self) -> Array:
        """The number of categories in each column, which is 0 for numbers."""
        return np.array([len(self.categories.get(at, ())) for at in range(self.count)])

    def to_plain(self) -> list[object]:
        """Return the constructor's arguments."""
        return [getattr(self, own.name) for own in fields(self)]

    def encode(self, X: Data) -> Data:
        """Return dense or CSR rows of float32. An unseen category becomes NaN."""
        table = as_table(X)
        if table.shape[1] != self.count:
            raise ValueError(
                f"X has {table.shape[1]} features, but the model is expecting "
                f"{self.count} features as input."
            )
        with np.errstate(over="ignore"):
            if sparse.issparse(table) and not (self.categories or self.offsets):
                rows = sparse.csr_array(table, dtype=np.float32, copy=True)
                rows.sum_duplicates()
                if self.marker is not None:
                    rows.data = self._one_kind_of_missing(rows.data, rows.indices)
                return rows
            rows = self._read(table.toarray() if sparse.issparse(table) else table)
            if self.marker is not None:
                rows = self._one_kind_of_missing(rows, np.arange(self.count))
            if self.offsets:
                rows = rows - self.offset_row
            return rows.astype(np.float32, copy=False)

    @cached_property
    def offset_row(self) -> Array:
        """What is subtracted from each column."""
        return np.array([self.offsets.get(at, 0.0) for at in range(self.count)])

    def _read(self, table: Frame | Array) -> Array:
        """Return the numbers and the codes of dense rows, before any rounding."""
        if isinstance(table, Frame) and len(table) <= _FEW_ROWS:
            # What is no plain number or label is read, or named, by its column below.
            with suppress(TypeError, ValueError):
                return self._read_cells(table.cells())
        if not self.categories:
            return as_numbers(table)
        columns = table if isinstance(table, Frame) else read_columns(table)
        rows = np.empty(table.shape[::-1])
        numeric = [at for at in range(self.count) if at not in self.categories]
        if isinstance(table, Frame) and numeric:
            rows[numeric] = as_numbers(table.select(numeric)).T
        else:
            for at in numeric:
                rows[at] = columns[at].numbers()
        for at in self.categories:
            rows[at] = self._codes(at, columns[at].entries())
        return rows.T

    def _read_cells(self, cells: Array) -> Array:
        for at in self.categories:
            cells[:, at] = self._codes(at, cells[:, at].tolist())
        try:
            return cells.astype(np.float64)
        except TypeError:  # pandas.NA does not convert.
            entries = [np.nan if is_missing(cell) else cell for cell in cells.flat]
            return np.array(entries, np.float64).reshape(cells.shape)

    def _codes(self, at: int, entries: list[Hashable]) -> Array:
        book = self._code_books[at]
        codes = np.fromiter(map(book.get, entries, repeat(np.nan)), float, len(entries))
        if np.isnan(codes).all():
            given = {isinstance(own, str) for own in entries if not is_missing(own)}
            if given and given.isdisjoint(isinstance(label, str) for label in book):
                raise ValueError(
                    f"Column {at if self.names is None else self.names[at]!r} had the "
                    f"categories {show(book, 5)} in fit, but now holds "
                    f"{show(entries, 5)}. Pass the labels themselves, with the same "
                    "type."
                )
        return codes

    @cached_property
    def _code_books(self) -> dict[int, dict[Hashable, int]]:
        return {
            at: {label: code for code, label in enumerate(labels)}
            for at, labels in self.categories.items()
        }

    def _one_kind_of_missing(self, values: Array, column: Array) -> Array:
        """Write NaN and the marker alike. `column` tells where each value stands."""
        assert self.marker is not None
        is_marker = values.astype(np.float32) == np.float32(self.marker)
        blank = np.full(self.count, self.marker)
        blank[[*self.marked, *self.categories]] = np.nan
        is_number = np.ones(self.count, dtype=bool)
        is_number[list(self.categories)] = False
        is_blank = (is_marker | np.isnan(values)) & is_number[column]
        kind = np.result_type(values, np.float32)
        return np.where(is_blank, blank[column], values).astype(kind, copy=False)


def _holds_only_numbers(table: Frame | Array) -> bool:
    if isinstance(table, Frame):
        return table.numbers(mixed=True) is not None
    return table.dtype.kind in "biuf"


def _labels(column: Column) -> list[Hashable]:
    """Return the categories of a column of text, or of a categorical type."""
    labels = column.categories()
    if column.kind == "text" and len(labels) > FEWEST_TEXTS:
        entries = column.labels()
        if list(Counter(entries).values()).count(1) > len(entries) / 3:
            raise ValueError(
                f"Column {column.name!r} holds free text or ids, with {len(labels):,} "
                f"different values in {len(entries):,} rows, which trees cannot read. "
                f"{USE_A_PIPELINE} If the values really are categories, give the "
                "column a categorical type."
            )
    if len(labels) > MOST_CATEGORIES:
        raise ValueError(
            f"Column {column.name!r} has {len(labels):,} categories, and at most "
            f"{MOST_CATEGORIES:,} can be read. {USE_A_PIPELINE}"
        )
    return labels


def _numbered_labels(column: Column, marker: float | None) -> list[Hashable]:
    """Return the commonest numbers of a column. The others count as missing."""
    numbers = column.numbers()
    is_label = np.isfinite(numbers) & (numbers != marker)
    levels, counts = np.unique(numbers[is_label], return_counts=True)
    if len(levels) > 1 and levels[0] < 0 <= levels[1]:  # Boosters write missing as -1.
        levels, counts = levels[1:], counts[1:]
    levels = np.sort(levels[np.argsort(-counts, stable=True)[:MOST_CATEGORIES]])
    return [int(level) if level.is_integer() else level for level in levels.tolist()]


def _offsets(
    table: Frame | Array, numbers: Array, predict: Callable[[Data], Array]
) -> dict[int, float]:
    """Centre each column in which float32 merges values that `predict` tells apart."""
    offsets: dict[int, float] = {}
    if np.can_cast(numbers.dtype, np.float32):
        return offsets
    n_rows, n_columns = numbers.shape
    asked = np.random.default_rng(0).permutation(n_rows)[:_ROWS_TO_ASK]
    for at, values in enumerate(numbers.T):
        known = np.flatnonzero(np.abs(values) <= np.finfo(np.float32).max)
        levels = np.unique(values[known])
        coarse = np.unique(levels.astype(np.float32))
        # A few values of any continuous column meet by chance.
        if len(coarse) >= min(0.99 * len(levels), _ENOUGH_LEVELS):
            continue
        centre = float(levels[len(levels) // 2])
        if len(np.unique((levels - centre).astype(np.float32))) <= len(coarse):
            continue
        rounded, merged = values[known].astype(np.float32), np.arange(n_rows)
        _, first, level = np.unique(rounded, return_index=True, return_inverse=True)
        merged[known] = known[first[level]]
        rows = np.tile(asked, (n_columns, 1))
        before = predict(gather(table, rows))
        rows[at] = merged[asked]
        change = np.abs(predict(gather(table, rows)) - before).max()
        if change > 1e-4 * np.ptp(before):
            offsets[at] = centre
    return offsets


def gather(table: Frame | Array, rows: Array) -> Data:
    """Return rows in the user's own types. `rows` has each column's own positions."""
    if isinstance(table, Frame):
        return table.gather(rows)
    return np.take_along_axis(table, np.transpose(rows), axis=0)
