"""Build lists of members."""

from collections import Counter
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from scipy.stats import rankdata
from sklearn.model_selection import ParameterGrid, ParameterSampler

from ..._core.models.member import wrap
from ..._core.models.out_of_bag import packed_bags
from ..._core.models.structure import (
    GROWN,
    LISTED,
    Entries,
    check_ensemble,
    entries_of,
    is_fitted,
    is_search,
    last_step,
    unwrap,
    with_last_step,
)
from ..._core.models.training import unfitted_copy
from ..._core.models.unpack import unpack
from ..._core.utils.checks import is_count, warn
from ..._core.utils.typing import Model, Params, RandomState
from .agreement import overriding_part

_N_MEMBERS = 10
_DRAWS_PER_MEMBER = 20


def make_pool(
    estimator: Model,
    param_grid: Params | Sequence[Params] | None = None,
    *,
    prefix: str | None = None,
    n_members: int | None = None,
    random_state: RandomState = None,
) -> list[tuple[str, Model]]:
    """Make named members from parameter settings, a search or an ensemble.

    Pools can be joined with ``+``. An ensemble inside a list counts as one member, so
    flatten it to let its own members compete with other models. The parent's voting
    weights and out-of-bag rows are not carried over.

    Parameters
    ----------
    estimator : classifier or regressor
        With `param_grid`, any model. Without it, one of these, which may end a
        pipeline:

        - A fitted ensemble, or an unfitted voting or stacking ensemble, is flattened.
        - A fitted search, such as ``GridSearchCV``, gives its best candidates, unfitted
          and best first. If its best model is a forest or another ensemble whose
          members vote, that is flattened instead, unless `n_members` is given.
    param_grid : dict or list of dicts, default=None
        Each setting becomes one unfitted member.

        - A dict of lists, or a list of such grids, is expanded as in ``GridSearchCV``.
          In a single dict, a value that is no list is held fixed.
        - Distributions among the values are sampled as in ``RandomizedSearchCV``.
        - A list of dicts with plain values, such as ``[{"C": 1}, {"C": 10}]``, gives
          one member per dict. Any lists in it are then plain values too.
    prefix : str, default=None
        The start of every name. By default, the class's name in lower case.
    n_members : int, default=None
        The most settings to take: a search's best, or distinct random ones from
        `param_grid`. By default 10 from a search or distributions, and otherwise all.
    random_state : int, RandomState or None, default=None
        Seeds the choice of random settings.

    Returns
    -------
    list of (str, estimator)
        A pool.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.svm import SVC
    >>> from skdiversity import make_pool
    >>> make_pool(SVC(), {"C": [1, 10]}) + [("bayes", GaussianNB())]
    [('svc(C=1)', SVC(C=1)), ('svc(C=10)', SVC(C=10)), ('bayes', GaussianNB())]
    >>> from scipy.stats import loguniform
    >>> drawn = make_pool(SVC(), {"C": loguniform(1, 100)}, n_members=2, random_state=0)
    >>> [name for name, _ in drawn]
    ['svc(C=12.52)', 'svc(C=26.94)']
    """
    if not (n_members is None or (is_count(n_members) and n_members > 0)):
        raise ValueError(f"n_members must be at least 1, but is {n_members!r}.")
    if param_grid is not None:
        if unwrap(estimator).frozen:
            raise ValueError(
                "A frozen estimator has no parameters to vary. Pass it unwrapped."
            )
        described = _settings(param_grid, n_members, random_state)
        return _variants(estimator, described, prefix)
    search = last_step(estimator)
    if is_search(search) and hasattr(search, "cv_results_"):
        best = unwrap(search).core if search.refit else None
        if n_members is not None or not isinstance(best, (*GROWN, *LISTED)):
            settings = _distinct(_ranked_candidates(search), n_members or _N_MEMBERS)
            variants = _variants(search.estimator, _described(settings), prefix)
            return unfitted_copy(
                [(n, with_last_step(estimator, m)) for n, m in variants]
            )
    elif is_search(search):
        raise ValueError(
            f"{type(search).__name__} has no members until it is fitted. Fit it first, "
            "or use make_pool(estimator, param_grid) for all of its candidates."
        )
    if n_members is not None:
        raise ValueError(
            "n_members counts parameter settings, so it needs param_grid or a fitted "
            "search. An ensemble is flattened whole."
        )
    return _flatten(estimator, _prefix(estimator, prefix))


def _prefix(estimator: Model, prefix: str | None) -> str:
    return type(unwrap(estimator).core).__name__.lower() if prefix is None else prefix


