"""Read stored predictions, in any container that people keep them in, as one array."""

from collections import Counter
from collections.abc import Callable, Mapping, Sequence, Sized
from dataclasses import replace
from math import prod

import numpy as np
from narwhals.dependencies import is_pandas_like_dataframe
from numpy.typing import ArrayLike

from .._core.frames import Column, Frame, is_series
from .._core.predictions.tasks import NO_CLASSES, as_label_array
from .._core.utils.checks import show, warn
from .._core.utils.typing import Array, Data
from .class_columns import ClassColumns, Headers
from .ids import (
    Join,
    Order,
    Source,
    as_source,
    check_have_ids,
    find_header,
    one_column,
    take,
    with_ids,
)
from .table import Table, are_names, as_values, find_blanks, position_names

TableLike = ArrayLike | Mapping[str, ArrayLike]
"""An array, a data frame, a dict of per-member outputs, or a list of them."""

SizeCheck = Callable[[int, int, int], None]
"""Refuses numbers of rows, members and classes that are too large."""


def read_table(
    y_true: ArrayLike | None,
    predictions: TableLike | Table,
    classes: ArrayLike | None = None,
    mask: TableLike | None = None,
) -> Table:
    """Read what a user passed. A `Table` is returned as it is, with its own mask."""
    if isinstance(predictions, Table):
        return predictions
    return read_with_target(y_true, predictions, classes, mask)[1]


def read_with_target(
    y_true: ArrayLike | None,
    predictions: TableLike,
    classes: ArrayLike | None,
    mask: TableLike | None,
    id_column: str | None = None,
    check_size: SizeCheck | None = None,
) -> tuple[Array | None, Table, Join]:
    """Return the target, every member's predictions in its row order, and the join."""
    target = None if y_true is None else as_source("y_true", y_true, id_column)
    if id_column and target and isinstance(target.data, Frame) and not target.has_index:
        check_have_ids([target], id_column)
    y = None if target is None else np.atleast_1d(as_values(one_column(target)))
    members = Members(predictions, id_column, None if y is None else len(y))
    if check_size is not None:
        check_size(*members.shape)
    everyone = range(len(members.names))
    sources = members.sources(everyone)
    if id_column is not None:
        check_have_ids(sources, id_column)
    labels = None if classes is None else as_label_array(classes).ravel()
    if labels is None and y is not None and not isinstance(predictions, np.ndarray):
        labels = labels_in(y)
    join = Join(sources if target is None else [target, *sources])
    if target is not None and y is not None:
        y = take(y, join.order_of(target))
    columns = ClassColumns(labels, {}, is_declared=classes is not None)
    table = members.read(everyone, join, columns, mask)
    if repeated := [name for name, n in Counter(table.names).items() if n > 1]:
        warn(
            f"predictions repeats the names {show(sorted(repeated))}, so its members "
            "are known by position only. Give each member a name of its own."
        )
        table = replace(table, names=position_names(table.n_members), headers={})
    return y, table, join


def labels_in(y: Array) -> Array | None:
    """Return the sorted values of a target that is not checked yet."""
    try:
        labels = np.unique(y[~find_blanks(y, empty_is_label=True)])
    except TypeError:  # Mixed types, which the check of y reports.
        return None
    return labels if len(labels) else None


