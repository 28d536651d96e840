"""The result of a comparison: its table, its tests and its file."""

import html
import json
import os
from collections import Counter, defaultdict
from itertools import combinations, product
from numbers import Real
from pathlib import Path
from typing import Any

import numpy as np
from scipy import stats
from sklearn.utils import Bunch

from .._utils.typing import Array

FORMAT = 1
_FORMAT_KEY = "skdiversity_comparison"
_AVERAGED = ("n_members", "disagreement", "double_fault", "seconds")
_FIELDS = {"dataset", "split", "method", "n_estimators", "score", "error", *_AVERAGED}
_STYLES = {"n_members": ".1f", "rank": ".2f", "seconds": ".3f", "failed": "d"}


class Comparison:
    """Test scores of several methods on the same splits.

    Ranks and tests treat each data set as one observation. With a single data set they
    use its splits, which share rows, so its p-values are too small: read them as a
    guide. A method that failed anywhere is left out of both.

    Parameters
    ----------
    records : list of dict
        One per data set, split, method and size: ``dataset``, ``split``, ``method``,
        ``n_estimators``, ``score``, ``n_members``, ``disagreement`` and
        ``double_fault`` on the test rows, ``seconds`` spent selecting, and ``error``
        (None if it worked).
    scoring : str
        The name of the score.

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from sklearn.ensemble import BaggingClassifier
    >>> from skdiversity import compare_criteria
    >>> X, y = load_iris(return_X_y=True)
    >>> result = compare_criteria(X, y, pool=BaggingClassifier(), criteria=["brier"])
    >>> list(result.summary()[0])
    ['method', 'score', 'std', 'n_members', 'disagreement', 'double_fault', 'seconds',
     'rank', 'p_vs_best', 'failed']
    """

    def __init__(self, records: list[dict[str, Any]], scoring: str) -> None:
        _check_records(records)
        self.records = records
        self.scoring = scoring

    @property
    def failures(self) -> list[dict[str, Any]]:
        """The records whose ``error`` says why they have no score."""
        return [record for record in self.records if record["error"] is not None]

    def scores(self) -> dict[str, Array]:
        """Return each method's score per data set, or per split if there is one set."""
        table = {}
        for label, by_data in self._grouped().items():
            if not any(
                r["error"] is not None for rows in by_data.values() for r in rows
            ):
                values = [
                    [record["score"] for record in rows] for rows in by_data.values()
                ]
                observed = values[0] if len(values) == 1 else list(map(np.mean, values))
                table[label] = np.round(observed, 12)  # Rounding must not break ties.
        return table

    def ranks(self) -> dict[str, float]:
        """Return each method's average rank, the best (nearest to 1) first."""
        table = self.scores()
        if not table:
            return {}
        ranks = stats.rankdata(-np.array(list(table.values())), axis=0).mean(axis=1)
        return dict(
            sorted(zip(table, ranks.tolist(), strict=True), key=lambda pair: pair[1])
        )

    def friedman(self) -> Bunch:
        """Test whether any methods differ; return ``statistic`` and ``pvalue``."""
        table = np.array(list(self.scores().values()))
        if len(table) < 3:
            raise ValueError("The Friedman test needs three methods without failures.")
        if (table == table[0]).all():
            return Bunch(statistic=0.0, pvalue=1.0)
        result = stats.friedmanchisquare(*table)
        return Bunch(statistic=float(result.statistic), pvalue=float(result.pvalue))

    def wilcoxon(self, control: str | None = None) -> list[dict[str, Any]]:
        """Test pairs of methods by signed ranks, with Holm's correction.

        Parameters
        ----------
        control : str, default=None
            Compare only this method with each other one. By default, all pairs.

        Returns
        -------
        list of dict
            ``first``, ``second``, their mean ``difference``, ``pvalue`` and ``holm``.
        """
        table = self.scores()
        if control is not None and control not in table:
            raise ValueError(
                f"control must be one of {list(table)}, but is {control!r}."
            )
        pairs = [(str(control), other) for other in table if other != control]
        tests: list[dict[str, Any]] = []
        for first, second in combinations(table, 2) if control is None else pairs:
            gaps = (table[first] - table[second]).round(12)
            test: dict[str, Any] = {
                "first": first,
                "second": second,
                "difference": float(gaps.mean()),
            }
            tests.append(test | {"pvalue": _signed_rank_pvalue(gaps)})
        adjusted = 0.0
        for place, test in enumerate(sorted(tests, key=lambda test: test["pvalue"])):
            adjusted = max(adjusted, (len(tests) - place) * test["pvalue"])
            test["holm"] = min(adjusted, 1.0)
        return tests

    def summary(self) -> list[dict[str, Any]]:
        """Return the printed table: one row per method, the best rank first.

        Values are averaged within each data set, then over the data sets. ``std`` is
        the spread of the score between splits, and ``p_vs_best`` is the Holm-corrected
        Wilcoxon p-value against the first row.
        """
        ranks = self.ranks()
        tests = self.wilcoxon(next(iter(ranks))) if ranks else []
        p_values = {test["second"]: test["holm"] for test in tests}
        rows = []
        for label, by_data in self._grouped().items():
            worked = [
                [r for r in records if r["error"] is None]
                for records in by_data.values()
            ]
            rows.append(
                {
                    "method": label,
                    "score": _average(worked, "score", np.mean),
                    "std": _average(worked, "score", _spread),
                    **{name: _average(worked, name, np.mean) for name in _AVERAGED},
                    "rank": ranks.get(label, np.nan),
                    "p_vs_best": p_values.get(label, np.nan),
                    "failed": sum(map(len, by_data.values())) - sum(map(len, worked)),
                }
            )
        return sorted(rows, key=lambda row: ranks.get(row["method"], np.inf))

    def to_frame(self, summary: bool = False) -> Any:
        """Return the records, or the summary, as a pandas DataFrame."""
        try:
            import pandas as pd
        except ImportError as error:
            raise ImportError(
                "to_frame needs pandas. Run: pip install pandas"
            ) from error
        if summary:
            return pd.DataFrame(self.summary()).set_index("method")
        sizes = pd.Series(
            [record["n_estimators"] for record in self.records], dtype=object
        )
        return pd.DataFrame(self.records).assign(n_estimators=sizes)  # 1 is not 1.0.

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the result as JSON, which later releases will read."""
        write_json(
            path,
            {_FORMAT_KEY: FORMAT, "scoring": self.scoring, "records": self.records},
        )

    @classmethod
    def load(cls, path: str | os.PathLike[str]) -> "Comparison":
        """Read a result that :meth:`save` wrote."""
        try:
            stored = json.loads(Path(path).read_bytes())
            if stored[_FORMAT_KEY] > FORMAT:
                raise ValueError("it has a newer format, so upgrade skdiversity")
            return cls(stored["records"], stored["scoring"])
        except (ValueError, TypeError, KeyError) as error:
            problem = f"it lacks {error}" if isinstance(error, KeyError) else error
            raise ValueError(
                f"{path} is not a comparison as save() writes it: {problem}."
            ) from error

    def __repr__(self) -> str:
        cells = self._cells()
        widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
        lines = [
            "  ".join([row[0].ljust(widths[0]), *map(str.rjust, row[1:], widths[1:])])
            for row in cells
        ]
        return "\n".join([self._caption(), *lines])

    def _repr_html_(self) -> str:
        rows = [
            "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in row)
            for at, row in enumerate(self._cells())
            for tag in ["td" if at else "th"]
        ]
        body = "".join(f"<tr>{row}</tr>" for row in rows)
        return f"<table><caption>{html.escape(self._caption())}</caption>{body}</table>"

    def _caption(self) -> str:
        n_sets = len({record["dataset"] for record in self.records})
        n_splits = len(
            {(record["dataset"], record["split"]) for record in self.records}
        )
        sets = "1 data set" if n_sets == 1 else f"{n_sets} data sets"
        text = f"Test {self.scoring} on {n_splits} splits of {sets}"
        if len(self.scores()) < 3:
            return text
        return f"{text}; Friedman p = {self.friedman().pvalue:.3g}"

    def _cells(self) -> list[list[str]]:
        rows = self.summary()
        names = [name for name in rows[0] if name != "failed" or self.failures]

        def cell(value: Any, name: str) -> str:
            if isinstance(value, str):
                return value
            return "-" if np.isnan(value) else format(value, _STYLES.get(name, ".4f"))

        return [names, *([cell(row[name], name) for name in names] for row in rows)]

    def _grouped(self) -> dict[str, dict[str, list[dict[str, Any]]]]:
        """Group the records by method and data set, in one order for every method."""
        groups: dict[str, Any] = {}
        for record in sorted(self.records, key=lambda r: (r["dataset"], r["split"])):
            by_data = groups.setdefault(_label(record), defaultdict(list))
            by_data[record["dataset"]].append(record)
        return groups


def write_json(path: str | os.PathLike[str], value: Any) -> None:
    """Write a file whole or not at all, so that an interrupt cannot spoil it."""
    partial = Path(f"{os.fspath(path)}.partial")
    partial.write_text(json.dumps(value, indent=1, allow_nan=False), encoding="utf-8")
    partial.replace(path)


def _label(record: dict[str, Any]) -> str:
    size = record["n_estimators"]
    return str(record["method"]) + ("" if size is None else f" ({size})")


def _check_records(records: list[dict[str, Any]]) -> None:
    if not records:
        raise ValueError("there are no records")
    for at, record in enumerate(records):
        if missing := _FIELDS - set(record):
            raise ValueError(f"record {at} lacks {sorted(missing)}")
        for name in [
            "split",
            *(("score", *_AVERAGED) if record["error"] is None else ()),
        ]:
            if not isinstance(record[name], Real) or not np.isfinite(record[name]):
                raise ValueError(
                    f"record {at} has {name}={record[name]!r}, not a number"
                )
        if isinstance(size := record["n_estimators"], float) and size > 1:
            raise ValueError(
                f"record {at} has n_estimators={size}, not a count or a fraction"
            )
    # The tests pair scores by position, so a gap or a repeat would mislead them.
    found = Counter((_label(r), (r["dataset"], r["split"])) for r in records)
    for label, place in product(*map(dict.fromkeys, zip(*found, strict=True))):
        if found[label, place] != 1:
            raise ValueError(
                f"{label!r} has {found[label, place]} records for {place}, not 1"
            )


def _signed_rank_pvalue(gaps: Array) -> float:
    gaps = gaps[gaps != 0]  # As Wilcoxon does. SciPy's exact test needs it done first.
    return float(stats.wilcoxon(gaps).pvalue) if len(gaps) > 1 else 1.0


def _spread(values: list[float]) -> float:
    return float(np.std(values, ddof=1)) if len(values) > 1 else np.nan


def _average(by_data: list[list[dict[str, Any]]], name: str, statistic: Any) -> float:
    if not all(by_data):  # Without one data set, a mean could not be compared.
        return np.nan
    return float(
        np.mean([statistic([r[name] for r in records]) for records in by_data])
    )
