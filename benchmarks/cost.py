"""How much faster the cheapest vote is than the whole one, beside its rivals.

Run it on one thread: OMP_NUM_THREADS=1 python benchmarks/cost.py

Trained pools and fitted models are kept in the --cache folder, so that a second run
only times them. --refit chooses members again from the trained pools.
"""

import argparse
import copy
import pickle
import warnings
from itertools import chain, cycle
from pathlib import Path
from time import process_time
from typing import NamedTuple

import numpy as np
from common import print_machine, print_table
from cost_pools import DEVELOPMENT, REPORTED, load, unlike_models
from scipy.stats import gmean, sem
from sklearn.ensemble import (
    RandomForestClassifier,
    StackingClassifier,
    VotingClassifier,
)
from sklearn.frozen import FrozenEstimator
from sklearn.linear_model import LogisticRegression

from skdiversity import DiversityPruningClassifier, ShrunkClassifier
from skdiversity.search import Budget

BATCH, ROUNDS, SECONDS = 1000, 3, 0.15
WHOLE, CHEAPEST, EXITING = "whole vote", "cheapest subset", "with early exit"
BEST = "best single model"
FOREST, EXITING_FOREST = "300 trees", "300 trees with early exit"


def frozen(members):
    return [(name, FrozenEstimator(model)) for name, model in members.items()]


def fit_rivals(pruner, X, y):
    """Return the whole vote and its rivals, which learn from the same folds."""
    pruner = pruner.set_params(n_estimators=1.0).fit(X, y)
    kept = dict(zip(pruner.selected_names_, pruner.estimators_, strict=True))
    members = {name: kept[name] for name in pruner.pool}
    proba = pruner.pool_predictions(X, y)
    accuracy = (proba.predictions.argmax(axis=2) == proba.y_true[:, None]).mean(axis=0)
    ranked = np.array(list(members))[np.argsort(-accuracy, kind="stable")].tolist()
    top = {name: members[name] for name in ranked[:3]}
    # As if the stack had cross-validated its members itself.
    stack = StackingClassifier(list(members.items()), cv="prefit").fit(X[:500], y[:500])
    columns = proba.predictions[..., int(len(pruner.classes_) == 2) :]
    stack.final_estimator_ = LogisticRegression(max_iter=1000).fit(
        columns.reshape(len(y), -1), proba.y_true
    )
    return {
        WHOLE: VotingClassifier(frozen(members), voting="soft").fit(X, y),
        BEST: members[ranked[0]],
        "top three": VotingClassifier(frozen(top), voting="soft").fit(X, y),
        "stack": stack,
    }


def fit_pruned(pruner, X, y):
    """Return our models. Those that depend on the batch size come as a pair."""
    models = {"pruned by count": copy.copy(pruner).fit(X, y), CHEAPEST: [], EXITING: []}
    for batch_size in BATCH, 1:
        search = Budget(cost="latency", batch_size=batch_size)
        model = copy.copy(pruner).set_params(search=search, early_exit=0.005).fit(X, y)
        models[EXITING].append(model)
        same_costs = Budget(cost=model.selection_.costs)
        models[CHEAPEST].append(
            copy.copy(pruner).set_params(search=same_costs).fit(X, y)
        )
    return models


def fit_forests(forest, X, y):
    few = copy.copy(forest).set_params(n_estimators=30)
    few.estimators_ = forest.estimators_[:30]
    exiting = DiversityPruningClassifier(
        forest, n_estimators=1.0, early_exit=0.01, random_state=0
    ).fit(X, y)
    return {
        FOREST: forest,
        "its first 30 trees": few,
        "300 trees without their checks": copy.copy(exiting).set_params(
            early_exit=None
        ),
        EXITING_FOREST: exiting,
    }


def cached(path, refit, fit, *arguments):
    if refit or not path.exists():
        path.write_bytes(pickle.dumps(fit(*arguments)))
    return pickle.loads(path.read_bytes())


def fit_models(X, y, folder, refit):
    """Return the models of the unlike pool, and those of the forest."""
    folder.mkdir(parents=True, exist_ok=True)
    pruner = DiversityPruningClassifier(
        unlike_models(), memory=str(folder), random_state=0
    )
    models = cached(folder / "rivals", False, fit_rivals, copy.copy(pruner), X, y)
    shrunk = ShrunkClassifier(models[WHOLE], max_nodes=1000, random_state=0)
    models["shrunk to 1,000 nodes"] = cached(folder / "shrunk", False, shrunk.fit, X, y)
    models |= cached(folder / "pruned", refit, fit_pruned, pruner, X, y)
    forest = RandomForestClassifier(300, random_state=0)
    forest = cached(folder / "forest", False, forest.fit, X, y)
    return models, cached(folder / "forests", refit, fit_forests, forest, X, y)


def seconds_per_call(model, X, batch_size):
    """Return the mean CPU time of ``predict``, each call on the next test rows."""
    starts = range(0, len(X) - batch_size + 1, batch_size)
    batches = cycle([X[start : start + batch_size] for start in starts])
    model.predict(X[:batch_size])
    start, calls = process_time(), 0
    while calls < 2 or process_time() - start < SECONDS:
        model.predict(next(batches))
        calls += 1
    return (process_time() - start) / calls


