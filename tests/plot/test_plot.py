import matplotlib.pyplot as plt
import numpy as np
import pytest
from compare.test_comparison_result import from_table
from helpers import library, make_data, prune
from numpy.testing import assert_allclose
from pools import forest
from sklearn.datasets import make_friedman1
from sklearn.ensemble import RandomForestRegressor
from sklearn.metrics import (
    cohen_kappa_score,
    f1_score,
    get_scorer,
    r2_score,
    roc_auc_score,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from skdiversity import (
    DiversityPruningClassifier,
    DiversityPruningRegressor,
    Tolerance,
    metrics,
    plot,
    pruning_report,
    select_members,
)
from skdiversity.datasets import make_oracle_votes

pytestmark = pytest.mark.usefixtures("little_work")

X, y, X_new, y_new = make_data()
FOREST = forest(n_estimators=20, max_depth=3).fit(X, y)
MODEL = prune(FOREST, X, y, n_estimators=6)
DISPLAYS = [getattr(plot, name) for name in plot.__all__]
DISPLAYS = [display for display in DISPLAYS if hasattr(display, "from_predictions")]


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
    for n_members in (1, 200):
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
    with pytest.warns(UserWarning, match="rest of the pool was not kept"):
        found = display.from_estimator(prune(forest(), X, y), X_new, y_new)
    assert not any("pool" in label for label in lines(found.ax_))
    with pytest.raises(ValueError, match="predictions of the whole pool"):
        display.from_predictions(y, MODEL.member_predictions(X), MODEL.selection_)


@pytest.mark.parametrize("display", DISPLAYS)
def test_rows_that_chose_the_model_are_marked(display):
    for rows, is_marked in [((X, y), True), ((X_new, y_new), False)]:
        texts = display.from_estimator(MODEL, *rows).ax_.texts
        assert any("Optimistic" in text.get_text() for text in texts) == is_marked


def test_score_against_members_agrees_with_the_stages_and_the_report():
    name = "roc_auc_ovr"
    display = plot.ScoreSizeDisplay.from_estimator(MODEL, X_new, y_new, scoring=name)
    stages = MODEL.staged_predict_proba(X_new)
    staged = [roc_auc_score(y_new, p, multi_class="ovr") for p in stages]
    assert_allclose(lines(display.ax_)["Other sizes"].get_ydata(), staged)
    parent = lines(display.ax_)["Parent: 20 members"].get_ydata()
    assert_allclose(parent, get_scorer(name)(FOREST, X_new, y_new))
    row = pruning_report(MODEL, X_new, y_new, scoring=name)[name]
    assert_allclose([display.low[-1], display.high[-1]], np.add(row[3:], row.parent))
    stored = plot.ScoreSizeDisplay.from_predictions(
        **MODEL.pool_predictions(X_new, y_new), selection=MODEL.selection_, scoring=name
    )
    assert_allclose([stored.scores, stored.low], [display.scores, display.low])


def test_the_tolerance_is_drawn_for_its_own_scoring_only():
    model = prune(FOREST, X, y, n_estimators=Tolerance(0.2, "neg_brier_score"))
    display = plot.ScoreSizeDisplay.from_estimator(model, X_new, y_new)
    line = lines(display.ax_)["Tolerance: 0.2 above the parent"]
    assert_allclose(line.get_ydata(), 0.2 - display.parent_score)
    other = plot.ScoreSizeDisplay.from_estimator(
        model, X_new, y_new, scoring="accuracy"
    )
    assert other.loss is None
    out_of_bag = model.pool_predictions(X, y) | {"selection": model.selection_}
    stored = plot.ScoreSizeDisplay.from_predictions(**out_of_bag)
    assert (stored.loss, stored.scoring) == (0.2, "neg_brier_score")


@pytest.fixture(scope="module")
def numeric():
    X, y = make_friedman1(400, random_state=0)
    parent = RandomForestRegressor(12, random_state=0).fit(X[:200], y[:200])
    return parent, (X[:200], y[:200]), (X[200:], y[200:])


def test_a_shrunk_model_is_drawn_against_nodes(numeric):
    parent, train, test = numeric
    model = DiversityPruningRegressor(parent, max_nodes=16, random_state=0).fit(*train)
    alone = plot.ScoreSizeDisplay.from_estimator(model, *test)
    assert alone.chosen == pytest.approx((model.n_nodes_, model.score(*test)))
    assert (alone.unit, alone.parent_size) == ("nodes", model.pool_n_nodes_)
    display = plot.ScoreSizeDisplay.from_estimator(model, *test, train=train)
    largest = model.set_params(max_nodes=16 * model.n_nodes_).fit(*train)
    assert display.sizes[-1] == largest.n_nodes_
    assert display.scores[-1] == pytest.approx(largest.score(*test))


def test_a_shrunk_model_shows_the_sizes_that_its_tolerance_tried(numeric):
    parent, train, (X, y) = numeric
    model = DiversityPruningRegressor(parent, max_nodes=Tolerance(0.3), random_state=0)
    path = model.fit(*train, X_check=X[:150], y_check=y[:150]).tolerance_.path
    display = plot.ScoreSizeDisplay.from_estimator(model, X[150:], y[150:])
    line = lines(display.ax_)["Sizes tried, on the rows that chose"]
    assert_allclose(
        line.get_data(), [path["size"], display.parent_score - path["estimate"]]
    )
    before = plot.PairwiseDiversityDisplay.from_estimator(model, X[150:], y[150:])
    assert before.caveats == ["These are the trees before they were shrunk."]


def test_regressors_are_drawn_or_refused(numeric):
    parent, train, (X, y) = numeric
    model = DiversityPruningRegressor(parent, n_estimators=4).fit(*train)
    stages, said = list(model.staged_predict(X)), model.member_predictions(X)
    path = plot.SelectionPathDisplay.from_estimator(model, X, y)
    assert_allclose(path.errors, [np.mean((stage - y) ** 2) for stage in stages])
    assert path.pool_error == pytest.approx(np.mean((parent.predict(X) - y) ** 2))
    assert path.ax_.get_ylabel() == "Mean squared error"
    heat = plot.PairwiseDiversityDisplay.from_estimator(model, X, y)
    assert_allclose(heat.matrix[:4, :4], np.corrcoef(said.T - y))
    for size in (
        plot.ScoreSizeDisplay.from_estimator(model, X, y),
        plot.ScoreSizeDisplay.from_predictions(y, said),
    ):
        assert_allclose(size.scores, [r2_score(y, stage) for stage in stages])
    for name in ("GoodBadDiversity", "KappaError", "MarginDistribution"):
        display = getattr(plot, f"{name}Display")
        with pytest.raises(ValueError, match="cannot draw regressors"):
            display.from_estimator(model, X, y)
        with pytest.raises(ValueError, match="cannot draw regressors"):
            display.from_predictions(y, said)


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


def test_a_loss_is_stored_negated_and_drawn_as_it_is():
    name = "neg_log_loss"
    display = plot.ScoreSizeDisplay.from_estimator(MODEL, X_new, y_new, scoring=name)
    score, drawn = get_scorer(name)(MODEL, X_new, y_new), lines(display.ax_)
    assert (display.scoring, display.chosen) == (name, (6, pytest.approx(score)))
    assert display.ax_.get_ylabel() == "log_loss (lower is better)"
    assert_allclose(drawn["Kept: 6 members"].get_ydata(), -score)
    assert_allclose(drawn["Other sizes"].get_ydata(), -display.scores)
    assert_allclose(drawn["Parent: 20 members"].get_ydata(), -display.parent_score)
    band = display.ax_.collections[0].get_paths()[0].vertices[:, 1]
    assert_allclose([band.min(), band.max()], [-display.high.max(), -display.low.min()])


@pytest.mark.filterwarnings("ignore:.*rest of the pool was not kept")
@pytest.mark.parametrize("keeps_pool", [True, False])
def test_every_display_draws_a_blend(keeps_pool):
    pool = FOREST if keeps_pool else forest(n_estimators=8, max_depth=3)
    model = prune(pool, X, y, n_estimators=4, weights="blend")
    for display in DISPLAYS:
        assert display.from_estimator(model, X_new, y_new).figure_.axes[0].has_data()


def test_the_stages_of_a_blend_keep_its_threshold():
    pool = forest(n_estimators=12, max_depth=2).fit(X, y == 0)
    model = prune(pool, X, y == 0, criterion="f1", weights="blend", n_estimators=3)
    test = X_new, y_new == 0
    display = plot.ScoreSizeDisplay.from_estimator(model, *test, scoring="f1")
    staged = [f1_score(test[1], said) for said in model.staged_predict(X_new)]
    assert_allclose(display.scores, staged)
    path = plot.SelectionPathDisplay.from_estimator(model, *test)
    assert "not in their blend" in path.caveats[0]
