"""What a search maximizes. Each criterion owns its direction.

``CRITERIA`` and ``REGRESSION_CRITERIA`` map each name to its class. Pass an instance
to set its parameters.
"""

from .._core.predictions.matrix import PredictionMatrix
from ._accuracy import Accuracy, BalancedAccuracy, Fidelity, NetDiversity
from ._base import Criterion, FunctionCriterion
from ._diversity import (
    CoincidentFailure,
    Correlation,
    Difficulty,
    Disagreement,
    DoubleFault,
    Entropy,
    GeneralizedDiversity,
    InterraterAgreement,
    KohaviWolpert,
    QStatistic,
    ResidualCorrelation,
)
from ._loss import AbsoluteError, Brier, LogLoss, SquaredError, SquaredFidelity
from ._margin import MinMargin, SoftMargin
from ._objective import Objective
from ._ordering import DREP, UWA, BoostingOrder, Complementariness, MarginDistance
from ._ranking import (
    MDEP,
    IndividualAccuracy,
    IndividualContribution,
    IndividualError,
    Kappa,
    Orientation,
    Random,
)
from ._registry import CRITERIA, REGRESSION_CRITERIA, get_criterion
from ._scorer import Scorer

__all__ = [
    "CRITERIA",
    "DREP",
    "MDEP",
    "REGRESSION_CRITERIA",
    "UWA",
    "AbsoluteError",
    "Accuracy",
    "BalancedAccuracy",
    "BoostingOrder",
    "Brier",
    "CoincidentFailure",
    "Complementariness",
    "Correlation",
    "Criterion",
    "Difficulty",
    "Disagreement",
    "DoubleFault",
    "Entropy",
    "Fidelity",
    "FunctionCriterion",
    "GeneralizedDiversity",
    "IndividualAccuracy",
    "IndividualContribution",
    "IndividualError",
    "InterraterAgreement",
    "Kappa",
    "KohaviWolpert",
    "LogLoss",
    "MarginDistance",
    "MinMargin",
    "NetDiversity",
    "Objective",
    "Orientation",
    "PredictionMatrix",
    "QStatistic",
    "Random",
    "ResidualCorrelation",
    "Scorer",
    "SoftMargin",
    "SquaredError",
    "SquaredFidelity",
    "get_criterion",
]
