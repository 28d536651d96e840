"""The estimator's contract with scikit-learn."""

import joblib
import numpy as np
import pytest
from helpers import Counted, Threshold, fitted_library, library, make_data, prune
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import gmean
from sklearn import config_context
from sklearn.base import clone
from sklearn.calibration import CalibratedClassifierCV
from sklearn.dummy import DummyClassifier
from sklearn.ensemble import (
    AdaBoostClassifier,
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.exceptions import NotFittedError
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, TunedThresholdClassifierCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier
from sklearn.utils.class_weight import compute_sample_weight
from sklearn.utils.estimator_checks import (
    check_dataframe_column_names_consistency,
    parametrize_with_checks,
)

from skdiversity import DiversityPruningClassifier as Pruner
from skdiversity import metrics, select_members
from skdiversity.criteria import CRITERIA, Criterion, SoftMargin
from skdiversity.search import Budget

X, y, X_new, y_new = make_data()
FOREST = RandomForestClassifier(30, max_depth=4, random_state=0).fit(X, y)
TREES = [
    DecisionTreeClassifier(max_depth=depth, min_weight_fraction_leaf=0.01)
    for depth in (2, 4, None)
]


@parametrize_with_checks(
    [
        Pruner(RandomForestClassifier(4, min_weight_fraction_leaf=1e-7)),
        Pruner(
            RandomForestClassifier(2, min_weight_fraction_leaf=0.01),
            criterion="double_fault",
            cv=0.3,
        ),
        Pruner(TREES[:2], criterion="min_margin", weights="accuracy", cv=2),
    ],
    expected_failed_checks=lambda _: {
        f"check_sample_weight_equivalence_on_{kind}_data": "Random forests fail it too."
        for kind in ("dense", "sparse")
    },
)
def test_estimator_checks(estimator, check):
    check(estimator)


def test_column_names_are_checked():
    check_dataframe_column_names_consistency(
        "Pruner", Pruner(RandomForestClassifier(5))
    )


@pytest.mark.parametrize("criterion", CRITERIA)
def test_every_criterion_selects_as_on_stored_predictions(criterion):
    model = prune(FOREST, X_new, y_new, criterion=criterion, n_estimators=7)
    proba = np.stack([tree.predict_proba(X_new) for tree in FOREST], axis=1)
    expected = select_members(
        y_new, proba, criterion=criterion, n_estimators=7, random_state=0
    )
    assert_array_equal(model.selected_indices_, expected.indices)
    assert model.voting_ == expected.voting
    assert model.diversity_.ensemble_accuracy == pytest.approx(
        model.score(X_new, y_new)
    )


@pytest.mark.parametrize(
    "weights", ["uniform", "accuracy", "log_odds", np.arange(1, 31)]
)
@pytest.mark.parametrize("voting", ["hard", "soft", "product"])
def test_the_vote_and_its_diagnostics(voting, weights):
    model = prune(FOREST, X_new, y_new, n_estimators=6, voting=voting, weights=weights)
    w = model.estimator_weights_
    proba = np.stack(
        [member.predict_proba(X_new) for member in model.estimators_], axis=1
    )
    product = gmean(proba.clip(min=np.finfo(float).eps), axis=1, weights=w[:, None])
    expected = {
        "hard": w @ np.eye(3)[proba.argmax(axis=2)],
        "soft": w @ proba,
        "product": product / product.sum(axis=1, keepdims=True),
    }[voting]
    assert_allclose(model.predict_proba(X_new), expected, atol=1e-9)
    assert_array_equal(model.predict(X_new), expected.round(10).argmax(axis=1))
    stages = list(model.staged_predict(X_new))
    assert len(stages) == model.n_estimators_ == 6
    assert_array_equal(stages[0], model.estimators_[0].predict(X_new))
    assert_array_equal(stages[-1], model.predict(X_new))

    options = {"weights": w, "voting": voting}
    report = metrics.diversity_report(y_new, model.member_predictions(X_new), **options)
    assert dict(model.diversity_) == pytest.approx(dict(report))
    assert_allclose(
        model.margins_, metrics.margins(y_new, proba, **options), atol=1e-12
    )
    assert model.min_margin_ == model.margins_.min()
    assert model.pool_diversity_["n_members"] == 30


def test_a_tied_vote_goes_to_the_first_class_despite_rounding():
    pool = [Threshold(0, "b", "b"), Threshold(0, "b", "b"), Threshold(0, "a", "a")]
    model = prune(pool, X[:2], ["a", "b"], n_estimators=3, weights=[0.1, 0.2, 0.3])
    assert model.predict_proba(X[:1]).tolist() == [[0.5, 0.5]]
    assert model.predict(X[:1]) == "a"


def test_members_predict_once_and_only_the_chosen_are_called_again():
    rows, labels, *_ = make_data(1200, 2)
    pool = [Threshold(column) for column in range(8)]
    model = prune(pool, rows, labels, n_estimators=3)
    # A few of the rows also probe what kind of answers a member gives.
    assert [member.sizes.count(1200) for member in pool] == [1] * 8
    model.predict(rows[:7])
    assert {m.column for m in pool if 7 in m.sizes} == set(model.selected_indices_)


@pytest.mark.parametrize(
    ("pool", "n_jobs"),
    [(FOREST, None), (FrozenEstimator(FOREST), 2), (fitted_library(X, y), 2)],
)
def test_grid_search_leaves_a_fitted_pool_as_it_is(pool, n_jobs):
    before = joblib.hash(pool)
    grid = {"criterion": ["brier", "disagreement"]}
    search = GridSearchCV(
        Pruner(pool, n_estimators=3), grid, cv=2, n_jobs=n_jobs, error_score="raise"
    )
    best = search.fit(X_new, y_new).best_estimator_
    assert joblib.hash(pool) == before
    assert best.cv_ == "given"
    expected = prune(pool, X_new, y_new, n_estimators=3, **search.best_params_)
    assert_array_equal(best.predict(X), expected.predict(X))


def test_grid_search_reaches_into_a_pipeline_the_pool_and_the_criterion():
    pool = RandomForestClassifier(5)
    pipeline = make_pipeline(
        StandardScaler(), Pruner(pool, n_estimators=3, random_state=0)
    )
    prefix = "diversitypruningclassifier__"
    grid = [
        {
            f"{prefix}criterion": ["brier", "accuracy"],
            f"{prefix}pool__max_depth": [1, 6],
        },
        {
            f"{prefix}criterion": [SoftMargin()],
            f"{prefix}criterion__quantile": [0.3, 0.9],
        },
    ]
    search = GridSearchCV(pipeline, grid, cv=2, error_score="raise").fit(X, y)
    assert len(set(search.cv_results_["mean_test_score"])) > 3
    assert pool.get_params() == RandomForestClassifier(5).get_params()
    assert not hasattr(pool, "estimators_")


def test_named_members_are_searchable_and_named_in_the_diagnostics():
    pool = library()
    model = clone(Pruner(pool, n_estimators=1.0))
    assert model.get_params()["near__n_neighbors"] == 3
    model.set_params(
        near__n_neighbors=9, pool__linear__tol=5, bayes="drop", stump=SVC()
    )
    members = dict(zip(model.fit(X, y).selected_names_, model.estimators_, strict=True))
    assert list(model.pool_diversity_.member_accuracies) == [
        "linear",
        "near",
        "stump",
        "tree",
    ]
    assert (members["near"].n_neighbors, members["linear"].tol) == (9, 5)
    assert isinstance(members["stump"], SVC)
    assert "near" in repr(model.diversity_)
    assert pool[2][1].n_neighbors == 3


@pytest.mark.parametrize(
    ("pool", "key"),
    [(FOREST, "pool__max_depth"), (fitted_library(X, y), "tree__max_depth")],
)
def test_a_fitted_pools_parameters_are_never_changed(pool, key):
    before = joblib.hash(pool)
    with pytest.raises(ValueError, match=f"Cannot set {key}: the pool is fitted"):
        Pruner(pool).set_params(**{key: 2})
    assert (
        Pruner(pool, prefit=False).set_params(**{key: 2}).fit(X, y).get_params()[key]
        == 2
    )
    assert joblib.hash(pool) == before


def test_prefit_forces_either_way():
    retrained = prune(FrozenEstimator(FOREST), X_new, y_new, prefit=False)
    assert retrained.cv_ == "oob"
    assert not {id(member.estimator) for member in retrained.estimators_} & set(
        map(id, FOREST)
    )
    with pytest.raises(NotFittedError, match="FrozenEstimator"):
        prune(library(), X, y, prefit=True)
    half = [*fitted_library(X, y), ("late", SVC())]
    with pytest.raises(
        ValueError, match=r"mixes fitted and unfitted members: \['late'\]"
    ):
        clone(Pruner(half)).fit(X_new, y_new)


@pytest.mark.parametrize(
    "pool",
    [RandomForestClassifier(20), [*TREES, DecisionTreeClassifier(splitter="random")]],
)
def test_one_seed_gives_the_same_model_for_any_n_jobs(pool, capsys):
    serial = prune(pool, X, y)
    rows = np.tile(X_new, (6, 1))
    for options in ({"n_jobs": 2}, {"verbose": 1}):
        assert capsys.readouterr().err == ""
        other = prune(pool, X, y, **options)
        assert_array_equal(other.selected_indices_, serial.selected_indices_)
        assert_array_equal(other.predict_proba(rows), serial.predict_proba(rows))
    assert "training" in (printed := capsys.readouterr().err)
    assert "s left" in printed
    assert prune(pool, X, y, random_state=1).pool_diversity_ != serial.pool_diversity_


@pytest.mark.parametrize("routing", [False, True])
def test_weights_reach_training_and_selection(routing):
    weight = 1.0 + np.arange(200) % 3
    expected = weight * compute_sample_weight("balanced", y)
    with config_context(enable_metadata_routing=routing):
        scaler, last = StandardScaler(), Counted()
        if routing:
            scaler.set_fit_request(sample_weight=False)
            last.set_fit_request(sample_weight=True)
        pool = [
            Counted(),
            make_pipeline(scaler, last),
            AdaBoostClassifier(n_estimators=3),
        ]
        model = prune(
            pool, X, y, weight, class_weight="balanced", n_estimators=3, cv="train"
        )
    members = dict(zip(model.selected_indices_, model.estimators_, strict=True))
    assert_allclose(members[0].weight_seen_, expected)
    assert_allclose(members[1][-1].weight_seen_, expected)
    assert model.diversity_.ensemble_accuracy == pytest.approx(
        model.score(X, y, expected)
    )


def test_weights_are_never_silently_dropped():
    with pytest.raises(
        ValueError, match=r"'near'.*cannot be trained with sample_weight"
    ):
        prune(library(), X, y, class_weight="balanced")
    weight = np.arange(200) % 3
    weighted = prune(FOREST, X_new, y_new, weight, n_estimators=5)
    repeated = prune(
        FOREST,
        X_new.repeat(weight, 0),
        y_new.repeat(weight),
        n_estimators=5,
        cv="train",
    )
    assert_array_equal(weighted.selected_indices_, repeated.selected_indices_)
    assert_array_equal(weighted.margin_rows_, np.flatnonzero(weight))


class Tagged(LogisticRegression):
    def fit(self, X, y, tag=None):
        self.tags_ = set(tag)
        return super().fit(X, y)

    def predict_proba(self, X):
        if len(self.tags_) < 10:  # Trained on a fold: its groups must not return.
            assert not self.tags_ & set(X[:, -1])
        return super().predict_proba(X)


@pytest.mark.parametrize("cv", ["auto", 3, 0.3, GroupKFold(4)])
@pytest.mark.parametrize("routing", [False, True])
def test_groups_and_other_metadata_are_routed(routing, cv):
    groups = np.arange(200) % 10
    rows = np.column_stack([X, groups])
    with config_context(enable_metadata_routing=routing):
        member = Tagged().set_fit_request(tag=True) if routing else Tagged()
        model = Pruner([member], cv=cv, voting="soft")
        if routing:
            model = make_pipeline("passthrough", model).fit(
                rows, y, groups=groups, tag=groups
            )[-1]
        else:
            model.fit(rows, y, groups=groups, tag=groups)
    assert len(model.estimators_[0].tags_) == (7 if cv == 0.3 else 10)


@pytest.mark.parametrize("fitted", [False, True])
@pytest.mark.parametrize(
    "wrap",
    [
        lambda model: CalibratedClassifierCV(model, cv=2),
        lambda model: TunedThresholdClassifierCV(model, cv=2, thresholds=12),
        lambda model: StackingClassifier([("pruned", model)], cv=2),
    ],
)
def test_inside_meta_estimators(wrap, fitted):
    X, y, X_new, y_new = make_data(n_classes=2, class_sep=2)
    forest = RandomForestClassifier(8, random_state=0)
    model = wrap(Pruner(forest.fit(X, y) if fitted else forest)).fit(X_new, y_new)
    assert model.score(X, y) > 0.8


def test_budgets_are_measured_on_the_final_members():
    for pool in (RandomForestClassifier(30), TREES):
        model = prune(pool, X, y, search=Budget(150, "nodes"))
        trees = [getattr(member, "estimator", member) for member in model.estimators_]
        assert 0 < sum(tree.tree_.node_count for tree in trees) <= 150
    assert (
        prune(
            FOREST, X_new, y_new, search=Budget(60, "latency"), n_estimators=4
        ).n_estimators_
        == 4
    )
    with pytest.raises(ValueError, match="cheapest member"):
        prune(FOREST, X_new, y_new, search=Budget(1e-12, "latency"))
    with pytest.raises(ValueError, match=r"'linear'.*nodes"):
        prune(library(), X, y, search=Budget(100))


def test_fidelity_fits_without_labels():
    model = Pruner(FOREST, criterion="fidelity", n_estimators=9).fit(X_new)
    agreement = model.score(X_new, FOREST.predict(X_new))
    assert model.diversity_.ensemble_accuracy == pytest.approx(agreement)
    assert agreement > 0.9


def test_exact_search_reports_its_proof():
    model = prune(library(), X, y, criterion="min_margin", search="exact")
    assert (model.optimal_, model.optimality_gap_) == (True, 0)


def test_pool_predictions_replay_the_selection():
    model = Pruner(RandomForestClassifier(20), n_estimators=5).fit(X, y)
    stored = model.pool_predictions(X, y)
    assert_array_equal(
        select_members(**stored, n_estimators=5).indices, model.selected_indices_
    )
    with pytest.raises(ValueError, match="Pass the rows that fit got"):
        model.pool_predictions(X_new, y_new)
    with pytest.raises(ValueError, match="other members"):
        model.pool_predictions(X_new, y)


@pytest.mark.parametrize(
    ("options", "data", "message"),
    [
        ({"criterion": "x"}, (X, y), "Use one of 'brier'"),
        ({"n_estimators": 3}, (X, y), "larger than the pool, which has 2"),
        ({"pool": []}, (X, y), "pool is empty"),
        ({}, (X, y[:50]), "inconsistent numbers of samples: 200 and 50"),
        ({}, (X, X[:, 0]), "regression target"),
        ({}, (X, np.c_[y, y]), "one output at a time"),
        ({"cv": 1}, (X, y), "Unknown cv 1"),
        ({"prefit": "yes"}, (X, y), "prefit must be"),
        ({"pool": [("cv", Counted())]}, (X, y), r"names \['cv'\]"),
        ({"pool": [("a", Counted()), ("a", Counted())]}, (X, y), "distinct names"),
        (
            {"pool": [SVC(), SVC()], "voting": "soft"},
            (X, y),
            "'svc_1'.*no predict_proba",
        ),
        ({"pool": FOREST, "cv": 3}, (X, y), "cv=3 asks for copies"),
        ({"pool": FOREST, "cv": [([0, 1], [2, 3])]}, (X, y), r"cv=\[\.\.\.\] asks"),
    ],
)
def test_bad_input_is_refused_before_any_training(options, data, message):
    Counted.fits.clear()
    model = Pruner(**{"pool": [Counted(), Counted()]} | options)
    with pytest.raises(ValueError, match=message):
        model.fit(*data)
    assert Counted.fits == []


def test_an_oversized_program_is_refused_before_any_training(monkeypatch):
    monkeypatch.setattr("skdiversity._core.utils.solvers.MAX_PROGRAM_ENTRIES", 399)
    Counted.fits.clear()
    with pytest.raises(ValueError, match="limited to 399 rows x members"):
        prune([Counted(), Counted()], X, y, criterion="min_margin", search="exact")
    assert Counted.fits == []


def test_a_criterion_for_hard_votes_serves_a_pool_that_votes_hard():
    class HardOnly(Criterion):
        voting_rules = ("hard",)

        def evaluate_all(self, shares, votes):
            return -((shares - votes.ideal()) ** 2).sum(axis=1) @ votes.row_weight

    boosted = AdaBoostClassifier(n_estimators=6)
    found, expected = (
        prune(boosted, X, y, criterion=criterion, n_estimators=3)
        for criterion in (HardOnly(), "brier")
    )
    assert found.voting_ == "hard"
    assert_array_equal(found.selected_indices_, expected.selected_indices_)
    with pytest.raises(ValueError, match="cannot score this pool's soft vote"):
        prune(FOREST, X_new, y_new, criterion=HardOnly())
    Counted.fits.clear()
    with pytest.raises(ValueError, match="cannot score this pool's soft vote"):
        prune([Counted(), Counted()], X, y, criterion=HardOnly())
    assert Counted.fits == []


def test_a_failed_fit_leaves_no_model():
    model = prune(FOREST, X_new, y_new)
    with pytest.raises(ValueError, match="X has 3 features"):
        model.fit(X_new[:, :3], y_new)
    assert vars(model).keys() == vars(Pruner()).keys()
    with pytest.raises(NotFittedError):
        model.predict(X)


@pytest.mark.parametrize("pool", [None, FOREST, [Counted(), Counted(tol=0.1)]])
def test_a_search_routes_weights_to_the_estimator(pool):
    weight = 1.0 + np.arange(200) % 3
    with config_context(enable_metadata_routing=True):
        model = Pruner(pool, n_estimators=2, random_state=0)
        model.set_fit_request(sample_weight=True).set_score_request(sample_weight=False)
        search = GridSearchCV(
            model, {"criterion": ["brier"]}, cv=2, error_score="raise"
        )
        found = search.fit(X_new, y_new, sample_weight=weight).best_estimator_
    assert (
        found.diversity_ == prune(pool, X_new, y_new, weight, n_estimators=2).diversity_
    )


def test_one_tie_rule_serves_predictions_diagnostics_and_the_export():
    """0.1 + 0.2 ties with 0.3, although the parent's own rounding says otherwise."""
    rows, labels = np.zeros((4, 1)), np.array([0, 0, 0, 1])
    members = [
        (name, DummyClassifier(strategy="constant", constant=label))
        for name, label in [("a", 1), ("b", 1), ("c", 0)]
    ]
    parent = VotingClassifier(members, weights=[0.1, 0.2, 0.3]).fit(rows, labels)
    model = prune(parent, rows, labels, n_estimators=1.0)
    assert model.score(rows, labels) == model.diversity_.ensemble_accuracy == 0.75
    assert model.to_sklearn().score(rows, labels) == 0.75


def test_rounding_never_decides_a_soft_tie():
    pool = [KNeighborsClassifier(5, p=p).fit(X, y) for p in (1, 2, 3, 9)]
    model = prune(pool, X_new, y_new, n_estimators=1.0)
    neighbours = np.rint(5 * model.member_predictions(X_new)).sum(axis=1)
    assert (np.diff(np.sort(neighbours))[:, -1] == 0).any()
    assert_array_equal(model.predict(X_new), neighbours.argmax(axis=1))
    assert_array_equal(model.predict_proba(X_new).argmax(axis=1), model.predict(X_new))
    assert model.score(X_new, y_new) == pytest.approx(
        model.diversity_.ensemble_accuracy
    )


def test_members_are_not_chosen_on_rows_of_one_class():
    with pytest.raises(ValueError, match="all of one class"):
        prune(fitted_library(X, y), X_new[y_new == 1], y_new[y_new == 1])


def test_a_fault_in_cv_is_not_blamed_on_the_copies_of_a_fitted_pool():
    pool, rows = [Counted().fit(X, y), Counted().fit(X, y)], np.arange(len(y))
    with pytest.raises(ValueError, match=r"^Members would be judged on rows"):
        prune(pool, X, y, cv=[(rows, rows)])
