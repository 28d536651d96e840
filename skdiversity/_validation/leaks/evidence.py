"""Evidence that the fitted parts of a pool were trained on the rows at hand."""

import warnings
from collections.abc import Callable, Hashable, Iterator, Sequence
from contextlib import suppress

import numpy as np
from scipy import sparse
from scipy.stats import binom
from sklearn.frozen import FrozenEstimator
from sklearn.neighbors import KNeighborsClassifier, KNeighborsRegressor
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import TargetEncoder

from ..._core.models.inputs import Dataset, Inputs, count_rows, take_rows
from ..._core.models.member import Member
from ..._core.models.out_of_bag import Bags, drawn_rows, own_bag, probes
from ..._core.models.parts import copy_rows, parts_of
from ..._core.models.training import unfitted_copy
from ..._core.models.unpack import Pool
from ..._core.predictions.matrix import PredictionMatrix
from ..._core.predictions.rules import HARD
from ..._core.predictions.tasks import NO_CLASSES
from ..._core.utils.typing import Array, Data, Model
from .boosters import booster_leaves, is_booster
from .leaf_counts import Leaves, chance_of_cover, chance_of_match, is_grid
from .parts import Part, Parts, SeenRows, held_by
from .too_good import too_good

_MOST_BAGGED_MEMBERS = 300
_MOST_BAGGED_ROWS = 2000
_UNLIKELY = 1e-4
"""For several trees together."""
_VERY_UNLIKELY = 1e-7
"""For one tree, of which a pool may have a thousand."""
_MOST_TREES = 20
_STORES = ("support_vectors_", "X_fit_", "X_train_")
"""Where support vector machines, kernel ridge and Gaussian processes keep rows."""


def training_evidence(model: Model, data: Dataset) -> str | None:
    """Describe the evidence that a model was trained on these rows, or return None.

    The model may be of any library, or a list or dict of models. Every fitted part is
    tested, at any depth, and no member is trained. The rows may be some of its
    training rows, in any order. Without labels, fewer signs apply.
    """
    classes, y, parts = NO_CLASSES, None, Parts()
    if data.has_labels:
        classes = data.task.classes_in(data.y)
        y = _signed(data.task.encode(data.y, classes, "y", "y"))
    parts.add(model, SeenRows(data.inputs, y, classes))
    return next(filter(None, _signs(parts, parts.groups, data.sample_weight)), None)


def frozen_step_evidence(pool: Pool, data: Dataset) -> str | None:
    """Do the same for the frozen steps before a pool's members, which no bag limits."""
    steps = list(pool.members[0].route.steps)
    if not any(isinstance(part, FrozenEstimator) for part in parts_of(steps)):
        return None
    return training_evidence(make_pipeline(*unfitted_copy(steps), None), data)


def evidence_in_predictions(
    bags: Bags, inputs: Inputs, votes: PredictionMatrix, sample_weight: Array | None
) -> str | None:
    """Do the same for an unpacked pool, without asking its members again."""
    parts, rows = Parts(), SeenRows(inputs, _signed(votes.y), votes.classes)
    parts.add_pool(bags.pool, rows, votes=votes)
    groups = parts.groups[1:] if len(bags.in_bag) else parts.groups
    found = next(filter(None, _signs(parts, groups, sample_weight)), None)
    return found or bags.evidence(votes)


def _signed(y: Array) -> Array:
    return y.astype(np.intp) if y.dtype.kind == "u" else y


def _signs(
    parts: Parts, groups: list[tuple[Pool, SeenRows]], sample_weight: Array | None
) -> Iterator[str | None]:
    """Run every test that applies, the surest first."""
    for trees in _trees_by_origin(parts.models):
        yield _try(tree_evidence, trees)
    for part in parts.models:
        if is_booster(part.member.estimator):
            yield _try(booster_evidence, part, sample_weight)
        elif not part.member.is_tree:
            yield _try(storage_evidence, part)
    for step, rows in parts.steps:
        yield _try(encoder_evidence, step, rows)
    for pool, rows in groups:
        yield _try(_bag_evidence, pool, rows, sample_weight)
    yield _try(too_good, parts.models)


def _try(test: Callable[..., str | None], *arguments: object) -> str | None:
    # A wrapper may give its inner models other input than it gets itself.
    with warnings.catch_warnings(action="ignore"), suppress(Exception):
        return test(*arguments)
    return None


