"""Warnings and errors that callers may want to catch by class."""

__all__ = ["InfeasibleError", "LeakageWarning"]


class LeakageWarning(UserWarning):
    """Members are being judged on rows that they were trained on.

    Such rows reward memorising, so selection prefers the members that overfit most.

    Examples
    --------
    >>> import warnings
    >>> from skdiversity.exceptions import LeakageWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("error", LeakageWarning)  # stop instead of warning
    """


class InfeasibleError(ValueError):
    """No subset of the pool that meets the constraint was found.

    Examples
    --------
    >>> from skdiversity import matrix_cover
    >>> from skdiversity.exceptions import InfeasibleError
    >>> try:
    ...     matrix_cover([0, 1], [[0, 0], [0, 0]])
    ... except InfeasibleError as error:
    ...     print(error)
    Every member is wrong on 1 of 2 rows...
    """
