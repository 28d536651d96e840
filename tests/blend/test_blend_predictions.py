"""Blends of tables whose right answer is planted."""

import pickle
import re
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.special import expit, logit, softmax
from scipy.stats import rankdata
from sklearn import metrics
from sklearn.metrics import make_scorer
from sklearn.model_selection import KFold, PredefinedSplit, TimeSeriesSplit

from skdiversity import Blend, blend_predictions
from skdiversity._blend.combiner import Odds
from skdiversity._blend.fit import folds_within

KAPPA = make_scorer(metrics.cohen_kappa_score, weights="quadratic")
TRAIN, TEST = slice(1000), slice(1000, None)
quick_blend = partial(blend_predictions, cv=2)  # Where the score is not the subject.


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
    proba = quick_blend(y[TRAIN], table[TRAIN]).predict_proba(table[TEST])
    assert metrics.log_loss(y[TEST], proba) < 1.03 * metrics.log_loss(
        y[TEST], truth[TEST]
    )
    assert_allclose(proba.sum(axis=1), 1)


def test_a_log_loss_of_ones_own_is_served_like_the_named_one():
    def likelihood(y, chance):
        return np.mean(y * np.log(chance) + (1 - y) * np.log(1 - chance))

    y, table, _ = two_classes(300)
    scoring = make_scorer(likelihood, response_method="predict_proba")
    own = quick_blend(y, table, scoring=scoring)
    assert own.cv_score == pytest.approx(quick_blend(y, table).cv_score)


def test_a_shared_confusion_of_classes_is_corrected():
    y, table, truth = many_classes()
    table = table @ np.array([[0.5, 0.5, 0], [0, 0.5, 0.5], [0.3, 0, 0.7]])
    proba = quick_blend(y[TRAIN], table[TRAIN]).predict_proba(table[TEST])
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
    blend = quick_blend(y[:500], table[:500])
    assert len(blend.names) == 3
    assert blend.predict_proba(table)[:, 1].mean() < 2 * y.mean()


def test_a_member_that_only_cancels_noise_gets_a_negative_weight():
    y, noise = np.random.default_rng(0).normal(size=(2, 500))
    blend = quick_blend(y, {"noisy": y + noise, "noise": noise})
    assert blend.predict({"noisy": [1.5], "noise": [1.0]}) == pytest.approx(
        0.5, abs=0.05
    )


def test_copies_constants_and_noise_are_dropped_and_not_needed():
    rng = np.random.default_rng(0)
    y = rng.normal(size=2000)
    a, b = y + rng.normal(0, 0.5, (2, 2000))
    table = {"a": a, "b": b, "copy": a, "flat": 0 * y, "noise": rng.normal(size=2000)}
    blend = quick_blend(y, table)
    assert sorted(blend.names) in (["a", "b"], ["b", "copy"])
    assert_allclose(blend.shares, 0.5, atol=0.05)
    needed = {name: table[name] for name in blend.names}
    assert_array_equal(blend.predict(needed), blend.predict(table))


@pytest.mark.parametrize("limit", [1, 2, 3])
def test_max_members_keeps_the_best(limit):
    rng = np.random.default_rng(0)
    y = rng.normal(size=2000)
    table = y[:, None] + rng.normal(size=(2000, 12)) * 0.3 * 1.3 ** np.arange(12)
    blend = quick_blend(y, table, max_members=limit)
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
    blend = quick_blend(y, table, scoring=scoring)
    positive = blend.predict_proba(table)[blend.predict(table) == 1, 1]
    assert positive.min() == pytest.approx(threshold, abs=0.04)


def test_class_scales_follow_the_order_of_the_classes():
    y, table, truth = many_classes()
    labels = np.array(["z", "a", "m"])
    options = {"scoring": "balanced_accuracy", "classes": labels}
    said = quick_blend(labels[y[TRAIN]], table[TRAIN], **options).predict(table)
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
    said = quick_blend(y[TRAIN], table[TRAIN], scoring=KAPPA).predict(table[TEST])
    assert said.dtype.kind == "i"
    ours, theirs = (
        metrics.cohen_kappa_score(y[TEST], each, weights="quadratic")
        for each in (said, plain[TEST])
    )
    assert ours > theirs + 0.02


