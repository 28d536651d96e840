"""Each kind of model, on each kind of frame, as a member, a parent and in a report."""

import pickle
import re
from functools import cache, partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit, softmax
from sklearn.base import BaseEstimator, TransformerMixin, clone
from sklearn.compose import make_column_transformer
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    RandomForestClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

from skdiversity import (
    DiversityPruningClassifier,
    DiversityPruningRegressor,
    ShrunkRegressor,
    pruning_report,
)
from skdiversity._core.models.adapter import ColumnSettings
from skdiversity._core.models.inputs import Dataset
from skdiversity._core.models.parts import copy_rows
from skdiversity._core.models.unpack import unpack
from skdiversity._core.predictions.tasks import CLASSIFICATION, REGRESSION
from skdiversity._shrink.parent import Parent

RNG = np.random.default_rng(0)
LABELS = np.array([3, 5, 8])
WHOLE = pd.DataFrame(RNG.normal(2, 1, (360, 3)), columns=["a b", "c", "d"])
WHOLE["kind"] = pd.Categorical(RNG.choice(list("uvw"), 360))
SCORE = WHOLE["a b"] - WHOLE["c"] + (WHOLE["kind"] == "v") + RNG.normal(0, 0.5, 360)
CODES = {2: np.digitize(SCORE, [0.3]), 3: np.digitize(SCORE, [-0.3, 1])}
NUMBERS = WHOLE.drop(columns="kind")
FIT, NEW = slice(240), slice(240, None)
QUIET = {"verbose": 0, "allow_writing_files": False, "thread_count": 1}
MODELS = {}
# scikit-learn 1.6 does not see the names of an Arrow table.
pytestmark = pytest.mark.filterwarnings("ignore:X does not have valid feature names")


@pytest.fixture(autouse=True)
def time_once(monkeypatch):
    monkeypatch.setattr("skdiversity._report.costs._MOST_REPEATS", 1)


def model_of(n_classes, frame):
    """Register a function that gives a model, and its true probabilities on NEW."""

    def register(train):
        MODELS[train.__name__] = cache(
            lambda: (*train(frame[FIT], CODES[n_classes][FIT], frame[NEW]), frame)
        )
        return train

    return register


def both(second):
    return np.column_stack([1 - second, second])


def lightgbm_train(X, y, **params):
    lightgbm = pytest.importorskip("lightgbm")
    return lightgbm.train(params | {"verbose": -1}, lightgbm.Dataset(X, y), 8)


def xgboost_train(X, y, **params):
    xgboost = pytest.importorskip("xgboost")
    return xgboost.train(params, matrix(X, y), 4)


def matrix(X, y=None):
    return pytest.importorskip("xgboost").DMatrix(X, y, enable_categorical=True)


@model_of(3, NUMBERS)
def scaling_in_place(X, y, new):
    model = make_pipeline(StandardScaler(copy=False), LogisticRegression())
    return model.fit(X.copy(), LABELS[y]), model.predict_proba(new.copy())


@model_of(2, NUMBERS)
def forest(X, y, new):
    model = RandomForestClassifier(4, max_depth=3, random_state=0).fit(X, LABELS[y])
    return model, model.predict_proba(new)


@model_of(2, NUMBERS)
def network(X, y, new):
    inner = LogisticRegression().fit(X.to_numpy(), y)

    class Network:
        feature_names_in_ = X.columns

        def predict(self, X):
            return inner.predict_proba(np.asarray(X))[:, 1:]

    return Network(), inner.predict_proba(new.to_numpy())


@model_of(2, WHOLE)
def lightgbm_booster(X, y, new):
    booster = lightgbm_train(X, y, objective="binary")
    return booster, both(booster.predict(new))


@model_of(3, WHOLE)
def lightgbm_folds(X, y, new):
    lightgbm = pytest.importorskip("lightgbm")
    params = {"objective": "multiclass", "num_class": 3, "verbose": -1}
    found = lightgbm.cv(
        params, lightgbm.Dataset(X, y), 5, nfold=2, return_cvbooster=True
    )
    return found["cvbooster"], np.mean(found["cvbooster"].predict(new), axis=0)


@model_of(2, WHOLE)
def lightgbm_custom_objective(X, y, new):
    def objective(truth, raw):
        return expit(raw) - truth, expit(raw) * expit(-raw)

    kind = pytest.importorskip("lightgbm").LGBMClassifier
    model = kind(objective=objective, n_estimators=8, verbose=-1, n_jobs=1).fit(
        X, LABELS[y]
    )
    return model, both(expit(model.booster_.predict(new)))


