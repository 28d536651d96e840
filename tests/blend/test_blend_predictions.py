"""Blends of tables whose right answer is planted."""

import pickle
import re
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, softmax
from sklearn import metrics
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold, TimeSeriesSplit

from skdiversity import Blend, blend_predictions
from skdiversity._blend.folds import folds_within
from skdiversity._blend.links import Odds

KAPPA = make_scorer(metrics.cohen_kappa_score, weights="quadratic")
TRAIN, TEST = slice(1000), slice(1000, None)


def two_classes(n_rows=6000, shift=0.0):
    """Return labels, three timid members that share a bias, and the true chances."""
    rng = np.random.default_rng(0)
    odds = rng.normal(shift, 2, n_rows)
    seen = odds[:, None] + rng.normal(0, 0.5, (n_rows, 3))
    return 1 * (rng.random(n_rows) < expit(odds)), expit(seen / 2 + 1), expit(odds)


def many_classes(n_rows=6000):
    rng = np.random.default_rng(0)
    truth = rng.normal([2, 0, -1], 1.5, (n_rows, 3))
    y = (truth + rng.gumbel(size=truth.shape)).argmax(axis=1)
    seen = truth[:, None] + rng.normal(0, 0.5, (n_rows, 3, 3))
    return y, softmax(seen, axis=2), softmax(truth, axis=1)


def amounts(n_rows=6000):
    """Return skewed targets, members that predict their mean, and that mean."""
    rng = np.random.default_rng(0)
    mean = rng.uniform(20, 200, n_rows)
    return rng.exponential(mean), mean[:, None] + rng.normal(0, 12, (n_rows, 3)), mean


def test_a_shared_bias_is_corrected():
    y, table, truth = two_classes()
    proba = blend_predictions(y[TRAIN], table[TRAIN]).predict_proba(table[TEST])
    assert metrics.log_loss(y[TEST], proba) < 1.03 * metrics.log_loss(
        y[TEST], truth[TEST]
    )
    assert_allclose(proba.sum(axis=1), 1)


def test_a_log_loss_of_ones_own_is_served_like_the_named_one():
    def likelihood(y, chance):
        return np.mean(y * np.log(chance) + (1 - y) * np.log(1 - chance))

    y, table, _ = two_classes(300)
    scoring = make_scorer(likelihood, response_method="predict_proba")
    own = blend_predictions(y, table, scoring=scoring)
    assert own.cv_score == pytest.approx(blend_predictions(y, table).cv_score)


def test_a_shared_confusion_of_classes_is_corrected():
    y, table, truth = many_classes()
    table = table @ np.array([[0.5, 0.5, 0], [0, 0.5, 0.5], [0.3, 0, 0.7]])
    proba = blend_predictions(y[TRAIN], table[TRAIN]).predict_proba(table[TEST])
    assert metrics.log_loss(y[TEST], proba) < 1.15 * metrics.log_loss(
        y[TEST], truth[TEST]
    )


def test_a_zero_stands_for_half_of_a_members_least_step():
    chances = np.array([[0.4, 0.3, 0.1], [0, 1e-9, 0.5], [0, 0.002, 0.5], [0.8, 1, 1]])
    offsets = Odds().offsets(np.stack([1 - chances, chances], axis=1))
    assert_allclose(offsets, [1e-5, 1e-5, 0.001, 0.02])


def test_a_rare_class_is_found_by_members_that_assume_balanced_ones():
    _, table, truth = two_classes()
    y = 1 * (truth > 0.985)
    assert y[:500].sum() < 12
    blend = blend_predictions(y[:500], table[:500])
    assert len(blend.names) == 3
    assert blend.predict_proba(table)[:, 1].mean() < 2 * y.mean()


def test_a_member_that_only_cancels_noise_gets_a_negative_weight():
    y, noise = np.random.default_rng(0).normal(size=(2, 500))
    blend = blend_predictions(y, {"noisy": y + noise, "noise": noise})
    assert blend.predict({"noisy": [1.5], "noise": [1.0]}) == pytest.approx(
        0.5, abs=0.05
    )


def test_copies_constants_and_noise_are_dropped_and_not_needed():
    rng = np.random.default_rng(0)
    y = rng.normal(size=2000)
    a, b = y + rng.normal(0, 0.5, (2, 2000))
    table = {"a": a, "b": b, "copy": a, "flat": 0 * y, "noise": rng.normal(size=2000)}
    blend = blend_predictions(y, table)
    assert sorted(blend.names) in (["a", "b"], ["b", "copy"])
    assert_allclose(blend.shares, 0.5, atol=0.05)
    needed = {name: table[name] for name in blend.names}
    assert_array_equal(blend.predict(needed), blend.predict(table))


