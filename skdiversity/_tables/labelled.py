"""Read a table with its target, ready to choose members from."""

from collections.abc import Iterable
from typing import cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.model_selection import PredefinedSplit

from .._core.frames import Frame, is_series
from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.tasks import Task, as_label_array, is_text
from .._core.utils.checks import show
from .._core.utils.typing import Array, Data, Folds
from . import against_target
from .ids import Source, as_source, one_column, take
from .read import SizeCheck, TableLike, labels_in, read_with_target
from .table import Table, find_blanks, is_number
from .validation import check_lengths, encode_table

_MOST_FOLDS = 100


class LabelledTable:
    """A table in the order of its target, without the rows that no member answers.

    Attributes
    ----------
    table : Table
        Its values are not checked yet, and may be rescaled before `encode`.
    y, groups : ndarray of shape (n_rows,) or None
        The target, which is not checked yet, and the groups of the table's rows.
    id_column : str or None
    """

    def __init__(
        self,
        y_true: ArrayLike | None,
        predictions: TableLike,
        *,
        id_column: str | None = None,
        classes: ArrayLike | None = None,
        mask: TableLike | None = None,
        sample_weight: ArrayLike | None = None,
        groups: ArrayLike | None = None,
        check_size: SizeCheck | None = None,
    ) -> None:
        self.id_column = None if id_column is None else str(id_column)
        y, table, self._join = read_with_target(
            y_true, predictions, classes, mask, self.id_column, check_size
        )
        if y is not None:
            check_lengths(y, table)
        self._n_joined, self._kept = len(table.values), _rows_to_keep(table, y)
        self.table = table if self._kept is None else table.take(self._kept)
        self.y = None if y is None else take(y, self._kept)
        self._classes, self._target_name = classes, _name_of(y_true, self._join.first)
        if y is not None and classes is None:
            self.y = _parsed_target(take(y, self._kept), self.table)
            self._classes = _classes_of_columns(self.y, y, self.table)
        self._weights = self.groups = None
        if sample_weight is not None:
            self._weights = self._per_row("sample_weight", sample_weight)
        if groups is not None:
            self.groups = self._names_per_row("groups", groups)

    def encode(self, task: Task) -> PredictionMatrix:
        """Check the table, and return the rows that have a prediction and a weight.

        Probabilities get the soft vote, labels the hard one, and numbers the mean.
        """
        y = None if self.y is None else task.clean(self.y, "y_true")
        votes = encode_table(y, self.table, task, self._classes, self._weights)
        votes = votes.informative()
        if y is not None:
            against_target.check_all(self.table, votes, self._target_name)
        return votes

    def folds(self, cv: Folds | ArrayLike | None) -> Folds | None:
        """Return ``cv`` for the table's rows. A count or a splitter needs no change."""
        if _is_column(cv):
            return _splits_by(self._names_per_row("cv", cv))
        filled = self._join.order_of(self._join.first)
        splits: Data = cv.split() if isinstance(cv, PredefinedSplit) else cv
        lists_rows = isinstance(splits, Iterable) and not isinstance(splits, str)
        if not lists_rows or (filled is None and self._kept is None):
            return cast("Folds | None", cv)
        n_given = self._n_joined if filled is None else len(self._join.first.data)
        positions = take(take(np.arange(n_given), filled), self._kept)
        return [
            (_among(train, positions, n_given), _among(test, positions, n_given))
            for train, test in splits
        ]

    def _per_row(self, name: str, given: Data) -> Array:
        """Return values that go with the target, by their ids or by its positions."""
        source = as_source(name, given, self.id_column)
        values = as_label_array(one_column(source))
        values = take(values, self._join.order_of(source)) if values.ndim else values
        if values.shape not in ((self._n_joined,), (self._n_joined, 1)):
            raise ValueError(
                f"{name} has shape {values.shape}, but there are {self._n_joined} "
                "rows. Pass one value per row."
            )
        return take(values.ravel(), self._kept)

    def _names_per_row(self, name: str, given: Data) -> Array:
        """Return the group or the fold of each row."""
        values = self._per_row(name, given)
        if (blank := find_blanks(values)).any():
            row = self.table.show_row(int(blank.argmax()))
            raise ValueError(
                f"{name} has missing values, first in {row}. Fill them in."
            )
        return values


