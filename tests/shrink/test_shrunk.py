"""``ShrunkClassifier`` and ``ShrunkRegressor``: their contract, inputs and budgets."""

import copy
import pickle

import joblib
import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import config_context
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from sklearn.exceptions import NotFittedError
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from skdiversity import ShrunkClassifier, ShrunkRegressor, Tolerance

ROWS, CODES = make_classification(
    2400, 6, n_informative=4, n_classes=3, class_sep=2, random_state=0
)
LABELS = np.array(["ant", "bee", "cat"])[CODES]
X, y, X_new, y_new = ROWS[:600], LABELS[:600], ROWS[600:], LABELS[600:]
pytestmark = pytest.mark.usefixtures("little_work")


@pytest.fixture(scope="module")
def parent():
    return HistGradientBoostingClassifier(max_iter=30).fit(X, y)


def shrunk(parent, max_nodes=60, **options):
    return ShrunkClassifier(parent, max_nodes=max_nodes, random_state=0, **options)


@parametrize_with_checks(
    [
        ShrunkClassifier(DecisionTreeClassifier(max_depth=4), max_nodes=15),
        ShrunkRegressor(Ridge(), max_nodes=15),
    ],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{form}_data": "Made-up rows are random."
        for form in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check, monkeypatch):
    monkeypatch.setattr("skdiversity._shrink.transfer_set.FEWEST_MADE_UP", 0)
    monkeypatch.setattr("skdiversity._shrink.distill.MOST_CYCLES", 0)
    check(estimator)


def test_it_stands_in_for_its_parent_and_leaves_it_alone(parent, capsys):
    before = joblib.hash((parent, X))
    model = shrunk(parent, 1 / 30).fit(X, y)
    assert joblib.hash((parent, X)) == before
    assert not capsys.readouterr().err
    n_nodes = sum(len(tree.nodes) for own in parent._predictors for tree in own)
    assert 0.9 * n_nodes / 30 < model.n_nodes_ <= n_nodes / 30
    assert model.score(X_new, y_new) > parent.score(X_new, y_new) - 0.02
    assert model.feature_importances_.sum() == pytest.approx(1)
    again = shrunk(parent, 1 / 30, verbose=1).fit(X, y)
    assert "fitting" in capsys.readouterr().err
    assert_array_equal(again.predict_proba(X_new), model.predict_proba(X_new))
    assert_array_equal(model.to_sklearn().predict(X_new), model.predict(X_new))


def test_a_search_keeps_a_fitted_parent_and_tunes_an_unfitted_one(parent):
    search = GridSearchCV(shrunk(parent), {"max_nodes": [5, 40]}, cv=2).fit(X, y)
    assert search.best_params_ == {"max_nodes": 40}
    assert search.best_estimator_.estimator is parent
    with pytest.raises(ValueError, match="the estimator is fitted"):
        shrunk(parent).set_params(estimator__max_iter=3)
    tree, grid = DecisionTreeClassifier(), {"estimator__max_depth": [1, 5]}
    assert GridSearchCV(shrunk(tree), grid, cv=2).fit(X, y).best_index_ == 1
    assert not hasattr(tree, "tree_")


@pytest.mark.parametrize("wrap", [lambda model: model, FrozenEstimator])
def test_a_pickle_holds_plain_values_and_no_parent(parent, wrap):
    model = shrunk(wrap(parent)).fit(X, y)
    stored = pickle.dumps(model)
    assert len(stored) < 9000
    assert b"TreeSum" not in stored
    opened = pickle.loads(stored)
    assert_array_equal(opened.predict_proba(X_new), model.predict_proba(X_new))
    assert opened.has_seen(X)
    assert not opened.has_seen(X_new)
    assert copy.deepcopy(model).estimator.score(X, y) > 0.9
    assert pickle.loads(pickle.dumps(clone(model))).estimator.score(X, y) > 0.9
    with pytest.raises(ValueError, match="saved without its fitted parent"):
        opened.fit(X, y)
    with pytest.raises(ValueError, match="format 99"):
        opened.__setstate__(model.__getstate__() | {"_skdiversity_format": 99})


