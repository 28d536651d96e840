"""Leaf counts tell a booster's training rows, or a fold of them, from fresh rows."""

from functools import cache

import numpy as np
import pytest
from scipy.stats import chisquare
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeRegressor

from skdiversity._core.models.inputs import Dataset
from skdiversity._core.predictions.tasks import CLASSIFICATION, REGRESSION
from skdiversity._validation.leaks.boosters import booster_leaves
from skdiversity._validation.leaks.evidence import training_evidence
from skdiversity._validation.leaks.leaf_counts import Leaves, chance_of_match

X, CODES = make_classification(
    1000, 6, n_informative=4, n_classes=3, flip_y=0.3, random_state=0
)
TARGETS = {
    "binary": CODES % 2,
    "multiclass": CODES,
    "numbers": X[:, 0] + np.random.default_rng(0).normal(size=1000),
}
TRAIN, FOLD, FRESH = slice(600), slice(599, 119, -1), slice(600, None)
BOOSTERS = {
    "LGBM": ("lightgbm", {"n_estimators": 12, "verbose": -1, "n_jobs": 1}),
    "XGB": ("xgboost", {"n_estimators": 12, "n_jobs": 1}),
    "CatBoost": (
        "catboost",
        {
            "iterations": 12,
            "verbose": 0,
            "thread_count": 1,
            "allow_writing_files": False,
        },
    ),
    "HistGradientBoosting": ("sklearn.ensemble", {"max_iter": 12}),
    "GradientBoosting": ("sklearn.ensemble", {"n_estimators": 12, "max_depth": 4}),
}


def booster(stem, target, **options):
    module, defaults = BOOSTERS[stem]
    kind = stem + ("Regressor" if target == "numbers" else "Classifier")
    model = getattr(pytest.importorskip(module), kind)
    return model(random_state=0, **defaults, **options)


@cache
def fitted(stem, target):
    return booster(stem, target).fit(X[TRAIN], TARGETS[target][TRAIN])


def is_seen(model, X, y, weight=None, has_labels=True):
    task = REGRESSION if y.dtype.kind == "f" else CLASSIFICATION
    found = training_evidence(model, Dataset(task, X, y, weight, has_labels=has_labels))
    return "fill the leaves" in found if found else False


def test_the_misfit_is_pearsons_statistic():
    tree = Leaves(np.repeat([1, 2, 4], [10, 25, 5]), np.array([0, 30, 30, 0, 20]), 80)
    rounding = (1 / 15 + 1 / 15 + 1 / 10) / 12
    expected = chisquare([10, 25, 5], [15, 15, 10]).statistic + rounding
    assert tree.misfit() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("n_fresh", "is_stratified"), [(60, False), (300, False), (300, True), (900, True)]
)
def test_the_chance_is_not_understated_for_trees_that_are_alike(n_fresh, is_stratified):
    rng, chances = np.random.default_rng(0), []
    cuts = [np.sort([0.5, *rng.random(6)]) for _ in range(3)] * 2
    for _ in range(100):
        old, new = rng.random(300), rng.random(n_fresh)
        strata = np.arange(n_fresh) % 2 * is_stratified
        if is_stratified:
            old, new = (old + np.arange(300) % 2) / 2, (new + strata) / 2
        trees = [
            Leaves(c.searchsorted(new), np.bincount(c.searchsorted(old), None, 8), 300)
            for c in cuts
        ]
        chances.append(chance_of_match(trees, strata))
    assert np.mean(np.less(chances, 0.05)) <= 0.08
    assert min(chances) > 1e-4


@pytest.mark.parametrize("target", TARGETS)
@pytest.mark.parametrize("stem", BOOSTERS)
def test_a_fold_of_the_training_rows_is_told_from_fresh_rows(stem, target):
    model, y = fitted(stem, target), TARGETS[target]
    assert is_seen(model, X[FOLD], y[FOLD])
    assert is_seen(model, X[FOLD], y[FOLD], has_labels=False)
    assert not is_seen(model, X[FRESH], y[FRESH])
    assert not is_seen(model, X[FRESH] + 0.3, y[FRESH])


@pytest.mark.parametrize(
    ("stem", "target", "options"),
    [
        ("LGBM", "multiclass", {}),
        ("XGB", "multiclass", {}),
        ("XGB", "binary", {"scale_pos_weight": 3}),
        ("XGB", "numbers", {"objective": "count:poisson"}),
        ("XGB", "numbers", {"objective": "reg:gamma"}),
        ("XGB", "numbers", {"objective": "reg:tweedie"}),
        ("XGB", "numbers", {"objective": "reg:pseudohubererror"}),
        ("CatBoost", "multiclass", {"auto_class_weights": "Balanced"}),
        ("CatBoost", "binary", {"grow_policy": "Lossguide"}),
        ("HistGradientBoosting", "multiclass", {}),
        ("HistGradientBoosting", "numbers", {"loss": "poisson"}),
    ],
)
def test_the_training_rows_reproduce_the_record(stem, target, options, monkeypatch):
    monkeypatch.setattr("skdiversity._validation.leaks.boosters._ROWS_PER_PART", 250)
    y = np.abs(TARGETS[target][TRAIN])
    model = booster(stem, target, **options).fit(X[TRAIN], y)
    trees = booster_leaves(model, X[TRAIN], y, None)
    assert len(trees) > 10
    for tree in trees:
        found = np.bincount(tree.of_row, tree.weights, len(tree.recorded))
        np.testing.assert_allclose(found, tree.recorded, rtol=1e-4, atol=1e-6)


