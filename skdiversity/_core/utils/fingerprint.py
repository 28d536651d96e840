"""Hash inputs together with the code that they run, so that no cache goes stale.

A library counts by its version. The user's code counts by the functions, classes and
values that it reaches in memory, which are all that a notebook has, and by the files
that define them.
"""

import ast
import dis
import hashlib
import inspect
import pickle
import sys
import sysconfig
import textwrap
import tokenize
from collections import deque
from collections.abc import Iterator, Mapping
from contextlib import suppress
from functools import cached_property
from importlib.util import find_spec, resolve_name
from itertools import pairwise
from pathlib import Path
from types import CodeType, FunctionType, MappingProxyType, MethodType, ModuleType
from typing import NamedTuple

import joblib
import numpy as np
from sklearn import get_config

from ..._version import __version__
from .typing import Model

_CONFIG_THAT_COUNTS = "transform_output", "enable_metadata_routing"
_LIBRARIES = tuple(sysconfig.get_path(key) for key in ("stdlib", "purelib", "platlib"))
_RECORDERS = "append", "extend", "add", "update"
_LOOKUPS = "getattr", "vars", "__dict__", "globals", "eval"
"""With one of these, code may read any attribute of a module that it hands on."""


def fingerprint(settings: object, data: object) -> str | None:
    """Hash settings, their code and data.

    Return None if they, or a value that their code reads, cannot be pickled.
    """
    config = [get_config()[name] for name in _CONFIG_THAT_COUNTS]
    try:
        code = _CodeWalker().digest(settings)
        parts = [__version__, config, settings, code, data]
        return str(joblib.hash(parts, coerce_mmap=True))
    except Exception:  # An object that refuses to be pickled may raise anything.
        return None


def referenced_code(obj: object) -> list[Model]:
    """Return the classes and functions that unpickling an object would need."""
    hasher = _Hasher()
    hasher.add(obj)
    return [item for item in hasher.found if not isinstance(item, ModuleType)]


class _Hasher(pickle.Pickler):
    """Hashes values alike in every process. Code in them is only numbered."""

    def __init__(self) -> None:
        self.hash = hashlib.sha256()
        self.found: deque[Model] = deque()
        """The classes, functions and modules, each once, as they turn up."""
        self._numbered: dict[int, tuple[int, Model]] = {}
        super().__init__(self)

    def add(self, value: object) -> None:
        """Hash one more value."""
        self.clear_memo()
        self.dump(value)

    def write(self, data: bytes, /) -> None:
        self.hash.update(data)

    def persistent_id(self, obj: Model) -> object:
        match obj:
            case np.ndarray() if obj.dtype != object:
                return joblib.hash(obj, coerce_mmap=True)
            case str() if type(obj) is str:  # Pickle would record which are one object.
                return obj.encode(errors="surrogatepass")
            case set() | frozenset():
                return sorted(obj, key=repr)
            case CodeType():
                return obj.co_code, obj.co_consts, obj.co_names, obj.co_varnames
            case property():
                return obj.fget, obj.fset
            case cached_property():
                return [obj.func]
            case MappingProxyType():
                return dict(obj)
            case type() | FunctionType() | ModuleType():
                return self._number(obj), obj.__name__
            # Pickle would store the callables below by their name alone.
            case MethodType():
                return obj.__self__, obj.__func__
        if not (callable(obj) or isinstance(obj, classmethod)):
            return None
        if hasattr(obj, "__wrapped__"):
            home = getattr(_module_of(type(obj)), "__file__", None)
            if _is_installed(type(obj).__module__, home):
                return obj.__wrapped__, _options(getattr(obj, "__dict__", {}))
            return type(obj), obj.__wrapped__, getattr(obj, "__dict__", None)
        if inspect.isroutine(obj) and (module := _module_of(obj)):
            self._number(module)  # It is compiled.
        return None

    def _number(self, code: Model) -> int:
        if id(code) not in self._numbered:
            # Holding the object keeps another from getting its id.
            self._numbered[id(code)] = len(self._numbered), code
            self.found.append(code)
        return self._numbered[id(code)][0]


class _Attribute(NamedTuple):
    owner: str
    name: str
    value: object


