import joblib
import numpy as np
import pytest
from helpers import Counted, library, make_data
from pools import forest
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.ensemble import (
    AdaBoostClassifier,
    HistGradientBoostingClassifier,
    RandomForestRegressor,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import Ridge
from sklearn.metrics import get_scorer, pairwise_distances
from sklearn.model_selection import FixedThresholdClassifier, KFold, cross_val_score
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeRegressor

from skdiversity import (
    Comparison,
    DiversityPruningClassifier,
    DiversityPruningRegressor,
    Tolerance,
    compare_criteria,
)
from skdiversity._core.utils.checks import draw_seed

X, y, X_new, y_new = make_data()
FOLDS = KFold(2, shuffle=True, random_state=0)
ONE_SPLIT = [(np.arange(150), np.arange(150, 200))]
SMALL = {"criteria": ["brier", "double_fault"], "n_estimators": 2, "cv": FOLDS}
ALONE = {"criteria": ["brier"], "n_estimators": 3, "builtin_baselines": False}


def without_times(result):
    return [record | {"seconds": None} for record in result.records]


@pytest.mark.parametrize(
    ("pool", "scoring"),
    [(forest(), "accuracy"), (library(), "f1_macro")],
    ids=["forest", "list"],
)
def test_scores_equal_cross_validating_the_classifier(pool, scoring):
    criteria = {
        "soft": "brier",
        "hard": {"criterion": "min_margin", "weights": "accuracy"},
    }
    options = {"cv": ONE_SPLIT, "scoring": scoring}
    found = compare_criteria(
        X, y, pool=pool, criteria=criteria, n_estimators=[3, "auto"], **options
    ).scores()
    for label, settings in {
        "soft (3)": {"n_estimators": 3},
        "soft (auto)": {},
        "hard (3)": {"n_estimators": 3, **criteria["hard"]},
        "whole pool": {"n_estimators": 1.0},
    }.items():
        model = DiversityPruningClassifier(pool, **settings)
        assert found[label] == pytest.approx(cross_val_score(model, X, y, **options))


def test_baselines_match_the_first_criterions_size():
    for pool in (forest(), AdaBoostClassifier(n_estimators=9)):
        frame = compare_criteria(
            X, y, pool=pool, criteria=["brier"], n_estimators=[4, "auto"], cv=2
        ).to_frame()
        sizes = frame.groupby("method")["n_members"].apply(list)
        assert sizes["random subset"] == sizes["fresh ensemble"] == sizes["brier"]
        assert sizes["best single"] == [1, 1]
        assert sizes["whole pool"] == [pool.n_estimators] * 2
    scores = compare_criteria(
        X, y, pool=forest(), criteria=["brier"], n_estimators=1.0, cv=FOLDS
    ).scores()
    assert (scores["random subset (1.0)"] == scores["whole pool"]).all()
    assert (scores["fresh ensemble (1.0)"] != scores["whole pool"]).any()


def test_the_pool_is_trained_once_per_split_and_never_on_test_rows():
    Counted.fits.clear()
    pool = [Counted(), Counted(tol=0.1)]
    options = {"n_estimators": [1, 2], "cv": 2, "selection_cv": 2}
    compare_criteria({"a": (X, y), "b": (X_new, y_new)}, pool=pool, **options)
    assert Counted.fits == [50, 50, 50, 50, 100, 100] * 4
    noise = np.random.default_rng(0).integers(2, size=200)
    seen = forest(n_estimators=60).fit(X, noise)
    assert (
        max(
            row["score"]
            for row in compare_criteria(X, noise, pool=seen, **SMALL).summary()
        )
        < 0.62
    )


def test_a_frozen_pool_must_not_have_seen_the_rows():
    frozen = FrozenEstimator(forest().fit(X, y))
    whole = compare_criteria(
        X_new, y_new, pool=frozen, cv=KFold(2), n_estimators=2
    ).scores()["whole pool"]
    assert whole.mean() == pytest.approx(frozen.score(X_new, y_new))
    with pytest.raises(ValueError, match="frozen part of the pool was trained on"):
        compare_criteria(X, y, pool=frozen)


@pytest.mark.parametrize("size", [1, Tolerance(0.3)], ids=repr)
def test_a_frozen_member_beside_unfitted_ones_is_not_trained_again(size):
    X_all, y_all, X_other, y_other = make_data(1000)
    pretrained = KNeighborsClassifier().fit(X_other, y_other)
    rows, target = X_all[:200], y_all[:200]
    result = compare_criteria(
        rows,
        target,
        pool=[FrozenEstimator(pretrained), DummyClassifier()],
        cv=KFold(2),
        **ALONE | {"n_estimators": size},
    )
    assert result.table().iloc[0, 0] == pytest.approx(pretrained.score(rows, target))


def test_the_user_may_declare_that_frozen_models_never_saw_the_rows():
    frozen = FrozenEstimator(forest().fit(X, y))
    result = compare_criteria(X, y, pool=frozen, selection_cv="fresh", cv=2)
    assert result.table()["whole pool"].item() == pytest.approx(frozen.score(X, y))


def test_groups_stay_together():
    groups = np.arange(200) // 10
    labels, rows = groups % 2, X[groups]
    result = compare_criteria(
        rows, labels, groups=groups, pool=forest(), criteria=["brier"], n_estimators=2
    )
    assert result.scores()["whole pool"].mean() < 0.8


def test_parallel_runs_equal_serial_ones_and_show_progress(capsys):
    pool = forest(random_state=None)
    with joblib.parallel_config("threading"):  # test_parallel.py tries processes.
        parallel = compare_criteria(X, y, pool=pool, n_jobs=2, verbose=1, **SMALL)
    assert "splits: 2/2" in capsys.readouterr().err
    assert without_times(parallel) == without_times(
        compare_criteria(X, y, pool=pool, **SMALL)
    )


def test_a_failing_combination_loses_nothing_else():
    criteria = {"broken": lambda y, p: [][0], "fine": "brier"}
    with pytest.warns(UserWarning, match="'broken'.*IndexError"):
        result = compare_criteria(
            X, y, pool=library(), criteria=criteria, n_estimators=[2, 9], cv=2
        )
    assert set(result.ranks()) == {
        "whole pool",
        "best single",
        "fine (2)",
        "random subset (2)",
    }
    assert any("larger than the pool" in record["error"] for record in result.failures)
    assert "failed" in repr(result)
    assert len({tuple(record) for record in result.records}) == 1
    sets = {"good": (X, y), "holes": (X * np.nan, y)}
    with pytest.warns(UserWarning, match="'holes'"):
        result = compare_criteria(sets, pool=library(), **SMALL)
    assert {record["dataset"] for record in result.failures} == {"holes"}
    assert np.isnan(result.summary()[0]["score"])


def test_several_metrics_equal_separate_runs():
    metrics = ["accuracy", "neg_log_loss", "f1_macro"]
    options = {"pool": forest(), "voting": "soft", **SMALL}
    together = compare_criteria(X, y, scoring=metrics, **options)
    for metric in metrics:
        alone = compare_criteria(X, y, scoring=metric, **options)
        assert together.table(metric).equals(alone.table())


def test_an_undefined_metric_loses_no_other():
    sets = {"three": (X, y), "two": (X, y > 0)}
    with pytest.warns(UserWarning, match="on 'three'.*scoring='f1'"):
        result = compare_criteria(
            sets, pool=forest(), scoring={"f1": "f1", "right": "accuracy"}, **SMALL
        )
    assert result.table("f1").isna().mean(axis=1).tolist() == [1, 0]
    assert result.table("right").notna().all(axis=None)


def test_a_scorer_gets_the_features():
    def profit(estimator, X, y):
        right = estimator.predict(X) == y
        return (right * np.abs(X[:, 7])).mean() + estimator.score(X[:9], y[:9])

    options = {"scoring": profit, "cv": FOLDS}
    result = compare_criteria(X, y, pool=forest(), **ALONE, **options)
    model = DiversityPruningClassifier(forest(), n_estimators=3)
    assert result.metrics == ["profit"]
    assert result.scores()["brier (3)"] == pytest.approx(
        cross_val_score(model, X, y, **options)
    )


def test_own_baselines_and_pools_meet_the_same_splits():
    sets = {"trees": (X, y), "models": (X_new, y_new)}
    pools, rival = {"models": library(), "trees": forest()}, forest(n_estimators=2)
    result = compare_criteria(
        sets, pool=pools, baselines={"rival": rival}, cv=FOLDS, **ALONE
    )
    table = result.table()
    assert list(table.columns) == ["brier (3)", "rival"]
    for name, data in sets.items():
        pruner = DiversityPruningClassifier(pools[name], n_estimators=3)
        expected = [cross_val_score(m, *data, cv=FOLDS).mean() for m in (pruner, rival)]
        assert table.loc[name].tolist() == pytest.approx(expected)
    assert not hasattr(rival, "estimators_")
    train, _ = next(FOLDS.split(X))
    trees = rival.fit(X[train], y[train]).estimators_
    assert result.records[1]["n_nodes"] == sum(tree.tree_.node_count for tree in trees)
    assert result.records[-2]["n_nodes"] is None


def test_a_baseline_that_scales_in_place_changes_no_other_score():
    def table(copy):
        scaled = make_pipeline(StandardScaler(copy=copy), KNeighborsClassifier())
        rivals = {"scaled": scaled, "plain": KNeighborsClassifier()}
        options = {"scoring": ["accuracy", "f1_macro"], "cv": 2, **ALONE}
        rows = X * np.arange(1, 9) + 5
        result = compare_criteria(rows, y, pool=forest(), baselines=rivals, **options)
        return result.table("f1_macro")

    assert table(copy=False).equals(table(copy=True))


def test_the_whole_pool_decides_at_its_members_threshold():
    member = FixedThresholdClassifier(Counted(), threshold=0.9)
    options = {"criteria": ["brier"], "n_estimators": 1, "cv": FOLDS}
    scores = compare_criteria(X, y > 0, pool=[member, member], **options).scores()
    expected = cross_val_score(member, X, y > 0, cv=FOLDS)
    for method in "whole pool", "best single", "brier (1)":
        assert scores[method] == pytest.approx(expected)


def test_diversity_follows_the_members_own_thresholds():
    pool = [FixedThresholdClassifier(Counted(), threshold=t) for t in (0.2, 0.8)]
    train, test = np.arange(100), np.arange(100, 200)
    options = ALONE | {"n_estimators": 1.0, "voting": "soft", "cv": [(train, test)]}
    [record] = compare_criteria(X, y > 0, pool=pool, **options).records
    low, high = (m.fit(X[train], y[train] > 0).predict(X[test]) for m in pool)
    assert record["disagreement"] == pytest.approx(np.mean(low != high))
    assert record["disagreement"] > 0


def test_classes_that_are_grades_may_be_scored_by_their_squared_error():
    pool = [DummyClassifier(strategy="constant", constant=c) for c in (0, 1, 2)]
    options = ALONE | {"builtin_baselines": ["best single"], "cv": 2}
    result = compare_criteria(
        X, y, pool=pool, scoring="neg_mean_squared_error", **options
    )
    assert result.scores()["best single"].mean() == pytest.approx(-np.mean(y != 1))


def test_an_unseeded_baseline_is_seeded_and_outlives_a_failing_pool():
    def run():
        rival = {"rival": forest(random_state=None)}
        with pytest.warns(UserWarning, match="combinations failed"):
            return compare_criteria(
                X * [np.nan, *[1] * 7],
                y,
                pool=library(),
                baselines=rival,
                cv=2,
                **ALONE,
            )

    assert list(run().scores()) == ["rival"]
    assert run().table().equals(run().table())


@pytest.mark.parametrize(
    "options",
    [
        {"max_nodes": 20},
        {"n_estimators": Tolerance(0.3)},
        {"max_nodes": Tolerance(0.3)},
    ],
    ids=repr,
)
def test_sizes_by_nodes_or_tolerance_equal_the_estimators(options, monkeypatch):
    # The comparison draws a seed per split, so give the estimator that of the first.
    monkeypatch.setattr("skdiversity._prune.base.draw_seed", lambda _: draw_seed(0))
    [(train, test)] = ONE_SPLIT
    [record] = compare_criteria(
        X,
        y,
        pool=forest(),
        criteria={"m": options},
        cv=ONE_SPLIT,
        scoring="neg_log_loss",
        builtin_baselines=False,
    ).records
    model = DiversityPruningClassifier(forest(), random_state=0, **options)
    model.fit(X[train], y[train])
    assert record["score"] == pytest.approx(
        get_scorer("neg_log_loss")(model, X[test], y[test])
    )
    found = record["n_members"], record["n_nodes"], record["voting"]
    assert found == (model.n_estimators_, model.n_nodes_, model.voting_)


def test_tolerances_are_sizes_that_share_one_more_pool(tmp_path):
    Counted.fits.clear()
    result = compare_criteria(
        X,
        y,
        pool=[Counted(), Counted(tol=0.1)],
        criteria=["brier"],
        cv=2,
        n_estimators=[1, Tolerance(0.2), Tolerance(0.3)],
        selection_cv="train",
    )
    assert [len(Counted.fits), Counted.fits[0]] == [8, 100]
    assert max(Counted.fits[2:4]) < 100
    result.save(tmp_path / "result.json")
    assert (
        "brier (Tolerance(loss=0.2))"
        in Comparison.load(tmp_path / "result.json").ranks()
    )


@pytest.mark.parametrize(
    "pool",
    [
        RandomForestRegressor(12, random_state=0),
        [Ridge(), KNeighborsRegressor(), DecisionTreeRegressor(random_state=0)],
    ],
    ids=["forest", "list"],
)
def test_regression_scores_equal_cross_validating_the_regressor(pool):
    target = 1e9 + X[:, 0] * X[:, 1] + X[:, 2]
    result = compare_criteria(
        X, target, pool=pool, n_estimators=2, cv=FOLDS, selection_cv="train"
    )
    assert result.metrics == ["r2"]
    for label, options in {
        "whole pool": {"n_estimators": 1.0},
        "best single": {"n_estimators": 1},
        "absolute_error (2)": {"n_estimators": 2, "criterion": "absolute_error"},
    }.items():
        model = DiversityPruningRegressor(pool, cv="train", **options)
        expected = cross_val_score(model, X, target, cv=FOLDS)
        assert result.scores()[label] == pytest.approx(expected, abs=1e-5)
    summary = result.to_frame(summary=True)
    assert summary.loc["best single", "ambiguity"] == 0
    assert summary.loc["whole pool", "ambiguity"] > 0


def test_frozen_parts_that_saw_the_rows_are_refused_wherever_they_are():
    frozen = FrozenEstimator(forest().fit(X, y))
    boosted = HistGradientBoostingClassifier(max_iter=10, max_depth=3)
    nested = CalibratedClassifierCV(frozen)
    for options in [
        {"pool": [nested, Counted()]},
        {"pool": [frozen]},
        {"pool": [frozen, Counted()]},
        {"pool": [FrozenEstimator(boosted.fit(X, y)), Counted()]},
        {"pool": VotingClassifier([("a", frozen), ("b", Counted())], voting="soft")},
        {"pool": forest(), "baselines": {"rival": nested}},
        {"pool": forest(), "baselines": {"rival": frozen}},
    ]:
        options |= ALONE | {"n_estimators": 1, "cv": 2, "selection_cv": 2}
        with pytest.raises(ValueError, match=r"frozen part .* was trained on"):
            compare_criteria(X, y, **options)
        assert not compare_criteria(X_new, y_new, **options).failures


def test_precomputed_distances_are_cut_to_the_training_rows():
    def table(rows, **metric):
        pool = [KNeighborsClassifier(k, **metric) for k in (1, 5, 9)]
        return compare_criteria(
            rows, y, pool=pool, baselines={"near": pool[1]}, selection_cv=2, **SMALL
        ).table()

    assert table(pairwise_distances(X), metric="precomputed").equals(table(X))


def test_tables_and_files(tmp_path):
    result = compare_criteria(
        X, y, pool=library(), criteria={"a<b": "brier"}, n_estimators=[1, 1.0], cv=2
    )
    row, scores = (
        result.to_frame(summary=True).loc["a<b (1)"],
        result.scores()["a<b (1)"],
    )
    assert (row["score"], row["std"]) == pytest.approx(
        (scores.mean(), scores.std(ddof=1))
    )
    assert f"{scores.mean():.4f}" in repr(result)
    assert ">a&lt;b (1.0)</td>" in result._repr_html_()
    result.save(tmp_path / "result.json")
    loaded = Comparison.load(tmp_path / "result.json")
    assert (loaded.records, repr(loaded)) == (result.records, repr(result))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"criteria": ["brier", "nope"]}, "Unknown criterion"),
        ({"criteria": ["brier", "brier"]}, "same name"),
        ({"criteria": [{"n_estimators": 3}]}, "Pass sizes in n_estimators"),
        ({"n_estimators": [2, 0]}, "n_estimators must be"),
        ({"cv": [(np.arange(9), np.arange(9))]}, "no test row in training"),
        ({"checkpoint": "unused", "random_state": None}, "integer random_state"),
        ({"groups": np.arange(200) // 9, "cv": [*FOLDS.split(X)]}, "of one group"),
        ({"groups": [0, 1]}, "one group per row"),
        ({"y": np.round(X[:, 0] * 20)}, "classes or amounts"),
        ({"y": None}, "either X and y"),
        ({"X": {"a": X}, "y": None}, "'a' must be"),
        ({"criteria": [{"cv": 3}]}, "A method may set"),
        ({"criteria": {"whole pool": "brier"}}, "labelled like a baseline"),
        ({"baselines": {"whole pool": Counted()}}, "same name"),
        ({"baselines": ["whole pool"]}, "use builtin_baselines"),
        ({"baselines": {"line": Ridge()}}, "'line' is a regressor"),
        ({"builtin_baselines": ["nope"]}, "Unknown built-in baseline"),
        ({"builtin_baselines": ["fresh ensemble"], "pool": library()}, "Leave it out"),
        ({"scoring": ["f1", "f1"]}, "a name of its own"),
        ({"pool": [Ridge()], "scoring": "accuracy"}, "not for regression"),
        ({"pool": [Ridge()], "criteria": ["brier"]}, "is for classification"),
        (
            {"X": {"a": (X, y), "b": (X, y)}, "y": None, "pool": {"a": forest()}},
            r"none for \['b'\]",
        ),
    ],
)
def test_bad_options_are_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        compare_criteria(**{"X": X, "y": y} | options)


