import numpy as np
import pytest

from skdiversity import select_members
from skdiversity._prune.selection import sizing
from skdiversity.criteria import Criterion


class CountedLoss(Criterion):
    sized_by, on_votes, n_scored = "log_loss", False, 0

    def evaluate_all(self, shares, votes):
        CountedLoss.n_scored += len(shares)
        return np.log(shares[:, votes.y, np.arange(votes.n_rows)]).mean(axis=1)


def select(n_members, **options):
    rng = np.random.default_rng(0)
    signal = rng.normal(size=(200, 1))
    y = 2 * signal[:, 0] + rng.logistic(size=200) > 0
    table = 1 / (1 + np.exp(-3 * signal - rng.normal(size=(200, n_members))))
    CountedLoss.n_scored = 0
    found = select_members(y, table, criterion=CountedLoss(), **options)
    return found, CountedLoss.n_scored


@pytest.mark.parametrize("replace", [False, True])
def test_the_default_size_scores_about_linearly_many_subsets(monkeypatch, replace):
    monkeypatch.setattr(sizing, "LARGE_SEARCH", 0)
    (found, few), (_, many) = (select(n, replace=replace) for n in (110, 330))
    assert many < 5 * few
    fixed, _ = select(110, replace=replace, n_estimators=found.size)
    assert found.indices.tolist() == fixed.indices.tolist()


def test_batches_find_about_the_loss_of_single_steps(monkeypatch):
    exact = select(110)[0].path["cv_loss"]
    monkeypatch.setattr(sizing, "LARGE_SEARCH", 0)
    rough = select(110)[0].path["cv_loss"]
    assert rough[:10] == pytest.approx(exact[:10])
    assert rough == pytest.approx(exact[: len(rough)], rel=0.02)
