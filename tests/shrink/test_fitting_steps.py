"""Each step of fitting against its literal definition."""

from dataclasses import replace
from itertools import product

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.optimize import LinearConstraint, minimize
from scipy.special import log_softmax

from skdiversity._core.predictions.rules import through_link
from skdiversity._shrink.fitting.bins import Bins, best_rules, sample_by_size
from skdiversity._shrink.fitting.losses import Logistic, Softmax, loss_for
from skdiversity._shrink.fitting.merge import (
    FIRST_SPLIT_COST,
    harms_alone,
    harms_together,
    merge,
)
from skdiversity._shrink.fitting.refit import newton_step, refit
from skdiversity._shrink.fitting.splits import grow, move
from skdiversity._shrink.fitting.student import (
    Group,
    Student,
    build_sum,
    design_of,
    values_of,
)
from skdiversity._shrink.monotone import MonotoneColumns

N_ROWS, N_CATEGORIES = 400, np.array([0, 0, 4, 0])
LINKS = "identity", "log", "logit", "softmax", "two classes"
FREE = MonotoneColumns(np.zeros(4))


def table(seed=0):
    """Columns of numbers with blanks, of infinities, of categories and of zeros."""
    rng = np.random.default_rng(seed)
    choices = [[0, 1, 2, 3, np.nan], [-np.inf, -1, 4, np.inf], [0, 1, 2, 3, np.nan]]
    choices.append([-1, 0, 0, 0, 0, 2])
    return np.float32([rng.choice(own, N_ROWS) for own in choices]).T


def grown(link, form=np.asarray, vector_leaves=False):
    X, rng = table(), np.random.default_rng(1)
    known = np.nan_to_num(X, nan=1.5, posinf=2, neginf=-2)
    scores = np.sin(known @ rng.normal(size=(4, 3 if link == "softmax" else 1)))
    if link == "two classes":
        link, targets = "logit", through_link("softmax", scores * [0, 1])
    else:
        targets = through_link(link, scores)
    loss = loss_for(link, targets, rng.uniform(0.5, 2, N_ROWS))
    bases = np.float32(loss.best_constant())
    groups = [Group([], base) for base in bases[:, None]]
    n_categories = N_CATEGORIES * (form is np.asarray)
    student = Student(Bins(form(X), n_categories), loss, groups, FREE, rng)
    for _ in range(3):
        grow(student, 0.05, most_trees=3)
    if vector_leaves:
        group = Group(groups[0].trees, bases)
        for leaf in group.leaves():
            leaf.value = np.zeros(3, np.float32)
        student = Student(student.bins, loss, [group], FREE, rng)
        grow(student, 0.05, most_trees=0)
    return X, student


@pytest.mark.parametrize("seed", range(8))
@pytest.mark.parametrize("form", [np.asarray, sparse.csr_array])
def test_the_best_rule_is_the_best_of_all_rules(seed, form):
    X, rng = table(seed), np.random.default_rng(seed)
    n_categories = N_CATEGORIES * (form is np.asarray)
    bins, savings = Bins(form(X), n_categories), rng.normal(size=N_ROWS)
    rows = np.array_split(rng.permutation(N_ROWS), 6)
    values = [savings[None, own] for own in rows]
    rules = best_rules(
        bins, rows, values, lambda sums: -sums[0], lambda left, *_: left[0]
    )
    for own, rule in zip(rows, rules, strict=True):
        sides = []
        for column, count in zip(X[own].T, n_categories, strict=True):
            lefts = [column <= limit for limit in [np.nan, *np.unique(column)]]
            if count:
                subsets = product([False, True], repeat=count)
                lefts = [np.isin(column, np.flatnonzero(s)) for s in subsets]
            sides += [*lefts, *(left | np.isnan(column) for left in lefts)]
        found = savings[own] @ bins.sends_left(rule, own)
        assert found == pytest.approx(max(savings[own] @ left for left in sides))


def test_bins_of_many_values_are_even_and_a_common_value_has_its_own():
    values = np.append(np.zeros(20_000), np.random.default_rng(0).normal(size=40_000))
    (edges,) = Bins(np.float32(values)[:, None], np.array([0])).edges
    counts = np.sort(np.bincount(np.searchsorted(edges, np.float32(values))))
    assert 250 <= len(counts) <= 255
    assert counts[-2] < 170
    assert counts[-1] < 20_170