@pytest.mark.parametrize("limit", [1, 2, 3])
def test_max_members_keeps_the_best(limit):
    rng = np.random.default_rng(0)
    y = rng.normal(size=2000)
    table = y[:, None] + rng.normal(size=(2000, 12)) * 0.3 * 1.3 ** np.arange(12)
    blend = blend_predictions(y, table, max_members=limit)
    assert blend.names == ["0", "1", "2"][:limit]


def cost(y, said):
    return np.mean(10 * (y > said) + (y < said))


@pytest.mark.parametrize(
    ("scoring", "threshold"),
    [
        ("accuracy", 0.5),
        ("balanced_accuracy", 0.13),
        (make_scorer(cost, greater_is_better=False), 1 / 11),
    ],
)
def test_the_threshold_is_the_one_that_theory_gives(scoring, threshold):
    y, table, _ = two_classes(shift=-3.0)
    blend = blend_predictions(y, table, scoring=scoring, cv=2)
    positive = blend.predict_proba(table)[blend.predict(table) == 1, 1]
    assert positive.min() == pytest.approx(threshold, abs=0.04)


def test_class_scales_follow_the_order_of_the_classes():
    y, table, truth = many_classes()
    labels = np.array(["z", "a", "m"])
    options = {"scoring": "balanced_accuracy", "classes": labels}
    said = blend_predictions(labels[y[TRAIN]], table[TRAIN], **options).predict(table)
    assert np.mean(said == labels[(truth / truth.mean(axis=0)).argmax(axis=1)]) > 0.85


@pytest.mark.parametrize("from_regressors", [True, False])
def test_cut_points_raise_a_weighted_kappa(from_regressors):
    rng = np.random.default_rng(0)
    signal = rng.normal(0, 0.6, 4000)
    y = (signal + rng.normal(0, 0.8, 4000)).round().clip(-2, 2).astype(int) + 3
    table = 3 + signal[:, None] + rng.normal(0, 0.1, (4000, 2))
    plain = table.mean(axis=1).round().clip(1, 5)
    if not from_regressors:
        table = softmax(-((table[..., None] - np.arange(1, 6)) ** 2), axis=2)
    said = blend_predictions(y[TRAIN], table[TRAIN], scoring=KAPPA).predict(table[TEST])
    assert said.dtype.kind == "i"
    ours, theirs = (
        metrics.cohen_kappa_score(y[TEST], each, weights="quadratic")
        for each in (said, plain[TEST])
    )
    assert ours > theirs + 0.02


def own_pinball(y, said):
    return np.maximum(0.9 * (y - said), 0.1 * (said - y)).mean()


@pytest.mark.parametrize(
    ("scoring", "best_multiple"),
    [
        (None, 1.0),
        ("neg_mean_poisson_deviance", 1.0),
        ("neg_mean_gamma_deviance", 1.0),
        ("neg_mean_absolute_error", np.log(2)),
        ("neg_root_mean_squared_log_error", 0.59),
        (make_scorer(own_pinball, greater_is_better=False), np.log(10)),
    ],
)
def test_numbers_aim_at_what_the_loss_rewards(scoring, best_multiple):
    y, table, mean = amounts()
    assert table.min() < 0
    said = blend_predictions(y, table, scoring=scoring).predict(table)
    assert np.median(said / mean) == pytest.approx(best_multiple, rel=0.06)


def test_a_correlation_is_served_by_the_squared_error():
    y, table, _ = amounts(300)
    scoring = make_scorer(lambda y, said: np.corrcoef(y, said)[0, 1])
    said = blend_predictions(y, table, scoring=scoring).predict(table)
    assert_array_equal(said, blend_predictions(y, table).predict(table))


def test_an_unknown_loss_of_numbers_is_tuned_by_the_scorer():
    def lopsided(y, said):
        return np.mean(np.where(said < y, 9, 1) * (said - y) ** 2)

    y, table, mean = amounts(2000)
    scoring = make_scorer(lopsided, greater_is_better=False)
    said = blend_predictions(y, table, scoring=scoring, cv=2).predict(table)
    best = min(lopsided(y, multiple * mean) for multiple in np.linspace(1, 3, 21))
    assert lopsided(y, said) < 1.03 * best


