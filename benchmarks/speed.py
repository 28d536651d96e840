"""Time each piece of work beside its rival or yardstick, in one run.

Run it on a quiet machine, where it takes about ten minutes.
Name sections to run only those, and pick among their rows with --rows. Times are CPU
times, but for the rows about workers, so keep BLAS to one thread: OMP_NUM_THREADS=1.
"""

import argparse
import re
import tracemalloc
from functools import cache, partial
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from time import perf_counter, process_time

import numpy as np
from common import print_machine, print_table
from sklearn.datasets import make_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import GridSearchCV

from skdiversity import (
    DiversityPruningClassifier,
    blend_predictions,
    compare_criteria,
    metrics,
    select_members,
)

TEN_CRITERIA = [
    "brier",
    "min_margin",
    "disagreement",
    "double_fault",
    "kohavi_wolpert",
    "interrater_agreement",
    "generalized_diversity",
    "difficulty",
    "accuracy",
    "log_loss",
]


def seconds(work, repeats=3, clock=process_time):
    """Return the least time of some repeats."""
    times = []
    for _ in range(repeats):
        start = clock()
        work()
        times.append(clock() - start)
    return min(times)


def timer(work, repeats=3, clock=process_time):
    """Put off `seconds` until a row that was chosen asks for it."""
    return cache(partial(seconds, work, repeats, clock))


def peak_megabytes(work):
    tracemalloc.start()
    work()
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    return peak / 1e6


def show(time):
    return f"{time:.2f} s" if time >= 1 else f"{1000 * time:.3g} ms"


def row(work, ours, beside, theirs):
    theirs, ours = theirs(), ours()
    speedup = theirs / ours
    ratio = f"{speedup:,.{speedup < 10:d}f}x faster"
    if speedup < 1.5:
        ratio = f"{1 / speedup:.1f}x the time"
    return work, show(ours), f"{beside}, {show(theirs)}", ratio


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
    logits = rng.standard_normal((n_rows, n_members, n_classes))
    logits += rng.standard_normal((n_rows, 1, n_classes))
    logits[np.arange(n_rows), :, y] += 1.5
    np.exp(logits, out=logits)
    logits /= logits.sum(axis=2, keepdims=True)
    return y, logits


def make_rows(n_rows, n_classes=2):
    return make_classification(
        n_rows, n_informative=10, n_classes=n_classes, flip_y=0.05, random_state=0
    )


def beside_autogluon(y, predictions, members, problem, picks, names):
    """Time selection with replacement; `names` maps our criteria to their metrics."""
    from autogluon.core.metrics import get_metric
    from autogluon.core.models.greedy_ensemble.ensemble_selection import (
        EnsembleSelection,
    )

    members = list(np.ascontiguousarray(members))
    shape = f"{picks} picks of {len(members)}, {len(y):,} rows"
    if predictions.ndim == 3:
        shape += f", {predictions.shape[2]} classes"
    blend = partial(select_members, y, predictions, n_estimators=picks, replace=True)
    for name, their_name in names.items():
        rival = EnsembleSelection(picks, problem, get_metric(their_name, problem))
        theirs = timer(lambda: rival.fit(members, y), 1)
        ours = timer(lambda: blend(criterion=name), 7)
        yield f"`{name}`, {shape}", ours, "AutoGluon", theirs


def binary():
    rng = np.random.default_rng(0)
    y = (rng.random(20_000) < 0.2).astype(int)
    logits = rng.standard_normal((50, 20_000)) + rng.standard_normal(20_000)
    positive = 1 / (1 + np.exp(-logits - 1.5 * (y - 1)))
    proba = np.stack([1 - positive.T, positive.T], axis=2)
    names = {name: name for name in ["roc_auc", "average_precision", "f1"]}
    names["matthews_corrcoef"] = "mcc"
    yield from beside_autogluon(y, proba, positive, "binary", 25, names)


def multiclass():
    y, proba = make_probabilities(10_000, 300)
    names = {name: name for name in ["log_loss", "accuracy"]}
    yield from beside_autogluon(y, proba, proba.swapaxes(0, 1), "multiclass", 50, names)
    y, proba = make_probabilities(10_000, 30, 5)
    names = {name: name for name in ["roc_auc_ovr", "f1_macro"]}
    yield from beside_autogluon(y, proba, proba.swapaxes(0, 1), "multiclass", 25, names)


def regression():
    rng = np.random.default_rng(0)
    y = 2 * rng.standard_normal(20_000)
    table = rng.standard_normal((20_000, 200)) + rng.normal(y)[:, None]
    names = {"squared_error": "mean_squared_error"}
    yield from beside_autogluon(y, table, table.T, "regression", 50, names)


