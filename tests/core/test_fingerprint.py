"""Every way in which the user's code can change must change its fingerprint."""

import importlib
import os
import subprocess
import sys
import threading
from pathlib import Path
from types import ModuleType

import pytest
from sklearn import config_context

from skdiversity._core.utils.fingerprint import fingerprint

HEAD = "import dataclasses, enum, functools, logging\nimport numpy as np\n"
PROGRAMS = {
    "constant": "def job(): return VALUE",
    "default": "def job(at=VALUE): return at",
    "global": "AT = VALUE\ndef job(): return [AT for _ in 'a']",
    "set": "def job(x): return x in {'a', 'b', 'c', 'VALUE'}",
    "class array": "class job:\n    KEEP = np.array([VALUE])",
    "base class": "class Base:\n    def f(self): return VALUE\nclass job(Base): ...",
    "property": "class job:\n    @property\n    def f(self): return VALUE",
    "class method": "class job:\n    @classmethod\n    def f(cls): return VALUE",
    "cached": "class job:\n    @functools.cached_property\n    def f(s): return VALUE",
    "dataclass": "@dataclasses.dataclass(slots=True)\nclass job:\n    at: int = VALUE",
    "enum": "class Kind(enum.Enum):\n    A = VALUE\ndef job(): return Kind.A.value",
    "dict": "STEPS = {'a': lambda: VALUE}\ndef job(): return STEPS['a']()",
    "swapped": "FS = [lambda: 1, lambda: 2][:: 3 - 2 * VALUE]\ndef job(): FS[0]()",
    "instance": "class P:\n    def f(s): return VALUE\np = P()\ndef job(): p.f()",
    "closure": "def make(at): return lambda: at\nf = make(VALUE)\ndef job(): f()",
    "decorated": "@functools.cache\ndef job(): return VALUE",
    "partial": "def f(a): return a + VALUE\njob = functools.partial(f, 1)",
    "logger": "log = logging.getLogger('a')\ndef job(): log.info('VALUE')",
    "transformer": (
        "from sklearn.preprocessing import Normalizer\n"
        "class job(Normalizer):\n    def transform(self, X): return X * VALUE"
    ),
}


@pytest.fixture
def notebook(monkeypatch):
    """Run code in a module that has no file, and fingerprint its `job`."""

    def run(code):
        module = ModuleType("cells")
        monkeypatch.setitem(sys.modules, "cells", module)
        exec(HEAD + code, vars(module))
        return fingerprint(module.job, None)

    return run


@pytest.fixture
def project(tmp_path, monkeypatch):
    """Write files of a package, and import one afresh as a new session would."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)

    def forget():
        for name in [name for name in sys.modules if name.split(".")[0] == "own"]:
            del sys.modules[name]

    def load(**files):
        for name, code in ({"__init__": ""} | files).items():
            path = tmp_path / "own" / f"{name}.py"
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(code)
        forget()
        importlib.invalidate_caches()
        return importlib.import_module("own.main")

    yield load
    forget()


@pytest.mark.parametrize("kind", PROGRAMS)
def test_an_edit_in_a_notebook_is_seen(kind, notebook):
    first, same, edited = (notebook(PROGRAMS[kind].replace("VALUE", v)) for v in "112")
    assert None is not first == same != edited is not None


@pytest.mark.parametrize(
    "main",
    [
        "from .tools import pick\ndef job(): return pick()",
        "from . import tools\ndef job(): return getattr(tools, 'pi' + 'ck')()",
        "def job():\n    from own.tools import pick\n    return pick()",
        "def job():\n    import own.tools\n    return own.tools.pick()",
    ],
)
def test_an_edit_in_an_indirectly_imported_file_is_seen(main, project):
    files = {"main": main, "tools": "def pick():\n    from .data.deep import AT"}
    first, same, edited = (
        fingerprint(project(**files, **{"data/deep": f"AT = {value}"}).job, None)
        for value in "112"
    )
    assert None is not first == same != edited is not None


@pytest.mark.parametrize(
    "main",
    [
        "from .tools import AT\ndef job(): return AT",
        "from . import tools\ndef job(key): return getattr(tools, key)",
        "from . import tools\ndef job(key): return vars(tools)[key]",
        "from . import tools as t\ndef job(key): return t.__dict__[key]",
        "import own.tools\ndef job(key): return getattr(own.tools, key)",
        "def job(key):\n    from . import tools as t\n    return getattr(t, key)",
        "from .tools import *\ndef job(key): return globals()[key]",
        "def job():\n    from . import tools\n    return tools.AT",
        "exec('def job():\\n    import own.tools as t\\n    return t.AT')",
    ],
)
def test_a_value_that_another_file_hands_on_is_seen(main, project):
    files = {"main": main, "tools": "from .deep import *"}
    first, same, edited = (
        fingerprint(project(**files, deep=f"AT = {value}").job, None) for value in "112"
    )
    assert None is not first == same != edited is not None


DECORATOR = """
class Scaled:
    def __init__(self, function, factor):
        functools.update_wrapper(self, function)
        self.factor = factor
    def __call__(self):
        return self.factor * self.__wrapped__()
