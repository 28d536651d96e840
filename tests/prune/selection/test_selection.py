"""Searches, sizes, weights and the exact methods."""

import tracemalloc
from fractions import Fraction
from itertools import combinations, combinations_with_replacement

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose, assert_array_equal
from reference import random_case
from scipy.optimize import linprog, minimize
from sklearn import config_context

from skdiversity import MaxMargin, matrix_cover, metrics, select_members
from skdiversity.criteria import SoftMargin
from skdiversity.datasets import make_oracle_votes, make_toy_votes
from skdiversity.exceptions import InfeasibleError
from skdiversity.search import Budget, Exact


def noisy_members(skills, n_rows=400, seed=0, prevalence=0.5):
    rng = np.random.default_rng(seed)
    y = (rng.random(n_rows) < prevalence).astype(int)
    logits = np.outer(2 * y - 1, skills) + rng.normal(size=(n_rows, len(skills)))
    positive = 1 / (1 + np.exp(-2 * logits))
    return y, np.stack([1 - positive, positive], axis=2)


@pytest.mark.parametrize("name", ["brier", "accuracy", "double_fault", "min_margin"])
def test_floating_equals_its_definition(name):
    for seed in range(8):
        case = random_case(seed, n_members=8)
        found = select_members(
            case.y,
            case.labels,
            criterion=name,
            search="floating",
            n_estimators=5,
            **case.options,
        )
        assert set(found.indices) == set(reference.floating(name, case, 5)), seed


def test_floating_escapes_a_bad_first_pick():
    gains = []
    for seed in range(10):
        y, votes = make_oracle_votes(30, 15, random_state=seed)
        plain, floating = (
            select_members(y, votes, search=search, n_estimators=6).path["criterion"]
            for search in ("forward", "floating")
        )
        gains.append(floating - plain)
    assert np.min(gains) > -1e-12
    assert np.max(gains) > 1e-3


@pytest.mark.parametrize("size", [1, 3, 6])
def test_cluster_equals_literal_complete_linkage(size):
    rng = np.random.default_rng(size)
    wrong, weight = rng.random((200, 9)) < 0.3, rng.random(200)
    clusters = [[j] for j in range(9)]

    def least_double_fault(pair):
        return min(
            weight @ (wrong[:, j] & wrong[:, k]) for j in pair[0] for k in pair[1]
        )

    while len(clusters) > size:
        first, second = max(combinations(clusters, 2), key=least_double_fault)
        clusters.remove(second)
        first += second
    expected = {
        min(cluster, key=lambda j: weight @ wrong[:, j]) for cluster in clusters
    }
    found = select_members(
        np.zeros(200, int),
        wrong * 1,
        search="cluster",
        n_estimators=size,
        sample_weight=weight,
    )
    assert set(found.indices) == expected


@pytest.mark.parametrize(
    ("voting", "replace"), [("hard", False), ("hard", True), ("soft", False)]
)
def test_exact_equals_enumeration(voting, replace):
    subsets = combinations_with_replacement if replace else combinations
    beat_greedy = 0
    for seed in (1, 2, 3, 6, 7, 9, 11, 13, 18, 21):
        case = random_case(seed, voting=voting, n_rows=7, n_members=7)
        options = {
            "criterion": "min_margin",
            "n_estimators": 3,
            "voting": voting,
            "replace": replace,
        }
        options |= case.options
        found = select_members(case.y, case.predictions, search="exact", **options)
        best = max(reference.value("min_margin", case, s) for s in subsets(range(7), 3))
        assert reference.value("min_margin", case, found.path["members"][-1]) == best
        assert (found.optimal, found.gap) == (True, 0)
        greedy = select_members(case.y, case.predictions, **options)
        beat_greedy += greedy.path["criterion"][-1] < best - 1e-9
    assert beat_greedy


