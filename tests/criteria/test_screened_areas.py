"""A rare class's shares crowd near zero, where the screening narrows its bins."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import make_scorer, roc_auc_score

from skdiversity import select_members


def called_each_time(y_true, scores, sample_weight=None):
    return roc_auc_score(y_true, scores, sample_weight=sample_weight)


@pytest.mark.parametrize("noise", [1, 1e-3])
@pytest.mark.parametrize("search", ["forward", "backward"])
def test_no_ceiling_rules_out_the_best(search, noise):
    rng = np.random.default_rng(0)
    y = (rng.random(500) < 0.05).astype(int)
    logits = (2 * y - 5 + 1.5 * rng.normal(size=500))[:, None]
    table = expit(logits + noise * rng.normal(size=(500, 8)))
    slow = make_scorer(called_each_time, response_method="predict_proba")
    options = {"n_estimators": 5, "search": search, "sample_weight": rng.random(500)}
    fast, literal = (
        select_members(y, table, criterion=criterion, **options).path
        for criterion in ("roc_auc", slow)
    )
    assert fast["members"][-1].tolist() == literal["members"][-1].tolist()
    assert_allclose(fast["criterion"], literal["criterion"], atol=1e-12)