def own_log_error(y, said):
    return np.mean((np.log1p(y) - np.log1p(said)) ** 2)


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
        (make_scorer(own_log_error, greater_is_better=False), 0.59),
        (make_scorer(metrics.d2_pinball_score, alpha=np.float64(0.2)), -np.log(0.8)),
    ],
)
def test_numbers_aim_at_what_the_loss_rewards(scoring, best_multiple):
    y, table, mean = amounts()
    assert table.min() < 0
    said = quick_blend(y, table, scoring=scoring).predict(table)
    assert np.median(said / mean) == pytest.approx(best_multiple, rel=0.06)


def test_a_correlation_is_served():
    y, table, mean = amounts(300)
    scoring = make_scorer(lambda y, said: np.corrcoef(y, said)[0, 1])
    said = quick_blend(y, table, scoring=scoring).predict(table)
    assert np.corrcoef(mean, said)[0, 1] > 0.98


def test_an_unknown_loss_of_numbers_is_tuned_by_the_scorer():
    def lopsided(y, said):
        return np.mean(np.where(said < y, 9, 1) * (said - y) ** 2)

    y, table, mean = amounts(2000)
    scoring = make_scorer(lopsided, greater_is_better=False)
    said = quick_blend(y, table, scoring=scoring).predict(table)
    best = min(lopsided(y, multiple * mean) for multiple in np.linspace(1, 3, 21))
    assert lopsided(y, said) < 1.03 * best


@pytest.mark.parametrize(
    ("scoring", "later"),
    [
        (None, [-15.0, 0.5, 30.0]),
        ("neg_mean_absolute_error", [-15.0, 30.0]),
        ("neg_mean_squared_log_error", [1.0, 30.0]),
        ("neg_mean_poisson_deviance", [0.01, 30.0]),
    ],
)
def test_a_blend_follows_its_members_past_the_targets_seen(scoring, later):
    y = np.linspace(10, 20, 300).round()
    table = y[:, None] + np.random.default_rng(0).normal(0, 0.01, (300, 2))
    blend = quick_blend(y, table, scoring=scoring)
    assert_allclose(blend.predict(np.c_[later, later]), later, rtol=0.03)


def test_a_blend_is_negative_only_if_a_target_or_a_member_is():
    y = np.linspace(0, 10, 100)
    blend = quick_blend(y, {"high": y + 2})
    assert_allclose(blend.predict({"high": [3.0, 1.0, -1.0]}), [1, 0, -3], atol=0.01)
    blend = quick_blend(y - 1, {"high": y + 1})
    assert_allclose(blend.predict({"high": [1.0]}), -1, atol=0.01)


@pytest.mark.parametrize("scoring", ["r2", "neg_mean_absolute_error"])
@pytest.mark.parametrize(("scale", "shift"), [(1e-9, 0), (1e9, 0), (1, 1e7)])
def test_the_unit_of_the_target_does_not_matter(scale, shift, scoring):
    y, table, _ = amounts(500)
    y, table, new = y - 100, table - 100, table[:20] - 100
    moved = quick_blend(y * scale + shift, table * scale + shift, scoring=scoring)
    said = (moved.predict(new * scale + shift) - shift) / scale
    assert_allclose(
        said, quick_blend(y, table, scoring=scoring).predict(new), atol=1e-3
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


@pytest.mark.filterwarnings("ignore:No member predicts")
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
        quick_blend(y, given, mask=mask).predict_proba(given, mask=mask)
        for given in (table, np.where(mask, table, np.nan))
    ]
    assert_array_equal(*said)


