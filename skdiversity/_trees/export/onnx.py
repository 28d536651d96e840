"""Write a small model as an ONNX graph around one ``TreeEnsemble``."""

import json
from collections.abc import Hashable, Sequence
from dataclasses import replace
from itertools import compress, count
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import logit

from ..._core.utils.typing import Array, Params
from ..columns import Columns
from ..small_model import LEAF, NUMERIC, SmallModel, TreeSum
from .check import check_trees, is_far_from_zero, probing_rows, with_own_numbers
from .layout import (
    columns_beyond_float32,
    distinct,
    in_double_precision,
    in_single_precision,
    unfit_labels,
)

if TYPE_CHECKING:
    from onnx import ModelProto, NodeProto, TensorProto, ValueInfoProto

_NUMBERS, _LABEL, _PROBA, _PREDICTION = "X", "label", "probabilities", "prediction"
_ML = "ai.onnx.ml"
_AT_MOST, _ABOVE = 0, 3
"""The modes of a split. NaN fails both tests."""
_TIED = 5e-7
"""Shares of a vote that are this close differ only by the rounding of the leaves."""


def prepare(model: SmallModel) -> SmallModel:
    """Return the model as the file holds it. X gets the type of its thresholds."""
    model = in_double_precision(model)
    return model if columns_beyond_float32(model) else in_single_precision(model)


def write(model: SmallModel) -> "ModelProto":
    """Return the model, unchecked."""
    from onnx import helper

    if not model.trees.levels:
        model = replace(model, trees=_as_stump(model))
    graph = _Graph(_input_names(model.columns))
    features, trees = _read_columns(graph, model)
    if is_far_from_zero(model):
        features = graph.cast(features, np.float64)
        trees = replace(trees, threshold=trees.threshold.astype(np.float64))
    # The log odds of two classes get a zero before them, so that a softmax serves.
    n_zeros = 1 if len(model.classes) == 2 and not model.is_vote else 0
    scores = _add_up(graph, features, trees, n_zeros)
    if len(model.classes):
        _classify(graph, scores, model)
    else:
        link = {"identity": "Identity", "log": "Exp", "logit": "Sigmoid"}[trees.link]
        graph.apply(link, scores)
        graph.output(_PREDICTION, trees.threshold.dtype, [1])
    proto = helper.make_model(
        helper.make_graph(
            graph.nodes, "trees", graph.inputs, graph.outputs, graph.constants
        ),
        opset_imports=[helper.make_opsetid("", 21), helper.make_opsetid(_ML, 5)],
        ir_version=10,
    )
    if model.columns.names:
        titles = list(compress(model.columns.titles, _in_matrix(model.columns)))
        listed = json.dumps(titles, ensure_ascii=False, separators=(",", ":"))
        helper.set_model_props(proto, {"columns": listed})
    return proto


def size(proto: "ModelProto") -> int:
    """Return the bytes that ``onnx.save`` writes."""
    return proto.ByteSize()


def check(proto: "ModelProto", model: SmallModel) -> None:
    """Refuse a graph that onnxruntime evaluates otherwise than the model."""
    from onnxruntime import InferenceSession, SessionOptions

    columns, rows = model.columns, probing_rows(model)
    feed = {}
    if len(columns.labelled) < columns.count:
        feed[_NUMBERS] = with_own_numbers(rows, columns)[:, _in_matrix(columns)]
    for at, name in _input_names(columns).items():
        keys = _keys(columns, at)
        known = set(keys.tolist())
        unseen = next(n for n in count() if known.isdisjoint([n, str(n)]))
        entries = [unseen if np.isnan(own) else keys[int(own)] for own in rows[:, at]]
        feed[name] = np.array(entries, dtype=keys.dtype)[:, None]
    options = SessionOptions()
    options.intra_op_num_threads = 1
    session = InferenceSession(
        proto.SerializeToString(), options, ["CPUExecutionProvider"]
    )
    results = session.run(None, feed)
    labels = results[0] if len(model.classes) else None
    check_trees("ONNX", model, rows, results[-1], labels)


class _Graph:
    """Collects nodes, and gives their results short names."""

    def __init__(self, input_names: dict[int, str]) -> None:
        self.input_names = input_names
        self.nodes: list[NodeProto] = []
        self.constants: list[TensorProto] = []
        self.inputs: list[ValueInfoProto] = []
        self.outputs: list[ValueInfoProto] = []
        taken = set(input_names.values())
        self._names = (f"t{n}" for n in count() if f"t{n}" not in taken)

    def input(self, name: str, dtype: type | np.dtype, width: int) -> str:
        self.inputs.append(_declared(name, dtype, [width]))
        return name

    def output(self, name: str, dtype: type | np.dtype, shape: list[int]) -> None:
        """Name the result of the last operator, and declare it as an output."""
        self.nodes[-1].output[0] = name
        self.outputs.append(_declared(name, dtype, shape))

    def cast(self, values: str, dtype: type | np.dtype) -> str:
        from onnx import helper

        kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
        return self.apply("Cast", values, to=kind)

    def join(self, parts: list[str]) -> str:
        return self.apply("Concat", *parts, axis=1) if len(parts) > 1 else parts[0]

    def apply(self, operator: str, *inputs: str | Array, **attributes: object) -> str:
        """Add an operator. An array among its inputs is stored as a constant."""
        from onnx import helper, numpy_helper

        names = []
        for given in inputs:
            if not isinstance(given, str):
                self.constants.append(numpy_helper.from_array(given, next(self._names)))
                given = self.constants[-1].name
            names.append(given)
        options: Params = {
            key: numpy_helper.from_array(own) if isinstance(own, np.ndarray) else own
            for key, own in attributes.items()
        }
        result = next(self._names)
        self.nodes.append(helper.make_node(operator, names, [result], **options))
        return result


