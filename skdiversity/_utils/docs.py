"""Parameter descriptions that several public docstrings share."""

import re
from collections.abc import Callable
from textwrap import indent
from typing import TypeVar

Documented = TypeVar("Documented", bound=Callable[..., object])

_SHARED = {
    "predictions": """\
y_true : array-like of shape (n_samples,)
    True labels, of any type.
predictions : array-like
    Labels of shape (n_samples, n_members), or probabilities of shape
    (n_samples, n_members, n_classes).""",
    "weights": """\
weights : array-like of shape (n_members,), default=None
    Voting weights, on any scale. A member of weight zero is left out.""",
    "sample_weight": """\
sample_weight : array-like of shape (n_samples,), default=None
    Row weights. A weight of two counts like a repeated row.""",
    "classes": """\
classes : array-like of shape (n_classes,), default=None
    Every label, in the order of the probability columns. By default, the
    sorted labels that occur.""",
    "mask": """\
mask : array-like of bool of shape (n_samples, n_members), default=None
    True where a prediction may be used, such as out of bag. The other entries
    are never read.""",
    "voting": """\
voting : {"hard", "soft", "product"}, default="hard"
    How the members are combined. "soft" and "product" need probabilities.""",
    "kind": """\
kind : {"sum", "max"}, default="sum"
    The true class's share of the vote minus all the other classes' together
    (Tang, eq. 14), or minus the largest other. They agree for two classes.""",
    "selection": """\
criterion : str, Criterion, scorer or callable, default="brier"
    What to optimize: a name in ``skdiversity.criteria.CRITERIA``, a criterion
    object, a scikit-learn scorer or its name, or a function of
    ``(y_true, predictions)`` that is larger for better subsets.
n_estimators : int, float or "auto", default="auto"
    The number of picks, or a fraction of the pool (1.0 keeps all). "auto" repeats
    the selection on folds of the predictions and takes the smallest size within
    1% of the best held-out loss (out of bag: 2%, and at least the square root of the
    pool's size). Members without weight are never kept.
search : str or Search, default="forward"
    "forward", "backward", "floating", "cluster", "exact", or an object from
    :mod:`skdiversity.search`.
replace : bool, default=False
    Whether a member may be picked again, which raises its weight.
voting : {"auto", "hard", "soft", "product"}, default="auto"
    Majority vote, mean probability, or normalised geometric mean. "auto" is hard
    if the criterion is defined on votes, the parent ensemble votes hard or a
    member lacks probabilities, and soft otherwise.
weights : str, array-like of shape (n_members,) or object, default="auto"
    These take part in selection: "auto" (the parent ensemble's own, else
    uniform), "uniform", "accuracy", "log_odds" (zero at or below chance), or one
    number per member. These are fitted on the chosen members: "max_margin",
    "least_squares", or a :class:`~skdiversity.MaxMargin`.""",
}
_SHARED["measure"] = "\n".join(
    _SHARED[name]
    for name in ("predictions", "weights", "sample_weight", "classes", "mask")
)


def shared_docs(documented: Documented) -> Documented:
    """Expand each ``$name`` line of a docstring to the shared description."""
    if documented.__doc__:
        documented.__doc__ = re.sub(
            r"^( *)\$(\w+)$",
            lambda line: indent(_SHARED[line[2]], line[1]),
            documented.__doc__,
            flags=re.MULTILINE,
        )
    return documented
