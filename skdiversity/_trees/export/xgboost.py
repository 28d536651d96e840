"""Write a small model as XGBoost's JSON file."""

import json
import re
from dataclasses import replace
from importlib.util import find_spec
from itertools import chain
from typing import TYPE_CHECKING

import numpy as np

from ..._core.utils.checks import show
from ..._core.utils.typing import Array, Data, Params
from ..columns import Columns
from ..small_model import LEAF, SmallModel, TreeSum
from .check import (
    check_trees,
    is_far_from_zero,
    no_export,
    probing_rows,
    with_own_numbers,
)
from .layout import (
    BoosterTree,
    booster_trees,
    columns_beyond_float32,
    in_double_precision,
    in_single_precision,
    listed_numbers,
    next_above,
    unfit_labels,
)

if TYPE_CHECKING:
    from xgboost import Booster

_NO_PARENT = 2**31 - 1
_LARGEST_CATEGORY = 2**24 - 1
_LABEL_TYPES = {
    np.dtype(code): number
    for number, code in enumerate(["i1", "u1", "i2", "u2", "i4", "u4", "i8", "u8"], 9)
}
"""XGBoost's numbers for the types of integers. A frame's labels must have the same."""
_UNFIT_IN_NAMES = re.compile(r"[][<\x00-\x08\x0b\x0c\x0e-\x1f]|\\u")
"""What XGBoost refuses in a column's name, or does not read back as it wrote it."""


def prepare(model: SmallModel) -> SmallModel:
    """Return the model as the file holds it."""
    if fine := columns_beyond_float32(model):
        titles = np.take(model.columns.titles, fine)
        raise no_export(
            "XGBoost",
            f"it reads rows as float32, which merges values of {show(titles)} that the "
            "model tells apart. Use to_lightgbm() or to_onnx(). Or centre those "
            "columns and convert X to float32 before fitting.",
        )
    model = in_single_precision(in_double_precision(model))
    if not is_far_from_zero(model):
        return model
    # What all leaves share moves to the base, which is rounded only once.
    trees = model.trees
    means = trees.node_means()[trees.roots]
    value = (trees.value - means[trees.tree_of_node]) * (~trees.is_split)[:, None]
    return replace(
        model, trees=replace(trees, value=value, base=trees.base + means.sum())
    )


def for_sparse_rows(model: SmallModel, sparse: bool | None) -> SmallModel:
    """Send missing values where zeros go, as XGBoost takes absent entries for missing.

    With `sparse` None, that is done if the rows of ``fit`` were sparse.
    """
    trees, columns = model.trees, model.columns
    sparse = columns.is_sparse if sparse is None else sparse
    zero_left = trees.threshold >= 0
    by_category = bool(model.left_categories())
    differs = (trees.missing_left != zero_left) & trees.is_split
    if sparse is False or not (differs.any() or by_category):
        return model
    if sparse is None:
        raise ValueError(
            "XGBoost takes the absent entries of sparse rows for missing, and this "
            "model does not record which kind of rows it reads. Say which the booster "
            "will get, with to_xgboost(sparse=False) or to_xgboost(sparse=True)."
        )
    if columns.has_nan or by_category:
        problem = "splits on categories" if by_category else "tells NaN from zero"
        raise no_export(
            "XGBoost",
            "it takes the absent entries of sparse rows for missing, but this model "
            f"{problem}. Use to_lightgbm(), or to_xgboost(sparse=False) on dense rows.",
        )
    return replace(model, trees=replace(trees, missing_left=zero_left))


def write(model: SmallModel) -> "Booster":
    """Return the booster, unchecked."""
    from xgboost import Booster

    trees, columns, n_scores = model.trees, model.columns, len(model.trees.base)
    # Numbers go left if they are below the condition, and no condition is above
    # infinity. So a split that sends all numbers left sends them right, swapped.
    swapped = trees.threshold == np.inf
    condition = np.where(swapped, -np.inf, next_above(trees.threshold))
    listed = {}
    for node, goes_left in model.left_categories().items():
        # Listed categories go right. The shorter list is written, unless it is empty.
        swapped[node] = goes_left.all() or 0 < goes_left.mean() < 0.5
        numbers = listed_numbers(columns, trees.feature[node], _LARGEST_CATEGORY)
        if trees.feature[node] in columns.numbered:  # An unseen number is not listed.
            swapped[node] = not trees.missing_left[node]
        listed[node], condition[node] = numbers[goes_left == swapped[node]], 0
    written = [
        {"id": at} | _tree(tree, trees, condition, swapped, listed)
        for at, tree in enumerate(booster_trees(trees, swapped))
    ]
    forest = {
        "gbtree_model_param": _texts(num_parallel_tree=1, num_trees=len(written)),
        "tree_info": [at % n_scores for at in range(len(written))],
        "trees": written,
    }
    learner = _objective(model) | {
        "attributes": {},
        "feature_names": _feature_names(columns),
        "gradient_booster": {"name": "gbtree", "model": forest},
    }
    if columns.labelled:
        forest["cats"] = _categories(columns)
    if columns.categories:
        learner["feature_types"] = ["c" if n else "q" for n in columns.n_categories]
    text = json.dumps({"learner": learner, "version": [3, 1, 0]}, ensure_ascii=False)
    return Booster(model_file=bytearray(text.encode()))


