import numpy as np
import pytest
from sklearn.base import clone

from skdiversity._scores.rows import ScoredRows
from skdiversity._selection.tolerance import Tolerance, size_ladder, smallest_passing

N_ROWS = 2000
ROWS = ScoredRows(np.zeros(N_ROWS, int), np.array(["no", "yes"]))


def wrong_on(count):
    return np.eye(2)[:, 1 * (np.arange(N_ROWS) < count)]


def judge(ladders):
    return smallest_passing(
        Tolerance(0.01), ROWS, wrong_on(0), ladders, whole_size=50, judged_on="check"
    )


def never_read():
    raise AssertionError("The ladder was read too far.")
    yield


def test_ladder_descends_and_holds_both_ends():
    assert size_ladder(20) == [20, 16, 13, 11, 9, 8, 7, 6, 5, 4, 3, 2, 1]
    assert size_ladder(1000, 600) == [1000, 800, 640, 600]
    assert (size_ladder(1), size_ladder(0)) == ([1], [])


def test_the_first_failure_ends_the_search():
    steps = iter(zip([400, 300, 200, 100], map(wrong_on, [0, 6, 30, 0]), strict=True))
    result = judge({"shrunk trees": steps, "members": never_read()})
    assert (result.kept, result.size) == ("shrunk trees", 300)
    assert result.estimate == pytest.approx(0.003)
    assert result.estimate < result.bound <= 0.01
    assert result.path["passed"].tolist() == [True, True, False]
    assert next(steps)[0] == 100
    assert "Refused: shrunk trees of 200 nodes" in repr(result)
    assert "2,000 check rows" in repr(result)


def test_falls_back_on_members_and_shares_the_risk():
    members = [(40, wrong_on(2))]
    result = judge({"shrunk trees": [(400, wrong_on(30))], "members": members})
    assert (result.kept, result.size) == ("members", 40)
    assert result.bound > judge({"members": members}).bound


@pytest.mark.parametrize("ladder", [[], [(40, wrong_on(30))]])
def test_falls_back_on_the_whole_pool(ladder):
    result = judge({"members": ladder})
    assert (result.kept, result.size, result.bound) == ("whole pool", 50, 0)
    assert "the whole pool of 50" in repr(result)


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"loss": -0.1}, "loss must be"),
        ({"loss": np.nan}, "loss must be"),
        ({"loss": "1%"}, "loss must be"),
        ({"confidence": 90}, "confidence must be"),
        ({"confidence": 0.05}, "confidence must be"),
        ({"scoring": "auc"}, "not a valid scoring"),
        ({"scoring": ["f1"]}, "one scikit-learn scorer"),
    ],
)
def test_bad_parameters_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        clone(Tolerance(0.01)).set_params(**options).check()


@pytest.mark.parametrize(
    ("scoring", "n_classes"),
    [("accuracy", 0), ("roc_auc", 0), ("roc_auc", 3), ("r2", 2)],
)
def test_a_scoring_for_another_task_is_refused(scoring, n_classes):
    with pytest.raises(ValueError, match=f"'{scoring}' cannot score"):
        Tolerance(0.01, scoring).check_task(np.arange(n_classes))
