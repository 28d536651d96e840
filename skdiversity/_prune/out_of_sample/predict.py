"""Predictions of a fitted or unfitted pool, on rows that its members did not see."""

import pickle
from collections.abc import Sized
from dataclasses import replace

import numpy as np
from sklearn.utils.validation import check_memory

from ..._core.models.inputs import Dataset, Inputs, take_rows
from ..._core.models.out_of_bag import Bags
from ..._core.models.structure import GROWN, is_kept
from ..._core.models.training import (
    Routed,
    named_models,
    parameters_named,
    unfitted_copy,
)
from ..._core.models.unpack import Failures, Pool, unpack
from ..._core.predictions.gram import check_pairwise_size
from ..._core.predictions.rules import HARD, SOFT
from ..._core.utils.checks import HeldWarnings, holding_warnings, show, warn
from ..._core.utils.fingerprint import fingerprint
from ..._core.utils.parallel import is_lost_work
from ..._core.utils.typing import Data, Model, Params
from ..._validation.leaks.evidence import (
    evidence_in_predictions,
    frozen_step_evidence,
    training_evidence,
)
from ..._validation.splits import counted_rows, warn_if_starved
from ...exceptions import LeakageWarning
from ..pool.agreement import check_labels, check_not_positions, check_parent
from .bag_checks import bag_flaw, row_mismatch, why_no_bags
from .predicted import PoolPredictions, predict_all_rows
from .train import (
    OutOfSampleSettings,
    SeededPool,
    Trainer,
    copies_of,
    is_frozen,
    is_plain_forest,
)

_OVERRIDES = (
    "cv='train' accepts the bias, and cv='fresh' declares that it never saw these rows."
)


def predict_out_of_sample(
    pool: Model,
    data: Dataset,
    settings: OutOfSampleSettings,
    routed: Routed | None = None,
) -> PoolPredictions:
    """Ask every member about rows that it did not see, training the pool if need be.

    `routed` holds the extra arguments of each model's ``fit``.
    """
    if is_kept(pool, settings.prefit):
        predicted = _from_fitted(pool, data, settings, routed or {})
    else:
        predicted = _from_unfitted(pool, data, settings, routed or {})
    if settings.rule(predicted.pool).reads_labels:
        check_labels(predicted.pool, data.inputs)
    return predicted


def _from_unfitted(
    pool: Model, data: Dataset, settings: OutOfSampleSettings, routed: Routed
) -> PoolPredictions:
    if not data.has_labels:
        raise ValueError(
            "Training the pool requires y to be passed, but the target y is None."
        )
    template = SeededPool(pool, settings.seed, data.task, settings.keep_frozen)
    trainer = Trainer(template, data, settings, routed)
    check_pairwise_size(template.size or 1, "The diversity report")
    if (plan := settings.plan) is not None:
        plan.check_outline(template.size, _least_rows(trainer), trainer.classes)
        # A parameter search may still change how the pool votes.
        if template.inner is None or not template.inner.searched:
            plan.rule(template.lacks_proba, template.votes_hard)
    if not (settings.cv_name in ("train", "fresh") or settings.keep_frozen):
        _refuse_frozen_parts(template, data)
    predicted = _predict_with_memory(trainer)
    if predicted.source == "holdout":
        warn_if_starved(trainer.splits[0][0], data)
    return predicted


def _train_and_predict(trainer: Trainer) -> PoolPredictions:
    """Predict out of bag if that is sound, and else on held-out rows or folds."""
    data, settings, cv = trainer.data, trainer.settings, trainer.settings.cv_name
    if cv == "train":
        return replace(predict_all_rows(trainer.fit(), data, settings), source="train")
    flaw = why_no_bags(trainer.template.inner, data)
    if cv is not None and flaw is None:
        bags = Bags(trainer.fit(), len(data.y))
        flaw = bag_flaw(bags, data) or row_mismatch(bags, data)
        if flaw is None:
            predicted = predict_all_rows(bags.pool, data, settings)
            return replace(predicted, source="oob", mask=~bags.in_bag)
    if cv == "oob":
        raise ValueError(
            f"cv='oob' finds no out-of-bag rows for this pool: {flaw}. Use "
            "cv='auto', which holds rows out instead."
        )
    predicted = _predict_test_rows(trainer)
    if trainer.fitted is not None:  # The user's own members will be kept.
        return predicted
    if not trainer.has_folds:
        return replace(predicted, source="holdout")
    # A member that is to be skipped must fail before it can be chosen.
    if not settings.plan or settings.plan.needs_whole_pool or trainer.failures:
        return predicted.with_pool(trainer.fit())
    return replace(predicted, refit=trainer)


