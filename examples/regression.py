"""
Regression
==========

Prune a list of unlike regressors, then shrink the result to a few small trees.
"""

from sklearn.datasets import make_friedman1
from sklearn.ensemble import GradientBoostingRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR

from skdiversity import (
    DiversityPruningRegressor,
    ShrunkRegressor,
    make_pool,
    pruning_report,
)
from skdiversity.plot import PairwiseDiversityDisplay

X, y = make_friedman1(2000, noise=1.0, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)

pool = [
    ("ridge", Ridge()),
    ("boosting", GradientBoostingRegressor(max_features=3)),
    *make_pool(KNeighborsRegressor(), {"n_neighbors": [3, 15]}, prefix="knn"),
    *make_pool(SVR(), {"C": [1, 30]}),
]
model = DiversityPruningRegressor(pool, random_state=0).fit(X_train, y_train)
print(f"{model.selected_names_}: test R² {model.score(X_test, y_test):.3f}")
print(model.diversity_)

# %%
# The model's error is its members' mean error minus their ambiguity. Members whose
# residuals are little correlated have much ambiguity to offer.

display = PairwiseDiversityDisplay.from_estimator(model, X_train, y_train)

# %%
# The pruned model can be shrunk like any other, although not all its members are trees.

small = ShrunkRegressor(model, max_nodes=500, random_state=0).fit(X_train, y_train)
print(pruning_report(small, X_test, y_test))
