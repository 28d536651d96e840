"""Every diagnostic of an ensemble in one object."""

from collections.abc import Iterator, Mapping, Sequence
from textwrap import wrap
from typing import ClassVar

import numpy as np
from numpy.typing import ArrayLike

from .._core.predictions.matrix import PredictionMatrix
from .._core.utils.docs import shared_docs
from .._tables.read import TableLike
from ._decompositions import split_error
from ._ensemble import EnsembleStats, as_stats
from ._formulas import MOMENT_MEASURES, ROW_MEASURES

MEASURES = (*MOMENT_MEASURES, *ROW_MEASURES, "q_statistic", "correlation")


class Report(Mapping[str, float]):
    """Named figures about an ensemble, and one figure about each of its members."""

    per_member: ClassVar[str]
    """The attribute that holds the members' figures."""
    number_format: ClassVar[str]
    note = ""
    """What a reader must know before comparing the figures with others."""

    def __init__(self, values: Mapping[str, float]) -> None:
        self._values = dict(values)

    @property
    def by_member(self) -> dict[str, float]:
        """Each member's figure, by its name."""
        return getattr(self, self.per_member)

    def __getitem__(self, key: str) -> float:
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __getattr__(self, name: str) -> float:
        if name in vars(self).get("_values", ()):
            return self._values[name]
        raise AttributeError(f"The report has no {name!r}.")

    def __dir__(self) -> list[str]:
        return [*super().__dir__(), *self._values]

    def __repr__(self) -> str:
        values = {key: value for key, value in self.items() if key != "n_members"}
        members = list(self.by_member.items())
        shown = dict(members[:10])
        style = self.number_format
        width = max(map(len, [*values, *shown]))
        lines = [f"{type(self).__name__} of {self['n_members']} members"]
        lines += wrap(self.note, 78, initial_indent="  ", subsequent_indent="  ")
        lines += [f"  {key:<{width}} {value:{style}}" for key, value in values.items()]
        lines += [self.per_member]
        lines += [f"  {name:<{width}} {value:{style}}" for name, value in shown.items()]
        if len(members) > len(shown):
            lines += [f"  and {len(members) - len(shown)} more"]
        return "\n".join(lines)


class DiversityReport(Report):
    """Diagnostics of an ensemble, read by key or by attribute.

    The keys are ``n_members``; ``ensemble_accuracy``, ``mean_accuracy``,
    ``best_accuracy`` and ``worst_accuracy``; each diversity measure by its name;
    ``good_diversity``, ``bad_diversity`` and ``net_diversity``; and ``min_margin``,
    ``median_margin`` and ``mean_margin``.

    Parameters
    ----------
    values : mapping of str to float
        The diagnostics.
    member_accuracies : mapping of str to float
        Each member's accuracy, by its name.

    Examples
    --------
    >>> from skdiversity.metrics import diversity_report
    >>> report = diversity_report([0, 1], [[0, 0], [1, 0]], names=["tree", "svm"])
    >>> report["disagreement"], report.mean_accuracy
    (0.5, 0.75)
    >>> report.member_accuracies
    {'tree': 1.0, 'svm': 0.5}
    """

    per_member, number_format = "member_accuracies", "8.4f"

    def __init__(
        self, values: Mapping[str, float], member_accuracies: Mapping[str, float]
    ) -> None:
        super().__init__(values)
        self.member_accuracies = dict(member_accuracies)


def named_positions(
    votes: PredictionMatrix, names: Sequence[str] | None
) -> dict[int, str]:
    """Return the name of each member by its position. The default is the table's."""
    n_members = votes.n_members
    names = votes.names if names is None else names
    labels = list(map(str, range(n_members) if names is None else names))
    if len(labels) != n_members or len(set(labels)) != n_members:
        raise ValueError(f"names must hold {n_members} distinct names, one per member.")
    return dict(enumerate(labels))


def report_on(stats: EnsembleStats, names: Mapping[int, str]) -> DiversityReport:
    """Report on an ensemble; `names` gives the members' names and their order."""
    terms = split_error(stats)
    counted = stats.row_weight > 0
    row_margins, weight = stats.margins()[counted], stats.row_weight[counted]
    median = np.quantile(row_margins, 0.5, weights=weight, method="inverted_cdf")
    values = {
        "n_members": stats.size,
        "ensemble_accuracy": 1 - terms.ensemble_error,
        "mean_accuracy": 1 - terms.individual_error,
        "best_accuracy": float(stats.accuracies.max()),
        "worst_accuracy": float(stats.accuracies.min()),
        **{name: stats.measure(name) for name in MEASURES},
        "good_diversity": terms.good,
        "bad_diversity": terms.bad,
        "net_diversity": terms.good - terms.bad,
        "min_margin": float(row_margins.min()),
        "median_margin": float(median),
        "mean_margin": float(np.average(row_margins, weights=weight)),
    }
    accuracies = stats.votes.accuracies.tolist()
    return DiversityReport(values, {name: accuracies[at] for at, name in names.items()})


@shared_docs
def diversity_report(
    y_true: ArrayLike,
    predictions: TableLike,
    *,
    weights: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    voting: str = "hard",
    names: Sequence[str] | None = None,
) -> DiversityReport:
    """Compute every diagnostic of an ensemble of up to 10,000 members.

    Parameters
    ----------
    $measure
    $voting
    names : sequence of str, default=None
        The members' names. By default, their positions.

    Returns
    -------
    DiversityReport
        A mapping that prints as a table.

    Examples
    --------
    >>> from skdiversity.metrics import diversity_report
    >>> diversity_report([0, 1], [[0, 0, 1], [1, 0, 1]])
    DiversityReport of 3 members
      ensemble_accuracy       1.0000
      mean_accuracy           0.6667
    ...
    """
    stats = as_stats(y_true, predictions, weights, sample_weight, classes, mask, voting)
    return report_on(stats, named_positions(stats.votes, names))
