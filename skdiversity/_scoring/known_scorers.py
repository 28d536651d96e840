"""Recognise the scikit-learn scorers that can be computed for many votes at once."""

import ast
import re
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from itertools import product
from typing import NamedTuple

import numpy as np
from sklearn import metrics

from .._core.utils.typing import Array, Params, Scoring
from .areas import (
    AreaMetric,
    one_against_one,
    one_against_rest,
    precision_area,
    roc_area,
)
from .confusion import ConfusionMetric

_AREAS = {"roc_auc_score": roc_area, "average_precision_score": precision_area}
_FRACTION = {"average", "pos_label", "zero_division"}
_OPTIONS: dict[str, set[str]] = {
    "accuracy_score": set(),
    "balanced_accuracy_score": set(),
    "matthews_corrcoef": set(),
    "cohen_kappa_score": {"weights"},
    "precision_score": _FRACTION,
    "recall_score": _FRACTION,
    "jaccard_score": _FRACTION,
    "f1_score": _FRACTION,
    "fbeta_score": {"beta", *_FRACTION},
    "roc_auc_score": {"average", "multi_class"},
    "average_precision_score": {"average", "pos_label"},
}
"""The functions that have a fast way, and the options that it heeds."""
_CHOICES = {
    "average": ("macro", "weighted", "binary", "micro"),
    "zero_division": ("warn", 0, 1),
    "weights": (None, "linear", "quadratic"),
    "multi_class": ("raise", "ovr", "ovo"),
}
_CALL = re.compile(
    r"make_scorer\((?P<function>\w+)(?P<is_loss>, greater_is_better=False)?"
    r", response_method=(?P<response>'\w+'|[(\[].*?[)\]])(?P<options>(, \w+=.*)?)\)"
)


class ScorerCall(NamedTuple):
    """What ``make_scorer`` was given. The function is one of :mod:`sklearn.metrics`."""

    function: str
    options: Params
    response: Sequence[str]
    is_loss: bool


@dataclass(frozen=True)
class KnownScorer:
    """A function of :mod:`sklearn.metrics`, by name, and the options given to it."""

    function: str
    options: Params

    @property
    def reads_shares(self) -> bool:
        """Whether it ranks the rows by their shares, and not just counts winners."""
        return self.function in _AREAS

    def bind(
        self, y: Array, classes: Array, row_weight: Array | None
    ) -> AreaMetric | ConfusionMetric | None:
        """Return the metric on encoded targets whose weights are positive.

        None leaves these targets to scikit-learn, which mostly means an error that
        it explains best.
        """
        present = np.flatnonzero(np.bincount(y)) if len(classes) else classes
        if len(present) < 2:
            return None
        if self.reads_shares:
            return self._area(y, classes, present, row_weight)
        weight = np.ones(len(y)) if row_weight is None else row_weight
        metric = ConfusionMetric(self.function, y.astype(np.intp), weight, len(classes))
        if "average" in _OPTIONS[self.function]:
            average = self.options.get("average", "binary")
            if average == "binary":
                average = self._positive(classes) if len(classes) == 2 else None
            if average is None:
                return None
            metric.average, metric.beta = average, self.options.get("beta", 1.0)
            metric.zero_division = float(self.options.get("zero_division") == 1)
        if (distance := self.options.get("weights")) is not None:
            if len(present) < len(classes):  # Distances would vary by vote.
                return None
            rank = np.argsort(np.argsort(classes))
            power = 1 if distance == "linear" else 2
            metric.costs = np.abs(rank[:, None] - rank) ** power
        return metric

    def _area(
        self, y: Array, classes: Array, present: Array, row_weight: Array | None
    ) -> AreaMetric | None:
        area, multi_class = _AREAS[self.function], self.options.get("multi_class")
        by_prevalence = self.options.get("average") == "weighted"
        if len(classes) == 2:
            code = (
                np.argsort(classes)[1] if area is roc_area else self._positive(classes)
            )
            if code is None:
                return None
            present = np.array([code])
        elif multi_class == "ovo" and row_weight is None:
            return AreaMetric(area, one_against_one(y, by_prevalence))
        elif area is roc_area and multi_class != "ovr":
            return None
        return AreaMetric(area, one_against_rest(y, present, row_weight, by_prevalence))

    def _positive(self, classes: Array) -> int | None:
        labels, positive = classes.tolist(), self.options.get("pos_label", 1)
        return labels.index(positive) if positive in labels else None


def as_printed(scoring: Scoring) -> str:
    """Return a scorer's ``repr``, which is the call that made it."""
    try:
        return repr(scoring)
    except AttributeError:  # scikit-learn 1.6 needs a name, which a partial lacks.
        return "make_scorer(a function without a name)"


def is_made_of_a_metric(scoring: Scoring) -> bool:
    """Tell whether a scorer is of ``make_scorer``'s kind, and so never reads X."""
    return type(metrics.get_scorer(scoring)) is type(metrics.get_scorer("f1"))


def scorer_call(scoring: Scoring) -> ScorerCall | None:
    """Return the call that made a scorer of one of scikit-learn's own metrics.

    A scorer's parts are not public, but it prints as that call. The call is repeated
    with scikit-learn's function, and must give the same parts.
    """
    if not is_made_of_a_metric(scoring):
        return None
    scorer = metrics.get_scorer(scoring)
    call = _CALL.fullmatch(as_printed(scorer))
    if call is None or not callable(getattr(metrics, call["function"], None)):
        return None
    name, is_loss = call["function"], bool(call["is_loss"])
    response = ast.literal_eval(call["response"])
    _, *words = re.split(r", (\w+)=", call["options"])
    for values in product(*map(_readings, words[1::2])):
        options = dict(zip(words[::2], values, strict=True))
        twin = metrics.make_scorer(
            getattr(metrics, name),
            response_method=response,
            greater_is_better=not is_loss,
            **options,
        )
        with suppress(ValueError):  # An array among the options has no truth value.
            if vars(twin).items() <= vars(scorer).items():
                return ScorerCall(name, options, response, is_loss)
    return None


def recognise(scoring: Scoring) -> KnownScorer | None:
    """Return what a scorer computes, if that is certain and there is a fast way."""
    call = scorer_call(scoring)
    if call is None or call.is_loss or call.function not in _OPTIONS:
        return None
    name, options = call.function, call.options
    is_fast = _reads(call.response, name) and _are_covered(options, name)
    return KnownScorer(name, options) if is_fast else None


def _readings(text: str) -> list[object]:
    """Return the values that print as `text`; a string prints without its quotes."""
    try:
        return [ast.literal_eval(re.sub(r"^np\.\w+", "", text)), text]
    except (ValueError, SyntaxError):
        return [text]


def _reads(response: Sequence[str], function: str) -> bool:
    """Tell whether a scorer takes from a vote what the function is meant for."""
    methods = [response] if isinstance(response, str) else response
    offered = [method for method in methods if method in ("predict", "predict_proba")]
    return offered[:1] == ["predict_proba" if function in _AREAS else "predict"]


def _are_covered(options: Params, function: str) -> bool:
    if not options.keys() <= _OPTIONS[function]:
        return False
    if function in _AREAS and options.get("average") in ("binary", "micro"):
        return False
    beta = options.get("beta")
    if function == "fbeta_score" and not (isinstance(beta, int | float) and beta > 0):
        return False
    return all(options[key] in _CHOICES[key] for key in options.keys() & _CHOICES)