def test_an_inner_list_of_tolerances_is_one_size():
    both = [Tolerance(0.2), Tolerance(0.3, "f1_macro")]
    options = ALONE | {"n_estimators": [both, 1], "cv": ONE_SPLIT}
    result = compare_criteria(X, y, pool=forest(), **options)
    assert list(result.scores()) == [f"brier ({both})", "brier (1)"]


def test_a_blend_is_scored_by_its_own_decisions():
    rare = y == 0
    blend = {"criterion": "f1", "weights": "blend"}
    options = {"cv": FOLDS, "scoring": "f1"}
    result = compare_criteria(
        X, rare, pool=library(), **ALONE | {"criteria": [blend]}, **options
    )
    model = DiversityPruningClassifier(
        library(), n_estimators=3, random_state=0, **blend
    )
    expected = cross_val_score(model, X, rare, **options)
    assert [record["score"] for record in result.records] == pytest.approx(expected)
    described = {(record["method"], record["voting"]) for record in result.records}
    assert described == {("f1, blended", "blend")}


def test_the_best_single_member_is_chosen_on_the_features_that_a_metric_reads():
    def error_on_the_right(model, X, y):
        return -np.abs(model.predict(X) - y)[X[:, 1] > 1].mean()

    constants = [DummyRegressor(strategy="constant", constant=c) for c in (0, 1.5, 9)]
    result = compare_criteria(
        X,
        X[:, 1] + 0.1,
        pool=constants,
        criteria="squared_error",
        n_estimators=1,
        builtin_baselines=["best single"],
        scoring=error_on_the_right,
        cv=FOLDS,
    )
    expected = cross_val_score(
        constants[1], X, X[:, 1] + 0.1, scoring=error_on_the_right, cv=FOLDS
    )
    found = [r["score"] for r in result.records if r["method"] == "best single"]
    assert found == pytest.approx(expected)
