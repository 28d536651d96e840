"""Write a fitted model in other libraries' formats, one writer for each."""

from .forests import as_small_model, for_xgboost
from .native import FORMATS, NativeExports, file_size, saved_size
from .scikit_learn import small_to_sklearn

__all__ = [
    "FORMATS",
    "NativeExports",
    "as_small_model",
    "file_size",
    "for_xgboost",
    "saved_size",
    "small_to_sklearn",
]
