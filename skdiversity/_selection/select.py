"""Choose members from a matrix of predictions."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from .._predictions.matrix import PredictionMatrix
from .._predictions.tally import staged_brier
from .._predictions.validation import as_matrix, as_prediction_array
from .._utils.checks import draw_seed
from .._utils.docs import shared_docs
from .._utils.typing import Array
from ..criteria._accuracy import against_pool_vote
from ..criteria._registry import describe
from .plan import Plan, make_plan
from .sizing import choose_size, cross_validate_sizes
from .weights import selection_weights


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

    Examples
    --------
    >>> from skdiversity import datasets, select_members
    >>> selection = select_members(*datasets.make_toy_votes(), n_estimators=2)
    >>> selection.weights, selection.path["size"]
    (array([0.5, 0.5]), array([1, 2]))
    """

    indices: Array
    weights: Array
    path: dict[str, Any]
    voting: str
    size: int
    pool_weights: Array
    optimal: bool | None = None
    gap: float | None = None

    @property
    def _weights_by_position(self) -> Array:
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
) -> dict[str, Any]:
    """Lay out a search's subsets as `Selection.path`."""
    return {
        "size": np.array([len(subset) for subset in subsets]),
        "members": subsets,
        "criterion": np.array(values),
        "validation_loss": staged_brier(votes, subsets, weights),
    }


def select(votes: PredictionMatrix, plan: Plan, seed: int) -> Selection:
    """Carry out a plan on votes that have no uninformative row."""
    plan.check_pool(votes.n_members)
    weights = selection_weights(plan.weights, votes)
    size, cv_losses = plan.size(votes.n_members), None
    if size is None:
        cv_losses = cross_validate_sizes(votes, plan, weights, seed)
        size = choose_size(cv_losses, plan, votes.masked)
    elif not plan.replace:
        size = min(size, int(np.count_nonzero(weights)))

    objective = plan.criterion._bind(votes, weights, seed)
    if cv_losses is None:
        trace = plan.search._run(objective, size, plan.replace)
    else:  # Show the sizes that were passed over, too.
        trace = plan.search._survey(objective, len(cv_losses), plan.replace)
        plan.search._refine(objective, trace, size, plan.replace)
    path = describe_path(votes, trace.subsets, trace.values, weights)
    if cv_losses is not None:
        path["cv_loss"] = cv_losses[: len(trace.subsets)]

    picks = trace.subsets[size - 1]
    indices = np.array(list(dict.fromkeys(picks.tolist())), np.intp)
    shares = np.bincount(picks)[indices] * weights[indices]
    if plan.weight_fitter is not None:
        shares = plan.weight_fitter._fit(votes, indices)
        kept = shares > 1e-7 * shares.sum()  # The solvers' own precision.
        indices, shares = indices[kept], shares[kept]
    optimal = None if trace.gap is None else trace.gap == 0
    shares = shares / shares.sum()
    return Selection(
        indices, shares, path, votes.voting, size, weights, optimal, trace.gap
    )


def check_labels_optional(plan: Plan, owner: str) -> None:
    """Refuse to select without labels, unless the criterion needs none."""
    if plan.criterion.needs_labels:
        raise ValueError(
            f"{owner} requires y to be passed, but the target y is None. "
            f"criterion={describe(plan.criterion)!r} needs labels; 'fidelity' does not."
        )


def label_by_pool_vote(votes: PredictionMatrix, plan: Plan) -> PredictionMatrix:
    """Stand the whole pool's vote in for labels that were not given."""
    if plan.estimates_weights:
        raise ValueError(f"weights={plan.weights!r} needs labels, but y is None.")
    return against_pool_vote(votes, selection_weights(plan.weights, votes))


@shared_docs
def select_members(
    y_true: ArrayLike | None,
    predictions: ArrayLike,
    *,
    criterion: Any = "brier",
    n_estimators: int | float | str = "auto",
    search: Any = "forward",
    replace: bool = False,
    voting: str = "auto",
    weights: Any = "auto",
    classes: ArrayLike | None = None,
    mask: ArrayLike | None = None,
    sample_weight: ArrayLike | None = None,
    random_state: Any = None,
) -> Selection:
    """Choose members from their predictions, without the models.

    The predictions should come from rows that the members were not trained on. They
    may be a memory map, which is read in blocks.

    Parameters
    ----------
    y_true : array-like of shape (n_samples,) or None
        True labels, of any type. None is allowed with ``criterion="fidelity"``.
    predictions : array-like
        Labels of shape (n_samples, n_members), or probabilities of shape
        (n_samples, n_members, n_classes).
    $selection
    $classes
    mask : array-like of bool of shape (n_samples, n_members), default=None
        True where a prediction may be used, such as out of bag. The search sees each
        other entry as the mean of its row's usable ones; reported losses skip it.
    $sample_weight
    random_state : int, RandomState or None, default=None
        Only ``criterion="random"`` uses it.

    Returns
    -------
    Selection
        With ``indices``, ``weights`` and ``path``.

    Examples
    --------
    >>> from skdiversity import select_members
    >>> y = ["a", "a", "b"]
    >>> votes = [["a", "a", "b", "a"], ["a", "a", "a", "b"], ["a", "a", "b", "b"]]
    >>> select_members(y, votes, criterion="double_fault", n_estimators=3).indices
    array([0, 2, 3])
    """
    plan = make_plan(criterion, n_estimators, search, replace, voting, weights)
    array = as_prediction_array(predictions)
    plan.check_pool(array.shape[1])
    rule = plan.voting_rule("predictions holds labels" if array.ndim == 2 else None)
    y = y_true
    if y is None:
        check_labels_optional(plan, "select_members")
        y, classes = _placeholder_labels(array, classes, mask)
    votes = as_matrix(
        y, array, voting=rule, classes=classes, mask=mask, sample_weight=sample_weight
    ).informative()
    if y_true is None:
        votes = label_by_pool_vote(votes, plan)
    return select(votes, plan, draw_seed(random_state))


def _placeholder_labels(array: Array, classes: Any, mask: Any) -> tuple[Array, Any]:
    if classes is None and array.ndim == 3:
        classes = np.arange(array.shape[2])
    elif classes is None:
        classes = np.unique(
            array if mask is None else array[np.asarray(mask, dtype=bool)]
        )
    return np.repeat(np.asarray(classes)[:1], len(array)), classes