def _least_rows(trainer: Trainer) -> int:
    """Return a lower bound on the number of rows that selection will get."""
    template, data, cv = trainer.template, trainer.data, trainer.settings.cv_name
    counts = counted_rows(data)
    if cv == "train":
        return int(counts.sum())
    draws_evenly = is_plain_forest(template.pool) and data.sample_weight is None
    if cv == "oob" or (cv and draws_evenly and not why_no_bags(template.inner, data)):
        # A bootstrap sample holds under two thirds of the rows.
        return int(counts.sum() * (1 - 0.7 ** (template.size or 1)))
    return sum(int(counts[test].sum()) for _, test in trainer.splits)


def _predict_test_rows(trainer: Trainer) -> PoolPredictions:
    data, predicted, start = trainer.data, None, 0
    rows = np.concatenate([test for _, test in trainer.splits])
    for train, test in trainer.splits:
        pool = trainer.fit(train)
        if predicted is None:
            predicted = PoolPredictions.empty(pool, data, trainer.settings, rows)
        inputs, stop = Inputs(take_rows(data.X, test)), start + len(test)
        predicted = predicted.with_pool(pool).filled(inputs, slice(start, stop))
        start = stop
    assert predicted is not None
    return replace(predicted, source="out_of_fold")


def _refuse_frozen_parts(template: SeededPool, data: Dataset) -> None:
    if evidence := training_evidence(template.pool, data):
        raise LeakageWarning(
            "The pool holds a frozen model that was trained on these rows "
            f"({evidence}). It is never retrained, so no split of them can judge it. "
            f"Pass rows that it never saw, or unfreeze it. {_OVERRIDES}"
        )


def _from_fitted(
    given: Model, data: Dataset, settings: OutOfSampleSettings, routed: Routed
) -> PoolPredictions:
    """Take the rows as they are if they are fresh, and else look for a way around."""
    predicted, cv = _ask_fitted(given, data, settings), settings.cv_name
    if cv is None:
        option = "cv=[...]" if isinstance(settings.cv, Sized) else f"cv={settings.cv!r}"
        if obstacle := _why_no_copies(given, predicted.pool, data):
            raise ValueError(
                f"{option} asks for copies of the fitted pool. {obstacle}. "
                "Use cv='auto', or train it afresh with prefit=False."
            )
        return _from_copies(given, predicted, routed, f"as {option} implies")
    if data.has_labels and cv == "train":
        predicted = replace(predicted, source="train")
    elif data.has_labels and cv != "fresh":
        found = _unseen_part(predicted)
        if isinstance(found, str):
            return _from_copies(given, predicted, routed, found)
        predicted = found
    if unused := sorted({key for params in routed.values() for key in params}):
        raise TypeError(
            f"fit got {unused}, but a fitted pool is not trained with them."
        )
    return predicted


def _ask_fitted(
    given: Model, data: Dataset, settings: OutOfSampleSettings
) -> PoolPredictions:
    pool = unpack(given, data.y if data.has_labels else None, data.task, data.X)
    check_pairwise_size(len(pool.members), "The diversity report")
    if (plan := settings.plan) is not None:
        n_rows = int(counted_rows(data).sum())
        plan.check_outline(len(pool.members), n_rows, pool.classes)
        plan.rule(pool.lacks_proba, pool.votes_hard)
    if data.has_labels:
        data.task.encode(data.y, pool.classes, "y", "the pool")
    else:
        data = replace(data, y=data.task.decode(data.y, pool.classes))
    # The members of a forest are alike, so one that fails is never at fault alone.
    if settings.on_error == "skip" and not _is_grown(pool):
        failures = Failures([member.name for member in pool.members])
        failures.screen(pool.members, data.inputs)
        pool = replace(pool.without(failures.reasons), failures=failures)
    predicted = predict_all_rows(pool, data, settings)
    check_parent(predicted.pool, data.inputs)
    if data.has_labels:
        check_not_positions(predicted.pool, data.y, predicted.answers.labels)
    return predicted


def _is_grown(pool: Pool) -> bool:
    return pool.parent is not None and isinstance(pool.parent.core, GROWN)


def _unseen_part(predicted: PoolPredictions) -> PoolPredictions | str:
    """Return all of the predictions, those out of bag, or why neither will do."""
    pool, data, settings = predicted.pool, predicted.data, predicted.settings
    unweighted = replace(predicted, data=replace(data, sample_weight=None))
    votes = unweighted.matrix(HARD if predicted.answers.proba is None else SOFT)
    bags = Bags(pool, len(data.y))
    if bags.fit_rows(data.inputs, data.sample_weight, votes):
        predicted = replace(predicted, source="oob")
    elif settings.cv == "oob":
        raise ValueError(
            "cv='oob' finds no out-of-bag rows for this pool: these are not "
            "recognisably its bagged training rows, in order. Use cv='auto'."
        )
    else:
        evidence = evidence_in_predictions(bags, data.inputs, votes, data.sample_weight)
        if evidence is None:
            return predicted
        if (inferred := bags.inferred_from(votes, settings.seed)) is None:
            return evidence
        bags, predicted = inferred, replace(predicted, source="inferred_oob")
    flaw = bag_flaw(bags, data) or frozen_step_evidence(pool, data)
    return flaw or replace(predicted, mask=~bags.in_bag)


