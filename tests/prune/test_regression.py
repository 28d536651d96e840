"""Regression: each criterion against its definition, and every kind of pool."""

import pickle
from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from sklearn import ensemble
from sklearn.base import clone
from sklearn.compose import TransformedTargetRegressor
from sklearn.datasets import make_friedman1
from sklearn.linear_model import LinearRegression, Ridge
from sklearn.metrics import r2_score
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor
from sklearn.utils.estimator_checks import parametrize_with_checks

from skdiversity import (
    DiversityPruningClassifier,
    DiversityPruningRegressor,
    make_pool,
    metrics,
    select_members,
)
from skdiversity.criteria import REGRESSION_CRITERIA
from skdiversity.search import Budget

X, y = make_friedman1(300, noise=1.0, random_state=0)
X, y, X_new, y_new = X[:150], y[:150], X[150:], y[150:]
RNG = np.random.default_rng(0)
TRUTH = RNG.normal(size=40)
TABLE = (
    TRUTH[:, None]
    + RNG.normal(size=(40, 8)) * RNG.uniform(0.5, 2, 8)
    + RNG.normal(size=(40, 1))
)
ROW_WEIGHT, WEIGHTS = RNG.uniform(0.1, 2, 40), RNG.uniform(0.5, 1, 8)
MASK = RNG.random((40, 8)) < 0.7
SMALL = {"n_estimators": 8, "random_state": 0}


def library():
    logged = TransformedTargetRegressor(Ridge(), func=np.arcsinh, inverse_func=np.sinh)
    return [
        ("linear", LinearRegression()),
        ("logged", logged),
        ("near", KNeighborsRegressor(3)),
        ("tree", DecisionTreeRegressor(max_depth=3, random_state=0)),
    ]


POOLS = {
    "forest": ensemble.RandomForestRegressor(**SMALL),
    "extra trees": ensemble.ExtraTreesRegressor(**SMALL),
    "bagged columns": ensemble.BaggingRegressor(max_features=0.6, **SMALL),
    "bagged lines": ensemble.BaggingRegressor(
        Ridge(), bootstrap_features=True, **SMALL
    ),
    "voting": ensemble.VotingRegressor(library(), weights=[1, 2, 3, 0.5]),
    "pipeline": make_pipeline(
        StandardScaler(), ensemble.RandomForestRegressor(**SMALL)
    ),
}


def prune(pool, rows=X, targets=y, **options):
    return DiversityPruningRegressor(pool, random_state=0, **options).fit(rows, targets)


def correlation(first, second, weight):
    covariance = np.cov(first, second, aweights=weight)
    return covariance[0, 1] / np.sqrt(covariance[0, 0] * covariance[1, 1])


def literal(name, table, subset):
    weights = WEIGHTS[subset]
    blend = np.average(table[:, subset], axis=1, weights=weights)
    residuals = table - TRUTH[:, None]
    if name == "r2":
        return r2_score(TRUTH, blend, sample_weight=ROW_WEIGHT)
    if name == "residual_correlation":
        pairs = list(combinations(subset, 2))
        values = [correlation(*residuals.T[[a, b]], ROW_WEIGHT) for a, b in pairs]
        return -np.average(values, weights=[WEIGHTS[a] * WEIGHTS[b] for a, b in pairs])
    losses = {
        "squared_error": (blend - TRUTH) ** 2,
        "absolute_error": abs(blend - TRUTH),
        "fidelity": (blend - np.average(table, axis=1, weights=WEIGHTS)) ** 2,
        "individual_error": (residuals[:, subset] ** 2).mean(axis=1),
    }
    return -np.average(losses[name], weights=ROW_WEIGHT)


@pytest.mark.parametrize("search", ["forward", "backward", "floating"])
@pytest.mark.parametrize("name", [*sorted(set(REGRESSION_CRITERIA) - {"random"}), "r2"])
def test_each_criterion_equals_its_definition(name, search):
    options = {"weights": WEIGHTS, "sample_weight": ROW_WEIGHT, "n_estimators": 5}
    path = select_members(TRUTH, TABLE, criterion=name, search=search, **options).path
    for before, subset, value in zip(
        path["members"], path["members"][1:], path["criterion"][1:], strict=False
    ):
        assert value == pytest.approx(literal(name, TABLE, subset))
        if search == "forward":
            others = set(range(8)) - set(before)
            assert value == pytest.approx(
                max(literal(name, TABLE, [*before, m]) for m in others)
            )


def test_a_search_sees_hidden_entries_as_the_mean_of_their_row():
    hidden = np.where(MASK, TABLE, np.nan)
    filled = np.where(MASK, TABLE, np.nanmean(hidden, axis=1, keepdims=True))
    options = {"criterion": "squared_error", "n_estimators": 4}
    found = select_members(TRUTH, hidden, mask=MASK, abstains=False, **options)
    assert_array_equal(found.indices, select_members(TRUTH, filled, **options).indices)


@pytest.mark.parametrize(
    ("scale", "offset"), [(1e-12, 0), (1e12, 0), (1e3, 1e9), (1, 1e9)]
)
@pytest.mark.parametrize(
    "options",
    [
        *({"criterion": name} for name in [*REGRESSION_CRITERIA, "neg_max_error"]),
        {
            "criterion": "squared_error",
            "search": "floating",
            "mask": MASK,
            "abstains": False,
        },
        {"criterion": "squared_error", "search": Budget(4, WEIGHTS)},
        {"criterion": "squared_error", "weights": "least_squares", "n_estimators": 8},
    ],
)
def test_scale_and_offset_change_nothing(options, scale, offset):
    plain, moved = (
        select_members(
            TRUTH * a + b, TABLE * a + b, voting="mean", random_state=0, **options
        )
        for a, b in [(1, 0), (scale, offset)]
    )
    assert_array_equal(moved.indices, plain.indices)
    assert_allclose(moved.weights, plain.weights, atol=1e-5)


