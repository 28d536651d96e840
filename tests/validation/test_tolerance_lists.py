import pickle

import pytest
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.ensemble import AdaBoostClassifier, RandomForestClassifier
from sklearn.metrics import get_scorer

from skdiversity import DiversityPruningClassifier, Tolerance, select_members

X, y = make_classification(2400, n_informative=6, random_state=0)
FOREST = RandomForestClassifier(12, random_state=0).fit(X[:400], y[:400])
BOTH = [Tolerance(0.08, "accuracy"), Tolerance(0.02, "roc_auc")]


def fit(**options):
    model = clone(DiversityPruningClassifier(FOREST, random_state=0, **options))
    return model.fit(X[400:800], y[400:800], X_check=X[800:], y_check=y[800:])


def test_the_strictest_tolerance_decides_and_each_reports_its_own_score():
    model = fit(n_estimators=BOTH)
    alone = [fit(n_estimators=each).n_estimators_ for each in BOTH]
    assert model.n_estimators_ == max(alone) > min(alone)
    for tolerance, result in zip(BOTH, model.tolerance_, strict=True):
        scorer = get_scorer(tolerance.scoring)
        lost = scorer(FOREST, X[800:], y[800:]) - scorer(model, X[800:], y[800:])
        assert result.estimate == pytest.approx(lost)
        assert result.bound <= tolerance.loss
    assert repr(pickle.loads(pickle.dumps(model)).tolerance_) == repr(model.tolerance_)


@pytest.mark.usefixtures("little_work")
def test_shrunk_trees_keep_every_tolerance():
    results = fit(max_nodes=BOTH).tolerance_
    assert [(r.kept, r.shown) for r in results] == [("shrunk trees", True)] * 2


def test_a_table_takes_a_list_too():
    table = [tree.predict_proba(X[400:]) for tree in FOREST]
    found = select_members(y[400:], table, n_estimators=BOTH)
    assert [result.scoring for result in found.tolerance] == ["accuracy", "roc_auc"]
    with pytest.raises(ValueError, match="'r2' cannot score"):
        select_members(y[400:], table, n_estimators=[*BOTH, Tolerance(0.1, "r2")])


def test_adaboost_is_judged_by_its_own_probabilities():
    booster = AdaBoostClassifier(n_estimators=5, random_state=0).fit(X[:400], y[:400])
    tolerance = Tolerance(0.05, "neg_brier_score")
    model = DiversityPruningClassifier(booster, n_estimators=tolerance)
    model.fit(X[400:800], y[400:800], X_check=X[800:], y_check=y[800:])
    own = get_scorer("neg_brier_score")(booster, X[800:], y[800:])
    assert model.tolerance_.pool_score == pytest.approx(own)


def test_a_scorer_gets_the_features_of_the_judging_rows():
    def on_segment(model, X, y):
        return (model.predict(X) == y)[X[:, 0] > 0].mean()

    result = fit(n_estimators=Tolerance(0.05, on_segment)).tolerance_
    assert result.pool_score == pytest.approx(on_segment(FOREST, X[800:], y[800:]))
