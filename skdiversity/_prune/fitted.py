"""What a pruning estimator keeps of a fit, and how that is saved and exported."""

import copy
from abc import ABC, abstractmethod
from dataclasses import replace
from typing import ClassVar

import joblib
import numpy as np
from numpy.typing import ArrayLike
from scipy.sparse import issparse
from sklearn.utils import Bunch
from sklearn.utils.validation import check_is_fitted, validate_data

from .._core.models.holder import ModelHolder
from .._core.models.inputs import as_rows, column_names, count_rows
from .._core.models.member import as_estimator
from .._core.models.structure import GROWN, is_kept
from .._core.models.unpack import Pool
from .._core.predictions.gram import ResidualGram
from .._core.predictions.matrix import PredictionMatrix
from .._core.predictions.rules import SOFT
from .._core.predictions.tasks import Task
from .._core.sketch import sketch_rows
from .._core.utils.checks import warn
from .._core.utils.typing import Array, Data, Model, Params
from .._trees.export.native import NativeExports
from .._trees.small_model import SmallModel
from ..criteria import Brier
from .export_sklearn import export, rows_for_checking
from .export_trees import as_small_model, describe_rows
from .out_of_sample.predicted import PoolPredictions
from .persistence import from_plain, to_plain
from .pool.costs import count_nodes
from .pool.ensemble import FittedEnsemble, PredictionCache
from .prune import Pruned
from .selection.result import Selection, renumbered
from .selection.select import OutOfBagMask

_REASONS_SHOWN = 3


