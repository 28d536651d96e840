"""
A mixed library
===============

Among unlike models, pruning buys accuracy as well as size. Each model is judged on
out-of-fold predictions, and only the chosen ones are refitted.
"""

from sklearn.datasets import load_digits
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.metrics import log_loss
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from skdiversity import DiversityPruningClassifier, make_pool
from skdiversity.plot import PairwiseDiversityDisplay

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(
    X / 16, y, train_size=500, random_state=0
)

linear = LinearDiscriminantAnalysis(solver="lsqr")
pool = [
    *make_pool(linear, {"shrinkage": [0.01, 0.3, 0.9]}, prefix="linear"),
    *make_pool(KNeighborsClassifier(), {"n_neighbors": [1, 5, 25]}, prefix="knn"),
    *make_pool(DecisionTreeClassifier(), {"max_depth": [2, 5, None]}, prefix="tree"),
    ("bayes", GaussianNB()),
]
for size in (1.0, "auto"):
    model = DiversityPruningClassifier(pool, n_estimators=size, random_state=0)
    accuracy = model.fit(X_train, y_train).score(X_test, y_test)
    print(f"{model.n_estimators_:2} members: test accuracy {accuracy:.3f}")
print(model.selected_names_)

# %%
# A fitted blend can replace the vote. It serves the probabilities above all.

blend = DiversityPruningClassifier(pool, weights="blend", random_state=0)
for name, fitted in ("vote", model), ("blend", blend.fit(X_train, y_train)):
    loss = log_loss(y_test, fitted.predict_proba(X_test))
    print(f"{name} of {fitted.n_estimators_} members: test log loss {loss:.3f}")

# %%
# A low double fault means that two members rarely fail together.

display = PairwiseDiversityDisplay.from_estimator(
    model, X_train, y_train, measure="double_fault"
)
