"""The parts that the reproductions in benchmarks/ rest on."""

import ida
import numpy as np
import pytest
from lssvm import LSSVM, solve_for_ridges
from numpy.testing import assert_allclose
from sklearn.metrics.pairwise import rbf_kernel
from tang_figures import at_uniformity
from tang_table import GAMMAS, MEASURES, RIDGES, pool_outputs

from skdiversity import metrics
from skdiversity.datasets import make_oracle_votes, make_pattern_of_success

X, y = (part[:30] for part in ida.generate("ringnorm", 0))


@pytest.mark.parametrize("ridge", [1e-3, 1, 100])
def test_the_ls_svm_solves_its_linear_system(ridge):
    system = np.ones((31, 31))
    system[0, 0], system[1:, 1:] = 0, rbf_kernel(X, gamma=0.05) + ridge * np.eye(30)
    model = LSSVM(0.05, ridge).fit(X, y)
    assert_allclose(
        [model.bias_, *model.dual_], np.linalg.solve(system, np.r_[0, y]), atol=1e-9
    )
    left_out = solve_for_ridges(rbf_kernel(X, gamma=0.05), y, np.array([ridge]))[2]
    for row in range(30):
        refitted = LSSVM(0.05, ridge).fit(np.delete(X, row, 0), np.delete(y, row))
        assert_allclose(left_out[row], refitted.decision_function(X[[row]]), atol=1e-9)


def test_the_pool_is_300_such_machines():
    test = pool_outputs(X, y, -X)[2]
    assert test.shape == (30, 300)
    assert_allclose(
        test[:, 4 * 20 + 7],
        LSSVM(GAMMAS[4] / 20, RIDGES[7]).fit(X, y).decision_function(-X),
    )


def test_the_optimal_values_of_appendix_a():
    y, votes = make_pattern_of_success(10, 5, individual_error=0.4)
    found = [getattr(metrics, name)(y, votes) for name in MEASURES.values()]
    assert_allclose(found, at_uniformity(5, 0.6), atol=1e-12)


def test_figure_3_and_the_generators_spread():
    rng = np.random.RandomState(0)
    accuracies = rng.uniform(0.5, 1, 1000)
    oracles = (make_oracle_votes(accuracy=p, random_state=rng)[1] for p in accuracies)
    squares = [((oracle < 0).sum(axis=1) ** 2).sum() for oracle in oracles]
    assert np.corrcoef(accuracies, squares)[0, 1] == pytest.approx(-0.9689, abs=0.01)
    votes = make_oracle_votes(5000, spread=0.3, random_state=0)
    assert metrics.correlation(*votes) == pytest.approx(0.3, abs=0.03)
