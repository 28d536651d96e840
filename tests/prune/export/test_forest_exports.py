"""The exports of the pruning estimators' trees."""

import json
import pickle
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from helpers import WORDS, make_data, prune
from numpy.testing import assert_allclose
from releases import stored_by
from scipy import sparse
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.ensemble import (
    BaggingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import (
    MaxAbsScaler,
    MinMaxScaler,
    RobustScaler,
    StandardScaler,
)
from small_models import assert_same_outputs, outputs_of_file, run_onnx, saved

from skdiversity import DiversityPruningClassifier, DiversityPruningRegressor
from skdiversity._core.predictions.rules import LinkedMean
from skdiversity._prune.export_trees import needs_float64
from skdiversity._trees.export.native import FORMATS

pytestmark = pytest.mark.usefixtures("little_work")

X, y, X_new, _ = make_data(100)
X_new[::3, ::2] = np.nan
TARGET = X[:, 0] - X[:, 3]
CLASSIFIERS = RandomForestClassifier(20, random_state=0)
REGRESSORS = RandomForestRegressor(20, random_state=0)


def regressor(pool, rows=X, **options):
    return DiversityPruningRegressor(pool, random_state=0, **options).fit(rows, TARGET)


def assert_all_files_agree(model, rows, folder, sparse=None):
    expected = getattr(model, "predict_proba", model.predict)(rows)
    for format in FORMATS:
        path = saved(model, format, folder, sparse)
        outputs = outputs_of_file(path, format, rows)
        assert_same_outputs(outputs, expected)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_shrunk_classifier(n_classes, tmp_path):
    model = prune(CLASSIFIERS, X, WORDS[y % n_classes], max_nodes=24)
    assert_all_files_agree(model, X_new, tmp_path)
    assert (run_onnx(model.to_onnx(), X_new)[0] == model.predict(X_new)).all()


def test_a_clone_of_a_shrunk_export_can_be_fitted():
    plain = prune(CLASSIFIERS, X, y, max_nodes=20).to_sklearn()
    assert clone(plain).fit(X, y).score(X, y) > 0.5


@pytest.mark.parametrize("link", ["log", "logit"])
def test_a_shrunk_regressor_under_a_link(link, tmp_path):
    model = regressor(REGRESSORS, max_nodes=24)
    model._ensemble = replace(model._ensemble, rule=LinkedMean(link))
    stored = pickle.dumps(model.to_sklearn())
    assert b"skdiversity" not in stored
    assert_allclose(pickle.loads(stored).predict(X_new), model.predict(X_new), 1e-12)
    assert_all_files_agree(model, X_new, tmp_path)


def test_whole_regression_trees_with_weights_and_column_subsets(tmp_path):
    pool = BaggingRegressor(n_estimators=20, max_features=0.6, random_state=0)
    model = regressor(pool, n_estimators=9, replace=True)
    assert np.ptp(model.estimator_weights_) > 0
    assert_all_files_agree(model, np.nan_to_num(X_new), tmp_path)


@pytest.mark.parametrize("kind", ["classifier", "regressor"])
def test_a_shrunk_model_of_the_second_release(kind, tmp_path):
    stored, answers = stored_by(2)
    model = stored["models"][f"{kind}, shrunk"]
    assert_all_files_agree(model, answers["new"][0], tmp_path, sparse=False)


@pytest.mark.parametrize("n_classes", [2, 3])
@pytest.mark.parametrize("options", [{}, {"voting": "hard"}, {"weights": "accuracy"}])
def test_a_vote_of_whole_trees_in_onnx(n_classes, options, tmp_path):
    pool = clone(CLASSIFIERS).set_params(max_depth=None if not options else 4)
    frame, labels = pd.DataFrame(X, columns=list("abcdefgh")), WORDS[y % n_classes]
    model = prune(pool, frame, labels, n_estimators=6, **options)
    new = pd.DataFrame(X_new, columns=frame.columns)
    outputs = outputs_of_file(saved(model, "onnx", tmp_path), "onnx", new)
    assert_same_outputs(outputs, model.predict_proba(new))
    assert (run_onnx(proto := model.to_onnx(), new)[0] == model.predict(new)).all()
    assert json.loads(proto.metadata_props[0].value) == list("abcdefgh")


STEPS = {
    "standard": [StandardScaler()],
    "several": [SimpleImputer(), RobustScaler(), SelectKBest(f_regression, k=5)],
    "clipped": [MinMaxScaler(clip=True), "passthrough", MaxAbsScaler()],
    "by column": [
        make_column_transformer(
            (make_pipeline(SimpleImputer(), StandardScaler()), ["d", "a"]),
            (MinMaxScaler(), slice("f", "g")),
            ("drop", [1]),
            remainder="passthrough",
        )
    ],
}


@pytest.mark.parametrize("dtype", [np.float64, np.float32])
@pytest.mark.parametrize("steps", STEPS)
def test_steps_are_folded_into_the_splits(steps, dtype, tmp_path):
    # Many of these rounded values lie exactly between two that a tree saw.
    rows, new = (
        pd.DataFrame((5 + own).round(1).astype(dtype), columns=list("abcdefgh"))
        for own in (X, X_new)
    )
    model = regressor(make_pipeline(*STEPS[steps], REGRESSORS), rows, n_estimators=4)
    assert_all_files_agree(pickle.loads(pickle.dumps(model)), new, tmp_path)


@pytest.mark.parametrize(("start", "step"), [(20240131, 1), (0, np.pi / 100)])
def test_a_scaled_column_that_float32_would_misread(start, step, tmp_path):
    rows = np.column_stack([start + step * (20 * TARGET).round(), X[:, 1]])
    model = regressor(make_pipeline(StandardScaler(), REGRESSORS), rows, n_estimators=3)
    model = pickle.loads(pickle.dumps(model))
    for format in "lightgbm", "onnx":
        outputs = outputs_of_file(saved(model, format, tmp_path), format, rows)
        assert_same_outputs(outputs, model.predict(rows))
    with pytest.raises(ValueError, match=r"merges values of \['Column_0'\]"):
        saved(model, "xgboost", tmp_path)


def test_a_few_evenly_spaced_long_values_among_many_short_ones_need_float64():
    values = np.random.default_rng(0).normal(size=5000)
    assert not needs_float64(values)
    assert not needs_float64(values.round(3))
    assert not needs_float64(np.arange(99) * 0.1)
    assert needs_float64(np.append(values.round(3), 9 + np.arange(3) / 7))
    assert needs_float64(np.append(values.round(3), [1 / 3, 1 / 3]))
    assert needs_float64(values + 1e6)


def test_categories_that_the_trees_read_as_numbers_are_refused():
    frame = pd.DataFrame({"size": pd.Categorical(np.where(TARGET > 0, 50, 10))})
    model = pickle.loads(pickle.dumps(regressor(REGRESSORS, frame, n_estimators=2)))
    with pytest.raises(ValueError, match=r"categories of \['size'\] as numbers"):
        model.to_xgboost()


@pytest.mark.parametrize("format", [*FORMATS, "sklearn"])
def test_an_early_exit_is_refused(format):
    model = prune(CLASSIFIERS, X, y > 0, n_estimators=1.0, early_exit=0.2)
    with pytest.raises(ValueError, match="stop a vote early"):
        getattr(model, f"to_{format}")()


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_exports_read_the_columns_in_the_order_of_fit(library, tmp_path):
    frame = pytest.importorskip(library).DataFrame(
        dict(zip("abcdefgh", X.T, strict=True))
    )
    pool = make_pipeline(StandardScaler(), clone(REGRESSORS)).fit(
        frame[:50], TARGET[:50]
    )
    rows = frame[list("hgfedcba")][50:]
    model = DiversityPruningRegressor(pool, n_estimators=4).fit(rows, TARGET[50:])
    for format in FORMATS:
        outputs = outputs_of_file(
            saved(model, format, tmp_path), format, rows.to_numpy()
        )
        assert_same_outputs(outputs, model.predict(rows))
    for own in model, pickle.loads(pickle.dumps(model)):
        stored = pickle.dumps(own.to_sklearn())
        assert b"skdiversity" not in stored
        assert_allclose(pickle.loads(stored).predict(rows), model.predict(rows))


def test_the_members_decision_threshold_is_kept():
    pool = [
        FixedThresholdClassifier(member, threshold=0.1)
        for member in (GaussianNB(), LogisticRegression())
    ]
    model, rows = prune(pool, X, y == 1, n_estimators=2), np.nan_to_num(X_new)
    assert (model.predict(rows) != model.predict_proba(rows).argmax(axis=1)).any()
    assert (model.to_sklearn().predict(rows) == model.predict(rows)).all()


def test_a_bare_booster_among_the_members_is_named():
    lightgbm = pytest.importorskip("lightgbm")
    booster = lightgbm.train({"verbose": -1}, lightgbm.Dataset(X + 1, TARGET), 2)
    with pytest.raises(ValueError, match="would misread member 'bare'"):
        regressor([("bare", booster)], n_estimators=1).to_sklearn()


@pytest.mark.parametrize("format", [*FORMATS, "sklearn"])
def test_monotone_trees_stay_monotone(format, tmp_path):
    pool = clone(REGRESSORS).set_params(monotonic_cst=[1] + 7 * [0])
    model = regressor(make_pipeline(StandardScaler(), pool), n_estimators=9)
    rows = X[:20].repeat(50, axis=0)
    rows[:, 0] = np.tile(np.linspace(-4, 4, 50), 20)
    if format == "sklearn":
        outputs = model.to_sklearn().predict(rows)
    else:
        outputs = outputs_of_file(saved(model, format, tmp_path), format, rows)
    steps = np.diff(outputs.reshape(20, 50))
    assert steps.min() == 0 < steps.max()


def test_other_steps_are_refused_by_name():
    model = regressor(make_pipeline(PCA(3), REGRESSORS), n_estimators=3)
    with pytest.raises(ValueError, match="their PCA cannot become part of them"):
        model.to_onnx()


def test_other_models_are_refused_with_the_reason():
    with pytest.raises(NotFittedError):
        DiversityPruningClassifier().to_onnx()
    with pytest.raises(ValueError, match=r"take a vote.*max_nodes"):
        prune(CLASSIFIERS, X, y, n_estimators=3).to_lightgbm()
    with pytest.raises(ValueError, match="'ridge_0' is a Ridge"):
        regressor([Ridge()], n_estimators=1, cv=2).to_xgboost()


@pytest.mark.filterwarnings("ignore:The members could not be checked")
def test_sparse_rows_with_wide_indices_are_no_obstacle():
    rows = sparse.csr_array(X)
    rows.indices, rows.indptr = rows.indices.astype(np.int64), rows.indptr.astype(int)
    model = regressor(clone(REGRESSORS).fit(X + 1, TARGET), rows, n_estimators=3)
    assert_allclose(model.to_sklearn().predict(X), model.predict(X))


def test_a_voting_export_knows_its_columns():
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    model = regressor([Ridge(), KNeighborsRegressor()], frame, n_estimators=2, cv=2)
    assert list(model.to_sklearn().feature_names_in_) == list("abcdefgh")


@pytest.mark.parametrize("size", [{"n_estimators": 3}, {"max_nodes": 24}])
def test_xgboost_reads_the_sparse_rows_that_trees_were_pruned_on(size):
    pytest.importorskip("xgboost")
    rows = sparse.csr_matrix(X * (np.abs(X) > 0.5))
    model = pickle.loads(pickle.dumps(regressor(REGRESSORS, rows, **size)))
    for given in rows, rows.toarray():
        outputs = model.to_xgboost().inplace_predict(given)
        assert_allclose(outputs, model.predict(given), atol=1e-5)


def test_xgboost_asks_if_a_pickle_does_not_say_whether_rows_were_sparse():
    pytest.importorskip("xgboost")
    model = regressor(REGRESSORS, n_estimators=3)
    model._had_sparse_rows = None
    with pytest.raises(ValueError, match="sparse=True"):
        model.to_xgboost()
    rows = sparse.csr_matrix(X * (np.abs(X) > 0.5))
    outputs = model.to_xgboost(sparse=True).inplace_predict(rows)
    assert_allclose(outputs, model.predict(rows), atol=1e-5)