class PrunedModel(NativeExports, ModelHolder, ABC):
    """The fitted side of a pruning estimator. `BasePruner` adds how it is fitted."""

    _task: ClassVar[Task]
    _held = "pool"
    _private_state: ClassVar[set[str]] = {
        "_ensemble",
        "_columns",
        "_seed",
        "_selection",
        "_labels_hash",
        "_sketches",
        "_had_sparse_rows",
        "_described_rows",
    }
    pool: Model

    def _remember_rows(self, X: Data, X_check: Data) -> None:
        """Note the columns that later rows must have, and which rows were seen."""
        validate_data(self, X, skip_check_array=True)
        self._columns, self._had_sparse_rows = column_names(X), issparse(X)
        self._sketches = [sketch_rows(X)]
        if X_check is not None:
            self._sketches.append(sketch_rows(self._check_columns(X_check)))

    def _store(self, pruned: Pruned, X: Data, y: ArrayLike | None) -> None:
        pool, ensemble = pruned.predicted.pool, pruned.ensemble
        names = list(pool.names().values())
        found = replace(pruned.selection, pool_names=names)
        report = member_report(pruned.votes, found, names)
        if pool.failures is not None:  # Skipped members keep their positions.
            found = renumbered(found, pool.failures.names)
            report = padded_report(report, pool.failures.names)
        self._ensemble = replace(
            detached(ensemble, pool),
            positions=found.indices,
            sample_rows=rows_for_checking(X),
        )
        self._described_rows = describe_rows(ensemble, X)
        self._selection, self.member_report_ = found, report
        self._labels_hash = None if is_kept(self.pool, self.prefit) else _hash_labels(y)
        self.failed_members_ = _report_failures(pool)
        self.voting_, self.cv_ = ensemble.voting, pruned.predicted.source
        self.selected_indices_, self.estimator_weights_ = found.indices, found.weights
        self.selected_names_ = ensemble.names
        self.cost_, self.pool_cost_ = found.cost, found.pool_cost
        self.n_estimators_, self.selection_path_ = len(found.indices), found.path
        self.optimal_, self.optimality_gap_ = found.optimal, found.gap
        self.tolerance_, self.shrunk_ = found.tolerance, pruned.is_shrunk
        self.n_nodes_ = count_nodes(ensemble.members)
        self.pool_n_nodes_ = count_nodes(pool.members)
        self._store_diagnostics(pruned)
        self._annotate_reports()

    @abstractmethod
    def _store_diagnostics(self, pruned: Pruned) -> None:
        """Set the attributes that belong to one kind of target."""

    def _annotate_reports(self) -> None:
        self.diversity_.note = (
            "Optimistic: these members were chosen on the rows that measure them. "
            "Compare with the whole pool by pruning_report, on test rows."
        )
        if self.shrunk_:
            self.diversity_.note += " These are the trees before they were shrunk."
        if self.cv_ == "train":
            self.pool_diversity_.note = "Optimistic: measured on the training rows."

    @property
    def estimators_(self) -> list[Model]:
        """The chosen members. Each takes your X and answers in your labels."""
        check_is_fitted(self)
        return list(map(as_estimator, self._ensemble.members))

    @property
    def selection_(self) -> Selection:
        """The result of the search, as :func:`select_members` gives it."""
        check_is_fitted(self)
        return self._selection

    @property
    def feature_importances_(self) -> Array:
        """The members' mean importance of each column that they read, if they say."""
        check_is_fitted(self)
        return self._ensemble.feature_importances()

    def can_predict_pool(self, y: ArrayLike) -> bool:
        """Tell whether :meth:`pool_predictions` can serve rows with these targets."""
        if self._labels_hash is not None:
            return bool(self._labels_hash == _hash_labels(y))
        return not isinstance(self.pool, str) and is_kept(self.pool, self.prefit)

    def _as_table(self, predicted: PoolPredictions, X: Data) -> Bunch:
        """Lay out a pool's predictions, unless it is no longer the pool of ``fit``."""
        predicted = predicted.without(self.failed_members_)
        if len(predicted.pool.members) < len(self.pool_diversity_.by_member):
            raise ValueError(
                "Members that worked in fit fail on these rows: "
                f"{predicted.pool.failures and predicted.pool.failures.reasons}."
            )
        if self._labels_hash is None and not self.shrunk_:
            check_same_pool(self._ensemble, predicted.pool, rows_for_checking(X))
        votes = predicted.matrix(self._selection.vote_rule)
        before = np.abs(list(self.pool_diversity_.by_member.values()))
        if self._labels_hash and not np.allclose(abs(votes.merits), before, atol=0):
            raise ValueError(
                "Training the pool again gave other members than in fit. Pass the "
                "same X, weights and groups, and seed any splitter."
            )
        found = Bunch(**votes.as_arguments())
        if found.mask is not None:
            found.mask = found.mask.view(OutOfBagMask)
        return found

    def to_sklearn(self, X: Data = None) -> Model:
        """Return a plain scikit-learn model with copies of the chosen members.

        It predicts the same and loads without skdiversity. Refitting it would
        discard the pruning.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix or list, default=None
            Rows on which to check the result against this model. By default they are
            a few of those that ``fit`` got. A loaded model invents numeric ones, and
            needs X if its members read anything else.

        Returns
        -------
        estimator
            A forest, bagging, voting or stacking ensemble, in a pipeline if needed.
            A shrunk regressor with a link is a ``TransformedTargetRegressor``.

        Raises
        ------
        ValueError
            If no plain model gives exactly this vote, as for ``voting="product"``,
            or if the result fails its check.
        """
        ensemble = self._exportable()
        rows = ensemble.sample_rows if X is None else self._check_input(X)
        return export(ensemble, rows)

    def __sklearn_is_fitted__(self) -> bool:
        return "_ensemble" in vars(self)

    def __getstate__(self) -> Params:
        return to_plain(super().__getstate__())

    def __setstate__(self, state: Params) -> None:
        super().__setstate__(from_plain(state))
        if self.__sklearn_is_fitted__():
            self._annotate_reports()

    def _small_model(self) -> SmallModel:
        return as_small_model(
            self._exportable(),
            self._columns,
            self._had_sparse_rows,
            self._described_rows,
        )

    def _exportable(self) -> FittedEnsemble:
        check_is_fitted(self)
        if self._ensemble.combiner is not None:
            raise ValueError(
                "No other library combines members exactly as weights='blend' does. "
                "Pickle this model, fit other weights, or pass it to "
                f"Shrunk{self._task.estimator_type.title()} and export that."
            )
        return self._ensemble

    def _cache_for(self, X: Data) -> PredictionCache:
        return PredictionCache(self._check_input(X), self.n_jobs)

    def _check_input(self, X: Data) -> Data:
        if not self.__sklearn_is_fitted__():  # scikit-learn's check walks the pool.
            check_is_fitted(self)
        return self._check_columns(X)

    def _check_columns(self, X: Data) -> Data:
        X = as_rows(X)
        if "n_features_in_" in vars(self) and len(getattr(X, "shape", ())) == 1:
            raise ValueError(
                f"X is one-dimensional, but fit got {self.n_features_in_} columns. "
                "Reshape your data with X.reshape(1, -1) if it is a single row."
            )
        self._check_names(X, self._columns)
        if count_rows(X) == 0:
            raise ValueError("X has 0 samples. Pass at least one row.")
        return X


def _report_failures(pool: Pool) -> dict[str, str]:
    """Warn of the members that were skipped, and return the reason for each."""
    if pool.failures is None or not pool.failures.reasons:
        return {}
    names, found = pool.failures.names, pool.failures.reasons
    reasons = {name: found[name] for name in names if name in found}
    shown = list(reasons.items())[:_REASONS_SHOWN]
    warn(
        f"{len(reasons)} of {len(names)} members failed and were skipped; "
        "failed_members_ has every reason."
        + "".join(f"\n  {name!r}: {reason.splitlines()[0]}" for name, reason in shown)
    )
    return reasons


