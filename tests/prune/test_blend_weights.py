import pickle

import numpy as np
import pytest
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.linear_model import LinearRegression, LogisticRegression, RidgeClassifier
from sklearn.metrics import f1_score, log_loss, mean_squared_error
from sklearn.model_selection import GridSearchCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skdiversity import (
    DiversityPruningClassifier,
    DiversityPruningRegressor,
    ShrunkClassifier,
    Tolerance,
    select_members,
)

X, y = make_classification(2400, n_informative=8, weights=[0.88], random_state=0)
TRAIN, CHOOSE, TEST = slice(400), slice(400, 1400), slice(1400, None)


def library():
    return {
        "bayes": GaussianNB(),
        "tree": DecisionTreeClassifier(max_depth=4, random_state=0),
        "linear": LogisticRegression(),
        "near": KNeighborsClassifier(15),
    }


POOL = {name: model.fit(X[TRAIN], y[TRAIN]) for name, model in library().items()}


def fit(pool=POOL, weights="blend", **options):
    model = DiversityPruningClassifier(pool, weights=weights, random_state=0, **options)
    return model.fit(X[CHOOSE], y[CHOOSE])


def test_a_blend_beats_the_vote():
    blend, vote = (fit(weights=w).predict_proba(X[TEST]) for w in ("blend", "auto"))
    assert log_loss(y[TEST], blend) < 0.97 * log_loss(y[TEST], vote)


def test_a_metric_of_labels_moves_the_threshold_in_every_prediction():
    model = fit(criterion="f1")
    labels, proba = model.predict(X[TEST]), model.predict_proba(X[TEST])
    assert f1_score(y[TEST], labels) > f1_score(y[TEST], proba.argmax(axis=1))
    stages = list(model.staged_predict_proba(X[TEST]))
    assert len(stages) == model.n_estimators_ > 1
    assert np.sum(stages, axis=2) == pytest.approx(1)
    assert np.array_equal(stages[-1], proba)
    assert np.array_equal(list(model.staged_predict(X[TEST]))[-1], labels)
    stored = pickle.dumps(model)
    assert b"_blend." not in stored
    assert np.array_equal(pickle.loads(stored).predict(X[TEST]), labels)


def test_n_estimators_is_a_limit():
    assert fit().n_estimators_ > 2 >= fit(n_estimators=2).n_estimators_


def test_a_diversity_criterion_still_chooses_the_members():
    forest = RandomForestClassifier(12, random_state=0).fit(X[CHOOSE], y[CHOOSE])
    options = {"criterion": "disagreement", "n_estimators": 4}
    blend, vote = fit(forest, **options), fit(forest, "auto", **options)
    assert (blend.cv_, blend.voting_) == ("oob", "blend")
    assert set(blend.selected_indices_) <= set(vote.selected_indices_)


def test_members_without_probabilities_are_blended_by_their_labels():
    model = fit(POOL | {"ridge": RidgeClassifier().fit(X[TRAIN], y[TRAIN])})
    assert log_loss(y[TEST], model.predict_proba(X[TEST])) < 0.3


def test_a_skipped_member_shifts_nothing():
    broken = {"broken": KNeighborsClassifier(5000)} | library()
    with pytest.warns(UserWarning, match="skipped"):
        model = fit(broken, on_error="skip")
    assert np.allclose(model.predict_proba(X), fit(library()).predict_proba(X))


@pytest.mark.usefixtures("little_work")
def test_a_blend_can_be_shrunk():
    blend = fit()
    small = ShrunkClassifier(blend, max_nodes=60, random_state=0).fit(X[CHOOSE])
    assert np.mean(small.predict(X[TEST]) == blend.predict(X[TEST])) > 0.95


def test_a_grid_search_prefers_the_blend_of_regressors():
    X, y = make_friedman1(400, random_state=0)
    pool = [LinearRegression(), KNeighborsRegressor(20), DecisionTreeRegressor()]
    pipeline = make_pipeline(StandardScaler(), DiversityPruningRegressor(pool))
    grid = {"diversitypruningregressor__weights": ["uniform", "blend"]}
    search = GridSearchCV(pipeline, grid, cv=2).fit(X, y)
    assert search.best_estimator_[-1].voting_ == "blend"
    assert mean_squared_error(y, search.predict(X)) < 0.3 * y.var()


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"n_estimators": Tolerance(0.01)}, "a Tolerance.*ShrunkClassifier"),
        ({"max_nodes": 100}, "max_nodes.*ShrunkClassifier"),
        ({"criterion": "fidelity"}, "fitted to the targets"),
        ({"voting": "product"}, "product of its own"),
    ],
)
def test_what_a_blend_cannot_do_is_refused(options, message):
    with pytest.raises(ValueError, match=message):
        fit(**options)


def test_a_blend_is_never_passed_off_as_a_vote():
    trees = DiversityPruningRegressor(RandomForestRegressor(5), weights="blend")
    for export in fit().to_sklearn, trees.fit(X[TRAIN], X[TRAIN, 0]).to_onnx:
        with pytest.raises(ValueError, match="No other library combines"):
            export()
    with pytest.raises(ValueError, match="blend_predictions"):
        select_members([0, 1], [[0, 1], [1, 1]], weights="blend")
