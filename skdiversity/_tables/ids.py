"""Bring the rows of everything that a user passed into one order, by their ids."""

import re
from collections import Counter
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import repeat

import narwhals.stable.v2 as nw
import numpy as np
from narwhals.dependencies import is_pandas_like_dataframe, is_pandas_like_series

from .._core.frames import Column, Frame, is_series
from .._core.utils.checks import show
from .._core.utils.typing import Array, Data
from .table import as_values, find_blanks, is_number

Order = Array | None
"""The positions of the rows to take, or None for all as they stand."""

_BY_POSITION = "To match rows by position, pass arrays, as from to_numpy()."
_NO_HEADER = re.compile(r"|Unnamed: \d+")
_SUMMARY = re.compile(
    r"\s*((grand|sub) ?)?(totals?|sum|mean|average)\W*", re.IGNORECASE
)


@dataclass(frozen=True, eq=False)
class Source:
    """One frame, series or array that a user passed, apart from its ids."""

    owner: str
    """What to call it in a message."""
    data: Data
    """A `Frame`, or else the user's own object."""
    index: Data = None
    """Its pandas index."""
    ids: Array | None = None
    """The values of its id column, on the rows that are `filled`."""
    filled: Order = None

    @cached_property
    def has_index(self) -> bool:
        """Whether it has an index other than the one that pandas gives by default."""
        if (index := self.index) is None:
            return False
        if index.name is not None or index.dtype.kind != "i":
            return True
        counts = getattr(index, "step", None) == 1 and index.start == 0
        return not (counts or np.array_equal(index, np.arange(len(index))))


def as_source(owner: str, given: Data, id_column: str | None) -> Source:
    """Set apart the ids, which are a column or the index of that name."""
    is_pandas = is_pandas_like_dataframe(given) or is_pandas_like_series(given)
    frame, index = _as_frame(given), given.index if is_pandas else None
    source = Source(owner, given if frame is None else frame, index)
    if id_column is None:
        return source
    if frame is not None and (at := find_header(id_column, frame.headers)) is not None:
        ids, source = frame[at].values(), replace(source, data=frame.without(at))
    elif index is not None and find_header(id_column, [str(index.name)]) is not None:
        ids = index.to_numpy()
    else:
        return source
    return with_ids(source, ids, id_column)


def _as_frame(given: Data) -> Frame | None:
    """Return a frame, or the fields of a series of structs, or else None."""
    if is_series(given):
        return Column("", nw.from_native(given, series_only=True)).fields()
    if (frame := Frame.of(given)) is None:
        return None
    # A separator at the end of each line of a file leaves an empty last column.
    last = len(frame.names) - 1
    has_no_header = last > 0 and _NO_HEADER.fullmatch(frame.headers[last])
    is_void = has_no_header and find_blanks(frame[last].values()).all()
    return frame.without(last) if is_void else frame


def with_ids(source: Source, ids: Array, id_column: str) -> Source:
    """Give a source its ids. Only an empty row may have none."""
    if ids.dtype == bool:  # In a mask such as table.notna().
        return source
    if ids.shape != (len(source.data),):
        raise ValueError(
            f"{source.owner} has {len(source.data)} rows, but its ids have the shape "
            f"{ids.shape}. Pass one id per row."
        )
    blank = find_blanks(ids)
    _check_no_summary(source.owner, ids[~blank])
    if not blank.any():
        return replace(source, ids=ids)
    data = source.data
    for column in [own.values() for own in data] if isinstance(data, Frame) else [data]:
        stray = blank & ~find_blanks(as_values(column)).reshape(len(ids), -1).all(1)
        if stray.any():
            raise ValueError(
                f"{source.owner} has no {id_column!r} in row {stray.argmax()}. "
                "Fill it in, or drop the row."
            )
    ids = ids[~blank]
    if ids.dtype.kind == "f" and not (ids % 1).any():  # The blanks made them floats.
        if (np.abs(ids) >= 2**53).any():
            raise ValueError(
                f"The empty rows of {source.owner} turned its ids into floats, which "
                "lost their last digits. Read the ids as text."
            )
        ids = ids.astype(np.int64)
    return replace(source, ids=ids, filled=np.flatnonzero(~blank))


