"""Stored predictions in the forms that people keep, and the blends made of them."""

import io
import pickle
import tracemalloc
from dataclasses import replace
from functools import partial

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from releases import stored_by
from scipy.special import expit, logit, softmax
from sklearn.ensemble import RandomForestClassifier
from sklearn.metrics import (
    accuracy_score,
    log_loss,
    make_scorer,
    mean_absolute_error,
    roc_auc_score,
)

from skdiversity import (
    DiversityPruningClassifier,
    blend_predictions,
    matrix_cover,
    metrics,
    plot,
    select_members,
)

pytestmark = pytest.mark.filterwarnings("error")

RNG = np.random.default_rng(0)
NAMES = ["svm", "knn", "gbm", "mlp", "lda"]
SKILL = np.array([0.5, 0.1, 0.9, 0.7, 0.3])
Y = RNG.integers(2, size=200)
POSITIVE = expit(np.outer(2 * Y - 1, SKILL) + RNG.normal(size=(200, 5)))
BINARY = np.stack([1 - POSITIVE, POSITIVE], axis=2)
FRAME = pd.DataFrame(POSITIVE, columns=NAMES)
WORDS = np.array(["cat", "dog", "eel"])
CODES = RNG.integers(3, size=200)
PROBA = softmax(
    2 * np.eye(3)[CODES][:, None] * SKILL[:, None] + RNG.normal(size=(200, 5, 3)), 2
)
LABELS = pd.DataFrame(WORDS[PROBA.argmax(axis=2)], columns=NAMES)
TARGET = RNG.integers(50, 90, size=200)
NUMBERS = TARGET[:, None] + RNG.normal(size=(200, 5)) / SKILL


def by_name(array):
    return {name: array[:, at] for at, name in enumerate(NAMES)}


def polars_frame(array):
    return pytest.importorskip("polars").DataFrame(by_name(array))


def csv(array):
    text = pd.DataFrame(array, columns=NAMES).to_csv(index=False)
    return pd.read_csv(io.StringIO(text))


def frames(array, order=(2, 0, 1), prefix=""):
    columns = [prefix + word for word in WORDS]
    parts = by_name(array).items()
    return {n: pd.DataFrame(a, columns=columns).iloc[:, list(order)] for n, a in parts}


FLAT_FORMS = {
    "array": np.asarray,
    "nested lists": np.ndarray.tolist,
    "list of members": lambda a: list(a.T),
    "dict": by_name,
    "pairs": lambda a: list(by_name(a).items()),
    "list of series": lambda a: [pd.Series(v, name=n) for n, v in by_name(a).items()],
    "dict of columns": lambda a: by_name(a[..., None]),
    "pandas": lambda a: pd.DataFrame(by_name(a)),
    "nullable": lambda a: pd.DataFrame(by_name(a)).convert_dtypes(),
    "objects": lambda a: pd.DataFrame(by_name(a)).astype(object),
    "polars": polars_frame,
    "records": lambda a: np.rec.fromarrays(a.T, names=NAMES),
    "csv": csv,
}


@pytest.mark.parametrize("form", FLAT_FORMS)
@pytest.mark.parametrize(
    ("y", "flat", "clean", "criterion"),
    [
        (Y, POSITIVE, BINARY, "brier"),
        (WORDS[CODES], WORDS[PROBA.argmax(axis=2)], None, "brier"),
        (CODES + 1, PROBA.argmax(axis=2) + 1.0, None, "accuracy"),
        (TARGET, NUMBERS, None, "squared_error"),
    ],
    ids=["probabilities", "words", "float labels", "numbers"],
)
def test_every_flat_form_gives_the_clean_arrays_result(form, y, flat, clean, criterion):
    clean, table = flat if clean is None else clean, FLAT_FORMS[form](flat)
    options = {"criterion": criterion, "n_estimators": 3}
    expected, found = (select_members(y, p, **options) for p in (clean, table))
    assert_array_equal(found.indices, expected.indices)
    assert_allclose(found.path["criterion"], expected.path["criterion"])
    names = list("01234") if form in list(FLAT_FORMS)[:3] else NAMES
    assert found.names == [names[at] for at in found.indices]
    if criterion == "squared_error":
        assert_allclose(found.predict(table), flat[:, found.indices].mean(axis=1))
        assert list(metrics.regression_report(y, table).member_errors) == names
    else:
        assert_array_equal(found.predict(table), expected.predict(clean))
        report = metrics.diversity_report(y, table)
        assert dict(report) == pytest.approx(dict(metrics.diversity_report(y, clean)))
        assert list(report.member_accuracies) == names


