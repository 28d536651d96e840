"""Cutting trees and refitting their leaves, on plain scikit-learn trees."""

import pickle
import sys
from dataclasses import replace
from types import SimpleNamespace

import numpy as np
import pytest
from scipy import sparse
from scipy.optimize import minimize
from scipy.special import log_softmax, softmax
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import (
    BaggingClassifier,
    ExtraTreesClassifier,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.metrics import r2_score

from skdiversity import DiversityPruningClassifier
from skdiversity._trees import Teaching, lesson, shrink, synthetic, trees_for_budget
from skdiversity._trees.build import build_sum
from skdiversity._trees.cut import Cut
from skdiversity._trees.forest import as_forest
from skdiversity._trees.losses import Logistic, Softmax, Squared
from skdiversity._trees.nodes import NodeTable, find_leaves
from skdiversity._trees.read import read_trees
from skdiversity._trees.refit import newton_step

TRAIN, TEST = slice(0, 200), slice(200, None)


@pytest.fixture(autouse=True)
def few_made_up_rows(monkeypatch):
    monkeypatch.setattr(lesson, "FEWEST_MADE_UP", 3000)


def classes_data(n_classes=3):
    X, y = make_classification(
        1200, 8, n_informative=5, n_classes=n_classes, class_sep=1.5, random_state=0
    )
    return X.astype(np.float32), y


def teaching_of(pool, X, y, weights=None):
    if hasattr(pool, "classes_"):
        honest = getattr(pool, "oob_decision_function_", None)
        return Teaching(X, y, len(pool.classes_), weights, pool.predict_proba, honest)
    honest = pool.oob_prediction_[:, None] if pool.oob_score else None
    return Teaching(X, y, 0, weights, lambda X: pool.predict(X)[:, None], honest)


def subsets(pool):
    return getattr(pool, "estimators_features_", [None] * len(pool.estimators_))


def shrunk(pool, teaching, budget, seed=0, verbose=0):
    trees = pool.estimators_
    path = shrink(trees, subsets(pool), teaching, [budget], seed, verbose)
    return planted(*next(path), teaching.n_classes)


def planted(summed, kept, n_classes):
    trees, scale = as_forest(summed, n_classes)
    return SimpleNamespace(trees=trees, scale=scale, kept=kept, n_nodes=summed.n_nodes)


def whole(pool):
    return read_trees(pool.estimators_, subsets(pool), pool.n_features_in_)


def output(forest, X):
    if not hasattr(forest.trees[0], "classes_"):
        return np.mean([tree.predict(X) for tree in forest.trees], axis=0)
    shares = np.mean([tree.predict_proba(X) for tree in forest.trees], axis=0)
    return softmax(forest.scale * shares, axis=1)


def accuracy(forest, X, y):
    return np.mean(output(forest, X).argmax(axis=1) == y)


@pytest.fixture(scope="module")
def case():
    X, y = classes_data()
    pool = RandomForestClassifier(30, oob_score=True, random_state=0)
    pool.fit(X[TRAIN], y[TRAIN])
    return pool, teaching_of(pool, X[TRAIN], y[TRAIN]), X[TEST], y[TEST]


def small_cut(kind, width):
    X, y = classes_data()
    X, rng = X[TRAIN], np.random.default_rng(0)
    # With max_leaf_nodes, scikit-learn does not number the nodes depth first.
    pool = BaggingClassifier(
        RandomForestClassifier().estimator.set_params(max_leaf_nodes=12),
        4,
        bootstrap_features=True,
        random_state=0,
    ).fit(X, y[TRAIN])
    leaves = find_leaves(pool.estimators_, subsets(pool), X)
    loss = kind(pool.predict_proba(X)[:, :width], rng.uniform(0.5, 2, len(X)))
    cut = Cut(NodeTable(whole(pool), leaves), loss, 4)
    while cut.n_nodes < 30:
        cut.grow(4)
    return pool, X, cut, lesson.Lesson(leaves, loss)


def test_the_table_knows_the_rows_of_every_node():
    pool, X, cut, _ = small_cut(Squared, 1)
    table = cut.table
    paths = [
        tree.decision_path(X[:, columns]).toarray().T
        for tree, columns in zip(pool.estimators_, subsets(pool), strict=True)
    ]
    expected = np.concatenate(paths)[table.original]
    for node, passes in enumerate(expected):
        assert sorted(table.rows_in(np.array([node]))[0]) == list(
            np.flatnonzero(passes)
        )
    assert np.array_equal(table.design(cut.leaves).toarray(), expected[cut.leaves])


@pytest.mark.parametrize(
    ("kind", "width", "n_classes"), [(Squared, 1, 0), (Logistic, 1, 2), (Softmax, 3, 3)]
)
def test_built_trees_give_the_optimum_of_the_literal_loss(kind, width, n_classes):
    pool, X, cut, taught = small_cut(kind, width)
    cut.prune(21)
    cut.refit(8, 20)
    design = cut.table.design(cut.leaves[cut.in_use]).toarray().T.astype(float)
    targets, weights = cut.loss.targets.astype(float), cut.loss.weights
    if kind is Logistic:
        targets = np.column_stack([1 - targets, targets])

    def scores(values):
        added = design @ values.reshape(-1, width) + cut.bias
        return np.column_stack([0 * added, added]) if kind is Logistic else added

    def objective(values):
        if kind is Squared:
            losses = (scores(values) - targets) ** 2 / 2
        else:
            losses = -targets * log_softmax(scores(values), axis=1)
        return (weights * losses).sum() + cut.loss.ridge / 2 * values @ values

    best = scores(minimize(objective, np.zeros(design.shape[1] * width)).x)
    forest = planted(*build_sum(cut, whole(pool), taught), n_classes)
    expected = softmax(best, axis=1) if n_classes else best[:, 0]
    assert forest.n_nodes == cut.n_nodes <= 21
    np.testing.assert_allclose(output(forest, X), expected, atol=1e-3)


def test_each_budget_is_met_with_little_loss_and_the_pool_is_untouched(case):
    pool, teaching, X, y = case
    before, budgets = pickle.dumps((pool, teaching.X)), [10**6, 400, 120, 20, 3]
    path = shrink(pool.estimators_, subsets(pool), teaching, budgets, 0)
    path = [planted(*step, 3) for step in path]
    assert pickle.dumps((pool, teaching.X)) == before
    for forest, budget in zip(path[1:], budgets[1:], strict=True):
        assert 0.8 * budget <= forest.n_nodes <= budget
    for forest in path[:3]:
        assert accuracy(forest, X, y) > pool.score(X, y) - 0.03


def test_trees_are_tops_of_their_originals_and_describe_themselves(case):
    pool, teaching, X, _ = case
    forest = shrunk(pool, teaching, 150)
    for tree, at in zip(forest.trees, forest.kept, strict=True):
        pairs = np.unique([pool.estimators_[at].apply(X), tree.apply(X)], axis=1)
        assert len(set(pairs[0])) == pairs.shape[1]
        assert tree.get_depth() == tree.tree_.compute_node_depths().max() - 1
        assert tree.tree_.node_count == 2 * tree.get_n_leaves() - 1 >= 3
        assert tree.tree_.value.min() >= 0
        np.testing.assert_allclose(tree.tree_.value.sum(axis=2), 1)
        leaves = tree.tree_.children_left < 0
        mass = tree.tree_.weighted_n_node_samples[leaves]
        spread = np.cov(tree.tree_.value[leaves, 0].T, aweights=mass, bias=True)
        assert tree.tree_.impurity[0] == pytest.approx(np.trace(spread))


def test_one_seed_gives_one_model(case):
    pool, teaching, X, _ = case
    first, again, other = (output(shrunk(pool, teaching, 40, s), X) for s in (1, 1, 2))
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_without_labels_it_follows_the_pool(case):
    pool, teaching, X, _ = case
    forest = shrunk(pool, replace(teaching, y=None, honest_outputs=None), 200)
    assert np.abs(output(forest, X) - pool.predict_proba(X)).mean() < 0.07


def test_rows_of_no_weight_have_no_effect(case):
    pool, teaching, X, y = case
    padded = replace(
        teaching,
        X=np.vstack([teaching.X, X[:50]]),
        y=np.append(teaching.y, y[50:100]),
        sample_weight=np.repeat([7.0, 0.0], [200, 50]),
        honest_outputs=np.vstack([teaching.honest_outputs, np.full((50, 3), np.nan)]),
    )
    expected = output(shrunk(pool, teaching, 40), X)
    assert np.array_equal(output(shrunk(pool, padded, 40), X), expected)


def test_heavy_rows_are_fitted_first(case):
    pool, teaching, X, y = case
    recalls = []
    for weight in 0.05, 20:
        weighted = replace(teaching, sample_weight=np.where(teaching.y, 1, weight))
        recalls.append(accuracy(shrunk(pool, weighted, 20), X[y == 0], 0))
    assert recalls[1] > recalls[0] + 0.05


@pytest.mark.parametrize("leaf_size", [1, 25])
def test_class_weights_carry_over_as_far_as_the_parent_shows_them(leaf_size):
    X, y = make_classification(4000, 6, weights=[0.9], class_sep=0.7, random_state=0)
    pool = RandomForestClassifier(
        30,
        min_samples_leaf=leaf_size,
        class_weight="balanced_subsample",
        random_state=0,
    ).fit(X[:800], y[:800])
    model = DiversityPruningClassifier(pool, max_nodes=100, random_state=0)
    flagged = model.fit(X[:800], y[:800]).predict(X[800:]).mean()
    assert flagged == pytest.approx(pool.predict(X[800:]).mean(), rel=0.25)


def test_a_few_fresh_rows_do_not_overrule_the_pool():
    X, y = classes_data()
    pool = RandomForestClassifier(30, random_state=0).fit(X[:700], y[:700])
    fresh = teaching_of(pool, X[700:760], y[700:760])
    fresh = replace(fresh, honest_outputs=pool.predict_proba(fresh.X))
    found = accuracy(shrunk(pool, fresh, 400), X[760:], y[760:])
    assert found > pool.score(X[760:], y[760:]) - 0.03


def test_large_problems_start_from_the_busiest_splits(case, monkeypatch):
    pool, teaching, X, y = case
    monkeypatch.setattr(sys.modules[shrink.__module__], "WORK_FROM_ROOTS", 0)
    for budget in 10, 300:
        forest = shrunk(pool, teaching, budget)
        assert budget - 3 <= forest.n_nodes <= budget
    assert accuracy(forest, X, y) > pool.score(X, y) - 0.03


@pytest.mark.parametrize("form", ["missing", "sparse", "subsets", "extra"])
def test_other_inputs_and_pools(form):
    X, y = classes_data(2)
    pool = RandomForestClassifier(20, random_state=0)
    if form == "missing":
        X[(y == 1) & (np.arange(len(y)) % 4 > 0), 0] = X[:, 1] = np.nan
    elif form == "sparse":
        X = sparse.csr_matrix(np.where(np.abs(X) > 1, X, 0))
    elif form == "subsets":
        pool = BaggingClassifier(None, 20, bootstrap_features=True, random_state=0)
    else:
        pool = ExtraTreesClassifier(20, random_state=0)
    pool.fit(X[TRAIN], y[TRAIN])
    forest = shrunk(pool, teaching_of(pool, X[TRAIN], y[TRAIN]), 150)
    assert accuracy(forest, X[TEST], y[TEST]) > pool.score(X[TEST], y[TEST]) - 0.04


@pytest.mark.parametrize(("unit", "offset"), [(1, 0), (1e-6, 0), (1e3, 1e12)])
def test_regression_at_any_scale(unit, offset):
    X, y = make_friedman1(800, 6, noise=0.5, random_state=0)
    X = X.astype(np.float32)
    pool = RandomForestRegressor(20, random_state=0).fit(X[TRAIN], y[TRAIN])
    teaching = Teaching(
        X[TRAIN],
        offset + unit * y[TRAIN],
        0,
        None,
        lambda X: offset + unit * pool.predict(X)[:, None],
    )
    predicted = (output(shrunk(pool, teaching, 250), X[TEST]) - offset) / unit
    assert r2_score(y[TEST], predicted) > pool.score(X[TEST], y[TEST]) - 0.03


@pytest.mark.parametrize("y", [[4.0], [4.0, 4.0, 4.0], [0], [0, 1], [0, 1, 2]])
def test_tiny_and_constant_data(y):
    y = np.array(y)
    X = np.arange(len(y), dtype=np.float32)[:, None]
    kind = RandomForestRegressor if y.dtype == float else RandomForestClassifier
    pool = kind(3, bootstrap=False, random_state=0).fit(X, y)
    found = output(shrunk(pool, teaching_of(pool, X, y), 50), X)
    assert np.array_equal(found if y.dtype == float else found.argmax(axis=1), y)


@pytest.mark.parametrize("form", [np.asarray, sparse.csr_matrix])
def test_made_up_rows_mix_near_rows_and_keep_flags(form, monkeypatch):
    monkeypatch.setattr(synthetic, "SEARCHED_TOGETHER", 40)
    rng = np.random.default_rng(0)
    side = np.arange(100) % 2
    X = np.column_stack([side, 100 * side + rng.random(100), rng.integers(2, size=100)])
    mixer = synthetic.RowMixer(form(X.astype(np.float32)), np.arange(100), rng)
    rows = np.arange(100)
    mixed = sparse.csr_matrix(mixer.mix(rows, mixer.draw_partners(rows))).toarray()
    assert set(mixed[:, [0, 2]].ravel()) == {0, 1}
    assert np.abs(mixed[:, 1] - X[:, 1]).min() > 0
    assert np.abs(mixed[:, 1] - X[:, 1]).max() < 2


def test_refusals(case):
    pool, teaching, X, y = case
    with pytest.raises(ValueError, match="too small"):
        shrunk(pool, teaching, 2)
    with pytest.raises(ValueError, match="weight is zero"):
        shrunk(pool, replace(teaching, sample_weight=np.zeros(200)), 30)
    rising = RandomForestRegressor(2, monotonic_cst=[1] + [0] * 7).fit(X[:30], y[:30])
    with pytest.raises(ValueError, match="monotonic"):
        shrunk(rising, teaching, 30)


def test_progress_is_shown_only_when_asked_for(case, capsys):
    pool, teaching, *_ = case
    shrunk(pool, teaching, 20)
    assert not capsys.readouterr().err
    shrunk(pool, teaching, 20, verbose=1)
    assert "choosing nodes" in capsys.readouterr().err


def test_enough_trees_are_offered_to_fill_the_budget():
    for budget in 3, 1000, 30_000, 100_000:
        assert budget / 200 <= trees_for_budget(budget, 100_000, 500) <= 500


@pytest.mark.parametrize("kind", [Logistic, Softmax])
def test_a_newton_step_that_overshoots_is_shortened(kind):
    """A leaf of a rare class starts with a steep slope and hardly any curvature."""
    in_leaf = np.arange(20_000) < 200
    rare = 0.7 * in_leaf
    shares = np.column_stack([1 - rare, rare])
    loss = kind(shares if kind is Softmax else shares[:, 1:], np.ones(len(rare)))
    scores = np.tile(loss.best_constant().astype(np.float32), (len(rare), 1))

    def log_loss():
        logits = scores if kind is Softmax else np.column_stack([0 * scores, scores])
        return -(shares * log_softmax(logits, axis=1)).sum()

    before, values = log_loss(), np.zeros((1, scores.shape[1]), np.float32)
    newton_step(sparse.csr_array([in_leaf], dtype="f"), loss, values, scores, 4)
    assert log_loss() < before / 2
