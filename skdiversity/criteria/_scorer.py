"""Any scikit-learn scorer as a criterion, with fast steps for the common ones."""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

import numpy as np
from sklearn.metrics import get_scorer, get_scorer_names

from .._core.predictions.aggregate import add_member, compact, original_codes
from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.rules import SOFT, TOLERANCE, shared_wins
from .._core.utils.memory import (
    BLAS_SIZED,
    CACHE_SIZED,
    BlockStream,
    blocks,
    fits_in_memory,
)
from .._core.utils.typing import Array, Scoring, Values
from .._scoring.answers import score_shares
from .._scoring.area_ceilings import Ceilings, CurveSums, Workspace
from .._scoring.areas import DECIMALS, AreaMetric, Curve
from .._scoring.confusion import ConfusionMetric
from .._scoring.known_scorers import recognise
from .._scoring.paired import check_scoring
from ._accuracy import AccuracyObjective
from ._base import Criterion
from ._objective import Objective, VoteObjective

_ROUNDING = 100 * TOLERANCE  # Long sums of weights round by more than ties do.
_FEW_ENTRIES = 2**13  # Sorting so many takes no longer than the calls around it.
_REST = 5  # Steps without ceilings, after one in which they ruled out too few.


class _ScreenedAreas(Objective):
    """An area under curves, for which only the contenders' rows are sorted.

    Coarse histograms give each candidate a ceiling. Fine ones lower the ceilings that
    reach the leader's score, and those that still reach the best score are sorted.
    """

    def __init__(
        self, votes: PredictionMatrix, weights: Array, metric: AreaMetric
    ) -> None:
        super().__init__(votes, weights)
        self._metric = metric
        tables = zip(metric.curves, _read_curves(votes, metric.curves), strict=True)
        self._sums = [CurveSums(c, metric.area, table, weights) for c, table in tables]
        self._workspace = Workspace(votes.n_rows, votes.n_members)
        self._n_rows = max(len(curve.rows) for curve in metric.curves)
        self._fine_bins = 2.0 * self._n_rows + _FEW_ENTRIES
        self._coarse_bins, self._rest = self._fine_bins / 16, 0

    @staticmethod
    def suit(votes: PredictionMatrix, metric: AreaMetric) -> bool:
        """Tell whether the vote is a mean, and all that it ranks fits in memory."""
        n_entries = votes.n_members * sum(len(curve.rows) for curve in metric.curves)
        return votes.rule.is_linear and fits_in_memory(8 * n_entries)

    def update(self, member: int, amount: float) -> None:
        for sums in self._sums:
            sums.totals += amount * sums.support[member]

    def score_steps(self, candidates: Array, step: int) -> Array:
        scores = np.empty(len(candidates))
        for part in blocks(len(candidates), self._n_rows, CACHE_SIZED // 2):
            members = candidates[part]
            amounts = step * self.weights[members, None]
            areas = [s.areas(members, amounts, self.vote_weight) for s in self._sums]
            scores[part] = self._metric.average(areas)
        return scores

    def score_contenders(self, candidates: Array, step: int) -> Array:
        if self._rest or len(candidates) * self._n_rows < 4 * _FEW_ENTRIES:
            self._rest = max(self._rest - 1, 0)
            return self.score_steps(candidates, step)
        curves = [
            Ceilings(sums, step, self.vote_weight, self._workspace)
            for sums in self._sums
        ]
        ceilings = self._bound(curves, candidates, self._coarse_bins)
        if all(curve.is_exact for curve in curves):
            return ceilings

        scores = np.full(len(candidates), -np.inf)
        leader = np.array([ceilings.argmax()])
        scores[leader] = self.score_steps(candidates[leader], step)
        ceilings[leader] = -np.inf
        rivals = np.flatnonzero(ceilings >= scores[leader] - _ROUNDING)
        if len(rivals) and 2 * self._coarse_bins < self._fine_bins:
            ceilings[rivals] = self._bound(curves, candidates[rivals], self._fine_bins)
        # Move toward as many coarse bins as would take the time of the fine ones.
        balanced = 1.5 * self._fine_bins * (len(rivals) + 1) / len(candidates)
        self._coarse_bins = self._coarse_bins**0.75 * balanced**0.25

        rivals, n_sorted = rivals[ceilings[rivals].argsort()[::-1]], 1
        while len(rivals := rivals[ceilings[rivals] >= scores.max() - _ROUNDING]):
            # The best score rises early, so the first batches are small.
            size = max(n_sorted, _FEW_ENTRIES // self._n_rows)
            batch, rivals = rivals[:size], rivals[size:]
            scores[batch] = self.score_steps(candidates[batch], step)
            n_sorted += len(batch)
        if self.size and n_sorted > 0.75 * len(candidates):  # As with repeated rows.
            self._rest = _REST
        return scores

    def _bound(self, curves: list[Ceilings], members: Array, bins: float) -> Array:
        return self._metric.average([curve.bound(members, bins) for curve in curves])


def _read_curves(votes: PredictionMatrix, curves: list[Curve]) -> list[Array]:
    """Return the support that each curve ranks, (members, the curve's rows)."""
    tables = [np.empty((votes.n_members, len(curve.rows))) for curve in curves]
    read = votes.proba if votes.rule == SOFT and not votes.masked else votes.support
    for part in blocks(votes.n_members, votes.n_rows * votes.width, CACHE_SIZED):
        support = read(members=np.arange(part.start, part.stop))
        for curve, table in zip(curves, tables, strict=True):
            table[part] = curve.ranked(support)
    return tables


class _TwoClasses(Objective):
    """The table of two classes follows from the accuracy on the rows of each."""

    def __init__(
        self, votes: PredictionMatrix, weights: Array, metric: ConfusionMetric
    ) -> None:
        super().__init__(votes, weights)
        self._metric = metric
        sides = [votes.take(np.flatnonzero(votes.y == code)) for code in (0, 1)]
        self._recalls = [AccuracyObjective(s, weights, s.sample_weight) for s in sides]

    def score_steps(self, candidates: Array, step: int) -> Array:
        table = np.empty((2, 2, len(candidates)))
        for code, objective in enumerate(self._recalls):
            recall = objective.score(self.counts, candidates, step)
            # A class that never wins must not be left with a residue of rounding.
            recall[recall < TOLERANCE], recall[recall > 1 - TOLERANCE] = 0.0, 1.0
            table[code, code], table[code, 1 - code] = recall, 1 - recall
            table[code] *= objective.votes.total_weight
        return self._metric.value(self._metric.count_table(table))


class _Gains:
    """What each member would add to the class totals of a block of rows."""

    least: Values
    most: Values

    def __init__(self, votes: PredictionMatrix, weights: Array, block: slice) -> None:
        self._table = votes.support_by_row(block)
        self._table *= weights
        self.least, self.most = self._table.min(axis=2).T, self._table.max(axis=2).T

    def at(self, rows: Array, codes: Array) -> Array:
        """Return the gain of one class on each of some rows, (rows, members)."""
        _, n_classes, n_members = self._table.shape
        return self._table.reshape(-1, n_members).take(rows * n_classes + codes, axis=0)


class _LabelGains(_Gains):
    def __init__(self, votes: PredictionMatrix, weights: Array, block: slice) -> None:
        self._table, self._weights = (
            np.ascontiguousarray(votes.labels(block).T),
            weights,
        )
        self.least, self.most = 0.0, weights.max()

    def at(self, rows: Array, codes: Array) -> Array:
        labels = self._table.take(rows, axis=0)
        return (labels == codes[:, None].astype(labels.dtype)) * self._weights


class _ManyClasses(Objective):
    """Compares only the classes that some member could make win on a row.

    Under every vote rule the largest total wins, so no shares are computed.
    """

    def __init__(
        self, votes: PredictionMatrix, weights: Array, metric: ConfusionMetric
    ) -> None:
        super().__init__(votes, weights)
        self._metric, self._compact = metric, compact(votes)
        self._totals = np.zeros((self._compact.n_classes, votes.n_rows))
        kind = _LabelGains if votes.has_hard_labels else _Gains
        width = votes.n_members * (1 if votes.has_hard_labels else len(self._totals))
        read = partial(kind, self._compact, weights)
        self._gains = BlockStream(read, votes.n_rows, width, BLAS_SIZED)

    def update(self, member: int, amount: float) -> None:
        add_member(self._totals, self._compact, member, amount)

    def score_steps(self, candidates: Array, step: int) -> Array:
        tolerance = TOLERANCE * (self.vote_weight + step * self.weights[candidates])
        sums: Values = np.zeros(len(candidates))
        for block, gains in self._gains:
            totals = self._totals[:, block]
            low, high = (step * gains.least, step * gains.most)[::step]
            contends = totals + high >= (totals + low).max(axis=0) - tolerance.max()
            n_contenders = contends.sum(axis=0)
            settled = np.flatnonzero(contends & (n_contenders == 1))
            codes, rows = np.divmod(settled, totals.shape[1])
            sums = sums + self._metric.count_winners(*self._locate(block, rows, codes))
            contested = np.flatnonzero(n_contenders > 1)
            for part in blocks(len(contested), self.votes.n_members, CACHE_SIZED // 2):
                contests = _contests(contends, contested[part])
                wins = _decide(contests, totals, gains, candidates, step, tolerance)
                rows, codes = map(np.concatenate, zip(*contests, strict=True))
                sums += self._metric.count(*self._locate(block, rows, codes), wins)
        return self._metric.value(sums)

    def _locate(self, block: slice, rows: Array, codes: Array) -> tuple[Array, Array]:
        """Return a block's rows and compact codes as the metric numbers them."""
        rows = block.start + rows
        return rows, original_codes(self.votes, codes, rows)


def _contests(contends: Array, rows: Array) -> list[tuple[Array, Array]]:
    """Return the rows and codes of the first contenders, of the second, and so on.

    Rows with more contenders come first, so each entry's rows begin the one before.
    """
    counts = contends[:, rows].sum(axis=0)
    order = np.argsort(-counts, kind="stable")
    rows, counts = rows[order], counts[order]
    codes = np.flatnonzero(contends.T[rows]) % len(contends)
    starts = counts.cumsum() - counts
    lengths = np.searchsorted(-counts, -np.arange(counts[0]))
    return [(rows[:n], codes[starts[:n] + place]) for place, n in enumerate(lengths)]


def _decide(
    contests: list[tuple[Array, Array]],
    totals: Array,
    gains: _Gains,
    candidates: Array,
    step: int,
    tolerance: Array,
) -> Array:
    """Return each contender's part of its row's win, under each candidate."""
    afters = []
    move = np.add if step > 0 else np.subtract
    for rows, codes in contests:
        after = gains.at(rows, codes)
        if len(candidates) < after.shape[1]:
            after = after.take(candidates, axis=1)
        afters.append(move(totals[codes, rows, None], after, out=after))
    needed = afters[0].copy()
    for after in afters[1:]:
        np.maximum(needed[: len(after)], after, out=needed[: len(after)])
    needed -= tolerance
    wins = [after >= needed[: len(after)] for after in afters]
    n_winners = np.zeros(needed.shape, np.min_scalar_type(len(wins)))
    for won in wins:
        n_winners[: len(won)] += won
    if n_winners.max() == 1:
        return np.concatenate(wins)
    parts = 1 / n_winners
    return np.concatenate([won * parts[: len(won)] for won in wins])


class Scorer(Criterion):
    """Maximize a scikit-learn scorer on the vote.

    Passing a scorer or its name as ``criterion`` does this. A scorer that needs scores,
    such as "roc_auc", gets the vote's class shares, rounded to 12 decimals so that
    equal shares tie. "auto" sizes by the scorer too.

    A row on which k classes tie counts as k rows, each with 1/k of its weight and one
    of those labels. A scorer that cannot take that is called once for each side of the
    ties, and the two scores are averaged.

    ROC AUC, average precision, F-scores, precision, recall, Jaccard's index, Matthews'
    correlation and Cohen's kappa are computed for all candidates at once, whether they
    are named or come from ``make_scorer``. A mean of AUCs leaves out the classes that
    do not occur. Any other scorer is called once per candidate and step, so "auto"
    tries at most 50 members with it.

    Parameters
    ----------
    scoring : str or callable
        A scorer's name, or ``scorer(estimator, X, y)``. Its `X` holds the vote's class
        shares, not features.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> y, votes = datasets.make_toy_votes()
    >>> select_members(y, votes, criterion="f1", n_estimators=3).indices
    array([0, 1, 2])
    """

    def __init__(self, scoring: Scoring) -> None:
        self.scoring = scoring

    @property
    def sized_by(self) -> Scoring:
        return self.scoring

    @property
    def is_slow(self) -> bool:
        return recognise(self.scoring) is None

    def check(self) -> None:
        super().check()
        if self.scoring not in get_scorer_names():  # Getting a named one is slow.
            get_scorer(self.scoring)

    def bind(self, votes: PredictionMatrix, weights: Array, seed: int) -> Objective:
        known = recognise(self.scoring)
        metric = known and known.bind(votes.y, votes.classes, votes.sample_weight)
        if isinstance(metric, AreaMetric):
            is_screened = _ScreenedAreas.suit(votes, metric)
            kind = _ScreenedAreas if is_screened else VoteObjective
            return kind(votes, weights, metric)
        if isinstance(metric, ConfusionMetric):
            counting = _TwoClasses if votes.n_classes == 2 else _ManyClasses
            return counting(votes, weights, metric)
        if votes.n_classes and len(present := np.unique(votes.y)) > 1:
            check_scoring(self.scoring, np.sort(votes.classes[present]))
        scorer = get_scorer(self.scoring)

        def evaluate(shares: Array) -> Array:
            scores = np.array([score_vote(scorer, votes, vote) for vote in shares])
            if np.isnan(scores).any():
                raise ValueError(
                    f"The scorer {self.scoring!r} returned NaN. Check that it is "
                    "defined for these rows; most scorers need every class to occur."
                )
            return scores

        return VoteObjective(votes, weights, evaluate)


def score_vote(
    scorer: Callable[..., float], votes: PredictionMatrix, shares: Array
) -> float:
    """Apply a scorer to a vote of shape (classes, rows), and share out its ties."""
    y, classes, weight = votes.y, votes.classes, votes.sample_weight
    if not votes.n_classes:
        return score_shares(scorer, y, classes, shares, weight)
    rows, codes, parts = shared_wins(shares)
    # Rounding must not split tied rows, which would change a ranking score.
    shares = shares.round(DECIMALS)
    if len(rows) == len(y):
        return score_shares(scorer, y, classes, shares, weight)
    with suppress(TypeError, ValueError, IndexError):
        divided = parts * votes.row_weight[rows]
        return score_shares(scorer, y[rows], classes, shares[:, rows], divided, codes)
    # It takes no weights, or no more rows, so each side of a tie gets one call.
    order = np.lexsort((shares.sum(axis=1)[codes], rows))
    firsts = np.flatnonzero(np.diff(rows, prepend=-1))
    sides = codes[order[firsts]], codes[order[np.append(firsts[1:], 0) - 1]]
    return sum(score_shares(scorer, y, classes, shares, weight, s) for s in sides) / 2
