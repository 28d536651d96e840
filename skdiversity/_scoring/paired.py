"""How much score one model loses to another on the same rows, with bounds.

A normal bound fails when the loss comes from rare rows: a sample that missed them shows
neither the loss nor any spread. So one very bad row is added to those seen, and the
bound is a quantile of their Bayesian bootstrap. For a mean of bounded losses this is
Gaffke's bound, and for a count of errors it is Clopper and Pearson's. With many rows it
approaches the normal bound.
"""

import warnings
from collections.abc import Iterator
from contextlib import suppress
from numbers import Real
from typing import NamedTuple

import numpy as np
from scipy.optimize import brentq
from scipy.special import ndtri
from sklearn import metrics
from sklearn.metrics import get_scorer

from .._core.predictions.rules import PROBABILITY_FLOOR
from .._core.utils.checks import show
from .._core.utils.typing import Array, Scoring
from .answers import Answers, Outputs, score_answers
from .influence import TAIL_FACTOR, Influence, ScoredRows, closed_form
from .known_scorers import as_printed, is_made_of_a_metric

N_BLOCKS = 40
N_RARE_CLASSES = 3

BadRow = tuple[float, Answers, Answers]
"""A target, the reference's answer for it, and the other model's worse answer."""


class Jackknife(Influence):
    """Calls a scorer with each of 40 random blocks of units left out in turn."""

    def __init__(self, rows: ScoredRows, scoring: Scoring) -> None:
        super().__init__(rows)
        self._scorer = get_scorer(scoring)
        self._features = None if is_made_of_a_metric(scoring) else rows.features
        self._all = np.arange(len(rows))
        self._n_blocks = min(N_BLOCKS, rows.n_units)
        shuffled = np.random.default_rng(0).permutation(rows.n_units)
        self._blocks = shuffled[rows.units] % self._n_blocks
        self._telling_rows: dict[int, int] = {}

    def score(self, answers: Answers) -> float:
        try:
            return self._call(self._all, self.rows.y, answers, self.rows.sample_weight)
        except AttributeError as error:
            if "predict_proba" in str(error):
                answers.probabilities()  # It explains better.
            raise

    def effects(self, answers: Answers) -> Array:
        y, weight = self.rows.y, self.rows.sample_weight
        scores = np.empty(self._n_blocks)
        for block in range(self._n_blocks):
            kept = np.flatnonzero(self._blocks != block)
            kept_weight = None if weight is None else weight[kept]
            scores[block] = self._try(kept, y[kept], answers.take(kept), kept_weight)
        # A little more than the jackknife's factor, since few blocks judge roughly.
        return (scores.mean() - scores) * (1 + 2 / self._n_blocks)

    def worst_effect(self, reference: Answers, answers: Answers) -> float:
        rows, lost = self.rows, self.score(reference) - self.score(answers)
        bad_rows = self._misclassified if len(rows.classes) else self._missed
        effects = [0.0]
        for target, good, bad in bad_rows(reference, answers):
            alike = rows.y == target if len(rows.classes) else np.ones(len(rows), bool)
            y, weight = np.append(rows.y, target), rows.sample_weight
            if weight is not None:
                weight = np.append(weight, weight[alike].max())
            worse = answers.followed_by(bad)
            at = np.append(self._all, self._telling_row(np.flatnonzero(alike), worse))
            ahead = self._try(at, y, reference.followed_by(good), weight)
            behind = self._try(at, y, worse, weight)
            rows_per_unit = rows.heaviest_unit(alike) / rows.shares[alike].max()
            effects.append((ahead - behind - lost) * rows_per_unit)
        return float(np.max(effects)) * (1 + 2 / self._n_blocks)

    def _call(
        self, at: Array, y: Array, answers: Answers, weight: Array | None
    ) -> float:
        """Score rows that have the features of those at some positions."""
        X = None if self._features is None else self._features.take(at)
        return score_answers(self._scorer, y, self.rows.classes, answers, weight, X)

    def _try(
        self, at: Array, y: Array, answers: Answers, weight: Array | None
    ) -> float:
        """Score altered rows, which the scorer may refuse for lack of a class."""
        with warnings.catch_warnings(action="ignore"), suppress(ValueError):
            return self._call(at, y, answers, weight)
        return np.nan

    def _telling_row(self, among: Array, answers: Answers) -> int:
        """Find by halving where the last of `answers`, an extra one, would count most.

        A bad row takes its features from there, since a scorer may heed only a segment.
        """
        first = int(among[0])
        if self._features is None:
            return first

        def score_if_bad(spoilt: Array) -> float:
            given = np.where(np.isin(self._all, spoilt), -1, self._all)
            y, weight = self.rows.y, self.rows.sample_weight
            return self._try(self._all, y, answers.take(given), weight)

        if first not in self._telling_rows:
            usual = score_if_bad(among[:0])
            while len(among) > 1:
                halves = np.array_split(among, 2)
                among = max(halves, key=lambda half: abs(score_if_bad(half) - usual))
            self._telling_rows[first] = int(among[0])
        return self._telling_rows[first]

    def _made_up(self, vote: Array | float) -> Answers:
        return Answers.of_vote(np.reshape(vote, (-1, 1)), self.rows.classes)

    def _misclassified(self, reference: Answers, answers: Answers) -> Iterator[BadRow]:
        """Yield bad rows of the rarest classes and of the commonest."""
        present, counts = np.unique(self.rows.y, return_counts=True)
        by_count = present[np.argsort(counts, kind="stable")]
        ahead, behind = reference.shares, answers.shares
        certain = np.eye(len(behind))
        for code in {*by_count[:N_RARE_CLASSES], by_count[-1]}:
            wrong = np.flatnonzero(answers.decisions != code)
            bad = self._made_up(certain[code - 1])
            if len(wrong):
                usual = behind[:, wrong].mean(axis=1, keepdims=True)
                commonest = np.bincount(answers.decisions[wrong]).argmax()
                bad = Answers(usual, np.array([commonest]))
            yield code, self._made_up(certain[code]), bad
            gap = ahead[code] - behind[code]
            ratio = ahead[code] / (behind[code] + PROBABILITY_FLOOR)
            for row in np.unique([gap.argmax(), ratio.argmax()])[:, None]:
                yield code, reference.take(row), answers.take(row)

    def _missed(self, reference: Answers, answers: Answers) -> Iterator[BadRow]:
        """Yield rows where only one model is far from a numeric target."""
        y, both = self.rows.y, np.stack([reference.decisions, answers.decisions])
        errors = np.abs(both - y)
        usual, unusual = y.mean(), y.mean() + y.std()
        yield usual, self._made_up(usual), self._made_up(unusual)
        yield unusual, self._made_up(unusual), self._made_up(usual)
        for row in {np.ptp(errors**power, axis=0).argmax() for power in (1, 2)}:
            good, bad = both[np.argsort(errors[:, row]), row]
            further = good + np.sqrt(TAIL_FACTOR) * (bad - good)
            # Some scorers refuse values below any seen, such as negative ones.
            further = max(further, min(y.min(), both.min()))
            yield y[row], self._made_up(good), self._made_up(further)