def test_sampled_sums_are_unbiased():
    rng = np.random.default_rng(0)
    values = rng.standard_t(2, 3000).astype(np.float32)
    draws = np.array([sample_by_size(abs(values), 300, rng) for _ in range(400)])
    sums = draws @ values
    assert 200 < np.count_nonzero(draws) / 400 <= 300
    assert sums.mean() == pytest.approx(values.sum(), abs=3 * float(sums.std()) / 20)


CASES = [(link, np.asarray, False) for link in LINKS]
CASES += [("logit", sparse.csr_array, False), ("softmax", np.asarray, True)]


@pytest.mark.parametrize("case", CASES)
def test_every_step_leaves_the_scores_of_its_trees_and_moves_never_hurt(case):
    X, student = grown(*case)
    loss = student.loss
    for step in refit, move, lambda own: merge(own, 25), move, refit:
        before = loss.value(student.scores)
        step(student)
        trees = build_sum(student)
        expected = loss.offset + loss.unit * student.scores
        assert_allclose(trees.scores(X), expected, atol=1e-4)
        assert trees.n_nodes == student.n_nodes
        assert step is not move or loss.value(student.scores) <= before + 1e-3
    assert 20 <= student.n_nodes <= 25


def test_a_misplaced_split_moves_back():
    X, rng = table(), np.random.default_rng(0)
    loss = loss_for("identity", 1.0 * np.isin(X[:, [2]], [1, 3]), np.ones(N_ROWS))
    student = Student(Bins(X, N_CATEGORIES), loss, [Group([], np.zeros(1))], FREE, rng)
    grow(student, 1, most_trees=1)
    (tree,) = student.groups[0].trees
    tree.rule = tree.rule._replace(column=0, left_categories=None)
    move(student)
    assert_allclose(
        build_sum(student).predict(X)[:, 0], np.isin(X[:, 2], [1, 3]), 0, 0.01
    )


@pytest.mark.parametrize("case", [*CASES[:5], CASES[-1]])
def test_a_refit_reaches_the_optimum_of_the_literal_loss(case):
    _, student = grown(*case)
    loss, groups = student.loss, student.groups
    designs = [design_of(group.leaves(), N_ROWS).toarray().T for group in groups]
    width = len(groups[0].base)
    ends = np.cumsum([design.shape[1] * width for design in designs])

    # Undo the scaling of a regressor's targets.
    targets, slope = loss.targets.astype(float), 1.0
    if case[0] in ("identity", "log", "logit"):
        mean = through_link(loss.link, loss.offset)
        slope = {"identity": 1, "log": mean, "logit": mean * (1 - mean)}[loss.link]
        targets = mean + slope * loss.unit * targets

    def scores(values):
        parts = zip(designs, np.split(values, ends[:-1]), groups, strict=True)
        return np.hstack([d @ v.reshape(-1, width) + g.base for d, v, g in parts])

    def objective(values):
        own = loss.offset + loss.unit * scores(values)
        losses = {
            "identity": (own - targets) ** 2 / 2,
            "log": np.exp(own) - targets * own,
            "logit": np.logaddexp(0, own) - targets * own,
            "softmax": -targets * log_softmax(own, axis=1),
        }[loss.link] / (slope * loss.unit**2)
        return (loss.weights * losses).sum() + loss.ridge / 2 * values @ values

    def gradient(values):
        outputs = through_link(loss.link, loss.offset + loss.unit * scores(values))
        errors = loss.weights * (outputs - targets) / (slope * loss.unit)
        parts = zip(designs, np.split(errors, len(groups), axis=1), strict=True)
        return (
            np.concatenate([(d.T @ e).ravel() for d, e in parts]) + loss.ridge * values
        )

    for _ in range(25):
        refit(student, 10)
    best = scores(minimize(objective, np.zeros(ends[-1]), jac=gradient).x)
    assert_allclose(loss.predict(student.scores), loss.predict(best), atol=3e-3)


