"""Build lists of members."""

from sklearn.base import clone
from sklearn.model_selection import ParameterGrid
from sklearn.pipeline import Pipeline

from .._utils.typing import Model, Params
from .member import wrap
from .structure import LISTED, check_ensemble, entries_of, is_fitted, unwrap
from .unpack import unpack


def make_pool(
    estimator: Model,
    param_grid: Params | list[Params] | None = None,
    *,
    prefix: str | None = None,
) -> list[tuple[str, Model]]:
    """Flatten an ensemble, or expand a parameter grid, into named members.

    An ensemble inside a list counts as one member. Flatten it to let its own members
    compete with other models; the results can be joined with ``+``. The parent's
    voting weights and out-of-bag rows are not carried over.

    Parameters
    ----------
    estimator : classifier
        With `param_grid`, any classifier. Without it, a fitted ensemble, or an
        unfitted voting or stacking ensemble. It may end a pipeline.
    param_grid : dict or list of dicts, default=None
        As in ``GridSearchCV``. Each setting becomes one unfitted member.
    prefix : str, default=None
        The start of every name. By default, the class's name in lower case.

    Returns
    -------
    list of (str, classifier)
        A pool.

    Examples
    --------
    >>> from sklearn.naive_bayes import GaussianNB
    >>> from sklearn.svm import SVC
    >>> from skdiversity import make_pool
    >>> make_pool(SVC(), {"C": [1, 10]}) + [("bayes", GaussianNB())]
    [('svc(C=1)', SVC(C=1)), ('svc(C=10)', SVC(C=10)), ('bayes', GaussianNB())]
    """
    inner = unwrap(estimator)
    prefix = type(inner.core).__name__.lower() if prefix is None else prefix
    if param_grid is not None:
        if inner.frozen:
            raise ValueError(
                "A frozen estimator has no parameters to vary. Pass it unwrapped."
            )
        return [
            (
                f"{prefix}({_describe(setting)})",
                clone(estimator).set_params(**clone(setting, safe=False)),
            )
            for setting in ParameterGrid(param_grid)
        ]
    if is_fitted(estimator):
        return [
            (f"{prefix}_{member.name}", wrap(member))
            for member in unpack(estimator).members
        ]
    check_ensemble(estimator)
    if not isinstance(inner.core, LISTED) or inner.searched:
        raise ValueError(
            f"{type(estimator).__name__} has no members until it is fitted. Fit it "
            "first, or pass it whole as the pool."
        )
    entries = entries_of(inner.core.estimators)
    return [
        (f"{prefix}_{name}", clone(_ending_in(estimator, model)))
        for name, model in entries
    ]


def _describe(setting: Params) -> str:
    # A double underscore in a name would read as a nested parameter.
    return ", ".join(f"{key}={value!r}" for key, value in setting.items()).replace(
        "__", "."
    )


def _ending_in(wrapper: Model, model: Model) -> Model:
    if not isinstance(wrapper, Pipeline):
        return model
    *steps, (name, last) = wrapper.steps
    return type(wrapper)([*steps, (name, _ending_in(last, model))])
