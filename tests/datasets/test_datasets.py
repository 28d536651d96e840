"""The suites, and the generators against what is known of their distributions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy.stats import norm

from skdiversity import datasets


def test_twonorm_has_its_bayes_error():
    X, y = datasets.make_twonorm(50_000, random_state=0)
    assert ((X.sum(axis=1) > 0) != y).mean() == pytest.approx(norm.cdf(-2), abs=0.002)


def test_ringnorm_has_its_means_and_variances():
    X, y = datasets.make_ringnorm(20_000, random_state=np.random.default_rng(0))
    moments = [[X[y == k].mean(), X[y == k].var()] for k in (0, 1)]
    assert_allclose(moments, [[2 / np.sqrt(20), 1], [0, 4]], atol=0.03)


def test_each_waveform_class_averages_two_triangles():
    X, y = datasets.make_waveform(30_000, random_state=0)
    for k, peaks in enumerate([(7, 15), (7, 11), (11, 15)]):
        waves = [[max(6 - abs(at - peak), 0) for at in range(1, 22)] for peak in peaks]
        assert_allclose(X[y == k].mean(axis=0), np.mean(waves, axis=0), atol=0.08)


@pytest.mark.parametrize(
    "load", [datasets.load_classification_suite, datasets.load_regression_suite]
)
def test_a_data_set_is_the_same_whichever_others_are_asked_for(load):
    suite = load(n_samples=50)
    names = list(suite)[::-2]
    part = load(names, n_samples=50)
    assert list(part) == names
    for name, (X, y) in part.items():
        assert_array_equal(X, suite[name][0])
        assert len(X) == len(y)
    other = load(names[0], n_samples=50, random_state=1)[names[0]][0]
    assert len(other) == 50
    assert not np.array_equal(other, suite[names[0]][0])
    with pytest.raises(ValueError, match="Unknown data set 'nope'"):
        load(["nope"])
