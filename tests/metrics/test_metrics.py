from dataclasses import replace
from functools import cache
from itertools import combinations, product

import numpy as np
import pytest
import reference
from numpy.testing import assert_allclose
from scipy.stats import entropy, gmean
from sklearn.metrics import cohen_kappa_score, log_loss

from skdiversity import datasets, metrics
from skdiversity.criteria import CRITERIA

TANG = [
    "disagreement",
    "double_fault",
    "kohavi_wolpert",
    "interrater_agreement",
    "generalized_diversity",
    "difficulty",
]


@cache
def random_case(*arguments, **options):
    return replace(reference.random_case(*arguments, **options), as_predicted=True)


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", reference.MEASURES)
def test_measures_equal_their_definitions(name, weighted):
    for seed in range(12):
        case = random_case(seed, weighted)
        subset = list(range(1 + seed % 6))
        options = case.options | {
            "weights": case.options["weights"] * np.isin(range(6), subset)
        }
        expected = float(reference.MEASURES[name](case, subset))
        for predictions in (case.labels, case.proba):
            found = getattr(metrics, name)(case.y, predictions, **options)
            assert found == pytest.approx(expected, abs=1e-12), seed
        if name != "soft_margin":
            report = metrics.diversity_report(case.y, case.labels, **options)
            assert report[name] == pytest.approx(expected, abs=1e-12)


@pytest.mark.parametrize("masked", [False, True])
@pytest.mark.parametrize("name", [*reference.PAIRWISE, "kappa"])
def test_pairwise_matrices_equal_pair_by_pair_counts(name, masked):
    for seed in (1, 2, 5):
        case = random_case(seed, weighted=True, n_rows=30)
        mask = np.random.default_rng(0).random((30, 6)) < (0.7 if masked else 2)
        weight, rows = case.options["sample_weight"], case.rows
        matrix = metrics.pairwise_diversity(
            case.y, case.labels, name, sample_weight=weight, mask=mask
        )
        for j, k in product(range(6), repeat=2):
            shared = mask[:, j] & mask[:, k]
            kept = [s * int(keep) for s, keep in zip(rows, shared, strict=True)]
            if name == "kappa":
                expected = cohen_kappa_score(
                    *case.labels.T[[j, k]], sample_weight=weight * shared
                )
            else:
                counts = reference.table(replace(case, rows=kept), j, k)
                expected = reference.PAIRWISE[name](*counts)
            assert matrix[j, k] == pytest.approx(float(expected), abs=1e-9)


