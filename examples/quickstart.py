"""
Shrinking a forest
==================

Prune a 300-tree random forest on handwritten digits. The forest's own out-of-bag rows
judge the trees, so no data is set aside.
"""

import pickle
from timeit import repeat

from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from skdiversity import DiversityPruningClassifier

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.4, random_state=0)

forest = RandomForestClassifier(300, random_state=0).fit(X_train, y_train)
pruned = DiversityPruningClassifier(forest).fit(X_train, y_train)


def describe(model):
    seconds = min(repeat(lambda: model.predict(X_test), number=1, repeat=5))
    return {
        "trees": len(model.estimators_),
        "pickled size (MB)": len(pickle.dumps(model)) / 1e6,
        "test accuracy": model.score(X_test, y_test),
        "predict time (ms)": 1000 * seconds,
    }


def print_side_by_side(title, before, after):
    print(f"\n{title:24}{'before':>10}{'after':>10}")
    for name in before:
        print(f"{name:24}{before[name]:10.4g}{after[name]:10.4g}")


print_side_by_side("Model", describe(forest), describe(pruned))
print_side_by_side("Out-of-bag diagnostics", pruned.pool_diversity_, pruned.diversity_)

# %%
# The result can ship as a plain scikit-learn forest.

plain = pruned.to_sklearn()
same = (plain.predict(X_test) == pruned.predict(X_test)).all()
print(f"\nExported {plain}; same predictions: {same}")
