"""Time and memory of shrinking, on one core."""

import argparse
import pickle
import time
import tracemalloc

from common import print_machine, print_table
from sklearn.datasets import make_classification, make_friedman1
from sklearn.ensemble import (
    HistGradientBoostingClassifier,
    HistGradientBoostingRegressor,
    RandomForestClassifier,
)
from threadpoolctl import threadpool_limits

from skdiversity import DiversityPruningClassifier, ShrunkClassifier, ShrunkRegressor

FORESTS = [(10_000, 2, 300), (10_000, 10, 300), (10_000, 2, 100), (100_000, 2, 100)]
"""Rows, classes and trees."""
BOOSTERS = [
    (10_000, 20, 2),
    (10_000, 20, 0),
    (10_000, 20, 10),
    (100_000, 20, 2),
    (1_000_000, 20, 2),
    (10_000, 200, 2),
    (10_000, 20, 100),
]
"""Rows, features and classes, which are 0 for a number."""
BATCH = 10_000


def seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


class Tally:
    """Count the bytes of a pickle without holding it."""

    def __init__(self, model):
        self.megabytes = 0
        pickle.dump(model, self, protocol=5)

    def write(self, data):
        self.megabytes += memoryview(data).nbytes / 1e6


def make_rows(n_rows, n_features, n_classes):
    if not n_classes:
        return make_friedman1(n_rows, n_features, noise=1, random_state=0)
    return make_classification(
        n_rows,
        n_features,
        n_informative=12,
        n_classes=n_classes,
        n_clusters_per_class=2 if n_classes < 100 else 1,
        class_sep=1 if n_classes == 2 else 2,
        random_state=0,
    )


def seconds_and_megabytes(model, X, y):
    """Fit a model twice, since tracing its memory about doubles the time."""
    spent = seconds(model.fit, X, y)
    return spent, peak_megabytes(model.fit, X, y)


def peak_megabytes(function, *arguments):
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return peak


def run_booster(n_rows, n_features, n_classes):
    X, y = make_rows(n_rows, n_features, n_classes)
    kinds = HistGradientBoostingClassifier, ShrunkClassifier
    parent, small = (
        kinds if n_classes else (HistGradientBoostingRegressor, ShrunkRegressor)
    )
    parent = parent(
        max_iter=100 if n_classes < 100 else 10, l2_regularization=1, random_state=0
    )
    spent, peak = seconds_and_megabytes(small(parent.fit(X, y), random_state=0), X, y)
    return [
        f"{n_rows:,}",
        n_features,
        n_classes or "a number",
        f"{spent:.1f}",
        f"{peak:,.0f}",
    ]


def run_forest(n_rows, n_classes, n_trees):
    X, y = make_rows(n_rows + BATCH, 20, n_classes)
    X, X_test, y, y_test = X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:]
    forest = RandomForestClassifier(n_trees, random_state=0)
    training = seconds(forest.fit, X, y)
    model = DiversityPruningClassifier(forest, max_nodes=0.01, random_state=0)
    shrinking, peak = seconds_and_megabytes(model, X, y)
    small = model.to_sklearn()
    sizes = [Tally(m).megabytes for m in (forest, small)]
    times = [
        min(seconds(m.predict_proba, X_test) for _ in range(3)) for m in (forest, small)
    ]
    errors = [100 * (1 - m.score(X_test, y_test)) for m in (forest, small)]
    return [
        f"{n_rows:,}",
        n_classes,
        f"{n_trees} → {model.n_estimators_}",
        f"{training:.1f}",
        f"{shrinking:.1f} ({shrinking / training:.2f}x)",
        f"{peak:,.0f}",
        f"{sizes[0]:,.0f} → {sizes[1]:.2f} ({sizes[0] / sizes[1]:.0f}x)",
        f"{times[0] / times[1]:.0f}x",
        f"{errors[0]:.1f} → {errors[1]:.1f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["boosters", "forests"])
    args = parser.parse_args()
    print_machine()
    header = ["Rows", "Classes", "Trees", "Training (s)", "Shrinking (s)"]
    header += ["Peak (MB)", "Pickle (MB)", "Batch speed-up", "Test error (%)"]
    with threadpool_limits(1):
        if "boosters" in args.parts:
            columns = ["Rows", "Features", "Classes", "Shrinking (s)", "Peak (MB)"]
            print_table(columns, (run_booster(*case) for case in BOOSTERS))
        if "forests" in args.parts:
            print_table(header, (run_forest(*case) for case in FORESTS))


if __name__ == "__main__":
    main()
