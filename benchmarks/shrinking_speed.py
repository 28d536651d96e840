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
from sklearn.metrics import log_loss, mean_squared_error
from threadpoolctl import threadpool_limits

from skdiversity import DiversityPruningClassifier, ShrunkClassifier, ShrunkRegressor

FORESTS = [(10_000, 2, 100), (10_000, 10, 100)]
"""Rows, classes and trees."""
BOOSTERS = [
    (4000, 20, 2),
    (4000, 20, 0),
    (4000, 20, 10),
    (40_000, 20, 2),
    (4000, 200, 2),
]
"""Rows, features and classes, which are 0 for a number."""
BATCH = 10_000


def seconds(function, *arguments):
    start = time.process_time()
    function(*arguments)
    return time.process_time() - start


class PickleSize:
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
        class_sep=1 if n_classes == 2 else 2,
        random_state=0,
    )


def peak_megabytes(function, *arguments):
    tracemalloc.start()
    function(*arguments)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    return peak


def run_booster(n_rows, n_features, n_classes, traces_memory):
    X, y = make_rows(n_rows + BATCH, n_features, n_classes)
    X, X_test, y, y_test = X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:]
    kinds = HistGradientBoostingClassifier, ShrunkClassifier
    parent, kind = (
        kinds if n_classes else (HistGradientBoostingRegressor, ShrunkRegressor)
    )
    small = kind(parent(l2_regularization=1, random_state=0).fit(X, y), random_state=0)
    spent = seconds(small.fit, X, y)
    if n_classes:
        loss = log_loss(y_test, small.predict_proba(X_test))
    else:
        loss = mean_squared_error(y_test, small.predict(X_test))
    row = [
        f"{n_rows:,}",
        n_features,
        n_classes or "a number",
        f"{spent:.1f}",
        f"{loss:.4f}",
    ]
    return [*row, f"{peak_megabytes(small.fit, X, y):,.0f}"] if traces_memory else row


def run_forest(n_rows, n_classes, n_trees):
    X, y = make_rows(n_rows + BATCH, 20, n_classes)
    X, X_test, y, y_test = X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:]
    forest = RandomForestClassifier(n_trees, random_state=0)
    training = seconds(forest.fit, X, y)
    model = DiversityPruningClassifier(forest, max_nodes=0.01, random_state=0)
    shrinking = seconds(model.fit, X, y)
    small = model.to_sklearn()
    sizes = [PickleSize(m).megabytes for m in (forest, small)]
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
        f"{sizes[0]:,.0f} → {sizes[1]:.2f} ({sizes[0] / sizes[1]:.0f}x)",
        f"{times[0] / times[1]:.0f}x",
        f"{errors[0]:.1f} → {errors[1]:.1f}",
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("parts", nargs="*", default=["boosters", "forests"])
    parser.add_argument("--memory", action="store_true", help="fit again, to trace it")
    args = parser.parse_args()
    print_machine()
    header = ["Rows", "Classes", "Trees", "Training (s)", "Shrinking (s)"]
    header += ["Pickle (MB)", "Batch speed-up", "Test error (%)"]
    with threadpool_limits(1):
        if "boosters" in args.parts:
            columns = ["Rows", "Features", "Classes", "Shrinking (s)", "Test loss"]
            columns += ["Peak (MB)"] * args.memory
            print_table(columns, (run_booster(*case, args.memory) for case in BOOSTERS))
        if "forests" in args.parts:
            print_table(header, (run_forest(*case) for case in FORESTS))


if __name__ == "__main__":
    main()
