"""`memory=` trains a pool once, and never serves a stale one."""

import sys
from types import ModuleType

import numpy as np
import pytest
from helpers import Counted, make_data, prune
from numpy.testing import assert_array_equal
from pools import forest
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import GridSearchCV, KFold
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skdiversity import DiversityPruningClassifier

X, y, X_new, y_new = make_data()


@pytest.fixture
def trainings(tmp_path):
    """Fit with a cache, and tell whether anything was trained."""

    def trains(pool=None, rows=X, labels=y, sample_weight=None, **options):
        pool, options = pool or [Counted()], {"cv": 2} | options
        Counted.fits.clear()
        prune(pool, rows, labels, sample_weight, memory=str(tmp_path), **options)
        return bool(Counted.fits)

    return trains


def test_a_search_trains_each_pool_once(tmp_path):
    model = DiversityPruningClassifier(
        [Counted(), Counted(tol=0.1)], cv=2, memory=str(tmp_path), random_state=0
    )
    Counted.fits.clear()
    GridSearchCV(
        model, {"criterion": ["brier", "double_fault", "log_loss"]}, cv=3, refit=False
    ).fit(X, y)
    assert len(Counted.fits) == 3 * 2 * (2 + 1)


@pytest.mark.parametrize("criterion", ["brier", "double_fault"])
@pytest.mark.parametrize(
    "pool", [forest(random_state=None), [Counted(), forest(n_estimators=2)]]
)
def test_a_cache_changes_no_result(pool, criterion, tmp_path):
    expected = prune(pool, X, y, criterion=criterion)
    for _ in range(2):
        model = prune(pool, X, y, criterion=criterion, memory=str(tmp_path))
        assert model.diversity_ == expected.diversity_
        assert_array_equal(model.predict_proba(X_new), expected.predict_proba(X_new))


def test_what_misses_and_what_hits(trainings):
    assert trainings()
    assert not trainings(rows=np.asfortranarray(X), n_jobs=1, criterion="accuracy")
    assert not trainings([Counted(verbose=0)], n_estimators=1)
    assert trainings(rows=X_new)
    assert trainings(labels=y_new)
    assert trainings(sample_weight=1 + y)
    assert trainings(class_weight={0: 2})
    assert trainings([Counted(tol=0.1)])
    assert trainings(random_state=1)
    assert trainings(cv=0.5)
    assert trainings(cv=KFold(2, shuffle=True))
    assert not trainings(cv=KFold(2, shuffle=True))  # random_state seeds it.
    assert trainings(cv=KFold(2, shuffle=True, random_state=5))


def test_an_unseeded_pool_is_not_replayed(trainings):
    for _ in range(2):
        with pytest.warns(UserWarning, match="replay its first draw"):
            assert trainings(random_state=None)
    assert trainings([Counted(random_state=0)], random_state=None)
    assert not trainings([Counted(random_state=0)], random_state=None)


def test_differently_fitted_parts_hash_apart(trainings):
    for rows in (X, X_new):
        assert trainings(
            [make_pipeline(FrozenEstimator(StandardScaler().fit(rows)), Counted())]
        )


def test_edited_code_and_new_versions_miss(trainings, monkeypatch):
    module = ModuleType("users_code")
    monkeypatch.setitem(sys.modules, "users_code", module)

    def pool(factor=2, body="X * FACTOR"):
        source = f"FACTOR = {factor}\ndef helper(X): return {body}\n"
        source += "def scale(X): return helper(X)"
        exec(source, vars(module))
        return [make_pipeline(FunctionTransformer(module.scale), Counted())]

    assert trainings(pool())
    assert not trainings(pool())
    assert trainings(pool(factor=3))
    assert trainings(pool(body="X / FACTOR"))
    monkeypatch.setattr(
        Counted,
        "predict_proba",
        lambda self, X: np.full((len(X), 3), 1 / 3),
        raising=False,
    )
    assert trainings(pool())


def test_another_packages_version_is_in_the_key(trainings, monkeypatch):
    xgboost = pytest.importorskip("xgboost")
    pool = [Counted(), xgboost.XGBClassifier(n_estimators=2, n_jobs=1)]
    assert trainings(pool)
    assert not trainings(pool)
    monkeypatch.setattr(xgboost, "__version__", "99")
    assert trainings(pool)


def test_a_lambda_bypasses_the_cache(trainings):
    with pytest.warns(UserWarning, match="Replace lambdas"):
        assert trainings([make_pipeline(FunctionTransformer(lambda X: X), Counted())])


def test_warnings_are_repeated_when_the_cache_serves(trainings):
    for is_first in True, False:
        with pytest.warns(UserWarning, match="counted_1"):
            assert trainings([Counted(), Counted(tol=-1)], on_error="skip") == is_first
