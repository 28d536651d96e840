"""`to_sklearn`, and pickles of the estimator itself."""

import copy
import functools
import pickle
import subprocess
import sys

import joblib
import numpy as np
import pandas as pd
import pytest
from helpers import WORDS, Threshold, fitted_library, library, make_data, prune
from numpy.testing import assert_allclose, assert_array_equal
from pools import ENSEMBLES, forest
from releases import DATA
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdiversity import make_pool
from skdiversity._core.utils.fingerprint import referenced_code

X, y, X_new, y_new = make_data()
FRAME, FRAME_NEW = (pd.DataFrame(rows, columns=list("abcdefgh")) for rows in (X, X_new))
VOTES = [
    {"voting": "hard"},
    {"voting": "hard", "weights": "accuracy"},
    {"voting": "auto"},
    {"voting": "auto", "weights": "log_odds"},
    {"voting": "auto", "replace": True, "n_estimators": 12},
]


def unlike_members(rows, labels):
    by_position = make_column_transformer((StandardScaler(), [3, 1, 2]))
    partial = y != 1
    return [
        *fitted_library(rows, labels[y]),
        ("columns", make_pipeline(by_position, GaussianNB()).fit(rows, labels[y])),
        ("partial", GaussianNB().fit(rows[partial], labels[y[partial]])),
        (
            "scaled",
            make_pipeline(StandardScaler(), GaussianNB()).fit(
                rows[partial], labels[y[partial]]
            ),
        ),
        *make_pool(clone(ENSEMBLES["pipeline"]).fit(rows, labels[y]))[:2],
        *make_pool(clone(ENSEMBLES["bagged, missing classes"]).fit(rows, labels[y]))[
            :2
        ],
        *make_pool(clone(ENSEMBLES["soft voting"]).fit(rows, labels[y]))[:2],
    ]


def assert_same_model(exported, model, rows):
    assert_array_equal(exported.predict(rows), model.predict(rows))
    if model.voting_ == "soft":
        assert_allclose(
            exported.predict_proba(rows), model.predict_proba(rows), atol=1e-15
        )
    packages = {item.__module__.partition(".")[0] for item in referenced_code(exported)}
    assert not packages & {"skdiversity", "imblearn"}


@pytest.mark.filterwarnings("error:.*feature names")
@pytest.mark.parametrize("kind", ENSEMBLES)
def test_exports_of_ensembles_predict_the_same(kind):
    parent = clone(ENSEMBLES[kind]).fit(FRAME, WORDS[y])
    for options in VOTES:
        model = prune(
            parent, FRAME_NEW, WORDS[y_new], **{"n_estimators": 0.6} | options
        )
        before = model.predict_proba(FRAME)
        assert_same_model(model.to_sklearn(), model, FRAME)
        assert_array_equal(model.predict_proba(FRAME), before)


@pytest.mark.filterwarnings("error:.*feature names")
@pytest.mark.parametrize(
    ("labels", "named"),
    [
        (WORDS, True),
        (np.arange(3), False),
        (np.array([1, 2, 3]), False),
        (np.array([-1.0, 1, 1]), False),
        (np.array([False, True, True]), True),
    ],
)
def test_exports_of_unlike_members_predict_the_same(labels, named):
    rows, new = (FRAME, FRAME_NEW) if named else (X, X_new)
    pool = unlike_members(rows, labels)
    for options in VOTES[1:4]:
        model = prune(pool, new, labels[y_new], **{"n_estimators": 1.0} | options)
        assert_same_model(model.to_sklearn(), model, rows)


def test_no_export_is_approximate():
    with pytest.raises(ValueError, match=r"no exact scikit-learn export.*product"):
        prune(forest(), X, y, voting="product").to_sklearn()
    with pytest.raises(ValueError, match="'inner' itself needs skdiversity"):
        prune([("inner", prune(forest(), X, y))], X_new, y_new).to_sklearn()


@functools.cache
def sample_models():
    bagging = ENSEMBLES["bagged columns"]
    return [
        prune(pool, X, WORDS[y], n_estimators=4, **options)
        for pool in (forest(), bagging, fitted_library(X_new, WORDS[y_new]))
        for options in VOTES[:4]
    ]


