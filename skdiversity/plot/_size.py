"""The display of score against size."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import chain
from typing import TYPE_CHECKING, NamedTuple, Self

import numpy as np
from numpy.typing import ArrayLike
from sklearn.base import clone
from sklearn.metrics import get_scorer_names

from .._compare.records import says_loss, shown_metric
from .._core.models.structure import unwrap
from .._core.models.trees import count_tree_nodes
from .._core.predictions.aggregate import aggregate
from .._core.predictions.tasks import NO_CLASSES, task_of
from .._core.utils.checks import warn
from .._core.utils.typing import Array, Data, Model, Scoring
from .._prune.base import BasePruner
from .._prune.pool.ensemble import FittedEnsemble, PredictionCache
from .._prune.selection.plan import BLEND
from .._report.sample import (
    ReportedModel,
    Sample,
    is_ours,
    keeps_pool,
    tolerances_of,
    whole_pool,
)
from .._scoring.answers import Answers, Outputs
from .._scoring.influence import ScoredRows
from .._scoring.paired import (
    PairedScores,
    check_confidence,
    check_scoring,
    default_scoring,
    scoring_name,
)
from .._shrink.distill import MIN_NODES
from .._validation.tolerance import results_in
from ._base import (
    CHOSEN,
    CRITERION,
    POOL,
    RANDOM,
    PredictionDisplay,
    legend_above,
    new_axes,
    scale_sizes,
)
from ._data import OPTIMISTIC, PlotData, spread_steps

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_SIZES = 16
_BUDGET_FACTORS = 1 / 16, 1 / 4, 1 / 2, 2, 4, 16

Stage = tuple[int, Outputs]
"""A size, and the outputs of the model of that size."""


class Point(NamedTuple):
    """A model's size and score, and the interval of its difference from the parent."""

    size: int
    score: float
    low: float = np.nan
    high: float = np.nan