def test_a_table_of_labels_follows_its_reliable_member():
    rng = np.random.default_rng(0)
    y = rng.choice(["a", "b", "c"], 600)
    guesses = rng.choice(["a", "b", "c"], (600, 3))
    table = np.where(rng.random((600, 3)) < [0.9, 0.2, 0.2], y[:, None], guesses)
    blend = quick_blend(y, table, scoring="accuracy")
    assert blend.predict([["a", "b", "b"]]).tolist() == ["a"]


def test_many_whole_numbers_are_what_the_scorer_says():
    y, table, _ = amounts(600)
    with pytest.raises(ValueError, match=r"labels or amounts. Pass scoring="):
        quick_blend(y.round(), table.round())
    assert not len(quick_blend(y.round(), table.round(), scoring="r2").classes)
    labels = np.arange(600) % 120
    guesses = np.where(y > 20, labels, 0)[:, None]
    blend = quick_blend(labels, guesses, scoring="accuracy")
    assert len(blend.classes) == 120


@pytest.mark.parametrize("shape", [(10**6, 1001), (9, 20_001), (9, 2, 2001)])
def test_a_huge_table_is_refused_unread(shape):
    table = np.broadcast_to(np.nan, shape)
    with pytest.raises(ValueError, match=f"limited to .* has {shape[0]:,} x"):
        blend_predictions(np.zeros(shape[0]), table)


def test_too_many_labels_or_too_little_memory_are_refused(monkeypatch):
    y = np.arange(2001).astype(str)
    with pytest.raises(ValueError, match="2,001 x 1 x 2,001"):
        blend_predictions(y, {"a": y})
    monkeypatch.setattr("skdiversity._blend.candidates._BYTES_PER_ENTRY", 10**15)
    with pytest.raises(ValueError, match="this system's memory"):
        blend_predictions(*amounts(100)[:2])


def test_the_few_good_members_among_hundreds_are_found():
    rng = np.random.default_rng(0)
    y, good = rng.normal(size=400), [7, 8, 150, 299]
    noise = np.where(np.isin(np.arange(300), good), 0.3, 3.0)
    blend = quick_blend(y, y[:, None] + noise * rng.normal(size=(400, 300)))
    assert sorted(map(int, blend.names[:4])) == good


@pytest.mark.parametrize("has_generalist", [False, True])
def test_members_that_each_answer_their_own_rows_all_stay(has_generalist):
    rng = np.random.default_rng(0)
    y, region = rng.normal(size=1000), rng.integers(5, size=1000)
    table = y[:, None] + rng.normal(0, [0.1] * 5 + [0.5], (1000, 6))
    table[:, :5][region[:, None] != np.arange(5)] = np.nan
    table = table[:, : 5 + has_generalist]
    blend = quick_blend(y, table, mask=~np.isnan(table))
    assert set(blend.names) >= set("01234")
    assert np.std(blend.predict(table, mask=~np.isnan(table)) - y) < 0.15
    fewer = quick_blend(y, table, mask=~np.isnan(table), max_members=3)
    assert len(fewer.names) == 3


@pytest.mark.parametrize(
    "convert", [logit, rankdata, lambda p: 3 * p - 1, lambda p: 100 * p]
)
def test_a_ranking_metric_takes_ranks_and_margins(convert):
    y, table, _ = two_classes()
    areas = []
    for first in np.asarray, convert:
        # The test rows are five times as many, and so their ranks run higher.
        old, new = (
            {"a": first(t[:, 0]), "b": t[:, 1]} for t in (table[TRAIN], table[TEST])
        )
        blend = quick_blend(y[TRAIN], old, scoring="roc_auc")
        proba = pickle.loads(pickle.dumps(blend)).predict_proba(new)[:, 1]
        areas.append(metrics.roc_auc_score(y[TEST], proba))
    assert areas[1] == pytest.approx(areas[0], abs=0.002)
    assert proba.mean() == pytest.approx(y.mean(), abs=0.03)


