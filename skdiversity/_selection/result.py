"""The result of a selection."""

from dataclasses import dataclass

import numpy as np

from .._predictions.matrix import PredictionMatrix
from .._predictions.rules import VoteRule, named_rule
from .._predictions.tally import staged_brier
from .._utils.typing import Array, Values
from .tolerance import ToleranceResult

Path = dict[str, Values]


@dataclass(frozen=True, eq=False)
class Selection:
    """The members that a search chose.

    Attributes
    ----------
    indices : ndarray of shape (n_chosen,)
        Distinct pool positions, in order of selection.
    weights : ndarray of shape (n_chosen,)
        Their voting weights: positive, and summing to 1.
    path : dict of str to sequence
        One entry per size tried, ready for ``pandas.DataFrame``: ``size``; ``members``,
        with repeats; ``criterion``, the value maximized; and ``validation_loss``, the
        Brier loss of the vote on the selection rows. "auto" adds ``cv_loss``, the
        cross-validated loss that chose the size.
    voting : str
        The rule under which the members were chosen.
    size : int
        The size on the path that was chosen.
    pool_weights : ndarray of shape (n_members,)
        The weights with which all members took part in the search.
    optimal : bool or None
        For an exact method, whether the result is proved optimal.
    gap : float or None
        For an exact method, how far the optimum could be: in margin for
        ``search="exact"``, in members for :func:`matrix_cover`.
    tolerance : ToleranceResult or None
        If a :class:`Tolerance` chose the size, the evidence for it.

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> selection = select_members(*datasets.make_toy_votes(), n_estimators=2)
    >>> selection.weights, selection.path["size"]
    (array([0.5, 0.5]), array([1, 2]))
    """

    indices: Array
    weights: Array
    path: Path
    voting: str
    size: int
    pool_weights: Array
    optimal: bool | None = None
    gap: float | None = None
    tolerance: ToleranceResult | None = None
    rule: VoteRule | None = None
    pool_names: list[str] | None = None
    classes: Array | None = None

    @property
    def vote_rule(self) -> VoteRule:
        """The rule that ``voting`` names, with any parameters that were fitted."""
        return self.rule or named_rule(self.voting)

    @property
    def weights_by_position(self) -> Array:
        """One voting weight per member of the pool; zero for those left out."""
        return np.bincount(self.indices, self.weights, len(self.pool_weights))

    def __repr__(self) -> str:
        proof = (
            "" if self.gap is None else f", optimal={self.optimal}, gap={self.gap:g}"
        )
        return (
            f"Selection(indices={self.indices}, weights={self.weights.round(3)}, "
            f"voting={self.voting!r}{proof})"
        )


def describe_path(
    votes: PredictionMatrix, subsets: list[Array], values: list[float], weights: Array
) -> Path:
    """Lay out a search's subsets as `Selection.path`."""
    return {
        "size": np.array([len(subset) for subset in subsets]),
        "members": subsets,
        "criterion": np.array(values),
        "validation_loss": staged_brier(votes, subsets, weights),
    }
