"""The smooth loss that a blend fits in place of a scorer, and the step after it."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np
from sklearn import metrics

from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.rules import beats
from .._core.predictions.tasks import NO_CLASSES
from .._core.utils.typing import Array, Scoring
from .._scoring.answers import Answers, score_answers
from .._scoring.confusion import ConfusionMetric
from .._scoring.known_scorers import as_printed, recognise, scorer_call
from .._scoring.paired import check_scoring
from .combiner import Decision, Link

MAX_LEVELS = 100
"""The most values of a numeric target that can be taken for labels."""


@dataclass(frozen=True)
class SurrogateLoss:
    """How the errors of numbers are measured; by default, squared."""

    quantile: float | None = None
    """The level of a pinball loss."""
    is_relative: bool = False
    in_logs: bool = False
    power: float | None = None
    """The power of a Tweedie deviance."""


_SQUARED, _ABSOLUTE = SurrogateLoss(), SurrogateLoss(0.5)
_RELATIVE, _LOGARITHMIC = SurrogateLoss(0.5, True), SurrogateLoss(in_logs=True)
_POISSON, _GAMMA = SurrogateLoss(power=1.0), SurrogateLoss(power=2.0)
_OF_METRIC = {
    "mean_squared_error": _SQUARED,
    "root_mean_squared_error": _SQUARED,
    "r2_score": _SQUARED,
    "explained_variance_score": _SQUARED,
    "mean_tweedie_deviance": _SQUARED,
    "d2_tweedie_score": _SQUARED,
    "mean_absolute_error": _ABSOLUTE,
    "d2_absolute_error_score": _ABSOLUTE,
    "mean_pinball_loss": _ABSOLUTE,
    "d2_pinball_score": _ABSOLUTE,
    "mean_absolute_percentage_error": _RELATIVE,
    "mean_squared_log_error": _LOGARITHMIC,
    "root_mean_squared_log_error": _LOGARITHMIC,
    "mean_poisson_deviance": _POISSON,
    "mean_gamma_deviance": _GAMMA,
}


@dataclass(frozen=True, eq=False)
class BlendMetric:
    """A scorer, and the steps that serve it."""

    scoring: Scoring
    labels: Array | None = None
    """The labels to decide between, if the scorer judges decisions."""
    surrogates: tuple[SurrogateLoss, ...] = (_SQUARED,)
    """For numbers: the scorer's own loss, or else those that it must choose from."""

    @property
    def is_approximate(self) -> bool:
        """Whether the scorer is none of the losses that can be fitted."""
        return len(self.surrogates) > 1


def make_metric(scoring: Scoring | None, votes: PredictionMatrix) -> BlendMetric:
    """Return what a scorer asks for, or refuse one that does not suit the target."""
    if scoring is None:
        has_classes = votes.n_classes > 0
        return BlendMetric("neg_log_loss" if has_classes else "neg_mean_squared_error")
    check_scoring(scoring, np.sort(votes.classes) if votes.n_classes else None)
    try:
        if votes.n_classes:
            return _metric_of_classes(scoring, votes.classes)
        return _metric_of_numbers(scoring, np.unique(votes.y))
    except TypeError as error:
        raise ValueError(
            "scoring could not be called as scorer(estimator, X, y). Wrap a function "
            f"of (y_true, y_pred) in sklearn.metrics.make_scorer. It said: {error}"
        ) from error


def _metric_of_classes(scoring: Scoring, classes: Array) -> BlendMetric:
    right, wrong = (_score_labels(scoring, classes, miss) for miss in (0, 1))
    _check_direction(scoring, right, wrong)
    needs_proba = isinstance(_refusal(scoring, classes), AttributeError)
    return BlendMetric(scoring, None if needs_proba else classes)


