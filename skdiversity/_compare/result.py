"""The result of a comparison: its tables, its tests and its file."""

import json
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING

from sklearn.utils import Bunch

from .._core.text_tables import TextTable, notebook_html
from .._core.utils.checks import check_option, check_share, is_count, warn
from .._core.utils.typing import Array, Params
from .._migrations import upgrade_comparison
from .records import (
    Record,
    checked_records,
    is_number,
    label_of,
    methods_called,
    score_keys,
)
from .score_table import ScoreTable, paper_table, summary_table
from .significance import average_ranks
from .storage import FilePath, write_json, writing

if TYPE_CHECKING:
    from pandas import DataFrame

_FORMAT_KEY, _FORMAT = "skdiversity_comparison", 2


class Comparison:
    """Test scores of several methods on the same splits.

    Ranks and tests treat each data set as one observation. With a single data set they
    use its splits. Those share rows, so every p-value then comes from Nadeau and
    Bengio's (2003) corrected resampled t-test. A method that failed anywhere is left
    out of ranks and tests.

    Where a method of this class takes `scoring`, that is the name of one of the metrics
    of the comparison. By default, it is the first.

    In what is returned as numbers, larger is always better, and a method's key is its
    name and size, as in "brier (5)". What is printed or drawn shows losses as positive
    numbers, and a size only for a method that has several. Arguments take either name.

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
    losses : list of str, default=()
        The metrics whose scores are negated losses. Names such as "neg_log_loss" need
        not be listed.
    test_ratios : dict of str to float, default=None
        The test rows per training row in each data set's splits, for the corrected
        t-test. By default, up to five splits are taken for that many folds, and more
        for repeats of five folds.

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

    def __init__(
        self,
        records: list[Record],
        scoring: str | Sequence[str],
        *,
        losses: Sequence[str] = (),
        test_ratios: Mapping[str, float] | None = None,
    ) -> None:
        self.scoring = scoring
        self.records = checked_records(records, self.metrics)
        self.losses = list(_positions("loss", losses, self.metrics))
        self.test_ratios = dict(test_ratios or {})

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
        import pandas as pd

        table = score_table(self, scoring)
        return pd.DataFrame(
            table.by_data_set(),
            index=pd.Index(table.datasets, name="dataset"),
            columns=pd.Index(table.methods, name="method"),
        )

    def to_latex(
        self,
        scoring: str | None = None,
        *,
        digits: int | None = None,
        spread: bool = True,
        control: str | None = None,
        alpha: float = 0.05,
        math: bool = False,
    ) -> str:
        """Return the mean scores as a LaTeX ``tabular``, for the booktabs package.

        Each row's best score is bold, as is any score that rounds to the same. The last
        rows give the average ranks, the mean sizes and, if they differ, the votes.

        Parameters
        ----------
        scoring : str, default=None
            The metric. By default, the first.
        digits : int, default=None
            The number of decimals. By default, a row's best score gets three or four
            significant digits. Very small and large scores get a power of ten.
        spread : bool, default=True
            Whether to follow each mean by the standard deviation over splits.
        control : str, default=None
            A method against which to mark the others. Each mark is a test of its own:
            Nadeau and Bengio's (2003) corrected resampled t-test over one data set's
            splits. Two more rows give each method's wins, ties and losses, and its
            corrected p-value from :meth:`wilcoxon`.
        alpha : float, default=0.05
            The significance level of the marks.
        math : bool, default=False
            Whether what stands between two dollar signs in a name is LaTeX math.

        Returns
        -------
        str
            The table, with special characters in its names escaped.
        """
        return self._paper(scoring, digits, spread, control, alpha).to_latex(math)

    def to_markdown(
        self,
        scoring: str | None = None,
        *,
        digits: int | None = None,
        spread: bool = True,
        control: str | None = None,
        alpha: float = 0.05,
        math: bool = False,
    ) -> str:
        """Return the table of :meth:`to_latex` in Markdown, with the same options."""
        return self._paper(scoring, digits, spread, control, alpha).to_markdown(math)

    def subset(
        self,
        methods: Sequence[str] | None = None,
        datasets: Sequence[str] | None = None,
    ) -> "Comparison":
        """Return a comparison of some methods on some data sets, in the order given.

        A method's name without a size stands for all its sizes. Ranks and tests then
        involve only these methods and data sets.
        """
        table = score_table(self, None)
        keys = None if methods is None else methods_called(methods, self.records)
        columns = _positions("method", keys, table.methods)
        rows = _positions("data set", datasets, table.datasets)
        kept = [
            r for r in self.records if label_of(r) in columns and r["dataset"] in rows
        ]
        kept.sort(key=lambda r: (rows[r["dataset"]], r["split"], columns[label_of(r)]))
        return Comparison(
            kept, self.scoring, losses=self.losses, test_ratios=self.test_ratios
        )

    def rename(
        self,
        methods: Mapping[str, str] | None = None,
        datasets: Mapping[str, str] | None = None,
        metrics: Mapping[str, str] | None = None,
    ) -> "Comparison":
        """Return a comparison with other names. Each dict maps old names to new ones.

        A method's name without a size stands for all its sizes. To order methods or
        data sets, use :meth:`subset`.
        """
        tables = [score_table(self, metric) for metric in self.metrics]
        method_of = {
            key: new
            for old, new in (methods or {}).items()
            for key in methods_called([old], self.records)
        }
        dataset_of = _renaming("data set", datasets, tables[0].datasets)
        metric_of = _renaming("metric", metrics, self.metrics)
        names = list(metric_of.values())
        old_keys, new_keys = score_keys(self.metrics), score_keys(names)
        key_of = {old_keys[old]: new_keys[new] for old, new in metric_of.items()}
        records = [
            {key_of.get(key, key): value for key, value in record.items()}
            | {
                "method": method_of.get(label_of(record), record["method"]),
                "dataset": dataset_of[record["dataset"]],
            }
            for record in self.records
        ]
        if len(set(map(label_of, records))) < len(tables[0].methods):
            raise ValueError(f"Two methods would have the same name under {methods}.")
        ratios = self.test_ratios.items()
        return Comparison(
            records,
            names[0] if isinstance(self.scoring, str) else names,
            losses=[metric_of[table.metric] for table in tables if table.is_loss],
            test_ratios={dataset_of[d]: r for d, r in ratios if d in dataset_of},
        )

    def scores(self, scoring: str | None = None) -> dict[str, Array]:
        """Return an unlabelled array of scores for each method that never failed.

        An array has the mean score of each data set, **in alphabetical order of their
        names**, or the score of each split if there is only one data set. For labels
        and the order given, use :meth:`table`.
        """
        return score_table(self, scoring).scores

    def ranks(self, scoring: str | None = None) -> dict[str, float]:
        """Return each method's average rank, the best (nearest to 1) first."""
        return average_ranks(self.scores(scoring))

    def friedman(self, scoring: str | None = None) -> Bunch:
        """Test whether any methods differ; return ``statistic`` and ``pvalue``.

        Friedman's test needs independent observations. For a single data set, the
        statistic is therefore the largest corrected t of any two methods, and the
        p-value is the smallest ``holm`` of :meth:`wilcoxon`.
        """
        table = score_table(self, scoring)
        if len(table.scores) < 3:
            raise ValueError("The Friedman test needs three methods without failures.")
        statistic, pvalue = table.tests.omnibus()
        return Bunch(statistic=statistic, pvalue=pvalue)

    def wilcoxon(
        self, control: str | None = None, *, scoring: str | None = None
    ) -> list[Record]:
        """Test pairs of methods, with Holm's correction.

        Several data sets get Wilcoxon's signed-rank test, and a single one gets the
        corrected resampled t-test. It warns if there are so few data sets, for so many
        tests, that no corrected p-value could fall below 0.05.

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
        table = score_table(self, scoring)
        if control is None:
            tests = table.tests.all_pairs()
        else:
            tests = table.tests.against(table.key_of(control))
        if note := table.tests.floor_note(len(tests)):
            warn(note)
        return tests

    def summary(self, scoring: str | None = None) -> list[Record]:
        """Return the printed table: one row per method, the best rank first.

        Values are averaged within each data set, then over the data sets, and are NaN
        for a method that failed anywhere. ``std`` is the spread of the score between
        splits, and ``p_vs_best`` is the p-value of the test of :meth:`wilcoxon` against
        the first row. Since any method might have come first, it is corrected for the
        number of all pairs.
        """
        return score_table(self, scoring).summary()

    def to_frame(
        self, summary: bool = False, *, scoring: str | None = None
    ) -> "DataFrame":
        """Return the records, or the summary of one metric, as a pandas DataFrame."""
        import pandas as pd

        table = score_table(self, scoring)
        if summary:
            return pd.DataFrame(table.summary()).set_index("method")
        frame = pd.DataFrame(self.records)
        # As objects, so that the count 1 does not turn into the fraction 1.0.
        sizes = [record["n_estimators"] for record in self.records]
        frame["n_estimators"] = pd.Series(sizes, dtype=object)
        if len(self.metrics) > 1:
            keys = score_keys(self.metrics)
            frame[f"test_{self.metrics[0]}"] = frame["score"]
            frame["score"] = frame[keys[table.metric]]
        return frame

    def save(self, path: FilePath) -> None:
        """Write the result as JSON, which later releases will read.

        The file's folder is made if it is missing.
        """
        fields = "scoring", "losses", "test_ratios", "records"
        stored = {_FORMAT_KEY: _FORMAT} | {name: getattr(self, name) for name in fields}
        with writing("the comparison", path):
            write_json(Path(path).expanduser(), stored)

    @classmethod
    def load(cls, path: FilePath) -> "Comparison":
        """Read a result that :meth:`save` wrote."""
        try:
            stored = json.loads(Path(path).expanduser().read_bytes())
            if not is_number(version := stored[_FORMAT_KEY]):
                raise ValueError(f"its format is {version!r}, not a number")
            if version > _FORMAT:
                raise ValueError("it has a newer format, so upgrade skdiversity")
            stored = upgrade_comparison(stored)
            return cls(
                stored["records"],
                stored["scoring"],
                losses=stored["losses"],
                test_ratios=stored["test_ratios"],
            )
        except (ValueError, TypeError, KeyError) as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(
                f"{path} is not a comparison as save() writes it: {problem}."
            ) from error

    def __setstate__(self, state: Params) -> None:
        vars(self).update(upgrade_comparison(state))

    def __repr__(self) -> str:
        return "\n\n".join(table.to_text() for table in self._summaries())

    def _repr_html_(self) -> str:
        return notebook_html(self._summaries())

    def _summaries(self) -> list[TextTable]:
        return [summary_table(score_table(self, metric)) for metric in self.metrics]

    def _paper(
        self,
        scoring: str | None,
        digits: int | None,
        spread: bool,
        control: str | None,
        alpha: float,
    ) -> TextTable:
        if digits is not None and (not is_count(digits) or digits < 0):
            raise ValueError(f"digits must be a count of decimals, but is {digits!r}.")
        check_share("alpha", alpha)
        table = score_table(self, scoring)
        control = None if control is None else table.key_of(control)
        return paper_table(table, digits, spread, control, alpha)


def score_table(result: Comparison, scoring: str | None) -> ScoreTable:
    """Return the scores under one metric; by default, the first."""
    metric = result.metrics[0] if scoring is None else scoring
    check_option("scoring", metric, result.metrics)
    return ScoreTable(
        result.records, result.metrics, metric, result.losses, result.test_ratios
    )


def _renaming(
    noun: str, changes: Mapping[str, str] | None, known: list[str]
) -> dict[str, str]:
    """Return the new name of everything that is `known`."""
    for old in changes or {}:
        check_option(noun, old, known)
    names = {name: name for name in known} | dict(changes or {})
    if len(set(names.values())) < len(names):
        raise ValueError(f"Two {noun}s would have the same name under {changes}.")
    return names


def _positions(
    noun: str, wanted: Sequence[str] | None, known: list[str]
) -> dict[str, int]:
    wanted = known if wanted is None else wanted
    names = [wanted] if isinstance(wanted, str) else list(wanted)
    for name in names:
        check_option(noun, name, known)
    return {name: at for at, name in enumerate(names)}