def test_least_squares_weights_cannot_be_improved():
    options = {"criterion": "squared_error", "weights": "least_squares"}
    weights = select_members(
        TRUTH, TABLE, n_estimators=1.0, **options
    ).weights_by_position
    slopes = (TABLE - TRUTH[:, None]).T @ (TABLE @ weights - TRUTH)
    assert_allclose(slopes[weights > 0], slopes.min())


@pytest.mark.parametrize("mask", [None, MASK])
def test_the_report_equals_its_definition(mask):
    options = {"sample_weight": ROW_WEIGHT, "mask": mask}
    report = metrics.regression_report(TRUTH, TABLE, weights=WEIGHTS, **options)
    usable = np.ones_like(MASK) if mask is None else mask
    blend = np.average(TABLE, axis=1, weights=WEIGHTS * usable)
    spread = np.average((TABLE - blend[:, None]) ** 2, axis=1, weights=WEIGHTS * usable)
    assert report.ensemble_error == pytest.approx(
        np.average((blend - TRUTH) ** 2, weights=ROW_WEIGHT)
    )
    assert report.ambiguity == pytest.approx(np.average(spread, weights=ROW_WEIGHT))
    assert report.ensemble_error == pytest.approx(report.mean_error - report.ambiguity)
    residuals = TABLE.T - TRUTH
    expected = [
        [
            correlation(
                residuals[a], residuals[b], ROW_WEIGHT * usable[:, a] * usable[:, b]
            )
            for a in range(8)
        ]
        for b in range(8)
    ]
    assert_allclose(metrics.residual_correlations(TRUTH, TABLE, **options), expected)


@pytest.mark.parametrize("kind", POOLS)
def test_keeping_all_members_reproduces_the_parent(kind):
    parent = clone(POOLS[kind]).fit(X, y)
    for pool in parent, POOLS[kind], make_pool(parent):
        weights = getattr(parent, "weights", None) or "auto"
        model = prune(pool, n_estimators=1.0, cv="train", weights=weights)
        loaded = pickle.loads(pickle.dumps(model))
        assert loaded.diversity_ == model.diversity_
        for twin in model, loaded:
            assert_allclose(twin.predict(X_new), parent.predict(X_new))
    own = np.column_stack([member.predict(X_new) for member in model.estimators_])
    assert_allclose(model.member_predictions(X_new), own)
    stages = list(model.staged_predict(X_new))
    assert_allclose(stages[0], own[:, 0])
    assert_array_equal(stages[-1], model.predict(X_new))


@pytest.mark.parametrize(
    ("pool", "source"),
    [
        (POOLS["forest"], "oob"),
        (clone(POOLS["forest"]).fit(X, y), "oob"),
        (clone(POOLS["bagged lines"]).fit(X_new, y_new), "given"),
        (POOLS["extra trees"], "holdout"),
        (library(), "out_of_fold"),
        (ensemble.StackingRegressor(library()), "out_of_fold"),
    ],
)
def test_members_are_judged_on_rows_that_they_did_not_see(pool, source):
    model = prune(pool)
    assert model.cv_ == source
    assert model.pool_diversity_.best_error > 2
    again = select_members(**model.pool_predictions(X, y), criterion="squared_error")
    assert_array_equal(again.indices, model.selected_indices_)
    assert model.residual_correlations_.shape == (model.n_estimators_,) * 2


def test_fidelity_needs_no_targets():
    parent = ensemble.RandomForestRegressor(40, random_state=0).fit(X, y)
    model = prune(parent, X_new, None, criterion="fidelity")
    assert model.n_estimators_ < 40
    assert r2_score(parent.predict(X_new), model.predict(X_new)) > 0.98


class Unsure(Ridge):
    def predict(self, X):
        return np.full(len(X), np.nan)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: prune([Ridge(), GaussianNB()]), "'gaussiannb_1' is a classifier"),
        (lambda: prune(ensemble.BaggingClassifier()), "use DiversityPruningClassifier"),
        (
            lambda: DiversityPruningClassifier(library()).fit(X, y > 9),
            "'linear' is a regressor",
        ),
        (lambda: prune(None, criterion="brier"), "'brier' is for classification"),
        (lambda: prune(None, criterion="roc_auc"), "'roc_auc' is for classification"),
        (
            lambda: DiversityPruningClassifier(criterion="squared_error").fit(X, y > 9),
            "is for regression",
        ),
        (lambda: prune(None, weights="max_margin"), "needs classes"),
        (lambda: prune(None, search="cluster"), "needs classes"),
        (lambda: prune(None, X, np.c_[y, y]), "one output at a time"),
        (lambda: prune(None, X, np.where(y > 9, y, np.nan)), "y contains NaN"),
        (lambda: prune(None, X, np.where(y > 9, "a", "b")), "needs a number"),
        (lambda: prune([("bad", Unsure())]), "'bad' .* gave NaN"),
        (lambda: prune(ensemble.AdaBoostRegressor()), "weighted median"),
        (lambda: select_members(TRUTH, TABLE), "criterion='squared_error'"),
    ],
)
def test_a_mistake_names_its_cause(call, message):
    with pytest.raises(ValueError, match=message):
        call()


@parametrize_with_checks(
    [DiversityPruningRegressor(ensemble.RandomForestRegressor(4))],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "Forests fail it too."
        for kind in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)
