"""Is the promise of a Tolerance kept? Fit many times, and check on a large population.

Each run draws fresh rows to judge on and a tolerance, fits the estimator as a user
would, and measures what the kept model really loses to the whole forest.
"""

import argparse
import sys
from time import process_time
from typing import NamedTuple

import numpy as np
from common import print_machine, print_table
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import RandomForestClassifier, RandomForestRegressor
from sklearn.metrics import get_scorer

from skdiversity import DiversityPruningClassifier, DiversityPruningRegressor, Tolerance

CONFIDENCE = 0.9
N_TREES, N_TRAINING, N_SPARE, N_POPULATION = 60, 1000, 40_000, 30_000
N_PROBLEMS = 12
LOSSES = {
    "accuracy": (0.005, 0.04),
    "roc_auc": (0.005, 0.04),
    "neg_log_loss": (0.02, 0.2),
    "r2": (0.01, 0.08),
}
"""Each run draws its tolerance from this range, evenly on a log scale."""
SCORINGS = [*([scoring] for scoring in LOSSES), ["accuracy", "roc_auc"]]
"""The scorings of the tolerances that one run must keep together."""
SETTINGS = [
    ("n_estimators", "check", 400, 96),
    ("n_estimators", "check", 4000, 96),
    ("n_estimators", "holdout", 2000, 48),
    ("n_estimators", "oob", N_TRAINING // 2, 48),
    ("max_nodes", "check", 400, 36),
    ("max_nodes", "check", 4000, 36),
]
"""The option, the rows that judge, how many they are, and the number of runs."""


class Problem:
    """A fitted forest, spare rows to draw from, and a population to test on."""

    def __init__(self, seed, is_regression):
        n_rows = N_TRAINING + N_SPARE + N_POPULATION
        if is_regression:
            X, y = make_friedman1(n_rows, noise=1 + seed % 3, random_state=seed)
            y = np.exp(y / 8) if seed % 2 else y  # A long tail, like prices.
            forest = RandomForestRegressor(N_TREES, max_features=0.5)
        else:
            X, y = make_classification(
                n_rows,
                n_features=12,
                n_informative=6,
                weights=[0.9 if seed % 2 else 0.5],
                flip_y=0.04 * (seed % 3),
                random_state=seed,
            )
            forest = RandomForestClassifier(N_TREES)
        cuts = [N_TRAINING, N_TRAINING + N_SPARE]
        parts = zip(np.split(X, cuts), np.split(y, cuts), strict=True)
        self.training, self.spare, self.population = parts
        self.forest = forest.set_params(random_state=seed).fit(*self.training)
        self.pruner = (
            DiversityPruningRegressor if is_regression else DiversityPruningClassifier
        )

    def draw(self, n_rows, rng):
        rows = rng.choice(N_SPARE, n_rows, replace=False)
        return self.spare[0][rows], self.spare[1][rows]

    def score(self, model, scoring):
        return get_scorer(scoring)(model, *self.population)


class Run(NamedTuple):
    is_broken: bool
    kept: str
    times_fewer_nodes: float


def run_once(problem, parent_scores, option, rows, n_rows, rng):
    allowed = {s: np.exp(rng.uniform(*np.log(LOSSES[s]))) for s in parent_scores}
    options = {option: [Tolerance(loss, s, CONFIDENCE) for s, loss in allowed.items()]}
    model = problem.pruner(problem.forest, random_state=rng.integers(2**31), **options)
    if rows == "check":
        X_check, y_check = problem.draw(n_rows, rng)
        model.fit(*problem.training, X_check=X_check, y_check=y_check)
    elif rows == "holdout":  # Half of the rows that fit gets are set aside.
        model.fit(*problem.draw(2 * n_rows, rng))
    else:
        model.fit(*problem.training)
    result = model.tolerance_[0]
    assert result.rows == rows
    is_broken = result.kept != "whole pool" and any(
        parent_scores[scoring] - problem.score(model, scoring) > loss
        for scoring, loss in allowed.items()
    )
    return Run(is_broken, result.kept, model.pool_n_nodes_ / model.n_nodes_)


def summarize(runs):
    n_broken = sum(run.is_broken for run in runs)
    return [
        f"{n_broken} of {len(runs)}",
        f"{np.median([run.times_fewer_nodes for run in runs]):.1f}x",
        f"{np.mean([run.kept == 'whole pool' for run in runs]):.0%}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--quick", action="store_true", help="two runs per setting")
    parser.add_argument("--option", choices=["n_estimators", "max_nodes"])
    arguments = parser.parse_args()
    n_problems = 2 if arguments.quick else N_PROBLEMS
    start, table, everything = process_time(), [], []
    problems = {
        is_regression: [Problem(seed, is_regression) for seed in range(n_problems)]
        for is_regression in (False, True)
    }
    for which, scorings in enumerate(SCORINGS):
        scored = [
            (p, {scoring: p.score(p.forest, scoring) for scoring in scorings})
            for p in problems[scorings == ["r2"]]
        ]
        for setting, (option, rows, n_rows, n_runs) in enumerate(SETTINGS):
            if arguments.option not in (None, option):
                continue
            rng = np.random.default_rng([which, setting])
            runs = [
                run_once(*scored[at % n_problems], option, rows, n_rows, rng)
                for at in range(n_problems if arguments.quick else n_runs)
            ]
            name = " and ".join(scorings)
            table.append([name, option, f"{n_rows:,} {rows}", *summarize(runs)])
            everything.append(runs)
            print(*table[-1], file=sys.stderr)
    header = ["Scoring", "Option", "Judging rows", "Promises broken"]
    print_table([*header, "Fewer nodes (median)", "Whole pool kept"], table)
    print(
        f"In all, {summarize([run for runs in everything for run in runs])[0]} broken."
    )
    print(f"{process_time() - start:.0f} CPU seconds.")
    print_machine()


if __name__ == "__main__":
    main()
