"""A comparison resumes from its folder, and never serves what it should not."""

import re
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from helpers import Counted
from sklearn.naive_bayes import GaussianNB
from test_compare import X, X_new, without_times, y

from skdiversity import compare_criteria

OPTIONS = {"pool": [Counted(), Counted(tol=0.1)], "selection_cv": "train"}
OPTIONS |= {"criteria": ["brier"], "n_estimators": 2, "cv": 3}
OPTIONS |= {"builtin_baselines": ["whole pool"]}


def count_fits(*data, **options):
    Counted.fits.clear()
    result = compare_criteria(*data, **OPTIONS | options)
    return len(Counted.fits), without_times(result)


def test_an_interrupted_run_resumes(tmp_path, monkeypatch):
    expected = compare_criteria(X, y, **OPTIONS)

    class Interrupting(list):
        def append(self, value):
            if len(self) == 4:
                raise KeyboardInterrupt
            super().append(value)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(Counted, "fits", Interrupting())
        compare_criteria(X, y, checkpoint=tmp_path, **OPTIONS)
    Counted.fits.clear()
    assert without_times(
        compare_criteria(X, y, checkpoint=tmp_path, **OPTIONS)
    ) == without_times(expected)
    assert len(Counted.fits) == 2
    compare_criteria(X_new, y, checkpoint=tmp_path, **OPTIONS)
    assert len(Counted.fits) == 2 + 6


@pytest.mark.parametrize(
    "damage",
    [
        lambda text: text[: len(text) // 2],
        lambda text: b"",
        lambda text: b"[]",
        lambda text: b"\xff\x00" * 99,
        lambda text: re.sub(rb'"score": 0\.', b'"score": 0.9', text, count=1),
    ],
    ids=["half", "empty", "no records", "binary", "one digit"],
)
def test_only_a_damaged_file_is_computed_again(damage, tmp_path):
    _, expected = count_fits(X, y, checkpoint=tmp_path)
    file = next(tmp_path.iterdir())
    file.write_bytes(damage(file.read_bytes()))
    assert count_fits(X, y, checkpoint=tmp_path) == (2, expected)
    assert count_fits(X, y, checkpoint=tmp_path) == (0, expected)


def test_what_is_new_is_computed_and_nothing_else(tmp_path):
    count_fits({"a": (X, y)}, checkpoint=tmp_path)
    assert count_fits({"b": (X_new, y), "a": (X, y)}, checkpoint=tmp_path)[0] == 6
    for change in [
        {"voting": "hard"},
        {"scoring": ["accuracy", "f1_macro"]},
        {"builtin_baselines": False},
        {"baselines": {"rival": GaussianNB()}},
        {"baselines": {"rival": GaussianNB(var_smoothing=1)}},
    ]:
        assert count_fits({"a": (X, y)}, checkpoint=tmp_path, **change)[0] == 6


def test_runs_share_a_folder(tmp_path):
    _, expected = count_fits(X, y)

    def run(_):
        return without_times(compare_criteria(X, y, checkpoint=tmp_path, **OPTIONS))

    with ThreadPoolExecutor(3) as threads:
        assert list(threads.map(run, range(3))) == [expected] * 3
    assert [file.suffix for file in tmp_path.iterdir()] == [".json"] * 3


def test_settings_that_cannot_be_identified_bypass_the_folder(tmp_path):
    def scorer(estimator, X, y, lock=threading.Lock()):  # noqa: B008
        with lock:
            return estimator.score(X, y)

    with pytest.warns(UserWarning, match="checkpoint is not used"):
        assert count_fits(X, y, checkpoint=tmp_path, scoring=scorer)[0] == 6
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize("path", ["./a file", "./a file/below"])
def test_a_bad_folder_is_named_before_any_training(path, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "a file").touch()
    with pytest.raises(OSError, match=f"checkpoint.*a file stands.*'{path}'$"):
        count_fits(X, y, checkpoint=path)
    assert Counted.fits == []
