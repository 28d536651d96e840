"""Write a small model as LightGBM's text file."""

import json
import re
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np

from ..._core.utils.typing import Array
from ..columns import Columns
from ..small_model import LEAF, SmallModel, TreeSum
from .check import check_trees, probing_rows, with_own_numbers
from .layout import (
    BoosterTree,
    booster_trees,
    distinct,
    in_double_precision,
    listed_numbers,
    unfit_labels,
)

if TYPE_CHECKING:
    from lightgbm import Booster

_BY_CATEGORY, _MISSING_LEFT, _NAN_IS_MISSING = 1, 2, 8
"""The bits of a split's ``decision_type``."""
_READ_AS_ZERO = np.float32(1e-35)
"""LightGBM takes numbers up to this size for zero."""
_LARGEST_CATEGORY = 2**24
"""A split takes a bit for each number up to its largest."""


def prepare(model: SmallModel) -> SmallModel:
    """Return the model as the file holds it."""
    return in_double_precision(model)


def write(model: SmallModel) -> "Booster":
    """Return the booster, unchecked."""
    from lightgbm import Booster

    trees, sets = model.trees, model.left_categories()
    # Missing and unlisted categories always go right, so the other side is listed.
    listed = {}
    for node, goes_left in sets.items():
        numbers = listed_numbers(model.columns, trees.feature[node], _LARGEST_CATEGORY)
        listed[node] = numbers[goes_left != trees.missing_left[node]]
    swapped = np.zeros(trees.n_nodes, dtype=bool)
    swapped[list(sets)] = trees.missing_left[list(sets)]
    objective = _objective(model)
    header = {
        "num_class": len(trees.base),
        "num_tree_per_iteration": len(trees.base),
        "label_index": 0,
        "max_feature_idx": trees.n_features - 1,
        "objective": objective,
        "feature_names": " ".join(_feature_names(model.columns)),
        "feature_infos": " ".join(["none"] * trees.n_features),
    }
    lines = ["tree", *(f"{key}={value}" for key, value in header.items())]
    for at, tree in enumerate(booster_trees(trees, swapped)):
        lines += ["", f"Tree={at}"]
        for key, values in _fields(tree, trees, listed).items():
            lines.append(f"{key}={' '.join(map(str, np.ravel(values).tolist()))}")
    lines += [
        "\nend of trees\n",
        f"parameters:\n[objective: {objective.split()[0]}]\nend of parameters\n",
        f"pandas_categorical:{_categories(model.columns)}\n",
    ]
    return Booster(model_str="\n".join(lines))


def size(booster: "Booster") -> int:
    """Return the bytes that ``save_model`` writes."""
    return len(booster.model_to_string().encode())


def check(booster: "Booster", model: SmallModel) -> None:
    """Refuse a booster that answers otherwise than the model."""
    rows = probing_rows(model)
    rows[np.abs(rows) <= _READ_AS_ZERO] = 0
    outputs = booster.predict(with_own_numbers(rows, model.columns))
    check_trees("LightGBM", model, rows, np.asarray(outputs))


def _objective(model: SmallModel) -> str:
    return {
        "identity": "regression",
        "log": "poisson",
        "logit": "binary sigmoid:1" if len(model.classes) else "cross_entropy",
        "softmax": f"multiclass num_class:{len(model.classes)}",
    }[model.trees.link]


def _feature_names(columns: Columns) -> list[str]:
    """Replace what would break the file, or the JSON that LightGBM makes of it."""
    titles = (re.sub(r'[ ",:=\\[\]{}]', "_", name) for name in columns.titles)
    return distinct(
        "".join(letter if letter.isprintable() else "_" for letter in title)
        for title in titles
    )


def _categories(columns: Columns) -> str:
    for at, labels in columns.labelled.items():
        if not all(isinstance(label, str | Integral | float) for label in labels):
            raise unfit_labels(columns, at, "LightGBM stores only texts and numbers")
    return json.dumps(list(columns.labelled.values()), default=int)


def _fields(
    tree: BoosterTree, trees: TreeSum, listed: dict[int, Array]
) -> dict[str, Array]:
    is_leaf = tree.left == LEAF
    splits, left = tree.nodes[~is_leaf], tree.left[~is_leaf]
    # Splits count from 0 upward, and leaves from -1 downward.
    number = np.where(is_leaf, -is_leaf.cumsum(), (~is_leaf).cumsum() - 1)
    threshold = trees.threshold[splits]
    kind = _NAN_IS_MISSING + _MISSING_LEFT * trees.missing_left[splits]
    bitsets: list[Array] = []
    for at, node in enumerate(splits.tolist()):
        if node in listed:
            threshold[at], kind[at] = len(bitsets), _NAN_IS_MISSING + _BY_CATEGORY
            bitsets.append(_bitset(listed[node]))
    fields = {
        "num_leaves": is_leaf.sum(),
        "num_cat": np.array(len(bitsets)),
        "split_feature": trees.feature[splits],
        "split_gain": tree.gain[~is_leaf],
        "threshold": threshold,
        "decision_type": kind,
        "left_child": number[left],
        "right_child": number[left + 1],
        "leaf_value": tree.value[is_leaf],
        "leaf_count": tree.count[is_leaf],
        "internal_count": tree.count[~is_leaf],
    }
    if bitsets:
        fields["cat_boundaries"] = np.cumsum([0, *map(len, bitsets)])
        fields["cat_threshold"] = np.concatenate(bitsets)
    return fields


def _bitset(listed: Array) -> Array:
    """Set each number's bit in 32-bit words, up to the last word in use."""
    flags = np.zeros(32 * (listed.max(initial=0) // 32 + 1), dtype=bool)
    flags[listed] = True
    return np.packbits(flags, bitorder="little").view("<u4")
