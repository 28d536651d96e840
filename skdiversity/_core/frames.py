"""Read the columns of any library's frames: their names, kinds and missing values."""

import re
from collections.abc import Hashable, Iterable, Iterator, Sequence
from functools import cached_property
from itertools import chain
from typing import Literal

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import (
    is_pandas_like_dataframe,
    is_pandas_like_series,
    is_polars_dataframe,
)
from scipy import sparse
from sklearn.utils import check_array

from .utils.checks import is_missing, show
from .utils.typing import Array, Data

Kind = Literal["number", "category", "text", "time", "other"]
"""What a column holds. Flags are numbers, and only a declared type makes categories."""

USE_A_PIPELINE = (
    "Turn it into numbers first, and shrink only the last step. For a fitted pipeline, "
    "write make_pipeline(FrozenEstimator(pipeline[:-1]), "
    "ShrunkClassifier(pipeline[-1])), or the same with ShrunkRegressor."
)
_NUMBER_TYPE = re.compile(r"(u?int|float|double|bool)\w*", re.IGNORECASE)


class Column:
    """One column of a frame, or of an array, where its name is its position."""

    def __init__(self, name: Hashable, stored: "nw.Series[Data] | Array") -> None:
        self.name, self._stored = name, stored

    @cached_property
    def kind(self) -> Kind:
        """What the column holds. Python objects are text if any of them is."""
        if isinstance(self._stored, np.ndarray):
            if (code := self._stored.dtype.kind) in "biufmM":
                return "time" if code in "mM" else "number"
        elif (dtype := self._stored.dtype).is_numeric() or dtype == nw.Boolean:
            return "number"
        elif dtype.is_temporal():
            return "time"
        elif dtype in (nw.Categorical, nw.Enum):
            return "category"
        return "text" if any(isinstance(v, str) for v in self.entries()) else "other"

    def entries(self) -> list[Hashable]:
        """Return Python's values, with each library's own marks for missing ones."""
        stored = self._stored
        return stored.tolist() if isinstance(stored, np.ndarray) else stored.to_list()

    def labels(self) -> list[Hashable]:
        """Return Python's values, with None for the missing ones."""
        entries = self.values().tolist() if self.kind == "time" else self.entries()
        return [None if is_missing(entry) else entry for entry in entries]

    def values(self) -> Array:
        """Return an array of the closest type. Times are in microseconds if exact."""
        values = self._stored
        if isinstance(values, nw.Series):
            # Arrow's own conversion turns a null among categories into a label.
            if values.dtype == nw.Categorical and values.null_count():
                return np.fromiter(self.labels(), object)
            values = values.to_numpy()
        if values.dtype.kind in "mM":
            in_one_unit = values.astype(f"{values.dtype.kind}8[us]")
            if np.array_equal(in_one_unit, values, equal_nan=True):
                return in_one_unit
        return values

    def numbers(self) -> Array:
        """Return float64, with NaN for missing values, or name what is no number."""
        if self.kind == "time":
            raise ValueError(
                f"Column {self.name!r} holds dates or times, which each library counts "
                "in its own unit. Turn it into numbers, such as days, first."
            )
        if self.kind == "number":
            if isinstance(self._stored, np.ndarray):
                return self._stored.astype(np.float64)
            return self._stored.cast(nw.Float64).to_numpy()
        try:
            return np.array(self.labels(), dtype=np.float64)
        except (TypeError, ValueError) as error:
            problem = f"Column {self.name!r} must hold numbers, but: {error}"
            raise type(error)(problem) from error

    def fields(self) -> "Frame | None":
        """Return a frame of the column's fields, if it holds structs."""
        stored = self._stored
        if isinstance(stored, np.ndarray) or not isinstance(stored.dtype, nw.Struct):
            return None
        names = [field.name for field in stored.dtype.fields]
        fields = {name: nw.col("whole").struct.field(name) for name in names}
        frame = stored.alias("whole").to_frame().select(**fields)
        return Frame(frame.to_native(), names)

    def categories(self) -> list[Hashable]:
        """Return the labels that the type lists, or else those that occur, sorted."""
        stored = self._stored
        if isinstance(stored, nw.Series) and self.kind == "category":
            is_pandas = stored.implementation.is_pandas_like()
            declared = stored.to_native().dtype if is_pandas else stored.dtype
            if (listed := getattr(declared, "categories", None)) is not None:
                # XGBoost reads integer labels only in the type that they had.
                dtype = getattr(listed, "dtype", np.dtype(object))
                is_narrow = dtype.kind in "iu" and str(dtype).lower() != "int64"
                return list(np.asarray(listed) if is_narrow else listed)
        return in_order(set(self.labels()) - {None})


