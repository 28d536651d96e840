"""The Pareto search against the paper's pseudo-code, and against enumeration."""

from itertools import combinations
from math import ceil, log

import numpy as np
import pytest
import reference

from skdiversity import select_members
from skdiversity.search import Pareto


def literal_pareto(name, case, size, seed):
    """Return the subsets that it visits. It draws as the package does."""
    rng, n = np.random.RandomState(seed), case.n_members
    population, seen = [], []

    def value(subset):
        return reference.value(name, case, subset)

    def weakly_dominates(first, second):
        return value(first) >= value(second) and len(first) <= len(second)

    def offer(new):
        seen.append(new)
        for old in population:
            if weakly_dominates(old, new) and not weakly_dominates(new, old):
                return False
        kept = [old for old in population if not weakly_dominates(new, old)]
        population[:] = sorted([*kept, new], key=len)
        return True

    def variable_depth_search(subset):
        free = set(range(n))
        while flips := [j for j in sorted(free) if 1 <= len(subset ^ {j}) <= size]:
            j = max(flips, key=lambda j: (value(subset ^ {j}), j in subset))
            free.remove(j)
            subset = subset ^ {j}
            yield subset

    n_first = min(max(rng.binomial(n, 0.5), 1), size)
    offer(set(rng.permutation(n)[:n_first].tolist()))
    starts = []
    for _ in range(ceil(n**2 * log(n))):
        parent = population[rng.randint(len(population))]
        child = parent ^ {j for j in range(n) if rng.random_sample() < 1 / n}
        if 1 <= len(child) <= size and child not in starts and offer(child):
            starts.append(child)
            for subset in variable_depth_search(child):
                offer(subset)
    return [sorted(subset) for subset in seen]


@pytest.mark.parametrize("name", ["accuracy", "brier"])
@pytest.mark.parametrize("seed", range(3))
def test_it_keeps_the_best_that_the_pseudo_code_visits(name, seed, monkeypatch):
    visited, evolve = [], Pareto._evolve

    def recorded(*arguments):
        for subset, value in evolve(*arguments):
            visited.append(subset.tolist())
            yield subset, value

    monkeypatch.setattr(Pareto, "_evolve", recorded)
    case = reference.random_case(seed + 1, n_rows=15, n_members=7)
    options = {"criterion": name, "n_estimators": 5} | case.options
    path = select_members(
        case.y, case.labels, search=Pareto(None, seed), **options
    ).path
    expected = literal_pareto(name, case, 5, seed)
    assert visited == expected
    for size in range(2, 6):
        subsets = [s for s in expected if len(s) == size]
        subsets.append(reference.forward(name, case, size))
        best = max(reference.value(name, case, subset) for subset in subsets)
        assert path["criterion"][size - 1] == pytest.approx(float(best))


def test_it_finds_the_best_subset_where_forward_search_does_not():
    rng = np.random.default_rng(2)
    y, noise = rng.normal(size=30), rng.normal(size=(30, 10))
    options = {"criterion": "squared_error", "n_estimators": 4}
    forward, pareto = (
        select_members(y, y[:, None] + noise, search=search, **options).path
        for search in ("forward", "pareto")
    )
    best = min(np.mean(noise[:, s].mean(1) ** 2) for s in combinations(range(10), 4))
    assert -pareto["criterion"][-1] == pytest.approx(best)
    assert -forward["criterion"][-1] > 1.01 * best


def test_max_steps_bounds_the_work():
    calls = []

    def counted(y_true, predictions):
        calls.append(1)
        return np.sin(predictions.sum())

    case = reference.random_case(2, n_members=30)
    search = Pareto(max_steps=10)
    select_members(
        case.y, case.labels, criterion=counted, search=search, n_estimators=3
    )
    assert len(calls) < 30 * (3 + 10 + 30)


@pytest.mark.parametrize("steps", [0, 2.5, "many"])
def test_a_bad_number_of_steps_is_refused(steps):
    with pytest.raises(ValueError, match="max_steps must be a count"):
        select_members([0, 1], [[0, 1], [1, 1]], search=Pareto(steps))


@pytest.mark.parametrize("name", ["complementariness", "drep", "uwa", "boosting_order"])
def test_a_rule_for_the_next_member_guides_a_search_for_accuracy(name):
    case, gains = reference.random_case(2, n_rows=60, n_members=9), []
    options = {"criterion": name, "n_estimators": 5} | case.options
    pareto = select_members(case.y, case.labels, search=Pareto(300), **options).path
    for size, subset in enumerate(pareto["members"], 1):
        accuracy = float(reference.value("accuracy", case, subset.tolist()))
        assert pareto["criterion"][size - 1] == pytest.approx(accuracy)
        greedy = reference.forward(name, case, size)
        gains.append(accuracy - float(reference.value("accuracy", case, greedy)))
        if gains[-1] == 0:
            assert subset.tolist() == greedy
    assert min(gains) == 0 < max(gains)
