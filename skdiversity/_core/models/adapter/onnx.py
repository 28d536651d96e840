"""Ask an ONNX model or an onnxruntime session."""

import json
import re
from functools import cached_property

import numpy as np

from ...frames import Column, read_columns
from ...predictions.tasks import CLASSIFICATION, Task
from ...utils.checks import show
from ...utils.typing import Array, Data, Model, Params
from ..inputs import column_names, transformed
from .base import Adapter, with_both_classes

_FLOATS = {"tensor(float)": np.float32, "tensor(double)": np.float64}
_NO_TEXT = "nan"
"""What skl2onnx stores for a missing category. To any other file it is unseen."""


class OnnxAdapter(Adapter):
    """A classifier gives labels, and then probabilities of the sorted classes."""

    name = "ONNX model"
    counts_classes = has_proba = True

    def __getstate__(self) -> Params:
        return {key: value for key, value in vars(self).items() if key != "session"}

    @cached_property
    def session(self) -> Model:
        """The session that runs it."""
        if hasattr(self.core, "run"):
            return self.core
        from onnxruntime import InferenceSession

        saved = self.core.SerializeToString()
        return InferenceSession(saved, providers=["CPUExecutionProvider"])

    @property
    def task(self) -> Task | None:
        return CLASSIFICATION if len(self.session.get_outputs()) > 1 else None

    @property
    def may_overrule_proba(self) -> bool:
        return self.task == CLASSIFICATION

    @property
    def n_classes(self) -> int | None:
        shape = self.session.get_outputs()[:2][-1].shape
        return max(2, shape[-1]) if shape and isinstance(shape[-1], int) else None

    def prepare(self, X: Data) -> dict[str, Array]:
        """Give each later input the column of its name, and the first the others."""
        left = _by_name(transformed(X, self.steps))
        first, *later = self.session.get_inputs()
        given = {spec.name: [_take(left, spec.name)] for spec in later}
        width = first.shape[-1] if len(first.shape) == 2 else 1
        if isinstance(width, int) and width != len(left):
            if width != 1:
                raise ValueError(
                    f"The ONNX input {first.name!r} takes {width} columns, but X has "
                    f"{len(left)} for it. Pass the columns that the model was made for."
                )
            left = {first.name: _take(left, first.name)}
        described = self.session.get_modelmeta().custom_metadata_map.get("columns")
        if described and column_names(X) and not self.steps:
            # Our own exports name the columns of their first input.
            left = {name: _take(left, name) for name in json.loads(described)}
        given[first.name] = list(left.values())
        return {spec.name: _tensor(given[spec.name], spec) for spec in (first, *later)}

    def run(self, prepared: Data) -> list[Data]:
        return list(self.session.run(None, prepared))

    def predict_labels(self, X: Data) -> Array:
        outputs = self.run(self.prepare(X))
        assert self.labels is not None
        likeliest = _proba_in(outputs).argmax(axis=1)
        if len(outputs) == 1:
            return self.labels[likeliest]
        said = np.ravel(outputs[0])
        # A file made from another library's model may know only the labels' positions.
        return self.labels[likeliest] if np.array_equal(said, likeliest) else said

    def labels_said(self, X: Data, y: Array | None) -> Array:
        """Return the labels that it shows on some rows, but no positions of others."""
        outputs = self.run(self.prepare(X))
        said, proba = np.ravel(outputs[0]), _proba_in(outputs)
        positions = set(range(proba.shape[1]))
        are_positions = len(outputs) == 1 or set(said.tolist()) == positions
        if not are_positions and not np.array_equal(said, proba.argmax(axis=1)):
            return said
        are_labels = y is None or set(y.tolist()) <= positions
        return np.arange(len(positions) if are_labels else 0)

    def _predict(self, X: Data) -> Array:
        return np.asarray(self.run(self.prepare(X))[0])

    def _predict_proba(self, X: Data) -> Array:
        return _proba_in(self.run(self.prepare(X)))


def _proba_in(outputs: list[Data]) -> Array:
    proba = outputs[:2][-1]
    if isinstance(proba, list):  # As ZipMap gives them, sorted by label.
        proba = np.array([list(row.values()) for row in proba], np.float32)
    return with_both_classes(proba)


def _by_name(X: Data) -> dict[str, Column]:
    title = "Column_{}" if column_names(X) is None else "{}"
    return {title.format(column.name): column for column in read_columns(X)}


def _take(columns: dict[str, Column], name: str) -> Column:
    if name in columns:
        return columns.pop(name)
    # skl2onnx replaces odd characters, and an export numbers a name that is taken.
    respelled = [own for own in columns if _as_identifier(own) == name]
    numbered = [own for own in columns if re.fullmatch(rf"{re.escape(own)}_\d+", name)]
    if len(found := respelled or numbered) == 1:
        return columns.pop(found[0])
    raise ValueError(
        f"The ONNX model has an input {name!r}, but X has only the columns "
        f"{show(columns)} for it. Pass the columns that the model was made for."
    )


def _as_identifier(name: str) -> str:
    return re.sub(r"^(?=\d)|[^\w+]", "_", name)


def _tensor(columns: list[Column], spec: Model) -> Array:
    values = np.column_stack([_convert(column, spec.type) for column in columns])
    return values if len(spec.shape) == 2 else values[:, 0]


def _convert(column: Column, kind: str) -> Array:
    if kind in _FLOATS:
        with np.errstate(over="ignore"):
            return column.numbers().astype(_FLOATS[kind])
    labels = column.labels()
    if kind == "tensor(string)":
        return np.array([_NO_TEXT if v is None else str(v) for v in labels], object)
    dtype = np.dtype(kind.removeprefix("tensor(").removesuffix(")"))
    unseen = np.iinfo(dtype).min if dtype.kind == "i" else 0
    return np.array([unseen if v is None else v for v in labels], dtype)