def test_out_of_time_keeps_the_greedy_result_and_reports_the_gap():
    y, votes = make_oracle_votes(300, 80, random_state=0)
    options = {"criterion": "min_margin", "n_estimators": 15}
    greedy = select_members(y, votes, **options)
    found = select_members(y, votes, search=Exact(time_limit=1e-4), **options)
    assert found.path["criterion"][-1] >= greedy.path["criterion"][-1]
    assert not found.optimal
    assert found.gap > 0
    cover = matrix_cover(y, votes, time_limit=1e-4)
    assert metrics.min_margin(y, votes[:, cover.indices]) > 0
    assert not cover.optimal
    assert 0 < cover.gap < cover.size


@pytest.mark.parametrize("excuse", ["0", "1/5"])
@pytest.mark.parametrize("margin", ["-1/2", "0", "1/5", "1/3"])
def test_matrix_cover_equals_enumeration(margin, excuse):
    margin, excuse = Fraction(margin), Fraction(excuse)
    for seed in range(8):
        y, votes = make_oracle_votes(10, 7, accuracy=0.65, random_state=seed)
        weight = np.random.default_rng(seed).integers(1, 3, 10)

        def covers(subset, votes=votes, weight=weight):
            short = [
                Fraction(int(s), len(subset)) <= margin for s in votes[:, subset].sum(1)
            ]
            return int(weight @ short) <= excuse * int(weight.sum())

        sizes = [k for k in range(1, 8) if any(map(covers, combinations(range(7), k)))]
        options = {
            "margin": float(margin),
            "excuse": float(excuse),
            "sample_weight": weight,
        }
        if sizes:
            found = matrix_cover(y, votes, **options)
            assert (len(found.indices), found.optimal) == (sizes[0], True)
            assert covers(found.indices)
        else:
            with pytest.raises(InfeasibleError, match=r"exists|Every member is wrong"):
                matrix_cover(y, votes, **options)


@pytest.mark.parametrize("quantile", [None, 0.3])
@pytest.mark.parametrize("seed", range(4))
def test_max_margin_equals_the_dual_program(seed, quantile):
    """By duality, the best margin is the least edge that any row weighting allows."""
    y, oracle = make_oracle_votes(30, 8, random_state=seed)
    cap = 1 if quantile is None else 1 / (quantile * 30)
    dual = linprog(
        [0] * 30 + [1],
        A_ub=np.column_stack([oracle.T, -np.ones(8)]),
        b_ub=np.zeros(8),
        A_eq=[[1] * 30 + [0]],
        b_eq=[1],
        bounds=[(0, cap)] * 30 + [(None, None)],
    )
    found = select_members(y, oracle, n_estimators=1.0, weights=MaxMargin(quantile))
    margins = np.sort(oracle[:, found.indices] @ found.weights)
    assert margins[: 1 if quantile is None else 9].mean() == pytest.approx(
        dual.fun, abs=1e-7
    )
    assert found.weights.min() > 0


def test_a_hopeless_row_does_not_make_max_margin_arbitrary():
    votes = np.array([[1, 0, 0], [0, 1, 0], [0, 0, 1], [1, 1, 1]])
    found = select_members([0] * 4, votes, n_estimators=1.0, weights="max_margin")
    assert_allclose(found.weights, 1 / 3)


def test_least_squares_equals_a_general_solver_and_drops_useless_members():
    y, proba = noisy_members([1, 0.8, 0.6, -0.2])
    weight = np.arange(400) % 3

    def loss(w):
        return np.average(((w @ proba - np.eye(2)[y]) ** 2).sum(axis=1), weights=weight)

    simplex = {
        "bounds": [(0, 1)] * 4,
        "constraints": {"type": "eq", "fun": lambda w: sum(w) - 1},
    }
    best = minimize(loss, np.full(4, 0.25), tol=1e-12, **simplex)
    found = select_members(
        y, proba, n_estimators=4, weights="least_squares", sample_weight=weight
    )
    assert set(found.indices) == {0, 1, 2}
    assert_allclose(found.weights, best.x[found.indices], atol=1e-5)


