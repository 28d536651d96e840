"""Read where rows end in a booster's trees, and what those recorded in training."""

import json
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from scipy.special import expit, softmax
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
)

from ..._core.models.inputs import count_rows, take_rows
from ..._core.models.out_of_bag import probes
from ..._core.models.parts import comes_from, lightgbm_boosters
from ..._core.utils.typing import Array, Data, Model, Params
from .leaf_counts import Leaves

_HISTOGRAM_BOOSTERS = HistGradientBoostingClassifier, HistGradientBoostingRegressor
_FIRST_ROUNDS = 100
_ROWS_PER_PART = 20_000
_MOST_ROUNDS = 20
_MOST_TREES_PER_ROUND = 3


def is_booster(model: Model) -> bool:
    """Tell whether `booster_leaves` can read a model."""
    is_foreign = comes_from(model, "lightgbm", "xgboost", "catboost")
    return is_foreign or isinstance(model, _HISTOGRAM_BOOSTERS)


def booster_leaves(
    model: Model, X: Data, y: Array | None, sample_weight: Array | None
) -> list[Leaves]:
    """Return the leaves of some trees. `y` holds positions in the model's classes."""
    if comes_from(model, "lightgbm"):
        return list(_lightgbm_leaves(model, X))
    if isinstance(model, _HISTOGRAM_BOOSTERS):
        return list(_histogram_leaves(model, X))
    weight = np.ones(count_rows(X)) if sample_weight is None else sample_weight
    read = _xgboost_leaves if comes_from(model, "xgboost") else _catboost_leaves
    return list(read(model, X, y, weight))


def _rounds(n_rounds: int) -> list[int]:
    return probes(min(n_rounds, _FIRST_ROUNDS), _MOST_ROUNDS)


def _lightgbm_leaves(model: Model, X: Data) -> Iterator[Leaves]:
    booster = lightgbm_boosters(model)[0]
    rounds = _rounds(booster.current_iteration())
    for at in rounds:
        window = {"start_iteration": at, "num_iteration": 1}
        text = booster.model_to_string(**window)
        records = re.findall(r"^leaf_count=(.*)$", text, re.M)
        leaves = booster.predict(X, pred_leaf=True, **window).reshape(-1, len(records))
        for tree in probes(len(records), _MOST_TREES_PER_ROUND):
            counts = np.array(records[tree].split(), np.float64)
            yield Leaves(leaves[:, tree], counts, counts.sum())


def _histogram_leaves(model: Model, X: Data) -> Iterator[Leaves]:
    """Find each row's leaf by what a round adds to its score."""
    trees = model.__getstate__()["_predictors"]  # It shows them nowhere else.
    if isinstance(model, HistGradientBoostingClassifier):
        scores = model.staged_decision_function(X)
    elif model.loss in ("poisson", "gamma"):
        scores = map(np.log, model.staged_predict(X))
    else:
        scores = model.staged_predict(X)
    rounds, before = _rounds(len(trees)), np.array(next(scores))
    for at, after in enumerate(islice(scores, rounds[-1]), start=1):
        added, before = (after - before).reshape(len(after), -1), np.array(after)
        if at not in rounds:
            continue
        for tree in probes(added.shape[1], _MOST_TREES_PER_ROUND):
            nodes = trees[at][tree].nodes
            leaves = np.sort(nodes[nodes["is_leaf"] == 1], order="value")
            # Leaves of the same value cannot be told apart, and count as one.
            gaps = np.diff(leaves["value"])
            is_edge = gaps > 1e-9 * np.abs(before).max()
            edges = (leaves["value"][:-1] + gaps / 2)[is_edge]
            merged = np.searchsorted(edges, leaves["value"])
            counts = np.bincount(merged, leaves["count"])
            yield Leaves(np.searchsorted(edges, added[:, tree]), counts, counts.sum())