"""


@pytest.mark.parametrize(
    "tools",
    [
        "@functools.singledispatch\ndef pick(x): return VALUE",
        "pick = functools.singledispatch(abs)\npick.register(int, lambda x: VALUE)",
        "import numpy\npick = numpy.vectorize(abs, otypes=['iVALUE'])",
        "import reprlib\npick = reprlib.recursive_repr('VALUE')(abs)",
        DECORATOR + "pick = Scaled(abs, VALUE)",
        DECORATOR.replace("* self", "* VALUE * self") + "pick = Scaled(abs, 1)",
    ],
)
def test_an_edit_behind_a_decorator_in_another_file_is_seen(tools, project):
    main = "from .tools import pick\ndef job(): return pick(1)"
    modules = (
        project(main=main, tools=HEAD + tools.replace("VALUE", v)) for v in "112"
    )
    first, same, edited = (fingerprint(module.job, None) for module in modules)
    assert None is not first == same != edited is not None


def test_a_lookup_on_another_object_does_not_read_a_whole_module(project):
    main = "from . import tools\ndef job(net): getattr(net, 'a').eval(tools.AT)"
    tools = "import threading, uuid\nAT, LOCK, RUN = 1, threading.Lock(), uuid.uuid4()"
    first, second = (
        fingerprint(project(main=main, tools=tools).job, None) for _ in "12"
    )
    assert None is not first == second


def test_an_edit_in_a_file_that_the_code_never_uses_does_not_count(project):
    main = "from . import plots\ndef job():\n    import os, absent, sklearn.svm"
    keys = {fingerprint(project(main=main, plots=f"A = {v}").job, None) for v in "12"}
    assert len(keys) == 1
    assert keys != {None}


def test_a_result_of_code_that_was_not_reloaded_is_kept_apart(project):
    code = "def job(): return {}"
    old = project(main=code.format(1))
    Path(old.__file__).write_text(code.format(2))
    before_reload = fingerprint(old.job, None)
    assert before_reload != fingerprint(project(main=code.format(2)).job, None)


def test_settings_count_at_run_time_but_logs_do_not(project):
    main = project(
        tools="AT = 1",
        main="from . import tools\nSCALE, CALLS, SEEN = 1, {'n': 0}, []\n"
        "class job:\n    count = 0\n    def run(self):\n"
        "        CALLS['n'] += 1; SEEN.append(1); job.count += 1\n"
        "        return SCALE * tools.AT",
    )
    keys = [fingerprint(main.job, None)]
    main.job().run()
    main.AT = "a variable that is only named like an attribute"
    assert fingerprint(main.job, None) == keys[0]
    for module, name in (main, "SCALE"), (main.tools, "AT"):
        setattr(module, name, 2)
        keys.append(fingerprint(main.job, None))
    with config_context(transform_output="pandas"):
        keys.append(fingerprint(main.job, None))
    assert len(set(keys)) == 4


def test_a_value_that_cannot_be_hashed_gives_no_fingerprint(project):
    main = project(main="def job(): return STATE")
    main.STATE = threading.Lock()
    assert fingerprint(main.job, None) is None


def test_another_process_gives_the_same_fingerprint(project):
    parts = {
        f"part{at}": HEAD + code.replace("VALUE", "1")
        for at, code in enumerate(PROGRAMS.values())
    }
    main = f"from . import {', '.join(parts)}\njobs = {'.job, '.join(parts)}.job"
    script = (
        "from skdiversity._core.utils.fingerprint import fingerprint\n"
        "from own.main import jobs\n"
        "print(fingerprint(jobs, None))"
    )
    here = fingerprint(project(main=main, **parts).jobs, None)
    settings = {"PYTHONHASHSEED": "random", "PYTHONPATH": os.pathsep.join(sys.path)}
    there = subprocess.check_output(
        [sys.executable, "-c", script], env=os.environ | settings, text=True
    )
    assert there.strip() == here