class Difference(NamedTuple):
    """A model's score less the reference's, and the ends of its interval."""

    estimate: float
    low: float
    high: float


class PairedScores:
    """Compare models with one reference model, row by row.

    Parameters
    ----------
    scoring : str or callable
        A scikit-learn scorer or its name.
    rows : ScoredRows
        Rows that had no part in making any of the models.
    reference : Answers or ndarray of shape (width, n_rows)
        The reference's answers, or its vote if it predicts the winner of that.
    """

    def __init__(self, scoring: Scoring, rows: ScoredRows, reference: Outputs) -> None:
        self._influence = _influence_on(scoring, rows)
        self._rows, self._reference = rows, rows.align(reference)
        self.reference_score = self._influence.score(self._reference)
        self._reference_effects = None
        if rows.n_units > 1 and np.isfinite(self.reference_score):
            self._reference_effects = self._influence.effects(self._reference)

    def score(self, outputs: Outputs) -> float:
        """Return a model's own score."""
        return self._influence.score(self._rows.align(outputs))

    def loss(self, outputs: Outputs, confidence: float) -> tuple[float, float]:
        """Return the score that a model loses, and a one-sided upper bound on it.

        The bound is infinite if the rows are too few to give one.
        """
        answers = self._rows.align(outputs)
        lost = self.reference_score - self._influence.score(answers)
        effects = self._effects_on_loss(answers, lost)
        if effects is None:
            return lost, np.inf
        worst_effect = self._influence.worst_effect(self._reference, answers)
        return lost, lost + _margin(effects, worst_effect, confidence)

    def difference(self, outputs: Outputs, confidence: float) -> Difference:
        """Return the score that a model gains, with a two-sided interval."""
        answers = self._rows.align(outputs)
        gained = self._influence.score(answers) - self.reference_score
        effects = self._effects_on_loss(answers, gained)
        if effects is None:
            return Difference(gained, -np.inf, np.inf)
        level, worst_effect = (1 + confidence) / 2, self._influence.worst_effect
        below = _margin(effects, worst_effect(self._reference, answers), level)
        above = _margin(-effects, worst_effect(answers, self._reference), level)
        return Difference(gained, gained - below, gained + above)

    def _effects_on_loss(self, answers: Answers, estimate: float) -> Array | None:
        if self._reference_effects is None or not np.isfinite(estimate):
            return None
        return self._reference_effects - self._influence.effects(answers)


