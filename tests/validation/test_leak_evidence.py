"""Training rows are recognised however models are arranged, and fresh rows pass."""

from functools import cache

import numpy as np
import pytest
from helpers import make_data
from scipy import sparse
from sklearn import ensemble as ens
from sklearn.base import BaseEstimator, ClassifierMixin, clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor, make_column_transformer
from sklearn.datasets import make_friedman1
from sklearn.decomposition import PCA
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.feature_selection import SelectKBest, f_regression
from sklearn.frozen import FrozenEstimator
from sklearn.kernel_ridge import KernelRidge
from sklearn.linear_model import LogisticRegression, Ridge
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.svm import SVC, SVR
from sklearn.tree import DecisionTreeClassifier, DecisionTreeRegressor

from skdiversity import DiversityPruningClassifier, DiversityPruningRegressor, make_pool
from skdiversity._core.models.inputs import Dataset
from skdiversity._core.predictions.tasks import CLASSIFICATION, REGRESSION
from skdiversity._validation.leaks.evidence import training_evidence

X, CODES, X_NEW, NEW_CODES = make_data(240, n_classes=2, flip_y=0.3)
LABELS, NEW_LABELS = np.array(["no", "yes"])[[CODES, NEW_CODES]]
NUMBERS, NEW_NUMBERS = (
    rows[:, 0] + np.random.default_rng(seed).normal(size=240)
    for seed, rows in enumerate([X, X_NEW])
)


def fit(pool, X, y, groups=None, **options):
    is_numbers = y.dtype.kind == "f"
    kind = DiversityPruningRegressor if is_numbers else DiversityPruningClassifier
    model = kind(pool, **{"n_estimators": 1, "random_state": 0} | options)
    return model.fit(X, y, **({} if groups is None else {"groups": groups}))


def refusal(match="trained on these rows"):
    return pytest.raises(ValueError, match=match)


def evidence(model, X, y, weight=None):
    task = REGRESSION if y.dtype.kind == "f" else CLASSIFICATION
    return training_evidence(model, Dataset(task, X, y, weight))


def targets(model):
    return (LABELS, NEW_LABELS) if is_classifier(model) else (NUMBERS, NEW_NUMBERS)


def vote(members, y):
    named = [(f"m{at}", FrozenEstimator(m)) for at, m in enumerate(members)]
    if y.dtype.kind == "f":
        return ens.VotingRegressor(named).fit(X, y)
    return ens.VotingClassifier(named, voting="soft").fit(X, y)


@cache
def harmless(is_numbers):
    model = Ridge().fit(X, NUMBERS) if is_numbers else GaussianNB().fit(X, LABELS)
    return [model] * 25


ARRANGEMENTS = {
    "one member": lambda m, y: [m],
    "frozen in a dict": lambda m, y: {"it": FrozenEstimator(make_pipeline(m))},
    "flattened": lambda m, y: make_pool(m),
    "amid others": lambda m, y: [
        *harmless(y is NUMBERS),
        *make_pool(m)[::-1],
        *harmless(y is NUMBERS)[:3],
    ],
    "nested votes": lambda m, y: [vote([harmless(y is NUMBERS)[0], vote([m], y)], y)],
    "flattened into a vote": lambda m, y: vote([p for _, p in make_pool(m)], y),
}
GROWN = {
    "shallow forest": ens.RandomForestClassifier(20, max_depth=1),
    "regression forest": ens.RandomForestRegressor(8, min_samples_leaf=5),
    "bagged neighbours": ens.BaggingClassifier(KNeighborsClassifier(1), 6),
    "bagged regressors": ens.BaggingRegressor(KNeighborsRegressor(2), 6),
}


@cache
def grown(name):
    model = clone(GROWN[name]).set_params(random_state=0)
    return model.fit(X, targets(model)[0])


@pytest.mark.parametrize("arrangement", ARRANGEMENTS)
@pytest.mark.parametrize("name", GROWN)
def test_evidence_survives_any_arrangement(name, arrangement):
    y, y_new = targets(grown(name))
    pool = ARRANGEMENTS[arrangement](grown(name), y)
    assert evidence(pool, X, y)
    assert fit(pool, X_NEW, y_new).cv_ == "given"


@pytest.mark.parametrize(
    "kind", [ens.RandomForestClassifier, ens.RandomForestRegressor]
)
def test_loose_trees_and_exports_show_part_of_their_training_rows(kind):
    forest = kind(60, random_state=0)
    y, y_new = (CODES, NEW_CODES) if is_classifier(forest) else targets(forest)
    forest.fit(X, y)
    export = fit(forest, X_NEW, y_new, n_estimators=50).to_sklearn()
    for pool in forest, list(forest.estimators_), export:
        assert evidence(pool, X[::-2], y[::-2])
        assert fit(pool, X_NEW, y_new).cv_ == "given"