@dataclass(eq=False, repr=False)
class ScoreSizeDisplay(PredictionDisplay):
    """Any score against the number of members, or of nodes for a shrunk model.

    The band is the interval of the paired difference from the parent, added to the
    parent's score. Where it stays above the line of the tolerance, these rows show that
    a size is good enough. ``from_predictions`` takes the options ``scoring`` and
    ``confidence`` of :meth:`from_estimator`.

    A negated loss, such as "neg_log_loss", is stored as the scorer gives it, but drawn
    as a positive number. Its band should then stay below the line.

    Parameters
    ----------
    sizes, scores, low, high : ndarray of shape (n_sizes,)
        The score at each size, and the ends of its band.
    chosen : tuple of (int, float)
        The size and score of the model that was kept.
    scoring : str
        The name of the score.
    unit : {"members", "nodes"}, default="members"
        What a size counts.
    parent_score : float, default=None
        The score of the whole pool or the baseline.
    parent_size : int, default=None
        The size of the whole pool.
    loss : float, default=None
        How far below the parent's score the tolerance lies.
    confidence : float, default=0.9
        The confidence of the band.
    tried : tuple of (ndarray, ndarray), default=None
        The sizes that a tolerance tried, and the score that each lost on its own rows.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> from skdiversity.plot import ScoreSizeDisplay
    >>> y, votes = datasets.make_toy_votes()
    >>> selection = select_members(y, votes, n_estimators=3)
    >>> display = ScoreSizeDisplay.from_predictions(y, votes, selection)
    >>> display.sizes, display.scores
    (array([1, 2, 3]), array([0.875, 0.875, 1.   ]))
    """

    sizes: Array
    scores: Array
    low: Array
    high: Array
    chosen: tuple[int, float]
    scoring: str
    unit: str = "members"
    parent_score: float | None = None
    parent_size: int | None = None
    loss: float | None = None
    confidence: float = 0.9
    tried: tuple[Array, Array] | None = None

    _serves_regression = True

    @classmethod
    def from_estimator(  # type: ignore[override]
        cls,
        estimator: Model,
        X: Data,
        y: ArrayLike,
        *,
        scoring: Scoring | None = None,
        baseline: Model = None,
        train: tuple[Data, ArrayLike] | None = None,
        sample_weight: ArrayLike | None = None,
        confidence: float = 0.9,
        ax: Axes | None = None,
    ) -> Self:
        """Draw a fitted small model, and other sizes of it, on test rows.

        Parameters
        ----------
        estimator : estimator
            A fitted pruning or shrinking estimator. It may end a pipeline or be the
            best of a search.
        X, y : array-like
            Test rows. Rows that had a part in ``fit`` are marked as optimistic.
        scoring : str or callable, default=None
            A scikit-learn scorer or its name. By default, that of the estimator's
            :class:`~skdiversity.Tolerance`, or else accuracy or R². The tolerance is
            drawn only for its own scoring.
        baseline : estimator, default=None
            The fitted parent. By default, the estimator's own, if it was given fitted.
        train : tuple of (X, y), default=None
            For a shrunk model, the rows that ``fit`` got. A shrunk model holds one size
            only, so up to six others are fitted on these rows, without weights. By
            default, only the model itself is drawn, and any sizes that its tolerance
            tried.
        sample_weight : array-like of shape (n_samples,), default=None
            Row weights for the scores.
        confidence : float, default=0.9
            The confidence of the two-sided intervals.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display
            With the numbers, ``ax_`` and ``figure_``.
        """
        if not is_ours(model := unwrap(estimator).core):
            raise TypeError(
                "ScoreSizeDisplay draws a pruning or shrinking estimator, "
                f"not {type(model).__name__}. For any model, use AgreementDisplay."
            )
        sample = Sample.of(estimator, baseline, X, y, sample_weight)
        asked = [one.scoring_for(sample.classes) for one in tolerances_of(model)]
        scoring = _scoring(scoring, next(iter(asked), None), sample.classes, confidence)
        is_pruner = isinstance(model, BasePruner)
        is_shrunk, parent = not is_pruner or model.shrunk_, sample.parent
        if parent is None:
            warn(
                "Only the chosen members are drawn, since the rest of the pool was not "
                "kept. To see the parent and the intervals, pass it fitted as baseline."
                if is_pruner
                else "The parent was not kept. To draw it, pass it fitted as baseline."
            )
        if is_shrunk:
            size, parent_size = model.n_nodes_, _parent_nodes(sample)
            stages = () if train is None else _node_stages(sample, train, parent_size)
        else:
            size, parent_size = model.n_estimators_, model.pool_diversity_["n_members"]
            stages = _member_stages(sample.pruned, sample.features())
        paired = PairedScores(scoring, sample.rows, sample.answers[0])
        level = None if parent is None else confidence
        points = [
            _point(paired, size, outputs, level)
            for size, outputs in chain(stages, [(size, sample.answers[-1])])
        ]
        display = cls._from_points(points, scoring, confidence)
        display.unit = "nodes" if is_shrunk else "members"
        if parent is not None:
            display.parent_score = paired.reference_score
            display.parent_size = parent_size if baseline is None else None
        display.caveats = [OPTIMISTIC] if sample.why_not_fresh() else []
        if is_shrunk and train is None:
            display.caveats += ["Pass train=(X, y) to score other sizes on these rows."]
        if scoring in asked:
            judged = results_in(model.tolerance_)[asked.index(scoring)]
            display.loss = judged.loss
            if is_shrunk and train is None and judged.kept == "shrunk trees":
                display.tried = judged.path["size"], judged.path["estimate"]
        return display.plot(ax)

    @classmethod
    def _from_data(
        cls, data: PlotData, scoring: Scoring | None = None, confidence: float = 0.9
    ) -> Self:
        votes, found = data.votes, data.selection
        judged = results_in(found.tolerance)
        named = (one.scoring for one in judged if one.scoring in get_scorer_names())
        scoring = _scoring(scoring, next(named, None), votes.classes, confidence)
        whole, voted_on = aggregate(votes, found.pool_weights)

        def against_pool(voted: Array) -> PairedScores:
            rows = ScoredRows(votes.y, votes.classes, votes.row_weight * voted)
            return PairedScores(scoring, rows, whole)

        on_all_rows, points = against_pool(voted_on), []
        steps = spread_steps(len(data.sizes), _MOST_SIZES)
        for weights in [*map(data.weights_at, steps), found.weights_by_position]:
            outputs, voted = aggregate(votes, weights)
            # Under a mask, few members leave some rows without a vote.
            paired = on_all_rows if (voted == voted_on).all() else against_pool(voted)
            size = int(np.count_nonzero(weights))
            points.append(_point(paired, size, outputs, confidence))
        display = cls._from_points(points, scoring, confidence)
        display.parent_score = on_all_rows.reference_score
        display.parent_size = int(np.count_nonzero(found.pool_weights))
        display.loss = {one.scoring: one.loss for one in judged}.get(display.scoring)
        return display

    @classmethod
    def _from_points(cls, points: list[Point], scoring: Scoring, level: float) -> Self:
        """Sort the points by size. The last is the model's own, and wins its size."""
        by_size = {point.size: point for point in points}
        sizes, scores, low, high = np.transpose(sorted(by_size.values()))
        chosen, name = (points[-1].size, points[-1].score), scoring_name(scoring)
        return cls(sizes.astype(int), scores, low, high, chosen, name, confidence=level)

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on an Axes, or on a new figure."""
        ax, (size, score) = new_axes(ax), self.chosen
        kept, scores = self._drawn(score), self._drawn(self.scores)
        if len(self.sizes) > 1:
            ax.plot(self.sizes, scores, "o-", c=CHOSEN, ms=4, label="Other sizes")
        label = (
            f"Kept: {size:,} {self.unit.removesuffix('s') if size == 1 else self.unit}"
        )
        ax.plot(size, kept, "D", ms=10, mfc="none", mew=2, c="black", label=label)
        if self.parent_score is not None:
            self._draw_interval(ax)
            self._draw_parent(ax, self.parent_score)
        scale_sizes(ax, max(self.parent_size or 0, self.sizes[-1]))
        ax.set_xlabel(f"Number of {self.unit}")
        name = shown_metric(self.scoring, self._is_loss)
        ax.set_ylabel(f"{name} ({'lower' if self._is_loss else 'higher'} is better)")
        legend_above(ax)
        return self._finish(ax)

    @property
    def _is_loss(self) -> bool:
        # A user's "neg_recall" may well be the recall of the negative class.
        return says_loss(self.scoring) and not np.greater(self.scores, 0).any()

    def _drawn(self, scores: ArrayLike) -> Array:
        return np.asarray(scores, float) * (-1 if self._is_loss else 1)

    def _draw_interval(self, ax: Axes) -> None:
        label = f"{100 * self.confidence:g}% interval against the parent"
        low, high = np.ma.masked_invalid(self._drawn([self.low, self.high]))
        if len(self.sizes) > 1:
            ax.fill_between(self.sizes, low, high, fc=CHOSEN, alpha=0.2, label=label)
        else:
            ax.vlines(self.sizes, low, high, CHOSEN, lw=8, alpha=0.2, label=label)

    def _draw_parent(self, ax: Axes, score: float) -> None:
        label = "Parent"
        if self.parent_size is not None:
            label += f": {self.parent_size:,} {self.unit}"
            ax.plot(self.parent_size, self._drawn(score), "s", color=POOL)
        ax.axhline(float(self._drawn(score)), color=POOL, linestyle=":", label=label)
        if self.tried is not None:
            sizes, lost = self.tried
            label = "Sizes tried, on the rows that chose"
            scores = self._drawn(score - lost)
            ax.plot(sizes, scores, "x--", color=CRITERION, lw=1, label=label)
        if self.loss is not None:
            side = "above" if self._is_loss else "below"
            label = f"Tolerance: {self.loss:g} {side} the parent"
            limit = float(self._drawn(score - self.loss))
            ax.axhline(limit, color=RANDOM, linestyle="--", label=label)


def _scoring(
    given: Scoring | None, tolerated: Scoring | None, classes: Array, confidence: float
) -> Scoring:
    """Return the scoring to draw, and check the options."""
    scoring = given or tolerated or default_scoring(classes)
    check_scoring(scoring, classes)
    check_confidence("confidence", confidence)
    return scoring


def _point(
    paired: PairedScores, size: int, outputs: Outputs, confidence: float | None
) -> Point:
    """Score a model. The interval, if asked for, is added to the parent's score."""
    if confidence is None:
        return Point(size, paired.score(outputs))
    difference = paired.difference(outputs, confidence)
    return Point(size, *(paired.reference_score + value for value in difference))


