"""A fitted blend of a table's members."""

from dataclasses import asdict

import numpy as np

from .._core.predictions.rules import HARD, MEAN, SOFT
from .._core.utils.checks import check_format, warn
from .._core.utils.typing import Array, Params
from .._tables.read import TableLike
from .._tables.schema import Schema
from .._tables.table import Table, one_line
from .combiner import Combiner

Leaderboard = dict[str, list[str] | Array]

FORMAT = 2
_PRINTED_MEMBERS = 20


class Blend:
    """The members that :func:`blend_predictions` kept, and how it combines them.

    It prints its members and its leaderboard, and can be pickled.

    Attributes
    ----------
    names : list of str
        The members that :meth:`predict` needs, the largest share first.
    shares : ndarray of shape (n_kept,)
        How much each of them counts, out of 1. A blend is no weighted mean, so these
        describe it and cannot rebuild it.
    classes : ndarray of shape (n_classes,)
        The labels of the columns of :meth:`predict_proba`; empty for numbers.
    scoring : str
        The name of the scorer.
    cv_score : float
        The score of the whole procedure on rows that it did not see. Larger is better,
        so a loss is negative.
    cv_standard_error : float
        The standard error of ``cv_score``.
    leaderboard : dict of str to sequence
        The ``method``, ``score`` and ``standard_error`` of the blend, the best single
        member and the mean of all, on the same folds; ready for ``pandas.DataFrame``.

    Examples
    --------
    >>> import numpy as np
    >>> from skdiversity import blend_predictions
    >>> y = np.linspace(10, 20, 50)
    >>> blend = blend_predictions(y, {"low": y - 3, "flat": np.full(50, 15.0)})
    >>> blend.names
    ['low']
    >>> blend.predict({"low": [9.0, 13.0]}).round(1)
    array([12., 16.])
    """

    def __init__(
        self, combiner: Combiner, schema: Schema, scoring: str, leaderboard: Leaderboard
    ) -> None:
        self._combiner, self._schema, self._format = combiner, schema, FORMAT
        self.scoring, self.leaderboard = scoring, leaderboard
        self.classes = np.asarray(schema.classes)
        order = np.argsort(-combiner.shares, kind="stable")
        self.names = [schema.members[at] for at in combiner.members[order]]
        self.shares = combiner.shares[order]
        self.cv_score = float(leaderboard["score"][0])
        self.cv_standard_error = float(leaderboard["standard_error"][0])

    def predict(
        self, predictions: TableLike, *, mask: TableLike | None = None
    ) -> Array:
        """Blend the members' predictions for new rows into labels or numbers.

        Parameters
        ----------
        predictions : data frame, dict or array-like
            In any form that :func:`blend_predictions` takes. Members are matched by
            name, and only those in ``names`` are needed. Without names, it must hold
            every member, in the same order.
        mask : array-like of bool, default=None
            False where a member gives no answer, in the shape of the table.

        Returns
        -------
        ndarray of shape (n_samples,)
            In the row order of the table, or of its first frame; for frames in several
            orders, use :meth:`predict_with_ids`. A label follows the fitted threshold,
            scales or cut points, so it need not be the likeliest.
        """
        return self._decide(self._combine(self._read_in_order(predictions, mask)))

    def predict_proba(
        self, predictions: TableLike, *, mask: TableLike | None = None
    ) -> Array:
        """Blend the members' predictions for new rows into class probabilities.

        Parameters
        ----------
        predictions, mask
            As in :meth:`predict`.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Calibrated probabilities, in the order of ``classes``.
        """
        if not len(self.classes):
            raise ValueError(
                "This blend combines numbers, so it has no class probabilities. Use "
                "predict, or blend a table of probabilities."
            )
        shares = self._combine(self._read_in_order(predictions, mask))
        return np.ascontiguousarray(shares.T)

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
        table = self._schema.read(predictions, self._combiner.members, mask)
        shares = self._combine(table)
        proba = shares.T if len(self.classes) else None
        return self._schema.with_ids(table, self._decide(shares), proba)

    def _read_in_order(self, predictions: TableLike, mask: TableLike | None) -> Table:
        # A blend stored in format 1 must answer as it did, whatever the files' orders.
        leader = self.names[0] if self._format > 1 else None
        return self._schema.read(predictions, self._combiner.members, mask, leader)

    def _decide(self, shares: Array) -> Array:
        decided = self._combiner.decide(shares)
        return self.classes[decided] if len(self.classes) else decided

    def _combine(self, table: Table) -> Array:
        combiner = self._combiner
        rule = HARD if combiner.reads_labels else SOFT if len(self.classes) else MEAN
        votes = self._schema.matrix(table, rule)
        usable = votes.usable() if votes.masked else None
        if usable is not None and (n_blank := np.sum(~usable.any(axis=0))):
            warn(
                f"No member of the blend answers {n_blank} of the {votes.n_rows} rows. "
                "They get about the mean of the target."
            )
        return combiner.combine(votes.usable_support(), usable)

    def __getstate__(self) -> Params:
        return {
            "format": self._format,
            "combiner": self._combiner.to_values(),
            "schema": asdict(self._schema),
            "scoring": self.scoring,
            "leaderboard": self.leaderboard,
        }

    def __setstate__(self, state: Params) -> None:
        check_format(state["format"], FORMAT)
        combiner = Combiner.from_values(state["combiner"])
        schema = Schema(**state["schema"])
        Blend.__init__(self, combiner, schema, state["scoring"], state["leaderboard"])
        self._format = state["format"]

    def __repr__(self) -> str:
        names, board = [*map(one_line, self.names[:_PRINTED_MEMBERS])], self.leaderboard
        width = max(map(len, [*names, *map(str, board["method"])]))
        lines = [f"Blend of {len(self.names)} of {len(self._schema.members)} members"]
        for name, share in zip(names, self.shares, strict=False):
            lines.append(f"  {name:<{width}}  {share:6.1%}")
        if len(self.names) > len(names):
            lines.append(f"  and {len(self.names) - len(names)} more")
        lines.append(f"Cross-validated {self.scoring}, with standard errors")
        for method, score, error in zip(*board.values(), strict=True):
            lines.append(f"  {method:<{width}}  {score:#.5g} +- {error:.2g}")
        return "\n".join(lines)
