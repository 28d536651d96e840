"""The one table of criteria, which drives look-up, the shared tests and the docs."""

import inspect
from collections.abc import Callable
from types import MappingProxyType

from sklearn.metrics import get_scorer_names

from .. import metrics
from .._utils.checks import check_option
from . import _accuracy, _diversity, _loss, _margin, _ordering, _ranking
from ._base import Criterion, FunctionCriterion
from ._scorer import Scorer

CriterionLike = str | Criterion | Callable[..., float]

CRITERIA: MappingProxyType[str, type[Criterion]] = MappingProxyType(
    {
        "brier": _loss.Brier,
        "log_loss": _loss.LogLoss,
        "accuracy": _accuracy.Accuracy,
        "balanced_accuracy": _accuracy.BalancedAccuracy,
        "fidelity": _accuracy.Fidelity,
        "min_margin": _margin.MinMargin,
        "soft_margin": _margin.SoftMargin,
        "disagreement": _diversity.Disagreement,
        "double_fault": _diversity.DoubleFault,
        "kohavi_wolpert": _diversity.KohaviWolpert,
        "interrater_agreement": _diversity.InterraterAgreement,
        "generalized_diversity": _diversity.GeneralizedDiversity,
        "difficulty": _diversity.Difficulty,
        "entropy": _diversity.Entropy,
        "coincident_failure": _diversity.CoincidentFailure,
        "q_statistic": _diversity.QStatistic,
        "correlation": _diversity.Correlation,
        "net_diversity": _accuracy.NetDiversity,
        "complementariness": _ordering.Complementariness,
        "margin_distance": _ordering.MarginDistance,
        "drep": _ordering.DREP,
        "orientation": _ranking.Orientation,
        "individual_accuracy": _ranking.IndividualAccuracy,
        "individual_contribution": _ranking.IndividualContribution,
        "random": _ranking.Random,
    }
)


def get_criterion(criterion: CriterionLike) -> Criterion:
    """Turn anything that ``criterion`` accepts into a checked criterion object.

    Parameters
    ----------
    criterion : str, Criterion, scorer or callable
        A function of :mod:`skdiversity.metrics` stands for the criterion of its name,
        so that it is optimized in the right direction.

    Returns
    -------
    Criterion
        The object that a search maximizes.

    Examples
    --------
    >>> from skdiversity.criteria import get_criterion
    >>> get_criterion("double_fault"), get_criterion("roc_auc")
    (DoubleFault(), Scorer(scoring='roc_auc'))
    """
    name = getattr(criterion, "__name__", "")
    if name in CRITERIA and getattr(metrics, name, None) is criterion:
        criterion = name
    if isinstance(criterion, type) and issubclass(criterion, Criterion):
        raise TypeError(f"criterion is the class {name}. Pass an instance: {name}().")
    if isinstance(criterion, Criterion):
        found = criterion
    elif callable(criterion):
        found = (
            Scorer(criterion) if _is_scorer(criterion) else FunctionCriterion(criterion)
        )
    elif isinstance(criterion, str) and criterion in _scorer_names():
        found = _loss.LogLoss() if criterion == "neg_log_loss" else Scorer(criterion)
    else:
        others = "; a scikit-learn scorer or its name; a Criterion; or a function"
        check_option("criterion", criterion, CRITERIA, others)
        found = CRITERIA[criterion]()
    found.check()
    return found


def describe(criterion: Criterion) -> str:
    """Return the name by which a user would refer to a criterion."""
    if isinstance(criterion, FunctionCriterion):
        function = criterion.function
        return getattr(function, "__name__", type(function).__name__)
    if isinstance(criterion, Scorer):
        return str(criterion.scoring)
    text = repr(criterion)
    names = [name for name, kind in CRITERIA.items() if text == f"{kind.__name__}()"]
    return names[0] if names else text


def _scorer_names() -> set[str]:
    return set(get_scorer_names()) - set(CRITERIA)


def _is_scorer(function: Callable[..., float]) -> bool:
    """Tell ``scorer(estimator, X, y)`` from ``function(y_true, predictions)``."""
    parameters = list(inspect.signature(function).parameters.values())
    required = [
        parameter.name
        for parameter in parameters
        if parameter.kind is parameter.POSITIONAL_OR_KEYWORD
        and parameter.default is parameter.empty
        and parameter.name not in ("weights", "sample_weight")
    ]
    return len(required) == 3 or required[:1] == ["estimator"]
