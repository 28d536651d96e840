"""The one table of criteria, which drives look-up, the shared tests and the docs."""

import inspect
from collections.abc import Callable
from types import MappingProxyType

from sklearn.metrics import get_scorer_names

from .. import metrics
from .._core.predictions.tasks import CLASSIFICATION, REGRESSION, Task
from .._core.utils.checks import check_option
from .._scoring.paired import scoring_name
from . import _accuracy, _diversity, _loss, _margin, _ordering, _ranking
from ._base import METRIC_ADVICE, Criterion, FunctionCriterion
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
        "uwa": _ordering.UWA,
        "boosting_order": _ordering.BoostingOrder,
        "kappa": _ranking.Kappa,
        "mdep": _ranking.MDEP,
        "orientation": _ranking.Orientation,
        "individual_accuracy": _ranking.IndividualAccuracy,
        "individual_contribution": _ranking.IndividualContribution,
        "random": _ranking.Random,
    }
)
REGRESSION_CRITERIA: MappingProxyType[str, type[Criterion]] = MappingProxyType(
    {
        "squared_error": _loss.SquaredError,
        "absolute_error": _loss.AbsoluteError,
        "fidelity": _loss.SquaredFidelity,
        "residual_correlation": _diversity.ResidualCorrelation,
        "individual_error": _ranking.IndividualError,
        "random": _ranking.Random,
    }
)
_TABLES = {CLASSIFICATION: CRITERIA, REGRESSION: REGRESSION_CRITERIA}
_BY_NAME = {**CRITERIA, **REGRESSION_CRITERIA, **CRITERIA}  # Listed first, and wins.
_REGRESSION_SCORERS = ("r2", "explained_variance", "_error", "_deviance")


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
    if _is_sklearn_loss(criterion):
        raise ValueError(
            f"criterion={name or criterion} is a metric, not a scorer, and as a plain "
            f"function this loss would be maximized. {METRIC_ADVICE}"
        )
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
        check_option("criterion", criterion, _BY_NAME, others)
        found = _BY_NAME[criterion]()
    found.check()
    return found


def tasks_of(criterion: CriterionLike) -> set[Task]:
    """Return the tasks that a criterion can serve, as far as can be told."""
    found = get_criterion(criterion)
    if found.reads is not None:
        return {REGRESSION if found.reads == "numbers" else CLASSIFICATION}
    if isinstance(found, Scorer) and isinstance(found.scoring, str):
        # Numeric labels can be scored as numbers, but numbers never as labels.
        return set(_TABLES) if scores_numbers(found) else {CLASSIFICATION}
    listed = {
        task
        for task, table in _TABLES.items()
        if isinstance(found, tuple(table.values()))
        or (isinstance(criterion, str) and criterion in table)
    }
    return listed or set(_TABLES)


def scores_numbers(criterion: CriterionLike) -> bool:
    """Tell whether a criterion is one of scikit-learn's regression scorers."""
    found = get_criterion(criterion)
    if not isinstance(found, Scorer):
        return False
    # A scorer object prints as make_scorer(mean_squared_error, ...).
    name = scoring_name(found.scoring).partition(",")[0]
    return any(part in name for part in _REGRESSION_SCORERS)


def criterion_for(task: Task, criterion: CriterionLike) -> Criterion:
    """Return the criterion for a task, and refuse one of the other kind."""
    table, found = _TABLES[task], get_criterion(criterion)
    if task not in (tasks := tasks_of(criterion)):
        raise ValueError(
            f"criterion={describe(found)!r} is for {tasks.pop().name}, but this is "
            f"{task.name}. Use one of {', '.join(map(repr, table))}, or a "
            f"{task.name} scorer."
        )
    return (
        table[criterion]()
        if isinstance(criterion, str) and criterion in table
        else found
    )


def describe(criterion: Criterion) -> str:
    """Return the name by which a user would refer to a criterion."""
    if isinstance(criterion, FunctionCriterion):
        function = criterion.function
        return getattr(function, "__name__", type(function).__name__)
    if isinstance(criterion, Scorer):
        return scoring_name(criterion.scoring)
    text = repr(criterion)
    listed = *CRITERIA.items(), *REGRESSION_CRITERIA.items()
    names = [name for name, kind in listed if text == f"{kind.__name__}()"]
    return names[0] if names else text


def _scorer_names() -> set[str]:
    return set(get_scorer_names()) - set(CRITERIA)


def _is_sklearn_loss(criterion: object) -> bool:
    function = getattr(criterion, "func", criterion)  # It may be a partial.
    if not inspect.isfunction(function):
        return False
    is_loss = any(
        part in function.__name__ for part in ("_loss", "_error", "_deviance")
    )
    return is_loss and function.__module__.startswith("sklearn.metrics")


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
