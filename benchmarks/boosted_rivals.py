"""Twenty small LightGBM models, of which the best by validation loss is the rival."""

from itertools import product

import lightgbm
import numpy as np
from boosted_data import fit_parents, load_split, monotone_signs

from skdiversity._core.models.trees import count_tree_nodes

SETTINGS = list(product([4, 8, 16, 32, 64], [0.15, 0.3, 0.5, 0.8]))


def learning_curves(split, most_nodes, seed, signs):
    """Return rows of (nodes, validation loss, test loss), one per model and round."""
    objective = {0: "l2", 2: "binary"}.get(split.n_classes, "multiclass")
    n_scores = split.n_classes if split.n_classes > 2 else 1
    train = lightgbm.Dataset(*split.train, params={"verbose": -1})
    judged = [train.create_valid(*part) for part in (split.valid, split.test)]
    curves = []
    for n_leaves, rate in SETTINGS:
        params = {"objective": objective, "num_class": n_scores, "seed": seed}
        params |= {"num_leaves": n_leaves, "learning_rate": rate}
        params |= {"num_threads": 1, "verbose": -1}
        if signs:  # The method that holds the trees back least.
            params["monotone_constraints"] = signs
            params["monotone_constraints_method"] = "advanced"
        rounds = 1 + int(1.2 * most_nodes / (n_scores * (2 * n_leaves - 1)))
        losses = {}
        booster = lightgbm.train(
            params,
            train,
            rounds,
            judged,
            ["valid", "test"],
            callbacks=[lightgbm.record_evaluation(losses), stop_when_stale(100)],
        )
        lines = booster.model_to_string(num_iteration=-1).split("\nnum_leaves=")[1:]
        sizes = [2 * int(line.partition("\n")[0]) - 1 for line in lines]
        nodes = np.cumsum(sizes)[n_scores - 1 :: n_scores]
        valid, test = (next(iter(losses[part].values())) for part in losses)
        curves += zip(nodes, valid, test, strict=False)
    return np.array(curves)


def stop_when_stale(rounds):
    """Stop by the validation rows alone. LightGBM's rule reads the test rows too."""
    best = [np.inf, 0]

    def callback(env):
        best[:] = min(best, [env.evaluation_result_list[0][2], env.iteration])
        if env.iteration > best[1] + rounds:
            raise lightgbm.EarlyStopException(env.iteration, env.evaluation_result_list)

    return callback


def best_within(curves, budget):
    """Return the test loss of the model that the validation rows choose."""
    allowed = curves[curves[:, 0] <= max(budget, curves[:, 0].min())]
    return allowed[allowed[:, 1].argmin(), 2]


def budget_of(parents, name, divisor):
    """The stack gets the budget of its LightGBM member."""
    return count_tree_nodes(parents["LightGBM" if name == "stack" else name]) // divisor


def prepare(name, seed, divisor, has_all, is_monotone):
    """Return the parents, and the rivals' curves up to a part of their nodes."""
    split = load_split(name, seed)
    signs = monotone_signs(split) if is_monotone else None
    parents = fit_parents(split, seed, has_all, signs)
    largest = max(budget_of(parents, parent, divisor) for parent in parents)
    return parents, learning_curves(split, largest, seed, signs)
