"""How often early exit breaks its promise, for each kind of row that sets its rule.

Each run draws a new problem and new rows, fits, and counts the decisions that differ
from the full vote on 20,000 further rows. At most a tenth of the runs may exceed the
allowed share.
"""

import argparse

import numpy as np
from common import print_table
from sklearn.base import clone
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.naive_bayes import GaussianNB
from sklearn.tree import DecisionTreeClassifier

from skdiversity import DiversityPruningClassifier
from skdiversity.search import Budget

N_ROWS, N_TEST = 1000, 20_000


def unlike_models(seed):
    return [
        LogisticRegression(),
        LinearDiscriminantAnalysis(),
        GaussianNB(),
        DecisionTreeClassifier(max_depth=4, random_state=seed),
        DecisionTreeClassifier(min_samples_leaf=5, random_state=seed),
    ]


def fit_models(X, y, X_new, y_new, allowed, seed):
    """Yield a model for each kind of row, under its name."""

    def pruner(pool, size=1.0, **options):
        return DiversityPruningClassifier(
            pool, n_estimators=size, early_exit=allowed, random_state=seed, **options
        )

    fitted = [model.fit(X, y) for model in unlike_models(seed)]
    forest = RandomForestClassifier(100, max_features=2, random_state=seed).fit(X, y)
    yield "fresh, unlike models", pruner(fitted, cv="fresh").fit(X_new, y_new)
    yield "fresh, 100 trees", pruner(forest, cv="fresh").fit(X_new, y_new)
    yield "X_check", pruner(fitted, cv="train").fit(X, y, X_check=X_new)
    yield "out of fold", pruner(unlike_models(seed)).fit(X, y)
    cheapest = pruner(fitted, "auto", search=Budget(cost=[1, 1, 1, 30, 30]), cv="fresh")
    yield "fresh, chosen by cost", cheapest.fit(X_new, y_new)
    cheapest = clone(cheapest).set_params(pool=unlike_models(seed), cv="auto")
    yield "out of fold, chosen by cost", cheapest.fit(X, y)
    yield "out of bag, 100 trees", pruner(forest).fit(X, y)
    yield "out of bag, 30 chosen trees", pruner(forest, 30).fit(X, y)


def run(seed, allowed):
    X, y = make_classification(
        2 * N_ROWS + N_TEST,
        n_features=8,
        n_informative=5,
        n_classes=2 + seed % 3,
        flip_y=0.05,
        random_state=seed,
    )
    X, X_new, X_test = np.split(X, [N_ROWS, 2 * N_ROWS])
    y, y_new, _ = np.split(y, [N_ROWS, 2 * N_ROWS])
    return {
        name: (
            np.mean(
                model.predict(X_test) != model.predict_proba(X_test).argmax(axis=1)
            ),
            model.early_exit_.cost / model.early_exit_.full_cost,
        )
        for name, model in fit_models(X, y, X_new, y_new, allowed, seed)
    }


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--runs", type=int, default=100)
    parser.add_argument("--allowed", type=float, default=0.01)
    args = parser.parse_args()
    runs = [run(seed, args.allowed) for seed in range(args.runs)]
    rows = []
    for name in runs[0]:
        changed, cost = np.array([each[name] for each in runs]).T
        broken = np.mean(changed > args.allowed)
        figures = f"{broken:.0%}", f"{changed.mean():.2%}", f"{changed.max():.2%}"
        rows.append([name, *figures, f"{cost.mean():.0%}"])
    header = "Rows", "Runs above the limit", "Mean changed", "Most", "Share of cost"
    print_table(header, rows)


if __name__ == "__main__":
    main()
