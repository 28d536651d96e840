"""Early exit changes no more decisions than it may, and asks fewer members."""

import pickle

import numpy as np
import pandas as pd
import pytest
from helpers import WORDS, make_data, prune
from numpy.testing import assert_allclose, assert_array_equal
from scipy import sparse
from scipy.special import expit
from scipy.stats import binom
from sklearn.ensemble import RandomForestClassifier, VotingClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import FixedThresholdClassifier
from sklearn.naive_bayes import GaussianNB
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import MaxAbsScaler
from sklearn.tree import DecisionTreeClassifier

from skdiversity import DiversityPruningClassifier, Tolerance
from skdiversity._core.predictions.matrix import PredictionMatrix
from skdiversity._core.predictions.rules import SOFT
from skdiversity._prune.exit_calibration import _bar
from skdiversity._prune.selection.losses import BrierBeyondChance
from skdiversity.search import Budget

X_all, y_all, X_test, y_test = make_data(4000)
X, y, X_new, y_new = X_all[:400], y_all[:400], X_all[400:1200], y_all[400:1200]
FOREST = RandomForestClassifier(40, max_depth=6, random_state=0).fit(X, y)
ALL = {"n_estimators": 1.0, "early_exit": 0.03}


def unlike():
    trees = [DecisionTreeClassifier(max_depth=d, random_state=0) for d in (3, 5, 7)]
    return [LogisticRegression(), *trees]


UNLIKE = [model.fit(X, y) for model in unlike()]


def changed(model, rows=X_test):
    *_, full = model.staged_predict(rows)
    return np.mean(model.predict(rows) != full)


def test_the_bar_is_the_binomial_bound():
    rng = np.random.default_rng(0)
    for n_rows in 46, 300, 2000:
        scores = rng.random(n_rows)
        above = np.sum(scores > _bar(scores, np.zeros(n_rows), 0.05))
        assert (
            binom.cdf(above, n_rows, 0.05) <= 0.1 < binom.cdf(above + 1, n_rows, 0.05)
        )


@pytest.mark.parametrize("rows", ["given", "check", "out_of_fold", "oob"])
def test_the_promise_holds_in_nine_runs_of_ten(rows):
    shares = []
    for seed in range(12):
        own = np.random.default_rng(seed).choice(np.arange(400, 4000), 300, False)
        model = DiversityPruningClassifier(UNLIKE, cv="fresh", random_state=seed, **ALL)
        if rows == "check":
            model.set_params(cv="train").fit(X, y, X_check=X_all[own])
        else:
            if rows == "out_of_fold":
                model.set_params(pool=unlike()[1:], cv=3)
            if rows == "oob":
                model.set_params(pool=RandomForestClassifier(32, max_depth=5), cv="oob")
            model.fit(X_all[own], y_all[own])
        assert model.early_exit_.rows == rows
        shares.append(changed(model))
    assert np.sum(np.array(shares) > 0.03) <= 3
    assert 0.003 < np.mean(shares) < 0.03


@pytest.mark.parametrize("pool", [FOREST, UNLIKE], ids=["forest", "unlike"])
@pytest.mark.parametrize(
    "options",
    [{}, {"voting": "hard"}, {"voting": "product"}, {"weights": "least_squares"}],
)
def test_predict_follows_the_stages_row_by_row(pool, options):
    model = prune(pool, X_new, y_new, cv="fresh", **ALL, **options)
    stages, ensemble, rows = model.early_exit_.stages, model._ensemble, X_test[:60]
    answers = model.member_predictions(rows)
    answers = (
        np.eye(3)[answers] if answers.ndim == 2 else ensemble.rule.support(answers)
    )
    expected = model.predict_proba(rows).argmax(axis=1)
    for row, own in enumerate(answers):
        sums = [ensemble.weights[s.members] @ own[s.members] for s in stages]
        for count, stage in enumerate(stages[:-1], start=1):
            partial = stage.coefficients @ sums[:count]
            if np.diff(np.sort(partial))[-1] > stage.clear_lead:
                expected[row] = partial.argmax()
                break
    assert_array_equal(model.predict(rows), expected)
    assert [model.predict(row[None])[0] for row in rows] == expected.tolist()
    assert changed(model, X_new) == pytest.approx(model.early_exit_.changed)
    assert changed(model) < 0.04
    assert model.early_exit_.cost < model.early_exit_.full_cost


class Counting(GaussianNB):
    n_rows = 0

    def predict_proba(self, X):
        type(self).n_rows += len(X)
        return super().predict_proba(X)


