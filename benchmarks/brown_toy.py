"""The toy experiment of Brown and Kuncheva (2010): good and bad diversity by size.

Points are uniform on the unit square, and the class tells whether a point lies above
the curve 0.5 + 0.25 sin(2 pi x). A classifier is a line through a random point at a
random angle, with its sides named so that it is right on at least half of 1,000 points.
"""

import numpy as np
from common import figure_arguments, print_table
from matplotlib.figure import Figure

from skdiversity.metrics import good_bad_diversity
from skdiversity.plot import GoodBadDiversityDisplay

SIZES = np.array([1, 3, 5, 9, 13, 19, 31, 51, 71, 101, 201, 501, 1001])


def draw_points(rng):
    """Return 1,000 points with a constant third coordinate, and their classes."""
    x1, x2 = rng.random((2, 1000))
    return np.c_[x1, x2, np.ones(1000)], x2 > 0.5 + 0.25 * np.sin(2 * np.pi * x1)


def best_lines(n_drawn, rng):
    """Return the 2,000 most accurate of some random lines."""
    angle, through = rng.uniform(0, 2 * np.pi, n_drawn), rng.random((2, n_drawn))
    normal = np.array([np.cos(angle), np.sin(angle)])
    lines = np.vstack([normal, -(normal * through).sum(axis=0)])
    X, y = draw_points(rng)
    edge = ((X @ lines > 0) == y[:, None]).mean(axis=0) - 0.5
    return (lines * np.where(edge < 0, -1, 1))[:, np.argsort(-np.abs(edge))[:2000]]


def run(lines, size, rng):
    X, y = draw_points(rng)
    return good_bad_diversity(
        y, X @ lines[:, rng.choice(2000, size, replace=False)] > 0
    )


def main():
    args = figure_arguments(__doc__, quick="3 runs instead of 50")
    n_runs, rng = 3 if args.quick else 50, np.random.default_rng(0)
    figure, rows = Figure(figsize=(11, 8), layout="constrained"), []
    top, bottom = figure.subplots(2, 2, sharey="row")
    for at, (name, n_drawn) in enumerate({"Random": 2000, "Selected": 8000}.items()):
        lines = best_lines(n_drawn, rng)
        runs = np.array(
            [[run(lines, size, rng) for size in SIZES] for _ in range(n_runs)]
        )
        means = runs.mean(axis=0)
        majority, individual, good, bad = means.T
        spread = runs[..., 0].std(axis=0)
        top[at].fill_between(
            SIZES, majority - spread, majority + spread, color="#0072B2", alpha=0.15
        )
        top[at].plot(
            SIZES, majority, "o-", color="#0072B2", label="Majority vote (± s.d.)"
        )
        top[at].plot(SIZES, individual, "--", color="#D55E00", label="Average member")
        top[at].set(
            xscale="log", xlabel="Number of members", ylabel="Test error", title=name
        )
        top[at].legend()
        bottom[at].plot(
            runs[..., 3].ravel(),
            runs[..., 2].ravel(),
            ".",
            ms=2,
            color="0.75",
            zorder=0,
            label="Single runs",
        )
        GoodBadDiversityDisplay(SIZES, good, bad).plot(bottom[at])
        rows += [[name, SIZES[k], *(f"{v:.3f}" for v in means[k])] for k in (1, 6, 12)]
    figure.savefig(args.out / "brown_toy.png", dpi=75)
    print_table(
        ["Pool", "Members", "Vote's error", "Individual error", "Good", "Bad"], rows
    )


if __name__ == "__main__":
    main()
