"""Check arguments and stored parameters, and word the errors."""

import inspect
import warnings
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral, Real
from typing import TypeGuard, cast

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import BaseEstimator
from sklearn.utils import check_random_state

from .typing import Array, PerMember, RandomState

HeldWarnings = list[tuple[str, type[Warning]]]
_held: ContextVar[HeldWarnings | None] = ContextVar("held_warnings", default=None)


def show(values: Iterable[object], limit: int = 12) -> str:
    """Format labels or names for a message, so that "1" and 1 look different."""
    items = [v.item() if isinstance(v, np.generic) else v for v in values]
    more = f", ... ({len(items)} in all)" if len(items) > limit else ""
    return "[" + ", ".join(map(repr, items[:limit])) + more + "]"


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warn at the line that called this package, however deep the call went."""
    if (held := _held.get()) is not None:
        held.append((message, category))
        return
    frame, level = inspect.currentframe(), 1
    while frame and frame.f_globals.get("__name__", "").startswith("skdiversity."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


@contextmanager
def holding_warnings() -> Iterator[HeldWarnings]:
    """Collect this thread's calls of `warn`, so that they can be repeated later."""
    held: HeldWarnings = []
    previous = _held.set(held)
    try:
        yield held
    finally:
        _held.reset(previous)


def is_count(value: object) -> TypeGuard[int]:
    """Tell whether a value is an integer and not a boolean."""
    return isinstance(value, Integral) and not isinstance(value, bool)


def is_fraction(value: object) -> TypeGuard[float]:
    """Tell whether a value is a float in (0, 1]."""
    if not isinstance(value, Real) or isinstance(value, Integral):
        return False
    return 0 < float(value) <= 1


def is_missing(value: object) -> bool:
    """Tell whether a value is None, NaN or pandas's NA."""
    try:
        return value is None or bool(value != value)
    except TypeError:  # pandas.NA has no truth value
        return True


def check_option(
    name: str, value: object, options: Collection[str], other: str = ""
) -> None:
    """Refuse a value that is not one of the named options, and list those."""
    if not isinstance(value, str) or value not in options:
        names = ", ".join(map(repr, options))
        raise ValueError(f"Unknown {name} {value!r}. Use one of {names}{other}.")


def check_share(name: str, value: object) -> float:
    """Return a number in (0, 1]."""
    if (
        isinstance(value, bool)
        or not isinstance(value, Real)
        or not 0 < float(value) <= 1
    ):
        raise ValueError(f"{name} must be above 0 and at most 1, but is {value!r}.")
    return float(value)


def check_weights(values: ArrayLike, name: str, length: int, unit: str) -> Array:
    """Return a copy of one non-negative number per `unit`, not all zero."""
    try:
        weights = np.array(np.asarray(values), dtype=np.float64)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold one number per {unit}: {error}") from error
    if weights.shape != (length,):
        raise ValueError(
            f"{name} has shape {weights.shape}, but there are {length} {unit}s. "
            f"Pass one number per {unit}."
        )
    if not np.isfinite(weights).all() or (weights < 0).any():
        raise ValueError(f"{name} must be finite and not negative.")
    if not weights.any():
        raise ValueError(f"{name} is all zero. It must be positive for some {unit}.")
    return weights


def is_keyed(values: object) -> bool:
    """Tell whether values come under keys, as in a dict or a pandas Series."""
    return hasattr(values, "keys") and getattr(values, "ndim", 1) == 1


def check_per_member(values: PerMember, name: str, members: Sequence[str]) -> Array:
    """Return one non-negative number for each of the named members, in their order.

    A dict or a Series is matched by name, or by position if its keys are whole numbers
    that name no member. It may list other members too.
    """
    if not is_keyed(values):
        return check_weights(cast(ArrayLike, values), name, len(members), "member")
    items = list(cast(Mapping[object, float], values).items())
    given = {str(key): value for key, value in items}
    if len(given) < len(items):
        raise ValueError(f"{name} lists a member twice. Give each one value.")
    keys = list(members)
    if all(is_count(key) for key, _ in items) and given.keys().isdisjoint(keys):
        keys = [str(position) for position in range(len(members))]
    if missing := [m for m, key in zip(members, keys, strict=True) if key not in given]:
        raise ValueError(
            f"{name} has no value for the members {show(missing)}: its keys are "
            f"{show(key for key, _ in items)}. Give each member one under its name, or "
            "pass an array in the members' order."
        )
    return check_weights([given[key] for key in keys], name, len(keys), "member")


def draw_seed(random_state: RandomState) -> int:
    """Turn scikit-learn's `random_state` into one integer."""
    return int(check_random_state(random_state).randint(np.iinfo(np.int32).max))


class Parameterized(BaseEstimator):
    """Gives an older pickle the defaults of the parameters added since."""

    def __setstate__(self, state: dict[str, object]) -> None:
        parameters = inspect.signature(type(self).__init__).parameters.values()
        defaults = {p.name: p.default for p in parameters if p.default is not p.empty}
        own = {key: value for key, value in defaults.items() if not hasattr(self, key)}
        super().__setstate__(own | state)


def check_format(version: int, newest: int) -> None:
    """Refuse a pickle from a later release."""
    if version > newest:
        raise ValueError(
            f"This model was saved in format {version}, but this skdiversity reads up "
            f"to format {newest}. Upgrade skdiversity."
        )
