import matplotlib.pyplot as plt
import numpy as np
import pytest
from helpers import library, make_data, prune
from numpy.testing import assert_allclose
from pools import forest
from sklearn.metrics import cohen_kappa_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from test_comparison_result import from_table

from skdiversity import DiversityPruningClassifier, metrics, plot, select_members
from skdiversity.datasets import make_oracle_votes

X, y, X_new, y_new = make_data()
FOREST = forest(n_estimators=20, max_depth=3).fit(X, y)
MODEL = prune(FOREST, X, y, n_estimators=6)
DISPLAYS = [getattr(plot, name) for name in plot.__all__ if "Critical" not in name]


@pytest.fixture(autouse=True)
def close_figures():
    yield
    plt.close("all")


def lines(ax):
    return {line.get_label(): line for line in ax.get_lines()}


def test_the_path_shows_true_errors():
    display = plot.SelectionPathDisplay.from_estimator(MODEL, X_new, y_new)
    drawn = lines(display.ax_)
    staged = [(stage != y_new).mean() for stage in MODEL.staged_predict(X_new)]
    assert_allclose(drawn["Selection"].get_ydata(), staged)
    assert_allclose(drawn["Whole pool"].get_ydata(), 1 - FOREST.score(X_new, y_new))
    assert_allclose(drawn["Chosen size: 6"].get_xdata(), 6)
    assert len(drawn["Random order"].get_ydata()) == 6
    criterion = lines(display.criterion_ax_)["Criterion"].get_ydata()
    assert_allclose(criterion, MODEL.selection_path_["criterion"])


def test_displays_on_the_fit_rows_equal_the_diagnostics():
    pipeline = make_pipeline(
        StandardScaler(), DiversityPruningClassifier(library())
    ).fit(X, y)
    for estimator, model in [(MODEL, MODEL), (pipeline, pipeline[-1])]:
        curves = plot.MarginDistributionDisplay.from_estimator(estimator, X, y).curves
        assert_allclose(list(curves.values())[-1][0], model.margins_, atol=1e-12)
        terms = plot.GoodBadDiversityDisplay.from_estimator(estimator, X, y)
        for point, report in [
            (terms.chosen, model.diversity_),
            (terms.pool, model.pool_diversity_),
        ]:
            assert_allclose(point, [report.bad_diversity, report.good_diversity])


def test_pair_displays_mark_the_chosen_members():
    said = np.column_stack([member.predict(X_new) for member in MODEL.estimators_])
    heat = plot.PairwiseDiversityDisplay.from_estimator(
        MODEL, X_new, y_new, measure="double_fault"
    )
    assert_allclose(
        heat.matrix[:6, :6], metrics.pairwise_diversity(y_new, said, "double_fault")
    )
    assert [label.get_text() for label in heat.ax_.get_yticklabels()][
        :6
    ] == MODEL.selected_names_
    pairs = plot.KappaErrorDisplay.from_estimator(MODEL, X_new, y_new)
    expected = [
        cohen_kappa_score(said[:, j], said[:, k]) for j in range(6) for k in range(j)
    ]
    assert_allclose(
        np.sort(pairs.ax_.collections[1].get_offsets()[:, 0]), np.sort(expected)
    )


@pytest.mark.parametrize("display", DISPLAYS)
def test_given_axes_are_used_and_labelled_for_any_pool_size(display):
    for n_members in (1, 500):
        truth, votes = make_oracle_votes(40, n_members, random_state=0)
        figure, ax = plt.subplots()
        found = display.from_predictions(
            truth, votes, select_members(truth, votes, n_estimators=0.1), ax=ax
        )
        figure.canvas.draw()
        assert found.ax_ is ax
        assert ax.get_xlabel()
        assert ax.get_ylabel()
        assert len(ax.get_xticklabels()) < 15


@pytest.mark.parametrize("display", DISPLAYS)
def test_a_discarded_pool_is_explained(display):
    with pytest.warns(UserWarning, match="Only the chosen members are drawn"):
        found = display.from_estimator(prune(forest(), X, y), X_new, y_new)
    assert not any("pool" in label for label in lines(found.ax_))
    with pytest.raises(ValueError, match="predictions of the whole pool"):
        display.from_predictions(y, MODEL.member_predictions(X), MODEL.selection_)


@pytest.mark.parametrize("test", ["nemenyi", "wilcoxon"])
def test_critical_difference_joins_only_close_methods(test):
    wobble = np.tile([0.01, -0.01], 10)
    result = from_table(
        {"a": 0.9 + wobble, "b": 0.9 - wobble, "c": 0.5 + wobble, "d": 0.5 - wobble}
    )
    display = plot.CriticalDifferenceDisplay.from_comparison(result, test=test)
    assert display.groups == [(0, 1), (2, 3)]
    if test == "nemenyi":  # The tabulated value for four methods is 2.569.
        assert display.critical_difference == pytest.approx(
            2.569 * np.sqrt(20 / 120), abs=1e-3
        )