class Members:
    """The members in a container, of which only those asked for are read.

    `n_rows` or `n_members`, whichever is known, tells a list of members from one of
    rows.
    """

    def __init__(
        self,
        given: Data,
        id_column: str | None,
        n_rows: int | None = None,
        n_members: int | None = None,
        owner: str = "predictions",
    ) -> None:
        self.id_column, self._owner = id_column, owner
        self._whole: Source | None = None
        """The frame or array that has a column per member, if there is one."""
        self._parts: list[Data] = []
        """Otherwise, what was passed for each member."""
        self._ids: Array | None = None
        """The ids of all parts, if a dict holds them beside the members."""
        self._sources: dict[int, Source] = {}
        self.has_headers = isinstance(given, Mapping)
        if (named := _members_of(given, n_rows, n_members)) is not None:
            names = [str(name) for name, _ in named]
            self._parts = [part for _, part in named]
            if id_column and (at := find_header(id_column, names)) is not None:
                del names[at]
                self._ids = as_label_array(self._parts.pop(at))
        elif isinstance((whole := as_source(owner, given, id_column)).data, Frame):
            names, self._whole, self.has_headers = whole.data.headers, whole, True
        else:
            self._whole = Source(owner, _as_samples_first(given))
            names = position_names(self._whole.data.shape[1])
        if not names:
            raise ValueError(f"The pool is empty: {owner} has no members.")
        self.names: list[str] = names
        self.has_headers |= are_names(names)
        self._has_masked_arrays = any(
            isinstance(part, np.ma.MaskedArray) and part.mask.any()
            for part in self._parts or [given]
        )

    @property
    def shape(self) -> tuple[int, int, int]:
        """The numbers of rows, members and columns of the first member, all unread."""
        data = self.source(0).data
        n_leading_axes = 1 if self._whole is None else 2
        width = prod(getattr(data, "shape", ())[n_leading_axes:])
        return len(data) if isinstance(data, Sized) else 1, len(self.names), width

    def sources(self, members: Sequence[int]) -> list[Source]:
        """Return the distinct sources of some members."""
        return list(dict.fromkeys(map(self.source, members)))

    def source(self, at: int) -> Source:
        """Return what holds the rows of a member."""
        if self._whole is not None:
            return self._whole
        if at not in self._sources:
            owner = f"{self._owner}[{self.names[at]!r}]"
            source = as_source(owner, self._parts[at], self.id_column)
            if self._ids is not None:
                source = with_ids(source, self._ids, str(self.id_column))
            self._sources[at] = source
        return self._sources[at]

    def read(
        self,
        chosen: Sequence[int],
        join: Join,
        classes: ClassColumns,
        mask: TableLike | None,
    ) -> Table:
        """Read some members, and their part of a mask, in the order of a join."""
        order_of = {source: join.order_of(source) for source in self.sources(chosen)}
        orders = [order_of[self.source(at)] for at in chosen]
        values = self._values(chosen, orders, classes)
        if not len(values):
            raise ValueError("predictions has 0 samples. Pass at least one row.")
        _check_no_total(values)
        usable = None if mask is None else self._read_mask(mask, chosen, join)
        if self._has_masked_arrays:
            shown = ~np.any(np.atleast_3d(find_blanks(values)), axis=2)
            usable = shown if usable is None else usable & shown
        names = [self.names[at] for at in chosen]
        return Table(values, names, usable, classes.headers, join.ids)

    def _read_mask(self, mask: Data, chosen: Sequence[int], join: Join) -> Array:
        """Match a mask to the members by name, and to their rows by id, if it can."""
        shape = len(self.source(chosen[0]).data), len(self.names)
        if not _may_hold_members(mask):
            mask = np.asarray(mask)
            if mask.shape[:2] != shape:
                raise _not_a_mask(shape, mask.shape[:2])
        flags = Members(mask, self.id_column, n_rows=shape[0], owner="mask")
        position = {name: at for at, name in enumerate(flags.names)}
        found, columns = flags.shape[:2], chosen
        if flags.has_headers and len(position.keys() & self.names) == len(self.names):
            columns = [position[self.names[at]] for at in chosen]
            found = found[0], len(self.names)
        elif are_names(flags.names) and are_names(self.names):
            raise ValueError(
                f"mask has the columns {show(flags.names)}, but the members are "
                f"{show(self.names)}. Give it the same names."
            )
        if found != shape:
            raise _not_a_mask(shape, found)
        pairs = [
            (flags.source(column), self.source(at))
            for column, at in zip(columns, chosen, strict=True)
        ]
        order_of = {pair: join.order_of(*pair) for pair in dict.fromkeys(pairs)}
        usable = flags._values(columns, [order_of[pair] for pair in pairs], None)
        if usable.dtype != bool and not np.isin(usable, (0, 1)).all():
            raise _not_a_mask(shape, found)
        return np.asarray(usable if usable.ndim == 2 else usable.all(axis=2), bool)

    def _values(
        self, chosen: Sequence[int], orders: list[Order], classes: ClassColumns | None
    ) -> Array:
        """Return the values of some members, each with its rows in an order.

        Without `classes` they are flags, and a row of a frame needs all of its own.
        """
        whole = None if self._whole is None else self._whole.data
        is_all = list(chosen) == list(range(len(self.names)))
        if isinstance(whole, Frame):
            whole = whole.numbers() if is_all else None
        if whole is not None and all(order is orders[0] for order in orders):
            return take(as_values(whole if is_all else whole[:, chosen]), orders[0])
        arrays = [self._outputs(at, classes) for at in chosen]
        arrays = list(map(take, arrays, orders))
        headers = {} if classes is None else classes.headers
        return _stack(arrays, [self.names[at] for at in chosen], headers)

    def _outputs(self, at: int, classes: ClassColumns | None) -> Array:
        data = self.source(at).data
        if self._whole is not None:
            data = _content(data[at]) if isinstance(data, Frame) else data[:, at]
        if not isinstance(data, Frame):
            return as_values(data, None if classes is None else classes.labels)
        if classes is None:
            return np.all([column.values() for column in data], axis=0)
        return _by_class(self.names[at], data, classes)


def _not_a_mask(shape: tuple[int, int], found: tuple[int, ...]) -> ValueError:
    return ValueError(
        f"mask must be boolean of shape {shape}, True where a prediction may be used, "
        f"but has shape {found} or other values."
    )


