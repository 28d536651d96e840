"""Check, on a few rows, that members behave as pruning takes them to."""

import copy
import warnings
from contextlib import suppress
from dataclasses import replace

import numpy as np
from joblib import parallel_config

from ..._core.models.inputs import (
    FEW_ROWS,
    ColumnSelector,
    Inputs,
    Preprocessing,
    spread_rows,
)
from ..._core.models.member import DecisionRuleError, Member
from ..._core.models.parts import copy_rows
from ..._core.models.structure import FORESTS, LISTED, VOTING, Unwrapped
from ..._core.models.unpack import Pool
from ..._core.predictions.rules import HARD
from ..._core.predictions.tasks import as_label_array, encode
from ..._core.utils.checks import show
from ..._core.utils.typing import Array, Data, Model
from .ensemble import FittedEnsemble, whole_ensemble

_MANY_ROWS = 500
"""For code of the user's own, which may change only some of the answers."""
_ROWS_FOR_THRESHOLDS = 5000
_FEW_TREES = 8
_FEWEST_OF_A_CLASS = 10
_ROUNDING = 1e-5
_LIBRARIES = "sklearn", "imblearn"
_ANSWERING = "predict", "predict_proba", "decision_function", "transform"


def overrides_answers(model: Model) -> bool:
    """Tell whether a model answers by other code than its library's."""
    kinds = type(model).__mro__
    own = [k for k in kinds if k.__module__.partition(".")[0] not in _LIBRARIES]
    return any(name in vars(holder) for holder in [model, *own] for name in _ANSWERING)


def overriding_part(parent: Unwrapped) -> Model:
    """Return the outermost of a parent and its wrappers that overrides its answers."""
    return next(filter(overrides_answers, [*parent.layers, parent.core]), None)


def check_parent(pool: Pool, inputs: Inputs) -> None:
    """Refuse members whose vote is not their parent's answer on some of these rows."""
    if (parent := pool.parent) is None:
        return
    custom = overriding_part(parent)
    if not _is_comparable(pool, parent.core, custom):
        return
    if custom is None and isinstance(parent.core, FORESTS):
        pool, parent = _few_trees(pool, parent)
    sample = inputs.sample(FEW_ROWS if custom is None else _MANY_ROWS)
    try:
        # The real calls give any warnings, and so few rows need no workers.
        with warnings.catch_warnings(action="ignore"), parallel_config("sequential"):
            differs = _differing_rows(pool, parent, sample, custom)
    except _NoAnswer as error:
        if custom is None:  # A library's own ensemble adds nothing to its members.
            return
        raise ValueError(
            f"{type(custom).__name__} has its own code for predicting, which fails on "
            f"these rows ({error.__cause__!r}), so its members cannot be checked "
            "against it. Mend that, or pass the members in a list."
        ) from error.__cause__
    if differs.any():
        kind = type(parent.core if custom is None else custom).__name__
        reason = "does more" if custom is None else "has its own code that does more"
        raise ValueError(
            f"The members of the pool do not reproduce it on {differs.sum()} of "
            f"{len(differs)} rows tried: {kind} {reason} than average their answers, "
            "and pruning would lose that. Move any preprocessing into a Pipeline, "
            "apply any later step to the pruned model, or put the pool in a list, "
            "where it counts as one member. A step with copy=False also does this, by "
            "changing the rows of the next members."
        )


def _is_comparable(pool: Pool, core: Model, custom: Model) -> bool:
    """Tell whether the parent's answers should be those of these members."""
    if not pool.whole_weights.any() or (pool.failures and pool.failures.reasons):
        return False
    if isinstance(core, VOTING) and pool.votes_hard:
        are_codes = np.array_equal(core.classes_, np.arange(len(core.classes_)))
        if not are_codes and any(member.labels is None for member in pool.members):
            return False  # It mistakes the labels of frozen members for codes.
    if custom is not None or not isinstance(core, LISTED):
        return True
    # A stack's final estimator is left out on purpose. A vote adds up even the answers
    # that are no probabilities, where we mend them first.
    are_plain = all(member.adapter.answers_as_it_is for member in pool.members)
    return are_plain and isinstance(core, VOTING)


