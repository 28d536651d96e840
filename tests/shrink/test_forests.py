"""Shrinking a forest, with new trees and from its own splits."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import (
    BaggingClassifier,
    ExtraTreesClassifier,
    GradientBoostingRegressor,
    RandomForestClassifier,
    RandomForestRegressor,
)
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.tree import DecisionTreeClassifier

from skdiversity import (
    DiversityPruningClassifier,
    DiversityPruningRegressor,
    ShrunkClassifier,
    ShrunkRegressor,
    make_pool,
)
from skdiversity._core.models.inputs import Dataset
from skdiversity._core.predictions.tasks import CLASSIFICATION
from skdiversity._shrink import distill, transfer_set
from skdiversity._shrink.fitting import cut
from skdiversity._shrink.fitting.losses import Squared
from skdiversity._shrink.parent import Parent, with_forest
from skdiversity._trees.columns import Columns
from skdiversity._trees.forest import read_trees

TRAIN, TEST = slice(0, 200), slice(200, None)


@pytest.fixture(autouse=True)
def few_made_up_rows(little_work, monkeypatch):
    monkeypatch.setattr(transfer_set, "FEWEST_MADE_UP", 3000)


@pytest.fixture
def own_splits(monkeypatch):
    monkeypatch.setattr(distill, "LARGEST_GROWN", 0)
    monkeypatch.setattr(distill, "LARGEST_GROWN_FOR_CLASSES", 0)


@pytest.fixture(params=["new trees", "own splits"])
def either_start(request):
    if request.param == "own splits":
        request.getfixturevalue("own_splits")


def classes_data(n_classes=3):
    X, y = make_classification(
        1200, 8, n_informative=5, n_classes=n_classes, class_sep=1.5, random_state=0
    )
    return X.astype(np.float32), y


X, y = classes_data()


@pytest.fixture(scope="module")
def forest():
    forest = RandomForestClassifier(30, oob_score=True, random_state=0)
    return forest.fit(X[TRAIN], y[TRAIN])


def shrunk(parent, n_nodes, X=X[TRAIN], y=y[TRAIN], weights=None, **options):
    options = {"max_nodes": n_nodes, "random_state": 0} | options
    return ShrunkClassifier(parent, **options).fit(X, y, weights)


def unseen(model, X, y):
    data = Dataset(CLASSIFICATION, X, y)
    teacher = Parent(model, data).teacher(data, Columns.of(X))
    return with_forest(teacher, model, data, 100).out_of_sample


def test_the_table_knows_the_rows_of_every_node():
    # With max_leaf_nodes, scikit-learn does not number the nodes depth first.
    tree, rows = DecisionTreeClassifier(max_leaf_nodes=12), X[TRAIN]
    pool = BaggingClassifier(tree, 4, bootstrap_features=True, random_state=0)
    trees, subsets = pool.fit(rows, y[TRAIN]).estimators_, pool.estimators_features_
    leaves = np.int32(
        [t.apply(rows[:, c]) for t, c in zip(trees, subsets, strict=True)]
    )
    table = cut.NodeTable(read_trees(trees, subsets, 8), leaves)
    tops = cut.Cut(table, Squared(pool.predict_proba(rows)[:, :1], np.ones(200)), 4)
    while tops.n_nodes < 30:
        tops.grow(4)
    paths = [
        tree.decision_path(rows[:, columns]).toarray().T
        for tree, columns in zip(trees, subsets, strict=True)
    ]
    expected = np.concatenate(paths)[table.original]
    for node, passes in enumerate(expected):
        passing = list(np.flatnonzero(passes))
        assert sorted(table.rows_in(np.array([node]))[0]) == passing
        assert list(table.rows_of(node)) == passing
    assert_array_equal(table.design(tops.leaves).toarray(), expected[tops.leaves])


def test_only_trees_that_never_saw_a_row_answer_for_it(forest):
    assert_allclose(unseen(forest, X[TRAIN], y[TRAIN]), forest.oob_decision_function_)
    assert_allclose(unseen(forest, X[TEST], y[TEST]), forest.predict_proba(X[TEST]))
    assert unseen(forest, X[199::-1], y[199::-1]) is None
    unbagged = ExtraTreesClassifier(5).fit(X[TRAIN], y[TRAIN])
    assert unseen(unbagged, X[TRAIN], y[TRAIN]) is None


def test_the_pruner_and_the_shrunk_classifier_make_the_same_model(forest):
    pruner = DiversityPruningClassifier(forest, max_nodes=120, random_state=0)
    models = pruner.fit(X[TRAIN], y[TRAIN]), shrunk(forest, 120)
    first, second = (model.predict_proba(X[TEST]) for model in models)
    assert np.abs(first - second).mean() < 0.04
    assert pruner.n_estimators_ == pytest.approx(120**0.5, abs=2)
    pruner.set_params(n_estimators=4).fit(X[TRAIN], y[TRAIN])
    assert pruner.n_estimators_ == len(set(pruner.selected_indices_)) == 4


@pytest.mark.parametrize("n_nodes", [5, 20, 300])
def test_each_budget_is_met_and_the_forest_is_untouched(forest, n_nodes, either_start):
    before = pickle.dumps((forest, X))
    small = shrunk(forest, n_nodes)
    assert pickle.dumps((forest, X)) == before
    assert 0.8 * n_nodes <= small.n_nodes_ <= n_nodes
    lost = forest.score(X[TEST], y[TEST]) - small.score(X[TEST], y[TEST])
    assert n_nodes < 300 or lost < 0.03


def test_cut_trees_come_from_the_members_named_and_describe_themselves(
    forest, own_splits, monkeypatch
):
    monkeypatch.setattr("skdiversity._shrink.distill.MOST_CYCLES", 0)
    monkeypatch.setattr("skdiversity._shrink.fitting.splits.LARGEST_MOVED_TREE", 0)
    model = DiversityPruningClassifier(forest, max_nodes=150, random_state=0)
    members = model.fit(X[TRAIN], y[TRAIN])._ensemble.members
    for member, at in zip(members, model.selected_indices_, strict=True):
        tree = member.estimator
        pairs = np.unique([forest.estimators_[at].apply(X), tree.apply(X)], axis=1)
        assert len(set(pairs[0])) == pairs.shape[1]
        assert tree.get_depth() == tree.tree_.compute_node_depths().max() - 1
        assert tree.tree_.node_count == 2 * tree.get_n_leaves() - 1 >= 3
        assert tree.tree_.value.min() >= 0
        np.testing.assert_allclose(tree.tree_.value.sum(axis=2), 1)
        leaves = tree.tree_.children_left < 0
        mass = tree.tree_.weighted_n_node_samples[leaves]
        spread = np.cov(tree.tree_.value[leaves, 0].T, aweights=mass, bias=True)
        assert tree.tree_.impurity[0] == pytest.approx(np.trace(spread))


def test_one_seed_gives_one_model(forest, either_start):
    first, again, other = (
        shrunk(forest, 40, random_state=seed).predict_proba(X) for seed in (1, 1, 2)
    )
    assert np.array_equal(first, again)
    assert not np.array_equal(first, other)


def test_without_labels_it_follows_the_forest(forest, either_start):
    found = shrunk(forest, 200, y=None).predict_proba(X[TEST])
    assert np.abs(found - forest.predict_proba(X[TEST])).mean() < 0.07


def test_rows_of_no_weight_have_no_effect(forest):
    padded = shrunk(forest, 40, X[200:450], y[200:450], np.repeat([7.0, 0], [200, 50]))
    plain = shrunk(forest, 40, X[200:400], y[200:400])
    assert_array_equal(padded.predict_proba(X), plain.predict_proba(X))


def test_heavy_rows_are_fitted_first(forest, either_start):
    light, heavy = (
        shrunk(forest, 20, weights=np.where(y[TRAIN], 1, weight)).predict(X[y == 0])
        for weight in (0.05, 20)
    )
    assert np.mean(heavy == 0) > np.mean(light == 0) + 0.05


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


def test_a_few_fresh_rows_do_not_overrule_the_forest(either_start):
    forest = RandomForestClassifier(30, random_state=0).fit(X[:700], y[:700])
    found = shrunk(forest, 400, X[700:760], y[700:760]).score(X[760:], y[760:])
    assert found > forest.score(X[760:], y[760:]) - 0.03


def test_large_problems_start_from_the_busiest_splits(forest, own_splits, monkeypatch):
    monkeypatch.setattr(cut, "WORK_FROM_ROOTS", 0)
    for n_nodes in 10, 300:
        small = shrunk(forest, n_nodes)
        assert n_nodes - 3 <= small.n_nodes_ <= n_nodes
    assert small.score(X[TEST], y[TEST]) > forest.score(X[TEST], y[TEST]) - 0.03


@pytest.mark.parametrize("form", ["missing", "sparse", "subsets", "extra", "scaled"])
def test_own_splits_of_other_inputs_and_forests(form, own_splits):
    X, y = classes_data(2)
    pool = RandomForestClassifier(20, random_state=0)
    if form == "missing":
        X[(y == 1) & (np.arange(len(y)) % 4 > 0), 0] = X[:, 1] = np.nan
    elif form == "sparse":
        X = sparse.csr_matrix(np.where(np.abs(X) > 1, X, 0))
    elif form == "subsets":
        pool = BaggingClassifier(None, 20, bootstrap_features=True, random_state=0)
    elif form == "scaled":
        X, pool = 100 + 9 * X, make_pipeline(StandardScaler(), pool)
    else:
        pool = ExtraTreesClassifier(20, random_state=0)
    small = shrunk(pool.fit(X[TRAIN], y[TRAIN]), 150, X[TRAIN], y[TRAIN])
    assert small.score(X[TEST], y[TEST]) > pool.score(X[TEST], y[TEST]) - 0.04


@pytest.mark.parametrize(("unit", "offset"), [(1e-6, 0), (1e3, 1e9)])
def test_regression_at_any_scale(unit, offset, either_start):
    X, y = make_friedman1(800, 6, noise=0.5, random_state=0)
    y = offset + unit * y
    pool = RandomForestRegressor(20, random_state=0).fit(X[TRAIN], y[TRAIN])
    small = ShrunkRegressor(pool, max_nodes=250, random_state=0).fit(X[TRAIN], y[TRAIN])
    assert small.score(X[TEST], y[TEST]) > pool.score(X[TEST], y[TEST]) - 0.03


@pytest.mark.parametrize("y", [[4.0], [4.0, 4.0, 4.0], [0], [0, 1], [0, 1, 2]])
def test_tiny_and_constant_data(y, either_start):
    X, is_number = np.arange(len(y))[:, None], isinstance(y[0], float)
    kind = RandomForestRegressor if is_number else RandomForestClassifier
    pool = kind(3, bootstrap=False, random_state=0).fit(X, y)
    small = (ShrunkRegressor if is_number else ShrunkClassifier)(pool, max_nodes=50)
    assert_array_equal(small.fit(X, y).predict(X), y)


def test_refusals(forest):
    with pytest.raises(ValueError, match="too small"):
        DiversityPruningClassifier(forest, max_nodes=2).fit(X, y)
    with pytest.raises(ValueError, match="zero"):
        shrunk(forest, 30, weights=np.zeros(200))
    boosted = GradientBoostingRegressor()
    with pytest.raises(ValueError, match=r"GradientBoostingRegressor.*ShrunkRegressor"):
        DiversityPruningRegressor(boosted, max_nodes=30).fit(X, y)


def test_the_pruner_refuses_trees_that_read_different_columns():
    pipelines = [
        make_pipeline(StandardScaler(with_mean=centres), RandomForestClassifier(2))
        for centres in (True, False)
    ]
    pool = [m for own in pipelines for m in make_pool(own.fit(X[TRAIN], y[TRAIN]))]
    pool = [(f"tree_{at}", member) for at, (_, member) in enumerate(pool)]
    with pytest.raises(ValueError, match="different preprocessing"):
        DiversityPruningClassifier(pool, max_nodes=9).fit(X[TEST], y[TEST])


@pytest.mark.skipif(
    "categorical_features" not in DecisionTreeClassifier().get_params(),
    reason="trees take categories from scikit-learn 1.10",
)
def test_the_pruner_refuses_trees_with_categorical_features():
    rows = np.column_stack([y, X])
    pool = RandomForestClassifier(5, categorical_features=[0], random_state=0)
    pool.fit(rows[TRAIN], y[TRAIN] > 0)
    with pytest.raises(ValueError, match="fitted with categorical_features"):
        DiversityPruningClassifier(pool, max_nodes=9).fit(rows[TEST], y[TEST] > 0)


def shrunk_regressor(X, y, **options):
    pool = RandomForestRegressor(15, random_state=0, **options).fit(X, y)
    return DiversityPruningRegressor(pool, max_nodes=120, random_state=0).fit(X, y)


@pytest.mark.parametrize("kind", ["counts", "shares", "far from zero"])
def test_a_link_is_taken_on_only_where_plain_leaves_would_leave_the_range(kind):
    rng = np.random.default_rng(0)
    X, wide = rng.normal(size=(600, 3)), rng.normal(0, 3, (2000, 3))
    counts = rng.poisson(np.exp(X.sum(axis=1) - 1))
    y = {"counts": counts, "shares": np.minimum(counts, 2) / 2}.get(kind, 50 + X[:, 0])
    model = shrunk_regressor(X, y)
    predicted, plain = model.predict(wide), model.to_sklearn()
    assert 0 <= predicted.min() <= predicted.max() <= (1 if kind == "shares" else 1e4)
    assert model.predict(X).mean() == pytest.approx(y.mean(), rel=0.04)
    assert isinstance(plain, RandomForestRegressor) == (kind == "far from zero")
    np.testing.assert_allclose(plain.predict(wide), predicted)


@pytest.mark.parametrize("kind", [ShrunkRegressor, DiversityPruningRegressor])
def test_rare_large_targets_are_kept_and_spoil_no_others(kind):
    rng = np.random.default_rng(0)
    X, is_large = rng.normal(size=(2000, 3)), np.arange(2000) % 100 == 0
    X[:, 2] = is_large
    y = np.where(is_large, 50, 1) * (100 + 3 * X[:, 0]) + rng.normal(size=2000)
    pool = RandomForestRegressor(10, random_state=0).fit(X[:1000], y[:1000])
    small = kind(pool, max_nodes=60, random_state=0).fit(X[:1000], y[:1000])
    assert small.score(X[1000:], y[1000:]) > 0.95
    assert np.median(np.abs(small.predict(X) / y - 1)) < 0.03


def test_a_rare_class_keeps_its_rate():
    X, y = make_classification(1500, 6, weights=[0.96], class_sep=0.5, random_state=0)
    pool = RandomForestClassifier(20, random_state=0).fit(X, y)
    model = DiversityPruningClassifier(pool, max_nodes=80, random_state=0).fit(X, y)
    found, parent = (own.predict_proba(X)[:, 1].mean() for own in (model, pool))
    assert min(abs(found / y.mean() - 1), abs(found / parent - 1)) < 0.02


def test_progress_is_shown_only_when_asked_for(forest, own_splits, capsys):
    shrunk(forest, 20)
    assert not capsys.readouterr().err
    shrunk(forest, 20, verbose=1)
    assert "choosing nodes" in capsys.readouterr().err


def test_a_forests_splits_are_not_used_on_columns_in_another_order(own_splits):
    frame = pd.DataFrame(X, columns=list("abcdefgh"))
    forest = RandomForestClassifier(20, random_state=0).fit(frame[TRAIN], y[TRAIN])
    turned = frame.iloc[:, ::-1]
    found = shrunk(forest, 150, turned[TRAIN]).score(turned[TEST], y[TEST])
    assert found > forest.score(frame[TEST], y[TEST]) - 0.04
