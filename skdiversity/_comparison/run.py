"""Compare criteria on the same pools and splits."""

import json
from collections.abc import Mapping, Sequence
from contextlib import nullcontext
from os import PathLike
from pathlib import Path

import joblib
import numpy as np
from numpy.typing import ArrayLike
from sklearn.metrics import get_scorer
from sklearn.model_selection import StratifiedGroupKFold, StratifiedKFold, check_cv

from .._pool.cache import in_one_layout, without_speed_settings
from .._pool.gather import gather_from_fitted, predict_rows
from .._pool.inputs import Dataset, Inputs, as_rows, check_lengths
from .._pool.splits import check_cv_option
from .._pool.train import SeededPool
from .._pool.unpack import unpack
from .._predictions.labels import clean_target
from .._predictions.tasks import CLASSIFICATION
from .._selection.plan import Plan, make_plan
from .._utils.checks import draw_seed, is_count, warn
from .._utils.fingerprint import fingerprint
from .._utils.parallel import Progress, run_tasks
from .._utils.typing import Array, Data, Folds, Model, Params, RandomState, Scoring
from ..criteria._registry import CriterionLike, describe
from .files import write_json
from .result import Comparison
from .split import (
    FRESH,
    RANDOM,
    SINGLE,
    WHOLE,
    ComparisonSettings,
    Record,
    Size,
    run_split,
)

Method = CriterionLike | Params


def compare_criteria(
    X: Data,
    y: ArrayLike | None = None,
    *,
    pool: Model = None,
    criteria: Sequence[Method] | Mapping[str, Method] = (
        "brier",
        "accuracy",
        "min_margin",
        "double_fault",
        "disagreement",
    ),
    n_estimators: Size | Sequence[Size] = "auto",
    cv: Folds = 5,
    scoring: Scoring = "accuracy",
    groups: ArrayLike | None = None,
    selection_cv: Folds = "auto",
    checkpoint: str | PathLike[str] | None = None,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
    verbose: int = 0,
) -> Comparison:
    """Cross-validate pruning criteria against each other and against baselines.

    In each split the pool is trained and predicts once, for all criteria and sizes.
    Test rows take no part in training or selection. The baselines are the whole pool,
    its best member on the selection rows, a random subset and, for forests, bagging and
    boosting, a freshly trained ensemble. The last two keep as many members as the first
    criterion does.

    Parameters
    ----------
    X : array-like, or dict
        The rows; or many data sets, as ``{name: (X, y)}`` or ``{name: (X, y,
        groups)}``.
    y : array-like of shape (n_samples,), default=None
        The labels of a single data set.
    pool : ensemble, list or None, default=None
        As for :class:`DiversityPruningClassifier`. A copy is trained in each split,
        even if it is fitted. A frozen pool is used as it is, and must not have seen
        these rows.
    criteria : sequence or dict
        The criteria. A dict gives them labels, and its values may be dicts of
        ``criterion``, ``search``, ``replace``, ``voting`` and ``weights``.
    n_estimators : int, float, "auto" or a sequence of those, default="auto"
        The sizes to try with every criterion.
    cv : int or splitter, default=5
        The outer splits. A number gives shuffled, stratified folds.
    scoring : str or scorer, default="accuracy"
        The test score; larger is better.
    groups : array-like of shape (n_samples,), default=None
        Keeps related rows together, in the outer splits and in selection.
    selection_cv : str, float, int or splitter, default="auto"
        The classifier's ``cv``, applied to each split's training rows.
    checkpoint : path, default=None
        A folder that gets a file per finished split. The same call resumes from it.
    n_jobs : int or None, default=None
        The number of splits to run at once. It never changes a score.
    random_state : int, RandomState or None, default=0
        Seeds the folds, the pools and the baselines.
    verbose : int, default=0
        Above 0, print progress with a time estimate.

    Returns
    -------
    Comparison
        It prints as a table. A combination that fails is recorded, with a warning.

    Examples
    --------
    >>> from sklearn.datasets import load_wine
    >>> from sklearn.ensemble import RandomForestClassifier
    >>> from skdiversity import compare_criteria
    >>> X, y = load_wine(return_X_y=True)
    >>> pool, criteria = RandomForestClassifier(20), ["brier", "disagreement"]
    >>> result = compare_criteria(X, y, pool=pool, criteria=criteria, n_estimators=5)
    >>> sorted(result.ranks())
    ['best single', 'brier (5)', 'disagreement (5)', 'fresh ensemble (5)',
     'random subset (5)', 'whole pool']
    """
    get_scorer(scoring)
    check_cv_option(selection_cv)
    design = ComparisonSettings(
        pool, _plans(criteria), _sizes(n_estimators), scoring, selection_cv
    )
    data_sets = _data_sets(X, y, groups)
    if checkpoint is not None and not is_count(random_state):
        raise ValueError(
            "checkpoint needs an integer random_state, to repeat the splits."
        )
    settings = _check_pool(design, data_sets)

    seed, is_parallel = draw_seed(random_state), joblib.effective_n_jobs(n_jobs) > 1
    tasks, files, done = {}, {}, {}
    for name, data in data_sets.items():
        key = None if checkpoint is None else _key(settings, data)
        for number, split in enumerate(_splits(cv, data, seed)):
            split_seed = (seed + 2 * number) % 2**31
            tasks[name, number] = is_parallel, design, data, *split, split_seed
            if checkpoint is not None:
                file = (
                    Path(checkpoint) / f"{joblib.hash([key, split, split_seed])}.json"
                )
                files[name, number] = file
                if file.exists():
                    done[name, number] = json.loads(file.read_bytes())

    waiting = [place for place in tasks if place not in done]
    progress = Progress("splits", len(waiting), verbose)
    results = run_tasks(_run, [tasks[place] for place in waiting], n_jobs)
    for place, records in zip(waiting, results, strict=True):
        done[place] = records
        # A split that failed whole may have run out of memory: try it again next time.
        if place in files and any(record["error"] is None for record in records):
            files[place].parent.mkdir(parents=True, exist_ok=True)
            write_json(files[place], records)
        progress.advance()

    rows = [
        {"dataset": n, "split": k} | record for n, k in tasks for record in done[n, k]
    ]
    result = Comparison(rows, scoring=str(scoring))
    _report_failures(result)
    return result


