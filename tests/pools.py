"""Every kind of ensemble that votes, unfitted."""

from importlib.util import find_spec

from helpers import library
from sklearn import ensemble as ens
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, RidgeClassifier
from sklearn.model_selection import GridSearchCV
from sklearn.neighbors import KNeighborsClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC
from sklearn.tree import DecisionTreeClassifier

SEED = {"random_state": 0}
SMALL = {"n_estimators": 10, **SEED}


def forest(**options):
    return ens.RandomForestClassifier(**SMALL | options)


def with_dropped():
    return [("gone", "drop"), *library()]


ENSEMBLES = {
    "forest": forest(),
    "shallow forest": forest(min_samples_leaf=3),
    "extra trees": ens.ExtraTreesClassifier(**SMALL),
    "bagged columns": ens.BaggingClassifier(max_features=0.5, **SMALL),
    "resampled columns": ens.BaggingClassifier(bootstrap_features=True, **SMALL),
    "bagged, missing classes": ens.BaggingClassifier(
        KNeighborsClassifier(1), max_samples=4, **SMALL
    ),
    "bagged, no probabilities": ens.BaggingClassifier(
        RidgeClassifier(), max_features=3, **SMALL
    ),
    "adaboost": ens.AdaBoostClassifier(**SMALL),
    "linear adaboost": ens.AdaBoostClassifier(LogisticRegression(), **SMALL),
    "stopped adaboost": ens.AdaBoostClassifier(DecisionTreeClassifier(), **SMALL),
    "hard voting": ens.VotingClassifier([*library(), ("svm", SVC())]),
    "weighted hard voting": ens.VotingClassifier(
        with_dropped(), weights=[9, 0.25, 0.5, 0.75, 0, 1.5]
    ),
    "soft voting": ens.VotingClassifier(
        with_dropped(), voting="soft", weights=[9, 1, 2, 3, 4, 5]
    ),
    "one-step pipeline": make_pipeline(forest()),
    "pipeline": make_pipeline(
        StandardScaler(), "passthrough", make_pipeline(PCA(4), forest())
    ),
    "voting in a pipeline": make_pipeline(PCA(4), ens.VotingClassifier(library())),
    "search": GridSearchCV(
        make_pipeline(PCA(4), forest()), {"pca__n_components": [3, 5]}, cv=2
    ),
}
if find_spec("imblearn"):
    from imblearn import ensemble as balanced
    from imblearn.over_sampling import SMOTE
    from imblearn.pipeline import make_pipeline as make_sampling_pipeline

    ENSEMBLES |= {
        "balanced forest": balanced.BalancedRandomForestClassifier(**SMALL),
        "balanced bagging": balanced.BalancedBaggingClassifier(max_features=5, **SMALL),
        "easy ensemble": balanced.EasyEnsembleClassifier(
            estimator=ens.AdaBoostClassifier(n_estimators=4),
            **SMALL | {"n_estimators": 4},
        ),
        "rusboost": balanced.RUSBoostClassifier(
            DecisionTreeClassifier(max_depth=3), **SMALL
        ),
        "smote": make_sampling_pipeline(StandardScaler(), SMOTE(**SEED), forest()),
    }