@pytest.mark.parametrize(
    ("shape", "low", "high"),
    [(np.exp, 0, np.inf), (expit, 0, 1), (lambda z: z.clip(-1, 1.5), -1, 1.5)],
)
def test_predictions_stay_in_the_possible_range(shape, low, high):
    rng = np.random.default_rng(0)
    y = shape(rng.normal(size=500))
    blend = blend_predictions(y, 0.3 + 0.4 * y[:, None] + rng.normal(0, 0.01, (500, 2)))
    least, most = blend.predict([[-100.5] * 2, [100.5] * 2])
    assert least == low
    assert most == high or (high == np.inf and most > y.max())


@pytest.mark.parametrize("scoring", ["r2", "neg_mean_absolute_error"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e7)])
def test_the_unit_of_the_target_does_not_matter(scale, shift, scoring):
    y, table, _ = amounts(500)
    y, table, new = y - 100, table - 100, table[:20] - 100
    moved = blend_predictions(y * scale + shift, table * scale + shift, scoring=scoring)
    said = (moved.predict(new * scale + shift) - shift) / scale
    assert_allclose(
        said, blend_predictions(y, table, scoring=scoring).predict(new), atol=1e-3
    )


@pytest.mark.parametrize(
    ("make", "scoring", "metric", "method"),
    [
        (
            two_classes,
            "neg_log_loss",
            lambda *a: -metrics.log_loss(*a),
            "predict_proba",
        ),
        (two_classes, "f1", metrics.f1_score, "predict"),
        (amounts, "r2", metrics.r2_score, "predict"),
    ],
)
def test_the_leaderboard_is_a_literal_cross_validation(make, scoring, metric, method):
    y, table, _ = make(400)
    said = [], [], []

    def plain(outputs):
        return outputs.round() if scoring == "f1" else outputs

    for train, test in KFold(4).split(y):
        blend = blend_predictions(y[train], table[train], scoring=scoring, cv=KFold(3))
        best = np.argmax([metric(y[train], plain(own)) for own in table[train].T])
        said[0].extend(getattr(blend, method)(table[test]))
        said[1].extend(plain(table[test, best]))
        said[2].extend(plain(table[test].mean(axis=1)))
    blend = blend_predictions(y, table, scoring=scoring, cv=KFold(4))
    assert_allclose(blend.leaderboard["score"], [metric(y, s) for s in said], rtol=1e-5)
    assert blend.cv_score == blend.leaderboard["score"][0]


def test_the_standard_error_counts_a_group_once():
    y, table, _ = amounts(200)
    alone = blend_predictions(y, table, scoring="neg_mean_absolute_error")
    errors = np.abs(y - alone.predict(table))
    assert alone.cv_standard_error == pytest.approx(errors.std() / 200**0.5, rel=0.3)
    rows = np.repeat(np.arange(200), 9)
    grouped = blend_predictions(
        y[rows], table[rows], scoring="neg_mean_absolute_error", groups=rows
    )
    assert grouped.cv_standard_error == pytest.approx(alone.cv_standard_error, rel=0.3)


@pytest.mark.filterwarnings("ignore:No member predicts", "ignore:Each column is read")
def test_noise_shows_no_skill_unless_groups_are_ignored():
    rng = np.random.default_rng(0)
    rows = np.repeat(np.arange(150), 5)
    y, table = rng.integers(2, size=150)[rows], rng.random((150, 100))[rows]
    blend = blend_predictions(y, table, scoring="roc_auc", groups=rows)
    assert blend.cv_score < 0.5 + 2 * blend.cv_standard_error
    assert blend_predictions(y, table, scoring="roc_auc").cv_score > 0.8


def test_inner_folds_keep_the_order_of_time():
    folds = list(TimeSeriesSplit(4).split(np.zeros(50)))
    inner = folds_within(folds, folds[-1][0], np.zeros(50, int), None)
    assert [(train.max(), test.min()) for train, test in inner] == [
        (9, 10),
        (19, 20),
        (29, 30),
    ]


def test_a_weight_counts_like_repeated_rows():
    y, table, _ = two_classes(300)
    counts = np.arange(300) % 4
    rows, fold = np.repeat(np.arange(300), counts), np.arange(300) % 5

    def splits(fold):
        return [(fold != at, fold == at) for at in range(5)]

    weighted = blend_predictions(y, table, sample_weight=counts, cv=splits(fold))
    repeated = blend_predictions(y[rows], table[rows], cv=splits(fold[rows]))
    assert_allclose(
        weighted.predict_proba(table), repeated.predict_proba(table), atol=1e-4
    )
    assert weighted.cv_score == pytest.approx(repeated.cv_score, rel=1e-4)