def auto_size():
    X, y = make_rows(2000)
    forest = RandomForestClassifier(100, random_state=0)
    theirs = timer(lambda: forest.fit(X, y))
    for name in ["brier", "roc_auc"]:
        model = DiversityPruningClassifier(forest, criterion=name)
        work = f"`fit` by `{name}`, 100 fitted trees, 2,000 training rows"
        yield work, timer(lambda: model.fit(X, y)), "training them", theirs


def default_size():
    y, proba = make_probabilities(5000, 300, 2)
    table = np.ascontiguousarray(proba[..., 1])
    few, many = (
        timer(partial(select_members, y, table[:, :n], criterion="roc_auc"), 2)
        for n in (30, 300)
    )
    yield "`roc_auc`, default size, 300 members, 5,000 rows", many, "30 members", few


def own_criterion():
    page = (Path(__file__).parents[1] / "docs" / "extending.md").read_text()
    blocks, example = re.findall(r"```python\n(.*?)```", page, re.DOTALL), {}
    exec(next(block for block in blocks if "class MyBrier" in block), example)
    y, proba = make_probabilities(3000, 200, 3)
    ours, theirs = (
        timer(lambda: select_members(y, proba, criterion=each, n_estimators=50), 10)
        for each in (example["MyBrier"](), "brier")
    )
    work = "`MyBrier` of the [extension guide](extending.md), 50 of 200, 3,000 rows"
    yield work, ours, "`brier`", theirs


def diversity():
    from deslib.util import diversity_batch

    y, labels = make_labels(1000, 300)

    def double_fault(wrong):
        size, errors = wrong.shape[1], wrong.sum(axis=1)
        return (errors * (errors - 1)).mean() / (size * (size - 1))

    def pseudo_code(expected):
        wrong = labels != y[:, None]
        chosen = [wrong.sum(axis=0).argmin()]
        while len(chosen) < 150:
            others = sorted(set(range(300)) - set(chosen))
            faults = np.array([double_fault(wrong[:, [*chosen, j]]) for j in others])
            chosen.append(others[np.argmax(faults < faults.min() + 1e-12)])
        assert chosen == expected

    work = partial(
        select_members, y, labels, criterion="double_fault", n_estimators=150
    )
    picks = work().indices.tolist()
    title = "`double_fault`, 150 of 300, 1,000 rows"
    yield title, timer(work, 10), "a NumPy loop", timer(lambda: pseudo_code(picks), 1)

    y, labels = make_labels(10_000, 100)
    names = {
        "disagreement": "disagreement_measure",
        "double_fault": "double_fault",
        "q_statistic": "Q_statistic",
        "correlation": "correlation_coefficient",
    }
    ours = timer(lambda: [metrics.pairwise_diversity(y, labels, n) for n in names])
    rows = labels.T.copy()
    functions = [getattr(diversity_batch, name) for name in names.values()]
    theirs = timer(
        lambda: [f(y, rows[j], rows[j + 1 :]) for f in functions for j in range(99)]
    )
    title = "Four pairwise measures, 100 members, 10,000 rows"
    yield title, ours, "DESlib's batch functions", theirs


def million_rows():
    y, labels = make_labels(1_000_000, 1000)
    one_pass = timer(lambda: (labels != y[:, None]).sum(0))
    unrelated = np.random.default_rng(1).permutation(y)
    for name, target, remark in [
        ("double_fault", y, ""),
        ("double_fault", unrelated, ", none better than chance"),
        ("accuracy", y, ""),
    ]:
        work = partial(select_members, target, labels, criterion=name, n_estimators=100)
        title = f"`{name}`, 100 of 1,000, 1,000,000 rows of labels{remark}"
        yield title, timer(work, 2), "one pass", one_pass


def blend():
    def blend_of(n_members):
        rng = np.random.default_rng(0)
        y = rng.normal(size=500)
        table = rng.normal(y[:, None], size=(500, n_members))
        table += 0.3 * rng.normal(size=(500, 1))
        return timer(partial(blend_predictions, y, table), 2)

    title = "`blend_predictions`, 800 members, 500 rows"
    yield title, blend_of(800), "80 members", blend_of(80)


def fitted_forest():
    X, y = make_rows(100_000)
    X, y, X_new, y_new = X[:50_000], y[:50_000], X[50_000:], y[50_000:]
    forest = RandomForestClassifier(500, n_jobs=-1, random_state=0).fit(X, y)
    model = DiversityPruningClassifier(forest.set_params(n_jobs=None))
    for kind, rows, labels in [("fresh", X_new, y_new), ("training", X, y)]:
        theirs = timer(lambda: forest.predict_proba(rows), 2)
        ours = timer(lambda: model.fit(rows, labels), 2)
        work = f"`fit`, 500 fitted trees, 50,000 {kind} rows"
        yield work, ours, "their `predict_proba`", theirs


