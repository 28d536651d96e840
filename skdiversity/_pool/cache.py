"""``memory=``: train a pool once for all the selections that use it."""

import pickle
import warnings
from dataclasses import replace
from typing import Any

import numpy as np
from sklearn.base import clone
from sklearn.utils.validation import check_memory

from .._utils.fingerprint import fingerprint
from .gather import PoolPredictions, PredictionSource, Rule
from .routing import named_models
from .train import parameters_named


def gather_with_memory(
    sourcing: PredictionSource,
    memory: Any,
    rule: Rule,
    refit_all: bool,
    is_seeded: bool,
) -> PoolPredictions:
    """Gather, or load what an identical call gathered."""
    memory = check_memory(memory)
    if getattr(memory, "location", "") is None:
        return sourcing.gather(rule, refit_all)
    key = None
    if sourcing.trainer.template.was_seeded and not is_seeded:
        problem = "it would replay its first draw. Set an integer random_state"
    else:
        key = _key(sourcing)
        problem = "the pool cannot be pickled. Replace lambdas with named functions"
    if key is None:
        warnings.warn(f"memory is not used: {problem}.", stacklevel=2)
        return sourcing.gather(rule, refit_all)
    gathered, pool = memory.cache(_gather, ignore=["sourcing"])(key, sourcing)
    return replace(gathered, pool=pickle.loads(pool))


def _gather(key: str, sourcing: PredictionSource) -> tuple[PoolPredictions, bytes]:
    gathered = sourcing.gather(rule=None, refit_all=True)
    # joblib's own pickler is many times slower on the small objects of a forest.
    return replace(gathered, pool=None), pickle.dumps(gathered.pool)  # type: ignore[arg-type]


def without_speed_settings(pool: Any) -> list[tuple[str, Any]]:
    """Copy a pool without the parameters that cannot change its results."""
    copies = []
    for name, model in named_models(pool):
        model = clone(model, safe=False)
        neutral = parameters_named(model, "n_jobs") | parameters_named(model, "verbose")
        copies.append(
            (name, model.set_params(**dict.fromkeys(neutral)) if neutral else model)
        )
    return copies


def in_one_layout(X: Any) -> Any:
    """Make arrays with the same values hash alike."""
    return np.ascontiguousarray(X) if isinstance(X, np.ndarray) else X


def _key(sourcing: PredictionSource) -> str | None:
    trainer = sourcing.trainer
    splitting = sourcing.splits or sourcing.cv, sourcing._has_folds, sourcing.seed
    data = in_one_layout(trainer.X), trainer.y, sourcing.groups, splitting
    return fingerprint(
        (without_speed_settings(trainer.template.pool), trainer.params), data
    )
