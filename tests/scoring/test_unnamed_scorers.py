"""scikit-learn 1.6 cannot print a scorer that is made of a partial, but can call it."""

from functools import partial

import numpy as np
import pytest
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import fbeta_score, make_scorer, mean_pinball_loss

from skdiversity import (
    Tolerance,
    blend_predictions,
    compare_criteria,
    pruning_report,
    select_members,
)

X, Y = make_classification(80, 4, random_state=0)
FOREST = RandomForestClassifier(3, max_depth=2, random_state=0).fit(X[::2], Y[::2])
TABLE = np.column_stack([tree.predict_proba(X)[:, 1] for tree in FOREST])
UNNAMED = make_scorer(partial(fbeta_score, beta=2))
NAMED = make_scorer(fbeta_score, beta=2)


def selected(scorer):
    return select_members(Y, TABLE, criterion=scorer, n_estimators=2).indices


def tolerated(scorer):
    size = Tolerance(0.5, scorer)
    return select_members(Y, TABLE, n_estimators=size, random_state=0).indices


def reported(scorer):
    report = pruning_report(FOREST[0], X, Y, baseline=FOREST, scoring=scorer)
    return next(iter(report.values()))


def compared(scorer):
    options = {"criteria": ["brier"], "n_estimators": 2, "builtin_baselines": False}
    result = compare_criteria(X, Y, pool=FOREST, scoring=scorer, cv=2, **options)
    return [record["score"] for record in result.records]


@pytest.mark.parametrize("result", [selected, tolerated, reported, compared])
def test_a_scorer_of_a_partial_does_what_its_named_twin_does(result):
    assert result(UNNAMED) == pytest.approx(result(NAMED))


def test_a_blend_follows_a_scorer_of_a_partial():
    loss = partial(mean_pinball_loss, alpha=0.9)
    y = X[:, 0]
    table = y[:, None] + np.random.default_rng(0).normal(0, 0.5, (len(y), 2))
    scorer = make_scorer(loss, greater_is_better=False)
    blend = blend_predictions(y, table, scoring=scorer, cv=2)
    assert np.mean(blend.predict(table) > y) == pytest.approx(0.9, abs=0.1)
