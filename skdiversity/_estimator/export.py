"""Rebuild a vote from scikit-learn's own classes, by assigning fitted attributes."""

import copy
from contextlib import suppress

import numpy as np
from sklearn import ensemble
from sklearn.linear_model import Perceptron
from sklearn.pipeline import Pipeline
from sklearn.preprocessing import LabelEncoder, OneHotEncoder
from sklearn.tree import ExtraTreeClassifier
from sklearn.utils import Bunch

from .._pool.adapters import Member
from .._pool.structure import unwrap
from .._predictions.labels import encode
from .._utils.fingerprint import referenced_code
from .._utils.typing import Array, Model, Params
from .ensemble import FittedEnsemble


def export(fitted: FittedEnsemble) -> Model:
    """Return a plain model that adds up the same votes in the same order."""
    ordered = fitted.in_pool_order()
    members, weights, voting = ordered.members, ordered.weights, ordered.rule.name
    if not fitted.rule.is_linear:
        raise _no_export(
            "scikit-learn has no product rule", "Use voting='soft' or 'hard'"
        )
    for member in members:
        needed = referenced_code([member.estimator, member.route.steps])
        if any(item.__module__.partition(".")[0] == "skdiversity" for item in needed):
            problem = f"member {member.name!r} itself needs skdiversity"
            raise _no_export(problem, "Put its own export in the pool instead")
    # One copy each, since leaves and labels are edited below.
    shares_steps = len({tuple(map(id, member.route.steps)) for member in members}) == 1
    steps = copy.deepcopy(members[0].route.steps) if shares_steps else ()
    members = [
        member.changed(estimator=copy.deepcopy(member.estimator)) for member in members
    ]
    if voting == "hard" and all(member.is_tree for member in members):
        for member in members:
            _harden_leaves(member.estimator)
        voting = "soft"

    model = (
        _as_one_ensemble(members, voting)
        if shares_steps and np.ptp(weights) == 0
        else None
    )
    if model is None:
        in_codes = voting == "hard" and all(map(_can_answer_in_codes, members))
        voters = {}
        for member in members:
            voter = (
                _soft_voter(member)
                if voting == "soft"
                else _hard_voter(member, in_codes)
            )
            own_steps = () if shares_steps else copy.deepcopy(member.route.steps)
            voters[member.name] = _after(own_steps, voter)
        model = _voting(voters, voting, members[0].classes, weights)
        if voting == "hard" and not in_codes:
            model = _count_labels(model, weights)
    return _after(steps, model)


def _no_export(problem: str, fix: str) -> ValueError:
    return ValueError(
        f"There is no exact scikit-learn export: {problem}. {fix}, or pickle this "
        "estimator, which holds only the chosen members."
    )


def _after(steps: tuple[Model, ...], model: Model) -> Model:
    named = [(f"step_{at}", step) for at, step in enumerate(steps)]
    return Pipeline([*named, ("ensemble", model)]) if steps else model


def _harden_leaves(tree: Model) -> None:
    """Make each leaf certain of its label, so that averaging counts votes."""
    values = tree.tree_.value
    values[:, 0] = np.eye(values.shape[2])[values[:, 0].argmax(axis=1)]


def _declare_inputs(model: Model, member: Member) -> Model:
    """Let a model check the columns that the member's parent checked."""
    if member.route.form != "given":
        with suppress(AttributeError):  # A pipeline derives these from its first step.
            model.n_features_in_ = member.route.n_features
            if member.route.inner_columns is not None:
                model.feature_names_in_ = np.array(
                    member.route.inner_columns, dtype=object
                )
    return model


def _as_one_ensemble(members: list[Member], voting: str) -> Model:
    """Return a forest or a bagging ensemble, where one gives the same vote."""
    first = members[0]
    if len({(m.route.n_features, m.route.inner_columns) for m in members}) > 1:
        return None
    if all(m.features is not None and _codes_are_the_pools(m) for m in members):
        # Bagging counts labels only for members without probabilities.
        if voting == "soft" or not any(member.has_outputs for member in members):
            return _bagging(members, first.classes)
        return None
    if not all(m.is_tree and m.features is None and m.is_aligned for m in members):
        return None
    is_extra = all(
        isinstance(member.estimator, ExtraTreeClassifier) for member in members
    )
    kind = (
        ensemble.ExtraTreesClassifier if is_extra else ensemble.RandomForestClassifier
    )
    forest = kind(len(members))
    forest.estimators_ = [member.estimator for member in members]
    for tree in forest.estimators_:
        vars(tree).pop("feature_names_in_", None)  # The forest passes them an array.
    forest.estimator_ = forest.estimator
    forest.classes_ = first.classes
    forest.n_classes_ = len(first.classes)
    forest.n_outputs_ = 1
    return _declare_inputs(forest, first)