def fastest_rounds(calls, X):
    """Time (model, batch size) pairs in turns, since a machine's speed drifts."""
    rounds = [
        [seconds_per_call(model, X, size) for model, size in calls]
        for _ in range(ROUNDS)
    ]
    return np.min(rounds, axis=0)


def measure(models, X, y):
    """Return by name the seconds for a batch and for one row, and both accuracies."""
    pairs = [own if isinstance(own, list) else [own, own] for own in models.values()]
    calls = [call for pair in pairs for call in zip(pair, (BATCH, 1), strict=True)]
    results = {}
    for name, (for_batch, for_row), seconds in zip(
        models, pairs, fastest_rounds(calls, X).reshape(-1, 2), strict=True
    ):
        accuracy = 100 * for_batch.score(X, y)
        row_accuracy = accuracy if for_row is for_batch else 100 * for_row.score(X, y)
        results[name] = *seconds, accuracy, row_accuracy
    return results


def share_changed(model, X):
    full = model.classes_[model.predict_proba(X).argmax(axis=1)]
    return np.mean(model.predict(X) != full)


def print_means(results, reference):
    """Print geometric means of the speed-ups, and means of the accuracies."""
    table = {name: np.array([each[name] for each in results]) for name in results[0]}
    rows = []
    for name, own in table.items():
        faster = gmean(table[reference][:, :2] / own[:, :2])
        accuracies = dict.fromkeys(f"{value:.2f}" for value in own[:, 2:].mean(axis=0))
        rows.append([name, *(f"{x:.1f}" for x in faster), " and ".join(accuracies)])
    print_table(["Model", "Times faster, batch", "One row", "Accuracy"], rows)


class Instant:
    """A member that takes next to no time, so that only the estimator's is left."""

    classes_ = np.arange(2)

    def predict_proba(self, X):
        return np.full((len(X), 2), 0.5)

    def predict(self, X):
        return np.zeros(len(X), int)


def print_overhead():
    X, y = np.random.default_rng(0).random((100, 20)), np.arange(100) % 2
    rows = []
    for n_kept in 1, 3, 10:
        pool = [Instant() for _ in range(25)]
        model = DiversityPruningClassifier(pool, n_estimators=n_kept).fit(X, y)
        whole, member = fastest_rounds([(model, 1), (pool[0], 1)], X)
        rows.append([n_kept, f"{1000 * (whole - n_kept * member):.3f}"])
    print_table(["Members kept of 25", "Own ms for one row"], rows)


class Run(NamedTuple):
    """What one split of one data set gave."""

    unlike: dict
    forests: dict
    kept: str
    hindsight: float
    changed: float
    forest_changed: float


def run_split(name, seed, cache, refit):
    X, X_test, y, y_test = load(name, seed)
    with warnings.catch_warnings(action="ignore"):
        models, forests = fit_models(X, y, cache / f"{name}-{seed}", refit)
        exiting, members = models[EXITING][0], models[WHOLE].estimators_
        return Run(
            measure(models, X_test, y_test),
            measure(forests, X_test, y_test),
            ", ".join(chain(*exiting.early_exit_.asked)),
            100 * max(member.score(X_test, y_test) for member in members),
            share_changed(exiting, X_test),
            share_changed(forests[EXITING_FOREST], X_test),
        )


def describe(runs):
    """Return a data set's row of the last table, from its splits."""
    own, whole, best = (
        np.array([run.unlike[key] for run in runs]) for key in (EXITING, WHOLE, BEST)
    )
    forest = [run.forests[FOREST][0] / run.forests[EXITING_FOREST][0] for run in runs]
    return [
        runs[0].kept,
        *(f"{faster:.0f}" for faster in gmean(whole[:, :2] / own[:, :2])),
        *(f"{results[:, 2].mean():.2f}" for results in (own, whole, best)),
        f"{np.mean([run.hindsight for run in runs]):.2f}",
        f"{np.mean([run.changed for run in runs]):.2%}",
        f"{gmean(forest):.1f}",
        f"{np.mean([run.forest_changed for run in runs]):.2%}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cache", type=Path, default="build/cost")
    parser.add_argument("--refit", action="store_true")
    parser.add_argument("--splits", type=int, default=3)
    parser.add_argument("--development", action="store_true", help="the other sets")
    args = parser.parse_args()
    print_machine("lightgbm")
    runs, details = [], []
    for name in (DEVELOPMENT if args.development else REPORTED).split():
        own = [run_split(name, s, args.cache, args.refit) for s in range(args.splits)]
        runs += own
        details.append([name, *describe(own)])
        print(*details[-1], sep="; ", flush=True)
    print_overhead()
    print_means([run.unlike for run in runs], WHOLE)
    gains = [run.unlike[EXITING][2] - run.unlike[BEST][2] for run in runs]
    print(
        f"Points above the best single model: {np.mean(gains):.2f} ± {sem(gains):.2f}"
    )
    print_means([run.forests for run in runs], FOREST)
    header = "Data set;Kept for batches;Times faster, batch;One row;Accuracy;Whole vote"
    header += ";Best single model;In hindsight;Changed;Forest: times faster;Changed"
    print_table(header.split(";"), details)


if __name__ == "__main__":
    main()
