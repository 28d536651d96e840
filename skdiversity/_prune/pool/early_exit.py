"""Ask the kept members in stages, and stop for each row once its winner is clear."""

from dataclasses import dataclass
from itertools import pairwise

import numpy as np

from ..._core.utils.typing import Array
from ..._tables.table import one_line
from ..selection.cascade import Stage
from .ensemble import FittedEnsemble, PredictionCache

CONFIDENCE = 0.9
_NAMES_SHOWN = 3
_ROWS = {
    "check": "check",
    "given": "fresh",
    "holdout": "held-out",
    "out_of_fold": "out-of-fold",
    "oob": "out-of-bag",
    "inferred_oob": "out-of-bag",
}


@dataclass(frozen=True, eq=False)
class EarlyExit:
    """The stages in which ``predict`` asks the members, and what they save.

    The figures are measured on the rows that set the stopping rule.

    Attributes
    ----------
    allowed : float
        The largest share of decisions that may differ from the kept members' full
        vote, with 90% confidence.
    changed : float
        The share that differed.
    cost, full_cost : float
        The mean cost of a decision with and without early exit, in the units of
        ``cost_``. Without a :class:`~skdiversity.search.Budget`, they count members.
    asked : list of list of str
        The names of each stage's members.
    stopped : ndarray of shape (n_stages,)
        The share of rows that stopped at each stage.
    rows : str
        Which rows set the rule: "check" for ``X_check``, and otherwise as in ``cv_``.
    n_rows : int
        How many of them counted.
    obstacle : str or None
        Why no row stops early, if none does.

    Examples
    --------
    >>> from sklearn.datasets import make_classification
    >>> from skdiversity import DiversityPruningClassifier
    >>> X, y = make_classification(1000, random_state=0)
    >>> model = DiversityPruningClassifier(n_estimators=1.0, early_exit=0.01)
    >>> model.fit(X, y).early_exit_
    EarlyExit
      Allowed: 1% of decisions may differ from the full vote, with 90% confidence
      Changed: ... of 1,000 out-of-bag rows
      Expected cost: ... members, where the full vote takes 100 members
    ...
    """

    allowed: float
    changed: float
    cost: float
    full_cost: float
    asked: list[list[str]]
    stopped: Array
    rows: str
    n_rows: int
    obstacle: str | None
    stages: list[Stage]
    unit: str = ""

    def _describe(self, cost: float) -> str:
        if self.unit == "seconds":
            return f"{1000 * cost:.3g} ms"
        number = f"{cost:,.0f}" if cost >= 100 else f"{cost:.3g}"
        return f"{number} {self.unit}".strip()

    def __repr__(self) -> str:
        lines = [
            f"Allowed: {100 * self.allowed:g}% of decisions may differ from the full "
            f"vote, with {CONFIDENCE:.0%} confidence",
            f"Changed: {self.changed:.2%} of {self.n_rows:,} {_ROWS[self.rows]} rows",
            f"Expected cost: {self._describe(self.cost)}, where the full vote takes "
            f"{self._describe(self.full_cost)}",
        ]
        if self.obstacle is not None:
            lines += [f"No row stops early, since {self.obstacle}"]
        else:
            for names, share in zip(self.asked, self.stopped, strict=True):
                who = ", ".join(map(one_line, names))
                who = who if len(names) <= _NAMES_SHOWN else f"{len(names)} members"
                lines += [f"{share:6.1%} stop after {who}"]
        return "\n  ".join(["EarlyExit", *lines])


def decide_in_stages(
    stages: list[Stage], ensemble: FittedEnsemble, cache: PredictionCache
) -> Array:
    """Return each row's encoded decision. The last stage completes the vote."""
    sums = ensemble.totals(cache, stages[0].members)[None]
    rows = np.arange(sums.shape[1])
    decisions = np.empty_like(rows)
    for stage, following in pairwise(stages):
        decisions[rows], lead = stage.leaders(sums)
        (unclear,) = (lead <= stage.clear_lead).nonzero()
        if not len(unclear):
            return decisions
        if len(unclear) < len(rows):
            rows, sums = rows[unclear], sums.take(unclear, axis=1)
        some = rows if len(rows) < len(decisions) else None
        answers = ensemble.totals(cache, following.members, some)
        sums = np.concatenate([sums, answers[None]])
    decisions[rows] = ensemble.decide_from_totals(sums.sum(axis=0))
    return decisions
