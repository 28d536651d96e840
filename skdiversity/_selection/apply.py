"""Read the chosen members' answers from a table of new predictions."""

import numpy as np
from numpy.typing import ArrayLike

from .._predictions.labels import encode, encode_known
from .._predictions.matrix import PredictionMatrix
from .._predictions.rules import MEAN, VoteRule
from .._predictions.tasks import NO_CLASSES, REGRESSION
from .._tables.read import Columns, Table, TableLike, are_names, check_row_order
from .._tables.validation import check_labels, check_numbers, check_probabilities
from .._utils.checks import show
from .._utils.typing import Array


def read_chosen(
    predictions: TableLike,
    mask: TableLike | None,
    pool_names: list[str],
    chosen: Array,
    classes: Array | None,
) -> Table:
    """Read only the chosen members, by name if both sides have names."""
    columns = Columns(predictions, n_members=len(pool_names))
    names = [pool_names[at] for at in chosen]
    positions = _find(columns, pool_names, names)
    positions = chosen if positions is None else positions
    values = columns.read(classes, positions)
    check_row_order(columns.indexed() | {"mask": mask})
    usable = None if mask is None else columns.read_mask(mask, len(values), positions)
    return Table(values, names, usable)


def _find(columns: Columns, pool_names: list[str], names: list[str]) -> Array | None:
    """Return where the `names` are, or None if the pool's positions apply."""
    given = columns.names
    missing = [name for name in names if name not in given]
    if columns.has_headers and not missing:
        if repeated := [name for name in names if given.count(name) > 1]:
            raise ValueError(
                f"predictions repeats the names {show(repeated)}. Keep one of each."
            )
        return np.array([given.index(name) for name in names])
    if are_names(given) and are_names(pool_names):
        raise ValueError(
            f"predictions lacks the chosen members {show(missing)}. It has "
            f"{show(given)}, and needs {show(names)}."
        )
    if len(given) != len(pool_names):
        raise ValueError(
            f"predictions has {len(given)} members, but the selection was made from "
            f"{len(pool_names)}. Without names to match, pass every member in the same "
            f"order. A dict or a data frame needs only {show(names)}."
        )
    return None


def as_unlabelled_matrix(
    table: Table, rule: VoteRule, classes: ArrayLike | None
) -> PredictionMatrix:
    """Check predictions that have no targets. Unknown classes are guessed."""
    y = np.zeros(len(table.values), np.intp)
    mask = None if table.mask is None else table.mask.T
    if rule == MEAN:
        numbers = check_numbers(table).T[:, None]
        return PredictionMatrix(
            y, NO_CLASSES, rule, None, numbers, mask, task=REGRESSION
        )
    known = None if classes is None else np.asarray(classes)
    if table.holds_labels and not _are_certainties(table, rule, known):
        if not rule.reads_labels:
            raise ValueError(
                f"The selection's {rule.name} vote needs probabilities, but "
                "predictions holds labels. Pass what the members were selected on."
            )
        labels = check_labels(table, known)
        known = np.unique(labels) if known is None else known
        codes = encode_known(labels, known, "predictions", "the selection")
        return PredictionMatrix(y, known, rule, codes.T, None, mask)

    proba, is_rounded = check_probabilities(table)
    n_classes = 2 if table.values.ndim == 2 else proba.shape[1]
    known = np.arange(n_classes) if known is None else known
    if len(known) != n_classes:
        raise ValueError(
            f"predictions has probabilities of {n_classes} classes, but the selection "
            f"has the classes {show(known)}. Give each member one column per class."
        )
    return PredictionMatrix(y, known, rule, None, proba, mask, is_rounded=is_rounded)


def _are_certainties(table: Table, rule: VoteRule, classes: Array | None) -> bool:
    """Tell whether whole numbers are probabilities that happen to be all 0 or 1."""
    given = table.values if table.mask is None else table.values[table.mask]
    if given.dtype.kind not in "biuf" or (classes is not None and len(classes) != 2):
        return False
    given = given[np.isfinite(given)]
    could_be_labels = classes is None or (encode(given, classes) >= 0).all()
    if could_be_labels and rule.reads_labels:
        return False
    return bool(np.isin(given, (0, 1)).all())