@pytest.mark.parametrize(
    "table",
    [
        by_name(PROBA),
        list(PROBA.transpose(1, 0, 2)),
        frames(PROBA),
        frames(PROBA, prefix="proba_"),
        pd.concat(frames(PROBA), axis=1),
        {name: pd.DataFrame(part) for name, part in by_name(PROBA).items()},
    ],
)
def test_class_probabilities_per_member_are_aligned_by_their_headers(table):
    found = select_members(WORDS[CODES], table, n_estimators=3)
    assert_array_equal(
        found.indices, select_members(CODES, PROBA, n_estimators=3).indices
    )
    blend = PROBA[:, found.indices].mean(axis=1)
    assert_allclose(found.predict_proba(table), blend)
    assert_array_equal(found.predict(table), WORDS[blend.argmax(axis=1)])


@pytest.mark.parametrize("voting", ["hard", "soft", "product"])
@pytest.mark.parametrize("criterion", ["accuracy", "roc_auc", "f1", "min_margin"])
def test_one_column_serves_every_criterion_and_vote(criterion, voting):
    options = {"criterion": criterion, "voting": voting}
    mixed = by_name(POSITIVE) | {"knn": BINARY[:, 1]}
    expected = select_members(Y, BINARY, **options)
    for table in FRAME, mixed:
        found = select_members(Y, table, **options)
        assert_array_equal(found.indices, expected.indices)
        assert_allclose(found.predict_proba(table), expected.predict_proba(BINARY))


def test_the_cover_and_the_decompositions_read_tables():
    cover = matrix_cover(Y, FRAME, excuse=0.3)
    assert cover.names == [
        NAMES[m] for m in matrix_cover(Y, BINARY, excuse=0.3).indices
    ]
    assert (cover.predict(FRAME) == Y).mean() >= 0.7
    for split in metrics.ambiguity_decomposition, metrics.kl_decomposition:
        assert split(Y, FRAME) == pytest.approx(split(Y, BINARY))


@pytest.mark.parametrize("criterion", ["brier", "roc_auc_ovr"])
def test_rounded_probabilities_are_made_to_sum_to_one(criterion):
    y = np.arange(300) % 10
    noise = np.random.default_rng(0).normal(size=(300, 5, 10))
    proba = softmax(3 * np.eye(10)[y][:, None] * SKILL[:, None] + noise, axis=2)
    options = {"criterion": criterion, "n_estimators": 2}
    for table in proba.round(2), proba.astype(np.float32):
        found = select_members(y, table, **options)
        assert_array_equal(found.indices, select_members(y, proba, **options).indices)
        assert_allclose(found.predict_proba(table).sum(axis=1), 1, rtol=1e-14)


def test_a_table_of_positive_probabilities_is_not_copied(monkeypatch):
    y, table = np.tile(Y, 40), np.tile(POSITIVE, (40, 20))
    monkeypatch.setattr("skdiversity._core.utils.memory.LARGEST_BLOCK", 2**14)
    for given in table, pd.DataFrame(table, copy=False):
        tracemalloc.start()
        select_members(y, given, n_estimators=3)
        peak = tracemalloc.get_traced_memory()[1]
        tracemalloc.stop()
        assert peak < table.nbytes / 4


@pytest.mark.parametrize("blank", [None, np.nan, pd.NA, ""])
def test_blank_labels_need_a_mask(blank):
    usable = pd.DataFrame(np.random.default_rng(0).random((200, 5)) < 0.8, None, NAMES)
    table = LABELS.astype(object).copy()
    table[~usable] = blank
    with pytest.raises(ValueError, match="mask"):
        select_members(WORDS[CODES], table)
    expected = select_members(
        WORDS[CODES], LABELS.to_numpy(), mask=usable.to_numpy(), abstains=True
    )
    found = select_members(WORDS[CODES], table, mask=usable[NAMES[::-1]], abstains=True)
    assert_allclose(found.path["criterion"], expected.path["criterion"])


ROWS = np.arange(200)


