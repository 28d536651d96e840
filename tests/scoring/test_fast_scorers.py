"""The scorers that are computed for all candidates at once, against scikit-learn."""

from functools import wraps

import numpy as np
import pytest
from helpers import Counted, make_data, prune
from numpy.testing import assert_allclose
from sklearn import config_context, metrics
from sklearn.metrics import get_scorer, make_scorer

from skdiversity import select_members
from skdiversity.criteria import Scorer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:sklearn")

PROBA = {"response_method": "predict_proba"}
BINARY = [
    "roc_auc",
    "roc_auc_ovr",
    "f1_macro",
    make_scorer(metrics.average_precision_score, pos_label="a", **PROBA),
    make_scorer(metrics.fbeta_score, beta=2, pos_label="b"),
    make_scorer(metrics.precision_score, pos_label="a", zero_division=1),
    "matthews_corrcoef",
    make_scorer(metrics.cohen_kappa_score, weights="quadratic"),
]
MULTICLASS = [
    "roc_auc_ovr",
    "roc_auc_ovr_weighted",
    "f1_macro",
    "precision_weighted",
    "recall_macro",
    "jaccard_micro",
    "matthews_corrcoef",
    make_scorer(metrics.cohen_kappa_score),
    make_scorer(metrics.cohen_kappa_score, weights="quadratic"),
    make_scorer(metrics.balanced_accuracy_score),
]


def make_case(n_classes, n_rows=40, n_members=4, grid=None, seed=0):
    rng = np.random.default_rng(seed)
    y = rng.permutation(n_rows) % n_classes
    proba = rng.dirichlet(np.ones(n_classes), (n_rows, n_members))
    proba = 0.8 * proba + 0.2 * np.eye(n_classes)[y, None]
    return y, proba if grid is None else rng.multinomial(grid, proba) / grid


def assert_same_path(scoring, y, predictions, **options):
    def disguised(estimator, X, y, **weights):
        return get_scorer(scoring)(estimator, X, y, **weights)

    assert not Scorer(scoring).is_slow
    fast, slow = (
        select_members(y, predictions, criterion=criterion, **options).path
        for criterion in (scoring, disguised)
    )
    assert list(map(list, fast["members"])) == list(map(list, slow["members"]))
    for column in {"criterion", "cv_loss"} & set(slow):
        assert_allclose(fast[column], slow[column], atol=1e-12)


@pytest.mark.parametrize(
    ("n_classes", "scoring"),
    [(2, s) for s in BINARY] + [(3, s) for s in MULTICLASS],
    ids=str,
)
def test_paths_equal_scikit_learns(n_classes, scoring):
    rng, classes = np.random.default_rng(0), np.array(["b", "a", "c"])[:n_classes]
    mask = rng.random((40, 4)) < 0.7
    for grid, options in [
        (None, {"voting": "product"}),
        (5, {"replace": True, "sample_weight": rng.integers(4, size=40) / 3}),
        (
            2,
            {
                "mask": mask,
                "abstains": False,
                "search": "backward",
                "weights": [1, 0.3, 0.7, 1],
            },
        ),
        (None, {"voting": "hard"}),
    ]:
        y, proba = make_case(n_classes, grid=grid)
        options |= {"classes": classes, "n_estimators": 3}
        assert_same_path(scoring, classes[y], proba, **options)


@pytest.mark.parametrize("scoring", ["roc_auc", "average_precision"])
@pytest.mark.parametrize("grid", [None, 1000])
@pytest.mark.parametrize("search", ["forward", "backward"])
def test_ceilings_never_rule_out_the_best_of_near_twins(scoring, grid, search):
    y, proba = make_case(2, n_rows=300, n_members=9)
    proba = 0.99 * proba[:, :1] + 0.01 * proba
    proba = proba if grid is None else np.rint(proba * grid) / grid
    assert_same_path(scoring, y, proba, n_estimators=4, search=search)


