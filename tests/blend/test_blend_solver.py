"""The fast fits, against slow ones written from their definitions."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import approx_fprime, minimize, nnls
from scipy.special import log_softmax, softmax
from sklearn import metrics

from skdiversity._blend import solver as losses
from skdiversity._blend.candidates import (
    BlendRows,
    fit_matrices,
    fit_mean,
    fit_product,
    make_problem,
)
from skdiversity._blend.fit import _Quadratic
from skdiversity._blend.metric import SurrogateLoss
from skdiversity._blend.solver import _newton_step

N_ROWS, N_MEMBERS = 300, 4


def planted(width):
    rng = np.random.default_rng(width)
    truth = rng.normal(size=(width, N_ROWS))
    outputs = truth + rng.normal(size=(N_MEMBERS, width, N_ROWS))
    outputs[-1] -= 2 * truth  # Its weight must stop at zero.
    y = truth[0] + 0.3 * rng.normal(size=N_ROWS)
    if width > 1:
        y = (2 * truth + rng.gumbel(size=truth.shape)).argmax(axis=0)
        outputs = softmax(outputs, axis=1)
    problem = make_problem(
        BlendRows(y, outputs, rng.uniform(0.5, 1.5, N_ROWS), None, False),
        SurrogateLoss(),
    )
    weights = problem.weight * np.array([np.ones(N_ROWS), np.arange(N_ROWS) % 3 > 0])
    return problem, problem.link.enter(outputs), weights, y


def literal_losses(problem, y, scores):
    if problem.codes is None:
        return (problem.link.enter(y) - scores[0]) ** 2
    scores = np.vstack([0 * scores, scores]) if len(scores) == 1 else scores
    return -log_softmax(scores, axis=0)[y, np.arange(N_ROWS)]


@pytest.mark.parametrize("width", [1, 2, 3])
def test_the_product_is_optimal_on_all_rows_and_on_a_fold(width):
    problem, values, weights, y = planted(width)
    fitted = fit_product(problem, values, weights)
    model, free = fitted.model, fitted.n_shared

    def objective(coef, weight):
        scores = np.tensordot(coef[free:], model.features, 1) + coef[:free, None]
        gap = coef - model.prior[:, 0]
        return (
            literal_losses(problem, y, scores) @ weight + gap @ model.penalty @ gap / 2
        )

    bounds = [(None, None)] * free + [(0, None)] * N_MEMBERS
    for coef, weight in zip(fitted.coef[..., 0], weights, strict=True):
        best = minimize(objective, model.prior[:, 0], (weight,), bounds=bounds)
        assert objective(coef, weight) == pytest.approx(best.fun, abs=0.02)
        assert coef[-1] == 0


@pytest.mark.parametrize("width", [1, 3])
def test_the_mean_is_optimal_among_weights_that_add_up_to_one(width):
    problem, values, weights, y = planted(width)

    constants = np.repeat(problem.constants, N_ROWS, axis=2)
    fitted = fit_mean(problem, values, weights)

    def objective(coef):
        mean = np.tensordot(coef, np.vstack([constants, values]), 1)
        each = literal_losses(problem, y, mean if width == 1 else np.log(mean))
        gap = coef[-N_MEMBERS:]
        return each @ weights[1] + fitted.ridge * gap @ gap / 2

    coef = fitted.coef[1, :, 0]
    best = minimize(
        objective,
        np.full(len(coef), 1 / len(coef)),
        bounds=[(1e-9, 1)] * len(coef),
        constraints={"type": "eq", "fun": lambda coef: coef.sum() - 1},
    )
    assert coef.sum() == pytest.approx(1, abs=0.01)
    assert objective(coef / coef.sum()) == pytest.approx(best.fun, abs=0.05)


@pytest.mark.parametrize("width", [1, 2, 3])
def test_the_matrices_are_optimal(width):
    problem, values, weights, y = planted(width)
    product = fit_product(problem, values, weights)
    *_, (fitted, _) = fit_matrices(problem, values, weights, product)

    def objective(flat):
        coef = flat.reshape(fitted.coef[1].shape)
        scores = product.scores[1] + coef.T @ fitted.model.features
        ridge = fitted.ridge * flat @ flat / 2
        return literal_losses(problem, y, scores) @ weights[1] + ridge

    best = minimize(objective, np.zeros(fitted.coef[1].size))
    assert objective(0 * best.x) > best.fun + 0.5
    assert objective(fitted.coef[1].ravel()) == pytest.approx(best.fun, abs=0.05)


def test_the_cost_of_a_drop_is_that_of_a_refit():
    problem, values, weights, y = planted(1)
    product = fit_product(problem, values, weights[:1])
    model = product.model

    def least_loss(kept):
        def objective(coef):
            coef = coef * np.isin(np.arange(-1, N_MEMBERS), [-1, *kept])
            scores, gap = model.scores(coef[None, :, None])[0], coef - model.prior[:, 0]
            fit = literal_losses(problem, y, scores) @ weights[0]
            return fit + gap @ model.penalty @ gap / 2

        return minimize(objective, model.prior[:, 0]).fun

    quadratic = _Quadratic(product, N_MEMBERS)
    assert quadratic.costs()[0] == pytest.approx(
        least_loss([1, 2]) - least_loss([0, 1, 2]), rel=1e-3
    )
    quadratic.drop(0)
    assert quadratic.costs()[1] == pytest.approx(
        least_loss([2]) - least_loss([1, 2]), rel=1e-3
    )


Y = np.array([0.5, 2.0, 3.0])


@pytest.mark.parametrize(
    ("loss", "reference"),
    [
        (losses.SquaredLoss(Y), lambda s: metrics.mean_squared_error(Y, s)),
        (
            losses.PinballLoss(Y, 0.8, 1e-3),
            lambda s: metrics.mean_pinball_loss(Y, s, alpha=0.8),
        ),
        *(
            (
                losses.TweedieLoss(Y, power),
                lambda s, p=power: (
                    metrics.mean_tweedie_deviance(Y, np.exp(s), power=p) / 2
                ),
            )
            for power in (1.0, 1.5, 2.0)
        ),
    ],
)
def test_losses_and_slopes_match_scikit_learn(loss, reference):
    scores = np.array([1.0, 0.2, 1.5])
    values, slopes = loss(scores[None, None])
    assert values.mean() == pytest.approx(reference(scores))
    assert_allclose(slopes.ravel() / 3, approx_fprime(scores, reference), atol=1e-5)


@pytest.mark.parametrize("seed", range(10))
def test_a_bounded_step_is_that_of_non_negative_least_squares(seed):
    rng = np.random.default_rng(seed)
    features = rng.normal(size=(60, 1)) + 0.3**seed * rng.normal(size=(60, 25))
    features = np.vstack([features, 0.01 * np.eye(25)])
    y, start = features[:, :4].sum(axis=1) + rng.normal(size=85), rng.random(25).round()
    gradient = features.T @ (features @ start - y)
    step = _newton_step(features.T @ features, gradient[:, None], start[:, None], 0)
    assert_allclose(start + step[:, 0], nnls(features, y, maxiter=999)[0], atol=1e-6)
