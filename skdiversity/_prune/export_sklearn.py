"""Rebuild a fitted ensemble from scikit-learn's own classes, and check the result.

A mean of coarse probabilities, such as shares of five neighbours, is often tied, and
scikit-learn would let rounding decide. The export then leans toward the earlier
classes, by no more than counts as a tie.
"""

import copy
from contextlib import suppress
from dataclasses import replace

import numpy as np
from scipy import sparse
from sklearn.dummy import DummyClassifier
from sklearn.linear_model import LinearRegression, Perceptron
from sklearn.preprocessing import FunctionTransformer, OneHotEncoder
from sklearn.tree import DecisionTreeClassifier

from .._core.models.inputs import (
    ColumnSelector,
    Inputs,
    Preprocessing,
    column_names,
    count_rows,
    spread_rows,
    take_rows,
    trained_columns,
)
from .._core.models.member import Member
from .._core.models.parts import comes_from
from .._core.models.structure import TIE_BREAKER, unwrap
from .._core.predictions.rules import (
    HARD,
    SOFT,
    LinkedMean,
    ProductVote,
    RefinedVote,
    VoteRule,
)
from .._core.predictions.tasks import encode
from .._core.utils.fingerprint import referenced_code
from .._core.utils.typing import Array, Data, Model
from .._trees.export.check import (
    agreeing_labels,
    agreeing_outputs,
    check_agreement,
    no_export,
    quietly,
    with_names,
)
from .._trees.export.scikit_learn import (
    as_column,
    as_probabilities,
    declare_inputs,
    make_bagging,
    make_forest,
    make_selector,
    make_softmax,
    make_voting,
    shrunk_classifier,
    shrunk_regressor,
    tie_margin,
    with_coefficients,
    with_steps,
    with_threshold,
)
from .._trees.forest import set_values
from .pool.ensemble import FittedEnsemble, PredictionCache

_LIBRARY = "scikit-learn"
_OR_PICKLE = "or pickle this estimator, which holds only the chosen members."
_N_ROWS = 64
_SINGLE_PRECISION = 1e-6
"""Some members compute in single precision, and a sum of theirs rounds that much."""
_EPSILON = float(np.finfo(np.float64).eps)
_ALMOST_ZERO = 1e-30
"""Stands in for zero under a logarithm, in single precision too."""
_IMPOSSIBLE = -1e4
"""A logit whose probability rounds to zero."""


def export(fitted: FittedEnsemble, X: Data = None) -> Model:
    """Return a plain model that gives the same answers, as checked on the rows `X`.

    Without rows, what follows the shared preprocessing is checked on invented ones.
    """
    _check_exportable(fitted)
    if sparse.issparse(X):  # Rebuilding narrows the indices, as plain trees need.
        X = X.tocsr()
        X = sparse.csr_matrix((X.data, X.indices, X.indptr), shape=X.shape)
    members = _with_plain_selectors(fitted.members, X)
    steps, inner = _split_off_shared_steps(
        replace(fitted, members=members).in_pool_order()
    )
    rows = _invent_rows(inner) if X is None else Inputs(X).along(Preprocessing(steps))
    if rows is None:
        raise ValueError(
            "The export cannot be checked against this model, which holds no rows once "
            "it has been saved. Pass a few with to_sklearn(X)."
        )
    vote = _plain_vote(inner, rows)
    if fitted.threshold is not None:
        vote = with_threshold(vote, fitted.threshold, Preprocessing())
    model = with_steps(copy.deepcopy(steps), vote)
    if X is None:
        _check_same_answers(vote, inner, rows)
    else:
        _check_same_answers(model, fitted, X)
    return model


def _with_plain_selectors(members: list[Member], X: Data) -> list[Member]:
    """Let a plain transformer pick the columns that each member was trained on."""
    output = "polars" if comes_from(X, "polars") else "pandas"
    plain: dict[ColumnSelector, Model] = {}
    changed = []
    for member in members:
        match (route := member.route).steps:
            case [ColumnSelector(positions) as selector, *others]:
                if selector not in plain:
                    plain[selector] = make_selector(
                        positions, route.columns or (), output
                    )
                route = replace(route, steps=(plain[selector], *others))
        changed.append(member.changed(route=route))
    return changed