def _check_no_summary(owner: str, ids: Array) -> None:
    """Refuse the id "Total", and text in the last rows below numeric ids."""
    if ids.dtype.kind not in "OU":
        return
    body, last = ids[:-3], ids[-3:].tolist()
    odd = [key for key in ids.tolist() if _SUMMARY.fullmatch(str(key))]
    if not odd and len(body) and all(map(is_number, body)):
        odd = [key for key in last if not is_number(key)]
    if odd:
        raise ValueError(
            f"{owner} has the ids {show(odd)}, which mark a total or a note and no "
            "row of data. Delete those rows from the file."
        )


def find_header(name: str, headers: list[str]) -> int | None:
    """Return the position of a header, which may be in another letter case."""
    if name in headers:
        return headers.index(name)
    folded = [header.strip().casefold() for header in headers]
    return folded.index(name.casefold()) if folded.count(name.casefold()) == 1 else None


class Join:
    """Matches rows to those of the first of some sources.

    If any source has an id column, those columns decide. Otherwise pandas indexes do.
    A source that has neither goes by position, which needs the others to agree.
    """

    def __init__(self, sources: list[Source]) -> None:
        self.first = sources[0]
        self._with_ids = [source for source in sources if source.ids is not None]
        self._lead = next((s for s in sources if self._keys(s) is not None), self.first)
        self._lead_keys = self._keys(self._lead)
        self._last: tuple[Data, Order] = self._lead_keys, None
        self._known: dict[Source, Order] = {}
        self.ids = np.asarray(self._lead_keys) if self._with_ids else None
        if self.ids is not None:
            _check_distinct(self._lead.owner, self.ids)
        moved = [source for source in sources if self._moves(source) is not None]
        loose = [source for source in sources if self._keys(source) is None]
        if moved and loose:
            raise ValueError(
                f"{self._lead.owner} and {moved[0].owner} hold the same ids in "
                f"different orders, and {loose[0].owner} has no such ids to tell which "
                "order is its own. Give it the ids too, or put all in one order."
            )

    def order_of(self, source: Source, like: Source | None = None) -> Order:
        """Return its rows in the joint order. Without ids, they follow `like`'s."""
        if self._keys(source) is None:
            return self._order_by_position(source, like or self.first)
        moves, filled = self._moves(source), self._holder_of_ids(source).filled
        return moves if filled is None else take(filled, moves)

    def _order_by_position(self, source: Source, like: Source) -> Order:
        # A column cut from the frame that it goes with shares its default index.
        if like is source or like.index is None or like.has_index:
            self._check_default_index(source)
        like = self._lead if self._keys(like) is None else like
        order = None if like is source else self.order_of(like)
        fits = order is None or len(source.data) == len(like.data)
        return order if fits else None  # The caller reports a wrong length.

    def _holder_of_ids(self, source: Source) -> Source:
        """Return the source, or one with ids that was cut from the same frame."""
        if source.ids is None and source.has_index:
            alike = (s for s in self._with_ids if source.index.equals(s.index))
            return next(alike, source)
        return source

    def _keys(self, source: Source) -> Data:
        """Return what identifies the rows of a source, or None."""
        if (ids := self._holder_of_ids(source).ids) is not None:
            return ids
        if not source.has_index:
            return None
        return source.index.to_numpy() if self._with_ids else source.index

    def _check_default_index(self, source: Source) -> None:
        """Refuse an index 0, 1, 2, ... if the ids are the same in another order."""
        if source.index is None or self._lead_keys is None:
            return
        keys, count = np.asarray(self._lead_keys), np.arange(len(source.index))
        if keys.dtype.kind not in "iu" or np.array_equal(keys, count):
            return
        if np.array_equal(np.sort(keys), count):
            fix = "Call sort_index() on both" if self.ids is None else "Give it the ids"
            raise ValueError(
                f"{source.owner} has pandas's default index, and {self._lead.owner} "
                "has the same numbers in another order, so rows could match by number "
                f"or by position. {fix} to match them by number. {_BY_POSITION}"
            )

    def _moves(self, source: Source) -> Order:
        if source not in self._known:
            keys = self._keys(source)
            if keys is None or _same(keys, self._lead_keys):
                return self._known.setdefault(source, None)
            if not _same(keys, self._last[0]):  # Members mostly share one order.
                self._last = keys, self._look_up(source.owner, np.asarray(keys))
            self._known[source] = self._last[1]
        return self._known[source]

    @cached_property
    def _positions(self) -> dict[object, int]:
        ids = np.asarray(self._lead_keys)
        _check_distinct(self._lead.owner, ids, self.ids is None)
        return {key: at for at, key in enumerate(_hashable(ids))}

    def _look_up(self, owner: str, ids: Array) -> Array:
        positions = self._positions
        found = np.fromiter(map(positions.get, _hashable(ids), repeat(-1)), np.intp)
        order = np.full(len(positions) + 1, -1)
        order[found] = np.arange(len(ids))
        if len(ids) == len(positions) and order[:-1].min() >= 0:
            return order[:-1]
        _check_distinct(owner, ids, self.ids is None)
        lacking = np.asarray(self._lead_keys)[order[:-1] < 0]
        gaps = [
            f"{one} lacks the ids {show(_hashable(missing))} of {other}"
            for one, other, missing in [
                (owner, self._lead.owner, lacking),
                (self._lead.owner, owner, ids[found < 0]),
            ]
            if len(missing)
        ]
        raise ValueError(
            f"{', and '.join(gaps)}. Give all the same ids, of the same type: drop the "
            f"extra rows, or add blank ones. {_BY_POSITION}"
        )