def _trees_by_origin(parts: list[Part]) -> list[list[Part]]:
    """Group trees by their parent or, if they have none, by the size of their data."""
    groups: dict[Hashable, list[Part]] = {}
    for part in parts:
        if (tree := part.member).is_tree:
            origin = part.family or (
                round(tree.nodes.weights[0]),
                tree.route.n_features,
            )
            groups.setdefault(origin, []).append(part)
    return list(groups.values())


def _bag_evidence(pool: Pool, rows: SeenRows, weight: Array | None) -> str | None:
    """Look for the bags of an inner ensemble, or of members taken out of theirs."""
    if rows.y is None:
        return None
    for members, drawn in _bagged_together(pool, len(rows.y)):
        some = probes(len(members), _MOST_BAGGED_MEMBERS)
        bagged = Pool([members[at] for at in some], parent=pool.parent)
        bags = Bags(bagged, len(rows.y), [drawn[at] for at in some])
        votes = _first_votes(bagged, rows)
        if bags.fit_rows(rows.inputs(), weight, votes):
            return "they are the rows that its members' bags were drawn from"
        if evidence := bags.evidence(votes):
            return evidence
    return None


def _bagged_together(
    pool: Pool, n_rows: int
) -> Iterator[tuple[list[Member], list[Array]]]:
    if drawn := drawn_rows(pool):
        yield pool.members[-len(drawn) :], drawn
        return
    found: dict[Hashable, dict[Member, Array]] = {}
    for member in pool.members:
        if (bag := own_bag(member, n_rows)) is not None:
            # Bags of about the same reach come from data of the same size.
            origin = tuple(map(id, member.route.steps)), round(np.log2(bag.max() + 1))
            found.setdefault(origin, {})[member] = bag
    for bags in found.values():
        if len(bags) > 2:
            yield list(bags), list(bags.values())


def _first_votes(pool: Pool, rows: SeenRows) -> PredictionMatrix:
    """Ask members about the first rows, which line up with the start of their bags."""
    assert rows.y is not None
    y, inputs, classes = rows.y[:_MOST_BAGGED_ROWS], rows.inputs(), pool.classes
    asked = ((m, take_rows(m.read(inputs), np.arange(len(y)))) for m in pool.members)
    task = pool.task
    y = np.maximum(y, 0) if task.has_classes else y
    if pool.lacks_proba:
        codes = np.stack([member.codes(X) for member, X in asked])
        return PredictionMatrix(y, classes, HARD, stored_labels=codes)
    outputs = np.stack([member.outputs(X).T for member, X in asked])
    return PredictionMatrix(y, classes, task.averaging, stored_proba=outputs, task=task)


def tree_evidence(trees: Sequence[Part]) -> str | None:
    """Describe what scikit-learn's trees show. Of a family, a few speak for all."""
    some = set(probes(len(trees), _MOST_TREES))
    together, strata, on_grid = [], trees[0].rows.strata(), is_grid(trees[0].given())
    for at in range(len(trees)) if trees[0].family is None else sorted(some):
        tree, nodes = trees[at], trees[at].member.nodes
        counts = np.where(nodes.is_leaf, nodes.counts, 0)
        of_row = tree.member.leaves(tree.given())
        leaves = Leaves(of_row, counts, nodes.counts[0], subsample=tree.subsample)
        if _has_memorised(tree, leaves):
            return f"member {tree.name!r} has memorised them"
        if _are_refilled([leaves], strata, on_grid):
            return _fills_leaves(tree)
        if at in some:
            together.append(leaves)
    is_match = len(together) > 1 and _are_refilled(together, strata, on_grid)
    return _fills_leaves(trees[0]) if is_match else None


def booster_evidence(booster: Part, sample_weight: Array | None) -> str | None:
    """Describe what a booster's trees show, whether or not it had the row weights."""
    model, rows = booster.member.estimator, booster.rows
    X = booster.member.adapter.prepare(booster.read())
    for weight in [None] if sample_weight is None else [None, sample_weight]:
        trees = booster_leaves(model, X, rows.y, weight)
        if _are_refilled(trees, rows.strata(), is_grid(X)):
            return _fills_leaves(booster)
    return None


def _are_refilled(trees: Sequence[Leaves], strata: Array, on_grid: bool) -> bool:
    level = _UNLIKELY if len(trees) > 1 else _VERY_UNLIKELY
    if chance_of_match(trees, strata, on_grid) < level:
        return True
    are_counts = all(tree.row_weight is None for tree in trees)
    return are_counts and not on_grid and chance_of_cover(trees) < _VERY_UNLIKELY