def _bagging(members: list[Member], classes: Array) -> Model:
    bagging = ensemble.BaggingClassifier(n_estimators=len(members))
    bagging.estimators_ = [member.estimator for member in members]
    bagging.estimators_features_ = [member.features for member in members]
    bagging.estimator = bagging.estimator_ = bagging.estimators_[0]
    bagging.classes_, bagging.n_classes_ = classes, len(classes)
    return _declare_inputs(bagging, members[0])


def _voting(
    voters: Params, voting: str, classes: Array, weights: Array | None = None
) -> Model:
    model = ensemble.VotingClassifier(
        list(voters.items()),
        voting=voting,
        weights=None if weights is None or np.ptp(weights) == 0 else weights.copy(),
        flatten_transform=False,  # ONNX conversion needs this, and array weights.
    )
    model.estimators_, model.named_estimators_ = list(voters.values()), Bunch(**voters)
    model.le_ = LabelEncoder()
    model.classes_ = model.le_.classes_ = classes
    return model


def _soft_voter(member: Member) -> Model:
    """Return the member with one probability column for each class of the pool."""
    if member.features is not None:
        assert member.labels is not None
        voter = _bagging([member], member.labels)
        columns = encode(member.labels, member.classes)
    else:
        voter, columns = _declare_inputs(member.estimator, member), member.columns
    if np.array_equal(columns, np.arange(len(member.classes))):
        return voter
    # Bagging is the one plain class that fills in the classes that a member lacks.
    inner = unwrap(voter)
    core, names = inner.core, getattr(inner.core, "feature_names_in_", None)
    is_composite = hasattr(
        core, "named_estimators_"
    ) or "feature_names_in_" not in vars(core)
    if (names is not None and is_composite) or not hasattr(core, "n_features_in_"):
        problem = (
            f"member {member.name!r} never saw some class and reads columns by name"
        )
        raise _no_export(problem, "Train it on every class, or use voting='hard'")
    core.__dict__.pop("feature_names_in_", None)
    width = core.n_features_in_
    route = type(member.route)(form="array", n_features=width, inner_columns=names)
    in_codes = _voting({member.name: core}, "soft", columns.astype(np.intp))
    padded = member.changed(estimator=in_codes, route=route, features=np.arange(width))
    return _after(tuple(inner.steps), _bagging([padded], member.classes))


def _codes_are_the_pools(member: Member) -> bool:
    return member.labels is not None and np.array_equal(member.labels, member.classes)


def _can_answer_in_codes(member: Member) -> bool:
    if member.is_tree or member.features is not None:
        return True
    if member.labels is not None:
        return _codes_are_the_pools(member)
    own = np.asarray(getattr(member.estimator, "classes_", ()))
    return own.dtype.kind in "iu" and np.array_equal(
        member.classes, np.arange(len(member.classes))
    )


def _hard_voter(member: Member, in_codes: bool) -> Model:
    """Return the member, answering in positions in the pool's classes or in labels."""
    answers = np.arange(len(member.classes)) if in_codes else member.classes
    if member.features is not None:
        assert member.labels is not None
        return _bagging([member], answers[encode(member.labels, member.classes)])
    voter = _declare_inputs(member.estimator, member)
    if member.is_tree:
        voter.classes_ = answers[member.columns]
    elif member.labels is not None and not in_codes:
        return _voting({member.name: voter}, "hard", member.labels)
    return voter


def _count_labels(voting: Model, weights: Array) -> Pipeline:
    """Add up one-hot labels, since a hard ``VotingClassifier`` counts only codes."""
    classes = voting.classes_
    ballots = OneHotEncoder().fit(np.repeat(classes[:, None], len(weights), axis=1))
    count = Perceptron()
    count.coef_ = np.kron(weights, np.eye(len(classes)))
    count.intercept_, count.classes_ = np.zeros(len(classes)), classes
    count.n_features_in_ = count.coef_.shape[1]
    return Pipeline([("members", voting), ("ballots", ballots), ("count", count)])