@pytest.mark.parametrize(
    ("y", "table", "options", "message"),
    [
        (Y, logit(FRAME), {}, "logits.*expit"),
        (Y, FRAME.assign(svm=logit(FRAME.svm)), {}, r"\['svm'\].*logits"),
        (CODES, np.log(PROBA) + 1, {}, "logits.*softmax"),
        (CODES, np.log(PROBA), {}, "logarithms"),
        (Y, FRAME * 100, {}, "percentages, divide them by 100"),
        (Y, (FRAME * 100).round(), {"criterion": "log_loss"}, "ercentages.* by 100"),
        (CODES, PROBA * 100, {}, "percentages"),
        (Y, FRAME.reset_index(), {}, r"\['index'\].* id"),
        (Y, FRAME.assign(key=ROWS[::-1] * 7 + 9), {}, r"\['key'\].* id"),
        (Y, FRAME.assign(key=[f"u{n}" for n in ROWS]), {}, r"\['key'\].* id"),
        (Y, np.c_[ROWS, POSITIVE], {}, r"\[0\].* id"),
        (Y, (FRAME > 0.5).assign(id=ROWS), {}, r"\['id'\].* id"),
        (WORDS[CODES], LABELS.assign(id=ROWS), {}, r"\['id'\].* id"),
        (TARGET, np.c_[NUMBERS, ROWS], {"criterion": "r2"}, r"\[5\].* id"),
        (Y, FRAME.astype(str).replace(r"\.", ",", regex=True), {}, "decimal mark"),
        (Y, FRAME.mask(FRAME > 0.95), {}, "mask"),
        (CODES, FRAME, {}, "two classes only.*dict"),
        (TARGET, NUMBERS, {}, "criterion='squared_error'"),
        (Y, by_name(POSITIVE) | {"knn": Y[1:]}, {}, r"'knn' have shape \(199,\)"),
        (CODES, by_name(PROBA) | {"knn": BINARY[:, 0]}, {}, "'knn' has 2"),
        (Y[:5], list(POSITIVE[:5]), {}, "ambiguous"),
        (Y, POSITIVE.T, {}, "samples on the first axis"),
        (Y, FRAME, {"criterion": roc_auc_score}, "make_scorer"),
        (Y, FRAME, {"criterion": accuracy_score}, "make_scorer"),
        (Y, FRAME, {"criterion": log_loss, "n_estimators": 1}, "make_scorer"),
        (TARGET, NUMBERS, {"criterion": partial(mean_absolute_error)}, "make_scorer"),
        (Y, FRAME, {"mask": True}, r"mask must be boolean of shape \(200, 5\)"),
        (Y, FRAME, {"abstains": "yes"}, "abstains must be"),
    ],
)
def test_a_mistake_names_its_cause(y, table, options, message):
    with pytest.raises(ValueError, match=message):
        select_members(y, table, **options)


def test_a_metric_that_works_on_one_column_still_picks_the_best_member():
    options = {"criterion": accuracy_score, "n_estimators": 1}
    assert select_members(WORDS[CODES], LABELS, **options).names == ["gbm"]


@pytest.mark.parametrize(
    ("classes", "seen"),
    [
        ([1, 2, 3, 4], [0, 1, 2]),
        ([1, 2, 3, 4], [1, 2, 3]),
        ([0, 1, 2, 5, 7], [0, 1, 2, 3]),
        ([-1, 0, 1], [0, 1, 2]),
        ([1, 2, 3, 9], [0, 1, 2, 3]),
    ],
)
def test_class_positions_are_not_taken_for_labels(classes, seen):
    rng = np.random.default_rng(0)
    true, noise = rng.choice(seen, 200), rng.choice(seen, (200, 9))
    codes = np.where(rng.random((200, 9)) < 0.7, true[:, None], noise)
    y, labels = np.take(classes, true), np.take(classes, codes)
    if classes == [1, 2, 3, 4]:
        codes[0] = labels[0] = 3
    with pytest.raises(ValueError, match="positions in its"):
        metrics.diversity_report(y, codes)
    rows = y != y.max()  # A class that y lacks is no mistake.
    assert metrics.diversity_report(y[rows], labels[rows]).ensemble_accuracy > 0.9


@pytest.mark.parametrize(
    ("y", "table", "criterion"),
    [
        (Y, FRAME, "brier"),
        (WORDS[CODES], LABELS, "brier"),
        (TARGET, pd.DataFrame(NUMBERS), "squared_error"),
    ],
)
def test_a_column_equal_to_the_target_is_refused(y, table, criterion):
    with pytest.raises(ValueError, match=r"\['truth'\] are the target"):
        select_members(y, table.assign(truth=y), criterion=criterion)


def test_the_other_classs_probabilities_are_refused_with_the_fix():
    y = np.array(["ok", "fraud"])[Y]
    with pytest.raises(ValueError, match=r"classes=\['ok', 'fraud'\]"):
        select_members(y, FRAME)
    found = select_members(y, FRAME, classes=["ok", "fraud"])
    assert (found.predict(FRAME) == y).mean() > 0.8