def _fills_leaves(part: Part) -> str:
    return f"they fill the leaves of member {part.name!r} as its training rows did"


def _has_memorised(tree: Part, leaves: Leaves) -> bool:
    """Tell whether a tree knows the targets. This shows in a small part of its rows."""
    member, y, nodes = tree.member, tree.rows.y, tree.member.nodes
    if y is None:
        return False
    if member.task.has_classes:
        right = member.columns[nodes.values.argmax(axis=1)][leaves.of_row] == y
    else:
        right = np.abs(nodes.values[leaves.of_row, 0] - y) <= 1e-12 * np.abs(y)
    # A leaf of one row would be wrong without it, so fresh rows fail about as often.
    is_lone = leaves.recorded == 1
    if right.all() and np.count_nonzero(is_lone) * min(leaves.share, 1) > 20:
        return True
    hits = np.count_nonzero(right & is_lone[leaves.of_row])
    if member.task.has_classes or hits < 5:
        return False
    # Targets or rows that repeat would also have made pure leaves of several rows.
    is_pure = nodes.impurities <= 1e-9 * nodes.impurities[0]
    repeated = leaves.recorded[is_pure & ~is_lone].sum()
    chance = min(0.45, 0.02 + 2 * repeated / leaves.n_trained)
    return bool(binom.sf(hits - 1, len(y), chance) < 1e-9)


def storage_evidence(part: Part) -> str | None:
    """Say so if a model that keeps its training rows has kept these."""
    model, found = part.member.estimator, f"member {part.name!r} has stored them"
    if isinstance(model, KNeighborsClassifier | KNeighborsRegressor):
        return found if _are_stored_once(model, part.read()) else None
    stored = next((vars(model)[key] for key in _STORES if key in vars(model)), None)
    if stored is None or getattr(model, "kernel", None) == "precomputed":
        return None
    n_trained = getattr(model, "shape_fit_", stored.shape)[0]
    return found if _hold_stored_rows(part.read(), stored, n_trained) else None


def _are_stored_once(neighbours: Model, X: Data) -> bool:
    """Chance duplicates give exactly one stored copy for at most 37% of fresh rows."""
    if count_rows(X) < 30 or neighbours.n_samples_fit_ < 2:
        return False
    sample = take_rows(X, np.array(probes(count_rows(X), 200)))
    nearest, second = neighbours.kneighbors(sample, 2)[0].T
    three_errors = 1.5 / np.sqrt(len(nearest))
    return bool(np.mean(nearest < 1e-4 * second) > 0.37 + three_errors)


def _hold_stored_rows(X: Data, stored: Data, n_trained: int) -> bool:
    is_sparse = sparse.issparse(X) or sparse.issparse(stored)
    given, kept = _distinct_rows(X, is_sparse), _distinct_rows(stored, is_sparse)
    # Where rows repeat often, fresh ones would contain the stored ones too.
    if len(given) < 0.95 * count_rows(X) or len(kept) < 0.95 * count_rows(stored):
        return False
    if_all_seen = len(kept) * min(1, len(given) / n_trained)
    return len(given & kept) > max(15, 0.7 * if_all_seen)


def _distinct_rows(X: Data, is_sparse: bool) -> set[bytes]:
    if not is_sparse:
        return {row.tobytes() for row in np.asarray(X, dtype=np.float32)}
    X = sparse.csr_matrix(X, dtype=np.float32).sorted_indices()
    entries = np.c_[X.indices, X.data]
    return {row.tobytes() for row in np.split(entries, X.indptr[1:-1])}


def encoder_evidence(step: Model, rows: SeenRows) -> str | None:
    """Say so if a step holds a target encoder that these very rows would give."""
    while isinstance(step, FrozenEstimator):
        step = step.estimator
    then = _encodings(step)
    if rows.y is None or len(np.unique(then)) < 8:  # A few could agree by chance.
        return None
    now = _encodings(unfitted_copy(step).fit(copy_rows(rows.inputs().X), rows.y))
    is_same = now.shape == then.shape and np.allclose(now, then, rtol=1e-9, atol=0)
    return "its target encoder holds their targets" if is_same else None


def _encodings(step: Model) -> Array:
    if isinstance(step, TargetEncoder):
        return np.concatenate([[], *getattr(step, "encodings_", ())])
    return np.concatenate([[], *map(_encodings, held_by(step))])
