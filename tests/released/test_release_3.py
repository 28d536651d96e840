"""What users stored with release 4bcc381 opens whole and answers as it did."""

import inspect
import os
import pickle
import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from releases import DATA, assert_same, stored_by
from sklearn.base import clone

from skdiversity import Comparison


@pytest.fixture(scope="module")
def release():
    return stored_by(3)


def as_stored_and_again(item):
    return item, pickle.loads(pickle.dumps(item))


def test_models_answer_as_they_did(release):
    stored, answers = release
    frame = pd.DataFrame(answers["new columns"]).astype({"town": "category"})
    assert len(stored["models"]) == 23
    for name, model in stored["models"].items():
        X = frame if name.endswith("frame") else answers["new"][0]
        for opened in as_stored_and_again(model):
            answer = getattr(opened, "predict_proba", opened.predict)
            assert_same(answer(X), answers["models"][name], name)
            assert_same(opened.predict(X), answers["labels"][name], name)


def test_models_have_their_attributes_and_every_parameter_of_today(release):
    stored, answers = release
    for name, model in stored["models"].items():
        assert [k for k in answers["attributes"][name] if not hasattr(model, k)] == []
        expected = inspect.signature(type(model)).parameters
        assert set(model.get_params(deep=False)) == set(expected)
        assert ("Allowed" in repr(model.tolerance_)) == ("tolerance" in name)
        assert type(model).__name__ in model._repr_html_()


def test_trees_still_export(release):
    stored, answers = release
    for name, model in stored["models"].items():
        if (
            any(w in name for w in ("pruned", "shrunk", "small"))
            and "frame" not in name
        ):
            plain = model.to_sklearn()
            answer = getattr(plain, "predict_proba", plain.predict)(answers["new"][0])
            assert_allclose(answer, answers["models"][name], atol=1e-6, err_msg=name)


@pytest.mark.parametrize("kind", ["blends", "selections"])
def test_blends_and_selections_predict_as_they_did(release, kind):
    stored, answers = release
    for name, found in stored[kind].items():
        table = answers["tables"][name.partition(",")[0]]
        for opened in as_stored_and_again(found):
            assert_same(opened.predict(table), answers[kind][name], name)
        assert repr(found).startswith(kind[:-1].title())


def test_members_answer_as_they_did(release):
    stored, answers = release
    for name, member in stored["members"].items():
        assert_same(member.predict(answers["new"][0]), answers["members"][name], name)


def test_reports_keep_their_figures_and_print(release):
    stored, answers = release
    for name, report in stored["reports"].items():
        figures = {key: tuple(row) for key, row in report.items()}
        np.testing.assert_equal(figures, answers["reports"][name])
        assert "Pruning report on 80 test rows" in repr(report)
        assert "Rye" in report._repr_html_()
    assert "disagreement" in repr(stored["diversity"][0])
    assert "member_errors" in repr(stored["diversity"][1])
    assert "Allowed" in repr(stored["tolerance"])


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
    opened = Comparison.load(DATA / "release-3" / "comparison.json")
    assert "double_fault (3)" in opened.scores("f1_macro")
    opened.save(tmp_path / "again.json")
    assert Comparison.load(tmp_path / "again.json").records == opened.records


def test_a_pickle_opens_before_the_package_is_imported(release):
    code = "from releases import stored_by; stored_by(3)"
    paths = os.pathsep.join(map(str, DATA.parents[:2]))
    subprocess.run(
        [sys.executable, "-c", code], check=True, env=os.environ | {"PYTHONPATH": paths}
    )