def size(booster: "Booster") -> int:
    """Return the bytes that ``save_model`` writes, in the larger of its formats."""
    return max(len(booster.save_raw(kind)) for kind in ("json", "ubj"))


def check(booster: "Booster", model: SmallModel) -> None:
    """Refuse a booster that answers otherwise than the model."""
    from xgboost import Booster

    rows = probing_rows(model)
    forms = [with_own_numbers(rows, model.columns)]
    if model.columns.labelled and find_spec("pandas"):
        forms += [_frame(forms[0], model.columns, step) for step in (1, -1)]
    try:
        loaded = Booster(model_file=booster.save_raw())
        for X in forms:
            outputs = loaded.inplace_predict(X, validate_features=False)
            check_trees("XGBoost", model, rows, outputs)
    except ValueError as error:
        for at, labels in model.columns.labelled.items():
            if not str(labels).isascii() or np.array(labels).dtype.kind == "u":
                reason = "letters beyond ASCII and unsigned integers need XGBoost 3.4"
                raise unfit_labels(model.columns, at, reason) from error
        raise


def _texts(**values: float) -> dict[str, str]:
    return {key: str(value) for key, value in values.items()}


def _objective(model: SmallModel) -> Params:
    """Describe the link, with the ``base_score`` that adds nothing under it."""
    n_class = len(model.classes) if model.trees.link == "softmax" else 0
    logistic = "binary:logistic" if len(model.classes) else "reg:logistic"
    name, base_score = {
        "identity": ("reg:squarederror", 0),
        "log": ("count:poisson", 1),
        "logit": (logistic, 0.5),
        "softmax": ("multi:softprob", 0),
    }[model.trees.link]
    return {
        "objective": {  # Each objective reads one of these groups.
            "name": name,
            "reg_loss_param": {},
            "poisson_regression_param": {},
            "softmax_multiclass_param": _texts(num_class=n_class),
        },
        "learner_model_param": _texts(
            base_score=base_score, num_class=n_class, num_feature=model.columns.count
        ),
    }


def _feature_names(columns: Columns) -> list[str]:
    """Return the names, or none, since XGBoost refuses a frame that has others."""
    names = [
        name
        for name in columns.names or ()
        if isinstance(name, str) and not _UNFIT_IN_NAMES.search(name)
    ]
    return names if len(names) == columns.count else []


def _categories(columns: Columns) -> Params:
    """Store the labels, by which XGBoost recodes the columns of a data frame."""
    encoded: list[Params] = []
    order: list[int] = []
    segments, labelled = [0], columns.labelled
    for at in range(columns.count):
        labels = labelled.get(at, [])
        keys: list = labels
        if all(isinstance(label, str) for label in labels):
            # XGBoost orders texts by their signed bytes.
            keys = [np.frombuffer(str(k).encode(), np.int8).tolist() for k in labels]
            offsets = np.cumsum([0, *map(len, keys)]).tolist() if keys else []
            encoded.append({"offsets": offsets, "values": list(chain(*keys))})
        elif number := _LABEL_TYPES.get(np.array(labels).dtype):
            encoded.append({"type": number, "values": np.array(labels).tolist()})
        else:
            raise unfit_labels(columns, at, "XGBoost takes only texts or only integers")
        order += sorted(range(len(keys)), key=keys.__getitem__)
        segments.append(len(order))
    return {"enc": encoded, "feature_segments": segments, "sorted_idx": order}


def _tree(
    tree: BoosterTree,
    trees: TreeSum,
    condition: Array,
    swapped: Array,
    listed: dict[int, Array],
) -> Params:
    nodes, is_split = tree.nodes, tree.left != LEAF
    by_category = np.array([node in listed for node in nodes.tolist()])
    lists = [listed[node] for node in nodes[by_category]]
    sizes = np.array(list(map(len, lists)), dtype=int)
    missing_left = is_split & (trees.missing_left[nodes] != swapped[nodes])
    arrays = {
        "left_children": tree.left,
        "right_children": tree.left + is_split,
        "parents": np.append(_NO_PARENT, np.flatnonzero(is_split).repeat(2)),
        "split_indices": trees.feature[nodes] * is_split,
        "split_conditions": np.where(is_split, condition[nodes], tree.value),
        "split_type": by_category.astype(int),
        "default_left": missing_left.astype(int),
        "base_weights": np.zeros(len(nodes)),
        "loss_changes": tree.gain,
        "sum_hessian": tree.count.astype(np.float64),
        "categories": np.concatenate([np.empty(0, int), *lists]),
        "categories_nodes": np.flatnonzero(by_category),
        "categories_segments": sizes.cumsum() - sizes,
        "categories_sizes": sizes,
    }
    shape = _texts(num_feature=trees.n_features, num_nodes=len(nodes))
    return {key: values.tolist() for key, values in arrays.items()} | {
        "tree_param": shape | _texts(num_deleted=0, size_leaf_vector=1)
    }


def _frame(rows: Array, columns: Columns, step: int) -> Data:
    """Return the rows by label. A `step` of -1 reverses the order of the categories."""
    import pandas as pd

    frame = pd.DataFrame(rows)
    for at, labels in columns.labelled.items():
        codes = np.nan_to_num(rows[:, at], nan=-1).astype(int)
        column = pd.Categorical.from_codes(codes, np.array(labels))
        # The list is reversed first, since XGBoost 3.2 ignores an array's strides.
        frame[at] = column.set_categories(np.array(labels[::step]))
    return frame
