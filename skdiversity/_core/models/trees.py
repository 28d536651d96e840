"""Look inside a scikit-learn tree, and count the nodes of any model of trees."""

import json
import re
from collections.abc import Iterable

import numpy as np
from sklearn.base import BaseEstimator

from ..utils.typing import Array, Data, Model
from .parts import comes_from, is_onnx, lightgbm_boosters
from .structure import is_fitted, unwrap

LEAF = -1
"""A leaf's children and feature."""


class TreeView:
    """The nodes of one fitted tree, without a copy. The root comes first."""

    def __init__(self, tree: Model) -> None:
        self._nodes = tree.tree_

    @property
    def values(self) -> Array:
        """Each node's class shares or mean, of shape (nodes, width)."""
        return self._nodes.value[:, 0]

    @property
    def is_leaf(self) -> Array:
        """Whether each node is a leaf."""
        return self._nodes.children_left == LEAF

    @property
    def counts(self) -> Array:
        """How many distinct training rows reached each node."""
        return self._nodes.n_node_samples

    @property
    def weights(self) -> Array:
        """The total weight of those rows, in which a repeated row counts again."""
        return self._nodes.weighted_n_node_samples

    @property
    def impurities(self) -> Array:
        """How mixed the targets of those rows were."""
        return self._nodes.impurity

    def leaves(self, X: Data) -> Array:
        """Return the node that each row ends in. X must be float32; nothing checks."""
        return self._nodes.apply(X)


def own_node_count(model: Model) -> int | None:
    """Return the number of nodes of a fitted scikit-learn tree, or else None."""
    return getattr(getattr(model, "tree_", None), "node_count", None)


_PARTS = (
    "estimators_",
    "calibrated_classifiers_",
    "estimator_",
    "regressor_",
    "estimator",
)
"""Where wrappers keep their fitted models. The first that a wrapper has counts."""


def count_tree_nodes(model: Model) -> int | None:
    """Return the splits and leaves that a model predicts with, if it is all trees.

    The last step of a stack or a calibration is not counted.
    """
    model = unwrap(model).core
    if (n_nodes := own_node_count(model)) is not None:
        return n_nodes
    if not is_fitted(model):  # A wrapper's `estimator` may be only its template.
        return None
    if comes_from(model, "skdiversity") and hasattr(model, "n_nodes_"):
        return model.n_nodes_
    if is_onnx(model):
        return _onnx_nodes(model) if hasattr(model, "graph") else None
    if comes_from(model, "lightgbm"):
        text = "\n".join(one.model_to_string() for one in lightgbm_boosters(model))
        return _with_splits(map(int, re.findall(r"^num_leaves=(\d+)$", text, re.M)))
    if comes_from(model, "xgboost"):
        return _xgboost_nodes(model)
    if comes_from(model, "catboost"):
        return _with_splits(model.get_tree_leaf_counts().tolist())
    # Histogram boosting shows its trees only in what it pickles.
    state = model.__getstate__() if isinstance(model, BaseEstimator) else {}
    if rounds := state.get("_predictors"):
        return sum(len(tree.nodes) for trees in rounds for tree in trees)
    held = next((getattr(model, n) for n in _PARTS if hasattr(model, n)), None)
    if held is None:
        return None
    if isinstance(held, np.ndarray):
        held = list(held.flat)
    parts = held if isinstance(held, list) else [held]
    counts = [count_tree_nodes(part) for part in parts]
    return None if None in counts or not counts else sum(filter(None, counts))


def _with_splits(leaves: Iterable[int]) -> int:
    return sum(2 * count - 1 for count in leaves)


def _onnx_nodes(model: Model) -> int | None:
    # The older operators list splits and leaves together, the newer one apart.
    lists = [field for node in model.graph.node for field in node.attribute]
    counted = "nodes_featureids", "leaf_targetids"
    return sum(len(field.ints) for field in lists if field.name in counted) or None


def _xgboost_nodes(model: Model) -> int | None:
    booster = model
    if hasattr(model, "get_booster"):  # Only the wrapper stops at the best round.
        booster = model.get_booster()
    config = json.loads(booster.save_config())
    if config["learner"]["gradient_booster"]["name"] == "gblinear":
        return None
    if booster is not model and hasattr(booster, "best_iteration"):
        booster = booster[: booster.best_iteration + 1]
    return _with_splits(tree.count("leaf=") for tree in booster.get_dump())
