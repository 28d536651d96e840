"""Train a copy of a user's model: clone it, seed it, and pass it its metadata."""

import copy
import inspect
from collections.abc import Mapping

import numpy as np
from sklearn import config_context, get_config
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils.metadata_routing import (
    MetadataRouter,
    MethodMapping,
    get_routing_for_object,
    process_routing,
)

from ..predictions.tasks import clean_target, encode, encode_known, look_unrelated
from ..utils.checks import draw_seed
from ..utils.typing import Array, Data, Folds, Model, Params
from .inputs import count_rows, take_rows
from .parts import (
    comes_from,
    copy_rows,
    has_params,
    may_write,
    parts_of,
)
from .structure import Entries, entries_of, is_list


def unfitted_copy(model: Model) -> Model:
    """Clone a model, a list or a dict, also where ``clone`` refuses to.

    It refuses a model whose ``get_params`` returns copies, as CatBoost's does with
    ``cat_features`` or ``class_weights``.
    """
    if isinstance(model, Mapping):
        return {key: unfitted_copy(value) for key, value in model.items()}
    if type(model) in (list, tuple):
        return type(model)(map(unfitted_copy, model))
    try:
        return clone(model, safe=False)
    except RuntimeError:
        if not any(comes_from(part, "catboost") for part in parts_of(model)):
            raise  # A constructor that alters its arguments would alter them twice.
        return type(model)(**unfitted_copy(model.get_params(deep=False)))


def parameters_named(model: Model, name: str) -> Params:
    """Return a parameter wherever it occurs in a model, by its nested key."""
    params = model.get_params() if has_params(model) else {}
    return {
        key: params[key] for key in sorted(params) if key.rpartition("__")[2] == name
    }


class Seeder:
    """Gives a seed to each random part that has none, in models that are copies."""

    def __init__(self, seed: int) -> None:
        self._for_parameters = np.random.RandomState(seed)
        self._for_others = np.random.RandomState([seed, 1])
        self.was_needed = False

    def seed(self, model: Model) -> Model:
        """Seed a model in place, and return it."""
        for key, value in parameters_named(model, "random_state").items():
            seed = draw_seed(self._for_parameters)
            if value is None:
                model.set_params(**{key: seed})
                self.was_needed = True
        # No nested key leads to a splitter, into a grid, or to CatBoost's defaults.
        for part in filter(_lacks_seed, parts_of(model)):
            seed, self.was_needed = draw_seed(self._for_others), True
            if has_params(part):
                part.set_params(random_state=seed)
            else:
                part.random_state = seed
        return model


def seeded_splitter(cv: Folds, seed: int) -> Folds:
    """Return ``cv``, or a seeded copy if it is a splitter that shuffles unseeded."""
    return Seeder(seed).seed(copy.copy(cv)) if _lacks_seed(cv) else cv


def _lacks_seed(part: Model) -> bool:
    if not has_params(part):
        shuffles = bool(getattr(part, "shuffle", True))
        return shuffles and getattr(part, "random_state", 0) is None
    params = part.get_params(deep=False)
    if comes_from(part, "catboost"):
        return all(params.get(key) is None for key in ("random_state", "random_seed"))
    return params.get("random_state", 0) is None


Routed = dict[str, Params]
"""Keyword arguments of ``fit``, by the model's name; "pool" for a whole ensemble."""


def routing_is_on() -> bool:
    """Tell whether scikit-learn's metadata routing is enabled."""
    return bool(get_config()["enable_metadata_routing"])


def named_models(pool: Model) -> Entries:
    """Return the models whose ``fit`` is called."""
    return entries_of(pool) if is_list(pool) else [("pool", pool)]


def make_router(owner: Model, pool: Model, cv: Folds) -> MetadataRouter:
    """Describe which metadata the estimator, its pool and its splitter take."""
    router = MetadataRouter(owner=type(owner).__name__).add_self_request(owner)
    to_fit = MethodMapping().add(caller="fit", callee="fit")
    for name, model in named_models(pool):
        if _requests(model) is not None:
            router.add(method_mapping=to_fit, **{f"model_{name}": model})
    to_split = MethodMapping().add(caller="fit", callee="split")
    return router.add(method_mapping=to_split, splitter=cv)