def _few_trees(pool: Pool, parent: Unwrapped) -> tuple[Pool, Unwrapped]:
    """Return a part of a forest, which treats all of its trees alike."""
    positions = spread_rows(len(pool.members), _FEW_TREES)
    forest = copy.copy(parent.core)
    forest.estimators_ = [forest.estimators_[at] for at in positions]
    return Pool([pool.members[at] for at in positions]), replace(parent, core=forest)


class _NoAnswer(Exception):
    """The parent itself fails."""


def _differing_rows(
    pool: Pool, parent: Unwrapped, sample: Inputs, custom: Model
) -> Array:
    core = model = parent.core
    X = sample.along(Preprocessing(tuple(parent.steps)))
    is_stack = isinstance(core, LISTED) and not isinstance(core, VOTING)
    vote = _as_stock_stack(pool, core, X) if is_stack else _vote(pool, sample)
    if custom is not None and custom is not core:  # A wrapper, so ask from outside.
        selectors = [step for step in parent.steps if isinstance(step, ColumnSelector)]
        model, X = parent.layers[0], sample.along(Preprocessing(tuple(selectors)))
    methods, differs = ["predict"], np.zeros(len(vote), bool)
    if hasattr(core, "predict_proba") and not pool.votes_hard:
        methods = ["predict_proba"] if custom is None else ["predict_proba", "predict"]
    for method in methods:
        answers = _ask(model, method, X)
        if method == "predict":
            wrong = _other_predictions(answers, vote, pool.classes)
        else:
            wrong = _other_proba(answers, vote[:, encode(core.classes_, pool.classes)])
        # A parent that answers at random does not even reproduce itself.
        if wrong.any() and _ask(model, method, X).tolist() == answers.tolist():
            differs |= wrong
    return differs


def _vote(pool: Pool, sample: Inputs) -> Array:
    """Add up the members' answers as their parent should, (rows, width)."""
    total, classes = np.zeros(()), np.arange(len(pool.classes))
    for member, weight in zip(pool.members, pool.whole_weights, strict=True):
        X = member.read(sample)
        if pool.default_rule.reads_labels:
            total = total + weight * (member.codes(X)[:, None] == classes)
        else:
            total = total + weight * member.outputs(X)
    return total / pool.whole_weights.sum()


def _as_stock_stack(pool: Pool, stack: Model, X: Data) -> Array:
    """Return what a stack would answer without the methods that override its own."""
    kind = next(base for base in type(stack).__mro__ if base in LISTED)
    stock: Model = object.__new__(kind)
    stock.__dict__ = {k: v for k, v in vars(stack).items() if k not in _ANSWERING}
    if hasattr(stock, "predict_proba"):
        return _ask(stock, "predict_proba", X) @ (
            stock.classes_[:, None] == pool.classes
        )
    answers = _ask(stock, "predict", X).reshape(-1, 1)
    return 1.0 * (answers == pool.classes) if pool.task.has_classes else answers


def _ask(model: Model, method: str, X: Data) -> Array:
    try:
        return as_label_array(getattr(model, method)(copy_rows(X)))
    except Exception as error:
        raise _NoAnswer from error


def _other_proba(proba: Array, vote: Array) -> Array:
    """Mark the rows on which a parent's probabilities are not the vote."""
    if proba.shape != vote.shape:
        return np.ones(len(vote), bool)
    # Members that round their probabilities were made to sum to 1.
    sums = proba.sum(axis=1, keepdims=True)
    rounded = min(np.abs(sums - 1).max(), 0.01)
    return ~(np.abs(proba / sums - vote).max(axis=1) <= _ROUNDING + 2 * rounded)