def _flatten(estimator: Model, prefix: str) -> Entries:
    check_ensemble(estimator)
    inner = unwrap(estimator)
    if (custom := overriding_part(inner)) is not None:
        warn(
            f"{type(custom).__name__} has its own code for predicting, which its "
            "members will not run. Pass it whole as the pool to have that checked."
        )
    if is_fitted(estimator):
        pool = unpack(estimator)
        return [
            (f"{prefix}_{member.name}", wrap(member.changed(bag=bag)))
            for member, bag in zip(pool.members, packed_bags(pool), strict=True)
        ]
    if not isinstance(inner.core, LISTED) or inner.searched:
        raise ValueError(
            f"{type(estimator).__name__} has no members until it is fitted. Fit it "
            "first, or pass it whole as the pool."
        )
    return [
        (f"{prefix}_{name}", unfitted_copy(with_last_step(estimator, model)))
        for name, model in entries_of(inner.core.estimators)
    ]


def _variants(
    estimator: Model, settings: list[tuple[str, Params]], prefix: str | None
) -> Entries:
    prefix, uses, pool = _prefix(estimator, prefix), Counter[str](), []
    for text, setting in settings:
        uses[text] += 1  # Different values can print alike.
        name = f"{prefix}({text})" + (f"_{uses[text]}" if uses[text] > 1 else "")
        model = unfitted_copy(estimator).set_params(**unfitted_copy(setting))
        pool.append((name, model))
    return pool


def _settings(
    given: Params | Sequence[Params], n_members: int | None, random_state: RandomState
) -> list[tuple[str, Params]]:
    """Read `param_grid` in any of its forms. Return each setting with its text."""
    grids = [given] if isinstance(given, Mapping | str) else list(given)
    if not grids or not all(isinstance(grid, Mapping) for grid in grids):
        raise TypeError(
            f"param_grid must be a dict or a list of dicts, but is {given!r}."
        )
    values = [value for grid in grids for value in grid.values()]
    is_random = any(hasattr(value, "rvs") for value in values)
    are_plain = not (
        isinstance(given, Mapping) or is_random or all(map(_varies, values))
    )
    grids = [
        {k: v if _varies(v) and not are_plain else [v] for k, v in grid.items()}
        for grid in grids
    ]
    if is_random:
        count = n_members or _N_MEMBERS
        draws = count * _DRAWS_PER_MEMBER
        sampler = ParameterSampler(grids, draws, random_state=random_state)
        return _described(_distinct(sampler, count))
    if n_members is not None and n_members < len(ParameterGrid(grids)):
        return _described(ParameterSampler(grids, n_members, random_state=random_state))
    return _described(ParameterGrid(grids), brief=are_plain)


def _varies(value: object) -> bool:
    is_sequence = isinstance(value, Sequence | np.ndarray)
    return hasattr(value, "rvs") or (is_sequence and not isinstance(value, str))


def _ranked_candidates(search: Model) -> list[Params]:
    """Return the settings that did not fail, best first."""
    results = getattr(search, "all_cv_results_", search.cv_results_)
    metrics = [key for key in results if key.startswith("mean_test_")]
    if f"mean_test_{search.refit}" in metrics:
        metrics = [f"mean_test_{search.refit}"]
    scores = np.array([results[metric] for metric in metrics])
    rank = rankdata(-scores, axis=1, nan_policy="omit").mean(axis=0)
    failed = np.isnan(rank)
    if failed.all():
        raise ValueError("No candidate of the search has a score. Check its scoring.")
    # Under successive halving, those that lasted longer are better.
    order = np.lexsort((rank, -np.asarray(results.get("iter", np.zeros(len(rank))))))
    settings = [results["params"][at] for at in order if not failed[at]]
    if callable(search.refit):  # The user's own rule for the best.
        settings.insert(0, search.best_params_)
    resource = getattr(search, "resource", None)
    if resource in settings[0]:
        return [setting | {resource: settings[0][resource]} for setting in settings]
    return settings


def _distinct(settings: Iterable[Params], count: int) -> list[Params]:
    """Return the first `count` settings that are no repeats."""
    found: dict[object, Params] = {}
    for setting in settings:
        key = frozenset(
            (name, repr(value) if value is None or np.isscalar(value) else id(value))
            for name, value in setting.items()
        )
        found.setdefault(key, setting)
        if len(found) == count:
            break
    return list(found.values())


def _described(
    settings: Iterable[Params], brief: bool = True
) -> list[tuple[str, Params]]:
    def text(value: object) -> str:
        if brief and isinstance(value, float):
            return repr(float(f"{value:.4g}"))
        return repr(value.item() if brief and isinstance(value, np.generic) else value)

    # A double underscore in a name would read as a nested parameter.
    return [
        (", ".join(f"{k}={text(v)}" for k, v in each.items()).replace("__", "."), each)
        for each in settings
    ]
