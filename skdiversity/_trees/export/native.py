"""The exports to other libraries' own files, and the sizes of those files."""

from abc import ABC, abstractmethod
from importlib import import_module
from typing import TYPE_CHECKING

from ..._core.utils.typing import Model
from ..small_model import SmallModel
from . import lightgbm, onnx, xgboost
from .check import no_export

if TYPE_CHECKING:
    from lightgbm import Booster as LightGBMBooster
    from onnx import ModelProto
    from xgboost import Booster as XGBoostBooster

_WRITERS = {"lightgbm": lightgbm, "onnx": onnx, "xgboost": xgboost}
"""Each has `prepare`, `write`, `check` and `size`, and is named like its library."""
FORMATS = tuple(_WRITERS)


class NativeExports(ABC):
    """Gives an estimator the exports of its small model."""

    @abstractmethod
    def _small_model(self) -> SmallModel:
        """Return the fitted model, or raise an error that says why there is none."""

    def to_lightgbm(self, *, probabilities_only: bool = False) -> "LightGBMBooster":
        """Return the trees as a LightGBM booster, checked against this model.

        Its ``predict`` gives the numbers or the probabilities, and for two classes
        only that of the second. It reads categories by label from pandas columns of
        the type "category". What LightGBM forbids in a column's name becomes "_".

        Parameters
        ----------
        probabilities_only : bool, default=False
            A booster holds no decision threshold, so a model that has one is refused.
            Pass True if you will apply the threshold to its probabilities yourself.

        Returns
        -------
        lightgbm.Booster
            ``save_model`` writes a file that loads without skdiversity.

        Raises
        ------
        ValueError
            If the format cannot hold this model. The message says why.
        """
        model = _for_booster(self._small_model(), "LightGBM", probabilities_only)
        return _checked(lightgbm.prepare(model), "lightgbm")

    def to_xgboost(
        self, *, sparse: bool | None = None, probabilities_only: bool = False
    ) -> "XGBoostBooster":
        """Return the trees as an XGBoost booster, checked against this model.

        Its ``predict`` gives the numbers or the probabilities, and for two classes
        only that of the second. It reads categories by label from categorical columns,
        and refuses unseen ones.

        Parameters
        ----------
        sparse : bool, default=None
            Whether the booster will get sparse rows; by default, whether ``fit`` did.
            XGBoost takes their absent entries for missing, so such a booster reads
            every missing value as zero.
        probabilities_only : bool, default=False
            A booster holds no decision threshold, so a model that has one is refused.
            Pass True if you will apply the threshold to its probabilities yourself.

        Returns
        -------
        xgboost.Booster
            ``save_model`` writes a file that loads without skdiversity, also into an
            ``XGBClassifier`` or ``XGBRegressor``.

        Raises
        ------
        ValueError
            If the format cannot hold this model. The message says why.
        """
        model = _for_booster(self._small_model(), "XGBoost", probabilities_only)
        model = xgboost.for_sparse_rows(xgboost.prepare(model), sparse)
        return _checked(model, "xgboost")

    def to_onnx(self) -> "ModelProto":
        """Return the trees as an ONNX model, checked with onnxruntime.

        The input "X" is a float32 matrix of the numeric columns, in their order, and
        the metadata "columns" lists their names as JSON. Each column of text, or of a
        categorical type, is a further input of shape (n_samples, 1), named after the
        column: int64 if its labels are integers, and otherwise text. An unseen label
        counts as missing.

        A classifier has the outputs "label" and "probabilities". A regressor has
        "prediction", of shape (n_samples, 1).

        X is float64 if the model tells apart values that float32 merges. The outputs
        are float64 then, and also for a target that lies too far from zero.

        Returns
        -------
        onnx.ModelProto
            ``onnx.save`` writes a file that onnxruntime 1.21 or later runs.

        Raises
        ------
        ValueError
            If the format cannot hold this model. The message says why.
        """
        return _checked(onnx.prepare(self._small_model()), "onnx")


def saved_size(model: SmallModel, format: str) -> int:
    """Return the bytes of a model's file in one of the `FORMATS`, without a check."""
    _require(format, format)
    writer = _WRITERS[format]
    return int(writer.size(writer.write(writer.prepare(model))))


def file_size(export: Model) -> int | None:
    """Return the bytes of a booster's or an ONNX model's file, and None for others."""
    kind = type(export)
    library = kind.__module__.partition(".")[0].removesuffix("_ml_pb2")
    is_native = library in FORMATS and kind.__name__ in ("Booster", "ModelProto")
    return int(_WRITERS[library].size(export)) if is_native else None


def _for_booster(
    model: SmallModel, library: str, probabilities_only: bool
) -> SmallModel:
    """Refuse the two ways of deciding that no booster holds."""
    if model.is_vote:
        raise no_export(
            library,
            "these trees take a vote, whereas a booster adds up scores. Use to_onnx() "
            "or to_sklearn(), or shrink them with max_nodes.",
        )
    if model.threshold not in (None, 0.5) and not probabilities_only:
        raise no_export(
            library,
            "a booster holds no decision threshold. Use to_onnx(), which does. Or pass "
            f"probabilities_only=True, and predict {model.classes.tolist()[1]!r} where "
            f"the booster's output is at least {model.threshold}.",
        )
    return model


def _checked(model: SmallModel, format: str) -> Model:
    _require(format, format)
    if format == "onnx":
        _require("onnxruntime", format)
    export = _WRITERS[format].write(model)
    _WRITERS[format].check(export, model)
    return export


def _require(library: str, extra: str) -> None:
    try:
        import_module(library)
    except ModuleNotFoundError as error:
        raise ImportError(
            f"This export needs {library}. Run pip install {library}, or install "
            f"skdiversity with its {extra!r} extra."
        ) from error
