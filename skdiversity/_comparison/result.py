"""The result of a comparison: its tables, its tests and its file."""

import json
import os
from collections.abc import Sequence
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING

import numpy as np
from sklearn.utils import Bunch

from .._utils.checks import check_option, warn
from .._utils.typing import Array
from .files import write_json
from .records import Record, check_records, is_number, label_of, score_keys
from .sheet import ScoreSheet
from .significance import average_ranks, floor_note, friedman_test, wilcoxon_tests

if TYPE_CHECKING:
    from pandas import DataFrame

FORMAT = 2
"""Format 2 added fields to the records, and allows a list of names as ``scoring``.

Readers take a field that is absent as unknown, so format 1 needs no conversion.
"""
_FORMAT_KEY = "skdiversity_comparison"


class Comparison:
    """Test scores of several methods on the same splits.

    Ranks and tests treat each data set as one observation. With a single data set they
    use its splits, which share rows, so its p-values are too small: read them as a
    guide. A method that failed anywhere is left out of both.

    Where a method of this class takes `scoring`, that is the name of one of the metrics
    of the comparison. By default, it is the first.

    Parameters
    ----------
    records : list of dict
        One per data set, split, method and size, with ``dataset``, ``split``,
        ``method``, ``n_estimators``, ``score`` and ``error`` (None if it worked).
        ``score`` is the first metric, and each further one is under ``test_<name>``.
        The other fields are None where they do not apply: ``voting``, ``n_members``,
        ``n_nodes``, the ``seconds`` spent pruning, and the diversity on the test rows.
        That is ``disagreement`` and ``double_fault``, or for regression ``ambiguity``
        and ``residual_correlation``.
    scoring : str or list of str
        The name of the metric, or the names of several.

    Examples
    --------
    >>> from sklearn.ensemble import BaggingClassifier
    >>> from skdiversity import compare_criteria, datasets
    >>> suite = datasets.load_classification_suite(["wine", "iris"])
    >>> result = compare_criteria(suite, pool=BaggingClassifier(), criteria=["brier"])
    >>> list(result.table().index)
    ['wine', 'iris']
    >>> list(result.table().columns)
    ['whole pool', 'best single', 'brier (auto)', 'random subset (auto)',
     'fresh ensemble (auto)']
    """

    def __init__(self, records: list[Record], scoring: str | Sequence[str]) -> None:
        self.records = records
        self.scoring = scoring
        check_records(records, self.metrics)

    @property
    def metrics(self) -> list[str]:
        """The names of the metrics."""
        return [self.scoring] if isinstance(self.scoring, str) else list(self.scoring)

    @property
    def failures(self) -> list[Record]:
        """The records whose ``error`` says why they lack a score."""
        return [record for record in self.records if record["error"] is not None]

    def table(self, scoring: str | None = None) -> "DataFrame":
        """Return the mean scores as a pandas DataFrame of data sets by methods.

        Both are in the order given. A cell is NaN if any of its splits failed.
        """
        pd, sheet = _pandas("table"), self._sheet(scoring)
        return pd.DataFrame(
            sheet.by_data_set(np.mean),
            index=pd.Index(sheet.datasets, name="dataset"),
            columns=pd.Index(sheet.methods, name="method"),
        )

    def to_latex(
        self, scoring: str | None = None, *, digits: int = 3, spread: bool = True
    ) -> str:
        """Return :meth:`table` as a LaTeX ``tabular``, for the booktabs package.

        Each row's best score is bold, as is any score that rounds to the same. The last
        rows give the average ranks, the mean sizes and, if they differ, the votes.

        Parameters
        ----------
        scoring : str, default=None
            The metric. By default, the first.
        digits : int, default=3
            The number of decimals.
        spread : bool, default=True
            Whether to follow each mean by the standard deviation over splits.

        Returns
        -------
        str
            The table, with special characters in its names escaped.
        """
        return self._sheet(scoring).paper_table(digits, spread).to_latex()

    def to_markdown(
        self, scoring: str | None = None, *, digits: int = 3, spread: bool = True
    ) -> str:
        """Return the table of :meth:`to_latex` in Markdown, with the same options."""
        return self._sheet(scoring).paper_table(digits, spread).to_markdown()

    def subset(
        self,
        methods: Sequence[str] | None = None,
        datasets: Sequence[str] | None = None,
    ) -> "Comparison":
        """Return a comparison of some methods on some data sets, in the order given.

        Name them as :meth:`table` does. Ranks and tests then involve only these.
        """
        sheet = self._sheet(None)
        columns = _positions("method", methods, sheet.methods)
        rows = _positions("data set", datasets, sheet.datasets)
        kept = [
            r for r in self.records if label_of(r) in columns and r["dataset"] in rows
        ]
        kept.sort(key=lambda r: (rows[r["dataset"]], r["split"], columns[label_of(r)]))
        return Comparison([dict(record) for record in kept], self.scoring)

    def scores(self, scoring: str | None = None) -> dict[str, Array]:
        """Return an unlabelled array of scores for each method that never failed.

        An array has the mean score of each data set, **in alphabetical order of their
        names**, or the score of each split if there is only one data set. For labels
        and the order given, use :meth:`table`.
        """
        return self._sheet(scoring).scores

    def ranks(self, scoring: str | None = None) -> dict[str, float]:
        """Return each method's average rank, the best (nearest to 1) first."""
        return average_ranks(self.scores(scoring))

    def friedman(self, scoring: str | None = None) -> Bunch:
        """Test whether any methods differ; return ``statistic`` and ``pvalue``."""
        statistic, pvalue = friedman_test(self.scores(scoring))
        return Bunch(statistic=statistic, pvalue=pvalue)

    def wilcoxon(
        self, control: str | None = None, *, scoring: str | None = None
    ) -> list[Record]:
        """Test pairs of methods by signed ranks, with Holm's correction.

        It warns if there are so few data sets, for so many tests, that no corrected
        p-value could fall below 0.05.

        Parameters
        ----------
        control : str, default=None
            Compare only this method with each other one. By default, all pairs.
        scoring : str, default=None
            The metric. By default, the first.

        Returns
        -------
        list of dict
            ``first``, ``second``, their mean ``difference``, ``pvalue`` and ``holm``.
        """
        sheet = self._sheet(scoring)
        tests = wilcoxon_tests(sheet.scores, control)
        if note := floor_note(sheet.scores, len(tests), sheet.unit):
            warn(note)
        return tests

    def summary(self, scoring: str | None = None) -> list[Record]:
        """Return the printed table: one row per method, the best rank first.

        Values are averaged within each data set, then over the data sets. ``std`` is
        the spread of the score between splits, and ``p_vs_best`` is the Holm-corrected
        Wilcoxon p-value against the first row.
        """
        return self._sheet(scoring).summary()

    def to_frame(
        self, summary: bool = False, *, scoring: str | None = None
    ) -> "DataFrame":
        """Return the records, or the summary of one metric, as a pandas DataFrame."""
        pd, sheet = _pandas("to_frame"), self._sheet(scoring)
        if summary:
            return pd.DataFrame(sheet.summary()).set_index("method")
        frame = pd.DataFrame(self.records)
        # As objects, so that the count 1 does not turn into the fraction 1.0.
        sizes = [record["n_estimators"] for record in self.records]
        frame["n_estimators"] = pd.Series(sizes, dtype=object)
        if len(self.metrics) > 1:
            keys = score_keys(self.metrics)
            frame[f"test_{self.metrics[0]}"] = frame["score"]
            frame["score"] = frame[keys[sheet.metric]]
        return frame

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result as JSON, which later releases will read."""
        write_json(
            path,
            {_FORMAT_KEY: FORMAT, "scoring": self.scoring, "records": self.records},
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Comparison":
        """Read a result that :meth:`save` wrote, in this release or an earlier one."""
        try:
            stored = json.loads(Path(path).read_bytes())
            if not is_number(version := stored[_FORMAT_KEY]):
                raise ValueError(f"its format is {version!r}, not a number")
            if version > FORMAT:
                raise ValueError("it has a newer format, so upgrade skdiversity")
            return cls(stored["records"], stored["scoring"])
        except (ValueError, TypeError, KeyError) as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(
                f"{path} is not a comparison as save() writes it: {problem}."
            ) from error

    def __repr__(self) -> str:
        sheets = map(self._sheet, self.metrics)
        return "\n\n".join(sheet.summary_table().to_text() for sheet in sheets)

    def _repr_html_(self) -> str:
        sheets = map(self._sheet, self.metrics)
        return "".join(sheet.summary_table().to_html() for sheet in sheets)

    def _sheet(self, scoring: str | None) -> ScoreSheet:
        metric = self.metrics[0] if scoring is None else scoring
        check_option("scoring", metric, self.metrics)
        return ScoreSheet(self.records, self.metrics, metric)


def _positions(
    noun: str, wanted: Sequence[str] | None, known: list[str]
) -> dict[str, int]:
    if wanted is None:
        return {name: at for at, name in enumerate(known)}
    names = [wanted] if isinstance(wanted, str) else list(wanted)
    for name in names:
        check_option(noun, name, known)
    return {name: at for at, name in enumerate(names)}


def _pandas(caller: str) -> ModuleType:
    try:
        import pandas as pd
    except ImportError as error:
        raise ImportError(f"{caller} needs pandas. Run: pip install pandas") from error
    return pd
