"""scikit-learn's metrics of the confusion matrix, for many votes at once."""

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from .._core.utils.typing import Array, Values


@dataclass(eq=False)
class ConfusionMetric:
    """A metric that is made of sums over the rows, so rows can be counted in parts.

    The sums have a column for each vote. They hold the weight of the rows that each
    class wins, then of those that it wins rightly, and last the cost of the mistakes.
    """

    function: str
    """The name of the function in :mod:`sklearn.metrics`."""
    y: Array
    row_weight: Array
    n_classes: int
    average: str | int = "macro"
    """How to average over the classes. An integer picks out one class."""
    beta: float = 1.0
    zero_division: float = 0.0
    costs: Array | None = None
    """The cost of each mistake, by true and predicted class; 1 by default."""

    def __post_init__(self) -> None:
        self._true = np.bincount(self.y, self.row_weight, self.n_classes)[:, None]

    def count(self, rows: Array, codes: Array, wins: Array) -> Array:
        """Return the sums for the pairs of a row and a class that may win it.

        `wins` has a row for each pair, and a column with each vote's part of the win.
        """
        n_classes, sums = self.n_classes, np.empty((len(rows), 3), np.intp)
        sums[:, 0], sums[:, 1], sums[:, 2] = codes, codes, 2 * n_classes
        sums[:, 1] += n_classes
        amounts = np.column_stack(self._amounts(rows, codes))
        adder = sparse.csc_array(
            (amounts.ravel(), sums.ravel(), np.arange(0, sums.size + 1, 3)),
            shape=(2 * n_classes + 1, len(rows)),
        )
        return adder @ wins.astype(np.float64, copy=False)

    def count_winners(self, rows: Array, codes: Array, parts: Values = 1.0) -> Array:
        """Return the sums of one vote, from classes that win some part of some rows."""
        *masses, costs = (parts * amount for amount in self._amounts(rows, codes))
        sums = [np.bincount(codes, mass, self.n_classes) for mass in masses]
        return np.concatenate([*sums, [costs.sum()]])[:, None]

    def count_table(self, table: Array) -> Array:
        """Return the sums from the row weights by true class, winner and vote."""
        costs = 1 - np.eye(self.n_classes) if self.costs is None else self.costs
        hits, cost = table.diagonal().T, np.tensordot(costs, table, 2)
        return np.vstack([table.sum(axis=0), hits, cost])

    def _amounts(self, rows: Array, codes: Array) -> tuple[Array, Array, Array]:
        """Return what each win adds to the predictions, the hits and the cost."""
        y, weight = self.y[rows], self.row_weight[rows]
        right = y == codes
        cost = ~right if self.costs is None else self.costs[y, codes]
        return weight, weight * right, weight * cost

    def value(self, sums: Array) -> Array:
        """Score the votes whose rows have all been counted."""
        true, (predicted, hits) = self._true, sums[:-1].reshape(2, self.n_classes, -1)
        match self.function:
            case "accuracy_score":
                return hits.sum(axis=0) / true.sum()
            case "balanced_accuracy_score":
                occurs = true[:, 0] > 0
                return (hits[occurs] / true[occurs]).mean(axis=0)
            case "matthews_corrcoef":
                return _matthews(true, predicted, hits)
            case "cohen_kappa_score":
                return self._kappa(predicted, cost=sums[-1])
            case "precision_score":
                above, below = hits, predicted
            case "recall_score":
                above, below = hits, np.broadcast_to(true, hits.shape)
            case "jaccard_score":
                above, below = hits, true + predicted - hits
            case "f1_score" | "fbeta_score":
                above = (1 + self.beta**2) * hits
                below = self.beta**2 * true + predicted
        return self._averaged(above, below, predicted)

    def score_wins(self, rows: Array, codes: Array, parts: Array) -> float:
        """Score one vote, from the classes that win or share each row."""
        return float(self.value(self.count_winners(rows, codes, parts))[0])

    def score(self, winners: Array) -> float:
        """Score one vote, from the class that wins each row."""
        sums = self.count_winners(np.arange(len(self.y)), winners)
        return float(self.value(sums)[0])

    def _averaged(self, above: Array, below: Array, predicted: Array) -> Array:
        """Average the classes' fractions."""
        if self.average == "micro":
            return above.sum(axis=0) / below.sum(axis=0)
        values = np.full(above.shape, self.zero_division)
        np.divide(above, below, out=values, where=below > 0)
        if not isinstance(self.average, str):
            return values[self.average]
        occurs = self._true + predicted > 0
        weight = self._true if self.average == "weighted" else occurs
        return (values * weight).sum(axis=0) / weight.sum(axis=0)

    def _kappa(self, predicted: Array, cost: Array) -> Array:
        """Return 1 minus the cost of the mistakes over their cost by chance."""
        true = self._true[:, 0]
        by_chance = true.sum() - true if self.costs is None else true @ self.costs
        return 1 - cost * true.sum() / (by_chance @ predicted)


def _matthews(true: Array, predicted: Array, hits: Array) -> Array:
    """Return the correlation of true and predicted classes; 0 if one is constant."""

    def variance(mass: Array) -> Array:
        return (mass * (mass.sum(axis=0) - mass)).sum(axis=0)

    covariance = (hits * true.sum() - true * predicted).sum(axis=0)
    scale = np.sqrt(variance(true) * variance(predicted))
    return np.divide(covariance, scale, out=np.zeros_like(scale), where=scale > 0)
