"""The saved files of random small models, read by the real libraries."""

import json
import pickle
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
from random_trees import LEVELS
from scipy import sparse
from sklearn.datasets import make_friedman1
from sklearn.tree import DecisionTreeRegressor
from small_models import (
    KINDS,
    LABELS,
    Holder,
    as_frame,
    assert_same_outputs,
    outputs_of_file,
    run_onnx,
    saved,
    small_model,
)

from skdiversity._trees.columns import Columns
from skdiversity._trees.export.check import probing_rows
from skdiversity._trees.export.native import (
    FORMATS,
    file_size,
    saved_size,
)
from skdiversity._trees.export.scikit_learn import small_to_sklearn
from skdiversity._trees.forest import read_trees
from skdiversity._trees.small_model import LEAF, SmallModel

each_format = pytest.mark.parametrize("format", FORMATS)
ODD_NAMES = [
    ["a b", "a_b", 'say "x", twice', "line\nbreak\t\r"],
    ["größe", "X", "名前", "t0"],
    ["a[0]<1", "label", "{k:v}=\\u", "\x01\u2028"],
    [3, "", ("a", "b"), "3 "],
]


def assert_file_agrees(model, X, format, folder):
    path = saved(Holder(model), format, folder)
    assert_same_outputs(outputs_of_file(path, format, X), model.outputs(X))
    return path


@each_format
@pytest.mark.parametrize("kind", KINDS)
def test_numbers_missing_values_and_infinities(format, kind, tmp_path):
    for seed in range(3):
        assert_file_agrees(*small_model(kind, seed), format, tmp_path)


@each_format
@pytest.mark.parametrize("kind", ["identity", "two classes", "three classes", "forest"])
def test_categories_are_read_by_label(format, kind, tmp_path):
    few = {0: ["only"], 1: ["u", ""], 2: [0, 1], 3: ["x", "y", "z"]}
    for seed, categories in enumerate([LABELS, LABELS, few]):
        model, rows = small_model(kind, seed, categories, list("abcd"))
        assert_file_agrees(model, as_frame(model, rows), format, tmp_path)


@each_format
def test_labels_keep_their_type_of_integer(format, tmp_path):
    narrow = {0: list(np.int32([23, 5, 7])), 2: list(np.uint8([3, 1]))}
    model, rows = small_model("identity", 0, narrow)
    X = as_frame(model, rows)
    X[0] = X[0].cat.set_categories(np.int32([5, 7, 23]))
    X[2] = X[2].cat.set_categories(np.uint8([1, 3]))
    assert_file_agrees(model, X, format, tmp_path)


@pytest.mark.parametrize("format", ["lightgbm", "onnx"])
def test_an_unseen_label_is_missing(format, tmp_path):
    model, rows = small_model("identity", 1, {1: ["é", "名", "c"], 3: LABELS[3]})
    X = as_frame(model, rows)
    X[1] = X[1].cat.add_categories("new").fillna("new")
    X[3] = X[3].cat.add_categories(1).fillna(1)
    assert_file_agrees(model, X, format, tmp_path)


def test_xgboost_reads_labels_in_other_scripts_or_is_refused(tmp_path):
    version = tuple(map(int, pytest.importorskip("xgboost").__version__.split(".")[:2]))
    model, rows = small_model("identity", 1, {1: ["é", "z", "名", "c"]}, list("abcd"))
    if version >= (3, 4):
        assert_file_agrees(model, as_frame(model, rows), "xgboost", tmp_path)
    elif version <= (3, 2):
        with pytest.raises(ValueError, match=r"Column 'b'.*beyond ASCII"):
            Holder(model).to_xgboost()


@each_format
@pytest.mark.parametrize("names", ODD_NAMES)
def test_no_column_name_corrupts_a_file(format, names, tmp_path):
    model, rows = small_model("two classes", 0, LABELS, names)
    path = assert_file_agrees(model, as_frame(model, rows), format, tmp_path)
    if format == "lightgbm":
        dump = sys.modules[format].Booster(model_file=path).dump_model()
        assert len(set(dump["feature_names"])) == 4
    if format == "xgboost":
        stored = json.loads(path.read_bytes())["learner"]["feature_names"]
        assert stored == (names if names in ODD_NAMES[:2] else [])


@pytest.mark.parametrize("format", ["lightgbm", "xgboost"])
def test_double_precision_rows_go_where_their_rounding_goes(format, tmp_path):
    model, _ = small_model("identity", rounds=12)
    largest, rng = np.finfo(np.float32).max, np.random.default_rng(0)
    levels = np.float32([*LEVELS[LEVELS != 0], largest, -largest, -np.inf])
    thresholds = rng.choice(levels, model.trees.n_nodes)
    model = replace(model, trees=replace(model.trees, threshold=thresholds))
    finite = levels[:-1].astype(float)
    half = 2.0 ** (np.frexp(finite)[1] - 25)
    middles = np.concatenate([finite + half, finite + half / 2, finite - half])
    values = [middles, np.nextafter(middles, np.inf), np.nextafter(middles, -np.inf)]
    assert_file_agrees(model, rng.choice(np.ravel(values), (2000, 4)), format, tmp_path)


