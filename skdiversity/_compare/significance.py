"""Ranks and paired tests of methods' scores, which hold one value per observation."""

from abc import ABC, abstractmethod
from collections.abc import Iterable, Mapping
from itertools import combinations
from operator import itemgetter

import numpy as np
from scipy import stats

from .._core.utils.typing import Array
from .records import Record, counted

Scores = Mapping[str, Array]


def without_rounding_error(values: Array, scores: Array) -> Array:
    """Round so that equal scores tie. `scores` has shape (methods, observations)."""
    # Twelve decimals, unless a score's unit makes it very large or very small.
    largest = np.abs(scores).max(axis=0)
    exponents = np.log10(np.where(largest > 0, largest, 1)).round()
    unit = 10.0 ** np.where(np.abs(exponents) > 3, exponents, 0)
    return np.round(values / unit, 12) * unit


def average_ranks(scores: Scores) -> dict[str, float]:
    """Return each method's average rank, the best first. Ties share their ranks."""
    if not scores:
        return {}
    ranks = stats.rankdata(-np.array(list(scores.values())), axis=0).mean(axis=1)
    return dict(sorted(zip(scores, ranks.tolist(), strict=True), key=itemgetter(1)))


class PairedTests(ABC):
    """Tests of methods against each other, on one score per observation."""

    name: str
    """The test of two methods, to print."""
    omnibus_name: str
    """The test of whether any methods differ, to print."""

    def __init__(self, scores: Scores) -> None:
        self.scores = scores
        self.n_observed = len(next(iter(scores.values()), ()))
        self.n_pairs = len(scores) * (len(scores) - 1) // 2

    @abstractmethod
    def pvalue(self, first: Array, second: Array) -> float:
        """Return the two-sided p-value of two methods' scores."""

    @abstractmethod
    def omnibus(self) -> tuple[float, float]:
        """Test whether any methods differ, and return the statistic and p-value."""

    @abstractmethod
    def floor_note(self, n_tests: int, alpha: float = 0.05) -> str | None:
        """Say so if there are too few observations for any test to reach `alpha`."""

    def all_pairs(self) -> list[Record]:
        """Test every method against every other."""
        return self._corrected(combinations(self.scores, 2), self.n_pairs)

    def against(self, control: str, is_winner: bool = False) -> list[Record]:
        """Test one method against each other one.

        Any method might have won, so a winner's tests are corrected for all pairs.
        """
        pairs = [(control, other) for other in self.scores if other != control]
        return self._corrected(pairs, self.n_pairs if is_winner else len(pairs))

    def _corrected(
        self, pairs: Iterable[tuple[str, str]], n_tests: int
    ) -> list[Record]:
        """Test some pairs, with Holm's correction for a family of `n_tests`."""
        tests: list[Record] = []
        for first, second in pairs:
            own, other = self.scores[first], self.scores[second]
            test: Record = {"first": first, "second": second}
            test["difference"] = float(_gaps(own, other).mean())
            tests.append(test | {"pvalue": self.pvalue(own, other)})
        adjusted = 0.0
        for place, test in enumerate(sorted(tests, key=itemgetter("pvalue"))):
            adjusted = max(adjusted, (n_tests - place) * test["pvalue"])
            test["holm"] = min(adjusted, 1.0)
        return tests


class RankTests(PairedTests):
    """Wilcoxon's and Friedman's tests, for independent data sets (Demšar, 2006)."""

    name, omnibus_name = "Wilcoxon", "Friedman"

    def pvalue(self, first: Array, second: Array) -> float:
        gaps = _gaps(first, second)
        gaps = gaps[gaps != 0]  # As Wilcoxon does. SciPy's exact test needs it first.
        return float(stats.wilcoxon(gaps).pvalue) if len(gaps) > 1 else 1.0

    def omnibus(self) -> tuple[float, float]:
        table = np.array(list(self.scores.values()))
        if (table == table[0]).all():
            return 0.0, 1.0
        result = stats.friedmanchisquare(*table)
        return float(result.statistic), float(result.pvalue)

    def floor_note(self, n_tests: int, alpha: float = 0.05) -> str | None:
        # Winning all n times has a two-sided p-value of 2 / 2**n; Holm multiplies it.
        floor = min(1.0, n_tests * 2.0 ** (1 - self.n_observed))
        if floor < alpha:
            return None
        return (
            f"With {counted(self.n_observed, 'data set')} and "
            f"{counted(n_tests, 'test')}, no corrected p-value can fall below "
            f"{floor:.2g}. Reaching {alpha:g} takes at least "
            f"{int(np.log2(n_tests / alpha)) + 2} data sets."
        )


class ResampledTTests(PairedTests):
    """Nadeau and Bengio's (2003) corrected t-test, for the splits of one data set.

    Splits share rows, so rank tests would take a fluke of the data for a steady win.
    `test_ratio` is the number of test rows per training row.
    """

    name, omnibus_name = "corrected t", "any difference"

    def __init__(self, scores: Scores, test_ratio: float | None) -> None:
        super().__init__(scores)
        # Many splits of unknown size may be repeats of five folds, and too low a ratio
        # would make the p-values too small.
        self.test_ratio = test_ratio or 1 / np.clip(self.n_observed - 1, 1, 4)

    def pvalue(self, first: Array, second: Array) -> float:
        t = self._statistic(first, second)
        return float(2 * stats.t.sf(t, self.n_observed - 1)) if t else 1.0

    def omnibus(self) -> tuple[float, float]:
        pairs = combinations(self.scores.values(), 2)
        largest = max(self._statistic(first, second) for first, second in pairs)
        return largest, min(test["holm"] for test in self.all_pairs())

    def floor_note(self, n_tests: int, alpha: float = 0.05) -> str | None:
        if self.n_observed > 1 or not n_tests:
            return None
        return "With 1 split, no test can tell methods apart. Use more splits."

    def _statistic(self, first: Array, second: Array) -> float:
        """Return the absolute value of t."""
        gaps = _gaps(first, second)
        if len(gaps) < 2 or not gaps.any():
            return 0.0
        # A score that moves in steps, as accuracy does, often gives a few splits the
        # same gap by chance. So the variance is at least that of rounding to a step,
        # which is no larger than a gap, or than the spread of the scores.
        step = np.abs(gaps[gaps != 0]).min()
        spread = max(first.std(ddof=1), second.std(ddof=1))
        if np.ptp(first) or np.ptp(second):
            step = min(step, spread)
        variance = max(gaps.var(ddof=1), step**2 / 12)
        error = np.sqrt(variance * (1 / len(gaps) + self.test_ratio))
        return float(abs(gaps.mean()) / error)


def _gaps(first: Array, second: Array) -> Array:
    return without_rounding_error(first - second, np.array([first, second]))
