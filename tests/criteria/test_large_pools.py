"""The short cuts for many members or rows give what the plain sums give."""

import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from skdiversity import select_members
from skdiversity._core.predictions.gram import ErrorsByRow, joint_errors
from skdiversity._core.predictions.rules import HARD, SOFT
from skdiversity.criteria import PredictionMatrix


def make_table(n_rows, n_members):
    rng = np.random.default_rng(0)
    y = rng.normal(size=n_rows)
    return y, y[:, None] + rng.normal(size=(n_rows, n_members))


@pytest.mark.parametrize("size", [5, 60, "auto"])
@pytest.mark.parametrize("n_rows", [30, 200])
def test_rows_on_demand_equal_the_whole_matrix(n_rows, size, monkeypatch):
    y, table = make_table(n_rows, 80)
    options = {"criterion": "squared_error", "n_estimators": size}
    whole = select_members(y, table, **options)
    for limit in "_SMALL_POOL", "_QUICK_POOL":
        monkeypatch.setattr(f"skdiversity._core.predictions.gram.{limit}", 1)
    on_demand = select_members(y, table, **options)
    assert on_demand.indices.tolist() == whole.indices.tolist()
    assert_allclose(on_demand.path["criterion"], whole.path["criterion"])


def test_no_matrix_of_all_pairs_is_held_for_few_rows():
    y, table = make_table(50, 2000)
    tracemalloc.start()
    select_members(y, table, criterion="squared_error", n_estimators=20)
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 8 * 2000**2 / 4


@pytest.mark.parametrize("accuracy", [0.0, 0.1, 0.8, 1.0])
@pytest.mark.parametrize("words", [6, 1000])  # Many sums, and one past a byte's range.
def test_joint_errors_of_a_tall_table(accuracy, words, monkeypatch):
    monkeypatch.setattr("skdiversity._core.predictions.gram._WORDS_PER_SUM", words)
    monkeypatch.setattr("skdiversity._core.utils.memory.LARGEST_BLOCK", 1000)
    rng = np.random.default_rng(0)
    wrong = (rng.random((70, 501)) > accuracy).astype(int)
    votes = PredictionMatrix(np.zeros(501, int), np.arange(2), HARD, wrong)
    joint = ErrorsByRow(votes)
    assert_array_equal([joint.row(member) for member in range(70)], wrong @ wrong.T)
    assert_array_equal(joint.diagonal, wrong.sum(axis=1))


def test_the_labels_of_folds_share_their_joint_errors():
    rng = np.random.default_rng(0)
    y, weight, fold_of = rng.integers(3, size=40), rng.random(40), np.arange(40) % 4
    proba = rng.dirichlet(np.ones(3), (6, 40)).transpose(0, 2, 1)
    votes = PredictionMatrix(y, np.arange(3), SOFT, None, proba, sample_weight=weight)
    wrong = proba.argmax(axis=1) != y
    for fold, (train, test) in enumerate(votes.split(fold_of)):
        assert test.hard in votes.hard.parts
        rows = [joint_errors(train.hard).row(member) for member in range(6)]
        assert_allclose(rows, wrong * weight * (fold_of != fold) @ wrong.T)


@pytest.mark.parametrize("n_classes", [2, 5, 20, 40])
@pytest.mark.parametrize("order", ["C", "F"])
def test_the_loss_on_the_path_of_labels(n_classes, order, monkeypatch):
    monkeypatch.setattr("skdiversity._core.utils.memory.LARGEST_BLOCK", 100)
    rng = np.random.default_rng(0)
    y, labels = (
        rng.integers(n_classes, size=230),
        rng.integers(n_classes, size=(230, 12)),
    )
    labels = np.where(rng.random(labels.shape) < 0.5, y[:, None], labels).copy(order)
    path = select_members(y, labels, n_estimators=14, replace=True).path
    one_hot = np.eye(n_classes)
    gaps = [
        one_hot[labels[:, picks]].mean(axis=1) - one_hot[y] for picks in path["members"]
    ]
    assert_allclose(path["validation_loss"], np.square(gaps).sum(axis=2).mean(axis=1))


@pytest.mark.parametrize("size", [255, 256])
def test_the_loss_on_the_path_of_more_votes_than_a_byte_counts(size):
    y = np.arange(12) % 3
    labels = np.tile(np.where(np.arange(12) < 9, y, (y + 1) % 3)[:, None], size)
    path = select_members(y, labels, n_estimators=size).path
    assert_allclose(path["validation_loss"], np.full(size, 2 * 3 / 12))


@pytest.mark.parametrize(
    ("dtype", "classes", "stray"),
    [(np.uint8, [0, 1], 2), (np.uint8, [1, 2], 0), (np.int8, [0, 1], -1)],
)
def test_a_label_next_to_the_classes_is_noticed(dtype, classes, stray):
    y = np.array(classes * 5, dtype)
    labels = np.column_stack([y, y, y])
    labels[3, 1] = stray
    with pytest.raises(ValueError, match="Use the same labels"):
        select_members(y, labels, classes=classes, n_estimators=1)