def predict():
    X, y = make_rows(60_000)
    forest = RandomForestClassifier(300, random_state=0).fit(X[:10_000], y[:10_000])
    model = DiversityPruningClassifier(forest, n_estimators=31).fit(
        X[:10_000], y[:10_000]
    )
    for rows, repeats in [(X[-1:], 50), (X[10_000:], 7)]:
        ours, theirs = (
            timer(lambda m=m: m.predict(rows), repeats) for m in (model, forest)
        )
        work = f"`predict`, 31 of 300 trees, {len(rows):,} row{'s' * (len(rows) > 1)}"
        yield work, ours, "the forest", theirs


def shared_training():
    X, y = make_rows(6000)
    pool = RandomForestClassifier(300, random_state=0)

    def grid_search(criteria):
        with TemporaryDirectory() as folder:
            model = DiversityPruningClassifier(pool, memory=folder)
            GridSearchCV(model, {"criterion": criteria}, cv=3).fit(X, y)

    def compare(criteria):
        compare_criteria(X, y, pool=pool, criteria=criteria, cv=3)

    for title, run, count in [
        ("`GridSearchCV` with `memory`", grid_search, 8),
        ("`compare_criteria`", compare, 10),
    ]:
        one, many = (timer(lambda n=n: run(TEN_CRITERIA[:n]), 1) for n in (1, count))
        work = f"{title}, {count} criteria, 300 trees, 6,000 rows"
        yield work, many, "1 criterion", one


def workers():
    X, y = make_rows(6000)
    pool = RandomForestClassifier(200, random_state=0)
    one, two = (
        timer(
            lambda n=n: DiversityPruningClassifier(pool, n_jobs=n).fit(X, y),
            2,
            perf_counter,
        )
        for n in (1, 2)
    )
    yield "`fit`, 200 unfitted trees, `n_jobs=2`", two, "`n_jobs=1`", one


def scaling(chosen):
    """Print how time and memory grow with ten times the rows, members or classes."""
    base, rows = (5000, 100, 5), []
    shapes = [base, (50_000, 100, 5), (5000, 1000, 5), (5000, 100, 50)]
    for name, make in [
        ("brier", make_probabilities),
        ("log_loss", make_probabilities),
        ("accuracy", make_probabilities),
        ("f1_macro", make_probabilities),
        ("roc_auc_ovr", make_probabilities),
        ("double_fault", make_labels),
    ]:
        if not re.search(chosen, f"`{name}`"):
            continue
        costs = []
        for shape in shapes:
            work = partial(
                select_members, *make(*shape), criterion=name, n_estimators=30
            )
            costs.append((seconds(work, 2), peak_megabytes(work)))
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


def memory(chosen):
    """Print the peak memory of the default selection, at ten times the members."""
    title, peaks = "`select_members` with its defaults, 500 rows", []
    if re.search(chosen, title):
        for n_members in 300, 3000:
            work = partial(select_members, *make_probabilities(500, n_members, 2))
            peaks.append(peak_megabytes(work))
        cells = [title, *(f"{p:.1f} MB" for p in peaks), f"{peaks[1] / peaks[0]:.1f}x"]
        print_table(["Work", "300 members", "3,000 members", "Ratio"], [cells])


SECTIONS = [
    binary,
    multiclass,
    regression,
    default_size,
    own_criterion,
    diversity,
    million_rows,
    blend,
    auto_size,
    fitted_forest,
    predict,
    shared_training,
    workers,
]


def main():
    sections = {section.__name__: section for section in SECTIONS}
    tables = {"scaling": scaling, "memory": memory}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("sections", nargs="*", help=", ".join(sections | tables))
    parser.add_argument(
        "--rows", default="", help="a regular expression for the titles"
    )
    options = parser.parse_args()
    names = options.sections or list(sections | tables)
    print_machine(
        *(p for p in ["autogluon.core", "deslib"] if find_spec(p.split(".")[0]))
    )
    if timed := [sections[name] for name in names if name not in tables]:
        offered = (work for section in timed for work in section())
        rows = (row(*work) for work in offered if re.search(options.rows, work[0]))
        print_table(["Work", "Time", "Beside", "Ratio"], rows)
    for name in names:
        if name in tables:
            tables[name](options.rows)


if __name__ == "__main__":
    main()