@each_format
@pytest.mark.parametrize("categories", [{}, dict.fromkeys(range(4), ("a", "b"))])
def test_a_model_without_splits(format, categories, tmp_path):
    categories = {at: list(labels) for at, labels in categories.items()}
    model, rows = small_model("three classes", 0, categories)
    trees = model.trees
    leaves = np.flatnonzero(trees.left == LEAF)[:6]
    arrays = "left right feature threshold category_set missing_left value count"
    kept = {name: getattr(trees, name)[leaves] for name in arrays.split()}
    model = replace(model, trees=replace(trees, roots=np.arange(6), **kept))
    assert_file_agrees(model, as_frame(model, rows), format, tmp_path)


@each_format
def test_the_size_is_that_of_the_saved_file(format, tmp_path):
    model, _ = small_model("three classes", 0, LABELS, ODD_NAMES[1])
    sizes = [saved(Holder(model), format, tmp_path).stat().st_size]
    export = getattr(Holder(model), f"to_{format}")()
    if format == "xgboost":
        export.save_model(tmp_path / "model.ubj")
        sizes.append((tmp_path / "model.ubj").stat().st_size)
    assert saved_size(model, format) == file_size(export) == max(sizes)
    assert file_size(model) is None


def test_boosters_hold_exactly_the_nodes():
    pytest.importorskip("lightgbm"), pytest.importorskip("xgboost")
    model, _ = small_model("three classes", 0, LABELS)
    dump = Holder(model).to_lightgbm().dump_model()["tree_info"]
    assert sum(2 * tree["num_leaves"] - 1 for tree in dump) == model.trees.n_nodes
    lines = "".join(Holder(model).to_xgboost().get_dump()).splitlines()
    assert len(lines) == model.trees.n_nodes


@pytest.mark.parametrize(
    ("classes", "threshold"),
    [(["no", "sí"], None), ([False, True], 0.3), ([-1.0, 1.0], 0.0), ([3, 8], 0.8)],
)
def test_labels_follow_the_decision_threshold(classes, threshold):
    pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    model, rows = small_model("two classes")
    model = replace(model, classes=np.array(classes), threshold=threshold)
    rows = rows.clip(-1e37, 1e37)
    expected = model.predict(rows).tolist()
    assert run_onnx(Holder(model).to_onnx(), rows)[0].tolist() == expected
    assert small_to_sklearn(model).predict(rows).tolist() == expected


@pytest.mark.parametrize("format", ["lightgbm", "xgboost"])
def test_a_booster_loses_no_threshold_unasked(format):
    pytest.importorskip(format)
    model, rows = small_model("two classes")
    export = getattr(Holder(replace(model, threshold=0.2)), f"to_{format}")
    with pytest.raises(ValueError, match=r"'yes' where .* at least 0\.2"):
        export()
    booster = export(probabilities_only=True)
    outputs = getattr(booster, "inplace_predict", booster.predict)(rows)
    assert_same_outputs(outputs[:, None], model.outputs(rows))


@each_format
@pytest.mark.parametrize("marker", [-2.5, 0.0, -999.0])
@pytest.mark.parametrize("marked", [[], [0, 2]])
def test_a_marker_goes_where_missing_values_go(format, marker, marked, tmp_path):
    model, rows = small_model("three classes")
    model = replace(model, columns=Columns(4, marker=marker, marked=marked))
    with_marker = np.where(np.isnan(rows), marker, rows)
    np.testing.assert_array_equal(model.outputs(rows), model.outputs(with_marker))
    rows = np.vstack([rows, with_marker]).clip(-1e37, 1e37)
    assert_file_agrees(model, rows, format, tmp_path)
    if format == "onnx":
        plain = small_to_sklearn(model).predict_proba(rows)
        assert_same_outputs(plain, model.outputs(rows))


@each_format
@pytest.mark.parametrize("labelled", [{}, {1: ["u", "v", "w"]}])
def test_categories_that_come_as_plain_numbers(format, labelled, tmp_path):
    shops = [0, 3, 4, 40, 90_210]
    model, rows = small_model("identity", 2, labelled | {3: shops}, list("abcd"), 12)
    model = replace(model, columns=replace(model.columns, numbered=[3]))
    X = as_frame(model, rows).astype({"d": float})
    X.loc[::7, "d"], X.loc[1::7, "d"] = 5, -1
    assert_file_agrees(model, X, format, tmp_path)
    assert_file_agrees(model, X.fillna({"d": 1}).astype({"d": int}), format, tmp_path)


def test_values_that_float32_merges_stay_apart_or_are_named(tmp_path):
    model, rows = small_model("identity", names=list("abcd"), rounds=12)
    model = replace(model, columns=replace(model.columns, offsets={2: 20240131.0}))
    X = as_frame(model, rows.clip(-1e37, 1e37))
    X["c"] = 20240131 + np.arange(len(X)) % 13 - 4
    for format in "lightgbm", "onnx":
        assert_file_agrees(model, X, format, tmp_path)
    np.testing.assert_allclose(small_to_sklearn(model).predict(X), model.predict(X))
    with pytest.raises(ValueError, match=r"merges values of \['c'\]"):
        saved(Holder(model), "xgboost", tmp_path)