def test_named_weights_enter_the_selection():
    y, proba = noisy_members([1, 0.8, 0.5, 0.3, -0.5])
    accuracy = (proba.argmax(axis=2) == y[:, None]).mean(axis=0)
    odds = np.log(accuracy / (1 - accuracy)).clip(min=0)
    for name, values in [("accuracy", accuracy), ("log_odds", odds)]:
        named = select_members(y, proba, weights=name, n_estimators=1.0)
        given = select_members(y, proba, weights=values, n_estimators=1.0)
        assert_array_equal(named.indices, given.indices)
        assert_allclose(named.weights, values[named.indices] / values.sum())
    assert 4 not in named.indices
    with pytest.raises(ValueError, match="none beats chance"):
        select_members(1 - y[:40], proba[:40, :3], weights="log_odds")


def test_replacement_raises_weights():
    y, proba = noisy_members([2, 0.5, 0.4])
    found = select_members(y, proba, n_estimators=20, replace=True)
    assert_allclose(
        found.weights, np.bincount(found.path["members"][-1])[found.indices] / 20
    )
    assert found.weights[0] > 0.5


@pytest.mark.parametrize(
    ("given", "kept"), [(3, 3), (0.5, 5), (1.0, 10), (0.01, 1), (1, 1)]
)
def test_counts_and_fractions(given, kept):
    assert (
        len(select_members(*noisy_members([1] * 10), n_estimators=given).indices)
        == kept
    )


@pytest.mark.parametrize("search", ["forward", "backward", "floating"])
def test_auto_keeps_the_useful_members(search):
    y, proba = noisy_members([0] * 8 + [1] * 4, n_rows=2000)
    found = select_members(y, proba, search=search)
    assert set(found.indices) == {8, 9, 10, 11}
    assert len(found.path["cv_loss"]) == len(found.path["members"]) == 12


def test_auto_equals_selection_on_folds():
    y, proba = noisy_members(np.linspace(0, 1, 8))
    folds = np.empty(400, int)
    folds[np.argsort(y, kind="stable")] = np.arange(400) % 5
    losses = np.zeros(8)
    for fold in range(5):
        train, test = folds != fold, folds == fold
        order = select_members(y[train], proba[train], n_estimators=8).indices
        for size in range(1, 9):
            vote = proba[test][:, order[:size]].mean(axis=1)
            losses[size - 1] += ((vote - np.eye(2)[y[test]]) ** 2).sum() / 400
    found = select_members(y, proba)
    assert_allclose(found.path["cv_loss"], losses)
    assert found.size == 1 + np.argmax(losses <= 1.01 * losses.min())


def test_auto_passes_over_a_few_members_that_rule_out_a_true_class():
    y = np.arange(200) % 2
    certain = np.where(np.arange(200) < 10, 1 - y, y)
    table = {"certain": 1.0 * certain, "unsure": 0.5 + 0.05 * (2 * certain - 1)}
    found = select_members(y, table)
    assert found.path["cv_loss"].argmin() == 0
    assert found.names == ["certain", "unsure"]
    assert select_members(y, table, voting="hard").names == ["certain"]


@pytest.mark.parametrize("metric", ["accuracy", "balanced_accuracy", "roc_auc"])
def test_auto_respects_the_users_metric(metric):
    """One timid member is never wrong. Only the Brier loss gains from the bold ones."""
    y, proba = noisy_members([1.2] * 5)
    proba[:, 0] = 0.49 + 0.02 * np.eye(2)[y]
    assert select_members(y, proba, criterion=metric).indices.tolist() == [0]
    assert select_members(y, proba).size > 1


@pytest.mark.parametrize("voting", ["hard", "soft"])
@pytest.mark.parametrize("search", ["forward", "floating"])
def test_validation_loss_is_the_brier_loss_of_usable_votes(voting, search):
    case = random_case(1, weighted=True, voting=voting, n_rows=30)
    support = np.eye(3)[case.labels] if voting == "hard" else case.proba
    for mask in (
        np.ones((30, 6), bool),
        np.random.default_rng(0).random((30, 6)) < 0.5,
    ):
        options = {
            "n_estimators": 5,
            "mask": mask,
            "abstains": False,
            "search": search,
        } | case.options
        path = select_members(case.y, case.predictions, **options).path
        for members, loss in zip(path["members"], path["validation_loss"], strict=True):
            cast = mask * np.bincount(members, minlength=6) * options["weights"]
            rows = cast.any(axis=1)
            vote = (cast[..., None] * support)[rows].sum(1) / cast[rows].sum(1)[:, None]
            squares = ((vote - np.eye(3)[case.y[rows]]) ** 2).sum(axis=1)
            assert loss == pytest.approx(
                np.average(squares, weights=options["sample_weight"][rows])
            )