def default_scoring(classes: Array) -> str:
    """Return the name of the score that an estimator's ``score`` method gives."""
    return "accuracy" if len(classes) else "r2"


def scoring_name(scoring: Scoring) -> str:
    """Return a name for a scorer, to print."""
    if isinstance(scoring, str):
        return scoring
    return getattr(scoring, "__name__", as_printed(scoring))


def check_scoring(scoring: Scoring, classes: Array | None = None) -> None:
    """Refuse what is no scorer, or a named one that cannot score these classes."""
    if not isinstance(scoring, str) and not callable(scoring):
        raise ValueError(
            "scoring must be one scikit-learn scorer or its name, such as 'roc_auc', "
            f"but is {scoring!r}."
        )
    metrics.check_scoring(None, metrics.get_scorer(scoring))
    if classes is None or not isinstance(scoring, str):
        return
    y, outputs = np.array([0.5, 1.5, 3.25]), np.array([[0.75, 1.25, 3.5]])
    if len(classes):
        y = np.tile(np.arange(len(classes)), 2)
        outputs = np.eye(len(classes))[:, y]
    rows = ScoredRows(y, classes)
    task = f"the classes {show(classes)}" if len(classes) else "a numeric target"
    try:
        with warnings.catch_warnings(action="ignore"):
            _influence_on(scoring, rows).score(rows.align(outputs))
    except (AttributeError, TypeError, ValueError) as error:
        raise ValueError(
            f"The scorer {scoring!r} cannot score {task}. Use one that can, such as "
            f"{_alternative(scoring, classes)!r}. The scorer said: {error}"
        ) from error


def _alternative(scoring: str, classes: Array) -> str:
    """Name a scorer's average over the classes if it has one, or else the default."""
    for name in f"{scoring}_macro", f"{scoring}_ovr":
        if len(classes) and name in metrics.get_scorer_names():
            return name
    return default_scoring(classes)


def check_confidence(name: str, value: object) -> None:
    """Refuse a confidence that is a percentage or a risk."""
    if not isinstance(value, Real) or not 0.5 <= float(value) < 1:
        raise ValueError(
            f"{name} must be at least 0.5 and below 1, such as 0.9, but is {value!r}."
        )


def _influence_on(scoring: Scoring, rows: ScoredRows) -> Influence:
    known = closed_form(scoring, rows) if isinstance(scoring, str) else None
    return known or Jackknife(rows, scoring)


def _margin(effects: Array, worst_effect: float, confidence: float) -> float:
    """Return how far the truth may lie above an estimate."""
    values = len(effects) * np.append(effects, worst_effect)
    if not np.isfinite(values).all():
        return np.inf
    return max(0.0, random_mean_quantile(values, confidence))


def random_mean_quantile(values: Array, level: float) -> float:
    """Return an upper quantile of the mean of `values` under flat Dirichlet weights.

    The saddlepoint approximation is deterministic, and stays close even when one value
    dwarfs the others. Its saddlepoints are the weights ``1 / (1 - tilt * value)``.
    """
    mean, reach = values.mean(), values.max() - values.mean()
    if reach <= 1e-12 * np.abs(values).max():
        return float(values.max())
    scaled = (values - mean) / reach

    def weights(tilt: float) -> Array:
        raw = 1 / (1 - tilt * scaled)
        return raw / raw.mean()

    def shortfall(tilt: float) -> float:
        tilted = weights(tilt)
        root = np.sqrt(2 * (tilted - 1 - np.log(tilted)).sum())
        return ndtri(level) - root - np.log(np.linalg.norm(tilted - 1) / root) / root

    least, most = 1e-3 / float(np.linalg.norm(scaled)), 1 - 1e-12
    if shortfall(least) <= 0:
        return float(mean)
    if shortfall(most) >= 0:
        return float(values.max())
    return float(
        mean + reach * (weights(brentq(shortfall, least, most)) * scaled).mean()
    )