def _metric_of_numbers(scoring: Scoring, values: Array) -> BlendMetric:
    if len(values) < 2:
        return BlendMetric(scoring)
    close = values + (values.mean() - values) / np.e
    try:
        right = _score_numbers(scoring, values, close)
    except (AttributeError, ValueError) as error:
        # A scorer of labels refuses fractions. Whole targets are then cut from numbers.
        labels = values.clip(-(2**53), 2**53).astype(int)
        are_labels = len(values) <= MAX_LEVELS and (labels == values).all()
        if refusal := _refusal(scoring, labels) if are_labels else error:
            raise ValueError(
                f"The scorer {as_printed(scoring)} cannot score a numeric target from "
                f"{values[0]:g} to {values[-1]:g}. Use one that can, such as "
                f"'neg_mean_absolute_error'. The scorer said: {refusal}"
            ) from error
        return BlendMetric(scoring, labels)
    _check_direction(scoring, right, _score_numbers(scoring, values, close[::-1]))
    own = _own_loss(scoring)
    if own is not None and (values.all() or not own.is_relative):
        return BlendMetric(scoring, surrogates=(own,))
    if values[0] >= 0 and not _scores_negatives(scoring, values):
        # Only these never predict what the scorer would refuse.
        positive = (_LOGARITHMIC, _POISSON, _GAMMA)
        return BlendMetric(scoring, surrogates=positive[: 2 + bool(values[0])])
    signed = (_SQUARED, _ABSOLUTE, _RELATIVE)
    return BlendMetric(scoring, surrogates=signed[: 2 + bool(values.all())])


def _own_loss(scoring: Scoring) -> SurrogateLoss | None:
    """Return the loss of a scorer that is made of one of scikit-learn's metrics."""
    call = scorer_call(scoring)
    if call is None or call.function not in _OF_METRIC:
        return None
    if "alpha" in call.options:
        return SurrogateLoss(float(np.clip(call.options["alpha"], 0.001, 0.999)))
    if power := float(call.options.get("power", 0)):
        return SurrogateLoss(power=power) if 1 <= power <= 2 else None
    return _OF_METRIC[call.function]


def _score_numbers(
    scoring: Scoring, y: Array, predicted: Array, weight: Array | None = None
) -> float:
    """Score predicted numbers, in silence."""
    scorer, answers = metrics.get_scorer(scoring), Answers(predicted[None], predicted)
    with warnings.catch_warnings(action="ignore"):
        return score_answers(scorer, y, NO_CLASSES, answers, weight)


def _scores_negatives(scoring: Scoring, values: Array) -> bool:
    try:
        return bool(np.isfinite(_score_numbers(scoring, values, -2 - values)))
    except ValueError:
        return False


def _refusal(scoring: Scoring, classes: Array) -> Exception | None:
    """Return what a scorer raises for a perfect classifier without probabilities."""
    try:
        _score_labels(scoring, classes, 0, has_proba=False)
    except (AttributeError, TypeError, ValueError) as error:
        return error
    return None


def _score_labels(
    scoring: Scoring, classes: Array, miss: int, has_proba: bool = True
) -> float:
    """Score a confident classifier that is always `miss` classes off."""
    size = len(classes)
    y = np.arange(max(100, 2 * size)) % size
    said = (y + miss) % size
    answers = Answers(
        0.9 * np.eye(size)[:, said] + 0.1 / size, said, has_proba=has_proba
    )
    with warnings.catch_warnings(action="ignore"):
        return score_answers(metrics.get_scorer(scoring), y, classes, answers)


def _check_direction(scoring: Scoring, right: float, wrong: float) -> None:
    if wrong > right and beats(wrong, right):  # NaN proves nothing.
        raise ValueError(
            f"The scorer {as_printed(scoring)} rates wrong predictions above right "
            "ones. For a loss, pass greater_is_better=False to make_scorer."
        )


_GRID = np.array([-1, 1, -2, 2, -3, 3]) / 3
_LINE_SPANS = (2, 2, 0.7, 0.25, 0.08)
_TRUSTED_ROWS = 20_000  # With this many rows, labels count as much as probabilities.


def fit_decision(
    metric: BlendMetric, y: Array, weight: Array, shares: Array
) -> Decision | None:
    """Return class scales or cut points, or None if the likeliest class will do."""
    labels, known = metric.labels, recognise(metric.scoring)
    if labels is None:
        return None
    is_numeric = len(shares) == 1
    if known and known.function == "accuracy_score" and not is_numeric:
        return None
    y = np.searchsorted(labels, y) if is_numeric else y
    judge = _judge(metric, y, weight, shares)
    if is_numeric:
        return _fit_cuts(Decision(labels, np.ones(1)), labels, y, weight, shares, judge)
    found = []
    is_weighted = known is not None and known.options.get("weights") is not None
    if len(labels) == 2 or not is_weighted:
        found.append(_fit_scales(y, weight, shares, judge))
    if len(labels) > 2 and (is_weighted or known is None):
        # Grades in words may rise in the order of the classes, and not of the alphabet.
        ranks = np.arange(len(labels))
        for order in np.unique([ranks, np.argsort(labels)], axis=0):
            start = Decision(order, 1.0 * np.argsort(order))
            found.append(_fit_cuts(start, ranks, y, weight, shares, judge))
    return max(found, key=judge)