def test_a_costly_member_is_asked_last_and_only_about_unclear_rows():
    pool = {"costly": Counting().fit(X, y), "a": UNLIKE[0], "b": UNLIKE[2]}
    model = prune(pool, X_new, y_new, search=Budget(cost=[100, 1, 2]), **ALL)
    exits, Counting.n_rows = model.early_exit_, 0
    model.predict(X_new)
    assert exits.asked[-1] == ["costly"]
    assert Counting.n_rows == round(exits.stopped[-1] * len(X_new)) < len(X_new) / 2
    spent = np.cumsum(
        [{"a": 1, "b": 2, "costly": 100}[name] for (name,) in exits.asked]
    )
    assert exits.cost == pytest.approx(exits.stopped @ spent)
    assert f"Changed: {exits.changed:.2%} of 800 fresh rows" in repr(exits)
    full = prune(pool, X_new, y_new, n_estimators=1.0).predict_proba(X_test)
    assert_allclose(model.predict_proba(X_test), full)


class Column:
    """A member whose log odds are one of the columns."""

    classes_ = np.arange(2)

    def __init__(self, column):
        self.column = column

    def predict_proba(self, X):
        return expit(X[:, [self.column]] * [-1, 1])

    def predict(self, X):
        return self.predict_proba(X).argmax(axis=1)


def prune_columns(n_rows=4000, total=None, **options):
    """Prune an exact, costly member, a cheap one that errs a little, and a poor one."""
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 2.5, 4000)
    rows = odds[:, None] + rng.normal(0, [0, 0.3, 3], (4000, 3))
    labels = 1 * (rng.random(4000) < expit(odds))
    pool = {"exact": Column(0), "cheap": Column(1), "poor": Column(2)}
    search = Budget(total, cost=[100, 1, 0.1])
    model = DiversityPruningClassifier(pool, search=search, cv="fresh", **options)
    groups = np.arange(4000) % n_rows
    return model.fit(rows, labels, groups=groups), rows, labels


def test_a_cheap_member_is_kept_if_it_spares_a_costly_one_most_rows():
    plain, rows, labels = prune_columns()
    model = prune_columns(early_exit=0.005)[0]
    assert plain.selected_names_ == ["exact"]
    assert model.early_exit_.asked == [["cheap"], ["exact"]]
    assert model.early_exit_.cost < 30
    assert (model.cost_, plain.cost_) == (101, 100)
    loss, best = (
        np.mean((m.predict_proba(rows)[:, 1] - labels) ** 2) for m in (model, plain)
    )
    assert best < loss <= 1.01 * best
    assert model.selection_path_["validation_loss"][1] == pytest.approx(2 * loss)


@pytest.mark.parametrize("options", [{"total": 100.5}, {"n_rows": 400}])
def test_no_member_is_added_past_a_cap_or_where_no_row_can_stop(options):
    model = prune_columns(early_exit=0.005, **options)[0]
    assert model.selected_names_ == ["exact"]


def test_only_a_loss_that_is_clearly_higher_counts_as_higher():
    rng = np.random.default_rng(0)
    odds = rng.normal(0, 2.5, 300)
    labels, weight = 1 * (rng.random(300) < expit(odds)), rng.uniform(1, 3, 300)
    second = expit(odds + rng.normal(0, np.linspace(0, 1.5, 40)[:, None], (40, 300)))
    proba = np.stack([1 - second, second], axis=1)
    votes = PredictionMatrix(
        labels, np.arange(2), SOFT, stored_proba=proba, sample_weight=weight
    )
    by_row, expected = 2 * (second - labels) ** 2, []
    losses = np.average(by_row, axis=1, weights=weight)
    for own, loss in zip(by_row, losses, strict=True):
        excess = loss - losses[0]
        error = (
            np.sqrt(np.sum((weight * (own - by_row[0] - excess)) ** 2)) / weight.sum()
        )
        is_clear = excess > 2 * error or excess > 0.1 * losses[0]
        expected.append(loss if is_clear else losses[0])
    subsets = list(np.arange(40)[:, None])
    assert_allclose(
        BrierBeyondChance(subsets[0])(votes, subsets, np.ones(40)), expected
    )
    assert 5 < len(set(expected)) < 35


