"""Hash inputs together with the code that they run, so that no cache goes stale."""

import dis
import inspect
import io
import pickle
import sys
import sysconfig
from types import CodeType, FunctionType, ModuleType
from typing import Any

import joblib
import numpy as np

from .._version import __version__

_INSTALLED = tuple(sysconfig.get_path(key) for key in ("stdlib", "purelib", "platlib"))


_MUTATORS = frozenset({"append", "extend", "add", "update", "setdefault", "clear"})


class _Scanner(pickle.Pickler):
    """Walks an object as pickle does, noting each class and function on the way."""

    def __init__(self) -> None:
        super().__init__(io.BytesIO())
        self.found: dict[Any, None] = {}

    def persistent_id(self, obj: Any) -> str | None:
        if isinstance(obj, np.ndarray) and obj.dtype != object:
            return "array"
        if isinstance(obj, type | FunctionType):
            self.found[obj] = None
            return "code"
        return None


def referenced_code(obj: Any) -> list[Any]:
    """Return the classes and functions that unpickling an object would need."""
    scanner = _Scanner()
    scanner.dump(obj)
    return list(scanner.found)


def fingerprint(settings: Any, data: Any) -> str | None:
    """Hash settings, their code and data; None if they cannot be pickled.

    Installed packages count by their version. Other code counts by its bytecode and by
    the globals and closures that it reads.
    """
    try:
        seen: set[Any] = set()
        code = [_identify(item, seen) for item in referenced_code(settings)]
        return str(joblib.hash([__version__, settings, code, data], coerce_mmap=True))
    except (pickle.PicklingError, TypeError, AttributeError, ValueError):
        return None


def _identify(item: Any, seen: set[Any]) -> Any:
    if not isinstance(item, type | FunctionType | ModuleType):
        return item
    module = item if isinstance(item, ModuleType) else sys.modules.get(item.__module__)
    name = getattr(module, "__name__", "")
    package = sys.modules.get(name.partition(".")[0])
    path = getattr(module, "__file__", None) or ""
    is_installed = path.startswith(_INSTALLED) or "-packages" in path
    is_ours = package is sys.modules["skdiversity"]
    if item in seen or is_installed or is_ours or name in sys.builtin_module_names:
        return name, item.__name__, str(getattr(package, "__version__", ""))
    seen.add(item)
    if isinstance(item, FunctionType):
        names = _names(item.__code__) & item.__globals__.keys()
        read = {key: item.__globals__[key] for key in sorted(names)}
        read |= inspect.getclosurevars(item).nonlocals
        written = _written(item)
        values = [value for key, value in read.items() if key not in written]
        values += [*(item.__defaults__ or ()), item.__kwdefaults__]
        return _bytecode(item.__code__), [_identify(value, seen) for value in values]
    parts = [*getattr(item, "__bases__", ()), *_own_members(item)]
    return [_identify(part, seen) for part in parts]


def _own_members(item: type | ModuleType) -> list[Any]:
    """Return the functions and plain constants that a class or module defines."""
    functions, constants = [], {}
    for key, value in vars(item).items():
        for wrapped in ("__func__", "fget", "fn"):  # Class methods and properties.
            value = getattr(value, wrapped, value)
        if isinstance(value, FunctionType):
            functions.append(value)
        elif (
            isinstance(value, int | float | str | tuple | list | dict)
            and key[:2] != "__"
        ):
            constants[key] = value
    written = set().union(*map(_written, functions))
    return functions + [value for key, value in constants.items() if key not in written]


def _written(function: FunctionType) -> set[str]:
    """Return the names that a function updates: counters and logs, not settings."""
    steps, written = list(dis.get_instructions(function)), set()
    for step, following, third in zip(steps, steps[1:], steps[2:], strict=False):
        is_stored = step.opname in ("STORE_ATTR", "STORE_GLOBAL", "STORE_DEREF")
        is_mutated = (
            following.argval in _MUTATORS
            if isinstance(following.argval, str)
            else False
        )
        is_indexed = following.opname in ("LOAD_CONST", "LOAD_FAST") and (
            third.opname == "STORE_SUBSCR" or (third.opname, third.arg) == ("COPY", 2)
        )
        if isinstance(step.argval, str) and (is_stored or is_mutated or is_indexed):
            written.add(step.argval)
    return written


def _names(code: CodeType) -> set[str]:
    inner = (_names(const) for const in code.co_consts if isinstance(const, CodeType))
    return set(code.co_names).union(*inner)


def _bytecode(code: CodeType) -> Any:
    constants = [_bytecode(c) if isinstance(c, CodeType) else c for c in code.co_consts]
    return code.co_code, code.co_names, constants
