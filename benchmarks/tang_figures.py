"""Figures 1-3 of Tang, Suganthan and Yao (2006), on simulated oracle matrices."""

import numpy as np
from common import figure_arguments, print_table
from matplotlib.figure import Figure
from tang_table import MEASURES

from skdiversity import metrics
from skdiversity.datasets import make_oracle_votes

N_ROWS = 100
COLORS = "#0072B2", "#D55E00", "#009E73", "#CC79A7", "#555555"


def simulate(n_members, accuracy, count, rng):
    """Return the six measures and the minimum margin of each matrix."""
    measures = [getattr(metrics, name) for name in [*MEASURES.values(), "min_margin"]]
    draws = (
        make_oracle_votes(N_ROWS, n_members, accuracy=accuracy, random_state=rng)
        for _ in range(count)
    )
    return np.array([[measure(*votes) for measure in measures] for votes in draws]).T


def at_uniformity(size, p):
    """The measures when every row has the same number of errors: eq. A7 to A18."""
    both_fail = (1 - p) * (size - size * p - 1) / (size - 1)
    disagree = 2 * size * p * (1 - p) / (size - 1)
    return disagree, both_fail, p * (1 - p), -1 / (size - 1), size * p / (size - 1), 0


def margin_figure(n_members, accuracies, count, rng):
    figure, correlations = Figure(figsize=(10, 6), layout="constrained"), []
    axes = figure.subplots(2, 3, sharey=True).ravel()
    for accuracy, color, marker in zip(accuracies, COLORS, "os^vD", strict=False):
        *values, margins = simulate(n_members, accuracy, count, rng)
        best = at_uniformity(n_members, accuracy)
        for ax, value, ideal in zip(axes, values, best, strict=True):
            ax.plot(
                value, margins, marker, ms=2, color=color, label=f"P = {accuracy:.2f}"
            )
            ax.plot(ideal, 2 * accuracy - 1, "*", ms=11, color=color)
        correlations.append(
            [f"{np.corrcoef(value, margins)[0, 1]:+.2f}" for value in values]
        )
    for ax, name in zip(axes, MEASURES.values(), strict=True):
        ax.set_xlabel(name.replace("_", " "))
        ax.locator_params(axis="x", nbins=4)
    figure.supylabel("Minimum margin")
    figure.suptitle(f"{n_members} members. Stars: the uniformity condition")
    figure.legend(
        *axes[0].get_legend_handles_labels(), loc="outside right upper", markerscale=3
    )
    return figure, correlations


def main():
    args = figure_arguments(__doc__, quick="100 matrices instead of 10,000")
    count, rng = 100 if args.quick else 10_000, np.random.RandomState(0)
    figure, correlations = margin_figure(150, [0.7], count, rng)
    figure.savefig(args.out / "tang_figure_1.png", dpi=80)
    print("Figure 1: the correlation of each measure with the minimum margin")
    print_table(list(MEASURES), correlations)
    figure, _ = margin_figure(15, [3 / 5, 2 / 3, 3 / 4, 4 / 5, 9 / 10], count // 5, rng)
    figure.savefig(args.out / "tang_figure_2.png", dpi=80)

    accuracies = rng.uniform(0.5, 1, count)
    oracles = (
        make_oracle_votes(N_ROWS, 15, accuracy=p, random_state=rng)[1]
        for p in accuracies
    )
    squares = [((oracle < 0).sum(axis=1) ** 2).sum() for oracle in oracles]
    figure = Figure(figsize=(6, 4), layout="constrained")
    ax = figure.subplots()
    ax.plot(accuracies, squares, ".", ms=2, color=COLORS[0])
    ax.set(xlabel="Mean accuracy P", ylabel=r"$\sum_i l_i^2$")
    figure.savefig(args.out / "tang_figure_3.png", dpi=80)
    correlation = np.corrcoef(accuracies, squares)[0, 1]
    print(f"\nFigure 3: the correlation is {correlation:.4f} (the paper's: -0.9689)")


if __name__ == "__main__":
    main()