@pytest.mark.parametrize("form", [pd.DataFrame, sparse.coo_matrix, np.ndarray.tolist])
def test_any_rows_shared_steps_and_pickles(form):
    vote = VotingClassifier(list(zip("abcd", unlike(), strict=True)), voting="soft")
    vote.set_params(weights=[1, 2, 3, 2])

    def fitted(form):
        pool = make_pipeline(MaxAbsScaler(), vote).fit(form(X), WORDS[y])
        return prune(pool, form(X_new), WORDS[y_new], cv="fresh", **ALL)

    model = pickle.loads(pickle.dumps(fitted(form)))
    assert 0 < changed(model, form(X_test)) < 0.04
    expected = fitted(np.asarray).predict(X_test)
    assert np.mean(model.predict(form(X_test)) != expected) < 0.002


def test_members_thresholds_are_kept():
    pool = [FixedThresholdClassifier(m, threshold=0.2).fit(X, y == 0) for m in unlike()]
    model = prune(pool, X_new, y_new == 0, cv="fresh", **ALL)
    full = model.predict_proba(X_test)[:, 1] >= 0.2
    assert 0 < np.mean(model.predict(X_test) != full) < 0.04


def test_a_rare_class_is_not_given_up():
    rare = X_all[:, 0] > np.quantile(X_all[:, 0], 0.98)
    trees = [DecisionTreeClassifier().fit(X, rare[:400]) for _ in "ab"]
    blind = DecisionTreeClassifier().fit(0 * X, rare[:400])
    search = Budget(cost=[1, 1e9, 1e9])
    model = prune(
        [blind, *trees], X_all[400:], rare[400:], search=search, cv="fresh", **ALL
    )
    full = model.predict_proba(X_test).argmax(axis=1) == 1
    assert full.sum() > 30
    assert model.predict(X_test)[full].mean() > 0.85


@pytest.mark.parametrize(
    ("n_rows", "arguments"),
    [
        (75, {}),
        (800, {"groups": np.arange(800) % 20}),
        (800, {"sample_weight": np.r_[1000, np.ones(799)]}),
    ],
)
def test_too_few_independent_rows_mean_no_exits(n_rows, arguments):
    model = DiversityPruningClassifier(UNLIKE, cv="fresh", **ALL)
    model.fit(X_new[:n_rows], y_new[:n_rows], **arguments)
    assert "the promise needs 76 rows" in repr(model.early_exit_)
    assert changed(model) == 0


def test_a_few_trees_have_too_few_answers_out_of_bag():
    model = prune(FOREST, X, y, n_estimators=5, early_exit=0.03)
    assert model.early_exit_.n_rows == 0
    assert changed(model) == 0


@pytest.mark.parametrize("search", ["forward", Budget()])
def test_a_tolerance_judges_the_decisions_with_early_exit(search):
    model = DiversityPruningClassifier(
        FOREST, n_estimators=Tolerance(0.04), early_exit=0.05, search=search
    ).fit(X_new, y_new, X_check=X_test, y_check=y_test)
    lost = FOREST.score(X_test, y_test) - model.score(X_test, y_test)
    assert changed(model) > 0
    assert model.tolerance_.estimate == pytest.approx(lost)


def test_nothing_changes_if_only_the_whole_pool_meets_a_tolerance():
    model = prune(FOREST, X, y, n_estimators=Tolerance(0), early_exit=0.05)
    assert_array_equal(model.predict(X_test), FOREST.predict(X_test))


@pytest.mark.parametrize(
    ("options", "labels", "message"),
    [
        ({"early_exit": 1.0}, y, "above 0 and below 1"),
        ({"max_nodes": 100}, y, "early_exit cannot be used with max_nodes"),
        ({"weights": "blend"}, y, "early_exit cannot be used with weights='blend'"),
        ({"cv": "train"}, y, "never saw.*X_check"),
        ({"criterion": "fidelity"}, None, "never saw.*X_check"),
    ],
)
def test_what_cannot_honour_it_says_so(options, labels, message):
    with pytest.raises(ValueError, match=message):
        prune(FOREST, X, labels, **ALL | options)


def test_the_full_vote_exports_once_early_exit_is_off():
    model = prune(FOREST, X, y, **ALL)
    with pytest.raises(ValueError, match=r"set_params\(early_exit=None\)"):
        model.to_sklearn()
    plain = model.set_params(early_exit=None).to_sklearn()
    assert_array_equal(plain.predict(X_test), model.predict(X_test))


def test_a_budget_serves_a_pool_of_one_class():
    pool = [DecisionTreeClassifier().fit(X, 0 * y) for _ in range(2)]
    model = prune(pool, X_new, 0 * y_new, search=Budget(cost=[2, 1]), early_exit=0.03)
    assert model.early_exit_.obstacle == "there is only one member or class"
