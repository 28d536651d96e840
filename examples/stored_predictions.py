"""
Blend stored predictions
========================

Choose a blend from a table of out-of-fold predictions, and apply it to the test
predictions. Only the tables are needed, so the models can come from any framework.
"""

import pandas as pd
from sklearn.datasets import make_classification
from sklearn.discriminant_analysis import LinearDiscriminantAnalysis
from sklearn.ensemble import ExtraTreesClassifier
from sklearn.metrics import log_loss
from sklearn.model_selection import cross_val_predict, train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

from skdiversity import blend_predictions, metrics, select_members

X, y = make_classification(2000, n_informative=8, flip_y=0.05, random_state=0)
X, X_test, y, y_test = train_test_split(X, y, test_size=0.5, random_state=0)
models = {
    "linear": LinearDiscriminantAnalysis(solver="lsqr", shrinkage="auto"),
    "bayes": GaussianNB(),
    "neighbours": KNeighborsClassifier(9),
    "tree": DecisionTreeClassifier(max_depth=5, random_state=0),
    "forest": ExtraTreesClassifier(30, random_state=0),
}

# %%
# Each table has one column per model, with the probability of the positive class.

out_of_fold, test = pd.DataFrame(), pd.DataFrame()
for name, model in models.items():
    out_of_fold[name] = cross_val_predict(model, X, y, method="predict_proba")[:, 1]
    test[name] = model.fit(X, y).predict_proba(X_test)[:, 1]
print(metrics.diversity_report(y, out_of_fold).member_accuracies)

# %%
# Blend for the metric that you are judged on. The blend needs only the kept columns.

blend = blend_predictions(y, out_of_fold, scoring="neg_log_loss")
print(blend)
proba = blend.predict_proba(test[blend.names])
print(f"Test log loss of the blend: {log_loss(y_test, proba):.3f}")
print(f"Of the mean of all:         {log_loss(y_test, test.mean(axis=1)):.3f}")

# %%
# If the result must be a plain mean of some members, select them instead.

selection = select_members(y, out_of_fold, criterion="log_loss")
print(selection)
print(f"Test log loss: {log_loss(y_test, selection.predict_proba(test)):.3f}")
