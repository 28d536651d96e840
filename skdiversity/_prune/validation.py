"""Which rows judge a `Tolerance` on a pool, and what its members say about them."""

from dataclasses import replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.ensemble import AdaBoostClassifier

from .._core.models.inputs import Dataset, take_rows
from .._core.models.structure import is_kept, unwrap
from .._core.models.unpack import Pool
from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.rules import HARD
from .._core.utils.typing import Data, Model
from .._scoring.answers import Answers
from .._scoring.known_scorers import recognise
from .._validation.leaks.evidence import training_evidence
from .._validation.size_search import ValidationVotes
from .._validation.tolerance import Tolerances
from .._validation.validation_set import (
    ValidationSet,
    halve,
    no_validation_rows,
    split_validation,
)
from ..exceptions import LeakageWarning
from .out_of_sample.predicted import PoolPredictions
from .out_of_sample.train import OutOfSampleSettings, SeededPool
from .pool.agreement import member_thresholds
from .selection.plan import Plan


def split_for_plan(
    pool: Model,
    data: Dataset,
    settings: OutOfSampleSettings,
    plan: Plan,
    X_check: Data,
    y_check: ArrayLike | None,
) -> tuple[Dataset, ValidationSet | None]:
    """Return `split_for_pool`, and see to it that early exit gets unseen rows."""
    tolerances = plan.tolerance
    if plan.early_exit is not None and X_check is not None:
        tolerances = tolerances or Tolerances((), is_list=True)
    elif plan.early_exit is not None:
        _refuse_exit_on_seen_rows(pool, data, settings)
    return split_for_pool(pool, data, settings, tolerances, X_check, y_check)


def _refuse_exit_on_seen_rows(
    pool: Model, data: Dataset, settings: OutOfSampleSettings
) -> None:
    """Members agree more on their training rows, so rows would stop too soon."""
    cv, evidence = settings.cv_name, None
    if cv == "train":
        evidence = "cv='train'"
    elif not data.has_labels and cv != "fresh":  # With labels, such rows are avoided.
        evidence = training_evidence(pool, data)
    if evidence:
        raise LeakageWarning(
            "early_exit needs rows that the pool never saw, but it is trained on "
            f"these ({evidence}). Pass others as X_check; they need no labels."
        )


def split_for_pool(
    pool: Model,
    data: Dataset,
    settings: OutOfSampleSettings,
    tolerances: Tolerances | None,
    X_check: Data = None,
    y_check: ArrayLike | None = None,
) -> tuple[Dataset, ValidationSet | None]:
    """Return the rows that the pool gets, and any validation set that is known yet.

    A fitted pool gets every row, or its bags could not be recognised. Without X_check,
    `validation_votes` then divides its predictions.
    """
    fitted = pool
    if is_kept(pool, settings.prefit):
        if X_check is None and y_check is None:
            return data, None
    elif tolerances is not None:
        if tolerances.each and _is_stack(unwrap(pool).core):
            raise ValueError(
                "A Tolerance is measured against the stack, but pruning trains only "
                "its members. Fit the stack first, or pass its estimators as the pool "
                "to measure against their vote."
            )
        # Only frozen parts remember rows.
        fitted = SeededPool(pool, settings.seed, data.task, settings.keep_frozen).pool
    if settings.cv_name == "fresh":
        fitted = None
    return split_validation(
        data,
        tolerances,
        X_check,
        y_check,
        fitted=fitted,
        seed=settings.split_seed,
        cv=settings.cv,
    )


def validation_votes(
    predicted: PoolPredictions, plan: Plan, validation: ValidationSet | None, seed: int
) -> tuple[PredictionMatrix, ValidationVotes | None]:
    """Return the predictions to select on and, for a `Tolerance`, those to judge on."""
    pool, data = predicted.pool, predicted.data
    rule = plan.rule_for(pool)
    votes = predicted.votes(rule)
    if plan.tolerance is None:
        return votes, None
    plan.tolerance.check_task(pool.classes)
    # A list of models has no vote of its own to be measured against.
    whole_rule = rule if pool.parent is None else pool.default_rule
    withheld = np.empty(0, np.intp)
    if validation is None:
        _refuse_seen_rows(predicted, plan)
        rows = predicted.rows[votes.stored_rows]
        groups = take_rows(data.groups, rows)
        kept, held = halve(data.task.strata(votes.y), groups, seed)
        withheld = rows[held]
        validation = ValidationSet(
            plan.tolerance, data.take(withheld), "oob" if votes.masked else "holdout"
        )
        own, whole = votes.take(held), predicted.votes(whole_rule).take(held)
        votes = votes.take(kept)
    else:
        # A comparison judges several tolerances on one set of rows.
        validation = replace(validation, tolerances=plan.tolerance)
        check = validation.data
        if check.has_labels:
            data.task.encode(check.y, pool.classes, "y_check", "the pool")
        answered = predicted.on(check)
        own, whole = answered.matrix(rule), answered.matrix(whole_rule)
    parent = _parent_answers(pool, validation)
    thresholds = None
    if plan.voting == "auto" and pool.parent is None and rule != HARD:
        thresholds = member_thresholds(pool.members, data.inputs)
    return votes, ValidationVotes(
        validation, own, whole, pool.whole_weights, parent, thresholds, withheld
    )


def _refuse_seen_rows(predicted: PoolPredictions, plan: Plan) -> None:
    """Refuse even folds of copies, which are not the members that will be kept."""
    if not predicted.can_validate:
        raise no_validation_rows("the pool was trained on these")
    if predicted.mask is not None and plan.max_nodes is not None:
        raise no_validation_rows(
            "the pool was trained on these, and out-of-bag rows say nothing about "
            "leaves that are refitted together"
        )


def _parent_answers(pool: Pool, validation: ValidationSet) -> Answers | None:
    """Ask the parent itself, if it would not score as the vote of its members does."""
    if pool.parent is None:
        return None
    core = pool.parent.core
    # AdaBoost predicts the winner of its vote, but rescales the shares.
    is_rescaled = isinstance(core, AdaBoostClassifier) and _reads_shares(validation)
    if not (_is_stack(core) or is_rescaled):
        return None
    model = [*pool.parent.layers, core][0]
    return Answers.of_model(model, validation.data.X, pool.classes)


def _is_stack(model: Model) -> bool:
    return hasattr(model, "final_estimator")


def _reads_shares(validation: ValidationSet) -> bool:
    scorers = [recognise(t.scoring) for t in validation.tolerances.each if t.scoring]
    return not all(known and not known.reads_shares for known in scorers)
