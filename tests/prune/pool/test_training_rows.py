"""A fitted pool on its own training rows is chosen as the unfitted pool would be."""

import numpy as np
import pytest
from helpers import Counted, Threshold, library, make_data, prune
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble as ens
from sklearn.base import clone, is_classifier
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV, TimeSeriesSplit
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from skdiversity import (
    DiversityPruningClassifier,
    DiversityPruningRegressor,
    Tolerance,
    make_pool,
)

X, y, X_new, y_new = make_data(300, flip_y=0.3)
NUMBERS = X[:, 0] + np.random.default_rng(0).normal(size=300)
UNFITTED = {"linear": Counted(), "deep": DecisionTreeClassifier(random_state=0)}
FITTED = {name: clone(model).fit(X, y) for name, model in UNFITTED.items()}


def losses(model):
    return model.member_report_["loss"]


@pytest.mark.parametrize("rows", [slice(None), slice(60, None)], ids=["all", "fold"])
def test_copies_choose_and_the_fitted_members_are_kept(rows):
    model = prune(FITTED, X[rows], y[rows], n_estimators=1)
    assert (model.cv_, model.selected_names_) == ("out_of_fold", ["linear"])
    assert_allclose(losses(model), losses(prune(UNFITTED, X[rows], y[rows])))
    assert_allclose(model.predict_proba(X_new), FITTED["linear"].predict_proba(X_new))


@pytest.mark.parametrize(
    ("rows", "cv", "source", "fits"),
    [
        ((X, y), "auto", "out_of_fold", [240] * 5),
        ((X, y), TimeSeriesSplit(2), "out_of_fold", [100, 200]),
        ((X, y), "train", "train", []),
        ((X, y), "fresh", "given", []),
        ((X_new, y_new), "auto", "given", []),
    ],
)
def test_only_training_rows_train_copies(rows, cv, source, fits):
    Counted.fits.clear()
    assert prune(FITTED, *rows, cv=cv).cv_ == source
    assert Counted.fits == fits


@pytest.mark.parametrize(
    "wrap",
    [
        lambda members: ens.VotingClassifier(members, voting="soft"),
        lambda members: ens.StackingClassifier(members, cv=2),
        lambda members: make_pipeline(
            StandardScaler(), ens.VotingClassifier(members, voting="soft")
        ),
        lambda members: GridSearchCV(
            ens.VotingClassifier(members), {"voting": ["soft"]}, cv=2
        ),
    ],
)
def test_the_members_of_a_fitted_ensemble_are_copied(wrap):
    words = np.array(["a", "b", "c"])[y]
    pool = wrap([("linear", LogisticRegression()), ("deep", UNFITTED["deep"])])
    model = prune(pool.fit(X, words), X, words, n_estimators=1)
    assert (model.cv_, model.selected_names_) == ("out_of_fold", ["linear"])
    assert_allclose(losses(model), losses(prune(UNFITTED, X, y)), rtol=0.02)


def test_memory_trains_the_copies_once(tmp_path):
    prune(UNFITTED, X, y, memory=str(tmp_path))
    for n_fits in 5, 0:
        Counted.fits.clear()
        model = prune(FITTED, X, y, n_estimators=1, memory=str(tmp_path))
        assert len(Counted.fits) == n_fits
        assert_array_equal(model.estimators_[0].coef_, FITTED["linear"].coef_)


def test_a_grid_search_on_the_training_rows():
    model = DiversityPruningClassifier(FITTED, n_estimators=1)
    search = GridSearchCV(model, {"criterion": ["brier"]}, cv=3, error_score="raise")
    assert search.fit(X, y).best_estimator_.selected_names_ == ["linear"]
    assert search.best_score_ < 0.8  # The deep tree would score 1.


def test_copies_read_the_columns_of_their_originals():
    frame = pytest.importorskip("pandas").DataFrame(X).add_prefix("x")
    pool = {n: clone(m).fit(frame[["x3", "x1"]], y) for n, m in UNFITTED.items()}
    expected = losses(prune(UNFITTED, X[:, [3, 1]], y))
    assert_allclose(losses(prune(pool, frame, y)), expected)
    vote = ens.VotingClassifier(list(pool.items()), voting="soft")
    assert_allclose(losses(prune(vote.fit(frame[["x3", "x1"]], y), frame, y)), expected)


def test_copies_get_row_weights_if_they_take_them():
    weight = 1.0 + np.arange(300) % 3
    pool = [(name, model.fit(X, y)) for name, model in library()]
    found = losses(prune(pool, X, y, weight))
    assert_allclose(found[[0, 4]], losses(prune(library()[::4], X, y, weight)))