@model_of(3, WHOLE)
def lightgbm_one_vs_all(X, y, new):
    kind = pytest.importorskip("lightgbm").LGBMClassifier
    model = kind(objective="multiclassova", n_estimators=8, verbose=-1, n_jobs=1)
    proba = model.fit(X, LABELS[y]).predict_proba(new)
    return model, proba / proba.sum(axis=1, keepdims=True)


@model_of(3, WHOLE)
def xgboost_softmax(X, y, new):
    booster = xgboost_train(X, y, objective="multi:softmax", num_class=3)
    return booster, softmax(booster.predict(matrix(new), output_margin=True), axis=1)


@model_of(2, NUMBERS)
def xgboost_linear(X, y, new):
    booster = xgboost_train(X, y, objective="binary:logistic", booster="gblinear")
    return booster, both(booster.predict(matrix(new)))


@model_of(2, WHOLE)
def xgboost_logits(X, y, new):
    booster = xgboost_train(X, y, objective="binary:logitraw")
    return booster, both(expit(booster.predict(matrix(new))))


@model_of(3, WHOLE)
def catboost_generic(X, y, new):
    params = {"loss_function": "MultiClass", "iterations": 5, "cat_features": ["kind"]}
    model = pytest.importorskip("catboost").CatBoost(params | QUIET).fit(X, LABELS[y])
    return model, softmax(model.predict(new), axis=1)


@model_of(3, NUMBERS)
def onnx_file(X, y, new):
    pytest.importorskip("onnxruntime")
    inner = make_pipeline(
        make_column_transformer((StandardScaler(), [0, 1, 2])), LogisticRegression()
    ).fit(X, LABELS[y])
    proto = pytest.importorskip("skl2onnx").to_onnx(inner, X[:1].astype(np.float32))
    return proto, inner.predict_proba(new)


FRAMES = {
    "pandas": lambda X: X.copy(),
    "reordered": lambda X: X.iloc[:, ::-1].copy(),
    "polars": lambda X: pytest.importorskip("polars").from_pandas(X.iloc[:, ::-1]),
    "arrow": lambda X: pytest.importorskip("pyarrow").table(X.reset_index(drop=True)),
}


def as_member(model, X, y):
    pruned = DiversityPruningClassifier([model]).fit(X, y)
    proba = pruned.predict_proba(X)
    assert_array_equal(pruned.estimators_[0].predict(copy_rows(X)), pruned.predict(X))
    return pruned.classes_, log_loss(y, proba)


def as_parent(model, X, y):
    parent = Parent(model, Dataset(CLASSIFICATION, X, y))
    assert parent.threshold(X, parent.outputs(X)) is None
    return parent.classes, log_loss(y, parent.outputs(X))


def in_report(model, X, y):
    rival = DummyClassifier().fit(np.zeros(len(y)), y)
    report = pruning_report(model, X, y, baseline=rival, scoring="neg_log_loss")
    shown = report.means["class"]
    classes = shown if len(shown) > 1 else [y.min(), *shown]
    return classes, -report["neg_log_loss"].pruned


@pytest.mark.parametrize("role", [as_member, as_parent, in_report])
@pytest.mark.parametrize("frame", FRAMES)
@pytest.mark.parametrize("kind", MODELS)
def test_every_model_answers_alike_in_every_role(kind, frame, role):
    model, expected, rows = MODELS[kind]()
    n_classes = expected.shape[1]
    X, y = FRAMES[frame](rows[NEW]), LABELS[CODES[n_classes][NEW]]
    classes, loss = role(model, X, y)
    assert_array_equal(classes, LABELS[:n_classes])
    assert loss == pytest.approx(log_loss(y, expected), rel=1e-5)
    assert X.equals(FRAMES[frame](rows[NEW]))


def parent_of(model, X, task=CLASSIFICATION):
    return Parent(model, Dataset(task, X, np.zeros(X.shape[0]), has_labels=False))


def test_an_estimator_of_xgboost_that_gives_logits():
    kind = pytest.importorskip("xgboost").XGBClassifier
    model = kind(objective="binary:logitraw", n_estimators=3).fit(NUMBERS, CODES[2])
    expected = both(expit(model.predict(NUMBERS, output_margin=True)))
    assert_allclose(parent_of(model, NUMBERS).outputs(NUMBERS), expected, atol=1e-6)


def test_scores_of_an_unknown_model_are_not_taken_for_probabilities():
    class Scores(LogisticRegression):
        def predict_proba(self, X):
            return both(self.decision_function(X))

    with pytest.raises(ValueError, match=r"no probabilities.*raw scores"):
        parent_of(Scores().fit(NUMBERS, CODES[2]), NUMBERS).outputs(NUMBERS)


