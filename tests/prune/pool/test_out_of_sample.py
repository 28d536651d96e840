"""Selection never uses a member's answers on rows that it was trained on."""

from contextlib import suppress

import numpy as np
import pytest
from helpers import Counted, library, make_data, prune
from numpy.testing import assert_allclose, assert_array_equal
from pools import ENSEMBLES, forest
from sklearn import ensemble as ens
from sklearn.base import clone
from sklearn.datasets import load_breast_cancer, load_digits, load_iris, load_wine
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import (
    KFold,
    TimeSeriesSplit,
    cross_val_predict,
    train_test_split,
)
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler, TargetEncoder
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

from skdiversity import DiversityPruningClassifier as Pruner
from skdiversity import select_members

X, y, X_new, y_new = make_data(300)
MEMORISERS = [
    DecisionTreeClassifier(random_state=0),
    KNeighborsClassifier(),
    make_pipeline(StandardScaler(), SVC()),
    forest(),
    ens.GradientBoostingClassifier(n_estimators=3),
]


def refusal(match="trained on these rows.*prefit=False"):
    return pytest.raises(ValueError, match=match)


@pytest.mark.parametrize(
    "pool",
    [
        forest(n_estimators=20),
        forest(n_estimators=20, max_depth=1, max_samples=0.7),
        forest(n_estimators=20, class_weight="balanced_subsample"),
        ens.BaggingClassifier(n_estimators=20, max_features=4, random_state=0),
        ens.BaggingClassifier(LogisticRegression(), n_estimators=20, random_state=0),
        ens.BaggingClassifier(KNeighborsClassifier(), n_estimators=20, random_state=0),
    ],
)
def test_out_of_bag_accuracy_equals_scikit_learns(pool):
    parent = clone(pool).set_params(oob_score=True).fit(X, y)
    expected = (parent.oob_decision_function_.round(10).argmax(axis=1) == y).mean()
    for given in pool, parent:
        model = prune(given, X, y, n_estimators=1)
        assert model.cv_ == "oob"
        assert model.pool_diversity_.ensemble_accuracy == pytest.approx(expected)
    assert prune(parent, X_new, y_new, n_estimators=1).cv_ == "given"


def test_zero_weight_rows_do_not_hide_the_bags():
    weight = np.arange(300) % 4
    parent = forest(n_estimators=30).fit(X, y, weight)
    assert prune(parent, X, y, weight).cv_ == "oob"


@pytest.mark.parametrize(
    "kind", ["balanced forest", "balanced bagging", "easy ensemble"]
)
def test_balanced_ensembles_use_only_rows_that_members_never_saw(kind):
    pytest.importorskip("imblearn")
    noise = np.random.default_rng(0).choice(2, 300, p=[0.6, 0.4])
    pool = clone(ENSEMBLES[kind]).set_params(n_estimators=30)
    for given in (pool, clone(pool).fit(X, noise)):
        if kind == "easy ensemble" and given is not pool:
            with refusal():  # Every member saw the whole minority.
                prune(given, X, noise)
            continue
        model = prune(given, X, noise, n_estimators=1)
        assert model.cv_ == ("holdout" if kind == "easy ensemble" else "oob")
        assert model.pool_diversity_.mean_accuracy < 0.58


def test_balanced_class_weights_never_leave_the_minority_unjudged():
    rare = (np.arange(300) % 50 == 0).astype(int)
    model = prune(forest(n_estimators=30), X, rare, class_weight="balanced")
    assert rare[model.margin_rows_].any()
    parent = forest(n_estimators=30, class_weight="balanced").fit(X, rare)
    # Only newer scikit-learn draws rows by weight, so that every bag has the minority.
    if np.mean([rare[bag].mean() for bag in parent.estimators_samples_]) > 0.25:
        with refusal(r"nearly every row of the classes \[1\]"):
            prune(parent, X, rare)
    else:
        assert rare[prune(parent, X, rare).margin_rows_].sum() >= 3


def test_bags_that_split_groups_are_not_trusted():
    groups = np.arange(300) // 3
    assert Pruner(forest()).fit(X, y, groups=groups).cv_ == "holdout"
    with refusal("split the groups"):
        Pruner(forest().fit(X, y)).fit(X, y, groups=groups)


def test_warm_starts():
    same = forest(warm_start=True).fit(X, y).set_params(n_estimators=20).fit(X, y)
    assert prune(same, X, y).cv_ == "oob"
    grown = (
        forest(warm_start=True)
        .fit(X[:200], y[:200])
        .set_params(n_estimators=20)
        .fit(X, y)
    )
    bagging = ens.BaggingClassifier(warm_start=True, random_state=0).fit(X, y)
    for parent in (grown, bagging.set_params(n_estimators=15).fit(X, y)):
        with refusal():
            prune(parent, X, y)
        with pytest.raises(ValueError, match="no out-of-bag rows"):
            prune(parent, X, y, cv="oob")


def test_weights_edited_after_fitting_give_no_false_bags():
    weight = np.ones(300)
    parent = forest(n_estimators=30).fit(X, y, weight)
    weight[:150] = 3
    with suppress(ValueError):  # Newer scikit-learn now reports other bags.
        assert prune(parent, X, y).pool_diversity_.ensemble_accuracy < 0.85