def test_a_blend_matches_columns_by_name_and_needs_only_the_chosen():
    found = select_members(Y, FRAME, n_estimators=2)
    expected = BINARY[:, found.indices].mean(axis=1)
    junk = FRAME.assign(knn="junk", id=ROWS).iloc[:, ::-1]
    for table in junk, FRAME[found.names[::-1]], POSITIVE, BINARY:
        assert_allclose(found.predict_proba(table), expected)
    assert_allclose(found.predict_proba(FRAME[:1] ** 0), [[0, 1]])
    assert repr(found).splitlines()[1:3] == ["  name  weight", "  gbm    0.500"]
    with pytest.raises(ValueError, match=r"lacks the chosen members \['gbm'\]"):
        found.predict(FRAME.rename(columns={"gbm": "xgb"}))
    with pytest.raises(ValueError, match="pass every member"):
        found.predict(POSITIVE[:, found.indices])
    with pytest.raises(ValueError, match="needs probabilities"):
        found.predict(LABELS)
    with pytest.raises(ValueError, match="logits"):
        found.predict(logit(FRAME))


@pytest.mark.parametrize(
    "criterion", ["neg_mean_absolute_error", "r2", make_scorer(mean_absolute_error)]
)
def test_whole_targets_with_a_regression_scorer_are_regression(criterion):
    for table in NUMBERS, (NUMBERS * 100).round():
        y = TARGET if table is NUMBERS else TARGET * 100
        found = select_members(y, table, criterion=criterion, n_estimators=2)
        assert_allclose(found.predict(table), table[:, found.indices].mean(axis=1))
    with pytest.raises(ValueError, match="blends numbers"):
        found.predict_proba(table)


def test_a_selections_classes_may_be_a_list():
    y = np.arange(12) % 2
    labels = np.column_stack([y, y, 1 - y])
    selection = replace(select_members(y, labels, n_estimators=1), classes=[0, 1])
    assert_array_equal(selection.predict(labels), y)


def test_fidelity_reads_a_table_without_targets():
    options = {"criterion": "fidelity", "n_estimators": 2}
    found = select_members(None, FRAME, **options)
    assert_array_equal(found.indices, select_members(None, BINARY, **options).indices)
    assert select_members(None, NUMBERS, **options).voting == "mean"


def test_numbers_without_targets_are_judged_against_their_exact_mean():
    numbers = np.array([[0.9, 0.1, 0.6], [0.7, 0.2, 0.5], [0.8, 0.0, 0.4]]) + 2
    found = select_members(None, numbers, criterion="fidelity", n_estimators=1)
    error = np.mean((numbers[:, 2] - numbers.mean(axis=1)) ** 2)
    assert_array_equal(found.indices, [2])
    assert_allclose(found.path["criterion"][0], -error)


@pytest.mark.parametrize("voting", ["hard", "soft", "product"])
def test_an_estimators_selection_repeats_its_picks_and_its_predictions(voting):
    X, y = PROBA.reshape(200, -1), WORDS[CODES]
    forest = RandomForestClassifier(12, max_depth=3, random_state=0).fit(X, y)
    model = DiversityPruningClassifier(forest, voting=voting).fit(X, y)
    again = select_members(**model.pool_predictions(X, y), voting=voting)
    assert_array_equal(again.indices, model.selected_indices_)
    selection = pickle.loads(pickle.dumps(model)).selection_
    assert selection.names == model.selected_names_
    answers = model.member_predictions(X).swapaxes(0, 1)
    table = dict(zip(selection.names, answers, strict=True))
    assert_allclose(selection.predict_proba(table), model.predict_proba(X), atol=1e-12)
    assert_array_equal(selection.predict(table), model.predict(X))

    stored, answers = stored_by(1)
    old, proba = stored["selections"]["brier"], answers["members"][0]
    blend = old.weights @ proba[:, old.indices]
    assert old.names == list(map(str, old.indices))
    assert_allclose(old.predict_proba(proba), blend)
    with pytest.warns(UserWarning, match="Pass classes="):
        positions = old.predict(proba)
    labels = np.unique(answers["data"][3])
    assert_array_equal(old.predict(proba, classes=labels), labels[positions])


def test_a_display_matches_a_table_to_the_selection_by_name():
    pyplot = pytest.importorskip("matplotlib.pyplot")
    found = select_members(Y, FRAME, n_estimators=3)
    draw = partial(plot.PairwiseDiversityDisplay.from_predictions, Y, selection=found)
    shown = draw(FRAME[NAMES[::-1]].assign(id=ROWS))
    assert_allclose(shown.matrix, draw(BINARY).matrix)
    assert "gbm" in [text.get_text() for text in shown.ax_.get_yticklabels()]
    pyplot.close("all")


def test_advice_for_numbers_serves_a_blend_too():
    y = np.arange(60) % 2
    table = {"a": 5.0 * y + np.linspace(0.1, 0.9, 60), "b": y - np.linspace(0, 1, 60)}
    with pytest.raises(ValueError, match="scoring='r2' to blend_predictions"):
        blend_predictions(y, table)
    assert blend_predictions(y, table, scoring="r2").cv_score > 0.5
