"""Time each piece of work beside its rival or yardstick, in one run.

Run it on a quiet machine. Name sections to run only those.
"""

import argparse
import tracemalloc
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np
from common import print_machine, print_table
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV

from skdiversity import (
    DiversityPruningClassifier,
    compare_criteria,
    metrics,
    select_members,
)

TANG = [
    "disagreement",
    "double_fault",
    "kohavi_wolpert",
    "interrater_agreement",
    "generalized_diversity",
    "difficulty",
]
TEN_CRITERIA = ["brier", "min_margin", *TANG, "accuracy", "log_loss"]


def seconds(work, repeats=3):
    """Return the least time of some repeats."""
    times = []
    for _ in range(repeats):
        start = perf_counter()
        work()
        times.append(perf_counter() - start)
    return min(times)


def peak_megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def show(time):
    return f"{time:.2f} s" if time >= 1 else f"{1000 * time:.3g} ms"


def faster(work, ours, beside, theirs, target):
    ratio = theirs / ours
    verdict = f"{target}x" + ("" if ratio >= target else ", **missed**")
    return (
        work,
        show(ours),
        f"{beside}, {show(theirs)}",
        f"{ratio:.3g}x faster" if ratio < 1000 else f"{ratio:,.0f}x faster",
        verdict,
    )


def within(work, ours, beside, theirs, target):
    ratio = ours / theirs
    verdict = f"{target}x" + ("" if ratio <= target else ", **missed**")
    return (
        work,
        show(ours),
        f"{beside}, {show(theirs)}",
        f"{ratio:.2f}x the time",
        verdict,
    )


