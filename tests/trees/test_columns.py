"""Every kind of table becomes the same float32 rows."""

from decimal import Decimal

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_array_equal
from scipy import sparse

from skdiversity._trees.columns import Columns

NAN = np.nan
ROWS = {"size": [1.5, None, 3.0], "kind": ["b", None, "a"], "new": [True, False, None]}
CODED = [[1.5, 1, 1], [NAN, NAN, 0], [3, 0, NAN]]


def as_kind(kind):
    frame = pd.DataFrame(ROWS)
    if kind in ("polars", "pyarrow"):
        library = pytest.importorskip(kind)
        return (library.DataFrame if kind == "polars" else library.table)(ROWS)
    return {
        "pandas": frame,
        "nullable": frame.convert_dtypes(),
        "categorical": frame.astype({"kind": "category"}),
        "numbered": frame.set_axis([0, 1, 2], axis=1),
        "objects": frame.convert_dtypes().to_numpy(),
        "lists": [list(row) for row in zip(*ROWS.values(), strict=True)],
    }[kind]


KINDS = "pandas nullable categorical numbered objects lists polars pyarrow"


@pytest.mark.parametrize("few_rows", [0, 256])
@pytest.mark.parametrize("kind", KINDS.split())
def test_text_flags_and_blanks_are_read_alike(kind, few_rows, monkeypatch):
    monkeypatch.setattr("skdiversity._trees.columns._FEW_ROWS", few_rows)
    X = as_kind(kind)
    columns = Columns.of(X)
    assert columns.categories == {1: ["a", "b"]}
    assert_array_equal(columns.encode(X), CODED)
    assert_array_equal(Columns.of(pd.DataFrame(ROWS)).encode(X), CODED)


def test_categories_are_matched_by_label_and_an_unseen_one_is_missing():
    columns = Columns.of(pd.DataFrame({"c": pd.Categorical([7, 5], [7, 6, 5])}))
    later = pd.DataFrame({"c": pd.Categorical([5, 9, 6, 7], [9, 5, 6, 7])})
    assert_array_equal(columns.encode(later)[:, 0], [2, NAN, 1, 0])
    assert_array_equal(columns.encode(np.array([[5.0], [NAN]]))[:, 0], [2, NAN])


def test_other_forms_of_numbers():
    X, columns = np.array([[0, 2.5], [1e300, 0]]), Columns(2)
    assert_array_equal(columns.encode(X), [[0, 2.5], [np.inf, 0]])
    assert_array_equal(
        columns.encode(sparse.coo_matrix(X)).toarray(), columns.encode(X)
    )
    assert_array_equal(columns.encode(np.ma.masked_equal(X[:1], 0)), [[NAN, 2.5]])
    assert_array_equal(columns.encode([[Decimal("0.5"), None]]), [[0.5, NAN]])


@pytest.mark.parametrize(
    ("X", "message"),
    [
        (["a note", "another"], "free text.*make_pipeline"),
        (pd.DataFrame({"note": list(map(str, range(99)))}), "'note' holds free text"),
        (pd.DataFrame({"c": pd.Categorical(range(10_001))}), "at most 10,000"),
        (pd.DataFrame({"day": pd.date_range("2020", periods=2)}), "'day' holds dates"),
        (np.ones(3), "Reshape"),
    ],
)
def test_what_trees_cannot_read_is_named(X, message):
    with pytest.raises(ValueError, match=message):
        Columns.of(X).encode(X)


def test_a_column_that_changed_its_kind_is_named():
    columns = Columns.of(pd.DataFrame(ROWS))
    with pytest.raises(ValueError, match="'kind' had the categories"):
        columns.encode(pd.DataFrame(ROWS).assign(kind=[0, 1, 0]))
    with pytest.raises(ValueError, match="'size' must hold numbers"):
        columns.encode(pd.DataFrame(ROWS).assign(size=["1", "big", "2"]))


@pytest.mark.parametrize("form", [np.array, pd.DataFrame, sparse.csr_array])
def test_numbers_that_are_declared_categories(form):
    X = np.array([[40, 0.5], [7, 1], [-1, 2], [NAN, 3], [-999, 4]])
    columns = Columns.of(form(X), categorical=[0], missing=-999)
    assert (columns.categories, columns.numbered) == ({0: [7, 40]}, [0])
    assert_array_equal(columns.encode(form(X))[:, 0], [1, 0, NAN, NAN, NAN])
    assert_array_equal(
        columns.encode(form(np.array([[40, 1], [8, 1]])))[:, 0], [1, NAN]
    )


def test_a_marker_and_nan_are_read_alike_and_escape_a_constraint():
    X = np.array([[-999, -999], [NAN, NAN], [1, 2]])
    columns = Columns.of(X, missing=-999).unordered_marker_in([1])
    expected = [[-999, NAN], [-999, NAN], [1, 2]]
    assert_array_equal(columns.encode(X), expected)
    assert_array_equal(columns.encode(sparse.csr_array(X)).toarray(), expected)
    assert X[0, 1] == -999


def test_only_values_that_the_parent_tells_apart_are_kept_apart():
    days = 20240101 + np.arange(30)
    X = pd.DataFrame({"sold": days, "made": days[::-1], "price": np.linspace(0, 1, 30)})
    columns = Columns.of(
        X, predict=lambda rows: (rows.sold % 2 + rows.price).to_numpy()
    )
    assert list(columns.offsets) == [0]
    assert_array_equal(np.diff(columns.encode(X)[:, 0]), 1)
