"""Whole fits as users get them, with no constant patched."""

import numpy as np
from sklearn.datasets import make_classification
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import log_loss
from sklearn.tree import DecisionTreeClassifier

from skdiversity import ShrunkClassifier

X, y = make_classification(9000, 6, n_informative=4, flip_y=0.5, random_state=0)
FIT, NEW = slice(1000), slice(1000, None)


def test_on_noisy_rows_neither_labels_nor_more_nodes_hurt():
    parent = HistGradientBoostingClassifier(
        learning_rate=0.03, max_iter=60, max_leaf_nodes=12, random_state=0
    ).fit(X[FIT], y[FIT])

    def loss(model):
        return log_loss(y[NEW], model.predict_proba(X[NEW]))

    few, many, unlabelled = (
        loss(ShrunkClassifier(parent, max_nodes=n, random_state=0).fit(X[FIT], labels))
        for n, labels in [(40, y[FIT]), (650, y[FIT]), (650, None)]
    )
    assert many < min(few, unlabelled, loss(parent)) + 0.001
    assert few < loss(parent) + 0.01


def test_it_stops_short_of_a_budget_that_adds_nothing():
    parent = DecisionTreeClassifier(max_depth=2).fit(X[FIT], y[FIT])
    small = ShrunkClassifier(parent, max_nodes=4000, random_state=0).fit(X[FIT], y[FIT])
    assert small.n_nodes_ < 400
    assert np.abs(small.predict_proba(X) - parent.predict_proba(X)).mean() < 0.003
