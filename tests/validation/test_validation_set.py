"""A tolerance holds against the user's own model, on rows that no model saw."""

import numpy as np
import pytest
from sklearn import config_context
from sklearn.compose import make_column_transformer
from sklearn.datasets import make_classification, make_friedman1
from sklearn.decomposition import PCA
from sklearn.dummy import DummyRegressor
from sklearn.ensemble import RandomForestClassifier, StackingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import TimeSeriesSplit
from sklearn.pipeline import Pipeline, make_pipeline

from skdiversity import (
    DiversityPruningClassifier,
    DiversityPruningRegressor,
    ShrunkClassifier,
    Tolerance,
)
from skdiversity._core.models.inputs import Dataset
from skdiversity._core.predictions.tasks import CLASSIFICATION
from skdiversity._validation.tolerance import Tolerances
from skdiversity._validation.validation_set import split_validation

X, y = make_classification(900, n_features=6, n_informative=4, random_state=0)
FOREST, LOOSE = RandomForestClassifier(5, random_state=0), Tolerance(0.1)
MODELS = [
    DiversityPruningClassifier(FOREST, n_estimators=LOOSE),
    ShrunkClassifier(FOREST, max_nodes=LOOSE),
]


@pytest.mark.parametrize("model", MODELS)
@pytest.mark.parametrize(
    ("rows", "shift", "message"),
    [
        (np.arange(350, 900), 0, "repeats rows of X"),
        (np.arange(400, 900), 50, "does not hold on X_check"),
        (400 + np.flatnonzero(y[400:]), 0, r"no row of the classes \[0\]"),
    ],
)
def test_check_rows_that_would_flatter_are_refused(model, rows, shift, message):
    with pytest.raises(ValueError, match=message):
        model.fit(X[:400], y[:400], X_check=X[rows] + shift, y_check=y[rows])


@pytest.mark.parametrize("model", MODELS)
def test_check_rows_that_skip_a_pipelines_steps_are_refused(model):
    pipeline = Pipeline([("rotate", PCA()), ("m", model)])
    with pytest.raises(ValueError, match="transform_input"):
        pipeline.fit(X[:400], y[:400], m__X_check=X[400:], m__y_check=y[400:])


def test_labels_of_another_type_are_named_as_the_cause():
    with pytest.raises(ValueError, match="y_check has the labels"):
        MODELS[0].fit(X[:400], y[:400], X_check=X[400:], y_check=y[400:].astype(str))


def test_a_pipeline_may_transform_the_check_rows():
    with config_context(enable_metadata_routing=True):
        model = DiversityPruningClassifier(FOREST, n_estimators=LOOSE)
        model.set_fit_request(X_check=True, y_check=True)
        pipeline = make_pipeline(PCA(), model, transform_input=["X_check"])
        pipeline.fit(X[:400], y[:400], X_check=X[400:], y_check=y[400:])
    found = model.tolerance_
    score = pipeline.score(X[400:], y[400:])
    assert score == pytest.approx(found.pool_score - found.estimate)


def test_unlabeled_rows_lose_those_that_were_set_aside():
    data, tolerances = Dataset(CLASSIFICATION, X, y), Tolerances.given_as("", LOOSE)
    train, validation = split_validation(
        data, tolerances, None, None, fitted=None, seed=0
    )
    np.testing.assert_array_equal(validation.other_rows(X), train.X)
    assert validation.other_rows(validation.data.X) is None


def test_a_stack_is_judged_by_its_own_answers():
    rows, target = make_friedman1(2000, random_state=0)
    halves = [
        (name, make_pipeline(make_column_transformer(("passthrough", at)), Ridge()))
        for name, at in [("left", [0, 1, 2]), ("right", [3, 4])]
    ]
    check = {"X_check": rows[800:], "y_check": target[800:]}

    def prune(stack):
        model = DiversityPruningRegressor(stack, n_estimators=Tolerance(0.02))
        return model.fit(rows[400:800], target[400:800], **check)

    with pytest.raises(ValueError, match="Fit the stack first"):
        prune(StackingRegressor(halves))
    # This stack adds its members up, which no mean of them does.
    with pytest.raises(ValueError, match=r"2 members, lost 0\.\d+ on 1,200 rows"):
        prune(StackingRegressor(halves, cv=2).fit(rows[:400], target[:400]))

    members = [*halves, ("all", Ridge()), ("constant", DummyRegressor())]
    stack = StackingRegressor(members, cv=2).fit(rows[:400], target[:400])
    model = prune(stack)
    assert model.selected_names_ == ["all"]
    assert model.tolerance_.pool_score == pytest.approx(stack.score(*check.values()))


def test_a_class_without_weight_is_not_set_aside_whole():
    late = np.append(y[:-20], [2] * 20)
    model = DiversityPruningClassifier(FOREST, n_estimators=LOOSE, cv=TimeSeriesSplit())
    with pytest.raises(ValueError, match=r"set aside every row of the classes \[2\]"):
        model.fit(X, late, sample_weight=1.0 * (late < 2))
