"""
From LightGBM to a signed-off ONNX file
=======================================

A LightGBM model has to run where only 8 kB are free. Shrink it to that budget, save it
as ONNX, and judge the saved file itself on test rows. This example needs
``pip install ".[lightgbm,onnx,plot]" pandas``.
"""

import tempfile
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pandas as pd
from lightgbm import LGBMClassifier
from sklearn.datasets import make_classification
from sklearn.model_selection import train_test_split

from skdiversity import ShrunkClassifier, pruning_report
from skdiversity.plot import AgreementDisplay

# %%
# The made-up customers have numbers, some of them missing, and a region.

numbers, leaves = make_classification(
    8_000, n_features=9, n_informative=6, weights=[0.8], flip_y=0.05, random_state=0
)
X = pd.DataFrame(numbers).add_prefix("x")
X["region"] = pd.qcut(X.pop("x0"), 4, labels=["north", "west", "east", "south"])
X.loc[::10, "x1"] = np.nan
y = np.where(leaves, "yes", "no")
X_train, X_test, y_train, y_test = train_test_split(X, y, test_size=0.5, random_state=0)

parent = LGBMClassifier(n_estimators=200, learning_rate=0.05, n_jobs=1, verbose=-1)
parent.fit(X_train, y_train)

# %%
# The budget is in bytes of the saved file, and the export is checked against the small
# model before it is returned.

small = ShrunkClassifier(parent, max_bytes={"onnx": 8_000}, random_state=0)
small.fit(X_train, y_train)

with tempfile.TemporaryDirectory() as folder:
    path = Path(folder) / "churn.onnx"
    onnx.save(small.to_onnx(), path)
    print(f"{small.n_nodes_:,} nodes in {path.stat().st_size:,} bytes")
    shipped = onnx.load(path)

# %%
# A reviewer wants to know which decisions change at the threshold in use, and whether
# any region suffers.

report = pruning_report(
    shipped,
    X_test,
    y_test,
    baseline=parent,
    scoring=["roc_auc", "neg_log_loss"],
    threshold=0.3,
    segments="region",
)
print(report)
AgreementDisplay.from_estimator(shipped, X_test, y_test, baseline=parent, threshold=0.3)

# %%
# Sign the file off if even the low end of the interval loses less than a point of AUC.

print("Signed off:", report["roc_auc"].low > -0.01)

# %%
# Serving needs only onnxruntime. The numbers go in as one matrix, the region by label.

session = onnxruntime.InferenceSession(shipped.SerializeToString())
inputs = {
    "X": X_test.drop(columns="region").to_numpy(np.float32),
    "region": X_test[["region"]].to_numpy(object),
}
labels, probabilities = session.run(None, inputs)
print(labels[:3], probabilities[:3, 1].round(3))
