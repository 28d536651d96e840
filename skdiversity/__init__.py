"""Ensemble pruning and diversity diagnostics for scikit-learn."""

from . import (
    _released_paths,  # noqa: F401
    criteria,
    datasets,
    exceptions,
    metrics,
    plot,
    search,
)
from ._blend.blend import blend_predictions
from ._blend.result import Blend
from ._comparison.result import Comparison
from ._comparison.run import compare_criteria
from ._estimator.classifier import DiversityPruningClassifier
from ._estimator.regressor import DiversityPruningRegressor
from ._estimator.shrunk.estimators import ShrunkClassifier, ShrunkRegressor
from ._pool.members.make import make_pool
from ._pool.members.member import PoolMember, PoolRegressor
from ._report.report import pruning_report
from ._report.table import PruningReport
from ._selection.cover import matrix_cover
from ._selection.result import Selection
from ._selection.select import select_members
from ._selection.tolerance import Tolerance, ToleranceResult
from ._selection.weights import LeastSquares, MaxLikelihood, MaxMargin
from ._version import __version__

__all__ = [
    "Blend",
    "Comparison",
    "DiversityPruningClassifier",
    "DiversityPruningRegressor",
    "LeastSquares",
    "MaxLikelihood",
    "MaxMargin",
    "PoolMember",
    "PoolRegressor",
    "PruningReport",
    "Selection",
    "ShrunkClassifier",
    "ShrunkRegressor",
    "Tolerance",
    "ToleranceResult",
    "__version__",
    "blend_predictions",
    "compare_criteria",
    "criteria",
    "datasets",
    "exceptions",
    "make_pool",
    "matrix_cover",
    "metrics",
    "plot",
    "pruning_report",
    "search",
    "select_members",
]
