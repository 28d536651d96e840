"""Gather what a display draws: a pool's predictions and a selection from it."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from .._core.models.structure import unwrap
from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.rules import MEAN
from .._core.predictions.tasks import REGRESSION
from .._core.utils.checks import warn
from .._core.utils.typing import Array, Data, Model, Params
from .._prune.base import BasePruner
from .._prune.selection.plan import BLEND
from .._prune.selection.result import Path, Selection, renumbered
from .._report.sample import ReportedModel
from .._tables.read import TableLike, read_table
from .._tables.validation import as_matrix, guess_task

OPTIMISTIC = "Optimistic: these rows had a part in choosing the model."


@dataclass
class PlotData:
    """Predictions and what was chosen from them."""

    votes: PredictionMatrix
    selection: Selection
    names: list[str]
    has_pool: bool
    """False if there is nothing but the chosen members."""
    caveats: list[str] = field(default_factory=list)

    @property
    def is_regression(self) -> bool:
        """Whether the members predict numbers."""
        return self.votes.task == REGRESSION

    @property
    def sizes(self) -> Array:
        """The number of picks at each step of the path."""
        return np.asarray(self.selection.path["size"])

    @property
    def subsets(self) -> list[Array]:
        """The picks at each step of the path."""
        return list(self.selection.path["members"])

    def weights_at(self, step: int) -> Array:
        """Return every member's voting weight at a step of the path."""
        picks = np.bincount(self.subsets[step], minlength=self.votes.n_members)
        return picks * self.selection.pool_weights

    def random_orders(self, count: int = 10) -> list[list[Array]]:
        """Return growing subsets of shuffled pools, as long as the path."""
        rng = np.random.default_rng(0)
        voters = np.flatnonzero(self.selection.pool_weights)
        sizes = self.sizes[self.sizes <= len(voters)]
        orders = (rng.permutation(voters) for _ in range(count))
        return [[order[:size] for size in sizes] for order in orders]


def spread_steps(n_steps: int, count: int) -> Array:
    """Return up to `count` positions that are evenly spaced on a log scale."""
    return np.unique(np.geomspace(1, n_steps, count).round().astype(int)) - 1


def find_pruned(model: Model) -> ReportedModel:
    """Find the fitted pruning estimator in a pipeline or a search."""
    inner = unwrap(model)
    if not isinstance(inner.core, BasePruner):
        raise TypeError(
            "The model must be a fitted DiversityPruningClassifier or "
            "DiversityPruningRegressor, alone or in a pipeline or search, not "
            f"{type(inner.core).__name__}."
        )
    check_is_fitted(inner.core)
    return ReportedModel.of(model)


def data_of_estimator(
    pruned: ReportedModel,
    X: Data,
    y: ArrayLike,
    sample_weight: ArrayLike | None,
    fit_params: Params,
) -> PlotData:
    """Ask a pruning estimator's whole pool, or else its chosen members."""
    model, X = pruned.model, pruned.transform(X)
    found, has_pool = model.selection_, model.can_predict_pool(y)
    if has_pool:
        arrays = dict(model.pool_predictions(X, y, sample_weight, **fit_params))
        names = list(model.pool_diversity_.by_member)
        found = renumbered(found, names)  # Members that failed are not drawn.
    elif model.shrunk_:
        raise ValueError(
            "This display draws whole trees, which were not kept: shrunk trees mean "
            "nothing one by one. Pass the rows that fit got, or use ScoreSizeDisplay."
        )
    else:
        warn(
            "Only the chosen members are drawn, since the rest of the pool was not "
            "kept. To see the whole pool, pass the rows that fit got, or prune a "
            "fitted pool."
        )
        arrays = {"y_true": y, "predictions": model.member_predictions(X)}
        arrays["classes"] = getattr(model, "classes_", None)
        arrays["sample_weight"] = sample_weight
        chosen = _keeping_all(found.weights, found.voting)
        found = replace(chosen, rule=found.vote_rule)
        names = model.selected_names_
    data = _plot_data(arrays, found, names, has_pool)
    if model.has_seen(X):
        data.caveats.append(OPTIMISTIC)
    if model.shrunk_:
        data.caveats.append("These are the trees before they were shrunk.")
    return data


def data_of_predictions(
    y_true: ArrayLike,
    predictions: TableLike,
    selection: Selection | None,
    classes: ArrayLike | None,
    mask: ArrayLike | None,
    sample_weight: ArrayLike | None,
    names: Sequence[str] | None,
) -> PlotData:
    """Check stored predictions against a selection from them."""
    chosen_on = None if selection is None else selection.classes
    if classes is None and chosen_on is not None and len(chosen_on):
        is_enough = np.isin(np.asarray(y_true), chosen_on).all()
        classes = chosen_on if is_enough else None
    table = read_table(y_true, predictions, classes, mask)
    table = table.in_order_of(selection.pool_names if selection else None)
    arrays: Params = {"y_true": y_true, "predictions": table, "classes": classes}
    arrays["sample_weight"] = sample_weight
    n_members, rule = table.n_members, "hard" if table.holds_labels else "soft"
    if classes is None and guess_task(y_true, table) == REGRESSION:
        rule = MEAN.name
    found = selection or _keeping_all(np.ones(n_members), rule)
    labels = list(map(str, table.names if names is None else names))
    if not len(found.pool_weights) == len(labels) == n_members:
        raise ValueError(
            f"predictions has {n_members} members, but the selection was made from "
            f"{len(found.pool_weights)} and there are {len(labels)} names. Pass "
            "the predictions of the whole pool."
        )
    return _plot_data(arrays, found, labels, has_pool=selection is not None)


def _plot_data(
    arrays: Params, found: Selection, names: list[str], has_pool: bool
) -> PlotData:
    votes = as_matrix(**arrays, voting=found.vote_rule.name).informative()
    data = PlotData(votes, found, names, has_pool)
    if found.voting == BLEND:
        data.caveats.append(
            "The members are drawn in a plain vote, not in their blend."
        )
    return data


def _keeping_all(weights: Array, voting: str) -> Selection:
    order = np.arange(len(weights))
    path: Path = {"size": order + 1, "members": [order[: at + 1] for at in order]}
    return Selection(order, weights / weights.sum(), path, voting, len(order), weights)