def test_resampling_pipelines():
    pytest.importorskip("imblearn")
    skewed = (y == 0).astype(int)
    assert prune(ENSEMBLES["smote"], X, skewed).cv_ == "holdout"
    parent = clone(ENSEMBLES["smote"]).fit(X, skewed)
    with refusal():
        prune(parent, X, skewed)


def test_a_target_encoder_cannot_leak_labels_into_the_bags():
    ids = np.arange(300)[:, None]
    model = prune(make_pipeline(TargetEncoder(), forest()), ids, y % 2)
    assert model.cv_ == "holdout"


@pytest.mark.parametrize(
    "pool",
    [
        forest(min_samples_leaf=4),
        ens.ExtraTreesClassifier(10),
        ens.AdaBoostClassifier(),
    ],
)
def test_members_that_no_copy_can_stand_for_are_refused(pool):
    pool = clone(pool).set_params(random_state=0).fit(X, y)
    with refusal("would have other members"):
        prune(pool, X[::-1], y[::-1])
    assert prune(pool, X, y, cv="train").cv_ == "train"
    assert prune(pool, X, y, cv="fresh").cv_ == "given"


def test_part_of_the_training_rows_and_a_superset_are_recognised():
    X, y, X_new, y_new = make_data(1000, flip_y=0.2)
    for member in MEMORISERS[:3]:
        pool = [clone(member).fit(X, y)]
        assert prune(pool, X[::3], y[::3], n_estimators=1).cv_ == "out_of_fold"
    with refusal():
        prune(forest().fit(X, y), np.r_[X_new, X], np.r_[y_new, y], n_estimators=1)


def test_a_validation_split_cut_from_the_training_rows_is_recognised():
    X, y = load_breast_cancer(return_X_y=True)
    parent = forest(n_estimators=100).fit(X, y)
    _, X_part, _, y_part = train_test_split(X, y, random_state=0)
    assert prune(parent, X_part, y_part, n_estimators=1).cv_ == "inferred_oob"


def few_patterns(return_X_y):
    X = np.random.default_rng(0).integers(3, size=(900, 4))
    return X, (X[:, 0] + X[:, 1] > 2).astype(int)


@pytest.mark.parametrize(
    "load", [load_iris, load_wine, load_breast_cancer, load_digits, few_patterns]
)
def test_fresh_rows_are_taken_as_they_are(load):
    X, y = (part[:900] for part in load(return_X_y=True))
    for seed, share in enumerate([0.2, 0.5, 0.8]):
        X_fit, X_new, y_fit, y_new = train_test_split(
            X, y, test_size=share, stratify=y, random_state=seed
        )
        wholes = [
            forest(n_estimators=20),
            ens.ExtraTreesClassifier(10),
            ens.AdaBoostClassifier(n_estimators=9),
        ]
        pools = [whole.fit(X_fit, y_fit) for whole in wholes]
        for pool in [
            *pools,
            [clone(member).fit(X_fit, y_fit) for member in MEMORISERS],
        ]:
            assert prune(pool, X_new, y_new, n_estimators=1).cv_ == "given"


@pytest.mark.parametrize("cv", [4, KFold(3, shuffle=True, random_state=0)])
def test_out_of_fold_equals_cross_val_predict(cv):
    proba = [
        cross_val_predict(m, X, y, cv=cv, method="predict_proba") for _, m in library()
    ]
    expected = select_members(y, np.stack(proba, axis=1), n_estimators=3)
    model = prune(library(), X, y, cv=cv, n_estimators=3)
    assert model.cv_ == "out_of_fold"
    assert_array_equal(model.selected_indices_, expected.indices)
    assert_allclose(model.selection_path_["criterion"], expected.path["criterion"])


@pytest.mark.parametrize("voting", [False, True])
@pytest.mark.parametrize(
    ("cv", "fits"),
    [
        ("auto", [240] * 15 + [300]),
        (0.5, [150] * 3),
        ("train", [300] * 3),
        (TimeSeriesSplit(2), [100] * 3 + [200] * 3 + [300]),
    ],
)
def test_only_the_chosen_are_refitted(cv, fits, voting):
    pool = [(f"c{at}", Counted(tol=10.0**-at)) for at in range(3)]
    Counted.fits.clear()
    prune(
        ens.VotingClassifier(pool) if voting else pool,
        X,
        np.arange(300) % 2,
        cv=cv,
        n_estimators=1,
    )
    assert Counted.fits == fits


@pytest.mark.parametrize(
    ("pool", "cv"),
    [
        (ens.AdaBoostClassifier(), "auto"),
        (ens.ExtraTreesClassifier(9), "auto"),
        (forest(), 3),
    ],
)
def test_members_that_differ_between_fits_are_judged_on_a_hold_out(pool, cv):
    model = prune(pool, X, y, cv=cv, n_estimators=5)
    rows = model.margin_rows_
    assert model.cv_ == "holdout"
    assert model.diversity_.ensemble_accuracy == pytest.approx(
        model.score(X[rows], y[rows])
    )
    assert model.diversity_.ensemble_accuracy < 0.9


def test_asking_for_missing_bags_is_an_error():
    with pytest.raises(ValueError, match="bootstrap=False"):
        prune(ens.ExtraTreesClassifier(), X, y, cv="oob")
    with pytest.raises(ValueError, match="not a forest"):
        prune(library(), X, y, cv="oob")
