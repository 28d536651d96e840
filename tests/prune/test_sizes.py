"""`max_nodes`, `Tolerance` and the attributes that say what was kept."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import WORDS, Counted, library, make_data, prune
from numpy.testing import assert_allclose, assert_array_equal
from pools import forest
from scipy import sparse
from sklearn import ensemble
from sklearn.base import clone
from sklearn.datasets import make_friedman1
from sklearn.metrics import accuracy_score
from sklearn.model_selection import KFold, TimeSeriesSplit
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdiversity import (
    DiversityPruningClassifier,
    DiversityPruningRegressor,
    Tolerance,
    make_pool,
    select_members,
)

pytestmark = pytest.mark.usefixtures("little_work")

X, y, X_new, y_new = make_data(600, flip_y=0.02, class_sep=1.5)
FOREST = forest(n_estimators=20).fit(X, y)
CHECK = {"X_check": X_new, "y_check": y_new}
TREES = {
    "forest": forest(),
    "extra trees": ensemble.ExtraTreesClassifier(10),
    "bagged columns": ensemble.BaggingClassifier(max_features=6),
    "pipeline": make_pipeline(StandardScaler(), forest()),
}


def nodes(trees):
    return sum(getattr(tree, "estimator", tree).tree_.node_count for tree in trees)


@pytest.mark.parametrize(
    ("kind", "fitted"),
    [
        ("forest", False),
        ("extra trees", True),
        ("bagged columns", False),
        ("pipeline", True),
    ],
)
def test_shrinking_meets_the_budget_and_leaves_the_pool_alone(kind, fitted):
    pool = clone(TREES[kind])
    pool = pool.fit(X_new, WORDS[y_new]) if fitted else pool
    before = pickle.dumps(pool)
    model = prune(pool, X, WORDS[y], max_nodes=100)
    assert pickle.dumps(pool) == before
    assert model.shrunk_
    assert nodes(model.estimators_) == model.n_nodes_ <= 100 < model.pool_n_nodes_ / 5
    assert model.score(X_new, WORDS[y_new]) > 0.8
    assert model.feature_importances_.sum() == pytest.approx(1)
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict_proba(X_new), model.predict_proba(X_new))
    assert "before they were shrunk" in " ".join(repr(loaded.diversity_).split())


@pytest.mark.parametrize(
    "form", [sparse.csr_matrix, pd.DataFrame, lambda X: np.where(X > 2.5, np.nan, X)]
)
def test_one_seed_gives_one_shrunk_model_for_any_input(form):
    first, second = (
        prune(forest(n_estimators=5), form(X), y, 1 + y, max_nodes=0.1) for _ in "ab"
    )
    assert first.n_nodes_ <= 0.1 * first.pool_n_nodes_
    assert_array_equal(
        first.predict_proba(form(X_new)), second.predict_proba(form(X_new))
    )
    assert first.score(form(X_new), y_new) > 0.75


def test_shrinking_needs_no_labels():
    model = prune(FOREST, X, None, criterion="fidelity", max_nodes=200)
    assert accuracy_score(FOREST.predict(X_new), model.predict(X_new)) > 0.88


def test_a_regressor_shrinks_within_a_tolerance():
    rows, targets = make_friedman1(1500, 5, noise=1.0, random_state=0)
    pool = ensemble.RandomForestRegressor(10, min_samples_leaf=3)
    model = DiversityPruningRegressor(pool, max_nodes=Tolerance(0.1), random_state=0)
    model.fit(rows[:1000], targets[:1000])
    assert (model.tolerance_.kept, model.tolerance_.scoring) == ("shrunk trees", "r2")
    assert model.tolerance_.size == model.n_nodes_ < model.pool_n_nodes_ / 10
    assert model.score(rows[1000:], targets[1000:]) > 0.7


@pytest.mark.parametrize("option", ["n_estimators", "max_nodes"])
def test_the_estimate_is_what_the_model_loses_on_the_check_rows(option):
    model = DiversityPruningClassifier(
        FOREST, random_state=0, **{option: Tolerance(0.06)}
    )
    found = model.fit(X, y, **CHECK).tolerance_
    assert (
        found.kept == {"n_estimators": "members", "max_nodes": "shrunk trees"}[option]
    )
    assert (found.rows, found.n_rows) == ("check", len(y_new))
    lost = FOREST.score(X_new, y_new) - model.score(X_new, y_new)
    assert found.estimate == pytest.approx(lost)
    assert found.estimate < found.bound <= 0.06
    assert model.has_seen(X_new)
    assert repr(pickle.loads(pickle.dumps(model)).tolerance_) == repr(found)


@pytest.mark.parametrize("option", ["n_estimators", "max_nodes"])
def test_if_nothing_passes_the_whole_pool_votes_as_its_parent_does(option):
    model = DiversityPruningClassifier(
        FOREST, criterion="disagreement", **{option: Tolerance(0)}
    )
    model.fit(X, y, **CHECK)
    assert (model.tolerance_.kept, model.voting_, model.shrunk_) == (
        "whole pool",
        "soft",
        False,
    )
    assert_allclose(model.predict_proba(X_new), FOREST.predict_proba(X_new))


def test_rows_that_judge_have_no_part_in_training_or_selection():
    Counted.fits.clear()
    model = prune([Counted(), GaussianNB()], X, y, n_estimators=Tolerance(0.1), cv=2)
    assert model.tolerance_.rows == "holdout"
    assert (
        max(Counted.fits) == len(model.margin_rows_) == len(y) - model.tolerance_.n_rows
    )
    assert len(model.pool_predictions(X, y).y_true) == len(model.margin_rows_)

    for rows, labels, origin in (X, y, "oob"), (X_new, y_new, "holdout"):
        model = prune(FOREST, rows, labels, n_estimators=Tolerance(0.1))
        assert model.tolerance_.rows == origin
        assert len(model.margin_rows_) + model.tolerance_.n_rows <= len(labels)


def test_the_latest_rows_of_a_time_series_judge():
    model = prune(forest(), X, y, n_estimators=Tolerance(0.1), cv=TimeSeriesSplit(5))
    assert model.tolerance_.n_rows == 100
    assert model.margin_rows_.max() < 500


def test_stored_predictions_take_a_tolerance():
    proba = np.stack([m.predict_proba(X_new) for _, m in make_pool(FOREST)], axis=1)
    loose, tight = (
        select_members(y_new, proba, n_estimators=Tolerance(loss))
        for loss in (0.15, 0.0)
    )
    assert loose.tolerance.size == len(loose.indices) < len(tight.indices) == 20


@pytest.mark.parametrize(
    ("pool", "options", "extra", "message"),
    [
        (library(), {"max_nodes": 50}, {}, "pool has a LogisticRegression"),
        (ensemble.BaggingClassifier(GaussianNB()), {"max_nodes": 50}, {}, "GaussianNB"),
        (FOREST, {"max_nodes": 2}, {}, "too small"),
        (FOREST, {"max_nodes": 1e-4}, {}, "too small"),
        (FOREST, {"max_nodes": 2.5}, {}, "max_nodes must be"),
        (FOREST, {"max_nodes": Tolerance(0.01)}, {}, "no unseen rows"),
        (
            FOREST,
            {"n_estimators": Tolerance(0.01), "cv": "train"},
            {},
            "no unseen rows",
        ),
        (
            FOREST,
            {"n_estimators": Tolerance(0.01), "max_nodes": 50},
            {},
            "void its promise",
        ),
        (FOREST, {}, CHECK, "there is none"),
        (FOREST, {"n_estimators": Tolerance(0.01)}, {"X_check": X_new}, "both"),
        (
            FOREST,
            {"n_estimators": Tolerance(0.01)},
            CHECK | {"y_check": y_new + 1},
            "y_check has the labels",
        ),
        (
            forest(),
            {"n_estimators": Tolerance(0.01), "cv": list(KFold().split(X))},
            {},
            "shift the positions",
        ),
    ],
)
def test_a_size_that_cannot_be_had_is_refused(pool, options, extra, message):
    with pytest.raises(ValueError, match=message):
        DiversityPruningClassifier(pool, **options).fit(X, y, **extra)


def test_auto_says_when_it_stops_at_its_cap():
    rng = np.random.default_rng(0)
    truth = rng.normal(size=100)
    table = truth[:, None] + rng.normal(size=(100, 52))

    def closeness(y_true, predictions):
        return -((predictions.mean(axis=1) - y_true) ** 2).mean()

    with pytest.warns(UserWarning, match="tries at most 50 members"):
        select_members(truth, table, criterion=closeness)


@pytest.mark.parametrize("voting", ["soft", "hard", "product"])
def test_the_member_report_equals_its_definition(voting):
    pool = [(name, model.fit(X, y)) for name, model in library()]
    model = prune(pool, X_new, y_new, n_estimators=3, voting=voting)
    report = pd.DataFrame(model.member_report_).set_index("name")
    proba = {name: member.predict_proba(X_new) for name, member in pool}
    if voting == "hard":
        proba = {name: np.eye(3)[member.predict(X_new)] for name, member in pool}

    def loss(names):
        vote = np.mean([proba[name] for name in names], axis=0)
        if voting == "product":
            vote = np.exp(
                np.mean([np.log(proba[n].clip(2.0**-52)) for n in names], axis=0)
            )
            vote /= vote.sum(axis=1, keepdims=True)
        return ((vote - np.eye(3)[y_new]) ** 2).sum(axis=1).mean()

    chosen = set(model.selected_names_)
    assert report.loc[model.selected_names_, "order"].tolist() == [1, 2, 3]
    for name, row in report.iterrows():
        assert row.loss == pytest.approx(loss([name]))
        assert row.weight == pytest.approx((name in chosen) / 3)
        assert row.change == pytest.approx(loss(chosen ^ {name}) - loss(chosen))
        distances = {n: ((proba[n] - proba[name]) ** 2).sum() for n in chosen - {name}}
        assert distances[row.most_like] == min(distances.values())


@pytest.mark.parametrize("voting", ["soft", "hard"])
def test_a_members_own_loss_counts_only_its_out_of_bag_rows(voting):
    model = prune(FOREST, X, y, n_estimators=3, voting=voting)
    tree, unseen = (
        FOREST[0],
        np.setdiff1d(np.arange(600), FOREST.estimators_samples_[0]),
    )
    residuals = tree.predict_proba(X[unseen]) - np.eye(3)[y[unseen]]
    assert model.member_report_["loss"][0] == pytest.approx(
        (residuals**2).sum(1).mean()
    )


def test_importances_and_stages_follow_the_members():
    model = prune(FOREST, X, y, n_estimators=1.0)
    assert_allclose(model.feature_importances_, FOREST.feature_importances_)
    stages = list(model.staged_predict_proba(X_new))
    assert_allclose(stages[2], model.member_predictions(X_new)[:, :3].mean(axis=1))
    assert_array_equal(stages[-1], model.predict_proba(X_new))
    assert not hasattr(prune([GaussianNB()], X, y), "feature_importances_")
