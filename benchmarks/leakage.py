"""Count the leakage warnings of fitted pools, on fresh rows and on their training rows.

Each pool is trained on two thirds of a data set, at most 800 rows. A fit counts as
noticed if it warns, or if it recognises the rows and selects on their out-of-bag part.
"""

import argparse
import warnings
from collections import defaultdict
from time import process_time

import lightgbm
import numpy as np
import regression
import xgboost
from common import load_keel, print_machine, print_table, subsample
from sklearn import datasets, dummy, ensemble, linear_model, neighbors, svm, tree
from sklearn.neural_network import MLPClassifier, MLPRegressor
from sklearn.preprocessing import scale

from skdiversity import DiversityPruningClassifier, DiversityPruningRegressor, make_pool
from skdiversity.exceptions import LeakageWarning

NOISY = ["australian", "contraceptive", "magic", "pima"]
EASY = ["segment", "tic-tac-toe", "wisconsin"]
REGRESSION = ["concrete", "diamonds", "Wage", "diabetes"]
# Almost without noise, so that one kind of model really is far better than the rest.
LOPSIDED = {
    "circles": lambda: datasets.make_circles(1200, noise=0.04, random_state=0),
    "hastie": lambda: datasets.make_hastie_10_2(1200, random_state=0),
    "friedman3": lambda: datasets.make_friedman3(1200, random_state=0),
}
KINDS = {
    "noisy classes": NOISY,
    "regression": REGRESSION,
    "easy or lopsided": [*EASY, *LOPSIDED],
}


def load(name, seed):
    if name in REGRESSION:
        X, y = regression.load(name, seed)
    else:
        X, y = LOPSIDED[name]() if name in LOPSIDED else load_keel(name)
    X, y = subsample(scale(X), y, 1200, seed)
    is_numbers = len(np.unique(y)) > 15
    return X, scale(y) if is_numbers else np.unique(y, return_inverse=True)[1]


def fitted_pools(X, y, seed):
    is_numbers = y.dtype.kind == "f"

    def fitted(module, stem, *arguments, **options):
        kind = getattr(module, stem + ("Regressor" if is_numbers else "Classifier"))
        return seeded(kind(*arguments, **options))

    def seeded(model):
        if "random_state" in model.get_params():
            model.set_params(random_state=seed)
        return model.fit(X, y)

    linear = linear_model.Ridge() if is_numbers else linear_model.LogisticRegression()
    weak = [seeded(linear), fitted(dummy, "Dummy")]
    network = MLPRegressor if is_numbers else MLPClassifier
    forest = fitted(ensemble, "RandomForest", 50, max_features="sqrt")
    near = fitted(neighbors, "KNeighbors")
    return {
        "forest": forest,
        "its trees in a list": list(forest.estimators_),
        "forest of depth 3": fitted(ensemble, "RandomForest", 50, max_depth=3),
        "bagged neighbours, flattened": make_pool(fitted(ensemble, "Bagging", near)),
        "tree": [*weak, fitted(tree, "DecisionTree")],
        "nearest neighbours": [*weak, near],
        "SVM": [*weak, seeded(svm.SVR(C=10) if is_numbers else svm.SVC(C=10))],
        "XGBoost": [*weak, fitted(xgboost, "XGB", n_jobs=1)],
        "LightGBM": [*weak, fitted(lightgbm, "LGBM", n_jobs=1, verbose=-1)],
        "neural network": [*weak, seeded(network(solver="lbfgs", max_iter=100))],
    }


def is_noticed(pool, X, y):
    is_numbers = y.dtype.kind == "f"
    kind = DiversityPruningRegressor if is_numbers else DiversityPruningClassifier
    with warnings.catch_warnings(record=True, action="always") as caught:
        model = kind(pool, n_estimators=1).fit(X, y)
    return model.cv_ == "oob" or any(w.category is LeakageWarning for w in caught)


def run(name, seed):
    """Yield each pool's name, the kind of rows that it got, and whether it noticed."""
    X, y = load(name, seed)
    cut = 2 * len(y) // 3
    shuffled = np.random.default_rng(seed).permutation(cut)
    trials = [
        ("fresh", slice(cut, None)),
        ("fresh", slice(cut, cut + 60)),
        ("in order", slice(cut)),
        ("shuffled", shuffled),
        ("a third", shuffled[: cut // 3]),
    ]
    for pool_name, pool in fitted_pools(X[:cut], y[:cut], seed).items():
        for rows_name, rows in trials:
            yield pool_name, rows_name, is_noticed(pool, X[rows], y[rows])


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    seed = parser.parse_args().seed
    warnings.simplefilter("ignore")
    print_machine("lightgbm")
    counts = defaultdict(lambda: defaultdict(list))
    for kind, names in KINDS.items():
        for name in names:
            for pool, rows, noticed in run(name, seed):
                counts[pool][rows if rows == "fresh" else (kind, rows)].append(noticed)
                if noticed and rows == "fresh":
                    print(f"False alarm: {pool} on {name}")

    def cells(found):
        yield f"{sum(found['fresh'])} of {len(found['fresh'])}"
        for kind in KINDS:
            leaks = "in order", "shuffled", "a third"
            yield " / ".join(str(sum(found[kind, rows])) for rows in leaks)

    print("\nNoticed on the training rows: in order / shuffled / a third of them.")
    header = [f"{kind} ({len(names)} sets)" for kind, names in KINDS.items()]
    rows = [[pool, *cells(found)] for pool, found in counts.items()]
    print_table(["Pool", "False alarms", *header], rows)
    print(f"\n{process_time():.0f} CPU seconds")


if __name__ == "__main__":
    main()