@pytest.mark.parametrize(
    ("n_classes", "scoring"),
    [(3, "roc_auc_ovo_weighted"), (3, "average_precision"), (2, "f1")],
)
def test_without_working_memory(n_classes, scoring, monkeypatch):
    monkeypatch.setattr("skdiversity._core.utils.memory.LARGEST_BLOCK", 60)
    with config_context(working_memory=0):
        assert_same_path(scoring, *make_case(n_classes, grid=4), n_estimators=3)


@pytest.mark.parametrize("scoring", ["roc_auc", "f1"])
def test_auto_sizes_by_the_same_losses(scoring):
    mask = np.random.default_rng(0).random((40, 3)) < 0.7
    assert_same_path(scoring, *make_case(2, n_members=3), mask=mask, abstains=False)


@pytest.mark.parametrize("masked", [False, True])
def test_many_classes_of_which_some_are_only_predicted(masked):
    rng = np.random.default_rng(0)
    y = np.arange(30) % 15
    labels = np.where(
        rng.random((30, 4)) < 0.5, y[:, None], rng.integers(20, size=(30, 4))
    )
    mask = rng.random((30, 4)) < 0.9 if masked else None
    assert_same_path(
        "f1_macro", y, labels, classes=range(20), mask=mask, abstains=False
    )


def test_auto_goes_past_fifty_members():
    path = select_members(*make_case(2, n_members=55), criterion="roc_auc").path
    assert len(path["cv_loss"]) == 55


def test_only_scikit_learns_own_functions_and_options_are_recognised():
    @wraps(metrics.f1_score)
    def namesake(y_true, y_pred):
        return 0.0

    def cluster(y_true, y_pred):  # A module of sklearn.metrics has this name.
        return 0.0

    for scorer in [
        make_scorer(namesake),
        make_scorer(cluster),
        make_scorer(metrics.f1_score, greater_is_better=False),
        make_scorer(metrics.f1_score, labels=[0], average="macro"),
        make_scorer(metrics.f1_score, zero_division=np.nan),
        make_scorer(metrics.roc_auc_score),
        make_scorer(metrics.roc_auc_score, max_fpr=0.1, **PROBA),
        "f1_samples",
    ]:
        assert Scorer(scorer).is_slow


def test_a_numpy_option_or_a_metadata_request_keeps_a_scorer_fast():
    scorer = make_scorer(metrics.fbeta_score, beta=np.float64(2))
    with config_context(enable_metadata_routing=True):
        scorer.set_score_request(sample_weight=True)
    assert_same_path(scorer, *make_case(2), n_estimators=2)


def test_a_label_that_prints_like_a_number_stays_text():
    y, proba = make_case(2)
    scorer = make_scorer(metrics.recall_score, pos_label="0")
    assert_same_path(scorer, y.astype(str), proba, n_estimators=2)


@pytest.mark.parametrize(
    ("scoring", "cause"), [("f1", "average"), ("roc_auc", "multi")]
)
def test_a_binary_scorer_refuses_three_classes(scoring, cause):
    with pytest.raises(ValueError, match=cause):
        select_members(*make_case(3), criterion=scoring, n_estimators=2)


@pytest.mark.parametrize(
    ("n_classes", "scoring"),
    [(2, "roc_auc"), (3, "roc_auc_ovr"), (3, "top_k_accuracy")],
)
def test_auto_serves_a_class_of_one_row(n_classes, scoring):
    y, proba = make_case(n_classes, n_members=2)
    y = np.append(n_classes - 1, y[1:] % (n_classes - 1))
    assert np.isfinite(
        select_members(y, proba, criterion=scoring).path["cv_loss"]
    ).all()


@pytest.mark.parametrize(
    ("scoring", "other"), [("roc_auc", "roc_auc_ovr"), ("f1", "f1_macro")]
)
def test_a_scorer_of_two_classes_is_refused_for_three_before_training(scoring, other):
    X, y, _, _ = make_data(30)
    advice = f"'{scoring}' cannot score the classes .* such as '{other}'"
    Counted.fits.clear()
    with pytest.raises(ValueError, match=advice):
        prune([Counted(), Counted()], X, y, criterion=scoring)
    assert not Counted.fits
    with pytest.raises(ValueError, match=advice):
        select_members(y, np.full((30, 2, 3), 1 / 3), criterion=scoring)