def _check_no_total(values: Array) -> None:
    """Refuse a last row that is the sum of the rows above it, for every member."""
    if values.dtype.kind != "f" or len(values) < 10:
        return
    first = values[:, 0] if values.ndim < 3 else values[:, 0, 0]
    for own in first, values:  # The first column nearly always settles it.
        if not np.allclose(np.nansum(own[:-1], 0, np.float64), own[-1], 1e-4, 0):
            return
    if (np.count_nonzero(values[:-1], axis=0) > 5).all():
        raise ValueError(
            "The last row of predictions is the total of the rows above it. Delete it."
        )


def _content(column: Column) -> Frame | Array:
    """Return a column's values, or a frame of its fields if it holds structs."""
    fields = column.fields()
    return column.values() if fields is None else fields


def _by_class(member: str, frame: Frame, classes: ClassColumns) -> Array:
    """Return a member's frame with its columns in the order of the classes."""
    headers = frame.headers
    if not headers:
        raise ValueError(f"{member!r} has no column of predictions.")
    if len(headers) == 1:
        if isinstance(content := _content(frame[0]), Frame):
            return _by_class(member, content, classes)
        values = as_values(content, classes.labels)
        may_be_probabilities = values.dtype.kind == "f" and values.ndim == 1
        if may_be_probabilities and classes.names_first_of_two(member, headers[0]):
            return 1 - values
        return values
    order = classes.order(member, headers)
    if (whole := frame.numbers()) is None:
        columns = [as_values(column.values(), NO_CLASSES) for column in frame]
        whole = _stack(columns, headers, {})
    return whole if order == sorted(order) else whole[:, order]


def _is_array(given: Data) -> bool:
    return len(getattr(given, "shape", ())) > 0 or is_series(given)


def _may_hold_members(given: Data) -> bool:
    """Tell a dict, a frame or a list of arrays from plain nested values."""
    if isinstance(given, list | tuple):
        return all(map(_is_array, given))
    return not isinstance(given, np.ndarray) and not np.isscalar(given)


def _is_named_array(entry: Data) -> bool:
    is_pair = isinstance(entry, tuple) and len(entry) == 2
    return is_pair and isinstance(entry[0], str) and _is_array(entry[1])


def _members_of(
    given: Data, n_rows: int | None, n_members: int | None
) -> list[tuple[object, Data]] | None:
    """Return each member's name and outputs, or None if samples come first."""
    if isinstance(given, Mapping):
        return list(given.items())
    if isinstance(given, np.ndarray) and given.dtype.names:
        return [(name, given[name]) for name in given.dtype.names]
    if is_pandas_like_dataframe(given):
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
    if frame.columns.nlevels != 2:
        return None
    named = [(name, frame[name]) for name in frame.columns.unique(0)]
    if len({part.shape[1:] for _, part in named}) > 1 or frame.shape[1] == len(named):
        return None
    head = [as_values(part.iloc[:100]) for _, part in named]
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
    raise ValueError(
        f"predictions is a list of {outer} arrays of length {inner}, which is "
        "ambiguous: they could be rows or members. Pass members as a dict by name, "
        "or rows as one array."
    )


def _as_samples_first(given: Data) -> Array:
    array = as_label_array(given) if isinstance(given, np.ndarray) else as_values(given)
    if array.ndim not in (2, 3):
        raise ValueError(
            "predictions must be a table of shape (n_samples, n_members), class "
            "probabilities of shape (n_samples, n_members, n_classes), or a dict with "
            f"each member's predictions, but has shape {array.shape}."
        )
    return array


def _stack(arrays: list[Array], names: list[str], headers: Headers) -> Array:
    """Join the members' outputs, with each member contiguous in memory."""
    for at, (name, array) in enumerate(zip(names, arrays, strict=True)):
        if array.ndim not in (1, 2) or len(array) != len(arrays[0]):
            rows = f", and {names[0]!r} has {len(arrays[0])} rows" if at else ""
            raise ValueError(
                f"The predictions of {name!r} have shape {array.shape}{rows}. Each "
                "member needs shape (n_samples,) or (n_samples, n_classes)."
            )
    arrays = [array[:, 0] if array.shape[1:] == (1,) else array for array in arrays]
    widths = [array.shape[1] if array.ndim == 2 else 1 for array in arrays]
    if set(widths) == {1, 2} and all(array.dtype.kind in "biuf" for array in arrays):
        arrays = [a if a.ndim == 2 else np.column_stack([1 - a, a]) for a in arrays]
    elif len(set(widths)) > 1:
        wide, narrow = int(np.argmax(widths)), int(np.argmin(widths))
        own = headers.get(names[wide])
        raise ValueError(
            f"{names[wide]!r} has {widths[wide]} columns"
            f"{f', {show(own)}' if own else ''}, but {names[narrow]!r} has "
            f"{widths[narrow]}. Give every member one column per class."
        )
    kinds = {array.dtype.kind for array in arrays}
    if len(kinds) > 1 and not kinds <= set("biuf"):  # NumPy would make numbers text.
        arrays = [array.astype(object) for array in arrays]
    return np.moveaxis(np.stack([array.T for array in arrays]), -1, 0)