def _split_off_shared_steps(
    fitted: FittedEnsemble,
) -> tuple[tuple[Model, ...], FittedEnsemble]:
    """Return the transformers that all members share, and the ensemble after them."""
    routes = [member.route for member in fitted.members]
    steps = routes[0].steps
    if not steps or len({route.steps_key for route in routes}) > 1:
        return (), fitted
    members = [
        member.changed(route=replace(member.route, steps=(), columns=None))
        for member in fitted.members
    ]
    return steps, replace(fitted, members=members)


def _check_exportable(fitted: FittedEnsemble) -> None:
    """Refuse a rule or a member that plain scikit-learn cannot hold."""
    if isinstance(fitted.rule, ProductVote):
        raise _no_export(
            "scikit-learn has no product rule", "Use voting='soft' or 'hard'"
        )
    for member in fitted.members:
        if not (member.is_tree or member.adapter.answers_as_it_is):
            kind = type(member.estimator).__name__
            problem = f"its ensembles would misread member {member.name!r} ({kind})"
            raise _no_export(problem, "Use estimators that answer as scikit-learn's do")
        steps = [s for s in member.route.steps if not isinstance(s, ColumnSelector)]
        needed = referenced_code([member.estimator, steps])
        if any(item.__module__.partition(".")[0] == "skdiversity" for item in needed):
            problem = f"member {member.name!r} itself needs skdiversity"
            raise _no_export(problem, "Put its own export in the pool instead")


def _check_same_answers(plain: Model, fitted: FittedEnsemble, X: Data) -> None:
    """Refuse an export that fails on some rows, or answers them differently."""
    with quietly():
        expected = fitted.vote(PredictionCache(X))
        try:
            answers = np.asarray(plain.predict(X))
            proba = plain.predict_proba(X) if hasattr(plain, "predict_proba") else None
        except Exception as error:
            problem = f"scikit-learn's ensembles cannot call these members ({error})"
            raise _no_export(problem, "Use scikit-learn estimators") from error
    if len(classes := fitted.members[0].classes):
        slack = _SINGLE_PRECISION
        agrees = agreeing_labels(answers, classes, expected, fitted.threshold, slack)
        if proba is not None:
            agrees &= agreeing_outputs(proba, expected, slack)
    else:
        slack = _SINGLE_PRECISION * np.ptp(expected) + 1e-12 * np.abs(expected).max()
        agrees = agreeing_outputs(answers[..., np.newaxis], expected, slack)
    check_agreement(_LIBRARY, agrees, f"Leave out any random member, {_OR_PICKLE}")


def rows_for_checking(X: Data) -> Data:
    """Return a copy of a few rows from all over X."""
    return take_rows(X, spread_rows(count_rows(X), _N_ROWS))


def _invent_rows(fitted: FittedEnsemble) -> Data:
    """Return numeric rows that the ensemble can answer, or None if it takes none."""
    width, names = max(map(_declared_input, fitted.members))
    random = np.random.default_rng(0)
    shape = _N_ROWS, width
    spread = random.normal(size=shape) * np.logspace(-1, 0.5, _N_ROWS)[:, None]
    for rows in spread, random.integers(2, size=shape):
        # Members that read texts or categories refuse numbers in ways of their own.
        with suppress(Exception), quietly():
            X = with_names(rows, names)
            fitted.vote(PredictionCache(X))
            return X
    return None


def _no_export(problem: str, fix: str) -> ValueError:
    return no_export(_LIBRARY, f"{problem}. {fix}, {_OR_PICKLE}")


def _declared_input(member: Member) -> tuple[int, list[str]]:
    """Return the width and the column names that a member says it reads."""
    route = member.route
    if route.n_features is not None and not route.steps:
        return route.n_features, list(route.inner_columns or ())
    first = (*route.steps, member.estimator)[0]
    names = list(getattr(first, "feature_names_in_", ()))
    # A CatBoost model that was loaded knows only the second of these.
    listed = getattr(first, "feature_names_", names)
    return getattr(first, "n_features_in_", 0) or len(listed), names