def _declared(name: str, dtype: type | np.dtype, shape: list[int]) -> "ValueInfoProto":
    from onnx import helper

    kind = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))
    return helper.make_tensor_value_info(name, kind, [None, *shape])


def _in_matrix(columns: Columns) -> Array:
    """Mark the columns that make up the input X."""
    return ~np.isin(np.arange(columns.count), list(columns.labelled))


def _input_names(columns: Columns) -> dict[int, str]:
    titles, positions = columns.titles, list(columns.labelled)
    taken = _NUMBERS, _LABEL, _PROBA, _PREDICTION
    names = distinct((titles[at] for at in positions), taken)
    return dict(zip(positions, names, strict=True))


def _keys(columns: Columns, at: int) -> Array:
    """Return a column's labels as its input takes them: as integers, or else text."""
    labels: Sequence[Hashable] = columns.categories[at]
    if all(isinstance(own, Integral) and abs(int(own)) < 2**63 for own in labels):
        return np.array(labels, dtype=np.int64)
    texts = list(map(str, labels))
    if len(set(texts)) < len(texts):
        raise unfit_labels(columns, at, "ONNX takes them as text, where two are alike")
    return np.array(texts, dtype=object)


def _as_stump(model: SmallModel) -> TreeSum:
    """Give a constant model a split that changes nothing, as the operator needs one."""
    trees, n_categories = model.trees, model.columns.n_categories[0]
    return replace(
        trees,
        roots=np.array([0]),
        left=np.array([1, LEAF, LEAF]),
        right=np.array([2, LEAF, LEAF]),
        feature=np.array([0, LEAF, LEAF]),
        threshold=np.zeros(3, trees.threshold.dtype),
        category_set=np.array([0 if n_categories else NUMERIC, NUMERIC, NUMERIC]),
        left_categories=np.zeros((1, n_categories), dtype=bool),
        missing_left=np.zeros(3, dtype=bool),
        value=np.zeros((3, len(trees.base))),
        count=np.array([2, 1, 1]),
        base=trees.scores(np.zeros((1, trees.n_features), np.float32))[0],
    )


def _read_columns(graph: _Graph, model: SmallModel) -> tuple[str, TreeSum]:
    """Return one matrix of numbers, and trees that read it with numeric splits.

    Each set of categories becomes a column, which is positive for labels that go right.
    It takes one bit per label, whereas the operator's own sets take four bytes.
    """
    trees, columns, sets = model.trees, model.columns, model.left_categories()
    is_numeric, dtype = _in_matrix(columns), trees.threshold.dtype
    width = int(is_numeric.sum())
    parts, packed = [graph.input(_NUMBERS, dtype, width)] if width else [], []
    feature = (is_numeric.cumsum() - 1)[trees.feature]
    threshold = trees.threshold.copy()
    for at, labels in sorted(columns.categories.items()):
        if at not in columns.numbered:
            keys = _keys(columns, at)
            name = graph.input(graph.input_names[at], keys.dtype, 1)
        if nodes := [node for node in sets if trees.feature[node] == at]:
            if at in columns.numbered:
                keys = np.array(labels, dtype)
                name = graph.apply("Gather", _NUMBERS, feature[nodes[:1]], axis=1)
            left = [np.append(sets[node], trees.missing_left[node]) for node in nodes]
            distinct_sets, which = np.unique(left, axis=0, return_inverse=True)
            table = np.packbits(~distinct_sets.T, axis=1, bitorder="little")
            packed.append(_look_up(graph, name, keys, table[..., np.newaxis]))
            feature[nodes], threshold[nodes] = width + which.ravel(), 0
            width += 8 * table.shape[1]
    if packed:
        masks = 2 ** np.arange(8, dtype=np.uint8)
        bits = graph.apply("BitwiseAnd", graph.join(packed), masks)
        bits = graph.apply("Flatten", bits)
        parts.append(graph.cast(bits, dtype))
    return graph.join(parts), replace(trees, feature=feature, threshold=threshold)