def test_a_ranking_metric_takes_the_margins_of_many_classes():
    y, table, _ = many_classes(500)
    plain, logs = (
        quick_blend(y, given, scoring="roc_auc_ovr").cv_score
        for given in (table, np.log(table))
    )
    assert logs == pytest.approx(plain, abs=0.01)


def test_a_column_of_folds_serves_as_cv():
    y, table, _ = amounts(200)
    fold, ids = np.arange(200) // 70, np.arange(200) + 500
    expected = blend_predictions(y, table, cv=PredefinedSplit(fold)).cv_score
    truth = pd.DataFrame({"id": ids, "y": y})
    frame = pd.DataFrame(table).assign(id=ids)[::-1]
    by_id = pd.DataFrame({"id": ids, "fold": fold}).sample(frac=1, random_state=0)
    for cv in fold, fold.tolist(), pd.Series(fold).map("fold {}".format), by_id:
        found = blend_predictions(truth, frame, id_column="id", cv=cv)
        assert found.cv_score == pytest.approx(expected)
    with pytest.raises(ValueError, match=r"200 folds.*groups="):
        blend_predictions(y, table, cv=ids)


def test_results_carry_their_ids_whatever_the_order_of_the_files():
    y, table, _ = two_classes(300)
    ids = np.arange(300) + 500
    files = {
        n: pd.DataFrame({"id": ids, "p": table[:, at]}) for at, n in enumerate("abc")
    }
    blend = quick_blend(y, files, id_column="id", max_members=2)
    shuffled = {
        name: files[name].sample(frac=1, random_state=seed)
        for seed, name in enumerate(sorted(files, key=blend.names[0].__eq__))
    }
    found = pd.DataFrame(blend.predict_with_ids(shuffled)).set_index("id").loc[ids]
    assert_array_equal(found["prediction"], blend.predict(files))
    assert_allclose(found[["proba_0", "proba_1"]], blend.predict_proba(files))
    with pytest.raises(ValueError, match="predict_with_ids"):
        blend.predict_proba(shuffled)
    with pytest.raises(ValueError, match="have no ids"):
        blend.predict_with_ids(table)

    stored = Blend.__new__(Blend)
    stored.__setstate__(blend.__getstate__() | {"format": 1})
    first = next(iter(shuffled.values()))
    assert_array_equal(stored.predict(shuffled), blend.predict(files)[first.index])


def test_a_name_is_printed_on_one_line():
    y, table, _ = amounts(100)
    assert "  a\\nb " in repr(quick_blend(y, {"a\nb": table[:, 0]}))


def test_a_blend_is_pickled_as_plain_values_and_prints_its_scores():
    y, table, _ = many_classes(300)
    given = table.copy()
    blend = quick_blend(y, table, scoring=KAPPA)
    assert_array_equal(table, given)
    stored = pickle.dumps(blend)
    assert stored.count(b"skdiversity") == 1
    assert_array_equal(pickle.loads(stored).predict(table), blend.predict(table))
    assert f"{blend.shares[0]:.1%}" in repr(pickle.loads(stored))
    assert f"{blend.cv_score:.5f}" in repr(blend)
    with pytest.raises(ValueError, match="Upgrade skdiversity"):
        Blend.__new__(Blend).__setstate__(blend.__getstate__() | {"format": 3})


@pytest.mark.parametrize(
    ("make", "options", "message"),
    [
        (amounts, {"max_members": 0}, "max_members must be"),
        (amounts, {"scoring": "roc_auc"}, "cannot score a numeric target"),
        (amounts, {"scoring": KAPPA}, "cannot score a numeric target"),
        (amounts, {"scoring": make_scorer(own_pinball)}, "greater_is_better=False"),
        (two_classes, {"scoring": make_scorer(cost)}, "greater_is_better=False"),
        (two_classes, {"scoring": partial(metrics.f1_score)}, "make_scorer"),
        (amounts, {"scoring": partial(metrics.r2_score)}, "make_scorer"),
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