@pytest.mark.parametrize(
    "model",
    [
        DecisionTreeRegressor(),
        KNeighborsRegressor(),
        SVR(),
        KernelRidge(),
        ens.GradientBoostingRegressor(n_estimators=4),
        ens.AdaBoostRegressor(DecisionTreeRegressor(), n_estimators=3),
        TransformedTargetRegressor(SVR(), transformer=StandardScaler()),
        CalibratedClassifierCV(make_pipeline(StandardScaler(), SVC()), ensemble=False),
    ],
    ids=lambda model: type(model).__name__,
)
def test_members_that_keep_traces_of_their_rows(model):
    y, y_new = targets(model)
    pool = [clone(model).fit(X, y)]
    assert evidence(pool, X[::-1], y[::-1])
    assert fit(pool, X_NEW, y_new).cv_ == "given"


def test_one_tree_on_a_part_of_its_training_rows():
    pool = [DecisionTreeClassifier(random_state=0).fit(X, LABELS), harmless(False)[0]]
    assert fit(pool, X[:120], LABELS[:120]).cv_ == "out_of_fold"


def test_sparse_support_vectors():
    pool = [SVC().fit(sparse.csr_matrix(X), CODES)]
    assert "has stored them" in evidence(pool, sparse.csr_matrix(X), CODES)
    assert fit(pool, sparse.csr_matrix(X_NEW), NEW_CODES).cv_ == "given"


def test_targets_that_repeat_are_no_evidence():
    counts, new_counts = NUMBERS.round(), NEW_NUMBERS.round()
    forest = ens.ExtraTreesRegressor(5, random_state=0).fit(X, counts)
    assert fit(forest, X_NEW, new_counts).cv_ == "given"


class Formula:
    """A member of no library."""

    def __init__(self, predict):
        self.predict = predict


def lookup(X, y):
    known = {tuple(row): target for row, target in zip(X, y, strict=True)}
    return Formula(lambda X: [known.get(tuple(row), y[0]) for row in np.asarray(X)])


@pytest.mark.parametrize("y", [LABELS, NUMBERS], ids=["labels", "numbers"])
def test_a_member_of_any_library_that_is_too_good(y):
    with refusal("'table' is near perfect"):
        fit({"plain": harmless(y is NUMBERS)[0], "table": lookup(X, y)}, X, y)


def test_a_member_that_is_too_good_on_a_frame_or_on_text():
    pd = pytest.importorskip("pandas")
    frame = pd.DataFrame({"x": X[:, 0], "kind": pd.Categorical(X[:, 1] > 0)})
    frame["word"] = np.where(X[:, 2] > 0, "up", "down")
    constant = DummyClassifier().fit(X, LABELS)
    with refusal("near perfect"):
        fit([lookup(frame.to_numpy(), LABELS), constant], frame, LABELS)
    texts = [f"text {at}" for at in range(240)]
    with refusal("near perfect"):
        fit([lookup(texts, LABELS), constant], texts, LABELS)


@pytest.mark.parametrize("library", ["pandas", "polars", "pyarrow"])
def test_a_member_is_asked_about_made_up_rows_in_its_own_kind_of_frame(library):
    module = pytest.importorskip(library)
    make = getattr(module, "DataFrame", None) or module.table
    frame = make({name: X[:, at] for at, name in enumerate("abc")})
    known = dict(zip(map(tuple, X[:, :3]), LABELS, strict=True))

    def predict(frame):
        rows = np.column_stack([frame[name] for name in "abc"])
        return [known.get(tuple(row), "yes" if row[0] > 0 else "no") for row in rows]

    member = Formula(predict)
    assert "near perfect" in evidence(member, frame, LABELS)


def test_a_member_that_really_is_far_better_is_no_leak():
    rows = np.random.default_rng(0).uniform(-1, 1, (200, 6))
    parity = Formula(lambda X: 1 * (X[:, :3].prod(axis=1) > 0))
    y = parity.predict(rows)
    assert fit([parity, GaussianNB().fit(rows, y)], rows, y).selected_indices_ == [0]
    rows, y = make_friedman1(200, random_state=0)
    exact = Formula(
        lambda X: (
            10 * np.sin(np.pi * X[:, 0] * X[:, 1])
            + 20 * (X[:, 2] - 0.5) ** 2
            + X[:, 3:5] @ [10, 5]
        )
    )
    assert fit([exact, DummyRegressor().fit(rows, y)], rows, y).selected_indices_ == [0]


