"""Bring the user's X into the form that each member was trained on."""

import re
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse
from sklearn.utils import check_array, indexable

from ..frames import Frame
from ..predictions.tasks import Task
from ..utils.checks import show, warn
from ..utils.typing import Array, Data, Model
from .parts import comes_from, copy_rows, is_native, lightgbm_boosters

FEW_ROWS = 32
_FEW_ENTRIES = 100_000
_LARGEST_FLOAT32 = float(np.finfo(np.float32).max)


@dataclass(frozen=True)
class Preprocessing:
    """The way from the user's X to a member's."""

    steps: tuple[Model, ...] = ()
    """Fitted transformers, shared with the parent's other members."""
    form: str = "given"
    """What follows the steps: "given", "array", "tree" or "finite_tree" (float32)."""
    n_features: int | None = None
    """The width after the steps."""
    columns: tuple[str, ...] | None = None
    """The column names before the steps, if their order matters."""
    inner_columns: tuple[str, ...] | None = None
    """The column names after the steps, which an export declares."""

    @property
    def steps_key(self) -> tuple[object, ...]:
        """What routes have in common if their steps give the same rows."""
        return tuple(s if isinstance(s, ColumnSelector) else id(s) for s in self.steps)

    def reading(self, X: Data) -> "Preprocessing":
        """Return the way from a frame that has the columns in any order, or more."""
        names = column_names(X)
        if names is None or self.columns is None:
            return self
        try:
            found = find_columns(names, self.columns)
        except ValueError:  # Reading X raises it again, where a member can be skipped.
            return self
        if found == tuple(range(len(names))):
            return self
        steps = ColumnSelector(found), *self.steps
        return replace(self, steps=steps, columns=tuple(map(str, names)))


@dataclass(frozen=True)
class ColumnSelector:
    """A step that puts the user's columns in the order of a model's training."""

    positions: tuple[int, ...]

    def transform(self, X: Data) -> Data:
        """Return those columns of a frame or an array."""
        if (frame := Frame.of(X)) is not None:
            return frame.select(self.positions).native
        return (X.tocsr() if sparse.issparse(X) else np.asarray(X))[:, self.positions]


@dataclass(frozen=True)
class Dataset:
    """The checked rows that ``fit`` got."""

    task: Task
    X: Data
    y: Array
    sample_weight: Array | None = None
    groups: Array | None = None
    has_labels: bool = True
    """False if `y` only holds the place of targets that were not given."""
    score_weight: Array | None = None
    """The row weights without ``class_weight``, under which a score is promised."""
    positions: Array | None = None
    """Where the rows stand in the user's X, if they are only some of them."""

    @cached_property
    def inputs(self) -> "Inputs":
        """X as the members take it, prepared once for every step of a fit."""
        return Inputs(self.X)

    def take(self, rows: Array | None) -> "Dataset":
        """Return some rows; None stands for all of them."""
        if rows is None:
            return self
        positions = rows if self.positions is None else take_rows(self.positions, rows)
        return replace(
            self,
            X=take_rows(self.X, rows),
            y=take_rows(self.y, rows),
            sample_weight=take_rows(self.sample_weight, rows),
            groups=take_rows(self.groups, rows),
            score_weight=take_rows(self.score_weight, rows),
            positions=positions,
        )


class Inputs:
    """One X, checked, transformed and converted once for all members that share it."""

    def __init__(self, X: Data) -> None:
        self.X = X
        self._checked: set[tuple[str, ...]] = set()
        self._ready: dict[object, Data] = {}
        self._steps: list[Model] = []
        """The steps whose ``id`` is in a key. While they live, no other can get it."""

    def along(self, route: Preprocessing) -> Data:
        """Return X as the members on a route take it."""
        if route.columns is not None and route.columns not in self._checked:
            _check_columns(
                self.X, route.columns, warns=route.form != "given" and not route.steps
            )
            self._checked.add(route.columns)
        steps = route.steps_key if route.steps else ()
        if steps not in self._ready:
            self._ready[steps] = transformed(self.X, route.steps)
            self._steps += route.steps
        key = steps, route.form, route.n_features
        if key not in self._ready:
            self._ready[key] = _convert(self._ready[steps], route)
        return self._ready[key]

    def sample(self, count: int = FEW_ROWS) -> "Inputs":
        """Return the `spread_rows`, without checking or transforming them again."""
        rows = spread_rows(count_rows(self.X), count)
        sample = Inputs(take_rows(as_rows(self.X), rows))
        sample._checked, sample._steps = self._checked, self._steps
        for key, X in self._ready.items():
            if getattr(X, "shape", ())[:1] == (count_rows(self.X),):
                sample._ready[key] = take_rows(as_rows(X), rows)
        return sample


def transformed(X: Data, steps: Sequence[Model]) -> Data:
    """Return X after fitted transformers, which never get the caller's own rows."""
    X = copy_rows(X) if steps else X
    for step in steps:
        X = step.transform(X)
    return X


def column_names(X: Data) -> list[object] | None:
    """Return the column labels of a data frame or table, of any type."""
    frame = Frame.of(X)
    return None if frame is None else list(frame.names)


def as_rows(X: Data) -> Data:
    """Return X in a form whose rows can be counted and picked."""
    if isinstance(X, np.ndarray) and X.ndim:
        return X
    if X is None or isinstance(X, str) or np.isscalar(X):
        raise ValueError(f"X must have one row per sample, but is {X!r}.")
    return indexable(X)[0]


