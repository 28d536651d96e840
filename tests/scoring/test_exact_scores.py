"""A score of stored answers is the one that the scorer gives the model itself."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
from scipy import sparse
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.svm import LinearSVC

from skdiversity._core.models.inputs import take_rows
from skdiversity._scoring.answers import Answers, Features
from skdiversity._scoring.influence import ScoredRows
from skdiversity._scoring.paired import PairedScores

X, Y = make_classification(150, 60, n_informative=4, n_redundant=56, random_state=0)
TWO = np.arange(2)
MODELS = {
    "tiny probabilities": (GaussianNB().fit(X, Y), 3 * X),
    "single precision": (GaussianNB().fit(X.astype("f"), Y), 3 * X.astype("f")),
    "saturated margins": (LogisticRegression().fit(X, Y), 500 * X),
    "own threshold": (
        FixedThresholdClassifier(LogisticRegression(), threshold=0.9).fit(X, Y),
        X,
    ),
}


def confident_hits(model, X, y):
    return np.mean((model.predict(X) == y) * model.predict_proba(X).max(axis=1))


def paired_with(model, scoring, X, y=Y, classes=TWO, has_features=True):
    features = Features(X, np.arange(len(y))) if has_features else None
    rows = ScoredRows(y, classes, features=features)
    return PairedScores(scoring, rows, Answers.of_model(model, X, classes))


@pytest.mark.parametrize("name", MODELS)
@pytest.mark.parametrize(
    "scoring",
    ["accuracy", "roc_auc", "neg_log_loss", "average_precision", confident_hits],
)
def test_scores_are_scikit_learns(name, scoring):
    model, rows = MODELS[name]
    expected = get_scorer(scoring)(model, rows, Y)
    score = paired_with(model, scoring, rows).reference_score
    assert score == pytest.approx(expected, rel=1e-6)


def test_margins_rank_but_are_no_probabilities():
    model = LinearSVC().fit(X, Y)
    paired = paired_with(model, "average_precision", X)
    assert paired.reference_score == get_scorer("average_precision")(model, X, Y)
    gain = paired.difference(GaussianNB().fit(X, Y).predict_proba(X).T, 0.9)
    assert -1 < gain.low < gain.estimate < gain.high < 1
    for scoring in "neg_log_loss", confident_hits:
        with pytest.raises(ValueError, match="no predict_proba"):
            paired_with(model, scoring, X)


def first_column(X):
    return X[:, [0]].toarray()[:, 0] if sparse.issparse(X) else np.asarray(X)[:, 0]


def predicts_a_segment(model, X, y):
    rows = np.flatnonzero(first_column(X) > 0.5)
    return -np.abs(model.predict(take_rows(X, rows)) - y[rows]).mean()


@pytest.mark.parametrize(
    "form", [np.asarray, pd.DataFrame, sparse.csr_array, partial(np.array, dtype="O")]
)
def test_a_scorer_gets_the_features_and_may_predict_a_part(form):
    rows = form(np.vstack([X[:100], X[:50]])[:, :4])
    model = Ridge().fit(rows, Y)
    paired = paired_with(model, predicts_a_segment, rows, classes=np.array([]))
    assert paired.reference_score == pytest.approx(predicts_a_segment(model, rows, Y))


def test_rows_are_told_apart_once_however_often_a_segment_is_scored():
    printed = []

    class Note:
        def __repr__(self):
            printed.append(self)
            return "a note"

        def __reduce__(self):  # A local class could not be hashed.
            return str, ()

    def on_first_rows(model, X, y):
        first = X[:, 0] < 4
        return np.mean(model.predict(X[first]) == y[first])

    y, features = np.arange(100) % 2, np.array([[at, Note()] for at in range(100)])
    rows = ScoredRows(y, TWO, features=Features(features, np.arange(100)))
    PairedScores(on_first_rows, rows, np.eye(2)[:, y]).loss(np.eye(2)[:, y], 0.9)
    assert printed.count(features[-1, 1]) == 1


def test_a_small_segment_promises_no_more_than_its_rows_can():
    def on_last_rows(model, X, y):
        return (model.predict(X) == y)[X[:, 0] >= 380].mean()

    y, features = np.arange(400) % 2, np.arange(400)[:, None]
    rows = ScoredRows(y, TWO, features=Features(features, np.arange(400)))
    perfect = np.eye(2)[:, y]
    bound = PairedScores(on_last_rows, rows, perfect).loss(perfect, 0.9)[1]
    assert bound == pytest.approx(1 - 0.1 ** (1 / 20), rel=0.15)


@pytest.mark.parametrize(
    "read",
    [
        lambda X: X[:, 0],
        lambda X: X["age"],
        np.asarray,
        lambda X: X.iloc,
        lambda X: X == 1,
        list,
    ],
)
def test_without_features_reading_them_is_an_error(read):
    model = MODELS["own threshold"][0]
    with pytest.raises(TypeError, match="The scorer reads X"):
        paired_with(model, lambda _, X, y: len(read(X)), X, has_features=False)


def test_without_features_rows_can_still_be_picked():
    def recall(model, X, y):
        return model.predict(X[y == 1, :][: X.shape[0]]).mean()

    model = MODELS["own threshold"][0]
    paired = paired_with(model, recall, X, has_features=False)
    assert paired.reference_score == recall(model, X, Y)


def test_changed_rows_are_refused_even_if_changed_in_place():
    def without_a_column(model, X, y):
        X[:, 0] = 0
        return model.score(X, y)

    with pytest.raises(TypeError, match="changed rows"):
        paired_with(MODELS["own threshold"][0], without_a_column, X)
    assert X[:, 0].all()