Judge = Callable[[Decision], float]


def _judge(metric: BlendMetric, y: Array, weight: Array, shares: Array) -> Judge:
    """Return a function that scores a decision on these rows."""
    labels, known = metric.labels, recognise(metric.scoring)
    assert labels is not None
    size, is_numeric = len(labels), len(shares) == 1

    def codes(decision: Decision) -> Array:
        positions = decision.positions(shares)
        return positions if is_numeric else decision.codes[positions]

    fast = known and known.bind(y, labels, weight)
    if not isinstance(fast, ConfusionMetric):
        scorer, certain = metrics.get_scorer(metric.scoring), np.eye(size)
        given = weight if np.ptp(weight) else None

        def call_scorer(decision: Decision) -> float:
            said = codes(decision)
            answers = Answers(certain[:, said], said)
            return score_answers(scorer, y, labels, answers, given)

        return call_scorer
    truth = (y == np.arange(size)[:, None]) * weight
    if not is_numeric:
        # The probabilities are calibrated, and less noisy than the labels.
        expected = shares * weight
        expected *= (truth.sum(axis=1) / expected.sum(axis=1))[:, None]
        truth += (expected - truth) * _TRUSTED_ROWS / (_TRUSTED_ROWS + weight.sum())

    def score(decision: Decision) -> float:
        predicted = codes(decision)
        table = np.array([np.bincount(predicted, mass, size) for mass in truth])
        return float(fast.value(fast.count_table(table[..., None]))[0])

    return score


def _fit_scales(y: Array, weight: Array, shares: Array, judge: Judge) -> Decision:
    size = len(shares)
    rarity = -np.log(np.bincount(y, weight, size) + weight.mean())

    def decision(logs: Array) -> Decision:
        return Decision(np.arange(size), np.exp(logs - logs.max()))

    def score(logs: Array) -> float:
        return judge(decision(logs))

    logs = max((power * rarity for power in np.linspace(0, 1, 5)), key=score)
    if size == 2:
        return decision(_climb(score, logs, np.eye(2)[1:], (4.5, 1.5, 0.5, 0.15)))
    return decision(_climb(score, logs, np.eye(size), (1.0, 0.3)))


def _fit_cuts(
    start: Decision, levels: Array, y: Array, weight: Array, shares: Array, judge: Judge
) -> Decision:
    """Stretch and shift the midpoints between the levels, then move each alone."""

    def score(cuts: Array) -> float:
        return judge(replace(start, cuts=np.sort(cuts)))

    expected, gap = start.scales @ shares, np.diff(levels).mean()
    centre, middles = expected.mean(), (levels[1:] + levels[:-1]) / 2
    true = levels[y] if len(shares) == 1 else start.scales[y]
    ratio = expected.std() / (true.std() or 1.0)
    matching = np.quantile(expected, [np.mean(true < middle) for middle in middles])
    cuts = max([middles, centre + ratio * (middles - centre), matching], key=score)
    moves = np.array([np.full(len(cuts), gap * ratio), cuts - centre])
    cuts = _climb(score, cuts, moves, (0.45, 0.15, 0.05))
    cuts = _climb(score, cuts, gap * ratio * np.eye(len(cuts)), (0.45, 0.15))
    return replace(start, cuts=np.sort(cuts))


def fit_correction(
    metric: BlendMetric, link: Link, y: Array, weight: Array, mixed: Array
) -> tuple[tuple[float, float], float]:
    """Return the slope and shift that the scorer likes best, and their score."""
    given = weight if np.ptp(weight) else None

    def score(line: Array) -> float:
        numbers = link.leave(line[0] * mixed + line[1])[0]
        return _score_numbers(metric.scoring, y, numbers, given)

    moves = np.array([[0, np.std(link.enter(y) - mixed)], [0.5, 0]])
    slope, shift = line = _climb(score, np.array([1.0, 0.0]), moves, _LINE_SPANS)
    return (float(slope), float(shift)), score(line)


def _climb(
    score: Callable[[Array], float],
    point: Array,
    moves: Array,
    spans: tuple[float, ...],
) -> Array:
    """Search along each move in turn, ever more finely. A tie or NaN is no gain."""
    best = score(point)
    for span in spans:
        for move in moves:
            for tried in point + span * _GRID[:, None] * move:
                if (value := score(tried)) > best and beats(value, best, unit=0.0):
                    point, best = tried, value
    return point