def _hash_labels(y: ArrayLike | None) -> str:
    return str(joblib.hash(np.unique(np.ravel(np.asarray(y)), return_inverse=True)[1]))


def detached(fitted: FittedEnsemble, pool: Pool) -> FittedEnsemble:
    """Return the ensemble with its own copy of all that a refit changes in place.

    Those are the parent's transformers, and any model that the user may still hold.
    Refitting a forest grows new trees, so its old ones can be shared.
    """
    is_grown = pool.parent is not None and isinstance(pool.parent.core, GROWN)
    copies: dict[int, Model] = {}  # As deepcopy's memo, it keeps shared steps shared.
    members = []
    for member in fitted.members:
        if not member.is_tree:
            estimator = _own_copy(member.estimator, copies)
        else:  # Refitting a tree replaces its nodes, and leaves the old ones alone.
            estimator = member.estimator if is_grown else copy.copy(member.estimator)
        route = member.route
        if id(route) not in copies:
            steps = tuple(_own_copy(step, copies) for step in route.steps)
            copies[id(route)] = replace(route, steps=steps)
        members.append(member.changed(estimator=estimator, route=copies[id(route)]))
    return replace(fitted, members=members)


def check_same_pool(fitted: FittedEnsemble, pool: Pool, rows: Data) -> None:
    """Refuse a pool in which the chosen members no longer answer as they did."""
    by_name = {member.name: member for member in pool.members}
    members = [by_name[m.name] for m in fitted.members if m.name in by_name]
    if len(members) == len(fitted.members):
        now, before = (
            candidate.vote(PredictionCache(rows))
            for candidate in (replace(fitted, members=members), fitted)
        )
        if now.shape == before.shape and np.allclose(now, before, 1e-6, 1e-6):
            return
    raise ValueError(
        "The pool has been refitted or replaced since this model was pruned from it, "
        "and no longer holds the chosen members. Fit this model again, or give the "
        "original pool back with set_params(pool=...)."
    )


def _own_copy(model: Model, copies: dict[int, Model]) -> Model:
    if not hasattr(model, "fit"):
        return model
    before = dict(copies)
    try:
        return copy.deepcopy(model, copies)
    except Exception:  # It holds a lock, a session or the like, which must be shared.
        copies.clear()
        copies.update(before)
        return copies.setdefault(id(model), copy.copy(model))


def member_report(
    votes: PredictionMatrix, found: Selection, names: list[str]
) -> dict[str, Array]:
    """Return the columns of ``member_report_``."""
    weights, labels = found.weights_by_position, np.array(names, dtype=object)
    order = np.full(votes.n_members, np.nan)
    order[found.indices] = np.arange(1, len(found.indices) + 1)
    linear = votes if votes.rule.is_linear else replace(votes, rule=SOFT, parent=None)
    nearest = _nearest_chosen(linear, found.indices)
    return {
        "name": labels,
        "loss": linear.member_losses,
        "order": order,
        "weight": weights,
        "change": _changes(votes, found),
        "most_like": np.append(labels, np.array(None))[nearest],
    } | ({} if found.costs is None else {"cost": found.costs.own.copy()})


def padded_report(report: dict[str, Array], names: list[str]) -> dict[str, Array]:
    """Add a blank entry to ``member_report_`` for each of `names` that it lacks."""
    present, padded = np.isin(names, report["name"].tolist()), {}
    blanks = {"weight": 0.0, "cost": 0.0, "most_like": None}
    for key, column in report.items():
        padded[key] = np.full(len(names), blanks.get(key, np.nan), column.dtype)
        padded[key][present] = column
    return padded | {"name": np.array(names, dtype=object)}


def _changes(votes: PredictionMatrix, found: Selection) -> Array:
    """Return the loss gained by removing each chosen member, or adding each other."""
    chosen, weights = found.indices, found.weights_by_position
    others = np.flatnonzero(weights == 0)
    weights[others] = found.weights.mean()
    objective = Brier().bind(votes, weights / weights.max(), 0)
    value, counts = objective.value_of(chosen), objective.counts_of(chosen)
    changes = np.full(votes.n_members, np.nan)
    if len(others):
        changes[others] = value - objective.score(counts, others, 1)
    if len(chosen) > 1:
        changes[chosen] = value - objective.score(counts, chosen, -1)
    return changes


def _nearest_chosen(votes: PredictionMatrix, chosen: Array) -> Array:
    """Return the other chosen member whose answers are nearest, or -1 if none."""
    gram = votes.derived(ResidualGram)
    nearest, least = np.full(votes.n_members, -1), np.full(votes.n_members, np.inf)
    for member in chosen.tolist():
        distances = gram.diagonal + gram.diagonal[member] - 2 * gram.row(member)
        distances[member] = np.inf
        nearest[distances < least] = member
        least = np.minimum(least, distances)
    return nearest
