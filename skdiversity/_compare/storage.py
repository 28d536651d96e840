"""Write a comparison's JSON files safely, and keep a checkpoint of its splits."""

import hashlib
import json
import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from tempfile import TemporaryFile
from uuid import uuid4

import joblib
import numpy as np

from .._core.utils.checks import warn
from .._core.utils.fingerprint import fingerprint
from .._prune.out_of_sample.predict import in_one_layout, without_speed_settings
from .design import NamedDataset, Split, as_used
from .records import Record
from .split import ComparisonSettings

FilePath = str | os.PathLike[str]


class Checkpoint:
    """A folder with one file per finished split. Several runs may share it.

    A file is named by a hash of all that decides its outcomes, where that can be done.
    """

    def __init__(
        self, path: FilePath, splits: list[Split], settings: ComparisonSettings
    ) -> None:
        self._path, self._folder = path, Path(path).expanduser()
        sources = dict.fromkeys(split.source for split in splits)
        hashes = {source: _fingerprint(source, settings) for source in sources}
        self._names = {
            split: joblib.hash([key, split.train, split.test, split.seed]) + ".json"
            for split in splits
            if (key := hashes[split.source]) is not None
        }

    def read(self) -> dict[Split, list[Record]]:
        """Return the outcomes in the files that are there and undamaged.

        If more are to come, try the folder, so that no training is lost to a bad path.
        """
        found = {}
        for split, name in self._names.items():
            with suppress(OSError, ValueError, TypeError, KeyError):
                stored = json.loads((self._folder / name).read_bytes())
                if stored["checksum"] == _checksum(name, stored["outcomes"]):
                    found[split] = stored["outcomes"]
        if len(found) < len(self._names):
            with writing("to the checkpoint folder", self._path):
                self._folder.mkdir(parents=True, exist_ok=True)
                TemporaryFile(dir=self._folder).close()
        return found

    def write(self, split: Split, outcomes: list[Record]) -> None:
        """Store a split's outcomes."""
        if name := self._names.get(split):
            stored = {"checksum": _checksum(name, outcomes), "outcomes": outcomes}
            with writing("to the checkpoint folder", self._path):
                write_json(self._folder / name, stored)


def _checksum(name: str, outcomes: list[Record]) -> str:
    return hashlib.sha256(json.dumps([name, outcomes]).encode()).hexdigest()


def _fingerprint(source: NamedDataset, settings: ComparisonSettings) -> str | None:
    """Hash what decides a data set's results, or warn that this cannot be done."""
    data = source.data
    used = as_used(source.pool, data.task)
    used = used if used is source.pool else without_speed_settings(used)
    key = fingerprint((settings, used), (in_one_layout(data.X), data.y, data.groups))
    if key is None:
        warn(
            "checkpoint is not used, because a change to your code could go unnoticed: "
            "the pool, a criterion, a metric, a baseline or a value that their code "
            "reads cannot be pickled. Replace lambdas and local functions with "
            "functions of a module."
        )
    return key


@contextmanager
def writing(what: str, path: FilePath) -> Iterator[None]:
    """Name the path as the user wrote it, and not a resolved or temporary one."""
    try:
        yield
    except OSError as error:
        cause = error.strerror
        if isinstance(error, FileExistsError | NotADirectoryError):
            cause = "a file stands where a folder is needed"
        message = f"Cannot write {what} ({cause}). Pass another path than"
        raise OSError(error.errno, message, os.fspath(path)) from None


def write_json(path: Path, value: object) -> None:
    """Write a file whole or not at all, also while another process writes it too."""
    text = json.dumps(value, indent=1, allow_nan=False, default=np.generic.item)
    target = path.resolve()  # Replacing a link would leave its target stale.
    target.parent.mkdir(parents=True, exist_ok=True)
    partial = target.parent / f"{uuid4().hex}.partial"
    try:
        partial.write_text(text, encoding="utf-8")
        if target.exists():
            shutil.copymode(target, partial)
        partial.replace(target)
    finally:
        partial.unlink(missing_ok=True)
