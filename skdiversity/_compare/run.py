"""Compare criteria on the same pools and splits."""

import os
from collections.abc import Mapping, Sequence

import joblib
from numpy.typing import ArrayLike
from sklearn.metrics import get_scorer

from .._core.utils.checks import draw_seed, is_count, warn
from .._core.utils.parallel import Progress, run_tasks
from .._core.utils.typing import Data, Folds, Model, RandomState
from .._scoring.known_scorers import as_printed
from .._validation.splits import check_cv_option
from .design import (
    Criteria,
    Metrics,
    NamedDataset,
    Size,
    Split,
    can_grow,
    make_splits,
    named_metrics,
    pruning_methods,
    read_sources,
    with_baselines,
)
from .records import Record, says_loss, score_keys
from .result import Comparison
from .split import ComparisonSettings, run_split
from .storage import Checkpoint, FilePath


def compare_criteria(
    X: Data,
    y: ArrayLike | None = None,
    *,
    pool: Model = None,
    criteria: Criteria | None = None,
    n_estimators: Size | Sequence[Size] = "auto",
    voting: str = "auto",
    baselines: Mapping[str, Model] | None = None,
    builtin_baselines: bool | Sequence[str] = True,
    cv: Folds = 5,
    scoring: Metrics | None = None,
    groups: ArrayLike | None = None,
    selection_cv: Folds = "auto",
    checkpoint: FilePath | None = None,
    n_jobs: int | None = None,
    random_state: RandomState = 0,
    verbose: int = 0,
) -> Comparison:
    """Cross-validate pruning criteria against each other and against baselines.

    In each split the pool is trained and predicts once, for all criteria and sizes.
    Methods with a :class:`Tolerance` share a second pool, because they hide rows from
    its training. Test rows take no part in training or selection.

    Parameters
    ----------
    X : array-like, or dict
        The rows; or many data sets, as ``{name: (X, y)}`` or ``{name: (X, y,
        groups)}``.
    y : array-like of shape (n_samples,), default=None
        The targets of a single data set.
    pool : ensemble, list, dict or None, default=None
        As for :class:`DiversityPruningClassifier` or
        :class:`DiversityPruningRegressor`, or ``{name of a data set: its pool}``. A
        copy is trained in each split, even if it is fitted. A frozen model is used as
        it is, also beside others, and is refused if it evidently saw these rows. None
        stands for a random forest: one of regressors if y has fractions, and otherwise
        one of classifiers. Many different whole numbers could be either, and need a
        pool.
    criteria : sequence or dict, default=None
        The criteria. A dict gives them labels, and its values may be dicts of
        ``criterion``, ``search``, ``replace``, ``voting``, ``weights``, ``max_nodes``
        and ``n_estimators``. The default is "brier", "accuracy", "min_margin",
        "double_fault" and "disagreement", or for regression "squared_error",
        "absolute_error" and "residual_correlation".
    n_estimators : int, float, "auto", Tolerance or a sequence of those, default="auto"
        The sizes to try with every method that has none of its own. A list of
        tolerances within the sequence is one size, at which they must all hold.
    voting : {"auto", "soft", "hard", "product"}, default="auto"
        The vote of the built-in baselines, and of every method that has none of its
        own. "auto" depends on the pool alone, so all criteria get the same vote.
    baselines : dict of str to estimator, default=None
        Your own estimators, each trained and tested on the same splits.
    builtin_baselines : bool or sequence of str, default=True
        True for all that suit the pool, False for none, or some of these names: "whole
        pool"; "best single", the member that scores best on the selection rows; "random
        subset"; and "fresh ensemble", which is a newly trained forest, bagging or
        boosting. The last two keep as many members as the first criterion does.
    cv : int or splitter, default=5
        The outer splits. A number gives shuffled folds, stratified by class.
    scoring : str, scorer, or a list or dict of those, default=None
        The test scores, for which larger is better. The default is "accuracy", or for
        regression "r2".
    groups : array-like of shape (n_samples,), default=None
        Keeps related rows together, in the outer splits and in selection. A `cv` that
        splits a group is refused.
    selection_cv : str, float, int or splitter, default="auto"
        The estimator's ``cv``, applied to each split's training rows. "fresh" also
        declares that no frozen model saw any of the rows.
    checkpoint : path, default=None
        A folder that gets a file per finished split. The same call resumes from it, and
        computes a damaged file again. Several runs may share the folder. It is made,
        and tried, before any training.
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
    check_cv_option(selection_cv)
    if not isinstance(checkpoint, str | os.PathLike | None):
        raise TypeError(f"checkpoint must be a folder's path, but is {checkpoint!r}.")
    if checkpoint is not None and not is_count(random_state):
        raise ValueError("checkpoint needs an integer random_state, to split alike.")
    seed = draw_seed(random_state)
    sources = read_sources(X, y, groups, pool)
    splits = [split for own in sources for split in make_splits(own, cv, seed)]
    task = sources[0].data.task

    pruning = pruning_methods(criteria, n_estimators, voting, task)
    pools_grow = all(can_grow(source.pool) for source in sources)
    methods = with_baselines(pruning, builtin_baselines, baselines, pools_grow)
    metrics = named_metrics(scoring, task)
    settings = ComparisonSettings(methods, metrics, voting, selection_cv)
    is_fresh = isinstance(selection_cv, str) and selection_cv == "fresh"
    for source in sources:
        source.check_models(baselines or {}, is_fresh)

    store = None if checkpoint is None else Checkpoint(checkpoint, splits, settings)
    outcomes = _run(splits, settings, store, n_jobs, verbose)
    records = [
        {"dataset": split.source.name, "split": split.number} | method.identity | found
        for split in splits
        for method, found in zip(methods, outcomes[split], strict=True)
    ]
    names = list(metrics)
    losses = [n for n in names if says_loss(as_printed(get_scorer(metrics[n])))]
    result = Comparison(
        records,
        names if len(names) > 1 else names[0],
        losses=losses,
        test_ratios={source.name: _test_ratio(source, splits) for source in sources},
    )
    _report_failures(result)
    return result


def _run(
    splits: list[Split],
    settings: ComparisonSettings,
    store: Checkpoint | None,
    n_jobs: int | None,
    verbose: int,
) -> dict[Split, list[Record]]:
    """Return each split's outcomes, stored or new, and repeat each warning once."""
    outcomes = store.read() if store else {}
    pending = [split for split in splits if split not in outcomes]
    is_parallel = joblib.effective_n_jobs(n_jobs) > 1
    tasks = [(settings, split, is_parallel) for split in pending]
    progress, said = Progress("splits", len(pending), verbose), []
    results = run_tasks(run_split, tasks, n_jobs)
    for split, (found, held) in zip(pending, results, strict=True):
        outcomes[split] = found
        if store and not _deserves_retry(settings, found):
            store.write(split, found)
        for warning in held:
            if warning not in said:
                said.append(warning)
                warn(*warning)
        progress.advance()
    return outcomes


def _deserves_retry(settings: ComparisonSettings, outcomes: list[Record]) -> bool:
    """Tell whether a split may go better later: memory ran out, or its pool failed."""
    errors = [str(outcome["error"]) for outcome in outcomes]
    pairs = zip(settings.methods, outcomes, strict=True)
    has_pool = any(found["n_members"] for method, found in pairs if method.plan)
    return not has_pool or any("MemoryError" in error for error in errors)


def _test_ratio(source: NamedDataset, splits: list[Split]) -> float:
    """Return the number of test rows per training row."""
    own = [split for split in splits if split.source is source]
    return sum(len(s.test) for s in own) / max(sum(len(s.train) for s in own), 1)


def _report_failures(result: Comparison) -> None:
    if not (failures := result.failures):
        return
    first = failures[0]
    text = (
        f"{len(failures)} of {len(result.records)} combinations failed. The first is "
        f"{first['method']!r} on {first['dataset']!r}: {first['error']}"
    )
    keys = score_keys(result.metrics).values()
    if all(record[key] is None for record in result.records for key in keys):
        raise ValueError(text)
    warn(f"{text} See the result's failures.")