@pytest.mark.parametrize(
    "options", [{}, {"n_estimators": 4}, {"n_estimators": 12, "replace": True}]
)
def test_a_budget_is_never_exceeded(options):
    y, proba = noisy_members(np.linspace(0.2, 1, 10))
    for seed in range(6):
        cost = np.random.default_rng(seed).integers(1, 10, 10)
        total = np.sort(cost)[:4].sum() + seed
        found = select_members(y, proba, search=Budget(total, cost), **options)
        assert cost[found.indices].sum() <= total
        picks = found.path["members"][found.size - 1]
        assert len(picks) == options.get("n_estimators", len(found.indices))


def test_a_budget_holds_for_the_repeats_that_auto_chooses():
    y, proba = noisy_members([1, 0.8, 0.5, 0.3], n_rows=100)
    cost = np.array([5, 3, 2, 1])
    found = select_members(y, proba, search=Budget(6, cost), replace=True)
    assert cost[found.indices].sum() <= 6


def test_a_budget_is_not_spent_on_one_costly_member():
    y, proba = noisy_members([1.1, 1, 1, 1, 1], n_rows=2000)
    assert select_members(y, proba, n_estimators=1).indices.tolist() == [0]
    assert set(select_members(y, proba, search=Budget(4, [4, 1, 1, 1, 1])).indices) == {
        1,
        2,
        3,
        4,
    }


@pytest.mark.parametrize("criterion", ["brier", "log_loss", "accuracy", "double_fault"])
def test_a_memory_map_is_streamed_and_left_unchanged(criterion, tmp_path, monkeypatch):
    y, proba = noisy_members(np.linspace(0, 1, 100), n_rows=8000)
    np.save(tmp_path / "proba.npy", proba)
    stored = np.load(tmp_path / "proba.npy", mmap_mode="r")
    expected = select_members(y, proba, criterion=criterion, n_estimators=3).indices
    monkeypatch.setattr("skdiversity._core.utils.memory.LARGEST_BLOCK", 2**15)
    tracemalloc.start()
    with config_context(working_memory=1):
        found = select_members(y, stored, criterion=criterion, n_estimators=3).indices
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert_array_equal(found, expected)
    assert peak < proba.nbytes / 4


