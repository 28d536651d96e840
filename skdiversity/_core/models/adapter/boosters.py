"""Ask models of LightGBM, XGBoost and CatBoost, bare or as estimators."""

import inspect
import json
from abc import ABC, abstractmethod
from collections.abc import Callable
from functools import cached_property

import numpy as np
from narwhals.dependencies import is_pandas_dataframe, is_polars_dataframe
from scipy import sparse
from scipy.special import expit, softmax

from ...frames import Frame, as_numbers
from ...predictions.tasks import CLASSIFICATION, REGRESSION, Task
from ...utils.checks import show
from ...utils.typing import Array, Data, Model, Params
from ..inputs import transformed
from ..parts import is_native, is_stock, lightgbm_boosters
from .base import ONE_VS_ALL, Adapter, ColumnSettings, has_signs, with_both_classes


class BoosterAdapter(Adapter, ABC):
    """An estimator is asked through its own methods, unless they give raw scores."""

    library: str

    def __init__(self, model: Model, labels: Array | None = None) -> None:
        super().__init__(model, labels)
        self.is_native = is_native(self.core)
        """Whether it is in its library's own format, and no estimator."""

    @property
    def name(self) -> str:
        return f"{self.library} booster" if self.is_native else super().name

    @property
    @abstractmethod
    def objective(self) -> str:
        """The library's name for what it was trained to do."""

    @property
    def gives_margins(self) -> bool:
        """Whether a classifier's `run` gives raw scores."""
        return False

    @property
    def knows_categories(self) -> bool:
        """Whether it holds the labels of its categories, and not only their codes."""
        return True

    @abstractmethod
    def _run_booster(self, X: Data) -> Array:
        """Return the booster's numbers, probabilities or margins."""

    @property
    def task(self) -> Task | None:
        if not self.is_native:
            return super().task
        if self.objective in ("cross_entropy", "reg:logistic", "custom"):
            return None  # These serve both.
        is_classifier = self.objective.startswith(("binary", "multi"))
        return CLASSIFICATION if is_classifier else REGRESSION

    @property
    def has_proba(self) -> bool:
        return self.task != REGRESSION if self.is_native else super().has_proba

    @property
    def counts_classes(self) -> bool:
        return self.is_native

    def prepare(self, X: Data) -> Data:
        if self._predict_is_raw:
            X = transformed(X, self.steps)
        elif self.steps or not is_stock(self.core):
            return super().prepare(X)
        if isinstance(X, np.ndarray):
            return X
        if sparse.issparse(X):
            return sparse.csr_matrix(X)
        if (frame := Frame.of(X)) is None:
            return np.asarray(X) if self.is_native else X
        if is_pandas_dataframe(X) and not self.is_native:
            return X
        return self._convert_frame(frame)

    def _convert_frame(self, frame: Frame) -> Data:
        """Give text and categories to pandas, from which all three read them."""
        texts = [column.name for column in frame if column.kind == "text"]
        if texts and not self.knows_categories:
            raise ValueError(
                f"X has text in the columns {show(texts)}, but the {self.name} was "
                "trained on numbers, or knows only the codes of its categories. Encode "
                "those columns as in training."
            )
        if texts or any(column.kind == "category" for column in frame):
            return _as_pandas(frame).astype(dict.fromkeys(texts, "category"))
        return as_numbers(frame) if self.is_native else frame.native

    def run(self, prepared: Data) -> object:
        if self._predict_is_raw:
            return self._run_booster(prepared)
        return super().run(prepared)

    def _predict_proba(self, X: Data) -> Array:
        if not self._predict_is_raw:
            return super()._predict_proba(X)
        scores = self._predict(X)
        if self.gives_margins:
            scores = scores.astype(np.float64)
            scores = expit(scores) if scores.ndim == 1 else softmax(scores, axis=1)
        return with_both_classes(scores)

    @cached_property
    def _is_one_vs_all(self) -> bool:
        return self.objective.partition(" ")[0] in ONE_VS_ALL

    @cached_property
    def _predict_is_raw(self) -> bool:
        if self.is_native:
            return True
        # A subclass with its own predict_proba has applied the link already.
        method = getattr(type(self.core), "predict_proba", None)
        library = getattr(method, "__module__", "").partition(".")[0]
        return library in ("lightgbm", "xgboost") and self.gives_margins