def _look_up(graph: _Graph, labels: str, keys: Array, table: Array) -> str:
    """Return each label's row of a table, whose last row is for unseen labels."""
    table, row = np.unique(table, axis=0, return_inverse=True)
    row, unseen = row.ravel()[:-1], int(row.ravel()[-1])
    is_listed = row != unseen
    is_listed[0] = True  # The operator needs at least one.
    listed, values = keys[is_listed], row[is_listed].astype(np.int64)
    entries: Params = {
        "keys_tensor": listed,
        "values_tensor": values,
        "default_tensor": np.array([unseen], np.int64),
    }
    if keys.dtype.kind != "f":  # Lists take fewer bytes, but hold no float64.
        kind = "keys_strings" if keys.dtype == object else "keys_int64s"
        entries = {kind: listed.tolist(), "values_int64s": values.tolist()}
        entries["default_int64"] = unseen
    found = graph.apply("LabelEncoder", labels, domain=_ML, **entries)
    return graph.apply("GatherND", table, found)


def _add_up(graph: _Graph, features: str, trees: TreeSum, n_zeros: int) -> str:
    """Return the scores, after so many columns of zeros."""
    n_scores, width = len(trees.base), trees.value.shape[1]
    tree, dtype = trees.tree_of_node, trees.threshold.dtype
    is_leaf = ~trees.is_split
    is_alone = is_leaf & np.isin(np.arange(trees.n_nodes), trees.roots)
    lone_leaves = (trees.value * is_alone[:, None])[trees.roots]
    base = trees.base + lone_leaves.reshape(-1, n_scores).sum(axis=0)

    splits, leaves = np.flatnonzero(~is_leaf), np.flatnonzero(is_leaf & ~is_alone)
    number = np.zeros(trees.n_nodes, dtype=int)
    number[splits], number[leaves] = np.arange(len(splits)), np.arange(len(leaves))
    # The test is chosen such that missing values fail it, which costs no bytes.
    missing_left = trees.missing_left[splits]
    passed = np.where(missing_left, trees.right[splits], trees.left[splits])
    failed = np.where(missing_left, trees.left[splits], trees.right[splits])
    if width == 1:
        target, weight = tree[leaves] % n_scores + n_zeros, trees.value[leaves, 0]
        n_targets = n_scores + n_zeros
    else:  # The operator has one number per leaf, so it gives the leaf's position.
        used, target = np.unique(tree[leaves], return_inverse=True)
        table, weight = np.unique(trees.value[leaves], axis=0, return_inverse=True)
        n_targets = len(used)
    scores = graph.apply(
        "TreeEnsemble",
        features,
        domain=_ML,
        n_targets=n_targets,
        tree_roots=number[trees.roots[~is_leaf[trees.roots]]].tolist(),
        nodes_featureids=trees.feature[splits].tolist(),
        nodes_splits=trees.threshold[splits],
        nodes_modes=np.where(missing_left, _ABOVE, _AT_MOST).astype(np.uint8),
        nodes_truenodeids=number[passed].tolist(),
        nodes_trueleafs=is_leaf[passed].astype(int).tolist(),
        nodes_falsenodeids=number[failed].tolist(),
        nodes_falseleafs=is_leaf[failed].astype(int).tolist(),
        leaf_targetids=target.tolist(),
        leaf_weights=weight.ravel().astype(dtype),
    )
    if width > 1:
        added = graph.apply("Gather", table.astype(dtype), graph.cast(scores, np.int32))
        # In single precision, the order of many terms would decide a tied vote.
        added = graph.cast(added, np.float64)
        scores = graph.apply("ReduceSum", added, np.array([1]), keepdims=0)
        scores = graph.cast(scores, dtype)
    return graph.apply("Add", scores, np.pad(base, (n_zeros, 0)).astype(dtype))


def _classify(graph: _Graph, scores: str, model: SmallModel) -> None:
    classes = np.array(model.classes.tolist())
    if classes.dtype.kind not in "biufU" or model.classes.dtype.kind in "mM":
        raise ValueError(
            f"The classes have the type {model.classes.dtype}, but ONNX holds only "
            "texts and numbers. Convert y before fitting."
        )
    if classes.dtype.kind == "U":
        classes = classes.astype(object)
    dtype = model.trees.threshold.dtype
    if model.threshold is None:
        lead, last = scores, 0
        if model.is_vote:  # The first of the classes that tie wins.
            top = graph.apply("ReduceMax", scores, np.array([1]))
            tied = graph.apply("Sub", top, np.array(_TIED, dtype))
            lead = graph.apply("Min", scores, tied)
    else:
        share = np.clip(model.threshold, 0, 1)
        cut = [1 - share, share - _TIED] if model.is_vote else [0, logit(share)]
        lead, last = graph.apply("Sub", scores, np.array(cut, dtype)), 1
    winner = graph.apply("ArgMax", lead, axis=1, keepdims=0, select_last_index=last)
    graph.apply("Gather", classes, winner)
    graph.output(_LABEL, classes.dtype, [])
    graph.apply("Identity" if model.is_vote else "Softmax", scores)
    graph.output(_PROBA, dtype, [len(classes)])
