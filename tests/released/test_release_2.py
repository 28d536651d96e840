"""What users stored with release 6c94908 keeps working."""

import inspect
import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from releases import DATA, assert_same, stored_by
from sklearn.base import clone

from skdiversity import Comparison, DiversityPruningRegressor, pruning_report

SIZES = "pruned", "pruned to a tolerance", "shrunk", "shrunk to a tolerance"
MODELS = [f"{kind}, {size}" for kind in ("classifier", "regressor") for size in SIZES]
MODELS += ["classifier, fitted product", "regressor, list"]


@pytest.fixture
def release():
    return stored_by(2)


def rows_for(name, rows):
    X, targets = rows
    return X, targets[name.partition(",")[0]]


def answer(model, X):
    return getattr(model, "predict_proba", model.predict)(X)


@pytest.mark.parametrize("name", MODELS)
def test_a_model_opens_whole_and_answers_as_it_did(release, name):
    stored, answers = release
    model, expected = stored["models"][name], answers["models"][name]
    X, y = rows_for(name, answers["new"])
    for opened in model, pickle.loads(pickle.dumps(model)):
        assert_allclose(answer(opened, X), expected, atol=1e-12)
        assert all(hasattr(opened, key) for key in answers["attributes"][name])
    assert_array_equal(model.selected_indices_, answers["picks"][name])
    assert model.shrunk_ == ("shrunk" in name)
    assert ("Allowed" in repr(model.tolerance_)) == ("tolerance" in name)
    assert type(model).__name__ in model._repr_html_()
    assert pruning_report(model, X, y)["members"].pruned == model.n_estimators_
    if "product" not in name:
        assert_allclose(answer(model.to_sklearn(), X), expected, atol=1e-9)


def test_selections_predict_as_they_did(release):
    stored, answers = release
    for name, found in stored["selections"].items():
        table = answers["tables"][name.partition(",")[0]]
        for opened in found, pickle.loads(pickle.dumps(found)):
            assert_same(opened.predict(table), answers["blends"][name], name)
        assert repr(found).startswith("Selection")
    assert "Allowed" in repr(stored["selections"]["classifier, tolerance"].tolerance)


def test_members_answer_and_can_be_pruned(release):
    stored, answers = release
    X, y = rows_for("regressor", answers["new"])
    for kind, members in stored["members"].items():
        for name, member in members.items():
            assert_allclose(answer(member, X), answers["tables"][kind][name])
    model = DiversityPruningRegressor(stored["members"]["regressor"], n_estimators=1.0)
    whole = np.mean(list(answers["tables"]["regressor"].values()), axis=0)
    assert_allclose(model.fit(X, y).predict(X), whole)


def test_reports_keep_their_figures_and_print(release):
    stored, answers = release
    for name, report in stored["reports"].items():
        assert {key: tuple(row) for key, row in report.items()} == (
            answers["reports"][name]
        )
        assert "Pruning report on 80 test rows" in repr(report)
        assert "<table" in report._repr_html_()
    assert "member_errors" in repr(stored["regression report"])


def test_options_have_every_parameter_of_today(release):
    for option in release[0]["options"]:
        assert repr(clone(option)) == repr(option)
        expected = inspect.signature(type(option)).parameters
        assert set(option.get_params(deep=False)) == set(expected)


def test_a_pickled_comparison_keeps_its_scores(release):
    stored, answers = release
    np.testing.assert_equal(stored["comparison"].scores(), answers["scores"])
    assert "brier" in stored["comparison"].to_markdown()


def test_a_saved_comparison_opens_whole(tmp_path):
    opened = Comparison.load(DATA / "comparison-2.json")
    assert "double_fault (3)" in opened.scores("f1_macro")
    opened.save(tmp_path / "again.json")
    assert Comparison.load(tmp_path / "again.json").records == opened.records
