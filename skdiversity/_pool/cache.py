"""``memory=``: train a pool once for all the selections that use it."""

import pickle

import joblib
import numpy as np
from sklearn.utils.validation import check_memory

from .._selection.plan import Plan
from .._utils.checks import warn
from .._utils.fingerprint import fingerprint
from .._utils.typing import Data, Model
from .copies import parameters_named, unfitted_copy
from .gather import PoolPredictions, PredictionSource
from .routing import named_models


def gather_with_memory(
    source: PredictionSource,
    memory: str | joblib.Memory | None,
    plan: Plan,
    is_seeded: bool,
) -> PoolPredictions:
    """Gather, or load what an identical call gathered."""
    cache = check_memory(memory)
    if getattr(cache, "location", "") is None:
        return source.gather(plan)
    key = None
    if source.trainer.template.was_seeded and not is_seeded:
        problem = "it would replay its first draw. Set an integer random_state"
    else:
        key = _key(source)
        problem = "the pool cannot be pickled. Replace lambdas with named functions"
    if key is None:
        warn(f"memory is not used: {problem}.")
        return source.gather(plan)
    pool, parts = cache.cache(_gather, ignore=["source"])(key, source)
    return PoolPredictions(pickle.loads(pool), source.trainer.data, *parts)


def _gather(key: str, source: PredictionSource) -> tuple[bytes, tuple[object, ...]]:
    found = source.gather(plan=None)
    # joblib's own pickler is many times slower on the small objects of a forest.
    return pickle.dumps(found.pool), (
        found.source,
        found.answers,
        found.rows,
        found.mask,
    )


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


def in_one_layout(X: Data) -> Model:
    """Make arrays with the same values hash alike."""
    return np.ascontiguousarray(X) if isinstance(X, np.ndarray) else X


def _key(source: PredictionSource) -> str | None:
    trainer = source.trainer
    splitting = source.splits or source.cv, source.has_folds, source.seed
    data = in_one_layout(trainer.data.X), trainer.data.y, trainer.data.groups, splitting
    return fingerprint(
        (without_speed_settings(trainer.template.pool), trainer.params), data
    )