def _name_of(y_true: Data, source: Source) -> str:
    if y_true is not None and isinstance(source.data, Frame):
        return source.data.headers[0]
    return str(getattr(y_true, "name", "target"))


def _is_column(cv: Data) -> bool:
    if isinstance(cv, list | tuple | np.ndarray):
        return len(cv) > 0 and np.isscalar(cv[0])
    return is_series(cv) or Frame.of(cv) is not None


def _splits_by(folds: Array) -> list[tuple[Array, Array]]:
    """Test on each fold in turn. As in ``PredefinedSplit``, fold -1 only trains."""
    names = [name for name in dict.fromkeys(folds.tolist()) if name != -1]
    if len(names) > _MOST_FOLDS:
        raise ValueError(
            f"cv names {len(names)} folds, and a column may name {_MOST_FOLDS}. To "
            "keep the rows of each value together, pass it as groups=."
        )
    tests = (folds == name for name in sorted(names, key=str))
    return [(np.flatnonzero(~test), np.flatnonzero(test)) for test in tests]


def _among(rows: ArrayLike, positions: Array, n_given: int) -> Array:
    """Return where some of the target's rows are among those at the `positions`."""
    marked = np.zeros(n_given, bool)
    try:
        marked[np.asarray(rows, None if np.size(rows) else np.intp)] = True
    except IndexError as error:
        raise ValueError(
            f"cv must list positions among the {n_given} rows: {error}"
        ) from error
    return np.flatnonzero(marked[positions])


def _parsed_target(y: Array, table: Table) -> Array:
    """Return a target as numbers if it came as text, beside one number per member."""
    if not is_text(y) or table.values.ndim > 2 or table.values.dtype.kind not in "biuf":
        return y
    distinct = set(y.tolist())
    words = {value for value in distinct if not is_number(value)}
    if len(distinct) <= 2 or 2 * len(words) >= len(distinct):
        return y
    if words:
        row = next(at for at, value in enumerate(y) if value in words)
        raise ValueError(
            f"y_true holds numbers, but also {show([y[row]])[1:-1]} in "
            f"{table.show_row(row)}. Mend that cell, or drop the row."
        )
    return y.astype(np.float64)


def _rows_to_keep(table: Table, y: Array | None) -> Array | None:
    """Return the rows that are not blank for every member, if others should go."""
    values, mask = table.values, table.mask
    is_blank = np.zeros(len(values), bool)
    if values.dtype.kind not in "biu":
        is_label = y is not None and y.dtype.kind == "U" and bool((y == "").any())
        corner = values[:, 0] if values.ndim == 2 else values[:, 0, 0]
        rows = np.flatnonzero(find_blanks(corner, is_label))
        blanks = find_blanks(values[rows], is_label)
        if values.dtype.kind == "f":
            blanks &= ~np.isinf(values[rows])
        is_blank[rows] = blanks.all(axis=tuple(range(1, values.ndim)))
    if values.ndim == 3 and values.shape[2] > 1 and values.dtype.kind in "iuf":
        # Probabilities that are all 0 are rows of an array that no fold filled.
        rows = np.flatnonzero(~values[:, 0].any(axis=1))
        is_blank[rows] |= ~values[rows].any(axis=(1, 2))
    if mask is not None:
        is_hidden = ~mask.any(axis=1)
        # Out of bag a mask remains, which skips those rows at less cost than a copy.
        if is_blank.any() or (mask.all(axis=1) | is_hidden).all():
            is_blank |= is_hidden
    return np.flatnonzero(~is_blank) if 0 < is_blank.sum() < len(values) else None


def _classes_of_columns(y: Array, all_y: Array, table: Table) -> Array | None:
    """Return the labels of all rows, if a column's class is only in blank ones."""
    if table.values.ndim < 3 or table.rows is None:
        return None
    labels, left = labels_in(all_y), labels_in(y)
    if labels is None or left is None:
        return None
    return labels if len(left) < len(labels) == table.values.shape[2] else None
