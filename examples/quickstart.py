"""
Quickstart: shrink a model
==========================

Shrink a 300-tree random forest on handwritten digits to a thirtieth of its nodes, and
read on test rows what that cost and what it saved. Then shrink a boosted model.
"""

from sklearn.datasets import load_digits
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import train_test_split

from skdiversity import DiversityPruningClassifier, ShrunkClassifier, pruning_report

X, y = load_digits(return_X_y=True)
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.4, random_state=0)

forest = RandomForestClassifier(300, random_state=0).fit(X_train, y_train)
small = DiversityPruningClassifier(forest, max_nodes=1 / 30, random_state=0)
small.fit(X_train, y_train)

print(pruning_report(small, X_test, y_test))

# %%
# The result can ship as a plain scikit-learn model, which loads without skdiversity.

plain = small.to_sklearn()
same = (plain.predict(X_test) == small.predict(X_test)).all()
print(f"\nExported a {type(plain).__name__}; same predictions: {same}")

# %%
# That cut the forest's own trees. ``ShrunkClassifier`` takes any model, and grows new
# trees on its answers.

boosted = HistGradientBoostingClassifier(random_state=0).fit(X_train, y_train)
small = ShrunkClassifier(boosted, max_nodes=1000, random_state=0).fit(X_train, y_train)

report = pruning_report(small, X_test, y_test, scoring="accuracy")
nodes, accuracy = report["nodes"], report["accuracy"]
print(f"\nBoosted: {nodes.parent:6,} nodes, accuracy {accuracy.parent:.4f}")
print(f"Shrunk:  {nodes.pruned:6,} nodes, accuracy {accuracy.pruned:.4f}")