def route(owner: Model, pool: Model, params: Params) -> tuple[Routed, Array | None]:
    """Split the extra arguments of ``fit`` into the models' own, and ``groups``."""
    names = [name for name, _ in named_models(pool)]
    if routing_is_on() and params:
        routed = process_routing(owner, "fit", **params)
        for_models = {
            n: dict(routed.get(f"model_{n}", {}).get("fit", {})) for n in names
        }
        return for_models, routed["splitter"]["split"].get("groups")
    others = {key: value for key, value in params.items() if key != "groups"}
    return dict.fromkeys(names, others), params.get("groups")


def weight_keyword(name: str, model: Model) -> str | None:
    """Return the keyword by which a model's ``fit`` takes row weights.

    None means that the user asked, by metadata routing, for it not to get them.
    """
    requests = _requests(model) if routing_is_on() else None
    if isinstance(requests, MetadataRouter):
        return "sample_weight"
    wish = None if requests is None else requests.fit.requests.get("sample_weight")
    if wish not in (None, True, "sample_weight"):
        return None
    if isinstance(model, Pipeline):
        step, last = model.steps[-1]
        return f"{step}__{weight_keyword(name, last)}"
    if hasattr(model, "refit") and hasattr(model, "estimator"):
        return weight_keyword(name, model.estimator)
    parameters = inspect.signature(model.fit).parameters.values()
    if any(p.name == "sample_weight" or p.kind is p.VAR_KEYWORD for p in parameters):
        return "sample_weight"
    raise ValueError(
        f"Member {name!r} ({type(model).__name__}) cannot be trained with "
        "sample_weight or class_weight. Remove it, or fit the pool yourself: then the "
        "weights apply to selection alone."
    )


def params_for_rows(params: Params, rows: Array | None, n_rows: int) -> Params:
    """Cut the arguments of ``fit`` that hold one value per row to some rows."""

    def is_per_row(key: str, value: Data) -> bool:
        has_rows = isinstance(value, list) or len(getattr(value, "shape", ())) > 0
        # Validation rows stay whole, even if there are just as many of them.
        return has_rows and count_rows(value) == n_rows and not key.endswith("_val")

    return {
        key: take_rows(value, rows) if is_per_row(key, value) else value
        for key, value in params.items()
    }


def routed_for_rows(routed: Routed, rows: Array | None, n_rows: int) -> Routed:
    """Do the same for the arguments of each model."""
    return {name: params_for_rows(p, rows, n_rows) for name, p in routed.items()}


def encode_eval_sets(params: Params, labels: Array) -> Params:
    """Put XGBoost's validation labels in the codes that it is trained on."""
    params = dict(params)
    for key in [key for key in params if key.rpartition("__")[2] == "eval_set"]:
        weight_key = key.removesuffix("eval_set") + "sample_weight_eval_set"
        sets, weights = list(params[key] or []), list(params.get(weight_key) or [])
        for at, (X, y) in enumerate(sets):
            given = clean_target(y, "eval_set")
            if look_unrelated(np.unique(given), labels):
                encode_known(given, labels, "eval_set", "y")  # Raises.
            codes = encode(given, labels)
            # A fold may lack a rare class, on whose rows the model cannot be scored.
            rows = None if codes.min() >= 0 else np.flatnonzero(codes >= 0)
            sets[at] = take_rows(X, rows), take_rows(codes, rows)
            if weights:
                weights[at] = take_rows(weights[at], rows)
        params |= {k: v for k, v in [(key, sets), (weight_key, weights)] if v}
    return params


def fit_model(model: Model, X: Data, y: Array, params: Params) -> None:
    """Fit a model. One that does not support routing gets its arguments directly."""
    routes = routing_is_on() and _requests(model) is not None
    with config_context(enable_metadata_routing=routes):
        model.fit(copy_rows(X) if may_write(model) else X, y, **params)


def _requests(model: Model) -> Model:
    if not hasattr(model, "get_metadata_routing"):
        return None
    try:
        return get_routing_for_object(model)
    except NotImplementedError:  # AdaBoost has no routing.
        return None