def _as_pandas(frame: Frame) -> Data:
    native = frame.native
    return native if is_pandas_dataframe(native) else native.to_pandas()


class LightGBMAdapter(BoosterAdapter):
    """The fold models of ``lightgbm.cv`` answer with their mean."""

    library = "LightGBM"

    @property
    def objective(self) -> str:
        return str(self._description.get("objective", "custom"))

    @property
    def gives_margins(self) -> bool:
        return self.objective == "custom"

    @property
    def knows_categories(self) -> bool:
        return bool(self._boosters[0].pandas_categorical)

    @property
    def n_classes(self) -> int:
        return max(2, int(self._description["num_class"]))

    @cached_property
    def _boosters(self) -> list[Model]:
        return lightgbm_boosters(self.core)

    @cached_property
    def _description(self) -> Params:
        return dict(self._boosters[0].dump_model(num_iteration=1))

    @cached_property
    def _has_unknown_link(self) -> bool:
        if not (self.gives_margins and self._predict_is_raw):
            return False
        return self.is_native or not _is_log_loss(self.core.objective, self.n_classes)

    def _predict_proba(self, X: Data) -> Array:
        if self._has_unknown_link:
            raise ValueError(
                "It gives the raw scores of a custom objective, and only you know how "
                "they become probabilities. Wrap it in an object whose predict returns "
                "those, such as scipy.special.expit(booster.predict(X)) for logits."
            )
        return super()._predict_proba(X)

    def _run_booster(self, X: Data) -> Array:
        first, *others = (booster.predict(X) for booster in self._boosters)
        return np.mean([first, *others], axis=0) if others else first

    def _own_column_settings(self) -> ColumnSettings:
        described = self._description
        infos = described["feature_infos"]
        categorical = tuple(
            at
            for at, name in enumerate(described["feature_names"])
            if infos.get(name, {}).get("values")
        )
        missing = 0.0 if self._boosters[0].params.get("zero_as_missing") else None
        signs = described.get("monotone_constraints")
        return ColumnSettings(categorical, missing, has_signs(signs))


def _is_log_loss(objective: Callable[..., Data], n_classes: int) -> bool:
    """Tell whether a custom objective has the gradient of log loss, up to weights."""
    y = np.repeat(np.arange(n_classes), 3)
    scores: Array = np.random.default_rng(0).uniform(-2, 2, (len(y), n_classes))
    if n_classes == 2:
        scores, expected = scores[:, 0], expit(scores[:, 0]) - y
    else:
        expected = softmax(scores, axis=1) - np.eye(n_classes)[y]
    try:
        n_arguments = len(inspect.signature(objective).parameters)
        arguments = 1.0 * y, scores, np.ones(len(y)), None  # As LightGBM passes them.
        gradient = np.reshape(objective(*arguments[:n_arguments])[0], expected.shape)
    except Exception:  # It may work only on its training rows.
        return False
    weights = (gradient / expected).reshape(n_classes, -1)
    return bool(weights.min() > 0) and np.allclose(weights, weights[:, :1], 1e-3, 0)


