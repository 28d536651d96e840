"""Exports of regressors, shrunk trees, tied votes and awkward members."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import WORDS, Threshold, make_data, prune
from numpy.testing import assert_allclose, assert_array_equal
from pools import SMALL, forest
from scipy import sparse
from sklearn import config_context
from sklearn import ensemble as ens
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skdiversity import DiversityPruningRegressor, make_pool

X, y, X_new, y_new = make_data()
FRAME, FRAME_NEW = (pd.DataFrame(rows, columns=list("abcdefgh")) for rows in (X, X_new))
TARGET = X[:, 0] * X[:, 1] + y
pytestmark = [
    pytest.mark.filterwarnings("error:.*feature names"),
    pytest.mark.usefixtures("little_work"),
]


class ColumnRidge(Ridge):
    def predict(self, X):
        return super().predict(X)[:, None].astype(np.float32)


class ColumnBayes(GaussianNB):
    def predict(self, X):
        return super().predict(X)[:, None]


class Unsorted(GaussianNB):
    """Lists its classes, and their probabilities, in reverse."""

    def fit(self, X, y):
        super().fit(X, y)
        for name in "classes_", "theta_", "var_", "class_prior_":
            setattr(self, name, getattr(self, name)[::-1])
        return self


class Restless(GaussianNB):
    """Answers differently at every call."""

    random = np.random.default_rng(0)

    def predict_proba(self, X):
        return Restless.random.dirichlet(np.ones(3), len(X))


def blend(pool, rows=X, **options):
    options = {"n_estimators": 1.0, "random_state": 0} | options
    return DiversityPruningRegressor(pool, **options).fit(rows, TARGET)


def reloaded(model):
    return pickle.loads(pickle.dumps(model))


def assert_same_vote(plain, model, rows):
    assert_array_equal(plain.predict(rows), model.predict(rows))
    if model.voting_ != "hard":
        assert_allclose(
            plain.predict_proba(rows), model.predict_proba(rows), rtol=1e-11, atol=1e-12
        )


def in_onnx(plain, rows):
    skl2onnx, runtime = map(pytest.importorskip, ["skl2onnx", "onnxruntime"])
    options = {"zipmap": False} if hasattr(plain, "classes_") else None
    graph = skl2onnx.to_onnx(plain, rows[:1], options=options)
    return runtime.InferenceSession(graph.SerializeToString()).run(None, {"X": rows})


TREE = DecisionTreeRegressor(max_depth=3, random_state=0)
REGRESSORS = {
    "forest": (ens.RandomForestRegressor(**SMALL), ens.RandomForestRegressor),
    "extra trees": (ens.ExtraTreesRegressor(**SMALL), ens.ExtraTreesRegressor),
    "bagging": (ens.BaggingRegressor(max_features=3, **SMALL), ens.BaggingRegressor),
    "bagged columns": (ens.BaggingRegressor(ColumnRidge(), **SMALL), None),
    "pipeline": (
        make_pipeline(StandardScaler(), ens.RandomForestRegressor(**SMALL)),
        ens.RandomForestRegressor,
    ),
    "list": ([Ridge(), ColumnRidge(), TREE], ens.VotingRegressor),
}


@pytest.mark.parametrize("weights", ["auto", "least_squares"])
@pytest.mark.parametrize("kind", REGRESSORS)
def test_a_regressor_exports_exactly_and_serves_as_a_pool(kind, weights):
    pool, expected = REGRESSORS[kind]
    model = blend(pool, FRAME, weights=weights, cv=0.5)
    for plain in model.to_sklearn(), reloaded(model).to_sklearn():
        assert_allclose(plain.predict(FRAME_NEW), model.predict(FRAME_NEW), atol=1e-12)
    if expected and weights == "auto":
        assert type(plain[-1] if kind == "pipeline" else plain) is expected
    again = blend(plain, FRAME, cv="train")
    assert_allclose(again.predict(FRAME_NEW), model.predict(FRAME_NEW), atol=1e-9)


@pytest.mark.parametrize(
    ("form", "n_classes"), [("frame", 3), ("missing", 2), ("sparse", 2)]
)
def test_shrunk_trees_export_with_only_their_nodes(form, n_classes):
    rows, new = {
        "frame": (FRAME, FRAME_NEW),
        "missing": [np.where(part > 1.5, np.nan, part) for part in (X, X_new)],
        "sparse": [sparse.csr_matrix(part.clip(0)) for part in (X, X_new)],
    }[form]
    model = prune(forest(), rows, WORDS[y % n_classes], max_nodes=24)
    plain = reloaded(reloaded(model).to_sklearn())
    with config_context(transform_output="pandas"):
        assert_same_vote(plain, model, new)
    (trees,) = plain.estimators_
    assert sum(tree.tree_.node_count for tree in trees) == model.n_nodes_ <= 24
    assert_array_equal(plain.classes_, model.classes_)
    if form == "frame":
        assert list(plain.feature_names_in_) == list(FRAME)


def test_a_shrunk_regressor_stays_a_forest():
    model = blend(REGRESSORS["bagging"][0], max_nodes=24)
    plain = model.to_sklearn()
    assert type(plain) is ens.RandomForestRegressor
    assert_allclose(plain.predict(X_new), model.predict(X_new), atol=1e-12)


@pytest.mark.parametrize("labels", [WORDS[y], 5 * (y > 0) - 1], ids=["three", "two"])
def test_shrunk_trees_pass_through_skops_and_onnx(labels):
    io = pytest.importorskip("skops.io")
    model = prune(make_pipeline(StandardScaler(), forest()), X, labels, max_nodes=24)
    data = io.dumps(model.to_sklearn())
    plain = io.loads(data, trusted=io.get_untrusted_types(data=data))
    assert_same_vote(plain, model, X_new)
    rows = X_new.astype(np.float32)
    answers, proba = in_onnx(plain, rows)
    assert_array_equal(answers, model.predict(rows))
    assert_allclose(proba, model.predict_proba(rows), atol=1e-5)


@pytest.mark.parametrize("weights", ["auto", "least_squares"])
def test_a_regressor_converts_to_onnx(weights):
    model = blend(REGRESSORS["forest"][0], weights=weights)
    rows = X_new.astype(np.float32)
    (answers,) = in_onnx(model.to_sklearn(), rows)
    assert_allclose(answers.ravel(), model.predict(rows), atol=1e-4)


def neighbours():
    metrics = "l1", "l2", "chebyshev", "cosine"
    return [KNeighborsClassifier(5, metric=metric) for metric in metrics]


TIED = {
    "neighbours": neighbours(),
    "scaled neighbours": [make_pipeline(StandardScaler(), m) for m in neighbours()],
    "bagged neighbours": ens.BaggingClassifier(KNeighborsClassifier(5), 4),
    "forests": [forest(random_state=seed) for seed in range(3)],
    "impure leaves": forest(n_estimators=4, min_samples_leaf=3),
}


@pytest.mark.parametrize("kind", TIED)
def test_a_tie_goes_to_the_first_class_in_the_export_too(kind):
    random = np.random.default_rng(0)
    model = prune(TIED[kind], FRAME, random.choice(WORDS, len(X)), n_estimators=1.0)
    rows = pd.DataFrame(random.normal(size=(4000, 8)), columns=FRAME.columns)
    rounded = model.member_predictions(rows).sum(axis=1).argmax(axis=1)
    assert (model.classes_[rounded] != model.predict(rows)).any()
    assert_same_vote(model.to_sklearn(), model, rows)


def test_a_near_tie_of_two_classes_follows_the_rule():
    """Naive Bayes is certain to 13 digits on some rows, and against the stump."""
    rows, labels = np.array([[-1.5], [-0.5], [0.5], [1.5]] * 5), [0, 0, 1, 1] * 5
    stump = DecisionTreeClassifier().fit(rows, labels)
    pool = [GaussianNB().fit(-rows / 10, labels), stump]
    model = prune(pool, rows, labels, n_estimators=2, cv="train")
    new = np.linspace(-1, 1, 400)[:, None]
    assert_same_vote(model.to_sklearn(), model, new)


def test_the_tie_breaker_is_added_only_where_needed_and_converts():
    smooth = prune([LogisticRegression(), *neighbours()], X, y, n_estimators=1.0)
    assert len(smooth.to_sklearn().estimators_) == 5
    model = prune(TIED["forests"], X, y, n_estimators=1.0)
    plain, rows = model.to_sklearn(), X_new.astype(np.float32)
    assert len(plain.estimators_) == 4
    assert_allclose(in_onnx(plain, rows)[1], model.predict_proba(rows), atol=1e-5)


AWKWARD = {
    "a column of labels": ([ColumnBayes(), LogisticRegression(), SVC()], "hard"),
    "only a column of labels": ([ColumnBayes()], "hard"),
    "unsorted classes": ([Unsorted(), LogisticRegression()], "soft"),
    "neighbours": (neighbours(), "soft"),
    "trees": ([DecisionTreeClassifier(max_depth=depth) for depth in (2, 4)], "soft"),
    "forest": (forest(), "hard"),
    "bagging": (ens.BaggingClassifier(max_features=4, **SMALL), "soft"),
    "adaboost": (ens.AdaBoostClassifier(**SMALL), "hard"),
}


@pytest.mark.parametrize(
    "labels",
    [WORDS, np.arange(3), np.array([-1, 1, 1])],
    ids=["text", "codes", "signs"],
)
@pytest.mark.parametrize("kind", AWKWARD)
def test_exports_work_under_any_config_and_as_pools(kind, labels):
    pool, voting = AWKWARD[kind]
    model = prune(pool, FRAME, labels[y], n_estimators=1.0, voting=voting, cv=0.5)
    with config_context(transform_output="pandas", enable_metadata_routing=True):
        plain = reloaded(model).to_sklearn()
        assert_same_vote(plain, model, FRAME_NEW)
    again = prune(plain, FRAME_NEW, labels[y_new], n_estimators=1.0)
    assert again.n_estimators_ == model.n_estimators_
    assert_allclose(again.predict_proba(FRAME), model.predict_proba(FRAME), atol=1e-9)


def test_a_shrunk_export_says_why_it_is_no_pool():
    plain = prune(forest(), X, y, max_nodes=24).to_sklearn()
    with pytest.raises(ValueError, match="shrunk"):
        prune(plain, X_new, y_new)
    assert_same_vote(plain, prune([plain], X_new, y_new), X)


@pytest.mark.parametrize("voting", ["hard", "soft"])
def test_catboost_exports_when_it_lacks_a_class_and_reads_categories(voting):
    catboost = pytest.importorskip("catboost")
    rows, new = (f.assign(a=WORDS[1 * (f.a > 0)]) for f in (FRAME, FRAME_NEW))
    options = {"verbose": 0, "thread_count": 1, "allow_writing_files": False}
    pool = [
        catboost.CatBoostClassifier(4, cat_features=["a"], **options).fit(
            rows[seen], WORDS[y[seen]]
        )
        for seen in (y >= 0, y != 1)
    ]
    model = prune(pool, new, WORDS[y_new], n_estimators=2, voting=voting)
    assert_same_vote(model.to_sklearn(), model, rows)


def test_members_that_are_not_estimators_export():
    pool = [Threshold(column, "ant", "bee") for column in range(3)]
    model = prune(pool, X, WORDS[y % 2], n_estimators=3)
    assert_same_vote(model.to_sklearn(), model, X_new)


def test_an_export_that_answers_differently_is_refused():
    model = prune([Restless().fit(X, y)], X_new, y_new, voting="soft")
    for candidate in model, reloaded(model):
        with pytest.raises(ValueError, match=r"other answers on \d+ of 64 rows"):
            candidate.to_sklearn()


def test_rows_are_not_saved_and_an_unchecked_export_says_so():
    texts = [f"{WORDS[label]} {WORDS[at % 3]} !?!" for at, label in enumerate(y)]
    pool = [
        make_pipeline(CountVectorizer(), KNeighborsClassifier(size)) for size in (3, 5)
    ]
    model = prune(pool, texts, y, n_estimators=2)
    assert_same_vote(model.to_sklearn(), model, texts)
    assert b"!?!" not in pickle.dumps(model)
    assert_same_vote(reloaded(model).to_sklearn(texts[:9]), model, texts)
    with pytest.raises(ValueError, match=r"cannot be checked.*to_sklearn\(X\)"):
        reloaded(model).to_sklearn()


def test_a_vote_over_wrapped_trees_exports_with_reordered_columns():
    trees = make_pool(ens.RandomForestClassifier(2, random_state=0).fit(FRAME, y))
    pool = ens.VotingClassifier([("bayes", GaussianNB()), *trees], voting="soft")
    rows = FRAME_NEW.iloc[:, ::-1]
    model = prune(pool.fit(FRAME, y), rows, y_new, n_estimators=1.0)
    assert_allclose(
        model.to_sklearn().predict_proba(rows), pool.predict_proba(FRAME_NEW), atol=1e-9
    )