@pytest.mark.parametrize("n_classes", [2, 3])
def test_a_custom_objective_gives_logits_only_if_it_is_log_loss(n_classes):
    kind, y = pytest.importorskip("lightgbm").LGBMClassifier, CODES[n_classes]
    link = expit if n_classes == 2 else partial(softmax, axis=1)

    def ideal(truth):
        return truth if n_classes == 2 else np.eye(3)[truth.astype(int)]

    def weighted_log_loss(truth, raw):
        return ((link(raw) - ideal(truth)).T * (1 + truth)).T, np.ones_like(raw)

    def squared_error(truth, raw, weight):
        return raw - ideal(truth), np.ones_like(raw)

    logits, shares = (
        kind(objective=objective, n_estimators=3, verbose=-1, n_jobs=1).fit(NUMBERS, y)
        for objective in (weighted_log_loss, squared_error)
    )
    found = parent_of(logits, NUMBERS).outputs(NUMBERS)
    expected = link(logits.booster_.predict(NUMBERS))
    assert_allclose(found, both(expected) if n_classes == 2 else expected)
    for model in shares, logits.booster_:
        with pytest.raises(ValueError, match=r"custom objective.*Wrap it"):
            as_member(model, NUMBERS, y)


@pytest.mark.parametrize("role", [as_member, as_parent, in_report])
@pytest.mark.parametrize("kind", ["frozen", "piped", "both"])
def test_a_bare_booster_may_be_frozen_or_end_a_pipeline(kind, role):
    X, y = NUMBERS.to_numpy(), CODES[2]
    step = FunctionTransformer(None if kind == "frozen" else np.negative)
    booster = lightgbm_train(step.transform(X[FIT]), y[FIT], objective="binary")
    model = booster if kind == "piped" else FrozenEstimator(booster)
    model = model if kind == "frozen" else make_pipeline(step, model)
    expected = log_loss(y[NEW], booster.predict(step.transform(X[NEW])))
    assert role(model, X[NEW], y[NEW])[1] == pytest.approx(expected)


@pytest.mark.parametrize("is_listed", [True, False])
def test_the_folds_of_lightgbm_may_end_a_pipeline(is_listed):
    folds, expected, rows = MODELS["lightgbm_folds"]()
    piped = make_pipeline(FunctionTransformer(), folds)
    model = DiversityPruningClassifier(
        [piped] if is_listed else piped, n_estimators=1.0
    )
    model.fit(rows[NEW], CODES[3][NEW])
    assert model.predict_proba(rows[NEW]) == pytest.approx(expected)


def test_an_intensity_is_not_taken_for_a_probability():
    booster = lightgbm_train(NUMBERS, SCORE > 2, objective="cross_entropy_lambda")
    with pytest.raises(ValueError, match="is a regressor"):
        parent_of(booster, NUMBERS)


@pytest.mark.parametrize("role", [as_member, as_parent, in_report])
@pytest.mark.parametrize(
    ("kind", "names"),
    [
        ("lightgbm_booster", ["good", "bad"]),
        ("xgboost_softmax", ["low", "mid", "high"]),
    ],
)
def test_positions_that_are_not_in_sorted_order_are_refused(kind, names, role):
    model, _, rows = MODELS[kind]()
    y = np.array(names)[CODES[len(names)][NEW]]
    with pytest.raises(ValueError, match=re.escape(f"seem to be {names}")):
        role(model, rows[NEW], y)


@pytest.mark.parametrize("train", [lightgbm_train, xgboost_train])
def test_text_is_not_given_codes_that_a_booster_never_saw(train):
    booster = train(NUMBERS.assign(kind=WHOLE["kind"].cat.codes).to_numpy(), SCORE)
    X = WHOLE.astype({"kind": str})
    with pytest.raises(ValueError, match=r"text in the columns \['kind'\]"):
        parent_of(booster, X, REGRESSION).outputs(X)


@pytest.mark.parametrize("role", [as_member, as_parent, in_report])
@pytest.mark.parametrize("kind", ["f0", "Column_0", "integers", "nameless step"])
def test_names_that_lightgbm_does_not_compare_are_matched(kind, role):
    class Clip(TransformerMixin, BaseEstimator):
        def fit(self, X, y):
            return self

        def transform(self, X):
            return X.clip(0, 4)

    model = pytest.importorskip("lightgbm").LGBMClassifier(
        n_estimators=3, verbose=-1, n_jobs=1
    )
    X, y = NUMBERS.set_axis(range(3), axis=1), CODES[2]
    if kind == "nameless step":
        X, model = NUMBERS[["c", "d"]], make_pipeline(Clip(), model)
    elif kind != "integers":
        X = X.add_prefix(kind[:-1])
    expected = log_loss(y[NEW], model.fit(X[FIT], y[FIT]).predict_proba(X[NEW]))
    assert role(model, X[NEW].iloc[:, ::-1], y[NEW])[1] == pytest.approx(expected)


