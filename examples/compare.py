"""
Comparing criteria
==================

One call trains each pool once, tries every criterion on it, and adds the baselines.
"""

from sklearn import datasets
from sklearn.ensemble import RandomForestClassifier

from skdiversity import compare_criteria
from skdiversity.plot import CriticalDifferenceDisplay

result = compare_criteria(
    {
        "cancer": datasets.load_breast_cancer(return_X_y=True),
        "digits": datasets.load_digits(return_X_y=True),
        "iris": datasets.load_iris(return_X_y=True),
        "wine": datasets.load_wine(return_X_y=True),
    },
    pool=RandomForestClassifier(60),
    criteria=["brier", "min_margin", "double_fault", "disagreement"],
    n_estimators=11,
    cv=3,
)
print(result)

# %%
# Four data sets can separate only very different methods, and the diagram says so.

display = CriticalDifferenceDisplay.from_comparison(result)