def _run(is_parallel: bool, *arguments: Model) -> list[Record]:
    # The splits already fill the workers.
    with joblib.parallel_config("sequential") if is_parallel else nullcontext():
        return run_split(*arguments)


def _plans(criteria: Sequence[Method] | Mapping[str, Method]) -> dict[str, Plan]:
    if not isinstance(criteria, Mapping):
        listed: Sequence[Model] = (
            criteria if isinstance(criteria, list | tuple) else [criteria]
        )
        criteria = {describe(_plan(entry).criterion): entry for entry in listed}
        if len(criteria) < len(listed):
            raise ValueError(
                "Two criteria have the same name. Pass a dict to label them."
            )
    if not criteria or set(criteria) & {WHOLE, SINGLE, RANDOM, FRESH}:
        raise ValueError(
            "criteria must hold at least one, not labelled like a baseline."
        )
    return {str(label): _plan(entry) for label, entry in criteria.items()}


def _plan(entry: Method) -> Plan:
    if not isinstance(entry, Mapping):
        return make_plan(entry)
    if set(entry) - {"criterion", "search", "replace", "voting", "weights"}:
        raise ValueError(
            "A method may set criterion, search, replace, voting and weights, but one "
            f"sets {list(entry)}. Pass sizes in n_estimators."
        )
    return make_plan(**entry)


def _sizes(n_estimators: Size | Sequence[Size]) -> list[Size]:
    listed = np.atleast_1d(np.asarray(n_estimators, dtype=object))
    sizes: list[Model] = [np.asarray(size).item() for size in listed]
    for size in sizes or [None]:
        make_plan(n_estimators=size)
    return list({repr(size): size for size in sizes}.values())  # 1 is not 1.0.


def _data_sets(
    X: Data, y: ArrayLike | None, groups: ArrayLike | None
) -> dict[str, Dataset]:
    is_many = isinstance(X, Mapping)
    given: Data = X if is_many else {"data": (X, y, groups)}
    if is_many != (y is None) or (is_many and groups is not None) or not given:
        raise ValueError("Pass either X and y, or one dict of the form {name: (X, y)}.")
    data_sets = {}
    for name, (rows, labels, *rest) in given.items():
        rows, labels = as_rows(rows), clean_target(labels)
        check_lengths(rows, labels)
        has_groups = rest and rest[0] is not None
        members = np.asarray(rest[0]) if has_groups else None
        data_sets[str(name)] = Dataset(CLASSIFICATION, rows, labels, groups=members)
    return data_sets


def _check_pool(design: ComparisonSettings, data_sets: dict[str, Dataset]) -> object:
    """Refuse a pool that cannot be tested fairly; return what decides the results."""
    pool = design.pool
    if design.is_frozen:
        for name, data in data_sets.items():
            inputs = Inputs(data.X)
            predicted = predict_rows(unpack(pool, data.y), data, inputs)
            if gather_from_fitted(predicted, inputs, "auto").source == "oob":
                raise ValueError(
                    f"The frozen pool was trained on {name!r}, so no split of it is a "
                    "fair test. Pass other rows, or the pool unfrozen."
                )
    else:
        pool = without_speed_settings(SeededPool(pool, 0).pool)
    return pool, design.plans, design.sizes, design.scoring, design.selection_cv


def _key(settings: object, data: Dataset) -> str:
    key = fingerprint(settings, (in_one_layout(data.X), data.y, data.groups))
    if key is None:
        raise ValueError(
            "checkpoint needs a pool and criteria that can be pickled. Replace lambdas "
            "with named functions."
        )
    return key


def _splits(cv: Folds, data: Dataset, seed: int) -> list[tuple[Array, Array]]:
    X, y, groups, codes = data.X, data.y, data.groups, data.task.strata(data.y)
    if is_count(cv):
        kind = StratifiedKFold if groups is None else StratifiedGroupKFold
        cv = kind(cv, shuffle=True, random_state=seed)
    everyone = np.arange(len(y))
    splits = [
        (everyone[a], everyone[b]) for a, b in check_cv(cv).split(X, codes, groups)
    ]
    if not splits or any(np.isin(test, train).any() for train, test in splits):
        raise ValueError(
            "cv must give at least one split, with no test row in training."
        )
    return splits


def _report_failures(result: Comparison) -> None:
    failures = result.failures
    if failures:
        first = failures[0]
        text = (
            f"{len(failures)} of {len(result.records)} combinations failed. The first "
            f"is {first['method']!r} on {first['dataset']!r}: {first['error']}"
        )
        if len(failures) == len(result.records):
            raise ValueError(text)
        warn(f"{text} See the result's failures.")
