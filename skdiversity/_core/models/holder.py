"""The base of the estimators that hold a user's model, and their parameters."""

import copy
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import ClassVar, Self

import numpy as np
from sklearn.utils import InputTags
from sklearn.utils.validation import check_is_fitted, validate_data

from ..sketch import holds_sketched_rows
from ..utils.checks import Parameterized, show
from ..utils.typing import Array, Data, Model, Params
from .inputs import as_rows, column_names
from .parts import params_of, tags_of
from .structure import (
    as_list,
    is_fitted,
    is_list,
    is_named,
    is_pairwise,
    models_of,
    replace_models,
    stays_as_it_is,
)
from .training import unfitted_copy


def named_members(pool: Model) -> dict[str, Model]:
    """Return the members of a list or dict that have names, which act as parameters."""
    return dict(filter(is_named, as_list(pool))) if is_list(pool) else {}


def member_params(pool: Model) -> Params:
    """Return each named member, and its own parameters as ``name__parameter``."""
    params = named_members(pool)
    for name, model in named_members(pool).items():
        if params_of(model):
            params |= {f"{name}__{k}": value for k, value in model.get_params().items()}
    return params


def _with_members(pool: Model, members: Params) -> Model:
    """Return a list or dict with other models under some of its names."""
    if isinstance(pool, Mapping):
        return {key: members.get(str(key), model) for key, model in pool.items()}
    return [(e[0], members.get(e[0], e[1])) if is_named(e) else e for e in pool]


def takes_square_input(pool: Model, prefit: bool | str) -> bool:
    """Tell whether cross-validation must cut the columns of X as it cuts the rows."""
    models = models_of(pool)
    return bool(models) and all(
        is_pairwise(model) and not stays_as_it_is(model, prefit) for model in models
    )


def input_tags(models: list[Model]) -> list[InputTags]:
    """Return what the models say that they accept."""
    if len(models) > 50:  # One model of each class keeps long lists of trees fast.
        models = list({type(model): model for model in models}.values())
    return [tags.input_tags for tags in map(tags_of, models) if tags is not None]


class ModelHolder(Parameterized):
    """Keeps a fitted model fitted through ``clone``, and never changes it."""

    _held: ClassVar[str]
    """The name of the parameter that holds the model."""
    _private_state: ClassVar[set[str]]
    """What ``fit`` sets, besides the public attributes."""
    _sketches: list[Array]
    prefit: bool | str

    def set_params(self, **params: Model) -> Self:
        """Set parameters, also those of the model held, if it is to be trained.

        In a pool, a member's name replaces that member, and "drop" leaves it out.
        """
        held = params.pop(self._held, getattr(self, self._held))
        self.prefit = params.pop("prefit", self.prefit)
        members, own = named_members(held), self.get_params(deep=False)
        if members:
            params = {k.removeprefix(f"{self._held}__"): v for k, v in params.items()}
        new = {n: params.pop(n) for n in members if n in params and n not in own}
        for key in params:
            owner, nested, _ = key.partition("__")
            if nested and owner == self._held:
                held = self._model_to_change(held, key)
            elif nested and owner in members:
                new[owner] = self._model_to_change(new.get(owner, members[owner]), key)
        if any(model is not members[name] for name, model in new.items()):
            held = _with_members(held, new)
        setattr(self, self._held, held)
        super().set_params(**params)
        return self

    def _model_to_change(self, model: Model, key: str) -> Model:
        """Return the model on which a nested parameter is set: never a fitted one."""
        if not hasattr(model, "set_params"):
            raise ValueError(
                f"Cannot set {key}: the {key.partition('__')[0]} is not an estimator. "
                "Pass an ensemble, or (name, model) pairs and set name__parameter."
            )
        if not is_fitted(model):
            return model
        if self.prefit is not False:
            raise ValueError(
                f"Cannot set {key}: the {self._held} is fitted and is used as it is, "
                "so this would have no effect. Pass it unfitted, or prefit=False to "
                "retrain it."
            )
        return unfitted_copy(model)

    def has_seen(self, X: Data) -> bool:
        """Tell whether X evidently holds rows that ``fit`` got, in any role."""
        check_is_fitted(self)
        return any(holds_sketched_rows(as_rows(X), sketch) for sketch in self._sketches)

    def __sklearn_clone__(self) -> Self:
        # Cloning a shell without the model keeps the base class's handling of the rest.
        shell = copy.copy(self)
        setattr(shell, self._held, None)
        twin = super(ModelHolder, shell).__sklearn_clone__()
        held = replace_models(getattr(self, self._held), self._clone_unless_kept)
        setattr(twin, self._held, held)
        return twin

    def _clone_unless_kept(self, model: Model) -> Model:
        return model if stays_as_it_is(model, self.prefit) else unfitted_copy(model)

    # A pickle leaves a fitted model out, but a copy keeps it.
    def __copy__(self) -> Self:
        twin = object.__new__(type(self))
        twin.__dict__.update(vars(self))
        return twin

    def __deepcopy__(self, memo: dict[int, object]) -> Self:
        twin = memo[id(self)] = object.__new__(type(self))
        twin.__dict__.update(copy.deepcopy(vars(self), memo))
        return twin

    def _check_prefit(self) -> None:
        if not (isinstance(self.prefit, bool) or self.prefit == "auto"):
            raise ValueError(
                f"prefit must be 'auto', True or False, but is {self.prefit!r}."
            )

    def _check_names(self, X: Data, expected: Sequence[object] | None) -> None:
        """Refuse another number, other names or another order of columns than fit's."""
        is_array = isinstance(X, np.ndarray) and X.ndim == 2
        if is_array and not expected and X.shape[1] == vars(self).get("n_features_in_"):
            return  # scikit-learn's check takes longer than a small model's answer.
        validate_data(self, X, skip_check_array=True, reset=False)
        # scikit-learn compares only names that are text.
        names = column_names(X)
        if names and expected and names != expected:
            raise ValueError(
                f"X has the columns {show(names)}, but fit got {show(expected)}. "
                "Select and order them as in fit."
            )

    @contextmanager
    def _fitting_afresh(self) -> Iterator[None]:
        """Forget the last fit, and also this one if it fails."""
        self._forget_fit()
        try:
            yield
        except BaseException:
            self._forget_fit()
            raise

    def _forget_fit(self) -> None:
        for name in list(vars(self)):
            if name in self._private_state or (name[-1] == "_" and name[0] != "_"):
                delattr(self, name)