def _same(one: Data, other: Data) -> bool:
    if isinstance(one, np.ndarray):
        return np.array_equal(one, other)
    return bool(one.equals(other))


def _hashable(ids: Array) -> list[object]:
    """Return ids that are equal whichever library read them."""
    return list((ids.astype("M8[us]") if ids.dtype.kind == "M" else ids).tolist())


def _check_distinct(owner: str, ids: Array, is_index: bool = False) -> None:
    keys = _hashable(ids)
    if len(set(keys)) < len(keys):
        repeated = [key for key, count in Counter(keys).items() if count > 1]
        raise ValueError(
            f"{owner} repeats the ids {show(repeated)}, so its rows cannot be matched. "
            "Keep one row per id." + (f" {_BY_POSITION}" if is_index else "")
        )


def take(values: Array, order: Order) -> Array:
    """Return the rows of an array in an order."""
    return values if order is None else values[order]


def one_column(source: Source) -> Data:
    """Return the values of a target, or of weights or groups, without their ids."""
    if not isinstance(frame := source.data, Frame):
        return frame
    if len(frame.headers) != 1:
        raise ValueError(
            f"{source.owner} should be a 1d array with one value per row, but has the "
            f"columns {show(frame.headers)}. Keep one, and an id named by id_column=."
        )
    return frame[0].values()


def check_have_ids(sources: list[Source], id_column: str) -> None:
    """Refuse sources that lack the id column."""
    for source in sources:
        if source.ids is None:
            is_frame = isinstance(source.data, Frame)
            its_own = f" It has {show(source.data.headers)}." if is_frame else ""
            raise ValueError(
                f"{source.owner} has no column {id_column!r} to join the rows by."
                f"{its_own} Pass frames that hold the id beside the values, and check "
                "the separator and the header row of the file."
            )
