"""Evidence that a fitted pool was trained on the rows at hand.

Each test looks for something that fresh rows would almost never show, so that honest
use stays silent. High accuracy alone is no evidence.
"""

import numpy as np
from scipy import sparse
from scipy.stats import poisson
from sklearn import ensemble
from sklearn.neighbors import KNeighborsClassifier
from sklearn.svm import SVC, NuSVC

from .._predictions.matrix import PredictionMatrix
from .._utils.typing import Array, Data, Model
from .adapters import Member, TreeMember, is_plain_tree
from .inputs import Inputs, Route, take_rows
from .out_of_bag import leaf_counts, leaves_of, probes
from .structure import GROWN, unwrap
from .unpack import Pool, unpack

_UNLIKELY = np.log(1e-9)
_MOST_MEMBERS = 50


def training_evidence(
    pool: Pool, inputs: Inputs, votes: PredictionMatrix
) -> str | None:
    """Describe the evidence that the pool saw these rows, if there is any."""
    if pool.parent is not None and isinstance(pool.parent.core, GROWN):
        if pool.members[0].is_tree:
            return _tree_evidence(pool, inputs, votes)
        positions = probes(len(pool.members))
    else:
        positions = list(range(min(len(pool.members), _MOST_MEMBERS)))
    for at in positions:
        if _saw_rows(pool.members[at], inputs, votes.accuracies[at], votes.n_rows):
            return f"member {pool.members[at].name!r} has memorised them"
    return None


def _tree_evidence(pool: Pool, inputs: Inputs, votes: PredictionMatrix) -> str | None:
    members = pool.members
    if _cover_all_leaves(members, inputs):
        return "they fill every leaf of its trees"
    trees = [members[at].estimator for at in probes(len(members))]
    lone_share = np.mean([_lone_share(tree) for tree in trees])
    if (
        len(members) >= 10
        and votes.accuracies.min() == 1
        and lone_share * votes.n_rows > 4
    ):
        return "every tree is right on every one of them"
    return None


def _saw_rows(member: Member, inputs: Inputs, accuracy: float, n_rows: int) -> bool:
    inner = unwrap(member.estimator)
    core = inner.core
    readable = (
        *GROWN,
        ensemble.GradientBoostingClassifier,
        KNeighborsClassifier,
        SVC,
        NuSVC,
    )
    if not (is_plain_tree(core) or isinstance(core, readable)):
        return False
    if is_plain_tree(core) and accuracy == 1 and _lone_share(core) * n_rows > 20:
        return True
    X = member.select(member.read(inputs))
    for step in inner.steps:
        X = step.transform(X)
    if isinstance(core, KNeighborsClassifier):
        return _are_stored_once(core, X, n_rows)
    if isinstance(core, SVC | NuSVC):
        return _hold_support_vectors(core, X)
    if isinstance(core, GROWN):
        members = unpack(core).members
        return members[0].is_tree and _cover_all_leaves(members, Inputs(X))
    trees = [core] if is_plain_tree(core) else core.estimators_[:, 0]
    route = Route(form="tree", n_features=core.n_features_in_)
    return _cover_all_leaves(
        [TreeMember(tree, member.name, route) for tree in trees], Inputs(X)
    )


def _cover_all_leaves(members: list[Member], inputs: Inputs) -> bool:
    """Tell whether the rows refill every leaf, as training rows do in any order."""
    log_chances: dict[bytes, float] = {}
    missed = 0
    for at in dict.fromkeys([len(members) - 1, *probes(len(members), 32)]):
        leaves = leaves_of(members[at], members[at].read(inputs))
        now, then = leaf_counts(members[at].estimator, leaves)
        if (now >= then).all():
            log_chances[then.tobytes()] = _log_chance_of_cover(then, len(leaves))
        elif (missed := missed + 1) == 2:
            break
    # A warm start may have grown only some of the trees on these rows.
    chances = list(log_chances.values())
    return (min(chances, default=0.0) if missed else sum(chances)) < _UNLIKELY


def _log_chance_of_cover(sizes: Array, n_rows: int) -> float:
    """Return the chance that fresh rows fill each leaf at least as training did."""
    if n_rows == sizes.sum():  # Then the counts must match exactly.
        return float(
            poisson.logpmf(sizes, sizes).sum() - poisson.logpmf(n_rows, n_rows)
        )
    return float(poisson.logsf(sizes - 1, sizes * (n_rows / sizes.sum())).sum())


def _lone_share(tree: Model) -> float:
    """Estimate the least error on fresh rows: leaves of one row fail without it."""
    _, sizes = leaf_counts(tree, np.empty(0, np.intp))
    return float(np.count_nonzero(sizes == 1) / sizes.sum())


def _are_stored_once(neighbours: Model, X: Data, n_rows: int) -> bool:
    """Chance duplicates give exactly one stored copy for at most 37% of fresh rows."""
    if n_rows < 30 or neighbours.n_samples_fit_ < 2:
        return False
    sample = take_rows(X, np.unique(np.linspace(0, n_rows - 1, 200).astype(int)))
    nearest, second = neighbours.kneighbors(sample, 2)[0].T
    return bool(np.mean(nearest < 1e-4 * second) > 0.8)


def _hold_support_vectors(svm: Model, X: Data) -> bool:
    if (
        sparse.issparse(X)
        or sparse.issparse(svm.support_vectors_)
        or svm.kernel == "precomputed"
    ):
        return False
    given, stored = _distinct_rows(X), _distinct_rows(svm.support_vectors_)
    # Where rows repeat often, fresh ones would contain the stored ones too.
    if len(given) < 0.95 * len(X) or len(stored) < 0.95 * len(svm.support_vectors_):
        return False
    if_all_seen = len(stored) * min(1, len(given) / svm.shape_fit_[0])
    return len(given & stored) > max(15, 0.7 * if_all_seen)


def _distinct_rows(X: Array) -> set[bytes]:
    return {row.tobytes() for row in np.asarray(X, dtype=np.float32)}
