"""Screening by ceilings picks what calling scikit-learn for every candidate picks."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score

from skdiversity import select_members
from skdiversity.criteria import Criterion

METRICS = {"roc_auc": roc_auc_score, "average_precision": average_precision_score}


class Literal(Criterion):
    def __init__(self, metric):
        self.metric = metric

    def evaluate_all(self, shares, votes):
        options = {"sample_weight": votes.sample_weight}
        ranked = shares[:, 1].round(12)
        return np.array([self.metric(votes.y, own, **options) for own in ranked])


@pytest.mark.parametrize("name", METRICS)
@pytest.mark.parametrize(
    "kind", ["rare class", "near twins", "rounded", "sure members", "repeated rows"]
)
@pytest.mark.parametrize("search", ["forward", "backward"])
def test_no_ceiling_rules_out_the_best(name, kind, search, monkeypatch):
    monkeypatch.setattr("skdiversity.criteria._scorer._FEW_ENTRIES", 1)
    rng = np.random.default_rng(0)
    y = (rng.random(500) < (0.05 if kind == "rare class" else 0.6)).astype(int)
    logits = (2 * y - 1 + 1.5 * rng.normal(size=500))[:, None]
    noise = rng.normal(size=(500, 8))
    table = {
        "rare class": expit(logits + noise - 4),
        "near twins": expit(logits + 1e-3 * noise),
        "rounded": expit(logits + noise).round(2),
        "sure members": (0.5 + logits + noise).clip(0, 1),
        "repeated rows": expit(logits.round() + noise[:1]),
    }[kind]
    options = {"n_estimators": 5, "search": search}
    if search == "backward":
        options["sample_weight"] = rng.random(500)
    fast, literal = (
        select_members(y, table, criterion=criterion, **options).path
        for criterion in (name, Literal(METRICS[name]))
    )
    assert fast["members"][-1].tolist() == literal["members"][-1].tolist()
    assert_allclose(fast["criterion"], literal["criterion"], atol=1e-12)
