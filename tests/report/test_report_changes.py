"""The decisions, means, rows and segments of a report, against their definitions."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.stats import binomtest
from sklearn.calibration import calibration_curve
from sklearn.datasets import make_classification
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import get_scorer
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeRegressor

from skdiversity import pruning_report
from skdiversity.plot import AgreementDisplay

X_ALL, CODES = make_classification(700, 6, n_informative=4, n_classes=3, random_state=0)
X_ALL = pd.DataFrame(X_ALL, columns=list("abcdef")).assign(f=np.arange(700) % 4)
X, TRAIN = X_ALL[300:], X_ALL[:300]


def two_models(targets, kinds=(LogisticRegression, GaussianNB)):
    return *(kind().fit(TRAIN, targets[:300]) for kind in kinds), targets[300:]


PARENT, SMALL, Y = two_models(np.where(CODES == 2, "yes", "no"))
OLD, NEW = (model.predict_proba(X)[:, 1] for model in (PARENT, SMALL))


def report_of(y=Y, **options):
    return pruning_report(SMALL, X, y, baseline=PARENT, **options)


@pytest.mark.parametrize("threshold", [None, 0.2])
def test_decisions_are_counted_in_each_direction(threshold):
    report = report_of(threshold=threshold)
    old, new = (np.where(p >= (threshold or 0.5), "yes", "no") for p in (OLD, NEW))
    assert report.agreement["same_decision"] == pytest.approx(np.mean(old == new))
    assert sorted(report.decisions["parent"]) == ["no", "yes"]
    for row in pd.DataFrame(report.decisions).itertuples():
        truth = Y[(old == row.parent) & (new == row.pruned)]
        assert row.rows == len(truth) > 0
        assert row.parent_right == sum(truth == row.parent)
        assert row.pruned_right == sum(truth == row.pruned)
        interval = binomtest(len(truth), len(Y)).proportion_ci(0.9)
        assert_allclose([row.low, row.high], interval)
    assert report["accuracy"].pruned == pytest.approx(SMALL.score(X, Y))


def test_means_and_largest_changes_heed_weights_and_keep_positions():
    weight = np.arange(400) % 3
    report = report_of(sample_weight=weight)
    means = [np.average(v, weights=weight) for v in (OLD, NEW, Y == "yes")]
    assert_allclose([report.means[k][0] for k in ("parent", "pruned", "truth")], means)
    rows = np.argsort(-abs(NEW - OLD) * (weight > 0))[:5]
    assert report.largest_changes["row"] == rows.tolist()
    assert_allclose(report.largest_changes["change"], (NEW - OLD)[rows])
    assert report.largest_changes["truth"] == Y[rows].tolist()


def test_many_classes_list_the_changes_that_occur():
    parent, small, y = two_models(CODES)
    report = pruning_report(small, X, y, baseline=parent)
    counts = pd.crosstab(parent.predict(X), small.predict(X))
    found = pd.DataFrame(report.decisions)
    assert [counts.loc[r.parent, r.pruned] for r in found.itertuples()] == list(
        found.rows
    )
    assert found.rows.sum() == len(y) - np.trace(counts)
    assert_allclose(report.means["pruned"], small.predict_proba(X).mean(axis=0))
    with pytest.raises(ValueError, match="threshold needs two classes"):
        pruning_report(small, X, y, baseline=parent, threshold=0.5)


def test_a_regressor_decides_only_at_a_threshold():
    parent, small, y = two_models(100.0 * CODES, (Ridge, DecisionTreeRegressor))
    plain = pruning_report(small, X, baseline=parent, segments="f")
    assert plain.decisions == {}
    moves = pd.Series(abs(small.predict(X) - parent.predict(X)), X.index)
    assert plain.agreement["mean_change"] == pytest.approx(moves.mean())
    assert_allclose(plain.segments["difference"], sorted(-moves.groupby(X.f).mean()))
    found = pruning_report(small, X, y, baseline=parent, threshold=150).decisions
    raised = (parent.predict(X) < 150) & (small.predict(X) >= 150)
    at = found["parent"].index("below")
    assert found["rows"][at] == raised.sum()
    assert found["pruned_right"][at] == (y[raised] >= 150).sum()


@pytest.mark.parametrize("scoring", ["roc_auc", "balanced_accuracy"])
def test_segments_are_scored_alone_and_ranked(scoring):
    groups = np.where(X.f < 2, X.f, np.nan)
    found = pd.DataFrame(
        report_of(scoring=scoring, segments=groups).segments, dtype="O"
    )
    assert set(found.segment) == {0, 1, None}
    assert list(found.difference) == sorted(found.difference)
    for row in found.itertuples():
        at = np.isnan(groups) if row.segment is None else groups == row.segment
        scores = [get_scorer(scoring)(m, X[at], Y[at]) for m in (PARENT, SMALL)]
        assert_allclose([row.rows, row.parent, row.pruned], [at.sum(), *scores])
        assert row.low < row.difference < row.high


def test_segments_may_be_named_in_several_ways():
    expected = report_of(segments="f").segments
    assert expected["column"] == ["f"] * 4
    for given in ["f"], X.f, X[["f"]], {"f": list(X.f)}:
        assert report_of(segments=given).segments == expected
    both = report_of(scoring="roc_auc", segments={"y": Y, "f": X.f}).segments
    assert both["column"] == ["f"] * 4 + ["y"] * 2  # One class has no AUC.


def test_without_targets_there_is_agreement_alone():
    report = report_of(None, threshold=0.2, segments="f")
    assert report.scores == {}
    assert report.agreement == report_of(threshold=0.2).agreement
    same = pd.Series((OLD >= 0.2) == (NEW >= 0.2), X.index).groupby(X.f).mean()
    assert_allclose(report.segments["pruned"], sorted(same))
    assert "score" not in repr(report)
    assert "now wrong" not in repr(report)


def test_every_table_prints_and_pickles_and_labels_stay_text():
    labels = [f"<b>\n{at % 15}" for at in range(400)]
    report = pickle.loads(pickle.dumps(report_of(threshold=0.2, segments=labels)))
    for text in repr(report), report._repr_html_():
        for part in "decisions at 0.2", "class yes", "worst first", "5 more in":
            assert part in text
    assert "<b>" not in report._repr_html_()
    assert f"\n<b> {report.segments['segment'][0][4:]} " in repr(report)
    assert max(map(len, repr(report).splitlines())) <= 88


def test_the_display_draws_the_reports_changes_and_the_calibration():
    plt = pytest.importorskip("matplotlib.pyplot")
    display = AgreementDisplay.from_estimator(
        SMALL, X, Y, baseline=PARENT, threshold=0.2
    )
    left, right = ({c.get_label(): c.get_data() for c in a.lines} for a in display.ax_)
    changed = (OLD >= 0.2) != (NEW >= 0.2)
    assert_allclose(
        left[f"Decision changes: {changed.sum()}"], [OLD[changed], NEW[changed]]
    )
    for name, shares in ("Parent", OLD), ("Small model", NEW):
        curve = calibration_curve(Y == "yes", shares, n_bins=10, strategy="quantile")
        assert_allclose(right[name], curve[::-1])
    parent, small, _ = two_models(CODES)
    alone = AgreementDisplay.from_estimator(small, X, baseline=parent)
    assert len(alone.ax_) == 1
    assert_allclose(alone.parent, parent.predict_proba(X).max(axis=1))
    plt.close("all")
