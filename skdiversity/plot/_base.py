"""What the displays share: the two ways to make one, and colours, axes and legends."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, ClassVar, Self

from numpy.typing import ArrayLike
from sklearn.base import is_regressor

from .._core.utils.docs import shared_docs
from .._core.utils.typing import Data, Model, Params
from .._prune.selection.result import Selection
from .._tables.read import TableLike
from ._data import PlotData, data_of_estimator, data_of_predictions, find_pruned

if TYPE_CHECKING:
    from matplotlib.artist import Artist
    from matplotlib.axes import Axes
    from matplotlib.axis import Axis
    from matplotlib.figure import Figure
    from matplotlib.text import Text

# From Okabe and Ito's palette. Each role also has its own line style or marker.
CHOSEN, POOL, RANDOM, CRITERION = "#0072B2", "#555555", "#D55E00", "#009E73"


class PredictionDisplay:
    """A display that is computed from the predictions of a pool."""

    _serves_regression: ClassVar[bool] = False
    caveats: Sequence[str] = ()
    """What a reader should know about the numbers. It is written on the plot."""

    @classmethod
    def _from_data(cls, data: PlotData) -> Self:
        raise NotImplementedError

    def plot(self, ax: Axes | None = None) -> Self:
        """Draw the stored numbers."""
        raise NotImplementedError

    @classmethod
    def from_estimator(
        cls,
        estimator: Model,
        X: Data,
        y: ArrayLike,
        *,
        sample_weight: ArrayLike | None = None,
        fit_params: Params | None = None,
        ax: Axes | None = None,
        **options: object,
    ) -> Self:
        """Draw a fitted pruning estimator on some rows.

        A pool that was given fitted is drawn on any rows. A pool that ``fit`` trained
        was not kept: on the rows that ``fit`` got it is trained again, and on others
        only the chosen members are drawn, with a warning. Rows that ``fit`` got are
        marked as optimistic.

        Parameters
        ----------
        estimator : DiversityPruningClassifier or DiversityPruningRegressor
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
        pruned = find_pruned(estimator)
        cls._check_task(is_regressor(pruned.model))
        data = data_of_estimator(pruned, X, y, sample_weight, fit_params or {})
        return cls._show(data, ax, options)

    @classmethod
    @shared_docs
    def from_predictions(
        cls,
        y_true: ArrayLike,
        predictions: TableLike,
        selection: Selection | None = None,
        *,
        classes: ArrayLike | None = None,
        mask: ArrayLike | None = None,
        sample_weight: ArrayLike | None = None,
        names: Sequence[str] | None = None,
        ax: Axes | None = None,
        **options: object,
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
        data = data_of_predictions(
            y_true, predictions, selection, classes, mask, sample_weight, names
        )
        cls._check_task(data.is_regression)
        return cls._show(data, ax, options)

    @classmethod
    def _check_task(cls, is_regression: bool) -> None:
        if is_regression and not cls._serves_regression:
            raise ValueError(
                f"{cls.__name__} is defined on votes for classes, so it cannot draw "
                "regressors. Use ScoreSizeDisplay, SelectionPathDisplay or "
                "PairwiseDiversityDisplay."
            )

    @classmethod
    def _show(cls, data: PlotData, ax: Axes | None, options: Params) -> Self:
        display = cls._from_data(data, **options)
        display.caveats = data.caveats
        return display.plot(ax)

    def _finish(self, ax: Axes) -> Self:
        keep_literal([ax.xaxis.label, ax.yaxis.label])
        if self.caveats:
            # Under the axis label, where it hides nothing.
            note = ax.annotate(
                "\n".join(self.caveats),
                (0.5, 0),
                (0, -4),
                xycoords=ax.xaxis.label,
                textcoords="offset points",
                ha="center",
                va="top",
                color=RANDOM,
                fontsize="small",
            )
            keep_literal([note])
        self.ax_, self.figure_ = ax, ax.figure
        return self


def new_figure(figsize: tuple[float, float] | None = None) -> Figure:
    """Return an empty figure that lays itself out."""
    try:
        import matplotlib.pyplot as plt
    except ImportError as error:
        message = "Plots need matplotlib. Run: pip install matplotlib"
        raise ImportError(message) from error
    return plt.figure(figsize=figsize, layout="constrained")


def new_axes(ax: Axes | None, figsize: tuple[float, float] | None = None) -> Axes:
    """Return `ax`, or the axes of a new figure."""
    return new_figure(figsize).add_subplot() if ax is None else ax


def keep_literal(texts: Iterable[Text], math: bool = False) -> None:
    """Keep matplotlib and TeX from reading users' names as markup, unless `math`."""
    for text in texts:
        # Other texts are left alone, so that a user can still put math into them.
        if not math and set(text.get_text()) & set("$%&#^~\\{}"):
            text.set(parse_math=False, usetex=False)


def scale_sizes(ax: Axes, largest: int) -> None:
    """Give the x axis whole numbers, on a log scale if they reach far."""
    from matplotlib.ticker import MaxNLocator

    if largest > 50:  # Most of the change is in the first few members.
        ax.set_xscale("log")
        plain_log_ticks(ax.xaxis, "{x:,.0f}", (1, 3) if largest < 5000 else (1,))
    else:
        ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5], integer=True))


def plain_log_ticks(axis: Axis, style: str, multiples: Sequence[int]) -> None:
    """Label a log axis in plain numbers, at some multiples of each power of ten."""
    from matplotlib.ticker import LogLocator, NullFormatter

    axis.set_major_locator(LogLocator(subs=multiples))
    axis.set_major_formatter(style)
    axis.set_minor_formatter(NullFormatter())


def legend_above(ax: Axes, handles: Sequence[Artist] | None = None) -> None:
    """Put a legend over the axes, where it hides no curve."""
    legend = ax.legend(
        handles=handles,
        ncols=2,
        loc="lower center",
        bbox_to_anchor=(0.5, 1),
        frameon=False,
    )
    keep_literal(legend.get_texts())
