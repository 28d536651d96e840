"""Build fitted scikit-learn ensembles around fitted members, or a sum of trees."""

import importlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace

import narwhals.stable.v2 as nw
import numpy as np
from scipy.special import expit, logit
from sklearn import ensemble
from sklearn.compose import ColumnTransformer, TransformedTargetRegressor
from sklearn.dummy import DummyRegressor
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import LabelEncoder, StandardScaler
from sklearn.tree import ExtraTreeClassifier, ExtraTreeRegressor
from sklearn.utils import Bunch

from ..._core.models.inputs import Preprocessing, trained_columns
from ..._core.models.member import Member
from ..._core.models.structure import SHRUNK_TREES
from ..._core.predictions.rules import TOLERANCE, Link
from ..._core.utils.checks import show
from ..._core.utils.typing import Array, Model, Params
from ..columns import Columns
from ..forest import as_forest
from ..small_model import SmallModel, TreeSum
from .check import check_trees, no_export, probing_rows, quietly, with_names
from .layout import without_marker


def small_to_sklearn(model: SmallModel) -> Model:
    """Return a checked plain estimator for a small model whose splits are numeric."""
    model = without_marker(model)
    trees, columns, classes = model.trees, model.columns, model.classes
    is_numeric = columns.n_categories == 0
    split_on = np.unique(trees.feature[list(model.left_categories())])
    if len(split_on) or not is_numeric.any():
        titles = np.take(columns.titles, split_on if len(split_on) else [0])
        raise no_export(
            "scikit-learn",
            f"its trees cannot read the categories of {show(titles)}. Use to_onnx(), "
            "to_lightgbm() or to_xgboost(), or encode those columns before fitting.",
        )
    is_named = columns.names and all(isinstance(name, str) for name in columns.names)
    names = tuple(columns.titles) if is_named else None
    width = int(is_numeric.sum())
    route = Preprocessing(form="tree", n_features=width)
    has_steps = bool(columns.categories or columns.offsets)
    if not has_steps:
        route = replace(route, inner_columns=names)
    feature = (is_numeric.cumsum() - 1)[trees.feature]
    numeric = replace(trees, feature=feature, n_features=width)
    forest, scale = as_forest(_with_all_scores(numeric), len(classes))
    if len(classes):
        plain = shrunk_classifier(forest, classes, scale, route)
    else:
        plain = shrunk_regressor(forest, trees.link, route)
    if model.threshold is not None:
        plain = with_threshold(plain, model.threshold, route)

    rows = probing_rows(model)
    largest = np.finfo(np.float32).max  # scikit-learn refuses infinity.
    numbers = np.clip(rows, -largest, largest, out=rows)[:, is_numeric]
    with quietly():
        labels = plain.predict(numbers) if len(classes) else None
        outputs = (plain.predict_proba if len(classes) else plain.predict)(numbers)
    check_trees("scikit-learn", model, rows, outputs, labels)
    return with_steps([_reader(columns, names)] if has_steps else [], plain)


def _reader(columns: Columns, names: tuple[str, ...] | None) -> Model:
    """Return a transformer that gives the numeric columns, less their offsets."""
    # A scaler also turns the missing values of nullable columns into NaN.
    step = StandardScaler(with_mean=bool(columns.offsets), with_std=False)
    if columns.categories:
        step = ColumnTransformer([("numbers", step, columns.n_categories == 0)])
    centre = with_names(columns.offset_row[np.newaxis], names or ())
    return step.set_output(transform="default").fit(centre)


def tie_margin(n_classes: int) -> float:
    """Return the largest lead over the next class that decides nothing but ties."""
    return max(TOLERANCE / max(n_classes - 1, 1), 8 * float(np.finfo(np.float64).eps))


def shrunk_classifier(
    trees: list[Model], classes: Array, scale: float, route: Preprocessing
) -> Model:
    """Return a stack whose last step turns the forest's mean leaf into a softmax."""
    forest = make_forest(trees, classes)
    if len(classes) == 1:
        return declare_inputs(forest, route)
    coef = scale * np.eye(len(classes))
    intercept = -tie_margin(len(classes)) * np.arange(len(classes))
    if len(classes) == 2:  # A stack passes on only the second share, p, and not 1 - p.
        coef, intercept = coef[:, 1:] - coef[:, :1], intercept + coef[:, 0]
    # Only fitting gives a stack its labels. It leaves the forest as it is.
    labels = np.repeat(classes, 3)
    stack = ensemble.StackingClassifier(
        [(SHRUNK_TREES, forest)], final_estimator=LogisticRegression(), cv="prefit"
    ).set_output(transform="default")
    stack.fit(np.zeros((len(labels), forest.n_features_in_)), labels)
    stack.final_estimator_ = make_softmax(coef, intercept)
    stack.cv = None  # A clone's forest is not fitted.
    declare_inputs(forest, route)
    return declare_inputs(stack, route)


def shrunk_regressor(trees: list[Model], link: Link, route: Preprocessing) -> Model:
    """Return a forest, inside a regressor that applies any link to its mean."""
    forest = declare_inputs(make_forest(trees, np.empty(0)), route)
    if link == "identity":
        return forest
    forward, back = {"log": (np.log, np.exp), "logit": (logit, expit)}[link]
    model = TransformedTargetRegressor(
        DummyRegressor(), func=forward, inverse_func=back
    )
    model.fit([[0]], [0.5])  # Only fitting gives it its transformer.
    model.regressor = model.regressor_ = forest
    return declare_inputs(model, route)


