"""Models trained afresh within a budget of nodes, for forest.py.

Each is tuned on a quarter of the training rows, and then trained on all of them. Each
function returns probabilities for the test rows, and the model's number of nodes.
"""

from itertools import islice, product

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import softmax
from sklearn.ensemble import HistGradientBoostingClassifier, RandomForestClassifier
from sklearn.model_selection import train_test_split


def log_loss(proba, y):
    return -np.log(np.maximum(proba[np.arange(len(y)), y], 1e-3)).mean()


def badness(proba, y, imbalanced):
    """Rank settings by error, then log loss; by log loss alone if a class is rare."""
    return 0 if imbalanced else np.mean(proba.argmax(axis=1) != y), log_loss(proba, y)


def tuning_split(X, y, seed):
    return train_test_split(X, y, test_size=0.25, random_state=seed, stratify=y)


def calibrated(forest, y, X_test):
    """Scale the log probabilities by one temperature, fitted out of bag."""

    def scaled(proba, factor):
        return softmax(factor * np.log(proba + 1e-3), axis=1)

    out_of_bag = forest.oob_decision_function_
    best = minimize_scalar(
        lambda f: log_loss(scaled(out_of_bag, f), y), bounds=(0.2, 8)
    )
    return scaled(forest.predict_proba(X_test), best.x)


def tuned_forest(train, grid, X, y, X_test, seed, imbalanced):
    X_fit, X_check, y_fit, y_check = tuning_split(X, y, seed)
    best = min(
        grid,
        key=lambda settings: badness(
            train(X_fit, y_fit, *settings).predict_proba(X_check), y_check, imbalanced
        ),
    )
    forest = train(X, y, *best)
    n_nodes = sum(tree.tree_.node_count for tree in forest)
    return forest.predict_proba(X_test), n_nodes, forest.max_features


def leaf_limited_forest(X, y, X_test, seed, imbalanced, budget, counts):
    """Tune the number of trees and max_features, which is also returned."""

    def train(X, y, n_trees, max_features):
        return RandomForestClassifier(
            n_trees,
            max_leaf_nodes=max(2, (budget // n_trees + 1) // 2),
            max_features=max_features,
            random_state=seed + 1000,
        ).fit(X, y)

    grid = product(counts, ["sqrt", 0.5])
    return tuned_forest(train, grid, X, y, X_test, seed, imbalanced)


def ccp_forest(X, y, X_test, seed, imbalanced, budget, counts, max_features):
    """Tune the number of trees, each time with the least ccp_alpha that fits."""

    def train(X, y, n_trees):
        forest = RandomForestClassifier(
            n_trees, max_features=max_features, random_state=seed + 1000
        ).fit(X, y)
        return forest.set_params(ccp_alpha=least_alpha(forest, budget)).fit(X, y)

    return tuned_forest(train, product(counts), X, y, X_test, seed, imbalanced)[:2]


def least_alpha(forest, budget):
    """Return the least ccp_alpha on a fine grid that prunes a forest to the budget."""
    alphas = np.append(0, np.geomspace(1e-6, 1, 1000))

    def prune(tree, node):
        """Return the best subtree's cost and its number of nodes, for every alpha."""
        risk, left, right = tree
        as_leaf = risk[node] + alphas
        if left[node] < 0:
            return as_leaf, 1
        (cost, size), (more, others) = prune(tree, left[node]), prune(tree, right[node])
        cost += more
        return np.minimum(as_leaf, cost), np.where(as_leaf < cost, 1, size + others + 1)

    n_nodes = np.zeros(len(alphas))
    for tree in (member.tree_ for member in forest):
        risk = tree.impurity * tree.weighted_n_node_samples
        arrays = risk / tree.weighted_n_node_samples[0], tree.children_left
        n_nodes += prune((*arrays, tree.children_right), 0)[1]
    return alphas[np.argmax(n_nodes <= budget)]


def boosted(X, y, X_test, seed, imbalanced, budgets):
    """Tune leaves, learning rate and rounds; yield a result for each budget."""
    trees_per_round = 1 if y.max() == 1 else y.max() + 1

    def train(X, y, n_leaves, rate, n_rounds):
        model = HistGradientBoostingClassifier(
            learning_rate=rate,
            max_iter=n_rounds,
            max_leaf_nodes=n_leaves,
            min_samples_leaf=5,
            l2_regularization=1.0,
            early_stopping=False,
            random_state=seed,
        ).fit(X, y)
        # No public attribute gives the size of the trees.
        sizes = [sum(len(tree.nodes) for tree in trees) for trees in model._predictors]
        return model, np.cumsum(sizes)

    X_fit, X_check, y_fit, y_check = tuning_split(X, y, seed)
    trials = []
    for n_leaves, rate in product([3, 8, 24], [0.15, 0.5]):
        n_rounds = max(budgets) // (trees_per_round * (2 * n_leaves - 1))
        model, sizes = train(X_fit, y_fit, n_leaves, rate, np.clip(n_rounds, 1, 300))
        for at, proba in enumerate(model.staged_predict_proba(X_check)):
            rank = badness(proba, y_check, imbalanced)
            trials.append((rank, sizes[at], (n_leaves, rate, at + 1)))
    for budget in budgets:
        *_, settings = min(trial for trial in trials if trial[1] <= budget)
        model, sizes = train(X, y, *settings)
        last = max(0, np.searchsorted(sizes, budget, side="right") - 1)
        yield next(islice(model.staged_predict_proba(X_test), last, None)), sizes[last]