def test_kappa_of_many_classes():
    rng, y = np.random.default_rng(0), np.arange(300)
    labels = np.where(rng.random((300, 2)) < 0.5, y[:, None], y[::-1, None] // 2)
    found = metrics.pairwise_diversity(y, labels, "kappa")[0, 1]
    assert found == pytest.approx(cohen_kappa_score(*labels.T))


@pytest.mark.parametrize("seed", range(5))
def test_tang_identities(seed):
    y, oracle = datasets.make_oracle_votes(
        40, 9, accuracy=0.65, spread=0.2, random_state=seed
    )
    (N, L), P = oracle.shape, (oracle == 1).mean()
    squares = ((oracle == -1).sum(axis=1) ** 2).sum()
    expected = [
        2 * L * (1 - P) / (L - 1) - 2 * squares / (N * L * (L - 1)),  # eq. 15
        squares / (N * L * (L - 1)) - (1 - P) / (L - 1),  # eq. 16
        1 - P - squares / (N * L**2),  # eq. 17
        (L * P - P - L) / (L * P - P)
        + squares / (N * L * (L - 1) * P * (1 - P)),  # eq. 18
        L / (L - 1) - squares / (N * L * (L - 1) * (1 - P)),  # eq. 19
        (squares / (N * L) - L * (1 - P) ** 2) / L,  # eq. 20, without its misprint
    ]
    assert_allclose([getattr(metrics, name)(y, oracle) for name in TANG], expected)
    assert metrics.margins(y, oracle).sum() == pytest.approx(N * (2 * P - 1))  # eq. 24
    assert metrics.min_margin(y, oracle) <= 2 * P - 1  # eq. 25


@pytest.mark.parametrize(
    "weights", [[1, 1, 1], [1, 1, 2]], ids=["lemmas 1-2", "lemma 3"]
)
def test_diversity_and_min_margin_peak_together_at_uniformity(weights):
    """Enumerate the 3 x 3 oracle matrices whose rows could all lose `level` weight."""
    y, weights, level = np.ones(3, int), np.array(weights), max(weights)
    errors = [np.reshape(bits, (3, 3)) for bits in product([0, 1], repeat=9)]
    errors = [e for e in errors if (e @ weights).sum() == 3 * level]
    # Weighted double fault also depends on whose errors they are (eq. A21).
    errors = [
        e for e in errors if e.sum(axis=0) @ weights**2 == (3 if level == 1 else 8)
    ]
    uniform = np.array([(e @ weights == level).all() for e in errors])
    assert 0 < uniform.sum() < len(errors)
    for name in [*TANG, "min_margin"]:
        values = [getattr(metrics, name)(y, 1 - e, weights=weights) for e in errors]
        values = CRITERIA[name].sign * np.array(values)
        assert (np.isclose(values, values.max()) == uniform).all(), name


@pytest.mark.parametrize("voting", ["hard", "soft"])
@pytest.mark.parametrize("seed", range(8))
def test_good_and_bad_diversity_and_margins(seed, voting):
    case, everyone = random_case(seed, seed % 2, voting), range(6)
    terms = metrics.good_bad_diversity(
        case.y, case.predictions, voting=voting, **case.options
    )
    good = case.mean(lambda i: case.right(i, everyone) * case.n_wrong(i, everyone) / 6)
    assert terms.good == pytest.approx(good)
    assert terms.ensemble_error == pytest.approx(1 - reference.accuracy(case, everyone))
    assert terms.individual_error == pytest.approx(
        reference.individual_error(case, everyone)
    )
    assert terms.ensemble_error == pytest.approx(
        terms.individual_error - terms.good + terms.bad
    )
    for kind in ("sum", "max"):
        found = metrics.margins(
            case.y, case.predictions, voting=voting, kind=kind, **case.options
        )
        expected = [float(reference.margin(case, i, everyone, kind)) for i in range(12)]
        assert_allclose(found, expected, atol=1e-12)


@pytest.mark.parametrize("voting", ["hard", "soft"])
def test_ambiguity_decomposition(voting):
    case = random_case(1, weighted=True, voting=voting)
    terms = metrics.ambiguity_decomposition(case.y, case.predictions, **case.options)
    alone = [float(reference.brier(case, [j])) for j in range(6)]
    assert terms.ensemble_loss == pytest.approx(reference.brier(case, range(6)))
    assert terms.individual_loss == pytest.approx(
        np.average(alone, weights=case.options["weights"])
    )
    assert terms.ensemble_loss == pytest.approx(terms.individual_loss - terms.ambiguity)


def test_kl_decomposition():
    rng = np.random.default_rng(0)
    y, proba, weights = (
        rng.integers(3, size=30),
        rng.dirichlet(np.ones(3), (30, 4)),
        rng.random(4),
    )
    vote = gmean(proba, axis=1, weights=weights[:, None])
    vote /= vote.sum(axis=1, keepdims=True)
    terms = metrics.kl_decomposition(y, proba, weights=weights)
    divergences = entropy(vote[:, None], proba, axis=2).mean(axis=0)
    assert terms.ensemble_loss == pytest.approx(log_loss(y, vote))
    assert terms.ambiguity == pytest.approx(np.average(divergences, weights=weights))
    assert terms.ensemble_loss == pytest.approx(terms.individual_loss - terms.ambiguity)


@pytest.mark.parametrize("n_members", [1, 3, 5, 9])
@pytest.mark.parametrize("error", [0.0, 0.1, 0.3, 0.5, 0.8, 1.0])
def test_the_patterns_attain_the_bounds(n_members, error):
    bounds = metrics.majority_vote_bounds(error, n_members)
    patterns = datasets.make_pattern_of_success, datasets.make_pattern_of_failure
    for make, bound in zip(patterns, bounds, strict=True):
        _, votes = make(300, n_members, individual_error=error)
        assert_allclose((votes == -1).mean(axis=0), error)
        assert (votes.sum(axis=1) < 0).mean() == pytest.approx(bound)
    _, votes = datasets.make_oracle_votes(
        300, n_members, accuracy=1 - error, random_state=0
    )
    assert bounds[0] - 1e-12 <= (votes.sum(axis=1) < 0).mean() <= bounds[1] + 1e-12


@pytest.mark.parametrize("said", [0, 1], ids=["no errors", "all errors"])
@pytest.mark.parametrize("n_members", [1, 4])
def test_every_zero_over_zero_is_defined(said, n_members):
    report = metrics.diversity_report([0, 0, 0], np.full((3, n_members), said))
    alike = {
        "interrater_agreement": 1,
        "q_statistic": 1,
        "correlation": 1,
        "double_fault": said,
    }
    for name in set(reference.MEASURES) - {"min_margin", "soft_margin"}:
        assert report[name] == alike.get(name, 0), name


@pytest.mark.parametrize(
    "labels",
    [
        ["a", "b", "c"],
        [1, 2, 3],
        [-1, 0, 1],
        [0.0, 2.0, 7.0],
        np.array(["x", "y", "z"], object),
    ],
)
def test_any_label_type_gives_the_same_report(labels):
    case, labels = random_case(1), np.asarray(labels)
    expected = metrics.diversity_report(case.y, case.labels)
    assert metrics.diversity_report(labels[case.y], labels[case.labels]) == expected
    assert metrics.diversity_report(labels[case.y], case.proba) == expected


def test_a_masked_report_reads_only_usable_entries_and_estimates_the_whole():
    y, votes = datasets.make_oracle_votes(20_000, 9, spread=0.3, random_state=0)
    mask = np.random.default_rng(0).random(votes.shape) < 0.37
    masked = metrics.diversity_report(y, votes, mask=mask)
    assert masked == metrics.diversity_report(y, np.where(mask, votes, 1), mask=mask)
    both = [
        (votes[mask[:, j] & mask[:, k]][:, [j, k]] == -1).all(axis=1).mean()
        for j, k in combinations(range(9), 2)
    ]
    assert masked["double_fault"] == pytest.approx(np.mean(both))
    for name in TANG:
        assert masked[name] == pytest.approx(getattr(metrics, name)(y, votes), abs=0.01)
    assert (np.isnan(metrics.margins(y, votes, mask=mask)) == ~mask.any(axis=1)).all()


@pytest.mark.parametrize(
    ("y", "predictions", "options", "message"),
    [
        ([0, 1], [[0], [1], [1]], {}, "inconsistent lengths: 2 and 3"),
        ([0, 1], [0, 1], {}, r"shape \(n_samples, n_members\)"),
        ([0.5, 1.2], [[0], [1]], {}, "regression target"),
        ([0, 1, 2], [[0.2], [0.9], [0.5]], {}, "continuous"),
        (["Yes", "No"], [["Y"], ["N"]], {}, r"\['No', 'Yes'\].*\['N', 'Y'\]"),
        (["0", "1"], [[0], [1]], {}, r"\['0', '1'\].*\[0, 1\]"),
        ([1, 2, 3], [[0], [1], [2]], {}, "positions in its classes_"),
        ([0, None], [[0], [1]], {}, "missing labels"),
        ([0, "a"], [[0], [1]], {}, "mixes types"),
        ([1, 2], np.full((2, 1, 3), 1 / 3), {}, "Pass classes="),
        ([0, 1], np.full((2, 2, 2), 0.9), {}, "not probabilities"),
        ([0, 1], [[0], [1]], {"weights": [1, 1]}, "there are 1 members"),
        ([0, 1], [[0], [1]], {"sample_weight": [1, -1]}, "not negative"),
        ([0, 1], [[0], [1]], {"mask": [[False], [False]]}, "hides every prediction"),
        (
            [0, 1],
            [[0], [1]],
            {"mask": [[1], [0]], "sample_weight": [0, 1]},
            "have weight",
        ),
        ([0, 1], np.zeros((2, 10_001), int), {}, "limited to 10,000 members"),
    ],
)
def test_bad_input_names_its_cause(y, predictions, options, message):
    with pytest.raises(ValueError, match=message):
        metrics.q_statistic(y, predictions, **options)