def _from_copies(
    given: Model, predicted: PoolPredictions, routed: Routed, evidence: str
) -> PoolPredictions:
    """Cross-validate copies of the members, to choose among the fitted originals."""
    pool, data, settings = predicted.pool, predicted.data, predicted.settings
    finding = f"The fitted pool was trained on these rows ({evidence})"
    if obstacle := _why_no_copies(given, pool, data):
        raise LeakageWarning(
            f"{finding}, so the member that overfits most would win. {obstacle}. Pass "
            "rows that the pool never saw, or train it afresh with prefit=False. "
            f"{_OVERRIDES}"
        )
    # As for fresh rows, class_weight applies to the selection alone.
    rows = replace(data, sample_weight=data.score_weight)
    template = copies_of(given, pool, settings.seed)
    _refuse_frozen_parts(template, rows)
    trainer = Trainer(template, rows, settings, routed, pool)
    if settings.cv_name is None:
        _ = trainer.splits  # A fault in the user's splits is not one of the members.
    try:
        copies = _predict_with_memory(trainer)
    except Exception as error:
        if is_lost_work(error):
            raise
        raise LeakageWarning(
            f"{finding}, so copies of its members were to be cross-validated. {error} "
            "Pass fit the arguments that their training needs, or rows that the pool "
            f"never saw. {_OVERRIDES}"
        ) from error
    pool = replace(pool, failures=copies.pool.failures)  # The cache holds its own.
    return replace(copies.with_pool(pool), data=data)


def _why_no_copies(given: Model, pool: Pool, data: Dataset) -> str | None:
    if not data.has_labels:
        return "No copy of it can be trained without y"
    if _is_grown(pool) or len(Bags(pool, len(data.y)).in_bag):
        return "A copy of this ensemble would have other members"
    models = named_models(given)
    if pool.parent is not None and not is_frozen(given):
        listed = dict(pool.parent.core.estimators)
        models = [(member.name, listed[member.name]) for member in pool.members]
    names = [n for n, m in models if is_frozen(m) or not hasattr(m, "get_params")]
    if not names:
        return None
    which = "it" if names == ["pool"] else f"the members {show(names)}"
    return f"No copy of {which} may be trained, as of any frozen or bare model"


def _predict_with_memory(trainer: Trainer) -> PoolPredictions:
    """Return `_train_and_predict`, or load what an identical call returned."""
    settings = trainer.settings
    cache = check_memory(settings.memory)
    if getattr(cache, "location", "") is None:
        return _train_and_predict(trainer)
    if trainer.template.was_seeded and not settings.is_seeded:
        problem = "it would replay its first draw. Set an integer random_state"
    elif (key := _key(trainer)) is None:
        problem = (
            "the pool, or a value that its code reads, cannot be pickled. Replace "
            "lambdas with named functions, and import from a module any class of "
            "yours that workers train"
        )
    else:
        pool, parts, held = cache.cache(_to_store, ignore=["trainer"])(key, trainer)
        for message, category in held:
            warn(message, category)
        return PoolPredictions(pickle.loads(pool), trainer.data, settings, **parts)
    warn(f"memory is not used: {problem}.")
    return _train_and_predict(trainer)


def _to_store(key: str, trainer: Trainer) -> tuple[bytes, Params, HeldWarnings]:
    trainer.settings = replace(trainer.settings, plan=None)  # Other plans will load it.
    with holding_warnings() as held:
        found = _train_and_predict(trainer)
    parts = {name: vars(found)[name] for name in ("answers", "rows", "source", "mask")}
    # joblib's own pickler is many times slower on the small objects of a forest.
    return pickle.dumps(found.pool), parts, held


def _key(trainer: Trainer) -> str | None:
    data, settings = trainer.data, trainer.settings
    splits = settings.cv_name or trainer.splits, trainer.has_folds, settings.split_seed
    rows = in_one_layout(data.X), data.y, data.sample_weight, data.groups
    pool = without_speed_settings(trainer.template.pool)
    training = pool, trainer.params, settings.on_error, data.task.name
    originals = None
    if (fitted := trainer.fitted) is not None:
        columns = [trainer.columns(member.name) for member in fitted.members]
        originals = fitted.classes, fitted.failures, columns
    return fingerprint(training, (rows, splits, originals))


def without_speed_settings(pool: Model) -> list[tuple[str, Model]]:
    """Copy a pool without the parameters that cannot change its results."""
    copies = []
    for name, model in named_models(pool):
        model = unfitted_copy(model)
        neutral = parameters_named(model, "n_jobs") | parameters_named(model, "verbose")
        if neutral:
            model.set_params(**dict.fromkeys(neutral))
        copies.append((name, model))
    return copies


def in_one_layout(X: Data) -> Data:
    """Make arrays with the same values hash alike."""
    return np.ascontiguousarray(X) if isinstance(X, np.ndarray) else X
