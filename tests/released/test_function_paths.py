"""A pickle may name a public function, as a partial or a job for a worker does."""

import pickle

import pytest

import skdiversity
from skdiversity import criteria, datasets


@pytest.mark.parametrize(
    ("module", "public"),
    [
        ("_compare", skdiversity.compare_criteria),
        ("_comparison.run", skdiversity.compare_criteria),
        ("_cover", skdiversity.matrix_cover),
        ("_estimator.report", skdiversity.pruning_report),
        ("_pool.members.make", skdiversity.make_pool),
        ("_predictions.matrix", criteria.PredictionMatrix),
        ("_selection", skdiversity.select_members),
        ("datasets._votes", datasets.make_toy_votes),
    ],
)
def test_it_is_found_where_a_release_defined_it(module, public):
    stored = f"cskdiversity.{module}\n{public.__name__}\n."
    assert pickle.loads(stored.encode()) is public