@pytest.mark.parametrize(
    ("kind", "base", "scale"), [("identity", 1e6, 1), ("log", 14, 1e-6)]
)
def test_a_target_far_from_zero_does_not_drift(kind, base, scale, tmp_path):
    model, rows = small_model(kind)
    trees = replace(model.trees, base=np.array([base]), value=scale * model.trees.value)
    model = replace(model, trees=trees)
    for format in "lightgbm", "onnx":
        outputs = outputs_of_file(saved(Holder(model), format, tmp_path), format, rows)
        np.testing.assert_allclose(outputs, model.outputs(rows), rtol=0, atol=1e-6)
    with pytest.raises(ValueError, match="so far from zero"):
        saved(Holder(model), "xgboost", tmp_path)


def test_an_onnx_file_names_the_columns_of_its_matrix():
    pytest.importorskip("onnx"), pytest.importorskip("onnxruntime")
    model, _ = small_model("identity", 0, {1: ["u", "v"]}, ODD_NAMES[0])
    (entry,) = Holder(model).to_onnx().metadata_props
    assert entry.key == "columns"
    assert json.loads(entry.value) == [ODD_NAMES[0][at] for at in (0, 2, 3)]


@pytest.mark.parametrize(
    ("form", "asked"), [(sparse.csr_array, None), (np.array, True)]
)
def test_xgboost_is_refused_where_sparse_rows_tell_nan_from_zero(form, asked):
    pytest.importorskip("xgboost")
    model, rows = small_model("identity")
    model = replace(model, columns=Columns.of(form(rows)))
    with pytest.raises(ValueError, match="tells NaN from zero"):
        Holder(model).to_xgboost(sparse=asked)
    outputs = Holder(model).to_xgboost(sparse=False).inplace_predict(rows)
    assert_same_outputs(outputs[:, None], model.outputs(rows))


@pytest.mark.parametrize(
    ("format", "labels"),
    [
        ("lightgbm", list(pd.interval_range(0, 2))),
        ("xgboost", [0.5, 1.5]),
        ("xgboost", [False, True]),
        ("onnx", [1, "1"]),
    ],
)
def test_labels_that_a_format_cannot_hold_are_named(format, labels, tmp_path):
    model, _ = small_model("identity", 0, {2: labels}, list("abcd"))
    with pytest.raises(ValueError, match="Column 'c' has the categories"):
        saved(Holder(model), format, tmp_path)


@pytest.mark.parametrize("format", ["onnx", "xgboost"])
def test_the_check_refuses_what_single_precision_cannot_hold(format, tmp_path):
    model, _ = small_model("log")
    model = replace(model, trees=replace(model.trees, base=np.array([200.0])))
    with pytest.raises(ValueError, match=r"no exact .* export: it gives other answers"):
        saved(Holder(model), format, tmp_path)


def test_the_rows_of_the_check_reach_every_leaf_of_a_grown_tree():
    X, y = make_friedman1(300, random_state=0)
    tree = DecisionTreeRegressor(max_leaf_nodes=60, random_state=0).fit(X, y)
    model = SmallModel(read_trees([tree], [None], 10), Columns(10), np.empty(0))
    rows = probing_rows(model)
    assert len(set(tree.apply(rows))) == 60
    assert np.isnan(rows).any()
    assert np.isin(model.trees.threshold[model.trees.left != LEAF], rows).mean() > 0.9


def test_a_missing_library_names_its_extra(monkeypatch):
    monkeypatch.setitem(sys.modules, "lightgbm", None)
    with pytest.raises(ImportError, match="its 'lightgbm' extra"):
        Holder(small_model("log")[0]).to_lightgbm()


@pytest.mark.parametrize("kind", KINDS)
def test_plain_scikit_learn(kind):
    model, rows = small_model(kind, names=list("abcd"))
    X = as_frame(model, rows.clip(-1e37, 1e37))
    stored = pickle.dumps(small_to_sklearn(model))
    plain = pickle.loads(stored)
    assert b"skdiversity" not in stored
    assert list(plain.feature_names_in_) == list("abcd")
    if len(model.classes):
        assert (plain.predict(X) == model.predict(X)).all()
        np.testing.assert_allclose(plain.predict_proba(X), model.outputs(X), atol=1e-11)
    else:
        np.testing.assert_allclose(plain.predict(X), model.predict(X), atol=1e-12)


def test_scikit_learn_takes_categories_only_where_no_split_reads_them():
    model, rows = small_model("log", 0, {1: ["u", "v"]}, list("abcd"))
    with pytest.raises(ValueError, match=r"cannot read the categories of \['b'\]"):
        small_to_sklearn(model)
    trees = small_model("log")[0].trees
    model = replace(model, trees=replace(trees, feature=trees.feature & ~1))
    X = as_frame(model, rows.clip(-1e37, 1e37)).astype({"a": "Float32"})
    np.testing.assert_allclose(small_to_sklearn(model).predict(X), model.predict(X))