@pytest.mark.parametrize("threshold", [0.5, 0.1])
def test_an_object_without_classes_keeps_its_decisions(threshold):
    inner = LogisticRegression().fit(NUMBERS[FIT], CODES[2][FIT])

    class Served:
        predict_proba = inner.predict_proba

        def predict(self, X):
            return LABELS[1 * (self.predict_proba(X)[:, 1] > threshold)]

    X, y = NUMBERS[NEW], LABELS[CODES[2][NEW]]
    parent = Parent(Served(), Dataset(CLASSIFICATION, X, y))
    pruned = DiversityPruningClassifier([Served()]).fit(X, y)
    for proba in parent.outputs(X), pruned.predict_proba(X):
        assert_array_equal(LABELS[proba.argmax(axis=1)], Served().predict(X))
        assert np.allclose(proba, inner.predict_proba(X)) == (threshold == 0.5)


@pytest.mark.parametrize(
    ("said", "y"),
    [
        (np.array(["b", "a"], object), ["a", "b"]),
        ([2.0, -1.0], [-1, 2]),
        ([True, False], [False, True]),
        ([True, False], [0, 1]),
    ],
)
def test_a_single_row_gets_the_code_that_it_has_in_a_batch(said, y):
    class Lookup:
        def predict(self, X):
            return np.asarray(said)[X[:, 0]]

    X = np.array([[0], [1], [0]])
    (member,) = unpack([Lookup()], np.array(y)).members
    alone = np.concatenate([member.codes(row[None]) for row in X])
    assert alone.tolist() == [1, 0, 1]
    assert_array_equal(alone, member.codes(X), strict=True)
    (stranger,) = unpack([Lookup()], np.array([7, 8])).members
    with pytest.raises(ValueError, match="Its answer has the labels"):
        stranger.codes(X[:1])


def test_an_onnx_member_keeps_the_labels_that_it_says():
    proto, expected, rows = MODELS["onnx_file"]()
    X, y = rows[NEW], LABELS[CODES[3][NEW]]
    model = DiversityPruningClassifier([proto]).fit(X[y < 8], y[y < 8])
    assert_array_equal(model.predict(X), LABELS[expected.argmax(axis=1)])
    with pytest.raises(ValueError, match=r"predicts the labels \[3, 5, 8\]"):
        DiversityPruningClassifier([proto]).fit(X, y + 1)


def test_a_parent_that_answers_in_codes_gets_no_extra_class():
    class Rule:
        def predict(self, X):
            return 1 * (X["c"] > 2)

    with pytest.raises(ValueError, match=r"labels \[0, 1\].*\[1, 2\]"):
        Parent(Rule(), Dataset(CLASSIFICATION, NUMBERS, CODES[2] + 1))


def test_bare_regressors_on_sparse_rows():
    X = sparse.csr_array(NUMBERS.to_numpy())
    light = lightgbm_train(sparse.csr_matrix(X[FIT]), SCORE[FIT])
    extreme = xgboost_train(X[FIT], SCORE[FIT])
    model = DiversityPruningRegressor([light, extreme], n_estimators=2)
    model.fit(X[NEW], SCORE[NEW])
    expected = (light.predict(X.toarray()) + extreme.predict(matrix(X))) / 2
    assert_allclose(model.predict(X), expected, atol=1e-6)
    with pytest.raises(ValueError, match="is a regressor"):
        DiversityPruningClassifier([light]).fit(X[NEW], CODES[2][NEW])


@pytest.mark.parametrize("frozen", [False, True])
def test_the_folds_of_lightgbm_cv_are_a_pool(frozen):
    folds, expected, rows = MODELS["lightgbm_folds"]()
    pool = FrozenEstimator(folds) if frozen else folds
    model = clone(DiversityPruningClassifier(pool, n_estimators=2))
    model.fit(rows[NEW], CODES[3][NEW])
    assert sorted(model.selected_names_) == ["fold_0", "fold_1"]
    for own in model, pickle.loads(pickle.dumps(model)):
        assert_allclose(own.predict_proba(rows[NEW]), expected)


def test_positions_need_every_label():
    booster, _, rows = MODELS["xgboost_softmax"]()
    with pytest.raises(ValueError, match="3 classes only by position"):
        DiversityPruningClassifier([booster]).fit(rows[NEW], LABELS[CODES[2][NEW]])