@pytest.mark.filterwarnings("ignore:The argument 'eval_set'")
@pytest.mark.parametrize("stem", ["LGBM", "XGB", "CatBoost"])
def test_a_copy_gets_the_rounds_that_early_stopping_left(stem):
    name = {"LGBM": "lightgbm", "XGB": "xgboost", "CatBoost": "catboost"}[stem]
    kind = getattr(pytest.importorskip(name), stem + "Regressor")
    options = {"learning_rate": 0.3, "random_state": 0} | {
        "LGBM": {"verbose": -1, "n_jobs": 1},
        "XGB": {"n_jobs": 1},
        "CatBoost": {"verbose": 0, "thread_count": 1, "allow_writing_files": False},
    }[stem]
    model = kind(n_estimators=300, early_stopping_rounds=3, **options)
    model.fit(X, NUMBERS, eval_set=[(X_new, X_new[:, 0])])
    rounds = getattr(model, "tree_count_", None) or (
        model.best_iteration + 1 if stem == "XGB" else model.best_iteration_
    )
    found, expected = (
        DiversityPruningRegressor([booster, linear]).fit(X, NUMBERS)
        for booster, linear in [
            (model, Ridge().fit(X, NUMBERS)),
            (kind(n_estimators=rounds, **options), Ridge()),
        ]
    )
    assert rounds < 100
    assert_allclose(losses(found), losses(expected))


@pytest.mark.parametrize("other", [FrozenEstimator(FITTED["linear"]), Threshold(0)])
def test_a_member_that_may_not_be_copied_is_refused(other):
    with pytest.raises(ValueError, match=r"No copy of the members \['other'\]"):
        prune({"other": other, "deep": FITTED["deep"]}, X, y)


@pytest.mark.parametrize("is_piped", [False, True])
def test_a_bare_booster_is_refused(is_piped):
    lightgbm = pytest.importorskip("lightgbm")
    bare = lightgbm.train({"verbose": -1}, lightgbm.Dataset(X, NUMBERS), 20)
    if is_piped:
        bare = make_pipeline(
            StandardScaler(with_mean=False, with_std=False).fit(X), bare
        )
    model = DiversityPruningRegressor({"bare": bare, "ridge": Ridge().fit(X, NUMBERS)})
    with pytest.raises(ValueError, match=r"fill the leaves.*No copy.*cv='fresh'"):
        model.fit(X, NUMBERS)


class Needy(LogisticRegression):
    def fit(self, X, y, token):
        return super().fit(X, y)


def test_a_copy_that_cannot_be_trained_is_explained_or_skipped():
    pool = {"needy": Needy().fit(X, y, 1), **FITTED}
    with pytest.raises(ValueError, match=r"copies of its members.*'needy'.*token"):
        prune(pool, X, y)
    with pytest.warns(UserWarning, match="1 of 3 members failed"):
        model = prune(pool, X, y, on_error="skip", n_estimators=1)
    assert model.selected_indices_.tolist() == [1]
    model = DiversityPruningClassifier([pool["needy"]], cv=3).fit(X, y, token=1)
    assert model.cv_ == "out_of_fold"


def test_a_tolerance_needs_other_rows_than_those_of_copies_or_inferred_bags():
    forest = ens.RandomForestClassifier(20, random_state=0).fit(X, y)
    for pool in FITTED, forest:
        model = DiversityPruningClassifier(pool, n_estimators=Tolerance(0.5))
        with pytest.raises(ValueError, match="X_check"):
            model.fit(X[::-1], y[::-1])
        model.fit(X[::-1], y[::-1], X_check=X_new, y_check=y_new)
        assert model.tolerance_.rows == "check"


def test_members_taken_out_of_a_forest_keep_their_bags():
    forest = ens.RandomForestClassifier(20, max_depth=4, random_state=0).fit(X, y)
    expected = prune(forest, X, y, n_estimators=5)
    for pool in make_pool(forest), list(forest.estimators_):
        model = prune(pool, X, y, n_estimators=5)
        assert model.cv_ == "oob"
        assert_array_equal(model.selected_indices_, expected.selected_indices_)


@pytest.mark.parametrize(("size", "n_twins"), [(10, 0), (100, 0), (100, 20)])
@pytest.mark.parametrize(
    "kind", [ens.RandomForestClassifier, ens.RandomForestRegressor]
)
def test_inferred_bags_give_the_out_of_bag_losses(kind, size, n_twins):
    rows = np.r_[X[: 300 - n_twins], X[:n_twins]]  # Twins differ in their targets.
    forest = kind(size, max_features=2, random_state=0)
    target, pruner = NUMBERS, DiversityPruningRegressor(forest, n_estimators=3)
    if is_classifier(forest):
        target, pruner = y, DiversityPruningClassifier(forest, n_estimators=3)
    forest.fit(rows, target)
    pruner.set_params(random_state=0)
    true = losses(clone(pruner).fit(rows, target))
    inferred = losses(pruner.fit(rows[::-1], target[::-1]))
    assert pruner.cv_ == "inferred_oob"
    # A tree that drew both twins misses them by a little, and counts as out of bag.
    assert inferred.mean() == pytest.approx(true.mean(), rel=0.1 if n_twins else 0.04)
    assert np.corrcoef(inferred, true)[0, 1] > 0.5
