"""
Stored predictions
==================

Selection needs only the members' predictions, so the models can come from any
framework. Here they are read from a memory map.
"""

from pathlib import Path
from tempfile import TemporaryDirectory

import numpy as np
from sklearn.datasets import load_wine
from sklearn.model_selection import cross_val_predict
from sklearn.naive_bayes import GaussianNB

from skdiversity import matrix_cover, metrics, select_members

X, y = load_wine(return_X_y=True)
one_column_each = [
    cross_val_predict(GaussianNB(), column[:, None], y, method="predict_proba")
    for column in X.T
]
proba = np.stack(one_column_each, axis=1)  # Samples, members, classes.

with TemporaryDirectory() as folder:
    np.save(Path(folder) / "proba.npy", proba)
    selection = select_members(y, np.load(Path(folder) / "proba.npy", mmap_mode="r"))

print(selection)
print(metrics.ambiguity_decomposition(y, proba[:, selection.indices]))

# %%
# Which fewest members have a majority for the true class on 80% of the rows?

print(matrix_cover(y, proba, excuse=0.2))