class _CodeWalker:
    """Follows code to all the code and values that it can reach."""

    def __init__(self) -> None:
        self._read: set[str] = set()
        self._written: set[str] = set()
        self._handed_on: set[str] = set()
        """The names that are used whole, and not only to reach an attribute."""
        self._in_modules: list[_Attribute] = []
        self._in_classes: list[_Attribute] = []

    def digest(self, settings: object) -> str:
        """Hash the code that some settings refer to."""
        hasher = _Hasher()
        hasher.add(settings)
        while hasher.found:
            hasher.add(self._describe(hasher.found.popleft()))
            if not hasher.found:
                hasher.add(self._take_attributes_in_use())
        return hasher.hash.hexdigest()

    def _take_attributes_in_use(self) -> list[_Attribute]:
        """Remove and return those that the code seen so far may read.

        A class's attribute may also be read by a library, whose code is not followed.
        """
        logs, named = self._written - self._read, self._read
        if not named.isdisjoint(_LOOKUPS):
            whole = [a for a in self._in_modules if _tail(a.owner) in self._handed_on]
            names = {a.name for a in whole if not a.name.startswith("__")}
            named = named | (names - logs)
        used = [a for a in self._in_classes if a.name not in logs]
        used += [a for a in self._in_modules if a.name in named]
        self._in_classes = [a for a in self._in_classes if a.name in logs]
        self._in_modules = [a for a in self._in_modules if a.name not in named]
        return used

    def _describe(self, item: Model) -> object:
        """Return what decides the behaviour of a class, a function or a module."""
        if isinstance(item, FunctionType):
            scope = item.__globals__
        elif isinstance(item, ModuleType):
            scope = vars(item)
        else:
            scope = getattr(_module_of(item), "__dict__", {})
        module, path = scope.get("__name__", ""), scope.get("__file__")
        if _is_installed(module, path):
            if not isinstance(item, FunctionType):
                return _version_of(module, path)
            held = _decorated_by(item), _options(_enclosed(item))
            return _version_of(module, path), held
        if isinstance(item, FunctionType):
            return _file_digest(path), self._describe_function(item)
        if isinstance(item, type):
            return _file_digest(path), self._describe_class(item)
        self._in_modules += [_Attribute(module, *entry) for entry in scope.items()]
        return _file_digest(path)

    def _describe_class(self, kind: type) -> object:
        methods = {}
        for name, value in vars(kind).items():
            if inspect.ismemberdescriptor(value) or inspect.isgetsetdescriptor(value):
                continue
            if name == "__annotate_func__":  # Python 3.14 keeps annotations as code.
                continue
            if inspect.isroutine(value) or isinstance(value, property):
                methods[name] = value
            elif not name.startswith(("__", "_abc_")):
                self._in_classes.append(_Attribute(kind.__qualname__, name, value))
        return kind.__bases__, methods

    def _describe_function(self, function: FunctionType) -> object:
        scope, code = function.__globals__, function.__code__
        steps, logs = list(_instructions(code)), _write_only_names(code)
        read = {step.argval for step in steps if step.opcode in dis.hasname} - logs
        self._read |= read
        self._written |= logs
        loaded = {s.argval for s in steps if s.opname in ("LOAD_GLOBAL", "LOAD_NAME")}
        values = {name: scope[name] for name in sorted(loaded - logs) if name in scope}
        values |= {k: v for k, v in _enclosed(function).items() if k not in logs}
        own = {name: value for name, value in vars(function).items() if name in read}
        modules = list(_imported_modules(steps, scope.get("__package__")))
        self._handed_on |= _names_handed_on(steps, values)
        if "globals" in loaded or "eval" in loaded:
            modules.append(sys.modules[scope["__name__"]])
            self._handed_on.add(_tail(scope["__name__"]))
        defaults = function.__defaults__, function.__kwdefaults__
        return code, defaults, values, own, modules


def _instructions(code: CodeType) -> Iterator[dis.Instruction]:
    """Yield the bytecode of a function, and of the functions inside it."""
    yield from (s for s in dis.get_instructions(code) if s.opname != "EXTENDED_ARG")
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _instructions(constant)


def _names_handed_on(
    steps: list[dis.Instruction], values: dict[str, object]
) -> set[str]:
    """Return the names that no plain attribute follows, and modules' own for them."""
    names = set()
    for step, following in pairwise(steps):
        is_dotted = following.opname in ("LOAD_ATTR", "LOAD_METHOD")
        is_whole = not is_dotted or following.argval == "__dict__"
        if is_whole and step.opcode in (*dis.hasname, *dis.hasfree):
            value = values.get(step.argval)
            name = value.__name__ if isinstance(value, ModuleType) else step.argval
            names.add(_tail(name))
    return names


