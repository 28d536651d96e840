"""Bytes and times of a parent and its small model, each pair in one runtime."""

import argparse
import timeit
from functools import partial

import lightgbm
import numpy as np
import onnxruntime
import pandas as pd
import skl2onnx
import xgboost
from common import load_keel, print_machine, print_table
from sklearn.ensemble import HistGradientBoostingClassifier
from sklearn.metrics import accuracy_score
from sklearn.model_selection import train_test_split
from threadpoolctl import threadpool_limits

from skdiversity import ShrunkClassifier

DATA_SETS = ["magic", "satimage"]
SHARE, BATCH, N_TREES = 0.01, 10_000, 900


def in_lightgbm(parent, small, X):
    for booster in parent.booster_, small.to_lightgbm():
        text = booster.model_to_string()
        yield (
            text.encode(),
            partial(lightgbm.Booster(model_str=text).predict, num_threads=1),
        )


def in_xgboost(parent, small, X):
    for booster in parent.get_booster(), small.to_xgboost():
        file = booster.save_raw("ubj")
        yield file, xgboost.Booster({"nthread": 1}, model_file=file).inplace_predict


def in_onnxruntime(parent, small, X):
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = 1
    converted = skl2onnx.to_onnx(parent, X[:1], options={"zipmap": False})
    for proto in converted, small.to_onnx():
        file = proto.SerializeToString()
        session = onnxruntime.InferenceSession(file, options)
        yield file, lambda rows, session=session: session.run(None, {"X": rows})


def parents(n_rounds):
    shared = {"learning_rate": 0.05, "random_state": 0}
    boosted = shared | {"n_estimators": n_rounds, "n_jobs": 1}
    histogram = shared | {"max_iter": n_rounds, "early_stopping": False}
    return {
        "LightGBM": (lightgbm.LGBMClassifier(verbose=-1, **boosted), in_lightgbm),
        "XGBoost": (xgboost.XGBClassifier(**boosted), in_xgboost),
        "onnxruntime": (HistGradientBoostingClassifier(**histogram), in_onnxruntime),
    }


def seconds(function, rows):
    number = 200 if len(rows) == 1 else 1
    return min(timeit.repeat(lambda: function(rows), number=number, repeat=3)) / number


def change(before, after, unit):
    return f"{before / unit:,.1f} → {after / unit:,.1f} ({before / after:.0f}x)"


def own_predict(parent, small, X, y):
    """Time one row in Python, also with a LightGBM model that is as small as ours."""
    n_trees = parent.booster_.num_model_per_iteration()
    n_rounds = max(1, small.n_nodes_ // (15 * n_trees))
    rival = lightgbm.LGBMClassifier(
        num_leaves=8, n_estimators=n_rounds, n_jobs=1, verbose=-1
    ).fit(X, y)
    return [f"{1e6 * seconds(m.predict, X[:1]):.0f}" for m in (parent, rival, small)]


def run(name):
    X, y = load_keel(name)
    X = pd.DataFrame(X, dtype=np.float32).add_prefix("x")
    X, X_test, y, y_test = train_test_split(X, y, stratify=y, random_state=0)
    batch = np.resize(X_test.to_numpy(), (BATCH, X.shape[1]))
    n_classes, rows = len(set(y)), []
    n_rounds = N_TREES // (n_classes if n_classes > 2 else 1)
    for runtime, (parent, load) in parents(n_rounds).items():
        small = ShrunkClassifier(parent.fit(X, y), max_nodes=SHARE, random_state=0)
        files, predicts = zip(*load(parent, small.fit(X, y), batch), strict=True)
        scores = (accuracy_score(y_test, m.predict(X_test)) for m in (parent, small))
        rows.append(
            [
                f"{name}, {runtime}",
                f"{small.n_nodes_:,}",
                " → ".join(f"{100 * score:.1f}" for score in scores),
                change(*map(len, files), 1e3),
                change(*(seconds(predict, batch[:1]) for predict in predicts), 1e-6),
                change(*(seconds(predict, batch) for predict in predicts), 1e-3),
            ]
        )
        if runtime == "LightGBM":
            in_python = [name, *own_predict(parent, small, X, y)]
    return rows, in_python


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data-sets", nargs="+", default=DATA_SETS)
    args = parser.parse_args()
    print_machine("lightgbm", "onnxruntime", "skl2onnx")
    print(f"xgboost {xgboost.__version__}")
    with threadpool_limits(1):
        tables, in_python = zip(*map(run, args.data_sets), strict=True)
    header = ["Data and runtime", "Nodes left", "Accuracy (%)", "File (kB)"]
    header += ["One row (µs)", f"{BATCH:,} rows (ms)"]
    print_table(header, (row for table in tables for row in table))
    header = ["One row of a frame (µs)", "`LGBMClassifier`, parent"]
    print_table(
        [*header, "`LGBMClassifier`, as small", "`ShrunkClassifier`"], in_python
    )


if __name__ == "__main__":
    main()