@pytest.mark.parametrize(
    "criterion", ["disagreement", "min_margin", "accuracy", "brier"]
)
def test_memory_order_and_label_offsets_change_nothing(criterion):
    rng = np.random.default_rng(0)
    y, votes = (
        rng.integers(4, size=700),
        rng.integers(4, size=(700, 20), dtype=np.uint8),
    )
    options = {"criterion": criterion, "n_estimators": 9}
    expected = select_members(
        y, votes, sample_weight=np.r_[np.ones(699), 1 + 1e-15], **options
    )
    for offset, order in [(0, "C"), (0, "F"), (3, "C")]:
        found = select_members(
            y + offset, np.array(votes + offset, order=order), **options
        )
        assert_array_equal(found.indices, expected.indices)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        (
            {"criterion": "diversty"},
            "Unknown criterion 'diversty'.*'brier'.*'min_margin'",
        ),
        ({"n_estimators": 6}, "larger than the pool, which has 5"),
        ({"n_estimators": 0}, "n_estimators must be"),
        ({"n_estimators": 2.0}, "n_estimators must be"),
        ({"n_estimators": True}, "n_estimators must be"),
        ({"search": "sideways"}, "Unknown search.*'floating'"),
        ({"weights": "best"}, "Unknown weights.*'log_odds'"),
        ({"weights": [1, 2]}, "there are 5 members"),
        ({"criterion": SoftMargin(2)}, "quantile must be"),
        ({"voting": "soft"}, "voting='soft' needs probabilities"),
        ({"criterion": "log_loss"}, "criterion='log_loss' needs probabilities"),
        ({"criterion": "log_loss", "voting": "hard"}, "'log_loss'.*voting='hard'"),
        ({"search": "exact"}, "search='exact'.*criterion='brier'"),
        ({"criterion": "drep", "search": "backward"}, "'drep'.*search='backward'"),
        ({"criterion": "orientation", "replace": True}, "'orientation'.*replace=True"),
        ({"search": "cluster", "replace": True}, "search='cluster'.*replace=True"),
        ({"weights": "max_margin", "voting": "product"}, "'max_margin'.*'product'"),
        (
            {"criterion": "min_margin", "search": "exact", "weights": "accuracy"},
            "search='exact'.*weights='accuracy'",
        ),
        ({"search": Budget(3)}, "measured on fitted members"),
        ({"search": Budget(1, [2] * 5)}, "cheapest member costs 2"),
        ({"search": Budget(4, [2] * 5), "n_estimators": 3}, "at most 2 members"),
    ],
)
def test_bad_options_name_their_cause(options, message):
    with pytest.raises(ValueError, match=message):
        select_members(*make_toy_votes(), **options)


def test_oversized_programs_and_empty_pools_are_refused():
    with pytest.raises(ValueError, match="limited to 20,000,000"):
        matrix_cover(np.zeros(30_000, int), np.zeros((30_000, 700), np.uint8))
    with pytest.raises(ValueError, match="pool is empty"):
        select_members([0, 1], np.empty((2, 0)))


@pytest.mark.parametrize("search", ["floating", Budget(9, np.arange(12) % 4 + 1)])
def test_log_loss_keeps_exact_sums_when_a_search_backtracks(search):
    y, proba = noisy_members(np.linspace(0.2, 1, 12))
    path = select_members(y, proba, criterion="log_loss", search=search).path
    expected = [
        np.log(proba[range(400), :, y][:, m].mean(axis=1)).mean()
        for m in path["members"]
    ]
    assert_allclose(path["criterion"], expected)


def test_worst_rows_that_no_member_gets_right_leave_the_weights_equal():
    votes = [[1, 1], [1, 1], [0, 1], [1, 0], [0, 0]]
    found = select_members(
        [0] * 5, votes, n_estimators=2, weights=MaxMargin(0.3), classes=[0, 1]
    )
    assert_allclose(found.weights, [0.5, 0.5])


def test_max_margin_copes_with_supports_near_the_solvers_tolerance():
    true = np.array([[6.1e-8, 1.9e-8, 0], [0.33, 0.33, 1], [0.67, 0.67, 0]])
    proba = np.stack([true, 1 - true], axis=2)
    found = select_members([0, 0, 0], proba, n_estimators=3, weights="max_margin")
    assert (true @ found.weights_by_position).min() == pytest.approx(6.1e-8, abs=1e-7)


def test_weights_that_were_fitted_for_another_metric_do_not_harm_this_one():
    rng = np.random.default_rng(0)
    y = rng.normal(size=300)
    table = y[:, None] + rng.normal(size=(300, 2)) * 0.01
    table[:, 1] += 1
    table[:6, 0] += 30  # Squares dread these few rows, and the median error does not.
    options = {"n_estimators": 2, "weights": "least_squares"}
    squares = select_members(y, table, criterion="squared_error", **options)
    assert squares.weights_by_position[1] > 0.9
    found = select_members(y, table, criterion="neg_median_absolute_error", **options)
    assert (found.indices.tolist(), found.weights.tolist()) == ([0], [1])


def test_one_row_cannot_choose_a_size():
    with pytest.raises(ValueError, match="only 1 sample"):
        select_members([0], [[0, 1, 0]], classes=[0, 1])