def test_exports_load_without_skdiversity(tmp_path):
    models = sample_models()
    pairs = [(model.to_sklearn(), model.predict(X_new)) for model in models]
    (tmp_path / "pickled").write_bytes(pickle.dumps((X_new, pairs)))
    joblib.dump((X_new, pairs), tmp_path / "dumped")
    script = """if True:
        import pickle, sys, joblib
        sys.modules["skdiversity"] = None
        for X, pairs in pickle.load(open("pickled", "rb")), joblib.load("dumped"):
            print(sum((model.predict(X) == expected).all() for model, expected in
            pairs))
    """
    done = subprocess.run(
        [sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True
    )
    assert done.stdout.split() == [str(len(models))] * 2, done.stderr


def test_skops_round_trip():
    io = pytest.importorskip("skops.io")
    for model in sample_models()[::3]:  # Each pool and each vote occurs.
        for stored in (model, model.to_sklearn()):
            data = io.dumps(stored)
            loaded = io.loads(data, trusted=io.get_untrusted_types(data=data))
            assert_array_equal(loaded.predict(X_new), model.predict(X_new))


@pytest.mark.parametrize("options", VOTES)
@pytest.mark.parametrize("kind", ["shallow forest", "pipeline", "adaboost", "list"])
def test_onnx_keeps_the_vote(kind, options):
    skl2onnx, runtime = (
        pytest.importorskip("skl2onnx"),
        pytest.importorskip("onnxruntime"),
    )
    pool = (
        [m for m in library() if m[0] != "near"] if kind == "list" else ENSEMBLES[kind]
    )
    model = prune(pool, X, y + (kind != "list"), **{"n_estimators": 3} | options)
    rows = X_new.astype(np.float32)
    graph = skl2onnx.to_onnx(model.to_sklearn(), rows[:1], options={"zipmap": False})
    labels, proba = runtime.InferenceSession(graph.SerializeToString()).run(
        None, {"X": rows}
    )
    expected = model.predict_proba(rows)
    assert_allclose(proba, expected, atol=1e-4)
    clear = np.diff(np.sort(expected)[:, -2:]).ravel() > 1e-4
    assert_array_equal(labels[clear], model.predict(rows)[clear])


@pytest.mark.parametrize("options", VOTES[::3])
def test_size_follows_the_members_kept(options):
    parent = forest(n_estimators=200).fit(X, y)
    model = prune(parent, X, y, n_estimators=20, **options)
    whole = len(pickle.dumps(parent))
    assert len(pickle.dumps(model.to_sklearn())) < 0.12 * whole
    assert len(pickle.dumps(model)) < 0.13 * whole


def test_a_pickled_estimator_opens_whole_but_without_its_fitted_pool():
    parent = clone(ENSEMBLES["pipeline"]).fit(X, y)
    model = prune(parent, X_new, y_new, search="floating")
    loaded = pickle.loads(pickle.dumps(model))
    np.testing.assert_equal(
        *(
            {
                k: v
                for k, v in vars(m).items()
                if k not in ("pool", "_ensemble", "_selection")
            }
            for m in (loaded, model)
        )
    )
    assert loaded.diversity_.member_accuracies == model.diversity_.member_accuracies
    assert_same_model(loaded.to_sklearn(), model, X)
    with pytest.raises(ValueError, match="saved without its fitted pool"):
        clone(loaded).fit(X_new, y_new)
    assert model.pool is parent
    for twin in (
        copy.deepcopy(model),
        copy.copy(model),
        loaded.set_params(pool=parent),
    ):
        assert_array_equal(
            twin.fit(X_new, y_new).selected_indices_, model.selected_indices_
        )


def test_the_pickle_names_none_of_our_classes_but_the_estimator():
    needed = referenced_code(prune(ENSEMBLES["pipeline"], X, y))
    ours = [
        item.__name__ for item in needed if item.__module__.startswith("skdiversity")
    ]
    assert ours == ["DiversityPruningClassifier"]


def test_format_1_still_opens():
    """The file is never regenerated. Its members hold no scikit-learn state."""
    model = pickle.loads((DATA / "estimator-1.pickle").read_bytes())
    assert all(isinstance(member, Threshold) for member in model.estimators_)
    assert model.selected_names_ == ["a", "b"]
    assert model.predict_proba([[1, -1, 0]]).tolist() == [[0.25, 0.75]]
    assert model.diversity_["disagreement"] == 0.25
    assert [members.tolist() for members in model.selection_path_["members"]] == [
        [0],
        [0, 1],
    ]
    assert model.get_params()["criterion__quantile"] == 0.5


def test_a_newer_format_is_refused():
    model = prune(forest(), X, y)
    with pytest.raises(ValueError, match="Upgrade skdiversity"):
        model.__setstate__(model.__getstate__() | {"_skdiversity_format": 99})
