"""The simple blends that a combiner mixes, from the safest to the most flexible.

A mean cannot correct a bias that the members share, and a stack overfits few rows.
"""

from collections.abc import Iterator
from dataclasses import dataclass, replace

import numpy as np

from .._utils.typing import Array
from .combiner import Stack
from .links import GENTLE, SHARP
from .problem import Problem
from .solver import Crossed, Linear, Weighted, descend, fit_all_rows, hessian_at

RIDGES = (1000.0, 100.0, 10.0)
"""The penalties of the matrices."""

MEAN_RIDGE, WEIGHT_RIDGE = 20.0, 20.0
_MAX_CROSSED = 400  # A matrix has this many features at most.


@dataclass(frozen=True, eq=False)
class Candidate:
    """A model fitted under several vectors of row weights; the first is all rows."""

    model: Linear
    ridge: float
    coef: Array
    hessian: Array
    scores: Array
    members: Array
    """Those to which the last coefficients belong, equally many to each."""
    n_shared: int = 0
    """The number of coefficients before them."""


def fit_mean(
    problem: Problem, values: Array, weights: Array, ridge: float
) -> Candidate:
    """Fit weights that are not negative and add up to 1."""
    size = len(values)
    even = np.full((size, 1), 1 / size)
    penalty = ridge * np.eye(size) + 1e3 * values.shape[2]  # This holds the sum at 1.
    model = Weighted(*problem.of_mean(values), penalty, even, 0)
    return _fit_weighted(model, ridge, weights)


def fit_product(problem: Problem, values: Array, weights: Array) -> Candidate:
    """Fit weights that are not negative, with any sum, and intercepts."""
    features = problem.link.features(values, SHARP)
    size, width, _ = features.shape
    prior = np.append(np.zeros(width), np.full(size, 1 / size))[:, None]
    # The intercept of numbers has the target's unit, so no ridge would suit it.
    on_intercept = 1e-9 * weights[0].sum() if problem.codes is None else WEIGHT_RIDGE
    penalty = np.diag([on_intercept] * width + [WEIGHT_RIDGE] * size)
    model = Weighted(features, 0.0, problem.loss, penalty, prior, width)
    return _fit_weighted(model, WEIGHT_RIDGE, weights)


def _fit_weighted(model: Weighted, ridge: float, weights: Array) -> Candidate:
    coef, hessian = fit_all_rows(model, weights[0], model.prior)
    coef = np.repeat(coef[None], len(weights), axis=0)
    if len(weights) > 1:
        coef[1:] = descend(model, weights[1:], coef[1:], hessian)[0]
    members = np.arange(len(model.features))
    return Candidate(
        model, ridge, coef, hessian, model.scores(coef), members, model.n_free
    )


def fit_matrices(
    problem: Problem, values: Array, weights: Array, product: Candidate
) -> Iterator[tuple[Candidate, Stack]]:
    """Add to the product a class-to-class matrix per member, under each ridge."""
    plain = as_stack(product)
    width = len(plain.intercept)
    members = np.sort(
        np.argsort(-plain.weights, kind="stable")[: _MAX_CROSSED // width]
    )
    if not len(members):
        return
    heaviest = values if len(members) == len(values) else values[members]
    features = problem.link.features(heaviest, GENTLE).reshape(len(members) * width, -1)
    centre = (features @ weights[0] / weights[0].sum())[:, None]
    features = features - centre
    identity, zero = np.eye(len(features)), np.zeros((len(features), width))
    model = Crossed(features, product.scores, problem.loss, identity, zero, len(zero))
    # Each fold starts from nothing, so that stopping early cannot leak its test rows.
    coef = np.zeros((len(weights), *zero.shape))
    hessian = hessian_at(model, coef, weights[0])
    for ridge in RIDGES:
        model = replace(model, penalty=ridge * identity)
        coef = descend(model, weights, coef, hessian)[0]
        matrix = np.zeros_like(plain.matrix)
        matrix[members] = coef[0].reshape(-1, width, width)
        stack = Stack(plain.weights, plain.intercept - coef[0].T @ centre, matrix)
        yield Candidate(model, ridge, coef, hessian, model.scores(coef), members), stack


def as_stack(product: Candidate) -> Stack:
    """Return a product as a stack without matrices."""
    intercept, weights = np.split(product.coef[0], [product.n_shared])
    width = len(intercept)
    return Stack(weights[:, 0], intercept, np.zeros((len(weights), width, width)))