def frozen_tree(X, y):
    return FrozenEstimator(DecisionTreeClassifier(random_state=0).fit(X, y))


@pytest.mark.parametrize(
    "nest",
    [
        lambda tree: ens.VotingClassifier([("a", tree), ("b", GaussianNB())]),
        lambda tree: [CalibratedClassifierCV(tree), GaussianNB()],
        lambda tree: [
            ens.StackingClassifier([("a", tree)], GaussianNB(), cv=2),
            GaussianNB(),
        ],
    ],
)
def test_a_frozen_model_inside_a_pool_that_is_trained(nest):
    with refusal("never retrained"):
        fit(nest(frozen_tree(X, CODES)), X, CODES, cv=2)
    assert fit(nest(frozen_tree(X_NEW, NEW_CODES)), X, CODES, cv=2).cv_ == "out_of_fold"


def test_a_frozen_model_that_is_thawed_for_training_is_no_leak():
    assert fit([frozen_tree(X, CODES)], X, CODES, prefit=False).cv_ == "out_of_fold"


IDS = np.random.default_rng(0).integers(100, size=(240, 2))


def test_a_frozen_target_encoder():
    def pool(rows):
        encoder = FrozenEstimator(TargetEncoder().fit(IDS[rows], CODES[rows]))
        return [make_pipeline(encoder, GaussianNB())]

    with refusal("target encoder"):
        fit(pool(slice(None)), IDS, CODES)
    assert fit(pool(slice(120)), IDS[120:], CODES[120:]).cv_ == "out_of_fold"


def test_a_frozen_target_encoder_before_fitted_bags():
    def pool(rows):
        encoder = FrozenEstimator(TargetEncoder().fit(IDS[rows], CODES[rows]))
        bagging = ens.RandomForestClassifier(20, random_state=0)
        return make_pipeline(encoder, bagging).fit(IDS[120:], CODES[120:])

    with refusal("target encoder"):
        fit(pool(slice(120, None)), IDS[120:], CODES[120:])
    assert fit(pool(slice(120)), IDS[120:], CODES[120:]).cv_ == "oob"


class Careless(ClassifierMixin, BaseEstimator):
    """Takes row weights, and ignores them."""

    def fit(self, X, y, sample_weight=None):
        self.model_ = KNeighborsClassifier().fit(X, y)
        self.classes_ = self.model_.classes_
        return self

    def predict(self, X):
        return self.model_.predict(X)


ENCODER = make_column_transformer((TargetEncoder(), [0]), remainder="passthrough")
WIDE = np.random.default_rng(0).normal(size=(240, 100))


@pytest.mark.parametrize(
    ("pool", "rows"),
    [
        (make_pipeline(ENCODER, ens.BaggingClassifier(GaussianNB())), IDS),
        (make_pipeline(ENCODER, ens.BaggingRegressor(KNeighborsRegressor())), IDS),
        (make_pipeline(SelectKBest(f_regression), ens.RandomForestRegressor(9)), WIDE),
        (ens.BaggingClassifier(Careless(), 3), X),
    ],
)
def test_bags_that_the_targets_get_around_are_not_trusted(pool, rows):
    y = targets(pool)[0]
    assert fit(pool, rows, y).cv_ == "holdout"
    with refusal("no out-of-bag rows"):
        fit(pool, rows, y, cv="oob")
    with refusal():
        fit(clone(pool).fit(rows, y), rows, y)


@pytest.mark.parametrize(
    "pool",
    [
        make_pipeline(StandardScaler(), PCA(4), ens.RandomForestClassifier(9)),
        ens.BaggingClassifier(LogisticRegression(class_weight="balanced"), 5),
        ens.BaggingClassifier(CalibratedClassifierCV(GaussianNB(), cv=2), 3),
        ens.BaggingRegressor(ens.GradientBoostingRegressor(n_estimators=3), 3),
        ens.BaggingRegressor(Ridge(), 3),
    ],
)
def test_sound_bags_are_still_used(pool):
    assert fit(pool, X, targets(pool)[0]).cv_ == "oob"


def test_a_frozen_part_is_tested_before_memory_can_serve_the_pool(tmp_path):
    pool = ens.VotingClassifier([("a", frozen_tree(X, CODES)), ("b", GaussianNB())])
    assert fit(pool, X, CODES, cv="fresh", memory=str(tmp_path)).cv_ == "out_of_fold"
    with refusal("never retrained"):
        fit(pool, X, CODES, memory=str(tmp_path))
