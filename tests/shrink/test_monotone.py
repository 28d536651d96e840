"""Monotonic constraints hold on all rows, whoever states them."""

import functools

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestRegressor,
)

from skdiversity import DiversityPruningRegressor, ShrunkClassifier, ShrunkRegressor
from skdiversity._shrink import distill

pytestmark = pytest.mark.usefixtures("little_work")
RNG = np.random.default_rng(0)
X, WIDE = RNG.normal(size=(600, 4)), RNG.normal(0, 2, (200, 4))
y = 0.5 * X[:, 0] - X[:, 1] + X[:, 2] * X[:, 3] + RNG.normal(size=600)
SIGNS = [1, -1, 0, 0]


def steps(predict, column, rows=WIDE):
    """Return each change of the prediction while a column goes up."""
    swept = np.tile(rows, (41, 1))
    swept[:, column] = np.repeat(np.linspace(-5, 5, 41), len(rows))
    return np.diff(np.reshape(predict(swept), (41, len(rows), -1))[..., -1], axis=0)


def assert_monotone(predict, rows=WIDE):
    rising, falling = steps(predict, 0, rows), steps(predict, 1, rows)
    assert rising.min() >= 0 >= falling.max()
    assert rising.max() > 0 > falling.min()


def shrunk(parent, kind=ShrunkRegressor, **options):
    return kind(parent, max_nodes=120, random_state=0, **options)


class BlackBox:
    """Shows nothing of its settings, like a model loaded from a file."""

    def __init__(self, predict):
        self.predict = predict


@pytest.fixture(scope="module")
def constrained():
    return HistGradientBoostingRegressor(max_iter=40, monotonic_cst=SIGNS).fit(X, y)


def test_the_parents_directions_are_found_and_other_columns_stay_free(constrained):
    small = shrunk(BlackBox(constrained.predict)).fit(X, y)
    assert_monotone(small.predict)
    assert steps(small.predict, 2).min() < 0 < steps(small.predict, 2).max()
    assert small.score(X, constrained.predict(X)) > 0.9
    free = shrunk(constrained, monotonic_cst=None).fit(X, y)
    assert steps(free.predict, 0).min() < 0


def with_holes(rows):
    return np.where(np.random.default_rng(0).random(rows.shape) < 0.1, np.nan, rows)


@functools.cache
def shrunk_with_holes():
    parent = HistGradientBoostingClassifier(max_iter=30, monotonic_cst=SIGNS)
    return shrunk(parent, ShrunkClassifier).fit(with_holes(X), y > 0)


@pytest.mark.parametrize("export", ["sklearn", "lightgbm", "xgboost", "onnx"])
def test_two_classes_with_missing_values_stay_monotone_in_every_export(export):
    library = pytest.importorskip("onnxruntime" if export == "onnx" else export)
    small, wide = shrunk_with_holes(), with_holes(WIDE)
    shipped = getattr(small, f"to_{export}")()

    def predict(rows):
        if export == "onnx":
            session = library.InferenceSession(shipped.SerializeToString())
            return session.run(["probabilities"], {"X": np.float32(rows)})[0]
        methods = {"sklearn": "predict_proba", "xgboost": "inplace_predict"}
        return getattr(shipped, methods.get(export, "predict"))(rows)

    assert_monotone(small.predict_proba, wide)
    assert_monotone(lambda rows: predict(rows).astype(np.float64), wide)


@pytest.mark.parametrize("form", [dict, pd.Series, lambda signs: SIGNS])
def test_given_constraints_bind_a_parent_that_has_none(form):
    frame = pd.DataFrame(X, columns=list("abcd"))
    parent = HistGradientBoostingRegressor(max_iter=30)
    small = shrunk(parent, monotonic_cst=form({"b": -1, "a": 1})).fit(frame, y)
    assert_monotone(lambda rows: small.predict(pd.DataFrame(rows, columns=[*"abcd"])))


@pytest.mark.parametrize("kind", [ShrunkRegressor, DiversityPruningRegressor])
@pytest.mark.parametrize("largest_grown", [0, 1000])
def test_a_constrained_forest_stays_monotone(kind, largest_grown, monkeypatch):
    monkeypatch.setattr(distill, "LARGEST_GROWN", largest_grown)
    forest = RandomForestRegressor(8, monotonic_cst=SIGNS, random_state=0).fit(X, y)
    assert_monotone(shrunk(forest, kind).fit(X, y).predict)


def test_sparse_rows_are_probed_too(constrained):
    parent = BlackBox(lambda rows: constrained.predict(rows.toarray()))
    assert_monotone(shrunk(parent).fit(sparse.csr_matrix(X * (abs(X) > 0.3))).predict)


def test_a_column_that_the_parent_ignores_stays_ignored(constrained):
    parent = BlackBox(lambda rows: constrained.predict(rows[:, :4]))
    small = shrunk(parent).fit(np.column_stack([X, constrained.predict(X)]))
    assert not steps(small.predict, 4, np.column_stack([WIDE, WIDE[:, 0]])).any()


def test_a_marker_for_missing_values_is_free_of_the_constraint():
    xgboost = pytest.importorskip("xgboost")
    marked, absent = X.copy(), np.arange(600) % 5 == 0
    marked[absent, 0] = -999
    options = {"missing": -999, "monotone_constraints": tuple(SIGNS), "n_jobs": 1}
    parent = xgboost.XGBRegressor(n_estimators=20, **options).fit(
        marked, y + 9 * absent
    )
    small = shrunk(parent).fit(marked)
    assert_monotone(small.predict)
    assert small.score(marked, parent.predict(marked)) > 0.9


@pytest.mark.parametrize(
    ("monotonic_cst", "n_classes", "message"),
    [
        ([1, 0], 2, "each of the 3 columns"),
        ([2, 0, 0], 2, "1, -1"),
        ("increasing", 2, "'auto', None"),
        ({"size": 1}, 2, "names the columns.*size"),
        ({"town": 1}, 2, "town.*no order"),
        ({"a": 1}, 3, "two classes, but there are 3"),
    ],
)
def test_constraints_that_cannot_hold_are_refused(monotonic_cst, n_classes, message):
    frame = pd.DataFrame({"a": range(30), "b": 1, "town": list("xyz") * 10})
    with pytest.raises(ValueError, match=message):
        ShrunkClassifier(monotonic_cst=monotonic_cst).fit(frame, frame.a % n_classes)


def test_a_constrained_parent_of_three_classes_needs_the_users_word():
    lightgbm = pytest.importorskip("lightgbm")
    options = {"monotone_constraints": SIGNS, "n_jobs": 1, "verbose": -1}
    parent = lightgbm.LGBMClassifier(n_estimators=3, **options)
    parent.fit(X, np.digitize(y, [-1, 1]))
    with pytest.raises(ValueError, match="monotonic_cst=None"):
        shrunk(parent, ShrunkClassifier).fit(X)
    small = shrunk(parent, ShrunkClassifier, monotonic_cst=None).fit(X)
    assert small.score(X, parent.predict(X)) > 0.85


def test_a_column_that_varies_only_in_unlabelled_rows_is_not_taken_for_ignored(
    constrained,
):
    few = X[:50] * [0, 1, 1, 1]
    small = shrunk(constrained).fit(few, y[:50], X_unlabeled=X)
    assert_monotone(small.predict)
