"""
Regression
==========

Blend unlike regressors, then shrink a regression forest.
"""

from sklearn.datasets import make_friedman1
from sklearn.ensemble import GradientBoostingRegressor, RandomForestRegressor
from sklearn.linear_model import Ridge
from sklearn.model_selection import train_test_split
from sklearn.neighbors import KNeighborsRegressor
from sklearn.svm import SVR

from skdiversity import DiversityPruningRegressor, make_pool, pruning_report
from skdiversity.plot import PairwiseDiversityDisplay

X, y = make_friedman1(2000, noise=1.0, random_state=0)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)

pool = [
    ("ridge", Ridge()),
    ("boosting", GradientBoostingRegressor(max_features=3)),
    *make_pool(KNeighborsRegressor(), {"n_neighbors": [3, 15]}, prefix="knn"),
    *make_pool(SVR(), {"C": [1, 30]}),
]
blend = DiversityPruningRegressor(pool, random_state=0).fit(X_train, y_train)
print(f"{blend.selected_names_}: test R² {blend.score(X_test, y_test):.3f}")
print(blend.diversity_)

# %%
# The blend's error is its members' mean error minus their ambiguity. Members whose
# residuals are little correlated have much ambiguity to offer.

display = PairwiseDiversityDisplay.from_estimator(blend, X_train, y_train)

# %%
# A regression forest shrinks as a classifier's does, and exports as a plain forest.

forest = RandomForestRegressor(100, random_state=0).fit(X_train, y_train)
small = DiversityPruningRegressor(forest, max_nodes=0.01, random_state=0)
print(pruning_report(small.fit(X_train, y_train), X_test, y_test))
print(small.to_sklearn())
