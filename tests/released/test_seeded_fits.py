"""A seeded fit picks and predicts what the releases did, where the method is theirs."""

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from releases import stored_by
from sklearn.base import clone, is_classifier
from sklearn.pipeline import Pipeline

from skdiversity import select_members
from skdiversity._core.predictions.tasks import Classification

pytestmark = pytest.mark.filterwarnings("ignore:1 of 4 members failed")

SCORE_TIED_VOTES = {"net_diversity", "complementariness", "drep"}
"""They share a tie among its classes, where the releases gave it to the first."""


@pytest.fixture(autouse=True)
def splits_of_the_releases(monkeypatch):
    """Deal the classes to the splits in sorted order, and not as they appear."""
    monkeypatch.setattr(
        Classification, "strata", lambda _, y: np.unique(y, return_inverse=True)[1]
    )


def pruner_in(model):
    return model[-1] if isinstance(model, Pipeline) else model


def assert_refit_matches(name, stored, X, y, X_new, expected, **options):
    model, old = clone(stored).set_params(**options), pruner_in(stored)
    if is_classifier(old) and old.weights != "blend":
        pruner_in(model).set_params(voting=old.voting_)
    picks = pruner_in(model.fit(X, y)).selected_indices_
    assert_array_equal(picks, old.selected_indices_, err_msg=name)
    answer = getattr(model, "predict_proba", model.predict)
    # Where a blend's solver stops depends on the rounding of the BLAS kernel.
    slack = 2e-5 if old.weights == "blend" else 1e-6
    assert_allclose(answer(X_new), expected, atol=slack, err_msg=name)


def test_the_classifiers_of_the_first_release():
    stored, answers = stored_by(1)
    models, (X, y, X_new, _) = stored["models"], answers["data"]
    forest = clone(models["forest"].pool).fit(X, y)
    for name, model in models.items():
        pool = {"pool": forest} if name == "fitted forest" else {}
        assert_refit_matches(name, model, X, y, X_new, answers["models"][name], **pool)


@pytest.mark.parametrize(("release", "n_pruned"), [(2, 6), (3, 10)])
def test_the_pruners_of_later_releases(release, n_pruned):
    stored, answers = stored_by(release)
    (X, targets), X_new = answers["fit"], answers["new"][0]
    others = "shrunk", "small", "fitted pool"
    names = [n for n in stored["models"] if not any(word in n for word in others)]
    assert len(names) == n_pruned
    for name in names:
        model, y = stored["models"][name], targets[name.partition(",")[0]]
        assert_refit_matches(name, model, X, y, X_new, answers["models"][name])


def test_every_criterion_that_meets_no_tie():
    stored, answers = stored_by(1)
    y, proba = answers["data"][3], answers["members"][0]
    for name in sorted(stored["selections"].keys() - SCORE_TIED_VOTES):
        old = stored["selections"][name]
        new = select_members(
            y, proba, criterion=name, voting=old.voting, random_state=0
        )
        assert_array_equal(new.indices, old.indices, err_msg=name)
        if name not in ("accuracy", "balanced_accuracy", "fidelity"):  # Losses tie.
            assert_allclose(new.path["cv_loss"], old.path["cv_loss"], err_msg=name)
