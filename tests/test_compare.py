import numpy as np
import pytest
from helpers import Counted, library, make_data
from pools import forest
from sklearn.ensemble import AdaBoostClassifier
from sklearn.frozen import FrozenEstimator
from sklearn.model_selection import KFold, cross_val_score

from skdiversity import Comparison, DiversityPruningClassifier, compare_criteria

X, y, X_new, y_new = make_data()
FOLDS = KFold(3, shuffle=True, random_state=0)
SMALL = {"criteria": ["brier", "double_fault"], "n_estimators": 2, "cv": FOLDS}


def without_times(result):
    return [record | {"seconds": None} for record in result.records]


@pytest.mark.parametrize("scoring", ["accuracy", "f1_macro"])
@pytest.mark.parametrize("pool", [forest(), library()], ids=["forest", "list"])
def test_scores_equal_cross_validating_the_classifier(pool, scoring):
    criteria = {
        "soft": "brier",
        "hard": {"criterion": "min_margin", "weights": "accuracy"},
    }
    options = {"cv": FOLDS, "scoring": scoring}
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
        X, y, pool=forest(), criteria=["brier"], n_estimators=1.0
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
    with pytest.raises(ValueError, match="frozen pool was trained on"):
        compare_criteria(X, y, pool=frozen)


def test_groups_stay_together():
    groups = np.arange(200) // 10
    labels, rows = groups % 2, X[groups]
    result = compare_criteria(
        rows, labels, groups=groups, pool=forest(), criteria=["brier"], n_estimators=2
    )
    assert result.scores()["whole pool"].mean() < 0.8


def test_parallel_runs_equal_serial_ones_and_show_progress(capsys):
    pool = forest(random_state=None)
    parallel = compare_criteria(X, y, pool=pool, n_jobs=2, verbose=1, **SMALL)
    assert "splits: 3/3" in capsys.readouterr().err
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
    sets = {"good": (X, y), "holes": (X * np.nan, y)}
    with pytest.warns(UserWarning, match="'holes'"):
        result = compare_criteria(sets, pool=library(), **SMALL)
    assert {record["dataset"] for record in result.failures} == {"holes"}
    assert np.isnan(result.summary()[0]["score"])


def test_an_interrupted_run_resumes(tmp_path, monkeypatch):
    options = {"pool": [Counted(), Counted(tol=0.1)], "selection_cv": "train", **SMALL}
    expected = compare_criteria(X, y, **options)

    class Interrupting(list):
        def append(self, value):
            if len(self) == 4:
                raise KeyboardInterrupt
            super().append(value)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Counted, "fits", Interrupting())
        compare_criteria(X, y, checkpoint=tmp_path, **options)
    Counted.fits.clear()
    assert without_times(
        compare_criteria(X, y, checkpoint=tmp_path, **options)
    ) == without_times(expected)
    assert len(Counted.fits) == 2
    compare_criteria(X_new, y, checkpoint=tmp_path, **options)
    assert len(Counted.fits) == 2 + 6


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
    assert "<td>a&lt;b (1.0)</td>" in result._repr_html_()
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
        ({"y": None}, "either X and y"),
    ],
)
def test_bad_options_are_refused_at_once(options, message):
    with pytest.raises(ValueError, match=message):
        compare_criteria(**{"X": X, "y": y} | options)