def test_hidden_entries_are_never_read():
    y, table, _ = two_classes(300)
    mask = np.arange(900).reshape(300, 3) % 4 > 0
    said = [
        blend_predictions(y, given, mask=mask).predict_proba(given, mask=mask)
        for given in (table, np.where(mask, table, np.nan))
    ]
    assert_array_equal(*said)


def test_a_table_of_labels_follows_its_reliable_member():
    rng = np.random.default_rng(0)
    y = rng.choice(["a", "b", "c"], 600)
    guesses = rng.choice(["a", "b", "c"], (600, 3))
    table = np.where(rng.random((600, 3)) < [0.9, 0.2, 0.2], y[:, None], guesses)
    blend = blend_predictions(y, table, scoring="accuracy")
    assert blend.predict([["a", "b", "b"]]).tolist() == ["a"]


def test_rounded_prices_are_numbers_but_many_labels_are_not():
    y, table, _ = amounts(600)
    assert not len(blend_predictions(y.round(), table.round()).classes)
    labels = np.arange(600) % 120
    guesses = np.column_stack([np.where(y > 20, labels, 0), labels[::-1]])
    assert len(blend_predictions(labels, guesses, cv=2).classes) == 120


def test_a_huge_table_is_refused(monkeypatch):
    monkeypatch.setattr("skdiversity._blend.problem.MAX_ENTRIES", 899)
    with pytest.raises(ValueError, match="100 x 3 x 3"):
        blend_predictions(*many_classes(100)[:2])


def test_a_blend_is_pickled_as_plain_values_and_prints_its_scores():
    y, table, _ = many_classes(300)
    given = table.copy()
    blend = blend_predictions(y, table, scoring=KAPPA)
    assert_array_equal(table, given)
    stored = pickle.dumps(blend)
    assert stored.count(b"skdiversity") == 1
    assert_array_equal(pickle.loads(stored).predict(table), blend.predict(table))
    assert f"{blend.shares[0]:.1%}" in repr(pickle.loads(stored))
    assert f"{blend.cv_score:.5f}" in repr(blend)
    with pytest.raises(ValueError, match="Upgrade skdiversity"):
        Blend.__new__(Blend).__setstate__(blend.__getstate__() | {"format": 2})


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (amounts, {"max_members": 0}, "max_members must be"),
        (amounts, {"scoring": "roc_auc"}, "cannot score a numeric target"),
        (amounts, {"scoring": KAPPA}, "cannot score a numeric target"),
        (amounts, {"scoring": make_scorer(own_pinball)}, "greater_is_better=False"),
        (two_classes, {"scoring": make_scorer(cost)}, "greater_is_better=False"),
        (many_classes, {"scoring": "f1"}, "f1_macro"),
    ],
)
def test_mistakes_are_named(make, options, message):
    with pytest.raises(ValueError, match=message):
        blend_predictions(*make(100)[:2], **options)


def test_numbers_have_no_probabilities_and_verbose_shows_progress(capsys):
    y, table, _ = amounts(100)
    blend = blend_predictions(y, table, verbose=1)
    assert "6/6" in capsys.readouterr().err
    with pytest.raises(ValueError, match="no class probabilities"):
        blend.predict_proba(table)


def test_the_recipe_of_the_manual_writes_a_submission(tmp_path, monkeypatch):
    page = (Path(__file__).parents[2] / "docs" / "blending.md").read_text("utf-8")
    y, table, _ = two_classes(2000)
    monkeypatch.chdir(tmp_path)
    pd.DataFrame({"id": range(1000), "target": y[TRAIN]}).to_csv(
        "train.csv", index=False
    )
    for seed, name in enumerate(["gbm", "net", "knn"]):
        frame = pd.DataFrame({"id": range(2000), "p": table[:, seed]})
        for kind, rows in ("oof", TRAIN), ("test", TEST):
            shuffled = frame[rows].sample(frac=1, random_state=seed)
            shuffled.to_csv(f"{kind}_{name}.csv", index=False)
    exec(re.search(r"```py\n(.*?)```", page, re.S)[1], {})
    submission = pd.read_csv("submission.csv")
    assert sorted(submission["id"]) == list(range(1000, 2000))
    assert metrics.roc_auc_score(y[submission["id"]], submission["target"]) > 0.83
