"""Ensemble pruning and diversity diagnostics for scikit-learn."""

from . import criteria, datasets, exceptions, metrics, plot, search
from ._classifier import DiversityPruningClassifier
from ._compare import compare_criteria
from ._comparison import Comparison
from ._cover import matrix_cover
from ._pool.make import make_pool
from ._pool.member import PoolMember
from ._selection import Selection, select_members
from ._version import __version__
from ._weights import LeastSquares, MaxMargin

__all__ = [
    "Comparison",
    "DiversityPruningClassifier",
    "LeastSquares",
    "MaxMargin",
    "PoolMember",
    "Selection",
    "__version__",
    "compare_criteria",
    "criteria",
    "datasets",
    "exceptions",
    "make_pool",
    "matrix_cover",
    "metrics",
    "plot",
    "search",
    "select_members",
]
