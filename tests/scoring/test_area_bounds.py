"""Ceilings never fall below scikit-learn's areas, and short sorts equal them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy.special import expit
from sklearn.metrics import average_precision_score, roc_auc_score

from skdiversity._scoring.area_ceilings import Ceilings, CurveSums, Workspace
from skdiversity._scoring.areas import (
    one_against_rest,
    precision_area,
    roc_area,
    untied_areas,
)

AREAS = [(roc_area, roc_auc_score), (precision_area, average_precision_score)]
N_MEMBERS, N_ROWS = 4, 300


def make_support(kind, y, rng):
    logits = 2 * y - 1 + rng.normal(size=N_ROWS) + rng.normal(size=(N_MEMBERS, N_ROWS))
    rough = expit(logits)
    return {
        "smooth": rough,
        "crowded": expit(3 * logits - 12),
        "narrow": 0.5 + 1e-9 * logits,
        "constant": np.full_like(logits, np.pi / 10),
        "votes": 1.0 * (logits > 0),
        "tenths": rough.round(1),
        "ties off the grid": rough.round(1) * np.pi / 4,
        "ties at the ends": (3 * rough - 1).clip(0, 1),
        "repeated rows": rough[:, rng.integers(10, size=N_ROWS)],
    }[kind]


@pytest.mark.parametrize(("area", "literal"), AREAS)
@pytest.mark.parametrize(
    ("kind", "slack"),
    [
        ("smooth", 1e-3),
        ("crowded", 0.2),
        ("narrow", 1),
        ("constant", 1),
        ("votes", 1),
        ("tenths", 0.2),
        ("ties off the grid", 0.2),
        ("ties at the ends", 1e-3),
        ("repeated rows", 0.2),
    ],
)
def test_ceilings_are_close_above_the_areas(area, literal, kind, slack):
    rng, members = np.random.default_rng(0), np.array([0, 3, 1])
    for prevalence, step, weights, row_weight in [
        (0.2, 1, np.ones(4), None),
        (0.8, -1, np.ones(4), rng.random(N_ROWS)),
        (0.5, 1, np.array([1, 0.5, 0.2, 0.1]), rng.random(N_ROWS)),
        (0.1, -1, np.array([1, 0.3, 1, np.pi / 9]), None),
    ]:
        y = (rng.random(N_ROWS) < prevalence).astype(int)
        support = make_support(kind, y, rng)
        (curve,) = one_against_rest(y, [1], row_weight, False)
        sums = CurveSums(curve, area, support[:, curve.rows], weights)
        sums.totals += weights @ sums.support
        after = weights * (1 + step * np.eye(N_MEMBERS)[members])
        shares = (after @ support / after.sum(axis=1, keepdims=True)).round(12)
        true = np.array([literal(y, own, sample_weight=row_weight) for own in shares])

        amounts = step * weights[members, None]
        assert_allclose(sums.areas(members, amounts, weights.sum()), true, atol=1e-12)
        ceilings = Ceilings(sums, step, weights.sum(), Workspace(N_ROWS, 2))
        for n_bins in 3, 300, 2**20:
            excess = ceilings.bound(members, n_bins) - true
            assert excess.min() > -1e-12
        if kind in ("votes", "tenths") and step > 0:
            assert ceilings.is_exact
        if step > 0:
            assert excess.max() < (1e-12 if ceilings.is_exact else slack)


@pytest.mark.parametrize(("area", "literal"), AREAS)
def test_short_keys_give_the_area_or_give_up(area, literal):
    y, n_given = [1, 1, 0, 0, 0], 0
    # Pairs of rows that tie, or nearly do, on both sides of an edge between keys.
    for share in 0.25 + 256e-12 * np.arange(4), np.array([0, 256e-12, 0.5, 1 - 1e-12]):
        for own in share:
            for gap in 0, 1e-13, -1e-13, 1e-12, -1e-12, 1e-8:
                for other in 1, 2:
                    shares = np.array([own, 0.7, 0.6, 0.1, 0.8])
                    shares[other] = own + gap
                    found = untied_areas(area, shares[None], 2)
                    if found is not None:
                        n_given += 1
                        assert found == pytest.approx(literal(y, shares.round(12)))
    assert n_given >= 16
