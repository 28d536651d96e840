"""Tell which library a user's model is from, and what it is made of."""

import copy
from collections.abc import Iterator, Mapping

import numpy as np
from sklearn.frozen import FrozenEstimator
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import FunctionTransformer
from sklearn.utils import Tags, get_tags

from ..utils.typing import Data, Model, Params

_LIBRARIES = "sklearn", "imblearn", "xgboost", "lightgbm", "catboost"


def comes_from(model: Model, *packages: str) -> bool:
    """Tell whether a model's class, or one of its bases, is from some packages."""
    homes = (kind.__module__.partition(".")[0] for kind in type(model).__mro__)
    return any(home in packages for home in homes)


def is_stock(model: Model) -> bool:
    """Tell whether a model's very class is from a library whose ways are known."""
    return type(model).__module__.partition(".")[0] in _LIBRARIES


def is_onnx(model: Model) -> bool:
    """Tell whether a model is an ONNX model or an onnxruntime session."""
    return comes_from(model, "onnxruntime") or type(model).__name__ == "ModelProto"


def is_native(model: Model) -> bool:
    """Tell whether a model is a bare booster or an ONNX model, and no estimator."""
    if comes_from(model, "lightgbm", "xgboost"):
        return not hasattr(type(model), "fit")
    if comes_from(model, "catboost"):
        return type(model).__name__ == "CatBoost"
    return is_onnx(model)


def is_cv_booster(model: Model) -> bool:
    """Tell whether a model is from ``lightgbm.cv``. It claims to have any attribute."""
    return type(model).__name__ == "CVBooster"


def lightgbm_boosters(model: Model) -> list[Model]:
    """Return the boosters that a fitted LightGBM model predicts with."""
    return (
        model.boosters if is_cv_booster(model) else [getattr(model, "booster_", model)]
    )


def may_write(model: Model) -> bool:
    """Tell whether a model may change the rows that it gets."""
    return any(
        not is_stock(part)
        or isinstance(part, FunctionTransformer)
        or any(params_of(part).get(n) is False for n in ("copy", "copy_X", "copy_x"))
        for part in all_parts(model)
    )


def copy_rows(X: Data) -> Data:
    """Return a copy of any X. An Arrow table has no need of one."""
    if isinstance(X, np.ndarray):
        return X.copy(order="K")
    if hasattr(X, "clone"):
        return X.clone()
    if isinstance(X, list):
        return list(map(copy.copy, X))
    return X.copy() if hasattr(X, "copy") else X


def has_params(model: Model) -> bool:
    """Tell whether an object is an estimator with parameters."""
    is_instance = not (isinstance(model, type) or is_cv_booster(model))
    return is_instance and hasattr(model, "get_params")


def params_of(model: Model) -> Params:
    """Return a model's own parameters, or none if it is no estimator."""
    return dict(model.get_params(deep=False)) if has_params(model) else {}


def tags_of(model: Model) -> Tags | None:
    """Return what a model says about itself in scikit-learn's way, if it does."""
    if not hasattr(type(model), "__sklearn_tags__"):
        return None
    try:
        return get_tags(model)
    except AttributeError:  # It wraps a model that has none.
        return None


def all_parts(model: Model) -> Iterator[Model]:
    """Yield `parts_of` a model, and those of frozen models and of a search's best."""
    if not has_params(model):
        yield model
        return
    for part in parts_of(model):
        yield part
        if isinstance(part, FrozenEstimator):
            yield from all_parts(part.estimator)
        elif "best_estimator_" in getattr(part, "__dict__", ()):
            yield from all_parts(part.best_estimator_)
        elif isinstance(part, Pipeline):  # Its steps need not be estimators.
            steps = (s for _, s in part.steps if not isinstance(s, str | None))
            yield from (step for step in steps if not has_params(step))


def parts_of(model: Model) -> Iterator[Model]:
    """Yield a model, and the models and splitters in its parameters at any depth.

    A frozen model is yielded, but not entered.
    """
    if isinstance(model, Mapping | list | tuple):
        for item in model.values() if isinstance(model, Mapping) else model:
            yield from parts_of(item)
    elif has_params(model):
        yield model
        if not isinstance(model, FrozenEstimator):
            yield from parts_of(model.get_params(deep=False))
    elif hasattr(type(model), "get_n_splits"):
        yield model
