"""Users' names are drawn as they are written."""

import io

import numpy as np
import pytest
from matplotlib import rc_context
from matplotlib.figure import Figure

from skdiversity import plot

NOT_MATH = "cost_$5_vs_$10"


def drawn(display):
    """Return the figure as SVG, in which plain text stands in one piece."""
    file = io.StringIO()
    with rc_context({"svg.fonttype": "none"}):
        display.figure_.savefig(file, format="svg")
    return file.getvalue()


def pairwise(name, **options):
    table = {name: [0, 1, 1, 1], "plain": [0, 0, 1, 0]}
    return plot.PairwiseDiversityDisplay.from_predictions(
        [0, 1, 1, 0], table, ax=Figure().subplots(), **options
    )


def test_a_members_name_is_math_only_on_request():
    assert drawn(pairwise(NOT_MATH)).count(f">{NOT_MATH}</text>") == 2
    assert r">$\alpha$</text>" in drawn(pairwise(r"$\alpha$"))
    assert "\N{GREEK SMALL LETTER ALPHA}" in drawn(pairwise(r"$\alpha$", math=True))


@pytest.mark.parametrize(
    "display",
    [
        plot.MarginDistributionDisplay({NOT_MATH: (np.zeros(2), np.ones(2))}),
        plot.SelectionPathDisplay(np.arange(1, 3), np.ones(2), 1, error_name=NOT_MATH),
        plot.ScoreSizeDisplay(*np.ones((4, 1), int), (1, 1), NOT_MATH),
    ],
)
def test_labels_and_legends_stay_text(display):
    assert f">{NOT_MATH}" in drawn(display.plot(Figure().subplots()))