@pytest.mark.parametrize("fitted", [True, False])
def test_a_member_that_writes_into_its_rows_changes_nothing(fitted):
    def centred(X):
        X -= 2
        return X

    X, y = NUMBERS.to_numpy().copy(), CODES[2]
    steps = StandardScaler(copy=False), FunctionTransformer(centred), "passthrough"
    pool = [make_pipeline(step, LogisticRegression()) for step in steps]
    rows = FIT if fitted else NEW
    trained = [clone(member).fit(X[rows].copy(), y[rows]) for member in pool]
    expected = np.mean([member.predict_proba(X.copy()) for member in trained], axis=0)
    model = DiversityPruningClassifier(trained if fitted else pool, n_estimators=3)
    assert_allclose(model.fit(X[NEW], y[NEW]).predict_proba(X), expected)
    assert_array_equal(X, NUMBERS)


def test_a_vote_with_a_one_vs_all_member_can_be_pruned():
    kind = pytest.importorskip("lightgbm").LGBMClassifier
    boosted = kind(objective="multiclassova", n_estimators=5, verbose=-1, n_jobs=1)
    vote = VotingClassifier([("boosted", boosted)], voting="soft")
    proba = vote.fit(NUMBERS[FIT], CODES[3][FIT]).predict_proba(NUMBERS)
    for pool in vote, [vote]:
        model = DiversityPruningClassifier(pool).fit(NUMBERS[NEW], CODES[3][NEW])
        assert_allclose(
            model.predict_proba(NUMBERS), proba / proba.sum(axis=1)[:, None]
        )


def test_members_find_their_own_columns_in_a_wider_frame():
    parts = ["c", "a b"], ["d"]
    pool = [Ridge().fit(WHOLE[FIT][names], SCORE[FIT]) for names in parts]
    model = DiversityPruningRegressor(pool, n_estimators=2).fit(WHOLE[NEW], SCORE[NEW])
    expected = [m.predict(WHOLE[names]) for m, names in zip(pool, parts, strict=True)]
    assert_allclose(model.predict(WHOLE), np.mean(expected, axis=0))
    with pytest.raises(ValueError, match=r"\['d', 'kind'\].*not trained on"):
        parent_of(pool[0], WHOLE, REGRESSION)


def test_a_model_that_lists_its_columns_in_another_order_takes_its_own_frame():
    inner = Ridge().fit(NUMBERS, SCORE)

    class AutoML:
        feature_names_in_ = ("d", "a b", "c")

        def predict(self, X):
            return inner.predict(X[NUMBERS.columns])

    for X in NUMBERS, NUMBERS.assign(constant=1):
        outputs = parent_of(AutoML(), X, REGRESSION).outputs(X)
        assert_allclose(outputs[:, 0], inner.predict(NUMBERS))


def test_column_settings_are_given_in_the_users_order():
    X = NUMBERS.assign(shop=np.arange(360) % 4)
    y, other = CODES[2] ^ (X["shop"] == 1), X.iloc[:, ::-1]
    own = HistGradientBoostingClassifier(max_iter=2, categorical_features=["shop"])
    assert parent_of(own.fit(X, y), other).settings == ColumnSettings((0,))
    rising = HistGradientBoostingClassifier(max_iter=2, monotonic_cst={"c": 1})
    piped = make_pipeline(StandardScaler().set_output(transform="pandas"), rising)
    assert parent_of(piped.fit(X, y), X).settings.is_constrained

    lightgbm = pytest.importorskip("lightgbm")
    params = {"objective": "binary", "zero_as_missing": True, "verbose": -1}
    data = lightgbm.Dataset(X, y, categorical_feature=["shop"])
    assert parent_of(lightgbm.train(params, data, 2), other).settings == (
        ColumnSettings((0,), 0.0)
    )
    kind = pytest.importorskip("xgboost").XGBClassifier
    model = kind(n_estimators=2, missing=-999, monotone_constraints={"c": -1}).fit(X, y)
    assert parent_of(model, X).settings == ColumnSettings((), -999, True)
    assert parent_of(model.get_booster(), X).settings.is_constrained


def test_an_error_on_made_up_rows_says_so():
    class Duration:
        def predict(self, X):
            if (X[:, 1] < X[:, 0]).any():
                raise ValueError("It ends before it starts.")
            return X[:, 1] - X[:, 0]

    X = np.sort(NUMBERS.to_numpy()[:, :2], axis=1)
    with pytest.raises(ValueError, match=r"(?s)made-up rows.*ends before it starts"):
        ShrunkRegressor(Duration(), max_nodes=20, random_state=0).fit(X)