def check_lengths(X: Data, y: Array) -> None:
    """Refuse X and y of different lengths."""
    if count_rows(X) != len(y):
        raise ValueError(
            f"X and y have inconsistent numbers of samples: {count_rows(X)} and "
            f"{len(y)}."
        )


def count_rows(X: Data) -> int:
    """Return the number of rows of any kind of X."""
    return int(X.shape[0]) if hasattr(X, "shape") else len(X)


def spread_rows(n_rows: int, count: int) -> Array:
    """Return some positions from all over a table, without a regular stride."""
    if n_rows <= count:
        return np.arange(n_rows)
    return np.sort(np.random.default_rng(0).choice(n_rows, count, replace=False))


def take_rows(X: Data, rows: Array | None) -> Data:
    """Return some rows of any kind of X; None stands for all of them."""
    if rows is None or X is None:
        return X
    if hasattr(X, "iloc"):
        return X.iloc[rows]
    if isinstance(X, list | tuple):
        return [X[row] for row in rows]
    return X.take(rows) if hasattr(X, "column_names") else X[rows]


def recorded_columns(model: Model) -> tuple[str, ...]:
    """Return the column names that a fitted model holds, which it may have made up."""
    if comes_from(model, "lightgbm") and is_native(model):
        names = lightgbm_boosters(model)[0].feature_name()
    elif comes_from(model, "xgboost") and is_native(model):
        names = model.feature_names
    elif comes_from(model, "catboost"):
        names = model.feature_names_
    else:
        names = getattr(model, "feature_names_in_", None)
    return () if names is None else tuple(map(str, names))


def trained_columns(model: Model) -> tuple[str, ...] | None:
    """Return the names that a fitted model saw, unless it only numbered its columns."""
    names = recorded_columns(model)
    is_numbered = comes_from(model, "lightgbm", "xgboost", "catboost") and all(
        name in (str(at), f"Column_{at}") for at, name in enumerate(names)
    )
    return names if names and not is_numbered else None


def find_columns(names: Sequence[object], expected: Sequence[str]) -> tuple[int, ...]:
    """Return where each column that a model was trained on stands among some names."""
    given = list(map(str, names))
    if given == list(expected):
        return tuple(range(len(given)))
    # XGBoost joins a MultiIndex's levels, and boosters' files allow few characters.
    joined = [" ".join(map(str, n)) if isinstance(n, tuple) else str(n) for n in names]
    plain, wanted = list(map(_plain_name, joined)), list(map(_plain_name, expected))
    for have, want in (given, expected), (plain, wanted):
        counts, where = Counter(have), {name: at for at, name in enumerate(have)}
        if all(counts[name] == 1 for name in want) and len(set(want)) == len(want):
            return tuple(where[name] for name in want)
    # An export numbers the names that would be alike.
    if len(plain) == len(wanted) and all(
        want in (have, f"{have}_{at}")
        for at, (have, want) in enumerate(zip(plain, wanted, strict=True))
    ):
        return tuple(range(len(given)))
    raise _other_columns(expected, given, "others")


def _plain_name(name: str) -> str:
    return re.sub(r"\W", "_", name)


def _other_columns(
    expected: Sequence[str], given: Sequence[object], what: str
) -> ValueError:
    return ValueError(
        f"The feature names should match those that were passed during fit: the "
        f"model has the columns {show(expected)}, but X has {what}: "
        f"{show(given)}. Select and order the columns of X as in training."
    )


def _check_columns(X: Data, expected: tuple[str, ...], warns: bool) -> None:
    names = column_names(X)
    if names is None:
        if warns:  # Members that read X themselves give this warning on their own.
            warn(
                "X does not have valid feature names, but the pool was fitted with "
                f"feature names. The columns are taken to be {show(expected)}."
            )
        return
    found = find_columns(names, expected)
    if found != tuple(range(len(names))):
        problem = "another order" if len(found) == len(names) else "others"
        raise _other_columns(expected, names, problem)


def _are_plain_numbers(X: Data) -> bool:
    """Tell, faster than ``check_array``, that a few rows are finite as float32."""
    if type(X) is not np.ndarray or X.ndim != 2 or X.dtype.kind != "f":
        return False
    return 0 < X.size <= _FEW_ENTRIES and float(np.abs(X).max()) <= _LARGEST_FLOAT32


def _convert(X: Data, route: Preprocessing) -> Data:
    if route.form == "given":
        return X
    if route.form == "array":
        X = check_array(
            X, accept_sparse=["csr", "csc"], dtype=None, ensure_all_finite=False
        )
    elif _are_plain_numbers(X):
        X = X.astype(np.float32, copy=False)
    else:
        # Trees would silently send a sparse NaN another way than a dense one.
        allow_nan = route.form == "tree" and not sparse.issparse(X)
        X = check_array(
            X,
            accept_sparse="csr",
            dtype=np.float32,
            ensure_all_finite="allow-nan" if allow_nan else True,
            input_name="X",
        )
        if sparse.issparse(X):  # Rebuilding narrows the indices, as trees need.
            X = sparse.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape)
    if X.shape[1] != route.n_features:  # A tree's own fast path never checks this.
        raise ValueError(
            f"X has {X.shape[1]} features, but the pool is expecting "
            f"{route.n_features} features as input."
        )
    return X