def _xgboost_leaves(
    model: Model, X: Data, y: Array | None, weight: Array
) -> Iterator[Leaves]:
    """XGBoost records the sum of the rows' hessians, which are computed again here."""
    import xgboost

    booster = model.get_booster() if hasattr(model, "get_booster") else model
    config = booster.save_config()
    objective = json.loads(config)["learner"]["objective"]
    subsample = min(map(float, re.findall(r'"subsample":"(.*?)"', config)), default=1)
    positives = float(objective.get("reg_loss_param", {}).get("scale_pos_weight", 1))
    if y is not None:
        weight = np.where(y == 1, positives, 1) * weight
    options = {"missing": getattr(model, "missing", np.nan), "enable_categorical": True}
    # In parts, since it tells a row's leaf in one round only with all before it.
    parts = np.array_split(np.arange(len(weight)), 1 + len(weight) // _ROWS_PER_PART)
    matrices = [xgboost.DMatrix(take_rows(X, part), **options) for part in parts]
    n_trained = np.inf

    def scores(rows: xgboost.DMatrix, n_rounds: int) -> Array:
        window = {"iteration_range": (0, n_rounds), "validate_features": False}
        margins = booster.predict(rows, output_margin=True, **window)
        return margins.reshape(rows.num_row(), -1).astype(np.float64)

    def last_leaves(rows: xgboost.DMatrix, n_rounds: int, n_trees: int) -> Array:
        # A slice of the booster would not recode a frame's categories.
        window = {"iteration_range": (0, n_rounds), "validate_features": False}
        leaves = booster.predict(rows, pred_leaf=True, **window)
        return leaves.reshape(rows.num_row(), -1)[:, -n_trees:].astype(np.intp)

    # No call gives the score before the first round, except as this difference.
    row = take_rows(X, np.arange(1))
    start = scores(xgboost.DMatrix(row, **options), 1)
    start -= scores(xgboost.DMatrix(row, base_margin=0 * start, **options), 1)
    for at in _rounds(booster.num_boosted_rounds()):
        before = np.vstack([scores(rows, at) for rows in matrices]) if at else start
        hessians = _hessians(objective, before, y)
        stored = json.loads(booster[at : at + 1].save_raw("json"))["learner"]
        stored = stored["gradient_booster"].get("gbtree", stored["gradient_booster"])
        trees, classes = stored["model"]["trees"], stored["model"]["tree_info"]
        leaves = np.vstack([last_leaves(rows, at + 1, len(trees)) for rows in matrices])
        for tree in probes(len(trees), _MOST_TREES_PER_ROUND):
            nodes, hessian = trees[tree], hessians[:, classes[tree]]
            sums = np.where(np.less(nodes["left_children"], 0), nodes["sum_hessian"], 0)
            if at == 0:  # If all rows have one hessian, the sums are counts.
                n_trained = _rows_counted(sums / hessian[0])
            yield Leaves(leaves[:, tree], sums, n_trained, weight * hessian, subsample)


def _hessians(settings: Params, scores: Array, y: Array | None) -> Array:
    """Return the loss's second derivative, or 1, which is right for most regression."""
    objective = settings["name"]
    if objective.startswith("multi:"):
        proba = softmax(scores, axis=1)
        return 2 * proba * (1 - proba)
    if "logi" in objective:
        return expit(scores) * expit(-scores)
    if objective == "count:poisson":
        return np.exp(scores + 0.7)  # XGBoost adds its max_delta_step.
    if y is not None and objective == "reg:gamma":
        return y[:, None] * np.exp(-scores)
    if y is not None and objective == "reg:tweedie":
        power = float(settings["tweedie_regression_param"]["tweedie_variance_power"])
        means = np.exp(scores)
        return ((power - 1) * y[:, None] + (2 - power) * means) * means ** (1 - power)
    if y is not None and objective == "reg:pseudohubererror":
        slope = float(settings["pseudo_huber_param"]["huber_slope"])
        return (1 + ((scores - y[:, None]) / slope) ** 2) ** -1.5
    return np.ones_like(scores)


def _catboost_leaves(
    model: Model, X: Data, y: Array | None, weight: Array
) -> Iterator[Leaves]:
    by_class = model.get_all_params().get("class_weights")
    if by_class and y is not None:
        weight = np.take(by_class, y) * weight
    rounds = _rounds(model.tree_count_)
    leaves = model.calc_leaf_indexes(X, ntree_end=rounds[-1] + 1).astype(np.intp)
    with TemporaryDirectory() as folder:  # get_leaf_weights fails with three classes.
        path = Path(folder, "model.json")
        model.save_model(str(path), format="json")
        stored = json.loads(path.read_bytes())
    for at in rounds:
        if "oblivious_trees" in stored:
            tree = stored["oblivious_trees"][at]
            # Each level sets one bit of a leaf's number. A row's target statistics
            # differ between training and prediction, so their bits are left out.
            stable = sum(
                (split["split_type"] != "OnlineCtr") << level
                for level, split in enumerate(tree["splits"] or ())
            )
            numbers = np.arange(len(tree["leaf_weights"])) & stable
            leaf = leaves[:, at] & stable
            sums = np.bincount(numbers, tree["leaf_weights"])
        else:
            leaf, sums = leaves[:, at], np.array(_leaf_weights(stored["trees"][at]))
        yield Leaves(leaf, sums, _rows_counted(sums), weight)


def _leaf_weights(node: Params) -> list[float]:
    """List a tree's leaves as CatBoost numbers them: a leaf before a sibling split."""
    if "left" not in node:
        return [node["weight"]]
    first, second = node["left"], node["right"]
    if "left" in first and "left" not in second:
        first, second = second, first
    return _leaf_weights(first) + _leaf_weights(second)


def _rows_counted(sums: Array) -> float:
    """Return the number of rows in some leaves, or infinity if they were weighted."""
    are_whole = np.abs(sums - sums.round()).max() < 0.02 and sums.sum() > 1
    return float(sums.sum()) if are_whole else np.inf