def _plain_vote(fitted: FittedEnsemble, rows: Data) -> Model:
    """Return the plainest ensemble of the members. The `rows` show how they answer."""
    rule, weights, classes = fitted.rule, fitted.weights, fitted.members[0].classes
    members = list(map(_copy, fitted.members))  # Leaves and labels are edited below.
    estimators, route = [member.estimator for member in members], members[0].route
    if isinstance(rule, RefinedVote):
        return shrunk_classifier(estimators, classes, rule.scale, route)
    if isinstance(rule, LinkedMean):
        return shrunk_regressor(estimators, rule.link, route)
    breaks_ties = False
    if len(classes) and all(member.is_tree for member in members):
        if rule == HARD:
            _harden_leaves(members)
        if fitted.threshold is None:
            _tilt_leaves(members)
        rule = SOFT
    elif rule == SOFT and len(classes) > 1 and fitted.threshold is None:
        breaks_ties = _rounding_decides_ties(members, rows)

    if np.ptp(weights) == 0 and not breaks_ties and _read_alike(members):
        if all(map(_fits_a_forest, members)):
            return declare_inputs(make_forest(estimators, classes), route)
        if all(_fits_bagging(member, rule, rows) for member in members):
            return make_bagging(members, classes)

    if breaks_ties:  # It is made first, while the members are as they were.
        breaker, share = _tie_breaker(members[0], rows)
    named = {member.name: _voter(member, rule, rows) for member in members}
    if breaks_ties:
        named[TIE_BREAKER], weights = breaker, np.append(weights, share * weights.sum())
    return make_voting(named, weights, classes, rule.name)


def _copy(member: Member) -> Member:
    estimator, route = copy.deepcopy((member.estimator, member.route))
    return member.changed(estimator=estimator, route=route)


def _harden_leaves(trees: list[Member]) -> None:
    """Make each leaf certain of its label, so that averaging counts votes."""
    for member in trees:
        values = member.nodes.values
        set_values(member.estimator, np.eye(values.shape[1])[values.argmax(axis=1)])


def _read_alike(members: list[Member]) -> bool:
    """Tell whether the members take the same columns, with no steps of their own."""
    routes = [member.route for member in members]
    inputs = {(route.n_features, route.inner_columns) for route in routes}
    return len(inputs) == 1 and not any(route.steps for route in routes)


def _fits_a_forest(member: Member) -> bool:
    return member.is_tree and member.features is None and member.is_aligned


def _fits_bagging(member: Member, rule: VoteRule, rows: Data) -> bool:
    if member.features is None:
        return False
    if not len(member.classes):
        said = _own_answers(member, rows)
        return said.ndim == 1 and said.dtype == np.float64
    # Bagging counts labels only for members without probabilities.
    return (
        (rule == SOFT or not member.has_outputs)
        and member.labels is not None
        and np.array_equal(member.labels, member.classes)
    )


def _voter(member: Member, rule: VoteRule, rows: Data) -> Model:
    if not len(member.classes):
        voter = _number_voter(member, rows)
    elif rule == SOFT:
        voter = _soft_voter(member, rows)
    else:
        voter = _hard_voter(member, rows)
    return with_steps(member.route.steps, voter)


def _own_answers(member: Member, rows: Data) -> Array:
    """Return what a member's own ``predict`` gives, in its own shape and type."""
    with quietly():
        X = member.select(member.read(Inputs(rows)))
        return np.asarray(member.estimator.predict(X))


def _number_voter(member: Member, rows: Data) -> Model:
    """Return the member, predicting a flat array of numbers."""
    voter = _on_all_columns(member, member.classes)
    if member.is_tree or _own_answers(member, rows).ndim == 1:
        return voter
    identity = with_coefficients(LinearRegression(), np.ones(1), 0.0)
    return with_steps([as_column(member.name, voter)], identity)


def _soft_voter(member: Member, rows: Data) -> Model:
    """Return the member, with one probability column for each class of the pool."""
    n_classes = len(member.classes)
    if not member.has_outputs:  # Its label counts as certain.
        steps = _one_hot(member.name, _hard_voter(member, rows), np.arange(n_classes))
        logits = _IMPOSSIBLE * (1 - np.eye(n_classes))
        return with_steps(steps, make_softmax(logits, np.zeros(n_classes)))
    columns = _own_codes(member)
    voter = _on_all_columns(member, columns)
    if np.array_equal(columns, np.arange(n_classes)):
        return voter
    # The softmax of their logarithms gives probabilities back, in any arrangement.
    placed = np.eye(n_classes)[:, columns]
    steps = [
        as_probabilities(member.name, voter),
        _applying(np.clip, a_min=_ALMOST_ZERO, a_max=None),
        _applying(np.log),
    ]
    lacking = np.where(placed.any(axis=1), 0.0, _IMPOSSIBLE)
    return with_steps(steps, make_softmax(placed, lacking))