class Frame:
    """A data frame of any library. Indexing and iterating give each `Column`.

    Attributes
    ----------
    native : data frame
        The user's own object, which is never changed.
    names : list
        The columns' names, which in pandas may repeat and have any type.
    """

    def __init__(self, native: Data, names: Sequence[Hashable]) -> None:
        self.native, self.names = native, list(names)

    @classmethod
    def of(cls, given: Data) -> "Frame | None":
        """Return None for anything that is no data frame."""
        if isinstance(given, np.ndarray | list | tuple):
            return None
        # To wrap a frame takes narwhals longer than a small model needs for a row.
        if is_polars_dataframe(given):
            return cls(given, given.columns)
        if is_pandas_like_dataframe(given):
            return cls(given, given.columns.tolist())
        found = nw.from_native(given, pass_through=True)
        if isinstance(found, nw.LazyFrame):
            raise TypeError("A lazy frame has no rows yet. Call its collect() first.")
        is_stream = hasattr(given, "__arrow_c_stream__") and not is_series(given)
        if found is given and is_stream:
            found = nw.from_arrow(given, backend="pyarrow")
        is_frame = isinstance(found, nw.DataFrame)
        return cls(found.to_native(), found.columns) if is_frame else None

    def __len__(self) -> int:
        return len(self.native)

    def __getitem__(self, at: int) -> Column:
        return Column(self.names[at], self._series(at))

    def __iter__(self) -> Iterator[Column]:
        return (self[at] for at in range(len(self.names)))

    @property
    def shape(self) -> tuple[int, int]:
        """The numbers of rows and columns."""
        return len(self), len(self.names)

    @cached_property
    def headers(self) -> list[str]:
        """The names as text."""
        return list(map(str, self.names))

    @cached_property
    def _frame(self) -> nw.DataFrame[Data]:
        native = self.native
        if is_pandas_like_dataframe(native):  # narwhals needs plain, distinct names.
            native = native.copy(deep=False)
            native.columns = range(len(self.names))
        return nw.from_native(native, eager_only=True)

    @cached_property
    def _keys(self) -> list[str]:
        return self._frame.columns

    def _series(self, at: int) -> nw.Series[Data]:
        return self._frame.get_column(self._keys[at])

    def get(self, name: Hashable) -> Column:
        """Return the one column that has a name."""
        if (count := self.names.count(name)) != 1:
            raise ValueError(
                f"There are {count} columns named {name!r} among {show(self.names)}."
            )
        return self[self.names.index(name)]

    def select(self, positions: Sequence[int]) -> "Frame":
        """Return some columns, in the order given and in the same library."""
        names = [self.names[at] for at in positions]
        if is_pandas_like_dataframe(self.native):
            return Frame(self.native.iloc[:, list(positions)], names)
        return Frame(self._frame[:, list(positions)].to_native(), names)

    def without(self, at: int) -> "Frame":
        """Return the other columns."""
        return self.select([own for own in range(len(self.names)) if own != at])

    def gather(self, rows: Iterable[Array]) -> Data:
        """Return a frame of the same types, with its own `rows` from each column."""
        parts = [
            nw.maybe_reset_index(self._series(at)[own].to_frame())
            for at, own in enumerate(rows)
        ]
        native = nw.concat(parts, how="horizontal").to_native()
        if is_pandas_like_dataframe(native):
            native.columns = self.native.columns
        return native

    def cells(self) -> Array:
        """Return the `Column.entries` of all columns, which is quick for few rows."""
        if is_polars_dataframe(self.native):
            rows = self.native.rows() if len(self) > 1 else [self.native.row(0)]
        elif is_pandas_like_dataframe(self.native):
            return self.native.to_numpy(dtype=object, copy=True)
        else:
            rows = self._frame.rows()
        return np.fromiter(chain(*rows), object).reshape(len(rows), -1)

    def numbers(self, mixed: bool = False) -> Array | None:
        """Return all columns, if possible as a view, if they have one numeric type.

        With `mixed`, several numeric types are brought to a common one.
        """
        # To translate each column's type would take longer than most selections.
        own = getattr(self.native, "dtypes", None)
        kinds = set(self._frame.schema.values() if own is None else own)
        if not kinds or (len(kinds) > 1 and not mixed):
            return None
        if not all(_NUMBER_TYPE.fullmatch(str(kind)) for kind in kinds):
            return None
        values = np.asarray(self.native)
        return values if values.dtype.kind in "biuf" else None


def as_table(X: Data) -> Data:
    """Return an X as a `Frame`, a sparse matrix or a two-dimensional array."""
    is_array = isinstance(X, np.ndarray) and not np.ma.isMaskedArray(X)
    if is_array and X.ndim == 2 and X.size and X.dtype.kind in "biuf":
        return np.asarray(X)
    if (frame := X if isinstance(X, Frame) else Frame.of(X)) is not None:
        if 0 in frame.shape:
            raise ValueError(f"X has the shape {frame.shape}. Pass at least 1 sample.")
        return frame
    if np.ma.isMaskedArray(X):
        X = np.array(X.tolist(), dtype=object)
    elif not sparse.issparse(X):
        array = np.asarray(X)
        # NumPy would turn the numbers beside a text into text.
        is_mixed = array.dtype.kind == "U" and not hasattr(X, "__array__")
        X = np.array(X, dtype=object) if is_mixed else array
        if X.ndim == 1 and len(X) and isinstance(X[0], str | dict):
            raise ValueError(f"X holds free text or records. {USE_A_PIPELINE}")
    return check_array(X, accept_sparse="csr", dtype=None, ensure_all_finite=False)


def read_columns(X: Data) -> list[Column]:
    """Return the columns of a frame, an array, a list of rows or a sparse matrix."""
    table = as_table(X)
    if isinstance(table, Frame):
        return list(table)
    table = table.toarray() if sparse.issparse(table) else table
    return [Column(at, values) for at, values in enumerate(table.T)]


def as_numbers(X: Data) -> Data:
    """Return an X as an array or sparse matrix of numbers, with NaN for missing ones.

    It may be a view of X. A column of dates or words is refused by its name.
    """
    table = as_table(X)
    plain = table.numbers(mixed=True) if isinstance(table, Frame) else table
    if plain is not None and plain.dtype.kind in "biuf":
        return plain
    return np.array([column.numbers() for column in read_columns(table)]).T


def in_order(labels: Iterable[Hashable]) -> list[Hashable]:
    """Sort labels, also of several types."""
    return sorted(labels, key=lambda label: (type(label).__name__, label))


def is_series(given: Data) -> bool:
    """Tell whether something is one column of a data frame library."""
    return is_pandas_like_series(given) or nw.dependencies.is_into_series(given)
