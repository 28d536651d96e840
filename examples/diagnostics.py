"""
Reading the diagnostics
=======================

Prune a forest out of bag and shrink it, then look at the results on test rows.
"""

import matplotlib.pyplot as plt
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.model_selection import train_test_split

from skdiversity import DiversityPruningClassifier, Tolerance, plot

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.4, random_state=0)
forest = RandomForestClassifier(300, random_state=0).fit(X_train, y_train)
model = DiversityPruningClassifier(forest).fit(X_train, y_train)
print(model.diversity_)

# %%
# How does the score depend on the size? On the left are whole trees, as few as lose
# at most three points of accuracy. On the right the trees are cut to a number of nodes.
# Each band is the interval of the difference from the whole forest.

fewer = DiversityPruningClassifier(forest, n_estimators=Tolerance(0.03), random_state=0)
shrunk = DiversityPruningClassifier(forest, max_nodes=500, random_state=0)
train = X_train, y_train
fewer.fit(*train)
shrunk.fit(*train)

_, (left, right) = plt.subplots(1, 2, figsize=(12, 4.6), layout="constrained")
plot.ScoreSizeDisplay.from_estimator(fewer, X_test, y_test, ax=left)
plot.ScoreSizeDisplay.from_estimator(shrunk, X_test, y_test, train=train, ax=right)

# %%
# The criterion peaks before the test error stops falling, so "auto" chooses the size
# by cross-validation. In the kappa-error diagram, good pairs lie to the lower left.

figure, axes = plt.subplot_mosaic(
    [["error", "pairs"], ["criterion", "pairs"]],
    height_ratios=[2, 1],
    figsize=(11, 4.6),
    layout="constrained",
)
axes["criterion"].sharex(axes["error"])
panels = axes["error"], axes["criterion"]
plot.SelectionPathDisplay.from_estimator(model, X_test, y_test, ax=panels)
display = plot.KappaErrorDisplay.from_estimator(model, X_test, y_test, ax=axes["pairs"])

# %%
# Pruning should leave the margins about where they were. Good diversity is
# disagreement that the vote overrules; bad diversity is right answers that it loses.

_, (left, right) = plt.subplots(1, 2, figsize=(11, 4.2), layout="constrained")
plot.MarginDistributionDisplay.from_estimator(
    model, X_test, y_test, kind="max", ax=left
)
display = plot.GoodBadDiversityDisplay.from_estimator(model, X_test, y_test, ax=right)
