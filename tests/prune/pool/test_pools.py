"""Any real pool and any input give right answers."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import WORDS, Threshold, fitted_library, library, make_data, prune
from numpy.testing import assert_allclose, assert_array_equal
from pools import ENSEMBLES, forest
from scipy import sparse
from sklearn import config_context
from sklearn import ensemble as ens
from sklearn.base import clone
from sklearn.compose import make_column_transformer
from sklearn.feature_extraction.text import CountVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.naive_bayes import GaussianNB, MultinomialNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder, StandardScaler
from sklearn.svm import SVC

from skdiversity import make_pool

X, y, X_new, y_new = make_data()
COLUMNS = [f"column {at}" for at in range(8)]
FRAME, FRAME_NEW = (pd.DataFrame(rows, columns=COLUMNS) for rows in (X, X_new))


def keep_all(pool, X, y, **options):
    return prune(pool, X, y, n_estimators=1.0, cv="train", **options)


@pytest.mark.filterwarnings("error:.*feature names")
@pytest.mark.parametrize("labels", [WORDS, np.array([1, 2, 3])], ids=["text", "1..K"])
@pytest.mark.parametrize("kind", ENSEMBLES)
def test_keeping_all_members_reproduces_the_parent(kind, labels):
    rows, new = (FRAME, FRAME_NEW) if labels is WORDS else (X, X_new)
    parent = clone(ENSEMBLES[kind]).fit(rows, labels[y])
    expected, before = parent.predict(new), pickle.dumps(parent)
    other = ENSEMBLES[kind] if labels is not WORDS else FrozenEstimator(parent)
    for pool in parent, other:
        model = keep_all(pool, rows, labels[y])
        assert_array_equal(model.predict(new), expected)
    assert_array_equal(model.to_sklearn().predict(new), expected)
    if model.voting_ == "soft":
        assert_allclose(model.predict_proba(new), parent.predict_proba(new))
    said = np.column_stack([member.predict(new) for member in model.estimators_])
    accuracies = (said == labels[y_new, None]).mean(axis=0)
    assert accuracies.max() > 0.36
    if "bagged, missing" not in kind:  # Its trees count their queries.
        assert pickle.dumps(parent) == before


@pytest.mark.parametrize("kind", ENSEMBLES)
def test_every_kind_is_pruned_with_the_defaults(kind):
    model = prune(ENSEMBLES[kind], FRAME, WORDS[y])
    assert model.cv_ in ("oob", "out_of_fold", "holdout")
    assert model.score(FRAME_NEW, WORDS[y_new]) > 0.36


@pytest.mark.parametrize("labels", [WORDS, np.array([1, 2, 3])])
def test_stacking_and_frozen_members_are_decoded(labels):
    members = fitted_library(X, labels[y])
    expected = np.mean([member.predict_proba(X_new) for _, member in members], axis=0)
    frozen = [(name, FrozenEstimator(member)) for name, member in members]
    for pool in [
        ens.StackingClassifier([("gone", "drop"), *library()], cv=2),
        ens.StackingClassifier(library(), cv=2).fit(X, labels[y]),
        ens.StackingClassifier(members, cv="prefit").fit(X_new, labels[y_new]),
        ens.VotingClassifier(frozen, voting="soft").fit(X, labels[y]),
        ens.VotingClassifier(frozen, voting="soft"),
        frozen,
    ]:
        model = keep_all(pool, X, labels[y])
        assert_allclose(model.predict_proba(X_new), expected)
        assert_array_equal(model.classes_, labels)
        assert sorted(model.selected_names_) == sorted(dict(members))


def test_a_bagged_svm_that_missed_a_class_is_judged_as_it_behaves():
    parent = ens.BaggingClassifier(
        SVC(), n_estimators=20, max_samples=12, random_state=0
    )
    parent.fit(X, y)
    assert_array_equal(keep_all(parent, X_new, y_new).predict(X), parent.predict(X))


def test_shared_preprocessing_runs_once_per_call():
    calls = []
    step = FunctionTransformer(lambda X: calls.append(1) or X)
    parent = make_pipeline(step, forest()).fit(X, y)
    for pool in (parent, make_pool(parent)):
        calls.clear()
        prune(pool, X_new, y_new, n_estimators=5).predict(X)
        assert len(calls) == 2


@pytest.mark.parametrize("fitted", [False, True])
def test_a_list_of_unlike_models(fitted):
    xgboost, lightgbm = pytest.importorskip("xgboost"), pytest.importorskip("lightgbm")
    labels = np.arange(3) if fitted else WORDS  # XGBoost itself takes only codes.
    by_name = make_column_transformer((StandardScaler(), COLUMNS[5:1:-1]))
    pool = [
        make_pipeline(by_name, LogisticRegression()),
        xgboost.XGBClassifier(n_estimators=5, n_jobs=1),
        lightgbm.LGBMClassifier(n_estimators=5, verbose=-1, n_jobs=1),
        SVC(),
        forest(),
    ]
    trained = [clone(member).fit(FRAME, y) for member in pool]
    model = keep_all(trained if fitted else pool, FRAME, labels[y])
    answers = [
        m.predict_proba(FRAME_NEW)
        if hasattr(m, "predict_proba")
        else np.eye(3)[m.predict(FRAME_NEW)]
        for m in trained
    ]
    assert model.n_estimators_ == 5
    assert_allclose(model.predict_proba(FRAME_NEW), np.mean(answers, axis=0), atol=1e-6)
    assert_array_equal(model.to_sklearn().predict(FRAME_NEW), model.predict(FRAME_NEW))
    assert prune([clone(pool[2]).fit(X, y)], FRAME_NEW, y_new).n_estimators_ == 1


def test_members_that_never_saw_a_class_are_aligned():
    partial = [GaussianNB().fit(X[y != c], WORDS[y[y != c]]) for c in range(3)]
    padded = [
        np.insert(m.predict_proba(X_new), c, 0, axis=1) for c, m in enumerate(partial)
    ]
    model = keep_all(partial, X_new, WORDS[y_new])
    assert_allclose(model.predict_proba(X_new), np.mean(padded, axis=0))
    assert_allclose(
        model.estimators_[0].predict_proba(X_new), padded[model.selected_indices_[0]]
    )


def test_make_pool_flattens_and_expands():
    bagging = clone(ENSEMBLES["resampled columns"]).fit(FRAME, WORDS[y])
    flat = make_pool(bagging, prefix="bag")
    assert_allclose(
        keep_all(flat, FRAME, WORDS[y]).predict_proba(FRAME),
        bagging.predict_proba(FRAME),
    )
    mixed = prune(flat + fitted_library(FRAME, WORDS[y]), FRAME_NEW, WORDS[y_new])
    assert mixed.pool_diversity_.n_members == 15
    grid = make_pool(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1, 9]})
    assert [(name, m[-1].C) for name, m in grid] == [
        ("svc(svc.C=1)", 1),
        ("svc(svc.C=9)", 9),
    ]
    parent = ENSEMBLES["voting in a pipeline"]
    expected = clone(parent).fit(X, y).predict(X_new)
    assert_array_equal(
        keep_all(make_pool(parent), X, y, voting="hard").predict(X_new), expected
    )
    with pytest.raises(ValueError, match="no members until it is fitted"):
        make_pool(forest())


@pytest.mark.parametrize(
    ("pool", "message"),
    [
        (
            ens.GradientBoostingClassifier(n_estimators=2).fit(X, y),
            "corrections.*Put it in a list",
        ),
        (
            make_pipeline(ens.HistGradientBoostingClassifier()),
            "corrections.*Put it in a list",
        ),
        (OneVsRestClassifier(GaussianNB()).fit(X, y), "single voter"),
        (ens.RandomForestRegressor(), "regressor"),
        ([LinearRegression()], "regressor"),
        (GridSearchCV(forest(), {}, refit=False), "refit=False"),
        (forest().fit(X, np.c_[y, y]), "several outputs"),
        (ens.StackingClassifier(fitted_library(X, y), cv="prefit"), "its estimators"),
        ([SVC], "not a classifier instance"),
        (
            [GaussianNB().fit(X, y), GaussianNB().fit(X, WORDS[y])],
            "Train all members on the same",
        ),
    ],
)
def test_pools_that_cannot_vote_are_explained(pool, message):
    with pytest.raises((ValueError, TypeError), match=message):
        prune(pool, X_new, y_new)


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize("kind", ["forest", "bagged columns", "list"])
@pytest.mark.parametrize("container", ["list", "pandas", "polars", "csr", "csc", "coo"])
def test_containers_give_the_same_model(container, kind, fitted):
    def convert(rows):
        if container == "polars":
            return pytest.importorskip("polars").DataFrame(rows, schema=COLUMNS)
        if container in ("list", "pandas"):
            return (
                rows.tolist()
                if container == "list"
                else pd.DataFrame(rows, rows[:, 0], COLUMNS)
            )
        return sparse.csr_array(rows).asformat(container)

    def build(convert):
        pool = (
            [LogisticRegression(tol=tol) for tol in (0.1, 0.03, 1e-4)]
            if kind == "list"
            else ENSEMBLES[kind]
        )
        if not fitted:
            return prune(
                pool, convert(X), y, n_estimators=2, cv=2 if kind == "list" else "auto"
            )
        pool = (
            [m.fit(convert(X), y) for m in pool]
            if kind == "list"
            else clone(pool).fit(convert(X), y)
        )
        return prune(pool, convert(X_new), y_new, n_estimators=2)

    model = build(convert)
    if container in ("csr", "csc", "coo") and kind != "list":
        # Trees grow differently on sparse input, but must read it the same way.
        assert_allclose(model.predict_proba(convert(X)), model.predict_proba(X))
    else:
        assert_allclose(
            model.predict_proba(convert(X)), build(np.array).predict_proba(X), atol=1e-6
        )


def test_raw_text():
    texts = [f"{WORDS[label]} filler{at % 7}" for at, label in enumerate(y)]
    listed = [
        make_pipeline(CountVectorizer(), m)
        for m in (MultinomialNB(), MultinomialNB(alpha=0.1))
    ]
    for pool in (listed, make_pipeline(CountVectorizer(), forest())):
        for rows in (texts, np.array(texts), pd.Series(texts)):
            assert prune(pool, rows, y, cv=2).predict(
                ["cat", "ant filler1"]
            ).tolist() == [
                2,
                0,
            ]


def test_nan_and_categorical_columns():
    frame = FRAME.mask(FRAME > 1.5).assign(kind=pd.Categorical(WORDS[y]))
    encode = make_column_transformer(
        (OneHotEncoder(), ["kind"]), remainder=SimpleImputer()
    )
    pool = [
        ens.HistGradientBoostingClassifier(
            max_iter=5, categorical_features="from_dtype"
        ),
        make_pipeline(encode, LogisticRegression()),
    ]
    assert prune(pool, frame, y).score(frame, y) == 1
    holes = frame[COLUMNS].to_numpy()
    parent = forest(n_estimators=30).fit(holes, y)
    model = prune(parent, holes, y, n_estimators=1.0)
    assert model.cv_ == "oob"
    assert_array_equal(model.predict_proba(holes), parent.predict_proba(holes))
    for bad, message in [
        (sparse.csr_array(holes), "NaN"),
        (np.full((1, 8), np.inf), "infinity"),
    ]:
        with pytest.raises(ValueError, match=message):
            model.predict(bad)


@pytest.mark.parametrize(
    "kind", ["forest", "bagged columns", "pipeline", "hard voting", "search"]
)
def test_columns_are_matched_by_name_in_fit_and_fixed_after_it(kind):
    parent = clone(ENSEMBLES[kind]).fit(FRAME, y)
    model = prune(parent, FRAME_NEW, y_new)
    with pytest.warns(UserWarning, match="valid feature names"):
        unnamed = prune(parent, X_new, y_new)
    for bad in (FRAME_NEW[COLUMNS[::-1]], FRAME_NEW.rename(columns=str.upper)):
        for call in (model.predict, model.estimators_[0].predict, unnamed.predict):
            with pytest.raises(ValueError, match="feature names should match"):
                call(bad)
    with pytest.raises(ValueError, match="feature names should match"):
        prune(parent, FRAME_NEW.rename(columns=str.upper), y_new)
    other = FRAME_NEW[COLUMNS[::-1]]
    matched = prune(parent, other, y_new)
    assert_array_equal(matched.predict_proba(other), model.predict_proba(FRAME_NEW))
    if kind == "forest":
        assert_allclose(matched.feature_importances_[::-1], model.feature_importances_)


def test_reordered_integer_columns_are_refused():
    frame = pd.DataFrame(X)
    with pytest.raises(ValueError, match="Select and order them"):
        prune(forest(), frame, y).predict(frame.iloc[:, ::-1])


@pytest.fixture(
    scope="module", params=[forest(), library()[1:4]], ids=["forest", "list"]
)
def pruned_on_codes(request):
    return prune(request.param, X, y % 2)


@pytest.mark.parametrize(
    "convert",
    [
        lambda y: WORDS[y],
        lambda y: WORDS[y].tolist(),
        lambda y: y.astype(bool),
        lambda y: 2 * y - 1,
        lambda y: y + 1.0,
        lambda y: pd.Series(pd.Categorical(WORDS[y], categories=["cat", "bee", "ant"])),
        lambda y: pd.Series(y, dtype="Int64"),
        lambda y: pd.Series(y, dtype="boolean"),
        lambda y: pd.Series(WORDS[y], dtype="string"),
    ],
)
def test_label_types_give_the_same_members(convert, pruned_on_codes):
    expected = pruned_on_codes
    model = clone(expected).fit(X, convert(y % 2))
    assert_array_equal(model.selected_indices_, expected.selected_indices_)
    assert model.predict(X_new).tolist() == list(convert(expected.predict(X_new)))


@pytest.mark.parametrize(
    "criterion", ["brier", "balanced_accuracy", "min_margin", "log_loss"]
)
def test_absent_and_single_row_classes(criterion):
    parent = forest().fit(X, WORDS[y])
    model = prune(
        parent, X_new[y_new > 0], WORDS[y_new[y_new > 0]], criterion=criterion
    )
    assert_array_equal(model.classes_, WORDS)
    lonely = np.r_[1, np.zeros(199, int)]
    few = library()[1:3]
    for pool, cv in [(forest(), "auto"), (few, "auto"), (few, 0.3)]:
        for labels in (lonely, np.where(lonely, 3, y)):
            model = prune(pool, X, labels, criterion=criterion, cv=cv)
            assert model.predict_proba(X).shape == (200, len(set(labels)))


@pytest.mark.parametrize("listed", [False, True])
@pytest.mark.parametrize(
    ("known", "given", "message"),
    [
        (["no", "yes"], ["no", "Yes"], r"\['Yes', 'no'\].*\['no', 'yes'\]"),
        ([0, 1], ["0", "1"], r"\['0', '1'\].*\[0, 1\]"),
        ([0, 1], [0, 2], r"\[0, 2\].*\[0, 1\]"),
        (["no", "yes"], ["no", None], r"missing labels.*\['no'\].*\['no', 'yes'\]"),
        ([0, 1], [1, np.nan], r"missing labels.*\[1.0\].*\[0, 1\]"),
        ([0, 1], [1, pd.NA], r"missing labels.*\[1\].*\[0, 1\]"),
    ],
)
def test_unknown_and_missing_labels_show_both_sets(known, given, message, listed):
    parent = forest().fit(X, known * 100)
    with pytest.raises(ValueError, match=message):
        prune([parent] if listed else parent, X_new, given * 100)


class Faulty(GaussianNB):
    def predict(self, X):
        raise KeyError("boom")

    def predict_proba(self, X):
        return np.full((len(X), 3), np.nan)


@pytest.mark.parametrize(
    ("member", "voting", "message"),
    [
        (Faulty().fit(X, y), "soft", "NaN"),
        (Faulty().fit(X, y), "hard", "boom"),
        (Threshold(0, np.nan, 1), "hard", "missing labels"),
        (Threshold(0, 0, 7), "hard", r"\[0, 7\].*\[0, 1, 2\]"),
    ],
)
def test_a_faulty_member_is_named(member, voting, message):
    with pytest.raises((ValueError, KeyError), match=f"Member 'culprit'.*{message}"):
        prune([*fitted_library(X, y), ("culprit", member)], X_new, y_new, voting=voting)


def test_probabilities_beyond_working_memory_give_the_same_model():
    expected = prune(forest(), X, y)
    with config_context(working_memory=0):
        model = prune(forest(), X, y)
    assert_array_equal(model.selected_indices_, expected.selected_indices_)
    assert_allclose(
        model.selection_path_["cv_loss"], expected.selection_path_["cv_loss"]
    )