def test_unlabelled_rows_teach_what_the_labelled_ones_lack(parent):
    few = np.flatnonzero(y != "cat")[:40]
    alone = shrunk(parent).fit(X[few], y[few])
    helped = shrunk(parent).fit(X[few], y[few], X_unlabeled=X)
    unlabelled = shrunk(parent).fit(X)
    scores = [model.score(X_new, y_new) for model in (alone, helped, unlabelled)]
    assert scores[0] + 0.05 < min(scores[1:])


class Strict:
    """Answers by a rule, and only for frames with the types that it was made for."""

    def __init__(self, like):
        self.like = like

    def predict(self, X):
        assert type(X) is type(self.like)
        assert list(X.dtypes) == list(self.like.dtypes)
        town, rooms = X["town"].to_list(), X["rooms"].to_list()
        is_blank = pd.isna(X["area"].to_list())
        return 5.0 * pd.Series(town).isin(["b", "d"]).to_numpy() + rooms - 3 * is_blank


def frame_of(library, n_rows=300):
    rng = np.random.default_rng(0)
    columns = {
        "town": rng.choice(["a", "b", "c", "d", None], n_rows).tolist(),
        "rooms": rng.integers(3, size=n_rows).astype(np.int8),
        "area": rng.choice([1.5, 2.5, 9.0, None], n_rows).tolist(),
        "note": rng.choice(["new", "old"], n_rows).tolist(),
        "sold": rng.random(n_rows) < 0.5,
    }
    if library == "polars":
        polars = pytest.importorskip("polars")
        return polars.DataFrame(columns).cast({"town": polars.Enum(list("dcbaz"))})
    kinds = {"town": pd.CategoricalDtype(list("dcbaz")), "area": "Float32"}
    return pd.DataFrame(columns, index=np.arange(n_rows) // 2).astype(kinds)


@pytest.mark.parametrize("library", ["pandas", "polars"])
def test_made_up_rows_have_the_types_of_the_real_ones(library):
    frame = frame_of(library)
    parent = Strict(frame)
    model = ShrunkRegressor(parent, max_nodes=21, random_state=0).fit(frame)
    assert_allclose(model.predict(frame), parent.predict(frame), atol=0.15)

    later = frame_of("pandas", 4).assign(rooms=0, area=1.5, town=["b", "z", "?", None])
    assert_allclose(model.predict(later), [5, 0, 0, 0], atol=0.15)
    with pytest.raises(ValueError, match=r"same order|order them as in fit"):
        model.predict(later.iloc[:, ::-1])


def test_column_names_are_checked():
    check_dataframe_column_names_consistency("Shrunk", shrunk(LogisticRegression(), 5))


def test_the_default_parent_reads_any_table():
    frame = frame_of("pandas")
    labels = frame["town"].isin(["b", "d"])
    with config_context(enable_metadata_routing=True):
        model = shrunk(None, 9).fit(frame, labels, np.ones(len(frame)))
    assert model.score(frame, labels) == 1


def test_free_text_gets_a_pipeline_that_works():
    rng = np.random.default_rng(0)
    words = rng.choice([f"word{at}" for at in range(30)], (300, 5))
    texts, labels = list(map(" ".join, words)), (words == "word7").any(axis=1)
    pipeline = make_pipeline(CountVectorizer(), MultinomialNB()).fit(texts, labels)
    with pytest.raises(ValueError, match=r"FrozenEstimator\(pipeline\[:-1\]\)"):
        shrunk(pipeline).fit(texts, labels)
    small = make_pipeline(FrozenEstimator(pipeline[:-1]), shrunk(pipeline[-1], 9))
    assert small.fit(texts, labels).score(texts, labels) > 0.98
    counts = pipeline[0].transform(texts)
    assert sparse.issparse(counts)
    assert_array_equal(*map(small[-1].predict_proba, (counts, counts.toarray())))


@pytest.mark.parametrize(
    ("format", "library", "limit"),
    [
        ("onnx", "onnx", 2500),
        ("lightgbm", "lightgbm", 6000),
        ("xgboost", "xgboost", 15_000),
    ],
)
def test_the_saved_file_fits_and_fills_its_budget(
    parent, format, library, limit, tmp_path
):
    pytest.importorskip("onnxruntime" if library == "onnx" else library)
    model = shrunk(parent, None, max_bytes={format: limit}).fit(X, y)
    export, path = getattr(model, f"to_{format}")(), tmp_path / "model.ubj"
    if format == "onnx":
        path.write_bytes(export.SerializeToString())
    else:
        export.save_model(path)
    assert 0.85 * limit <= path.stat().st_size <= limit
    assert shrunk(parent, 20, max_bytes={format: limit}).fit(X, y).n_nodes_ <= 20
    with pytest.raises(ValueError, match="smallest model takes"):
        shrunk(parent, None, max_bytes={format: 100}).fit(X, y)


def test_all_tolerances_hold_on_the_rows_that_judge(parent):
    asked = [Tolerance(0.1), Tolerance(0.01, "roc_auc_ovr")]
    model = shrunk(parent, asked).fit(X, y, X_check=X_new, y_check=y_new)
    for result, tolerance in zip(
        pickle.loads(pickle.dumps(model)).tolerance_, asked, strict=True
    ):
        assert result.size == model.n_nodes_ < 100
        assert result.estimate < result.bound <= tolerance.loss
    lost = parent.score(X_new, y_new) - model.score(X_new, y_new)
    assert model.tolerance_[0].estimate == pytest.approx(lost)


def test_a_tolerance_finds_unseen_rows_or_says_why_not():
    forest, loose = RandomForestClassifier(10, random_state=0), Tolerance(0.1)
    assert shrunk(forest, loose).fit(X, y).tolerance_.n_rows == pytest.approx(
        150, abs=2
    )
    forest.fit(X, y)
    assert shrunk(forest, loose).fit(X_new[:400]).tolerance_.n_rows == 200
    with pytest.raises(ValueError, match="trained on"):
        shrunk(forest, loose).fit(X, y)
    with pytest.raises(ValueError, match="trained on X_check"):
        shrunk(forest, loose).fit(X_new[:200], y_new[:200], X_check=X, y_check=y)
    alone, beside = (
        shrunk(forest, loose).fit(X[:99], X_unlabeled=rows, X_check=X_new[:400])
        for rows in (None, X_new[:400])
    )
    assert_array_equal(alone.predict_proba(X), beside.predict_proba(X))
    with pytest.raises(ValueError, match="No size is shown"):
        shrunk(forest, Tolerance(1e-4)).fit(X_new[:200], y_new[:200])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"max_nodes": 4}, ValueError, "Raise max_nodes to 5"),
        ({"max_nodes": 10**6}, ValueError, "at most 100,000"),
        ({"max_nodes": 1.5}, ValueError, "max_nodes must be"),
        ({"max_nodes": 0.1}, ValueError, "cannot be counted"),
        ({"max_bytes": 9000}, ValueError, "for a format"),
        ({"max_bytes": {"pickle": 9000}}, ValueError, "Unknown format"),
        ({"prefit": True}, NotFittedError, "FrozenEstimator"),
        ({"estimator": Ridge()}, ValueError, "Use ShrunkRegressor"),
        ({"estimator": [Ridge()]}, TypeError, "one model"),
    ],
)
def test_bad_parameters_are_named(options, error, message):
    model = ShrunkClassifier(**{"estimator": LogisticRegression()} | options)
    with pytest.raises(error, match=message):
        model.fit(X, y)
    with pytest.raises(NotFittedError):
        model.predict(X)


def test_bad_rows_are_named(parent):
    with pytest.raises(ValueError, match="dog"):
        shrunk(parent).fit(X, np.where(y == "cat", "dog", y))
    with pytest.raises(ValueError, match="has 5 features"):
        shrunk(parent).fit(X, y, X_unlabeled=X[:, :5])
    with pytest.raises(ValueError, match="600 classes"):
        shrunk(None).fit(X, np.arange(600))
    with pytest.raises(ValueError, match="200,000 columns"):
        shrunk(None).fit(sparse.eye(600, 200_000), y)


@pytest.mark.parametrize("form", [np.asarray, pd.DataFrame])
def test_integers_that_the_parent_reads_as_categories_stay_categories(form):
    rng = np.random.default_rng(0)
    shops = rng.integers(40, size=(800, 1))
    sales = rng.choice([-1.0, 1.0], 40)[shops[:, 0]]
    parent = HistGradientBoostingRegressor(
        max_iter=10, learning_rate=1, categorical_features=[0]
    ).fit(form(shops), sales)
    small = ShrunkRegressor(parent, max_nodes=3, random_state=0).fit(form(shops))
    assert small.score(form(shops), sales) > 0.99
