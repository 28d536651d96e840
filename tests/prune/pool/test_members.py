"""Members are asked how they behave, and whatever a pool accepts is accepted."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
from helpers import WORDS, fitted_library, library, make_data, prune
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from sklearn import ensemble as ens
from sklearn import model_selection as selection
from sklearn.base import BaseEstimator, ClassifierMixin, clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.dummy import DummyClassifier
from sklearn.exceptions import EfficiencyWarning
from sklearn.feature_extraction import DictVectorizer
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.metrics import log_loss, pairwise_distances
from sklearn.model_selection import FixedThresholdClassifier, TunedThresholdClassifierCV
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skdiversity import (
    DiversityPruningClassifier,
    DiversityPruningRegressor,
    Tolerance,
    make_pool,
)

pytestmark = pytest.mark.filterwarnings("error::UserWarning")
X, y, X_new, y_new = make_data(150, n_classes=2)
t, t_new = (rows[:, 0] + np.sin(rows[:, 1]) + 20 for rows in (X, X_new))
SMALL = {"n_estimators": 4, "random_state": 0}
PAIR = [("linear", LogisticRegression()), ("bayes", GaussianNB())]


def keep_all(pool, X, y, **options):
    is_numeric = np.asarray(y).dtype.kind == "f"
    kind = DiversityPruningRegressor if is_numeric else DiversityPruningClassifier
    return kind(pool, **{"n_estimators": 1.0, "random_state": 0} | options).fit(X, y)


def overriding(kind, method, change):
    def answer(self, X):
        return change(getattr(kind, method)(self, X), np.asarray(X))

    return type("Custom", (kind,), {method: answer})


def sharpen(proba, X):
    return proba**2 / (proba**2).sum(axis=1, keepdims=True)


def veto(labels, X):
    return np.where(X[:, 0] > np.sort(X[:, 0])[-8], 1 - labels, labels)


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize(
    ("parent", "target"),
    [
        (overriding(ens.RandomForestClassifier, "predict_proba", sharpen)(**SMALL), y),
        (overriding(ens.BaggingClassifier, "predict", veto)(**SMALL), y),
        (overriding(ens.AdaBoostClassifier, "predict", veto)(**SMALL), y),
        (overriding(ens.VotingClassifier, "predict", veto)(PAIR), y),
        (overriding(ens.StackingClassifier, "transform", lambda a, X: -a)(PAIR), y),
        (overriding(Pipeline, "predict", veto)([("v", ens.VotingClassifier(PAIR))]), y),
        (overriding(ens.RandomForestRegressor, "predict", veto)(**SMALL), t),
    ],
)
def test_a_parent_that_does_more_than_vote_is_refused(parent, target, fitted):
    pool = clone(parent).fit(X, target) if fitted else parent
    with pytest.raises(ValueError, match=r"do not reproduce it.*Custom"):
        keep_all(pool, X, target, cv="train")
    if fitted:
        with pytest.warns(UserWarning, match="Custom has its own code"):
            make_pool(pool)


@pytest.mark.parametrize(
    ("kind", "arguments", "target"),
    [
        (ens.RandomForestClassifier, SMALL, y),
        (ens.VotingClassifier, {"estimators": PAIR}, y),
        (ens.StackingClassifier, {"estimators": PAIR}, y),
        (ens.BaggingRegressor, SMALL, t),
    ],
)
def test_an_override_that_changes_nothing_is_accepted(kind, arguments, target):
    custom = overriding(kind, "predict", lambda answers, X: answers)(**arguments)
    models = (
        keep_all(parent.fit(X, target), X, target, cv="train")
        for parent in (custom, kind(**arguments))
    )
    assert_array_equal(*(model.predict(X_new) for model in models))


def test_a_parent_that_answers_at_random_is_accepted():
    guess = ("guess", DummyClassifier(strategy="stratified"))
    parent = ens.VotingClassifier([*PAIR, guess], voting="soft").fit(X, y)
    assert keep_all(parent, X_new, y_new).n_estimators_ == 3


@pytest.mark.parametrize("labels", [np.array([-1, 1]), np.array([1, 2]), WORDS[:2]])
def test_voters_answer_in_labels_or_in_codes(labels):
    in_labels, in_codes = (LogisticRegression().fit(X, v) for v in (labels[y], y))
    voters = [
        ("wrapped", FixedThresholdClassifier(FrozenEstimator(in_labels))),
        ("codes", FrozenEstimator(in_codes)),
        ("bayes", GaussianNB()),
    ]
    parent = ens.VotingClassifier(voters, voting="soft").fit(X, labels[y])
    model = keep_all(parent, X_new, labels[y_new])
    assert_allclose(model.predict_proba(X), parent.predict_proba(X))
    assert min(m.score(X, labels[y]) for m in model.estimators_) > 0.6


class Delegate(ClassifierMixin, BaseEstimator):
    """A wrapper that shows no sign of being fitted."""

    def __init__(self, model):
        self.model = model

    def fit(self, X, y):
        self.model.fit(X, y)
        return self

    def predict(self, X):
        return self.model.predict(X)


def test_wrappers_around_fitted_models_are_not_retrained():
    linear = LogisticRegression().fit(X, y)
    tuned = TunedThresholdClassifierCV(
        linear, cv="prefit", refit=False, thresholds=12
    ).fit(X, y)
    pool = [Delegate(linear), tuned, GaussianNB().fit(X, y)]
    if hasattr(fixed := FixedThresholdClassifier(linear, threshold=0.2), "classes_"):
        pool.append(fixed)
    model = DiversityPruningClassifier(pool, n_estimators=1.0, voting="hard")
    model = clone(model).fit(X_new, y_new)
    assert model.cv_ == "given"
    assert_allclose(
        model.predict_proba(X)[:, 1], np.mean([m.predict(X) for m in pool], axis=0)
    )
    assert keep_all([Delegate(GaussianNB())], X, y).cv_ == "out_of_fold"
    bagging = ens.BaggingClassifier(linear, **SMALL)
    assert keep_all([bagging, GaussianNB()], X, y).cv_ == "out_of_fold"


def test_prefit_is_believed_of_a_class_that_cannot_show_it():
    class Rule(ClassifierMixin, BaseEstimator):
        def fit(self, X, y):
            raise AssertionError

        def predict(self, X):
            return (X[:, 0] > 0).astype(int)

    model = clone(DiversityPruningClassifier([Rule()], prefit=True)).fit(X, y)
    assert_array_equal(model.predict(X), X[:, 0] > 0)


class Cautious(GaussianNB):
    def predict(self, X):
        return (self.predict_proba(X)[:, 1] > 0.2).astype(int)


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize(
    "member",
    [
        FixedThresholdClassifier(GaussianNB(), threshold=0.2),
        make_pipeline(
            StandardScaler(),
            TunedThresholdClassifierCV(GaussianNB(), cv=2, thresholds=12),
        ),
        Cautious(),
    ],
)
def test_members_thresholds_decide_and_leave_the_probabilities(member, fitted):
    own, plain = clone(member).fit(X, y), GaussianNB().fit(X, y)
    rows = (X_new, y_new) if fitted else (X, y)
    pool = {"own": own, "plain": plain} if fitted else {"own": clone(member)}
    options = {"cv": "auto" if fitted else 2}
    alone = keep_all({"own": pool["own"]}, *rows, **options)
    assert alone.voting_ == "soft"
    assert_allclose(alone.predict_proba(X_new), own.predict_proba(X_new))
    assert np.mean(alone.predict(X_new) == own.predict(X_new)) > 0.97
    assert np.any(alone.predict(X_new) != plain.predict(X_new))
    if fitted:
        soft, hard = (keep_all([own], *rows, voting=v) for v in ("soft", "hard"))
        assert_array_equal(soft.predict(X_new), plain.predict(X_new))
        assert_array_equal(hard.predict(X_new), own.predict(X_new))


def test_the_vote_is_cut_at_the_mean_threshold_of_the_kept_members():
    plain = LogisticRegression().fit(X, y)
    low = FixedThresholdClassifier(GaussianNB(), threshold=0.1).fit(X, y)
    model = keep_all([low, plain], X_new, y_new, weights=[3, 1])
    shares = (3 * low.predict_proba(X) + plain.predict_proba(X))[:, 1] / 4
    assert np.any((shares >= 0.2) & (shares < 0.5))
    for own in model, pickle.loads(pickle.dumps(model)):
        assert_array_equal(own.predict(X), shares >= 0.2)
    only = keep_all([low, plain], X_new, y_new, weights=[0, 1])
    assert_array_equal(only.predict(X), plain.predict(X))


def test_a_decision_rule_that_is_no_threshold_needs_a_named_vote():
    class Contrary(GaussianNB):
        def predict(self, X):
            return (X[:, 0] > 0).astype(int)

    member = Contrary().fit(X, y)
    with pytest.raises(ValueError, match=r"'odd'.*decision rule.*voting='hard'"):
        keep_all({"odd": member}, X_new, y_new)
    hard = keep_all([member], X_new, y_new, voting="hard")
    assert_array_equal(hard.predict(X), member.predict(X))


def test_positions_from_predict_are_not_taken_for_labels():
    class Positions(GaussianNB):
        def predict(self, X):
            return self.predict_proba(X).argmax(axis=1)

    member, rows = Positions().fit(X, y + 1), y_new == 1
    model = keep_all([member], X_new, y_new + 1)
    assert_array_equal(model.predict(X), member.predict(X) + 1)
    rows &= member.predict(X_new) == 1  # Here every position is a label too.
    with pytest.raises(ValueError, match="answers positions"):
        keep_all([member], X_new[rows], y_new[rows] + 1, voting="hard")


def test_a_member_without_probabilities_joins_the_soft_vote_with_its_label():
    bayes, svm = GaussianNB().fit(X, y), SVC().fit(X, y)
    model = keep_all([bayes, svm], X_new, y_new)
    assert model.voting_ == "soft"
    expected = (bayes.predict_proba(X) + np.eye(2)[svm.predict(X)]) / 2
    assert_allclose(model.predict_proba(X), expected)
    assert keep_all([svm], X_new, y_new).voting_ == "hard"


def test_members_are_asked_for_probabilities_once():
    class Counting(LogisticRegression):
        calls = 0

        def predict_proba(self, X):
            self.calls += 1
            return super().predict_proba(X)

    member = Counting().fit(X, y)
    keep_all([member], X_new, y_new, voting="soft")
    assert member.calls == 1


@pytest.mark.parametrize(
    ("kind", "target"), [(ens.RandomForestClassifier, y), (ens.ExtraTreesRegressor, t)]
)
def test_monotonic_trees_take_nan_if_their_parent_does(kind, target):
    parent = kind(monotonic_cst=[1] + [0] * 7, **SMALL).fit(X, target)
    model, holes = keep_all(parent, X, target, cv="train"), np.where(X > 1, np.nan, X)
    method = "predict" if target is t else "predict_proba"
    try:
        expected = getattr(parent, method)(holes)
    except ValueError:
        with pytest.raises(ValueError, match="NaN"):
            model.predict(holes)
    else:
        assert_allclose(getattr(model, method)(holes), expected)


@pytest.mark.skipif(
    "categorical_features" not in DecisionTreeClassifier().get_params(),
    reason="trees take categories from scikit-learn 1.10",
)
@pytest.mark.parametrize("kind", ["forest", "frame", "bagging", "voting", "regression"])
def test_trees_with_categorical_features(kind):
    category = np.random.default_rng(0).choice([10, 20, 30, 45, 70, 90], len(X))
    rows, labels = np.c_[category, X[:, :2]], WORDS[np.isin(category, [20, 70]) * 1]
    first = {"categorical_features": [0]}
    parent = {
        "forest": ens.RandomForestClassifier(**first, **SMALL),
        "frame": ens.RandomForestClassifier(categorical_features="from_dtype", **SMALL),
        "bagging": ens.BaggingClassifier(DecisionTreeClassifier(**first), **SMALL),
        "voting": ens.VotingClassifier([("t", DecisionTreeClassifier(**first))]),
        "regression": ens.RandomForestRegressor(**first, **SMALL),
    }[kind]
    if kind == "frame":
        rows = pd.DataFrame({"a": pd.Categorical(category.astype(str)), "b": X[:, 0]})
    target = 1.0 * (labels == "bee") if kind == "regression" else labels
    with warnings.catch_warnings(action="ignore"):
        parent.fit(rows, target)
    model = keep_all(parent, rows, target, cv="train")
    for same in model, pickle.loads(pickle.dumps(model)), model.to_sklearn():
        assert_array_equal(same.predict(rows), parent.predict(rows))


NEIGHBOURS = [(f"k{k}", KNeighborsClassifier(k, metric="precomputed")) for k in (1, 7)]


@pytest.mark.parametrize(
    "options", [{}, {"cv": 0.3}, {"cv": 0.3, "n_estimators": Tolerance(0.5)}]
)
@pytest.mark.parametrize("as_parent", [False, True])
def test_precomputed_distances_give_the_model_of_the_features(as_parent, options):
    def build(metric, rows):
        pool = [(name, clone(m).set_params(metric=metric)) for name, m in NEIGHBOURS]
        pool = ens.VotingClassifier(pool, voting="soft") if as_parent else pool
        return keep_all(pool, rows, y, **options)

    expected, model = build("euclidean", X), build("precomputed", pairwise_distances(X))
    assert model.pool_diversity_.by_member == expected.pool_diversity_.by_member
    for same in model, model.to_sklearn():
        assert_allclose(
            same.predict_proba(pairwise_distances(X_new, X)),
            expected.predict_proba(X_new),
            atol=1e-9,
        )


def as_graph(distances):
    return sparse.csr_array(distances + 1)


def test_precomputed_kernels_in_frames_and_in_cross_validation():
    def scores(kernel, rows):
        pool = [KernelRidge(alpha, kernel=kernel) for alpha in (1, 50)]
        model = DiversityPruningRegressor(pool, n_estimators=1, cv=2, random_state=0)
        return selection.cross_val_score(model, rows, t, cv=2, error_score="raise")

    assert_allclose(scores("precomputed", X @ X.T), scores("linear", X))
    pool, square = [KNeighborsRegressor(metric="precomputed")], pairwise_distances(X)
    expected = keep_all(pool, square, t, cv=2).pool_diversity_.by_member
    for convert in pd.DataFrame, np.ndarray.tolist, as_graph:
        with warnings.catch_warnings(action="ignore", category=EfficiencyWarning):
            model = keep_all(pool, convert(square), t, cv=2)
        assert model.pool_diversity_.by_member == pytest.approx(expected)
    with pytest.raises(ValueError, match="one column of X for each row"):
        keep_all(pool, square[:50], t[:50], cv=0.3)


@pytest.mark.parametrize("fitted", [False, True])
def test_members_with_a_transformed_target(fitted):
    pool = [
        TransformedTargetRegressor(model, func=np.log, inverse_func=np.exp)
        for model in (Ridge(), DecisionTreeRegressor(max_depth=3, random_state=0))
    ]
    trained = [clone(member).fit(X, t) for member in pool]
    model = keep_all(trained, X_new, t_new) if fitted else keep_all(pool, X, t)
    expected = np.mean([member.predict(X_new) for member in trained], axis=0)
    assert_allclose(model.predict(X_new), expected)
    with pytest.raises(ValueError, match="wrap the pruning estimator in Transformed"):
        keep_all(TransformedTargetRegressor(ens.RandomForestRegressor()), X, t)


@pytest.mark.parametrize(
    "member",
    [
        CalibratedClassifierCV(GaussianNB(), cv=selection.KFold(2, shuffle=True)),
        make_pipeline(
            CalibratedClassifierCV(GaussianNB(), cv=selection.ShuffleSplit(1))
        ),
        selection.GridSearchCV(
            Pipeline([("last", GaussianNB())]),
            {"last": [DecisionTreeClassifier(max_depth=2, max_features=1)]},
            cv=2,
        ),
    ],
)
def test_the_seed_reaches_splitters_and_grids(member):
    before = repr(member)
    first, again, other = (
        keep_all([member], X, y, cv="train", random_state=seed).predict_proba(X)
        for seed in (0, 0, 1)
    )
    assert_array_equal(first, again)
    assert not np.allclose(first, other)
    assert repr(member) == before


@pytest.mark.parametrize("change", [np.float32, lambda proba: proba.round(3)])
def test_rounded_probabilities_sum_to_one(change):
    rows, labels, new, new_labels = make_data(100)
    kind = overriding(GaussianNB, "predict_proba", lambda proba, X: change(proba))
    voters = [("rounded", kind()), ("linear", LogisticRegression())]
    parent = ens.VotingClassifier(voters, voting="soft").fit(rows, labels)
    proba = keep_all(parent, new, new_labels).predict_proba(rows)
    assert_allclose(proba.sum(axis=1), 1, rtol=1e-14)
    with warnings.catch_warnings(action="error"):
        loss = log_loss(labels, proba)
    assert loss == pytest.approx(
        -np.log(parent.predict_proba(rows)[range(100), labels]).mean(), abs=1e-3
    )


@pytest.mark.parametrize("fitted", [False, True])
def test_a_dict_is_a_named_list(fitted):
    named = fitted_library(X, y) if fitted else library()
    pool = dict(named) | {"gone": "drop"}
    expected = prune(named, X_new, y_new)
    model = clone(DiversityPruningClassifier(pool, random_state=0)).fit(X_new, y_new)
    assert isinstance(model.pool, dict)
    assert model.selected_names_ == expected.selected_names_
    loaded = pickle.loads(pickle.dumps(model))
    assert_array_equal(loaded.predict_proba(X), expected.predict_proba(X))
    assert model.get_params()["near__n_neighbors"] == 3
    model.set_params(bayes="drop", prefit=False, near__n_neighbors=9).fit(X, y)
    assert list(model.pool_diversity_.by_member) == ["linear", "near", "stump", "tree"]
    assert model.pool["near"].n_neighbors == 9
    assert (pool["near"].n_neighbors, type(pool["bayes"])) == (3, GaussianNB)


def test_sparse_rows_with_wide_indices():
    records = [dict(zip("abcdefgh", row, strict=True)) for row in X]
    parent = make_pipeline(DictVectorizer(), ens.RandomForestClassifier(**SMALL))
    model = keep_all(parent.fit(records, y), records, y, cv="train")
    assert_allclose(model.predict_proba(records), parent.predict_proba(records))


def test_a_library_that_changes_how_a_forest_reads_rows_is_noticed(monkeypatch):
    parent = ens.RandomForestClassifier(20, random_state=0).fit(X, y)
    original = ens.RandomForestClassifier.predict_proba
    monkeypatch.setattr(
        ens.RandomForestClassifier, "predict_proba", lambda self, X: original(self, -X)
    )
    with pytest.raises(ValueError, match="do not reproduce it"):
        keep_all(parent, X_new, y_new)


def test_trees_taken_out_of_a_forest_are_not_believed():
    rows, labels, new, new_labels = make_data(200, class_sep=2)
    kept = new_labels < 2
    shifted = ens.RandomForestClassifier(**SMALL).fit(rows, labels + 1)
    with pytest.raises(ValueError, match=r"positions.*make_pool\(ensemble\)"):
        keep_all(shifted.estimators_, new[kept], new_labels[kept] + 1)
    plain = ens.RandomForestClassifier(**SMALL).fit(rows, labels)
    model = keep_all(plain.estimators_, new[kept], new_labels[kept])
    assert_allclose(model.predict_proba(new), plain.predict_proba(new))


def test_a_stack_with_its_default_final_estimator_is_a_member():
    stack = ens.StackingClassifier([("bayes", GaussianNB())], cv=2)
    model = prune([stack], X, y, cv=2)
    assert_allclose(model.predict_proba(X), clone(stack).fit(X, y).predict_proba(X))


@pytest.mark.parametrize("kind", ["classifier", "regressor"])
def test_a_tree_without_a_weighted_row_is_named(kind):
    X, y, X_new, y_new = make_data(40, 2)
    forest, pruner = {
        "classifier": (ens.RandomForestClassifier, DiversityPruningClassifier),
        "regressor": (ens.RandomForestRegressor, DiversityPruningRegressor),
    }[kind]
    pool = forest(20, random_state=0).fit(X, y, sample_weight=np.arange(40) < 2)
    if all(tree.tree_.n_node_samples[0] for tree in pool):
        pytest.skip("This scikit-learn draws only rows that have a weight.")
    with pytest.raises(ValueError, match=r"'member_\d+' .* has a weight of zero"):
        pruner(pool).fit(X_new, y_new)


def test_nodes_are_counted_inside_members_that_are_made_of_trees():
    forest = ens.RandomForestClassifier(**SMALL).fit(X, y)
    piped = make_pipeline(StandardScaler(), DecisionTreeClassifier()).fit(X, y)
    expected = sum(tree.tree_.node_count for tree in [*forest, piped[-1]])
    assert keep_all([forest, piped], X_new, y_new).n_nodes_ == expected
    assert keep_all([forest, GaussianNB().fit(X, y)], X_new, y_new).n_nodes_ is None


@pytest.mark.parametrize("name", ["tree_", "estimators_", "n_nodes_"])
@pytest.mark.parametrize("value", [3, {"left": None}, []])
def test_another_librarys_attributes_are_not_taken_for_trees(name, value):
    member = GaussianNB().fit(X, y)
    setattr(member, name, value)
    assert keep_all([member], X_new, y_new).n_nodes_ is None
