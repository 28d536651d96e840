"""Train a pool, or load it from ``memory``, and predict rows that it did not see."""

import pickle
from dataclasses import replace

import numpy as np
from sklearn.utils.validation import check_memory

from ..._core.models.inputs import Inputs, take_rows
from ..._core.models.out_of_bag import Bags
from ..._core.models.parts import parameters_named, unfitted_copy
from ..._core.models.routing import named_models
from ..._core.utils.checks import HeldWarnings, holding_warnings, warn
from ..._core.utils.fingerprint import fingerprint
from ..._core.utils.typing import Data, Model, Params
from ..._validation.splits import counted_rows
from .bag_checks import bag_flaw, row_mismatch, why_no_bags
from .predicted import PoolPredictions, predict_all_rows
from .train import Trainer, is_plain_forest


def train_and_predict(trainer: Trainer) -> PoolPredictions:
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


def least_rows(trainer: Trainer) -> int:
    """Return a lower bound on the number of rows that `train_and_predict` will give."""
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


def predict_with_memory(trainer: Trainer) -> PoolPredictions:
    """Return `train_and_predict`, or load what an identical call returned."""
    settings = trainer.settings
    cache = check_memory(settings.memory)
    if getattr(cache, "location", "") is None:
        return train_and_predict(trainer)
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
    return train_and_predict(trainer)


def _to_store(key: str, trainer: Trainer) -> tuple[bytes, Params, HeldWarnings]:
    trainer.settings = replace(trainer.settings, plan=None)  # Other plans will load it.
    with holding_warnings() as held:
        found = train_and_predict(trainer)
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
        copies.append(
            (name, model.set_params(**dict.fromkeys(neutral)) if neutral else model)
        )
    return copies


def in_one_layout(X: Data) -> Data:
    """Make arrays with the same values hash alike."""
    return np.ascontiguousarray(X) if isinstance(X, np.ndarray) else X
