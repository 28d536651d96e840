"""The display of loss against cost."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Self

import numpy as np
from numpy.typing import ArrayLike

from .._core.predictions.aggregate import staged_brier
from .._core.utils.checks import warn
from .._core.utils.typing import Array, Data, Model, Params
from .._prune.selection.result import Selection
from .._tables.table import one_line
from ..search import Costs
from ._base import (
    CHOSEN,
    CRITERION,
    POOL,
    RANDOM,
    PredictionDisplay,
    keep_literal,
    legend_above,
    new_axes,
    plain_log_ticks,
)
from ._data import PlotData, data_of_estimator, find_pruned

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_MOST_NAMES = 20
_CORNERS = [(x, y) for y in (6, -7, 16, -17, 26) for x in (4, -4)]


@dataclass(eq=False, repr=False)
class CostDisplay(PredictionDisplay):
    """Loss against cost: each member, the best subsets, the choice and the whole vote.

    The costs are those of the :class:`~skdiversity.search.Budget` that chose the
    members. Without one, every member costs 1.

    Parameters
    ----------
    names : sequence of str
        The members. Up to 20 are labelled.
    members, subsets : ndarray of shape (n_members, 2) and (n_subsets, 2)
        The cost and the loss of each member alone, and of the best subsets.
    chosen : ndarray of shape (2,)
        The same for the subset that was kept.
    pool : ndarray of shape (2,), default=None
        The same for the whole vote.
    exit_cost : float, default=None
        The expected cost of ``predict`` with early exit.
    cost_name, loss_name : str, default="Cost" and "Brier loss"
        What the axes show.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> from skdiversity.plot import CostDisplay
    >>> from skdiversity.search import Budget
    >>> y, votes = datasets.make_toy_votes()
    >>> search = Budget(4, cost=[9, 1, 1, 2, 1])
    >>> selection = select_members(y, votes, search=search, n_estimators=3)
    >>> display = CostDisplay.from_predictions(y, votes, selection)
    >>> float(display.chosen[0]), float(display.pool[0])
    (4.0, 14.0)
    """

    names: Sequence[str]
    members: Array
    subsets: Array
    chosen: Array
    pool: Array | None = None
    exit_cost: float | None = None
    cost_name: str = "Cost"
    loss_name: str = "Brier loss"

    _serves_regression = True

    @classmethod
    def from_estimator(  # type: ignore[override]
        cls,
        estimator: Model,
        X: Data = None,
        y: ArrayLike | None = None,
        *,
        sample_weight: ArrayLike | None = None,
        fit_params: Params | None = None,
        ax: Axes | None = None,
    ) -> Self:
        """Draw a fitted pruning estimator.

        Parameters
        ----------
        estimator : DiversityPruningClassifier or DiversityPruningRegressor
            Fitted. It may end a pipeline or be the best of a search.
        X, y, sample_weight : array-like, default=None
            Rows on which to measure the losses, for a pool that was given fitted. By
            default they are those that ``fit`` measured, and no member is asked.
        fit_params : dict, default=None
            What else ``fit`` got, such as ``groups``.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.

        Returns
        -------
        display
            With the numbers, ``ax_`` and ``figure_``.
        """
        pruned = find_pruned(estimator)
        model = pruned.model
        if (X is None) != (y is None):
            raise ValueError("Pass both X and y, or neither.")
        if y is not None and model.can_predict_pool(y):
            data = data_of_estimator(pruned, X, y, sample_weight, fit_params or {})
            display = cls._from_data(data)
            display.caveats = data.caveats
        else:
            if y is not None:
                warn(
                    "The losses that fit measured are drawn, and not those on these "
                    "rows, since the rest of the pool was not kept. Leave out X and y, "
                    "or prune a fitted pool."
                )
            display = cls._as_in_fit(model)
        exits = getattr(model, "early_exit_", None)
        if exits is not None and exits.stages and model.early_exit is not None:
            display.exit_cost = exits.cost
        return display.plot(ax)

    @classmethod
    def _as_in_fit(cls, model: Model) -> Self:
        found, report = model.selection_, model.member_report_
        path, is_working = found.cost_path or found.path, ~np.isnan(report["loss"])
        names, own = report["name"][is_working].tolist(), report["loss"][is_working]
        position = np.cumsum(is_working) - 1
        subsets = [position[subset] for subset in path["members"]]
        step = min(found.size, len(found.path["size"])) - 1
        losses, chosen = path["validation_loss"], found.path["validation_loss"][step]
        display = cls._priced(found, names, own, subsets, losses, chosen)
        caveats = ["Optimistic: the subsets are measured on rows that chose them."]
        picks = np.bincount(found.path["members"][step], None, len(found.pool_weights))
        weights = picks * found.pool_weights
        is_plain = np.allclose(weights / weights.sum(), found.weights_by_position)
        if model.shrunk_ or not is_plain:
            caveats.append("They are drawn before any weights or leaves were fitted.")
        display.caveats = caveats
        return display

    @classmethod
    def _from_data(cls, data: PlotData) -> Self:
        found, votes = data.selection, data.votes
        subsets = list((found.cost_path or found.path)["members"])
        if found.cost_path is None:
            subsets.append(np.flatnonzero(found.pool_weights))
        losses = staged_brier(votes, subsets, found.pool_weights)
        own = votes.member_losses
        (chosen,) = staged_brier(votes, [found.indices], found.weights_by_position)
        return cls._priced(found, data.names, own, subsets, losses, chosen)

    @classmethod
    def _priced(
        cls,
        found: Selection,
        names: list[str],
        member_losses: Array,
        subsets: list[Array],
        losses: ArrayLike,
        chosen_loss: float,
    ) -> Self:
        """Price the points. The last subset is the whole vote, if it holds everyone."""
        costs = found.costs or Costs.per_member(np.ones(len(names)), names, "members")
        alone = costs.overhead + costs.added(np.zeros(len(names)))
        points = np.column_stack([list(map(costs.of, subsets)), losses])
        is_whole = len(set(subsets[-1])) == np.count_nonzero(found.pool_weights)
        others = points[:-1] if is_whole and len(points) > 1 else points
        cost = len(found.indices) if found.cost is None else found.cost
        is_regression = found.classes is not None and not len(found.classes)
        return cls(
            names,
            np.column_stack([alone, member_losses]),
            others[np.argsort(others[:, 0], kind="stable")],
            np.array([cost, chosen_loss]),
            points[-1] if is_whole else None,
            cost_name=_name_cost(costs),
            loss_name="Mean squared error" if is_regression else "Brier loss",
        )

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw on some Axes, or on a new figure."""
        ax = new_axes(ax, (6.8, 5))
        ax.plot(*self.members.T, "o", color="#999999", ms=5, label="One member")
        ax.plot(*self.subsets.T, ".-", color=CHOSEN, label="Best subsets")
        if self.pool is not None:
            ax.plot(*self.pool, "s", color=POOL, ms=8, label="Whole vote")
            ax.axhline(self.pool[1], color=POOL, ls=":", lw=1)
        ax.plot(*self.chosen, "*", color=RANDOM, ms=15, label="Chosen")
        if self.exit_cost is not None:
            ends = [self.exit_cost, self.chosen[0]], [self.chosen[1]] * 2
            (line,) = ax.plot(*ends, "<--", color=CRITERION, ms=8, markevery=[0])
            line.set(label="Cost of predict with early exit", zorder=1.5)
        costs, losses = np.vstack([self.members, self.subsets, self.chosen]).T
        ax.set(xscale=_scale(costs), yscale=_scale(losses))
        ax.set(xlabel=self.cost_name, ylabel=self.loss_name)
        for axis in ax.xaxis, ax.yaxis:
            if axis.get_scale() == "log":
                plain_log_ticks(axis, "{x:g}", (1, 3))
        ax.margins(0.1)
        legend_above(ax)
        if len(self.names) <= _MOST_NAMES:
            self._label_members(ax)
        return self._finish(ax)

    def _label_members(self, ax: Axes) -> None:
        """Put each name at the first corner of its point where it covers nothing."""
        from matplotlib.transforms import Bbox

        ax.autoscale_view()
        dots = ax.transData.transform(np.vstack([self.members, self.chosen]))
        taken = [Bbox([dot - 3, dot + 3]) for dot in dots]
        for name, point in zip(self.names, self.members, strict=True):
            text = ax.annotate(
                one_line(name), point, (0, 0), textcoords="offset points"
            )
            text.set(va="center", size="small", color=POOL, in_layout=False)
            keep_literal([text])
            for x, y in _CORNERS:
                text.set(position=(x, y), ha="left" if x > 0 else "right")
                if not (box := text.get_window_extent()).count_overlaps(taken):
                    break
            taken.append(box)


def _scale(values: Array) -> str:
    return "log" if 0 < 10 * np.nanmin(values) < np.nanmax(values) else "linear"


def _name_cost(costs: Costs) -> str:
    if costs.unit == "seconds":
        rows = "one row" if costs.batch_size == 1 else f"{costs.batch_size:,} rows"
        return f"Seconds to predict {rows}"
    return f"Number of {costs.unit}" if costs.unit else "Cost"
