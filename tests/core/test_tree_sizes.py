"""Nodes are counted in every library's trees, and through wrappers."""

import numpy as np
import pytest
from sklearn import ensemble
from sklearn.calibration import CalibratedClassifierCV
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, TunedThresholdClassifierCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdiversity import DiversityPruningClassifier
from skdiversity._core.models.trees import count_tree_nodes

X = np.random.default_rng(0).normal(size=(200, 2))
y = (X.sum(axis=1) > 0).astype(int)
STUMPS = ensemble.GradientBoostingClassifier(n_estimators=4, max_depth=1)
FOREST = ensemble.RandomForestClassifier(5, max_depth=1)


@pytest.mark.parametrize(
    ("model", "stumps"),
    [
        (STUMPS, 4),
        (ensemble.HistGradientBoostingClassifier(max_iter=6, max_depth=1), 6),
        (make_pipeline(StandardScaler(), GridSearchCV(FOREST, {}, cv=2)), 5),
        (CalibratedClassifierCV(STUMPS, cv=3), 12),
        (TunedThresholdClassifierCV(STUMPS, cv=2), 4),
        (ensemble.StackingClassifier([("a", STUMPS), ("b", FOREST)], cv=2), 9),
        (DiversityPruningClassifier(FOREST, n_estimators=2), 2),
        (ensemble.VotingClassifier([("a", STUMPS), ("b", LogisticRegression())]), None),
    ],
)
def test_stumps_have_three_nodes_each(model, stumps):
    assert count_tree_nodes(model.fit(X, y)) == (stumps and 3 * stumps)


@pytest.mark.parametrize(
    ("library", "name", "options"),
    [
        ("lightgbm", "LGBMClassifier", {"verbose": -1, "n_jobs": 1}),
        ("xgboost", "XGBClassifier", {}),
        (
            "catboost",
            "CatBoostClassifier",
            {"verbose": 0, "allow_writing_files": False},
        ),
    ],
)
def test_boosting_libraries(library, name, options):
    kind = getattr(pytest.importorskip(library), name)
    assert (
        count_tree_nodes(kind(n_estimators=7, max_depth=1, **options).fit(X, y)) == 21
    )


def test_rounds_after_the_best_are_not_counted():
    kind = pytest.importorskip("xgboost").XGBClassifier
    model = kind(max_depth=1, early_stopping_rounds=5)
    model.fit(X, y, eval_set=[(X, 1 - y)], verbose=False)
    assert count_tree_nodes(model) == 3
    assert count_tree_nodes(model.get_booster()) == 18
