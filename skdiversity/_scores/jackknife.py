"""The influence of rows on any scorer, found by leaving out and adding rows."""

import warnings
from collections.abc import Iterator

import numpy as np
from sklearn.metrics import get_scorer

from .._predictions.rules import PROBABILITY_FLOOR, winners
from .._utils.typing import Array, Scoring
from .influence import TAIL_FACTOR
from .rows import Influence, ScoredRows
from .scoring import score_outputs

N_BLOCKS = 40
N_RARE_CLASSES = 3

BadRow = tuple[float, Array, Array]
"""A target, the reference's outputs for it, and the other model's worse outputs."""


class Jackknife(Influence):
    """Calls a scorer with each of 40 random blocks of units left out in turn."""

    def __init__(self, rows: ScoredRows, scoring: Scoring) -> None:
        super().__init__(rows)
        self._scorer = get_scorer(scoring)
        self._n_blocks = min(N_BLOCKS, rows.n_units)
        shuffled = np.random.default_rng(0).permutation(rows.n_units)
        self._blocks = shuffled[rows.units] % self._n_blocks

    def score(self, outputs: Array) -> float:
        rows = self.rows
        return score_outputs(
            self._scorer, rows.y, rows.classes, outputs, rows.sample_weight
        )

    def effects(self, outputs: Array) -> Array:
        y, weight = self.rows.y, self.rows.sample_weight
        scores = np.empty(self._n_blocks)
        for block in range(self._n_blocks):
            kept = self._blocks != block
            kept_weight = None if weight is None else weight[kept]
            scores[block] = self._try(y[kept], outputs[:, kept], kept_weight)
        # A little more than the jackknife's factor, since few blocks judge roughly.
        return (scores.mean() - scores) * (1 + 2 / self._n_blocks)

    def setback(self, reference: Array, outputs: Array) -> float:
        rows, lost = self.rows, self.score(reference) - self.score(outputs)
        bad_rows = self._misclassified if len(rows.classes) else self._missed
        setbacks = [0.0]
        for target, good, bad in bad_rows(reference, outputs):
            alike = rows.y == target if len(rows.classes) else np.ones(len(rows), bool)
            y, weight = np.append(rows.y, target), rows.sample_weight
            if weight is not None:
                weight = np.append(weight, weight[alike].max())
            ahead = self._try(y, np.column_stack([reference, good]), weight)
            behind = self._try(y, np.column_stack([outputs, bad]), weight)
            rows_per_unit = rows.heaviest_unit(alike) / rows.shares[alike].max()
            setbacks.append((ahead - behind - lost) * rows_per_unit)
        return float(np.max(setbacks)) * (1 + 2 / self._n_blocks)

    def _try(self, y: Array, outputs: Array, weight: Array | None) -> float:
        """Score altered rows, which the scorer may refuse for lack of a class."""
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            try:
                return score_outputs(
                    self._scorer, y, self.rows.classes, outputs, weight
                )
            except ValueError:
                return np.nan

    def _misclassified(self, reference: Array, outputs: Array) -> Iterator[BadRow]:
        """Yield bad rows of the rarest classes and of the commonest."""
        present, counts = np.unique(self.rows.y, return_counts=True)
        by_count = present[np.argsort(counts, kind="stable")]
        predicted, certain = winners(outputs), np.eye(len(outputs))
        for code in {*by_count[:N_RARE_CLASSES], by_count[-1]}:
            gap = reference[code] - outputs[code]
            ratio = reference[code] / (outputs[code] + PROBABILITY_FLOOR)
            for row in {gap.argmax(), ratio.argmax()}:
                yield code, reference[:, row], outputs[:, row]
            against = outputs[:, predicted != code]
            if not against.size:
                against = certain[:, [code - 1]]
            yield code, certain[code], against.mean(axis=1)

    def _missed(self, reference: Array, outputs: Array) -> Iterator[BadRow]:
        """Yield rows where only one model is far from a numeric target."""
        y, both = self.rows.y, np.stack([reference, outputs])
        errors = np.abs(both[:, 0] - y)
        for row in {np.ptp(errors**power, axis=0).argmax() for power in (1, 2)}:
            good, bad = both[np.argsort(errors[:, row]), :, row]
            further = good + np.sqrt(TAIL_FACTOR) * (bad - good)
            # Some scorers refuse values below any seen, such as negative ones.
            yield y[row], good, np.maximum(further, min(y.min(), both.min()))
        usual, unusual = y.mean(), y.mean() + y.std()
        yield usual, np.array([usual]), np.array([unusual])
        yield unusual, np.array([unusual]), np.array([usual])
