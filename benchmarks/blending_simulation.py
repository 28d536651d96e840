"""Check blend_predictions on made-up members: its cv_score, or its speed (--time)."""

import argparse
import time
import tracemalloc
import warnings
from collections import defaultdict
from itertools import product

import numpy as np
from blending import KAPPA, METRICS, autogluon_weights, score_blend
from blending_tables import SIZES
from common import plus_minus, print_machine, print_table
from scipy.special import softmax

from skdiversity import blend_predictions

TEST_ROWS = 50_000
# The metrics for each number of classes; 0 stands for numbers.
CASES = {
    2: ["Log loss", "AUC"],
    5: ["Log loss", "Macro F1", "Quadratic kappa"],
    0: ["Squared error", "Absolute error"],
}


def make_table(n_rows, n_members, n_classes, rng, skill=1.0):
    """Return targets, and members that share an error, each with its own noise."""
    truth = rng.normal(size=(n_rows, 1, max(n_classes, 1)))
    seen = skill * (truth + 0.4 * rng.normal(size=truth.shape))
    noise, boldness = rng.uniform(0.3, 1.5, (2, n_members, 1))
    scores = boldness * (
        seen + noise * rng.normal(size=(n_rows, n_members, seen.shape[2]))
    )
    if not n_classes:
        return truth.ravel() + 0.5 * rng.standard_t(5, n_rows), scores[..., 0]
    y = (2 * truth[:, 0] + rng.gumbel(size=(n_rows, n_classes))).argmax(axis=1)
    return y, softmax(2 * scores, axis=2)


def miss(metric, y, table, n_rows):
    """Return by how many of its standard errors cv_score exceeds the test score."""
    blend = blend_predictions(y[:n_rows], table[:n_rows], scoring=METRICS[metric][1])
    tested = score_blend(metric, blend, y[-TEST_ROWS:], table[-TEST_ROWS:])
    return (blend.cv_score - tested) / blend.cv_standard_error


def check_coverage(n_runs):
    misses = defaultdict(list)
    for n_classes, seed in product(CASES, range(n_runs)):
        rng = np.random.default_rng(seed)
        y, table = make_table(max(SIZES) + TEST_ROWS, 12, n_classes, rng)
        for metric, size in product(CASES[n_classes], SIZES):
            misses[metric, n_classes, size].append(miss(metric, y, table, size))
    print_table(
        ["Metric", "Classes", "Rows", "Within 2 errors", "Mean miss, in errors"],
        [
            [*case, f"{np.mean(np.abs(found) <= 2):.0%}", plus_minus([found], "+")]
            for case, found in misses.items()
        ],
    )


def check_noise(n_runs):
    rows = []
    for scoring, n_classes, chance in ("roc_auc", 2, 0.5), (KAPPA, 5, 0), ("r2", 0, 0):
        found = np.empty((n_runs, 2))
        for seed, result in enumerate(found):
            y, table = make_table(500, 100, n_classes, np.random.default_rng(seed), 0.0)
            with warnings.catch_warnings(action="ignore"):  # That there is no skill.
                blend = blend_predictions(y, table, scoring=scoring)
            result[:] = blend.cv_score, blend.cv_standard_error
        scores, errors = found.T
        mean = f"{scores.mean():.3f} ± {scores.std(ddof=1) / np.sqrt(len(scores)):.3f}"
        claims = f"{np.sum(scores > chance + 2 * errors)} of {len(scores)}"
        rows.append([blend.scoring, chance, mean, claims])
    print_table(
        ["100 members of noise", "Chance", "cv_score", "Above by 2 errors"], rows
    )


def seconds(work, repeats):
    def once():
        start = time.process_time()
        work()
        return time.process_time() - start

    return min(once() for _ in range(repeats))


def time_shape(shape, repeats):
    y, table = make_table(*shape, np.random.default_rng(0))
    ours = seconds(lambda: blend_predictions(y, table), repeats)
    theirs = seconds(lambda: autogluon_weights(y, table, "log_loss"), repeats)
    tracemalloc.start()
    blend_predictions(y, table)
    memory = tracemalloc.get_traced_memory()[1] / table.nbytes
    tracemalloc.stop()
    return *shape, *(f"{x:.2f}" for x in (ours, theirs, ours / theirs, memory))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=60)
    parser.add_argument("--time", action="store_true")
    args = parser.parse_args()
    print_machine("autogluon.core")
    if args.time:
        larger = (200_000, 50, 2), (20_000, 500, 2), (20_000, 50, 20)
        rows = [time_shape((20_000, 50, 2), 5), *(time_shape(s, 1) for s in larger)]
        times = ["Blend (s)", "AutoGluon (s)", "Ratio", "Memory, in tables"]
        print_table(["Rows", "Members", "Classes", *times], rows)
    else:
        check_coverage(args.runs)
        check_noise(args.runs // 3)


if __name__ == "__main__":
    main()
