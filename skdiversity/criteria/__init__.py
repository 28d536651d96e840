"""What a search maximizes. Each criterion owns its direction.

``CRITERIA`` maps every name to its class. Pass an instance to set its parameters.
"""

from .._predictions.matrix import PredictionMatrix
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
)
from ._loss import Brier, LogLoss
from ._margin import MinMargin, SoftMargin
from ._objective import Objective
from ._ordering import DREP, Complementariness, MarginDistance
from ._ranking import IndividualAccuracy, IndividualContribution, Orientation, Random
from ._registry import CRITERIA, get_criterion
from ._scorer import Scorer

__all__ = [
    "CRITERIA",
    "DREP",
    "Accuracy",
    "BalancedAccuracy",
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
    "InterraterAgreement",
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
    "Scorer",
    "SoftMargin",
    "get_criterion",
]