def test_harms_are_the_rise_of_the_loss_after_refitting_all_leaves():
    _, student = grown("identity")
    (group,), loss = student.groups, student.loss
    for _ in range(5):
        refit(student, 50)
    leaves, weights = group.leaves(), loss.weights.astype(float)
    design, values = design_of(leaves, N_ROWS).toarray(), values_of(leaves)[:, 0]
    hessian = design * weights.T @ design.T + loss.ridge * np.eye(len(leaves))

    def rise(merged):
        tied = np.eye(len(leaves))
        for split in merged:
            below = [leaves.index(leaf) for leaf in split.leaves()]
            tied[below] = tied[below[0]]
        free = tied[:, tied.any(axis=0)]
        best = np.linalg.solve(free.T @ hessian @ free, free.T @ hessian @ values)
        return (free @ best - values) @ hessian @ (free @ best - values)

    merged, largest = [], 0
    splits = [node for tree in group.trees for node in tree.walk() if node.children]
    for split, harm in harms_together(group.trees, weights, loss.ridge, 99).items():
        offers = {
            own: (rise([*merged, own]) - rise(merged))
            / (FIRST_SPLIT_COST if own in group.trees else 1)
            for own in splits
            if own not in merged
            and all(c in merged or c in leaves for c in own.children)
        }
        assert split is min(offers, key=offers.get)
        assert harm == pytest.approx(largest := max(largest, offers[split]), rel=1e-3)
        merged.append(split)
    assert len(merged) == len(splits) > 10

    tree = group.trees[0]
    alone = harms_alone(tree, weights, loss.ridge)
    together = harms_together([tree], weights, loss.ridge, 99)
    assert_array_equal(*(np.isin(splits, list(own)) for own in (alone, together)))
    assert_allclose([alone[split] for split in together], list(together.values()), 1e-3)


@pytest.mark.parametrize("kind", [Logistic, Softmax])
def test_a_newton_step_that_overshoots_is_shortened(kind):
    """A leaf of a rare class starts with a steep slope and hardly any curvature."""
    in_leaf = np.arange(20_000) < 200
    rare = 0.7 * in_leaf
    shares = np.column_stack([1 - rare, rare])
    loss = kind(shares if kind is Softmax else shares[:, 1:], np.ones(len(rare)))
    scores = np.tile(loss.best_constant().astype(np.float32), (len(rare), 1))

    def log_loss():
        logits = scores if kind is Softmax else np.column_stack([0 * scores, scores])
        return -(shares * log_softmax(logits, axis=1)).sum()

    before, values = log_loss(), np.zeros((1, scores.shape[1]), np.float32)
    newton_step(sparse.csr_array([in_leaf], dtype="f"), loss, values, scores, 4)
    assert log_loss() < before / 2


def test_a_constrained_refit_is_the_best_that_keeps_every_tree_monotone():
    _, student = grown("identity")
    (group,), loss = student.groups, student.loss
    student.monotone = MonotoneColumns(np.array([1, 0, 0, -1]))
    leaves = group.leaves()

    # Every row that differs in kind, and its neighbour in a constrained column.
    levels = [0, 1, 2, 3, np.nan], [-np.inf, -1, 4, np.inf], [0, 1, 2, 3, np.nan]
    grid = np.float32(list(product(*levels, [-1, 0, 2])))
    trees, steps = build_sum(student), []
    for tree, span in zip(group.trees, trees.spans, strict=True):
        names = np.zeros((trees.n_nodes, 1))
        names[span, 0] = [leaves.index(n) if n in leaves else 0 for n in tree.walk()]
        reached = replace(trees, value=names, base=np.zeros(1)).scores(grid)
        reached = np.eye(len(leaves))[reached.astype(int).reshape(5, 4, 5, 3)]
        steps += [np.diff(reached[:4], axis=0), -np.diff(reached, axis=3)]
    steps = np.unique(np.vstack([s.reshape(-1, len(leaves)) for s in steps]), axis=0)
    assert len(steps) > 5

    design, weights = design_of(leaves, N_ROWS).toarray().T, loss.weights[:, 0]

    def objective(values):
        errors = design @ values + group.base - loss.targets[:, 0]
        return weights @ errors**2 + loss.ridge * values @ values

    rising = LinearConstraint(steps[steps.any(axis=1)], lb=0)
    best = minimize(objective, np.zeros(len(leaves)), constraints=rising)
    for _ in range(10):
        refit(student, 10)
    found = values_of(leaves)[:, 0]
    assert (steps @ found).min() >= 0
    assert objective(found) == pytest.approx(best.fun, rel=0.01)
    assert_allclose(student.scores[:, 0], design @ found + group.base, atol=1e-4)
