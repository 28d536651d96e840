"""What a fitted classifier does with its chosen members."""

from collections.abc import Iterator
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin
from sklearn.utils.validation import check_is_fitted, validate_data

from .._pool.inputs import column_names, count_rows
from .._pool.member import PoolMember
from .._pool.predict import supports
from .._predictions.rules import vote_shares
from .._utils.checks import show
from .._utils.typing import Array
from .export import export
from .prune import as_rows


class ChosenVote(ClassifierMixin):
    """Predicts and exports from the attributes that ``fit`` sets."""

    n_jobs: int | None
    classes_: Array
    selected_indices_: Array
    voting_: str
    _members: list[PoolMember]
    _vote_weights: Array
    _columns: list[Any] | None

    @property
    def estimators_(self) -> list[Any]:
        """The chosen members. Each takes your X and answers in your labels."""
        check_is_fitted(self)
        return [
            member.estimator if member._stands_alone else member
            for member in self._members
        ]

    def predict(self, X: Any) -> Array:
        """Return the class with the largest share of the vote; of equals, the first.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix or list
            As in ``fit``.

        Returns
        -------
        ndarray of shape (n_samples,)
            The labels.
        """
        codes = self.predict_proba(X).argmax(axis=1)
        return self.classes_[codes]

    def predict_proba(self, X: Any) -> Array:
        """Return each class's share of the vote.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix or list
            As in ``fit``.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            Mean probabilities, or under hard voting the shares of the votes.
        """
        X = self._check_input(X)
        members, weights = self._in_pool_order()
        return self._combine(supports(members, X, self.voting_, self.n_jobs), weights)

    def staged_predict(self, X: Any) -> Iterator[Array]:
        """Yield the prediction of the first 1, 2, ... chosen members.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix or list
            As in ``fit``.

        Yields
        ------
        ndarray of shape (n_samples,)
            The labels. The last stage equals ``predict``.
        """
        X = self._check_input(X)
        seen = list(supports(self._members, X, self.voting_, self.n_jobs))
        totals = np.zeros_like(seen[0])
        for support, weight in zip(seen[:-1], self._vote_weights, strict=False):
            totals += weight * support
            yield self.classes_[totals.argmax(axis=1)]
        order = np.argsort(self.selected_indices_)
        last = self._combine((seen[at] for at in order), self._vote_weights[order])
        yield self.classes_[last.argmax(axis=1)]

    def member_predictions(self, X: Any) -> Array:
        """Return what each chosen member predicts, for :mod:`skdiversity.metrics`.

        Parameters
        ----------
        X : array-like, data frame, sparse matrix or list
            As in ``fit``.

        Returns
        -------
        ndarray
            In order of selection: labels of shape (n_samples, n_chosen) under hard
            voting, else probabilities of shape (n_samples, n_chosen, n_classes).
        """
        X = self._check_input(X)
        rule = "hard" if self.voting_ == "hard" else "soft"
        answers = list(supports(self._members, X, rule, self.n_jobs))
        if rule == "soft":
            return np.stack(answers, axis=1)
        return self.classes_[np.stack([one.argmax(axis=1) for one in answers], axis=1)]

    def to_sklearn(self) -> Any:
        """Return a plain scikit-learn model with copies of the chosen members.

        It predicts the same labels and loads without skdiversity. Refitting it would
        discard the pruning.

        Returns
        -------
        classifier
            A forest, bagging or voting ensemble, in a pipeline if needed.

        Raises
        ------
        ValueError
            If no plain model gives exactly this vote, as for ``voting="product"``.
        """
        check_is_fitted(self)
        return export(*self._in_pool_order(), self.voting_)

    def _check_input(self, X: Any) -> Any:
        check_is_fitted(self)
        X = as_rows(X)
        if "n_features_in_" in vars(self) and len(getattr(X, "shape", "  ")) == 1:
            raise ValueError(
                f"X is one-dimensional, but fit got {self.n_features_in_} columns. "
                "Reshape your data with X.reshape(1, -1) if it is a single row."
            )
        validate_data(self, X, skip_check_array=True, reset=False)
        # scikit-learn compares only names that are text.
        columns = column_names(X)
        if columns and self._columns and columns != self._columns:
            raise ValueError(
                f"X has the columns {show(columns)}, but fit got "
                f"{show(self._columns)}. Select and order them as in fit."
            )
        if count_rows(X) == 0:
            raise ValueError("X has 0 samples. Pass at least one row.")
        return X

    def _in_pool_order(self) -> tuple[list[Any], Array]:
        # Sums in this order round as the parent's and the export's do.
        order = np.argsort(self.selected_indices_)
        return [self._members[at] for at in order], self._vote_weights[order]

    def _combine(self, answers: Iterator[Array], weights: Array) -> Array:
        totals = weights[0] * next(answers)
        for support, weight in zip(answers, weights[1:].tolist(), strict=True):
            totals += support if weight == 1 else weight * support
        return vote_shares(totals, weights.sum(), self.voting_, axis=1)
