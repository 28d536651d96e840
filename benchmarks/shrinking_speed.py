"""Time and memory of shrinking a forest to 1/100 of its nodes, on one core."""

import argparse
import pickle
import time
import tracemalloc

from common import print_machine, print_table
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from threadpoolctl import threadpool_limits

from skdiversity import DiversityPruningClassifier

CASES = {  # Rows, classes and trees. 300 trees of 100 classes would take 3 GB.
    "10k": (10_000, 2, 300),
    "20k": (20_000, 2, 300),
    "200k": (200_000, 2, 300),
    "10-classes": (10_000, 10, 300),
    "100-classes": (10_000, 100, 100),
}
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


def run_case(n_rows, n_classes, n_trees):
    X, y = make_classification(
        n_rows + BATCH,
        n_features=20,
        n_informative=12,
        n_classes=n_classes,
        n_clusters_per_class=2 if n_classes < 100 else 1,
        class_sep=1 if n_classes == 2 else 2,
        random_state=0,
    )
    X, X_test, y, y_test = X[:n_rows], X[n_rows:], y[:n_rows], y[n_rows:]
    forest = RandomForestClassifier(n_trees, random_state=0)
    training = seconds(forest.fit, X, y)
    model = DiversityPruningClassifier(forest, max_nodes=0.01, random_state=0)
    tracemalloc.start()  # Tracing slows the fit, so its time is an upper bound.
    shrinking = seconds(model.fit, X, y)
    peak = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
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
    parser.add_argument("--cases", nargs="+", choices=list(CASES), default=list(CASES))
    args = parser.parse_args()
    print_machine()
    header = ["Rows", "Classes", "Trees", "Training (s)", "Shrinking (s)"]
    header += ["Peak (MB)", "Pickle (MB)", "Batch speed-up", "Test error (%)"]
    with threadpool_limits(1):
        print_table(header, (run_case(*CASES[name]) for name in args.cases))


if __name__ == "__main__":
    main()