def _other_predictions(answers: Array, vote: Array, classes: Array) -> Array:
    """Mark the rows on which a parent's labels or numbers are not the vote's."""
    if answers.size != len(vote):
        return np.ones(len(vote), bool)
    if not len(classes):
        return ~(np.abs(answers.ravel() - vote[:, 0]) <= _ROUNDING * np.abs(vote).max())
    # The parent may break a tie in any way.
    codes = encode(answers.ravel(), classes)
    share = vote[np.arange(len(vote)), codes]
    return (codes < 0) | (share < vote.max(axis=1) - _ROUNDING)


def vote_threshold(
    pool: Pool, inputs: Inputs, ensemble: FittedEnsemble | None = None
) -> float | None:
    """Return the mean decision threshold of some listed members, or of all of them.

    None stands for the likeliest class. A hard vote counts the decisions themselves,
    and the members of an ensemble vote as they do in it.
    """
    ensemble = ensemble or whole_ensemble(pool, pool.default_rule)
    if pool.parent is not None or ensemble.rule == HARD:
        return None
    if ensemble.combiner is not None and ensemble.combiner.decision is not None:
        return None
    thresholds = member_thresholds(ensemble.members, inputs)
    if np.isnan(thresholds).all():
        return None
    thresholds = np.nan_to_num(thresholds, nan=0.5)
    # Measuring from one of them keeps a shared threshold exact.
    offsets = thresholds - thresholds[0]
    return float(thresholds[0] + np.average(offsets, weights=ensemble.weights))


def member_thresholds(members: list[Member], inputs: Inputs) -> Array:
    """Return each member's decision threshold, or NaN if it has none."""
    sample = inputs.sample(_ROWS_FOR_THRESHOLDS)
    try:
        with warnings.catch_warnings(action="ignore"):
            return np.array([m.threshold(m.read(sample)) for m in members], np.float64)
    except DecisionRuleError as error:
        raise ValueError(
            f"{error} Pass voting='hard' to honour the members' decisions, or "
            "voting='soft' to average their probabilities."
        ) from None


def check_labels(pool: Pool, inputs: Inputs) -> None:
    """Refuse a hard vote of a member whose ``predict`` answers in positions."""
    sample = inputs.sample(_MANY_ROWS)
    for member in pool.members:
        if member.votes_likeliest or not member.has_outputs:
            continue
        X, is_wrong = member.read(sample), False
        # A hard vote never needs its probabilities, so it may fail to give any.
        with warnings.catch_warnings(action="ignore"), suppress(Exception):
            is_own = member.adapter.may_overrule_proba
            is_wrong = is_own and member.answers_positions(X, member.outputs(X))
        if is_wrong:
            raise ValueError(
                f"The predict of member {member.name!r} answers positions in its "
                "classes_, and not labels. Mend it, or use voting='soft'."
            )


def check_not_positions(pool: Pool, y: Array, codes: Array) -> None:
    """Refuse listed members that seem to answer in positions, as a forest's trees do.

    `codes` holds their labels, (members, rows). Positions pass for labels only while
    `y` lacks a class. The rows of some class then mostly get one that `y` never has.
    """
    positions = np.arange(len(pool.classes))
    if pool.parent is not None or not np.array_equal(pool.classes, positions):
        return
    present, counts = np.unique(y, return_counts=True)
    if len(present) >= len(positions) or not len(positions):
        return
    some = codes[spread_rows(len(codes), _FEW_TREES)]
    for label in present[counts >= _FEWEST_OF_A_CLASS]:
        said = np.bincount(some[:, y == label].ravel(), minlength=len(positions))
        if said.argmax() not in present and said[int(label)] < said.max() / 2:
            raise ValueError(
                f"For the label {show([label])}, the members mostly answer "
                f"{said.argmax()}, which y never has. If they were taken out of an "
                "ensemble, they answer in positions in its classes_ and not in labels. "
                "Pass the ensemble itself, or make_pool(ensemble), or else rows of "
                "every class."
            )
