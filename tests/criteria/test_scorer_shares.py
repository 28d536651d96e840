"""A scorer that is a criterion gets the vote as its X."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import softmax

from skdiversity import select_members

RNG = np.random.default_rng(0)
Y = np.arange(90) % 3
PROBA = softmax(np.eye(3)[Y][:, None] + RNG.normal(size=(90, 5, 3)), axis=2)
SCALES = np.array([3, 4, 9])


def true_share(model, X, y):
    return X[np.arange(len(y)), y].mean()


def scaled_accuracy(model, X, y):
    return np.mean(model.predict(X * SCALES) == y)


@pytest.mark.parametrize("size", [3, "auto"])
@pytest.mark.parametrize(
    ("scorer", "literal"),
    [
        (true_share, lambda shares: shares[np.arange(90), Y].mean()),
        (scaled_accuracy, lambda shares: np.mean((shares * SCALES).argmax(1) == Y)),
    ],
)
def test_it_may_read_and_change_the_shares(scorer, literal, size):
    path = select_members(Y, PROBA, criterion=scorer, n_estimators=size).path
    expected = [literal(PROBA[:, members].mean(axis=1)) for members in path["members"]]
    assert_allclose(path["criterion"], expected)


def test_numbers_come_as_one_column():
    def doubled(model, X, y):
        assert X.shape == (len(y), 1)
        return -np.abs(model.predict(2 * X) - y).mean()

    y = RNG.normal(size=40)
    table = {"near": y + 0.1, "half": y / 2}
    assert select_members(y, table, criterion=doubled, n_estimators=1).names == ["half"]
