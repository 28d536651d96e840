"""What the displays share: gathering predictions, axes and colours."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike

from .._estimator.classifier import DiversityPruningClassifier
from .._pool.structure import unwrap
from .._predictions.matrix import PredictionMatrix
from .._predictions.validation import as_matrix, as_prediction_array
from .._selection.result import Selection
from .._utils.checks import warn
from .._utils.docs import shared_docs
from .._utils.typing import Array

# From Okabe and Ito's palette. Each role also has its own line style or marker.
CHOSEN, POOL, RANDOM, CRITERION = "#0072B2", "#555555", "#D55E00", "#009E73"


def new_axes(ax: Any, **options: Any) -> Any:
    """Return `ax`, or the axes of a new figure."""
    if ax is not None:
        return ax
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        raise ImportError(
            "Plots need matplotlib. Run: pip install matplotlib"
        ) from error
    return plt.subplots(layout="constrained", **options)[1]


@dataclass
class Scene:
    """Predictions and what was chosen from them."""

    votes: PredictionMatrix
    arrays: dict[str, Any]
    """The same predictions, as keyword arguments of the metrics."""
    selection: Selection
    names: list[str]
    has_pool: bool
    """False if there is nothing but the chosen members."""

    def random_orders(self, count: int = 10) -> list[list[Array]]:
        """Return growing subsets of shuffled pools, as long as the path."""
        rng = np.random.default_rng(0)
        voters = np.flatnonzero(self.selection.pool_weights)
        sizes = [size for size in self.selection.path["size"] if size <= len(voters)]
        orders = (rng.permutation(voters) for _ in range(count))
        return [[order[:size] for size in sizes] for order in orders]


class PredictionDisplay:
    """A display that is computed from the predictions of a pool."""

    @classmethod
    def _from_scene(cls, scene: Scene, *args: Any, **options: Any) -> Self:
        raise NotImplementedError

    def plot(self, ax: Any = None) -> Self:
        """Draw the stored numbers."""
        raise NotImplementedError

    @classmethod
    def from_estimator(
        cls,
        estimator: Any,
        X: Any,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        fit_params: dict[str, Any] | None = None,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Draw a fitted pruning classifier on some rows.

        A pool that was given fitted is drawn on any rows. A pool that ``fit`` trained
        was not kept: on the rows that ``fit`` got it is trained again, and on others
        only the chosen members are drawn, with a warning.

        Parameters
        ----------
        estimator : DiversityPruningClassifier
            Fitted. It may end a pipeline or be the best of a search.
        X, y, sample_weight : array-like
            The rows to draw.
        fit_params : dict, default=None
            What else ``fit`` got, such as ``groups``.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **options : dict
            The display's own options.

        Returns
        -------
        display
            With the numbers, ``ax_`` and ``figure_``.
        """
        inner = unwrap(estimator)
        model = inner.core
        if not isinstance(model, DiversityPruningClassifier):
            raise TypeError(
                "estimator must be a fitted DiversityPruningClassifier, not "
                f"{type(model).__name__}."
            )
        found = model.selection_
        for step in inner.steps:
            X = step.transform(X)
        if model.can_predict_pool(y):
            stored = model.pool_predictions(X, y, sample_weight, **(fit_params or {}))
            names = list(model.pool_diversity_.member_accuracies)
            return cls.from_predictions(
                **stored, selection=found, names=names, ax=ax, **options
            )
        warn(
            "Only the chosen members are drawn, since the rest of the pool was not "
            "kept. To see the whole pool, pass the rows that fit got, or prune a "
            "fitted pool."
        )
        arrays: dict[str, Any] = {
            "y_true": y,
            "predictions": model.member_predictions(X),
        }
        arrays |= {"classes": model.classes_, "sample_weight": sample_weight}
        whole = _keeping_all(found.weights, found.voting)
        scene = _scene(arrays, whole, model.selected_names_, has_pool=False)
        return cls._from_scene(scene, **options).plot(ax)

    @classmethod
    @shared_docs
    def from_predictions(
        cls,
        y_true: ArrayLike,
        predictions: ArrayLike,
        selection: Selection | None = None,
        *,
        classes: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        names: Sequence[str] | None = None,
        ax: Any = None,
        **options: Any,
    ) -> Self:
        """Draw stored predictions of a pool, and a selection from it.

        Parameters
        ----------
        $predictions
        selection : Selection, default=None
            From :func:`~skdiversity.select_members`, on these rows or others. By
            default, all members in their order.
        $classes
        $mask
        $sample_weight
        names : sequence of str, default=None
            The members' names.
        ax : matplotlib Axes, default=None
            Where to draw. By default, a new figure.
        **options : dict
            The display's own options.

        Returns
        -------
        display
            With the numbers, ``ax_`` and ``figure_``.
        """
        array = as_prediction_array(predictions)
        arrays = {"y_true": y_true, "predictions": array, "classes": classes}
        arrays |= {"mask": mask, "sample_weight": sample_weight}
        n_members, rule = array.shape[1], "hard" if array.ndim == 2 else "soft"
        found = selection or _keeping_all(np.ones(n_members), rule)
        labels = list(map(str, range(n_members) if names is None else names))
        if not len(found.pool_weights) == len(labels) == n_members:
            raise ValueError(
                f"predictions has {n_members} members, but the selection was made from "
                f"{len(found.pool_weights)} and there are {len(labels)} names. Pass "
                "the predictions of the whole pool."
            )
        scene = _scene(arrays, found, labels, has_pool=selection is not None)
        return cls._from_scene(scene, **options).plot(ax)

    def _finish(self, ax: Any) -> Self:
        self.ax_, self.figure_ = ax, ax.figure
        return self


def _scene(
    arrays: dict[str, Any], found: Selection, names: list[str], has_pool: bool
) -> Scene:
    votes = as_matrix(**arrays, voting=found.voting).informative()
    return Scene(votes, arrays, found, names, has_pool)


def _keeping_all(weights: Array, voting: str) -> Selection:
    order = np.arange(len(weights))
    path = {"size": order + 1, "members": [order[: at + 1] for at in order]}
    return Selection(order, weights / weights.sum(), path, voting, len(order), weights)