def _parent_nodes(sample: Sample) -> int | None:
    if isinstance(model := sample.pruned.model, BasePruner):
        return model.pool_n_nodes_
    return None if sample.parent is None else count_tree_nodes(sample.parent.model)


def _member_stages(pruned: ReportedModel, X: Data) -> Iterator[Stage]:
    """Follow the path of the selection, or else the model's own stages."""
    model, X = pruned.model, pruned.transform(X)
    is_plain = keeps_pool(model) and model.voting_ != BLEND
    whole = whole_pool(pruned, X) if is_plain else None
    if whole is None or whole.threshold is not None:
        yield from _own_stages(model, X)
        return
    found = model.selection_
    members = dict(zip(whole.positions, whole.members, strict=True))
    subsets = found.path["members"]
    cache = PredictionCache(X, model.n_jobs, remember=True)
    for step in spread_steps(len(subsets), _MOST_SIZES):
        picked, counts = np.unique(subsets[step], return_counts=True)
        weights = counts * found.pool_weights[picked]
        voters = [members[at] for at in picked]
        ensemble = FittedEnsemble(voters, weights, found.vote_rule, picked)
        yield len(picked), ensemble.vote(cache).T


def _own_stages(model: Model, X: Data) -> Iterator[Stage]:
    """Add the chosen members one by one, keeping a blend's or a threshold's rule."""
    classes = getattr(model, "classes_", NO_CLASSES)
    shown = set(spread_steps(model.n_estimators_, _MOST_SIZES))
    votes = getattr(model, "staged_predict_proba", model.staged_predict)(X)
    stages = zip(votes, model.staged_predict(X), strict=True)
    for step, (vote, said) in enumerate(stages):
        if step in shown:
            decisions = task_of(classes).encode(said, classes, "predict", "the model")
            yield step + 1, Answers(np.atleast_2d(vote.T), decisions)


def _node_stages(
    sample: Sample, train: tuple[Data, ArrayLike], parent_nodes: int | None
) -> Iterator[Stage]:
    """Shrink the parent again, to budgets on either side of the model's own."""
    pruned = sample.pruned
    model, X_train = pruned.model, pruned.transform(train[0])
    X = pruned.transform(sample.features())
    budgets = {int(factor * model.n_nodes_) for factor in _BUDGET_FACTORS}
    fewest = MIN_NODES + len(sample.classes)  # Each class may need a tree.
    for budget in sorted(budgets):
        if fewest <= budget <= (parent_nodes or np.inf) / 2:
            twin = clone(model).set_params(max_nodes=budget)
            if hasattr(twin, "max_bytes"):
                twin.set_params(max_bytes=None)
            twin.fit(X_train, train[1])
            yield twin.n_nodes_, Answers.of_model(twin, X, sample.classes)