def _tail(dotted: str) -> str:
    return dotted.rpartition(".")[2]


def _decorated_by(function: FunctionType) -> list[object]:
    """Return what a library's function holds that may be the user's code."""
    held: list[object] = list(filter(inspect.isfunction, _enclosed(function).values()))
    own = vars(function)
    if "dispatch" in own:  # It comes from functools.singledispatch.
        held.append(own.get("registry"))
    return [*held, own.get("__wrapped__")]


def _imported_modules(
    steps: list[dis.Instruction], package: str | None
) -> Iterator[ModuleType]:
    """Load the modules of the user's that a function imports only when it runs."""
    # An import follows the number of its leading dots, and the names that it takes.
    for dots, names, step in zip(steps, steps[1:], steps[2:], strict=False):
        if step.opname != "IMPORT_NAME":
            continue
        with suppress(ImportError):  # The function may expect its import to fail.
            module = resolve_name("." * dots.argval + step.argval, package)
            if _is_users_package(module.partition(".")[0]):
                yield __import__(module, fromlist=names.argval)


def _is_users_package(name: str) -> bool:
    """Tell, without importing it, whether a top-level module is the user's."""
    if name in sys.stdlib_module_names or (spec := find_spec(name)) is None:
        return False
    folders = spec.submodule_search_locations or ()
    return not _is_installed(name, spec.origin or next(iter(folders), None))


def _version_of(module: str, path: str | None) -> str:
    """Return the version of the library that a module belongs to."""
    package = module.partition(".")[0]
    if package in sys.stdlib_module_names:  # Their own versions are deprecated.
        return sys.version
    version = getattr(sys.modules.get(package), "__version__", None)
    return f"{package} {version or _file_digest(path)}"


def _module_of(item: object) -> ModuleType | None:
    return sys.modules.get(getattr(item, "__module__", None) or "")


def _enclosed(function: FunctionType) -> dict[str, object]:
    """Return the values that a function took from the one that defined it."""
    values = {}
    cells = function.__closure__ or ()
    for name, cell in zip(function.__code__.co_freevars, cells, strict=True):
        with suppress(ValueError):  # It has not been assigned yet.
            values[name] = cell.cell_contents
    return values


def _options(held: Mapping[str, object]) -> dict[str, object]:
    """Return the numbers and words that a library's wrapper holds for the user."""
    return {k: v for k, v in held.items() if isinstance(v, str | int | float)}


def _is_installed(module: str, path: str | None) -> bool:
    """Tell whether a module is a library, whose version says what its code is."""
    if module == "__main__":
        return False
    if module.partition(".")[0] in ("skdiversity", *sys.builtin_module_names):
        return True
    return path is not None and (
        path.startswith(_LIBRARIES)
        or not {"site-packages", "dist-packages"}.isdisjoint(Path(path).parts)
    )


def _file_digest(path: str | None) -> str:
    """Hash a file's content. A notebook has no file, and gives an empty hash."""
    if path is None or not Path(path).is_file():
        return ""
    return hashlib.sha256(Path(path).read_bytes()).hexdigest()


def _write_only_names(code: CodeType) -> set[str]:
    """Return the names that a function counts or logs in, and never reads.

    Their values cannot reach a result, and would make every run look new.
    """
    try:
        tree = ast.parse(textwrap.dedent(inspect.getsource(code)))
    except (OSError, SyntaxError, ValueError, tokenize.TokenError):
        return set()
    written = set()
    for node in ast.walk(tree):
        match node:
            case ast.AugAssign(target=target) | ast.Assign(targets=[target]):
                pass
            case ast.Expr(ast.Call(ast.Attribute(target, method))):
                if method not in _RECORDERS:
                    continue
            case _:
                continue
        while isinstance(target, ast.Subscript):
            target = target.value
        written.add(target)
    names = {
        node: node.id if isinstance(node, ast.Name) else node.attr
        for node in ast.walk(tree)
        if isinstance(node, ast.Name | ast.Attribute)
    }
    read = {name for node, name in names.items() if node not in written}
    return set(names.values()) - read