def _hard_voter(member: Member, rows: Data) -> Model:
    """Return the member, predicting a flat array of positions in the pool's classes."""
    if member.features is not None or member.is_tree:
        return _on_all_columns(member, _own_codes(member))
    voter = declare_inputs(member.estimator, member.route)
    labels = member.classes if member.labels is None else member.labels
    answers = labels if member.labels is None else np.arange(len(labels))
    codes, said = encode(labels, member.classes), _own_answers(member, rows)
    if said.ndim == 1 and said.dtype.kind in "iu" and np.array_equal(answers, codes):
        return voter
    placed = np.eye(len(member.classes))[:, codes]
    count = with_coefficients(Perceptron(), placed, np.zeros(len(placed)))
    return with_steps(_one_hot(member.name, voter, answers), count)


def _one_hot(name: str, voter: Model, answers: Array) -> list[Model]:
    """Return steps that give a column for each of a voter's possible answers."""
    encoder = OneHotEncoder().set_output(transform="default").fit(answers[:, None])
    return [as_column(name, voter), encoder]


def _own_codes(member: Member) -> Array:
    """Return the pool's code for each class of a member, or of its bagging parent."""
    if member.features is None:
        return member.columns
    assert member.labels is not None
    return encode(member.labels, member.classes)


def _on_all_columns(member: Member, codes: Array) -> Model:
    """Return the member as a reader of its parent's X. Where it can, it takes codes."""
    codes = codes.astype(np.intp)
    if member.features is not None:
        return make_bagging([member], codes)
    if member.is_tree and len(codes):
        member.estimator.classes_ = codes
    return declare_inputs(member.estimator, member.route)


def _applying(function: object, **arguments: float | None) -> Model:
    step = FunctionTransformer(function, kw_args=arguments)
    return step.set_output(transform="default")


def _tilt_leaves(trees: list[Member]) -> None:
    """Shrink each class's leaf values by just more than a sum of them can round."""
    if all(_add_up_exactly(tree.nodes.values[tree.nodes.is_leaf]) for tree in trees):
        return
    step = min((len(trees) + 4) * _EPSILON, tie_margin(trees[0].width))
    for member in trees:
        set_values(member.estimator, member.nodes.values * (1 - step * member.columns))


def _rounding_decides_ties(members: list[Member], rows: Data) -> bool:
    """Tell whether ties occur, and in sums that round."""
    inputs = Inputs(rows)
    with quietly():
        answers = [member.outputs(member.read(inputs)) for member in members]
    return all(map(_are_coarse, answers)) and not all(map(_add_up_exactly, answers))


def _tie_breaker(first: Member, rows: Data) -> tuple[Model, float]:
    """Return a voter that prefers earlier classes, and its share of the weight."""
    codes = np.arange(len(first.classes))
    ranks = codes[::-1].astype(np.float64)
    share = tie_margin(len(codes)) * ranks.sum()
    # A tree without splits converts to ONNX, but reads only numbers. It is put behind
    # the preprocessing of one member; a dummy reads anything else.
    with suppress(TypeError, ValueError), quietly():
        return _constant_tree(first, rows, codes, ranks), share
    dummy = DummyClassifier().fit(codes[:, None], codes, sample_weight=ranks)
    del dummy.n_features_in_
    return dummy, share


def _constant_tree(first: Member, rows: Data, codes: Array, ranks: Array) -> Model:
    steps, names = first.route.steps, first.route.inner_columns
    if first.route.form == "given":
        inner = unwrap(first.estimator)
        steps, names = (*steps, *inner.steps), trained_columns(inner.core)
    X = Inputs(rows).along(Preprocessing(steps))
    width, given = np.shape(X)[-1], column_names(X)
    if given and all(isinstance(name, str) for name in given):
        names = tuple(map(str, given))
    labels = np.repeat(codes, 3)
    tree = DecisionTreeClassifier(random_state=0)
    tree.fit(np.zeros((len(labels), width)), labels)
    set_values(tree, ranks / ranks.sum())
    declare_inputs(
        tree, Preprocessing(form="tree", n_features=width, inner_columns=names)
    )
    tree.predict(X)  # This fails on anything but numbers.
    return with_steps(steps, tree)


def _are_coarse(proba: Array) -> bool:
    """Tell whether different rows get the same largest probability."""
    return len(np.unique(proba.max(axis=1).round(12))) < len(proba)


def _add_up_exactly(values: Array) -> bool:
    """Tell whether the values are whole multiples of a small power of one half."""
    return not np.modf(values * 256)[0].any()
