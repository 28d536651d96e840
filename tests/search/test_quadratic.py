"""The quadratic search against the enumeration of its literal objective."""

from itertools import combinations

import numpy as np
import pytest
import reference

from skdiversity import select_members


def cost(matrix, subset):
    return matrix[np.ix_(subset, subset)].sum()


def least_cost(matrix, size):
    return min(cost(matrix, s) for s in combinations(range(len(matrix)), size))


@pytest.mark.parametrize("enumerates", [True, False])
@pytest.mark.parametrize("seed", range(6))
def test_small_pools_reach_the_optimum(seed, enumerates, monkeypatch):
    if not enumerates:
        monkeypatch.setattr("skdiversity.search._joint_errors.MAX_ENUMERATED", 1)
    case = reference.random_case(seed, weighted=seed > 2, n_rows=25, n_members=11)
    matrix = np.array(reference.quadratic_matrix(case), dtype=float)
    for size in 1, 4, 8, 11:
        found = select_members(
            case.y, case.labels, search="quadratic", n_estimators=size, **case.options
        )
        assert len(found.indices) == size
        assert cost(matrix, found.indices) == pytest.approx(least_cost(matrix, size))
        assert found.optimal == (True if enumerates or size == 11 else None)


def test_auto_solves_the_size_that_it_keeps_among_the_members_with_a_weight():
    case = reference.random_case(2, n_rows=60, n_members=9)
    weights = [0] + [1] * 8
    found = select_members(case.y, case.labels, search="quadratic", weights=weights)
    matrix = np.array(reference.quadratic_matrix(case), dtype=float)
    assert 0 not in found.indices
    best = least_cost(matrix[1:, 1:], found.size)
    assert cost(matrix, found.indices) == pytest.approx(best)


def test_regression_is_refused():
    options = {"criterion": "squared_error", "search": "quadratic"}
    with pytest.raises(ValueError, match="'quadratic' cannot be used with regression"):
        select_members([0.5, 1.5], [[0.4, 0.7], [1.1, 1.6]], **options)
