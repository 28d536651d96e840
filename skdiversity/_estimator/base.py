"""scikit-learn's parameter protocol for a pool that may be fitted or a named list."""

from typing import Any, Self

from sklearn.base import BaseEstimator, clone
from sklearn.utils import Tags, get_tags

from .._pool.structure import default_pool, is_fitted, is_list, is_named, models_of
from .._utils.checks import show


class PoolParameters(BaseEstimator):
    """Keeps a fitted pool through ``clone``, and makes named members searchable."""

    pool: Any
    prefit: Any

    def __sklearn_clone__(self) -> Self:
        # Cloning a shell without the pool keeps the base class's handling of the rest.
        shell: Any = object.__new__(type(self))
        vars(shell).update(vars(self), pool=None)
        twin = super(PoolParameters, shell).__sklearn_clone__()
        twin.pool = self._clone_pool(self.pool)
        return twin

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        models = [default_pool()] if self.pool is None else models_of(self.pool)
        # One model of each class is enough, and keeps long lists of trees fast.
        kinds = (
            {type(model): model for model in models}
            if len(models) > 50
            else dict(enumerate(models))
        )
        inputs = [
            get_tags(m).input_tags
            for m in kinds.values()
            if isinstance(m, BaseEstimator)
        ]
        tags.input_tags.sparse = all(given.sparse for given in inputs)
        tags.input_tags.allow_nan = all(given.allow_nan for given in inputs)
        return tags

    def get_params(self, deep: bool = True) -> dict[str, Any]:
        """Get the parameters; `deep` adds each named member and its own.

        Parameters
        ----------
        deep : bool, default=True
            Whether to include nested parameters.

        Returns
        -------
        dict
            Values by name.
        """
        params: dict[str, Any] = super().get_params(deep=deep)
        for name, model in self._named_members().items() if deep else ():
            params.setdefault(name, model)
            if hasattr(model, "get_params") and not isinstance(model, type):
                params |= {
                    f"{name}__{key}": value for key, value in model.get_params().items()
                }
        return params

    def set_params(self, **params: Any) -> Self:
        """Set parameters. A member's name replaces it; "drop" leaves it out.

        Parameters
        ----------
        **params : dict
            Values by name, such as ``pool__max_depth`` or ``svm__C``.

        Returns
        -------
        self
            The estimator.
        """
        self.pool = params.pop("pool", self.pool)
        self.prefit = params.pop("prefit", self.prefit)
        members, own = self._named_members(), super().get_params(deep=False)
        if members:
            params = {
                key.removeprefix("pool__"): value for key, value in params.items()
            }
        swapped = {
            name: params.pop(name)
            for name in members
            if name in params and name not in own
        }
        members |= swapped
        for key in params:
            owner, nested, _ = key.partition("__")
            model = self.pool if owner == "pool" else members.get(owner)
            if not nested or (model is None and owner != "pool"):
                continue
            if not hasattr(model, "set_params"):
                raise ValueError(
                    f"Cannot set {key}: the {owner} is not an estimator. Pass an "
                    "ensemble, or (name, classifier) pairs and set name__parameter."
                )
            if is_fitted(model):
                self._check_retrained(key)
                # It will be trained afresh, so change a copy and not the user's model.
                if owner == "pool":
                    self.pool = clone(model)
                else:
                    members[owner] = swapped[owner] = clone(model)
        if swapped:
            self.pool = [
                (entry[0], swapped.get(entry[0], entry[1]))
                if is_named(entry)
                else entry
                for entry in self.pool
            ]
        super().set_params(**params)
        return self

    def _check_retrained(self, key: str) -> None:
        if self.prefit is not False:
            raise ValueError(
                f"Cannot set {key}: the pool is fitted and is used as it is, so this "
                "would have no effect. Pass an unfitted pool, or prefit=False to "
                "retrain it."
            )

    def _check_member_names(self) -> None:
        own = super().get_params(deep=False)
        bad = [name for name in self._named_members() if name in own or "__" in name]
        if bad:
            raise ValueError(
                f"The member names {show(bad)} contain '__' or are parameters of "
                f"{type(self).__name__}. Rename them."
            )

    def _named_members(self) -> dict[str, Any]:
        return dict(filter(is_named, self.pool)) if is_list(self.pool) else {}

    def _clone_pool(self, pool: Any) -> Any:
        if is_list(pool):
            return (tuple if isinstance(pool, tuple) else list)(
                map(self._clone_pool, pool)
            )
        if self.prefit is not False and is_fitted(pool):
            return pool
        return clone(pool, safe=False)
