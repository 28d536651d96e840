"""The result of a selection."""

from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import ArrayLike

from ..._core.predictions.aggregate import aggregate, staged_brier
from ..._core.predictions.matrix import PredictionMatrix
from ..._core.predictions.rules import MEAN, VoteRule, level_ties, named_rule
from ..._core.utils.checks import warn
from ..._core.utils.typing import Array, Values
from ..._tables.read import TableLike
from ..._tables.schema import Schema
from ..._tables.table import Table, one_line, position_names
from ..._tables.validation import check_classes
from ..._validation.tolerance import Verdict
from ...search import Costs
from .plan import BLEND

_PRINTED_MEMBERS = 20

Path = dict[str, Values]


@dataclass(frozen=True, eq=False)
class Selection:
    """The members that a search chose, and the blend that they make.

    It prints as a table of names and weights.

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
    tolerance : ToleranceResult, list of ToleranceResult or None
        If a :class:`Tolerance` chose the size, the evidence for it.
    rule : object or None
        The rule that ``voting`` names, with any parameters that were fitted.
    pool_names : list of str or None
        The names of all members. Members without names go by their positions.
    classes : ndarray of shape (n_classes,) or None
        The labels, in the order of the columns of :meth:`predict_proba`. It is empty
        for regression.
    class_headers : dict of str to list of str, or None
        For members that came as frames, their headers in the order of ``classes``.
    id_column : str or None
        The column by which rows were joined, and by which those of new tables are.
    costs : Costs or None
        Under a :class:`~skdiversity.search.Budget`, what each subset costs. Pass it as
        the budget's ``cost`` to repeat the choice.
    cost_path : dict of str to sequence, or None
        The ``members``, ``cost`` and ``validation_loss`` of the subsets that a budget
        chose from. The last entry is the whole pool.

    Examples
    --------
    >>> from skdiversity import select_members
    >>> table = {"svm": [0.4, 0.9, 0.7], "knn": [0.6, 0.5, 0.4], "gbm": [0.1, 0.6, 0.8]}
    >>> selection = select_members(["no", "yes", "yes"], table, n_estimators=2)
    >>> selection
    Selection of 2 of 3 members, soft vote
      name  weight
      gbm    0.500
      svm    0.500
    >>> selection.predict({"svm": [0.8, 0.3], "gbm": [0.4, 0.1]}).tolist()
    ['yes', 'no']
    """

    indices: Array
    weights: Array
    path: Path
    voting: str
    size: int
    pool_weights: Array
    optimal: bool | None = None
    gap: float | None = None
    tolerance: Verdict | None = None
    rule: VoteRule | None = None
    pool_names: list[str] | None = None
    classes: Array | None = None
    class_headers: dict[str, list[str]] | None = None
    id_column: str | None = None
    costs: Costs | None = None
    cost_path: Path | None = None

    @property
    def cost(self) -> float | None:
        """Under a :class:`~skdiversity.search.Budget`, what the chosen members cost."""
        return self.costs.for_members(self.names).of() if self.costs else None

    @property
    def pool_cost(self) -> float | None:
        """Under a :class:`~skdiversity.search.Budget`, what the whole pool costs."""
        return self.costs.of() if self.costs else None

    @property
    def vote_rule(self) -> VoteRule:
        """The rule that ``voting`` names, with any parameters that were fitted."""
        return self.rule or named_rule(self.voting)

    @property
    def weights_by_position(self) -> Array:
        """One voting weight per member of the pool; zero for those left out."""
        return np.bincount(self.indices, self.weights, len(self.pool_weights))

    @property
    def names(self) -> list[str]:
        """The names of the chosen members, in order of selection."""
        pool_names = self._names_in_pool()
        return [pool_names[at] for at in self.indices]

    def predict(
        self,
        predictions: TableLike,
        *,
        mask: TableLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Array:
        """Blend the members' predictions for new rows into labels or numbers.

        Parameters
        ----------
        predictions : data frame, dict or array-like
            In any form that :func:`select_members` takes. Members are matched by name,
            and only the chosen ones are needed. Without names, it must hold every
            member of the pool, in the same order. The result follows its rows, or
            those of the first member if each has its own ids; :meth:`predict_with_ids`
            returns the ids too.
        mask : array-like of bool, default=None
            False where a member gives no answer, in the shape of the table. A row that
            no chosen member answers gets NaN or equal probabilities, with a warning.
            It has no label, so asking for one is an error.
        classes : array-like of shape (n_classes,), default=None
            Every label, in the order of the probability columns. By default, those
            that the selection was made with.

        Returns
        -------
        ndarray of shape (n_samples,)
            The class with the largest share of the vote, or the weighted mean.
        """
        _, votes = self._read(predictions, mask, classes)
        is_guess = classes is None and self.classes is None
        if is_guess and votes.stored_labels is None and votes.n_classes:
            warn(
                "This selection was saved without its labels, so predict returns the "
                "positions of the classes. Pass classes= to get labels."
            )
        return _decide(votes, self._vote(votes, needs_labels=True))

    def predict_proba(
        self,
        predictions: TableLike,
        *,
        mask: TableLike | None = None,
        classes: ArrayLike | None = None,
    ) -> Array:
        """Blend the members' predictions for new rows into class probabilities.

        Parameters
        ----------
        predictions, mask, classes
            As in :meth:`predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Each class's share of the vote, in the order of ``classes``. Rows sum to 1.
        """
        if self.vote_rule == MEAN:
            raise ValueError(
                "This selection blends numbers, so it has no class probabilities. Use "
                "predict, or select with a criterion such as 'brier'."
            )
        _, votes = self._read(predictions, mask, classes)
        return _as_proba(self._vote(votes, needs_labels=False))

    def predict_with_ids(
        self, predictions: TableLike, *, mask: TableLike | None = None
    ) -> dict[str, Array]:
        """Blend frames that hold the ``id_column``, and return each row with its id.

        Parameters
        ----------
        predictions, mask
            As in :meth:`predict`. Each frame may be in an order of its own.

        Returns
        -------
        dict of str to ndarray
            Columns, ready for ``pandas.DataFrame``: the id, ``"prediction"``, and each
            class's probability under a name such as ``"proba_1"``.
        """
        table, votes = self._read(predictions, mask, None)
        shares = self._vote(votes, needs_labels=True)
        proba = _as_proba(shares) if votes.n_classes else None
        return self._schema().with_ids(table, _decide(votes, shares), proba)

    def _schema(self, classes: Array | None = None) -> Schema:
        known, headers = self.classes, self.class_headers or {}
        if classes is not None:
            is_same = known is not None and np.array_equal(classes, known)
            known, headers = classes, headers if is_same else {}
        return Schema(self._names_in_pool(), known, headers, self.id_column)

    def _read(
        self, predictions: TableLike, mask: TableLike | None, classes: ArrayLike | None
    ) -> tuple[Table, PredictionMatrix]:
        if self.voting == BLEND:
            raise ValueError(
                "This selection only describes the members of a blend. Use the "
                "estimator's own predict, or blend_predictions for a table."
            )
        schema = self._schema(None if classes is None else check_classes(classes))
        table = schema.read(predictions, self.indices, mask)
        return table, schema.matrix(table, self.vote_rule)

    def _vote(self, votes: PredictionMatrix, needs_labels: bool) -> Array:
        shares, voted = aggregate(votes, self.weights)
        if not voted.all():
            silent = f"No chosen member answers {sum(~voted)} of the {len(voted)} rows"
            if needs_labels and votes.n_classes:
                raise ValueError(
                    f"{silent}, so they have no label. Leave them out, or use "
                    "predict_proba, which gives them equal probabilities."
                )
            shares[:, ~voted] = 1 / votes.n_classes if votes.n_classes else np.nan
            given = "equal probabilities" if votes.n_classes else "NaN"
            warn(f"{silent}. They get {given}.")
        return shares

    def _names_in_pool(self) -> list[str]:
        return self.pool_names or position_names(len(self.pool_weights))

    def __repr__(self) -> str:
        vote = "weighted mean" if self.vote_rule == MEAN else f"{self.voting} vote"
        title = f"Selection of {len(self.indices)} of {len(self.pool_weights)} members"
        proof = (
            "" if self.gap is None else f", optimal={self.optimal}, gap={self.gap:g}"
        )
        names = [*map(one_line, self.names[:_PRINTED_MEMBERS])]
        width = max(map(len, ["name", *names]))
        lines = [f"{title}, {vote}{proof}", f"  {'name':<{width}}  weight"]
        for name, weight in zip(names, self.weights, strict=False):
            lines.append(f"  {name:<{width}}  {weight:6.3f}")
        if len(self.indices) > len(names):
            lines.append(f"  and {len(self.indices) - len(names)} more")
        return "\n".join(lines)


def _decide(votes: PredictionMatrix, shares: Array) -> Array:
    return votes.task.decode(votes.task.decide(shares), votes.classes)


def _as_proba(shares: Array) -> Array:
    shares = shares.clip(min=0)
    return level_ties(np.ascontiguousarray((shares / shares.sum(axis=0)).T))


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


def renumbered(found: Selection, names: list[str]) -> Selection:
    """Return a selection from the members `names`, which hold all that it tried."""
    if found.pool_names is None or found.pool_names == names:
        return found
    position = {name: at for at, name in enumerate(names)}
    new = np.array([position.get(name, -1) for name in found.pool_names])
    weights = np.zeros(len(names))
    weights[new[new >= 0]] = found.pool_weights[new >= 0]

    def moved(path: Path) -> Path:
        return path | {"members": [new[step] for step in path["members"]]}

    return replace(
        found,
        indices=new[found.indices],
        path=moved(found.path),
        cost_path=found.cost_path and moved(found.cost_path),
        pool_weights=weights,
        pool_names=names,
    )