class XGBoostAdapter(BoosterAdapter):
    """A bare booster predicts with all of its trees, as its own ``predict`` does."""

    library = "XGBoost"

    @property
    def objective(self) -> str:
        return str(self._learner["objective"]["name"])

    @property
    def gives_margins(self) -> bool:
        # The estimator mends softmax itself, where the booster answers positions.
        is_softmax = self.is_native and self.objective == "multi:softmax"
        return is_softmax or self.objective == "binary:logitraw"

    @property
    def n_classes(self) -> int:
        return max(2, int(self._learner["learner_model_param"]["num_class"]))

    @cached_property
    def knows_categories(self) -> bool:
        return not self._booster.get_categories().empty()

    @property
    def _booster(self) -> Model:
        return self.core if self.is_native else self.core.get_booster()

    @cached_property
    def _learner(self) -> Params:
        return dict(json.loads(self._booster.save_config())["learner"])

    def _run_booster(self, X: Data) -> Array:
        if not self.is_native:
            return self.core.predict(X, output_margin=True)
        width = int(self._learner["learner_model_param"]["num_feature"])
        if X.shape[1] != width:  # It would take the lacking columns for missing.
            raise ValueError(
                f"X has {X.shape[1]} features, but the booster is expecting {width}."
            )
        if self._learner["gradient_booster"]["name"] == "gblinear":
            from xgboost import DMatrix

            return self.core.predict(
                DMatrix(X), output_margin=self.gives_margins, validate_features=False
            )
        kind = "margin" if self.gives_margins else "value"
        return self.core.inplace_predict(X, predict_type=kind, validate_features=False)

    def _convert_frame(self, frame: Frame) -> Data:
        # It may have been trained on polars, of whose categories it reads only Enum.
        if is_polars_dataframe(frame.native):
            kinds = {str(kind.base_type()) for kind in frame.native.dtypes}
            if kinds.isdisjoint(["String", "Categorical"]):
                return frame.native
        return super()._convert_frame(frame)

    def _own_column_settings(self) -> ColumnSettings:
        kinds = self._booster.feature_types or ()
        categorical = tuple(at for at, kind in enumerate(kinds) if kind == "c")
        marker = getattr(self.core, "missing", None)
        missing = None if marker is None or np.isnan(marker) else float(marker)
        booster = self._learner["gradient_booster"]
        settings = booster.get("gbtree", booster).get("tree_train_param", {})
        signs = settings.get("monotone_constraints")
        return ColumnSettings(categorical, missing, has_signs(signs))


class CatBoostAdapter(BoosterAdapter):
    """The generic ``CatBoost`` has labels, but predicts raw scores by default."""

    library = "CatBoost"

    @cached_property
    def objective(self) -> str:
        return str(self.core.get_all_params().get("loss_function", ""))

    @property
    def task(self) -> Task | None:
        if not self.is_native:
            return super().task
        kinds = "Logloss", "CrossEntropy", "MultiClass", "Focal"
        is_classifier = self.objective.startswith(kinds) or len(self.core.classes_)
        return CLASSIFICATION if is_classifier else REGRESSION

    @property
    def counts_classes(self) -> bool:
        return self.has_proba and not len(self.core.classes_)

    @property
    def n_classes(self) -> int:
        return 2  # Only a model of soft targets lacks labels.

    @property
    def stated_threshold(self) -> float | None:
        ask = getattr(self.core, "get_probability_threshold", None)
        return None if ask is None or ask() == 0.5 else float(ask())

    @cached_property
    def _prediction_type(self) -> str:
        if self.has_proba:
            return "Probability"
        has_log_link = self.objective.startswith(("Poisson", "Tweedie"))
        return "Exponent" if has_log_link else "RawFormulaVal"

    def _run_booster(self, X: Data) -> Array:
        return self.core.predict(X, prediction_type=self._prediction_type)

    def _convert_frame(self, frame: Frame) -> Data:
        return _as_pandas(frame)

    def prepare(self, X: Data) -> Data:
        X = super().prepare(X)
        # CatBoost makes the array that it reads read-only.
        return X.view() if isinstance(X, np.ndarray) else X

    def _own_column_settings(self) -> ColumnSettings:
        signs = self.core.get_all_params().get("monotone_constraints")
        categorical = tuple(self.core.get_cat_feature_indices())
        return ColumnSettings(categorical, None, has_signs(signs))
