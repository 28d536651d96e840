"""Tables that read well but cannot be right, and metrics that are not served."""

import numpy as np
import pandas as pd
import pytest
from scipy.special import softmax

from skdiversity import select_members

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
N = 600
TARGET = RNG.normal(100, 20, N)
NUMBERS = pd.DataFrame(TARGET[:, None] + RNG.normal(0, 9, (N, 4)), columns=[*"abcd"])
SQUARED = {"criterion": "squared_error", "n_estimators": 1}


def make(n_classes, skill=2.0, seed=0, prior=None):
    rng = np.random.default_rng(seed)
    y = rng.choice(n_classes, N, p=prior)
    logits = skill * np.eye(n_classes)[y, None] + rng.normal(size=(N, 4, n_classes))
    return y, softmax(logits + (0 if prior is None else np.log(prior)), axis=2)


@pytest.mark.parametrize("n_classes", [2, 3, 12])
def test_shuffled_rows_get_a_warning(n_classes):
    y, proba = make(n_classes)
    for table in proba, proba.argmax(axis=2):
        with pytest.warns(UserWarning, match="better than chance"):
            select_members(y[::-1], table, n_estimators=1)


@pytest.mark.parametrize("table", [NUMBERS.to_numpy()[::-1], np.log(NUMBERS)])
def test_numbers_in_another_order_or_on_another_scale_get_a_warning(table):
    with pytest.warns(UserWarning, match="better than chance"):
        select_members(TARGET, table, **SQUARED)


@pytest.mark.parametrize("prior", [[0.5, 0.5], [0.95, 0.05], [0.7, 0.2, 0.07, 0.03]])
def test_weak_members_and_noise_beside_them_get_none(prior):
    for seed in range(10):
        y, proba = make(len(prior), 0.7, seed, prior)
        proba[:, 1:] = proba[::-1, 1:]
        assert (
            select_members(y, proba, criterion="log_loss", n_estimators=1).indices == 0
        )


@pytest.mark.parametrize("order", [[1, 0], [1, 2, 0], [0, 3, 2, 1, 4, 5]])
def test_a_member_with_its_classes_in_another_order_is_named(order):
    y, proba = make(len(order))
    proba[:, 2] = proba[:, 2, order]
    for table in [proba] if len(order) == 2 else [proba, proba.argmax(axis=2)]:
        with pytest.raises(ValueError, match=rf"\[2\] do far better.* fits \{order}"):
            select_members(y, table, n_estimators=1)


@pytest.mark.parametrize(
    ("y", "copy"),
    [
        (TARGET, TARGET.astype(np.float32)),
        (TARGET, TARGET.round(2)),
        (TARGET.round(3), TARGET),
        (TARGET, [float(f"{value:g}") for value in TARGET]),
    ],
)
def test_a_rounded_copy_of_the_target_is_named(y, copy):
    with pytest.warns(UserWarning, match=r"\['price'\] equal the target"):
        select_members(y, NUMBERS.assign(price=copy), **SQUARED)
    with pytest.raises(ValueError, match=r"\['price'\] are the target"):
        select_members(
            pd.Series(y, name="Price"), NUMBERS.assign(price=copy), **SQUARED
        )


@pytest.mark.parametrize("unfilled", [np.arange(N) < 100, np.arange(N) % 5 == 0])
def test_rows_left_at_zero_are_refused(unfilled):
    y, proba = make(2)
    for target, table, options in (TARGET, NUMBERS, SQUARED), (y, proba[..., 1], {}):
        with pytest.raises(ValueError, match=f"exactly zero on {unfilled.sum()} rows"):
            select_members(target, np.where(unfilled[:, None], 0, table), **options)


@pytest.mark.parametrize("labels", [[0, 1], [1, 2]])
def test_first_rows_left_at_the_label_zero_are_refused_unless_right(labels):
    y, proba = make(2, skill=4.0)
    y, table = np.take(labels, y), np.take(labels, proba.argmax(axis=2))
    order = np.argsort(y)
    assert select_members(y[order], table[order]).classes.tolist() == labels
    table[:100] = 0
    with pytest.raises(ValueError, match="exactly zero"):
        select_members(y, table)


def test_zeros_that_predict_small_targets_are_kept():
    y, table = (TARGET - 100).clip(min=0), (NUMBERS - 100).clip(lower=0)
    assert (table == 0).all(axis=1).sum() > 100
    best = ((table.sub(y, axis=0)) ** 2).mean().idxmin()
    assert select_members(y, table, **SQUARED).names == [best]


def test_a_very_good_member_is_no_copy():
    table = NUMBERS.assign(best=TARGET.round() + RNG.normal(0, 0.1, N))
    assert select_members(TARGET.round(), table, **SQUARED).names == ["best"]


@pytest.mark.parametrize(
    ("name", "column"),
    [
        ("fold", np.arange(N) % 2),
        ("CV fold", [f"Fold{at % 5}" for at in range(N)]),
        ("PassengerId", RNG.permutation(N) * 7),
        ("user_id", np.arange(N) // 3),
        ("sku", RNG.permutation(N) * 7 + 500),
    ],
)
def test_a_column_of_ids_or_folds_is_named_as_that(name, column):
    y, proba = make(2)
    for target, table, options in [
        (TARGET, NUMBERS, SQUARED),
        (y, pd.DataFrame(proba[..., 1]), {}),
    ]:
        with pytest.raises(ValueError, match=rf"\['{name}'\] .* id "):
            select_members(target, table.assign(**{name: column}), **options)


def test_members_with_such_names_that_do_predict_are_kept():
    y, proba = make(3)
    names = ["fold_0", "rowan", "hybrid", "valid"]
    for table in proba.argmax(axis=2), proba[..., 0]:
        target = y if table.dtype.kind == "i" else y == 0
        found = select_members(
            target, pd.DataFrame(table, columns=names), n_estimators=4
        )
        assert sorted(found.names) == sorted(names)


def test_a_member_that_the_metric_cannot_score_is_named():
    table, criterion = NUMBERS.assign(c=NUMBERS.c - 90), "neg_mean_poisson_deviance"
    with pytest.raises(ValueError, match=r"members \['c'\]"):
        select_members(TARGET, table, criterion=criterion)
    with pytest.raises(ValueError, match=r"^Mean Tweedie"):  # The target is at fault.
        select_members(TARGET - 90, NUMBERS, criterion=criterion)


def test_a_member_that_leave_one_out_makes_always_wrong_is_passed_over():
    y = np.tile([-1, 1], 200)
    good = np.where(np.random.default_rng(0).random((400, 4)) < 0.8, 1, -1) * y[:, None]
    found = select_members(y, np.column_stack([good, -y]), n_estimators=3)
    assert 4 not in found.indices
    with pytest.raises(ValueError, match="do far better"):
        select_members(y, -good, n_estimators=3)