def test_trees_that_each_drew_half_of_the_rows_know_them_all():
    rows, y = make_friedman1(1200, noise=3, random_state=0)
    model = GradientBoostingRegressor(n_estimators=30, subsample=0.5, random_state=0)
    model.fit(rows[TRAIN], y[TRAIN])
    assert is_seen(model, rows[TRAIN], y[TRAIN])
    assert not is_seen(model, rows[FRESH], y[FRESH])


def test_a_tree_knows_its_rows_among_many_others():
    tree = DecisionTreeRegressor(random_state=0).fit(X[:380], TARGETS["numbers"][:380])
    assert is_seen(tree, X, TARGETS["numbers"], has_labels=False)
    assert not is_seen(tree, X[380:], TARGETS["numbers"][380:], has_labels=False)


def test_neighbours_know_their_rows_among_others():
    model = KNeighborsClassifier().fit(X[TRAIN], CODES[TRAIN])
    assert "stored" in training_evidence(model, Dataset(CLASSIFICATION, X, CODES))


@pytest.mark.parametrize("stem", ["XGB", "CatBoost"])
def test_small_row_weights_raise_no_alarm_and_hide_nothing(stem):
    y, weight = TARGETS["numbers"], np.random.default_rng(0).uniform(0.02, 0.2, 1000)
    model = booster(stem, "numbers").fit(
        X[TRAIN], y[TRAIN], sample_weight=weight[TRAIN]
    )
    assert is_seen(model, X[FOLD], y[FOLD], weight[FOLD])
    assert not is_seen(model, X[FRESH], y[FRESH])
    assert not is_seen(model, X[FRESH], y[FRESH], 100 * weight[FRESH])


@pytest.mark.parametrize(
    ("stem", "options"),
    [
        ("LGBM", {"subsample": 0.8, "subsample_freq": 1}),
        ("XGB", {"subsample": 0.8, "enable_categorical": True}),
        ("CatBoost", {"cat_features": ["kind"]}),
    ],
)
def test_frames_with_categories_and_bare_boosters(stem, options):
    frame = pytest.importorskip("pandas").DataFrame(X).add_prefix("x")
    frame["kind"] = (2 * frame["x0"]).astype(int).astype(str).astype("category")
    y = np.array(["no", "yes"])[TARGETS["binary"]]
    model = booster(stem, "binary", **options).fit(frame[TRAIN], CODES[TRAIN] % 2)
    bare = model.get_booster() if stem == "XGB" else getattr(model, "booster_", model)
    reordered = frame.iloc[:, ::-1]
    assert is_seen(bare, reordered[FOLD], y[FOLD])
    assert not is_seen(bare, reordered[FRESH], y[FRESH])
    polars = pytest.importorskip("polars")
    assert is_seen(model, polars.from_pandas(frame[FOLD]), y[FOLD])


@pytest.mark.parametrize("n_fresh", [250, 400, 3000])
@pytest.mark.parametrize("n_columns", [1, 6])
def test_leaves_of_one_row_raise_no_alarm(n_columns, n_fresh):
    rng = np.random.default_rng(0)
    rows, y = rng.random((300 + n_fresh, n_columns)), rng.random(300 + n_fresh)
    forest = RandomForestRegressor(20, random_state=0).fit(rows[:300], y[:300])
    assert not is_seen(forest, rows[300:], y[300:])


@pytest.mark.parametrize("stem", ["HistGradientBoosting", "GradientBoosting"])
def test_rows_on_a_grid_count_only_if_they_match_exactly(stem):
    rng = np.random.default_rng(0)
    grid, y = np.linspace(0, 1, 600)[:, None], rng.random(600)
    model = booster(stem, "numbers").fit(grid, y)
    assert is_seen(model, grid, y)
    for fresh in np.linspace(0, 1, 400)[:, None], rng.random((400, 1)):
        assert not is_seen(model, fresh, rng.random(400))


def test_the_fold_models_of_lightgbm():
    lightgbm, y = pytest.importorskip("lightgbm"), TARGETS["numbers"]
    options = {"verbose": -1, "num_threads": 1}
    rows = lightgbm.Dataset(X[TRAIN], y[TRAIN])
    found = lightgbm.cv(options, rows, 12, stratified=False, return_cvbooster=True)
    assert is_seen(found["cvbooster"], X[TRAIN], y[TRAIN])
    assert not is_seen(found["cvbooster"], X[FRESH], y[FRESH])
    data = Dataset(REGRESSION, X[TRAIN], y[TRAIN])
    assert "member 'CVBooster'" in training_evidence([found["cvbooster"]], data)