def _with_all_scores(trees: TreeSum) -> TreeSum:
    """Give each leaf a value for every score, which is zero for other trees' scores."""
    n_scores = len(trees.base)
    if trees.value.shape[1] == n_scores:
        return trees
    serves = np.eye(n_scores)[trees.tree_of_node % n_scores]
    return replace(trees, value=trees.value * serves)


def with_threshold(plain: Model, threshold: float, route: Preprocessing) -> Model:
    """Return a classifier that predicts the second class from a probability on."""
    model = FixedThresholdClassifier(
        plain, threshold=threshold, response_method="predict_proba"
    )
    model.estimator_ = plain
    return declare_inputs(model, route)


def with_steps(steps: Sequence[Model], model: Model) -> Model:
    """Put fitted transformers, if there are any, in front of a model."""
    named = [(f"step_{at}", step) for at, step in enumerate(steps)]
    return Pipeline([*named, ("ensemble", model)]) if steps else model


def make_selector(positions: Sequence[int], names: Sequence[str], output: str) -> Model:
    """Return a transformer that picks some named columns, as an `output` frame."""
    parts = [("columns", "passthrough", list(positions))]
    step = ColumnTransformer(parts, verbose_feature_names_out=False)
    library = importlib.import_module(output)
    frame = nw.from_dict({name: [0.0] for name in names}, backend=library)
    return step.set_output(transform=output).fit(frame.to_native())


def declare_inputs(model: Model, route: Preprocessing) -> Model:
    """Let a model check the columns that a member's parent checked."""
    if route.form != "given":
        with suppress(AttributeError):  # A pipeline derives these from its first step.
            model.n_features_in_ = route.n_features
        with suppress(AttributeError):
            if route.inner_columns is not None:
                model.feature_names_in_ = np.array(route.inner_columns, dtype=object)
    return model


def make_forest(trees: list[Model], classes: Array) -> Model:
    """Return a forest that averages the trees. A regressor has no classes."""
    extra = ExtraTreeClassifier, ExtraTreeRegressor
    kinds = (
        (ensemble.ExtraTreesClassifier, ensemble.ExtraTreesRegressor)
        if all(isinstance(tree, extra) for tree in trees)
        else (ensemble.RandomForestClassifier, ensemble.RandomForestRegressor)
    )
    model = _new(*kinds, classes, n_estimators=len(trees))
    for tree in trees:
        if hasattr(tree, "feature_names_in_"):
            del tree.feature_names_in_  # The forest passes them an array.
        if len(classes):
            tree.classes_ = np.arange(len(classes), dtype=np.float64)
    model.estimators_, model.estimator_, model.n_outputs_ = trees, model.estimator, 1
    model.n_features_in_ = trees[0].n_features_in_
    return model


def make_bagging(members: list[Member], classes: Array) -> Model:
    """Return a bagging ensemble, whose members answer in positions in `classes`."""
    kinds = ensemble.BaggingClassifier, ensemble.BaggingRegressor
    model = _new(*kinds, classes, n_estimators=len(members))
    model.estimators_ = [member.estimator for member in members]
    model.estimators_features_ = [member.features for member in members]
    model.estimator = model.estimator_ = model.estimators_[0]
    return declare_inputs(model, members[0].route)


def make_voting(voters: Params, weights: Array, classes: Array, rule: str) -> Model:
    """Return a voting ensemble.

    Its weights are always given, since they make it add up in double precision.
    """
    if len(classes):
        # ONNX conversion needs an unflattened transform, and weights in an array.
        model = ensemble.VotingClassifier([], voting=rule, flatten_transform=False)
        model.le_ = LabelEncoder()
        model.classes_ = model.le_.classes_ = classes.copy()
    else:
        model = ensemble.VotingRegressor([])
    model.weights = np.array(weights, dtype=np.float64)
    return _holding(model, voters)


def as_column(name: str, model: Model) -> Model:
    """Return a transformer that gives a model's answers, of any shape, as a column."""
    stack = _holding(ensemble.StackingRegressor([]), {name: model})
    stack.stack_method_ = ["predict"]
    return stack.set_output(transform="default")


def as_probabilities(name: str, model: Model) -> Model:
    """Return a transformer that gives a model's probabilities."""
    vote = _holding(ensemble.VotingClassifier([], voting="soft"), {name: model})
    return vote.set_output(transform="default")


def with_coefficients(model: Model, coef: Array, intercept: Array | float) -> Model:
    """Give a linear model its coefficients. A classifier answers in codes."""
    model.coef_, model.intercept_ = coef, intercept
    model.n_features_in_ = coef.shape[-1]
    if coef.ndim == 2:
        model.classes_ = np.arange(max(len(coef), 2))
    return model


def make_softmax(coef: Array, intercept: Array) -> Model:
    """Return the logistic regression that has one such row for each class."""
    if len(coef) == 2:  # For two classes it stores only their difference.
        coef, intercept = np.diff(coef, axis=0), np.diff(intercept)
    return with_coefficients(LogisticRegression(), coef, intercept)


def _new(classifier: type, regressor: type, classes: Array, **params: int) -> Model:
    if not len(classes):
        return regressor(**params)
    model = classifier(**params)
    model.classes_, model.n_classes_ = classes.copy(), len(classes)
    return model


def _holding(model: Model, named: Params) -> Model:
    model.estimators, model.estimators_ = list(named.items()), list(named.values())
    model.named_estimators_ = Bunch(**named)
    if names := next(filter(None, map(trained_columns, named.values())), None):
        model.feature_names_in_ = np.array(names, dtype=object)
    return model
