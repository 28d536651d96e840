"""Ensemble pruning and diversity diagnostics for scikit-learn."""

from . import (
    _migrations,
    criteria,
    datasets,
    exceptions,
    metrics,
    plot,
    search,
)
from ._blend.blend import blend_predictions
from ._blend.result import Blend
from ._compare.result import Comparison
from ._compare.run import compare_criteria
from ._core.models.member import PoolMember, PoolRegressor
from ._prune.estimators import DiversityPruningClassifier, DiversityPruningRegressor
from ._prune.pool.early_exit import EarlyExit
from ._prune.pool.make import make_pool
from ._prune.selection.cover import matrix_cover
from ._prune.selection.result import Selection
from ._prune.selection.select import select_members
from ._prune.selection.weights import LeastSquares, MaxLikelihood, MaxMargin
from ._report.report import pruning_report
from ._report.table import PruningReport
from ._shrink.estimators import ShrunkClassifier, ShrunkRegressor
from ._validation.tolerance import Tolerance, ToleranceResult
from ._version import __version__

_migrations.register_moved_modules()

__all__ = [
    "Blend",
    "Comparison",
    "DiversityPruningClassifier",
    "DiversityPruningRegressor",
    "EarlyExit",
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