def make_labels(n_rows, n_members, n_classes=10):
    """Members of 65 to 85% accuracy, on rows of varied difficulty."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows, dtype=np.uint8)
    labels, weakness = (
        np.empty((n_rows, n_members), np.uint8),
        rng.uniform(0.6, 1.4, n_members),
    )
    for start in range(0, n_rows, 10_000):
        true = y[start : start + 10_000, None]
        shape = len(true), n_members
        wrong = rng.random(shape, np.float32) < rng.beta(1, 3, true.shape) * weakness
        shift = rng.integers(1, n_classes, shape, dtype=np.uint8)
        labels[start : start + 10_000] = (true + wrong * shift) % n_classes
    return y, labels


def make_probabilities(n_rows, n_members, n_classes=10):
    """Softmax of a signal for the true class, noise per row, and noise per member."""
    rng = np.random.default_rng(0)
    y = rng.integers(n_classes, size=n_rows)
    logits = rng.standard_normal((n_rows, n_members, n_classes), np.float32)
    logits += rng.standard_normal((n_rows, 1, n_classes), np.float32)
    logits[np.arange(n_rows), :, y] += rng.uniform(1.5, 3, n_members)
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=2, keepdims=True)
    return y, logits


def make_rows(n_rows, n_classes=2):
    return make_classification(
        n_rows, n_informative=10, n_classes=n_classes, flip_y=0.05, random_state=0
    )


def autogluon():
    from autogluon.core import metrics as their_metrics
    from autogluon.core.models.greedy_ensemble.ensemble_selection import (
        EnsembleSelection,
    )

    y, proba = make_probabilities(10_000, 300)
    members = list(np.ascontiguousarray(proba.transpose(1, 0, 2)))
    for name, target in [("log_loss", 150), ("accuracy", 40)]:
        rival = EnsembleSelection(50, "multiclass", getattr(their_metrics, name))
        theirs = seconds(lambda: rival.fit(members, y), 1)
        ours = seconds(
            lambda: select_members(
                y, proba, criterion=name, n_estimators=50, replace=True
            )
        )
        work = f"`{name}`, 50 picks with replacement of 300, 10,000 rows, 10 classes"
        yield faster(work, ours, "AutoGluon", theirs, target)


def literal_diversity(name, wrong):
    """Recompute a measure from its equation, signed so that larger is more diverse."""
    size, errors = wrong.shape[1], wrong.sum(axis=1)
    if name == "double_fault":
        return -(errors * (errors - 1)).mean() / (size * (size - 1))
    if name == "difficulty":
        return -((size - errors) / size).var()
    split = (errors * (size - errors)).mean()
    if name in ("disagreement", "kohavi_wolpert"):
        return (
            2 * split / (size * (size - 1))
            if name == "disagreement"
            else split / size**2
        )
    error = errors.mean() / size
    if name == "interrater_agreement":
        return split / (size * (size - 1) * error * (1 - error)) - 1
    return 1 - (errors * (errors - 1)).mean() / (size * (size - 1)) / error


def pseudo_code():
    y, labels = make_labels(1000, 300)

    def literal(name, chosen):
        wrong = labels != y[:, None]
        chosen.append(wrong.sum(axis=0).argmin())
        while len(chosen) < 150:
            others = sorted(set(range(300)) - set(chosen))
            scores = [literal_diversity(name, wrong[:, [*chosen, j]]) for j in others]
            chosen.append(others[np.argmax(np.array(scores) > max(scores) - 1e-12)])

    for name in TANG:
        expected = []
        theirs = seconds(lambda: literal(name, expected), 1)
        ours = seconds(
            lambda: select_members(y, labels, criterion=name, n_estimators=150), 10
        )
        found = select_members(y, labels, criterion=name, n_estimators=150)
        assert found.indices.tolist() == expected
        yield faster(
            f"`{name}`, 150 of 300, 1,000 rows", ours, "pseudo-code", theirs, 200
        )


def pairwise():
    from deslib.util import diversity, diversity_batch

    y, labels = make_labels(10_000, 100)
    names = {
        "disagreement": "disagreement_measure",
        "double_fault": "double_fault",
        "q_statistic": "Q_statistic",
        "correlation": "correlation_coefficient",
    }
    ours = seconds(
        lambda: [metrics.pairwise_diversity(y, labels, name) for name in names]
    )
    work = "Four pairwise measures, 100 members, 10,000 rows"
    functions = [getattr(diversity, name) for name in names.values()]
    theirs = seconds(
        lambda: [diversity.compute_pairwise_diversity(y, labels, f) for f in functions],
        1,
    )
    yield faster(work, ours, "DESlib", theirs, 200)

    # Its batch functions compare one member with many, and are much faster.
    rows, functions = (
        labels.T.copy(),
        [getattr(diversity_batch, name) for name in names.values()],
    )
    theirs = seconds(
        lambda: [f(y, rows[j], rows[j + 1 :]) for f in functions for j in range(99)]
    )
    yield (*faster(work, ours, "DESlib's batch functions", theirs, 200)[:-1], "none")


def million_rows():
    y, labels = make_labels(1_000_000, 1000)
    one_pass = seconds(lambda: (labels != y[:, None]).sum(0))
    for name in [*TANG, "min_margin", "accuracy"]:

        def work():
            select_members(y, labels, criterion=name, n_estimators=100)

        title = f"`{name}`, 100 of 1,000, 1,000,000 rows"
        if name in TANG:
            title += f" ({peak_megabytes(work):.0f} MB at peak; target 400)"
        yield within(
            title, seconds(work), "one pass", one_pass, 6 if name in TANG else 30
        )


def fitted_forest():
    for n_classes in (2, 10):
        X, y = make_rows(100_000, n_classes)
        X, y, X_new, y_new = X[:50_000], y[:50_000], X[50_000:], y[50_000:]
        forest = RandomForestClassifier(500, n_jobs=-1, random_state=0).fit(X, y)
        model = DiversityPruningClassifier(forest.set_params(n_jobs=None))
        for kind, rows, labels in [("fresh", X_new, y_new), ("training", X, y)]:
            theirs = seconds(lambda: forest.predict_proba(rows), 2)
            ours = seconds(lambda: model.fit(rows, labels), 2)
            work = f"`fit`, 500 fitted trees, 50,000 {kind} rows, {n_classes} classes"
            yield within(work, ours, "its `predict_proba`", theirs, 3)


def predict():
    X, y = make_rows(60_000)
    forest = RandomForestClassifier(300, random_state=0).fit(X[:10_000], y[:10_000])
    model = DiversityPruningClassifier(forest, n_estimators=31).fit(
        X[:10_000], y[:10_000]
    )
    for rows, repeats in [(X[-1:], 50), (X[10_000:], 7)]:
        ours, theirs = (
            seconds(lambda m=m: m.predict(rows), repeats) for m in (model, forest)
        )
        work = f"`predict`, 31 of 300 trees, {len(rows):,} row{'s' * (len(rows) > 1)}"
        yield faster(work, ours, "the forest", theirs, 9)


def shared_training():
    X, y = make_rows(6000)
    pool = RandomForestClassifier(300, random_state=0)

    def grid_search(criteria, size):
        with TemporaryDirectory() as folder:
            model = DiversityPruningClassifier(pool, n_estimators=size, memory=folder)
            GridSearchCV(model, {"criterion": criteria}, cv=3).fit(X, y)

    def compare(criteria, size):
        compare_criteria(X, y, pool=pool, criteria=criteria, n_estimators=size, cv=3)

    for title, run, count in [
        ("`GridSearchCV` with `memory`", grid_search, 8),
        ("`compare_criteria`", compare, 10),
    ]:
        for size in (31, "auto"):
            one, many = (
                seconds(lambda n=n: run(TEN_CRITERIA[:n], size), 1) for n in (1, count)
            )
            work = f"{title}, {count} criteria, 300 trees, 6,000 rows, size {size}"
            yield within(work, many, "1 criterion", one, 2)


def workers():
    X, y = make_rows(6000)
    pool = RandomForestClassifier(200, random_state=0)
    X_many, y_many = np.tile(X, (20, 1)), np.tile(y, 20)
    fitted = DiversityPruningClassifier(pool, n_estimators=1.0).fit(X, y)
    runs = {
        "`fit`, unfitted forest": lambda n: DiversityPruningClassifier(
            pool, n_jobs=n
        ).fit(X, y),
        "Collecting predictions": lambda n: fitted.set_params(n_jobs=n).score(
            X_many, y_many
        ),
        "`compare_criteria`": lambda n: compare_criteria(
            X, y, pool=pool, n_estimators=31, cv=4, n_jobs=n
        ),
    }
    for title, run in runs.items():
        one, two = (seconds(lambda n=n: run(n), 2) for n in (1, 2))
        yield (*faster(f"{title}, `n_jobs=2`", two, "`n_jobs=1`", one, 1)[:-1], "none")


def scaling():
    """Print how time and memory grow with ten times the rows, members or classes."""
    base, rows = (5000, 100, 5), []
    shapes = [
        base,
        *(
            tuple(n * (10 if at == axis else 1) for at, n in enumerate(base))
            for axis in range(3)
        ),
    ]
    for name in ["brier", "log_loss", "accuracy", "double_fault", "min_margin"]:
        costs = []
        for shape in shapes:
            y, predictions = (
                make_labels if name in (*TANG, "min_margin") else make_probabilities
            )(*shape)

            def work():
                select_members(y, predictions, criterion=name, n_estimators=30)

            costs.append((seconds(work), peak_megabytes(work)))
        (time, memory), *others = costs
        growth = [f"{t / time:.1f}x, {m / memory:.1f}x" for t, m in others]
        rows.append([f"`{name}`", f"{show(time)}, {memory:.1f} MB", *growth])
    header = [
        "Criterion",
        "30 of 100 members, 5,000 rows, 5 classes",
        "10x rows",
        "10x members",
        "10x classes",
    ]
    print_table(header, rows)


SECTIONS = [
    autogluon,
    pseudo_code,
    pairwise,
    million_rows,
    fitted_forest,
    predict,
    shared_training,
    workers,
]


def main():
    sections = {section.__name__: section for section in SECTIONS}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join([*sections, "scaling"]))
    names = parser.parse_args().sections or [*sections, "scaling"]
    print_machine("autogluon.core", "deslib")
    rows = (row for name in names if name != "scaling" for row in sections[name]())
    print_table(["Work", "Time", "Beside", "Ratio", "Target"], rows)
    if "scaling" in names:
        scaling()


if __name__ == "__main__":
    main()
