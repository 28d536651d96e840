"""Let an estimator that was fitted in a worker find its fitted pool again.

A fitted estimator is pickled without its fitted pool, also on its way back from a
worker. So each model of the pool gets a token on the way there. The tokens come back,
and the process that gave them out exchanges them for the models that it still holds.
Anywhere else they mean nothing, and the pool is missing as from any saved model.
"""

import uuid
import weakref
from collections.abc import Callable, Mapping
from contextlib import suppress
from typing import NamedTuple

from .._pool.members.structure import is_list, models_of
from .._utils.typing import Model


class _Token(NamedTuple):
    value: bytes
    was_received: bool


_tokens: dict[int, _Token] = {}
"""The token of each living model that has one, by the model's ``id``."""
_models: weakref.WeakValueDictionary[bytes, Model] = weakref.WeakValueDictionary()


def issue_tokens(pool: Model) -> list[bytes]:
    """Return a token for each model of a pool that is being sent away."""
    values = []
    for model in models_of(pool):
        value = _assign(model, _Token(uuid.uuid4().bytes, was_received=False))
        with suppress(TypeError):
            _models[value] = model
        values.append(value)
    return values


def receive_tokens(pool: Model, values: list[bytes]) -> None:
    """Remember the tokens with which a pool has arrived."""
    for model, value in zip(models_of(pool), values, strict=True):
        _assign(model, _Token(value, was_received=True))


def as_tokens(pool: Model) -> Model:
    """Return the pool with tokens for models, or None unless it arrived with them."""
    tokens = [_tokens.get(id(model)) for model in models_of(pool)]
    if not all(token and token.was_received for token in tokens):
        return None
    return _replace_models(pool, lambda model: _tokens[id(model)].value)


def from_tokens(outline: Model) -> Model:
    """Undo `as_tokens`, or return None unless this process sent the pool and has it."""
    try:
        return _replace_models(outline, _models.__getitem__)
    except KeyError:
        return None


def _assign(model: Model, token: _Token) -> bytes:
    """Give a model a token for as long as it lives, unless it has one."""
    if id(model) not in _tokens:
        try:
            weakref.finalize(model, _tokens.pop, id(model), None)
        except TypeError:  # Its class has slots, so its end cannot be noticed.
            return token.value
    return _tokens.setdefault(id(model), token).value


def _replace_models(pool: Model, exchange: Callable[[Model], Model]) -> Model:
    if isinstance(pool, Mapping):
        return {name: _replace_models(pool[name], exchange) for name in pool}
    if is_list(pool):
        entries = [_replace_models(entry, exchange) for entry in pool]
        return tuple(entries) if isinstance(pool, tuple) else entries
    return pool if isinstance(pool, str) else exchange(pool)
