"""The records of a comparison: one per data set, split, method and size.

Methods and metrics are shown, and looked up, under the names that are made here.
"""

import re
from collections import Counter
from collections.abc import Sequence
from itertools import product
from math import isfinite, isnan, nan
from numbers import Real
from typing import Any

from .._core.utils.checks import check_option

# Users read, edit and store records as plain JSON objects, so the values are mixed.
Record = dict[str, Any]

MEASURES = (
    "n_members",
    "n_nodes",
    "disagreement",
    "double_fault",
    "ambiguity",
    "residual_correlation",
    "seconds",
)
"""What a record may say besides its scores. A field that is absent is unknown."""
_REQUIRED = ("dataset", "split", "method", "n_estimators", "error")


def score_keys(metrics: Sequence[str]) -> dict[str, str]:
    """Return the key under which a record holds each metric."""
    return {name: f"test_{name}" if at else "score" for at, name in enumerate(metrics)}


def label_of(record: Record) -> str:
    """Return a method's name, with its size if it has one."""
    size = record["n_estimators"]
    return str(record["method"]) + ("" if size is None else f" ({size})")


def checked_records(records: list[Record], metrics: Sequence[str]) -> list[Record]:
    """Return clean copies, and refuse records that are incomplete or unpaired."""
    if not metrics or not all(isinstance(name, str) for name in metrics):
        raise ValueError(f"scoring must be a name or a list of names, not {metrics!r}")
    if not isinstance(records, list | tuple) or not records:
        raise ValueError("there are no records")
    keys = list(score_keys(metrics).values())
    records = [_restored(r, metrics) if isinstance(r, dict) else r for r in records]
    for at, record in enumerate(records):
        if problem := _problem(record, keys):
            raise ValueError(f"record {at} {problem}")
    # The tests pair scores by position, so a gap or a repeat would mislead them.
    found = Counter((label_of(r), (r["dataset"], r["split"])) for r in records)
    labels = dict.fromkeys(label for label, _ in found)
    for label, place in product(labels, dict.fromkeys(place for _, place in found)):
        if found[label, place] != 1:
            raise ValueError(
                f"{label!r} has {found[label, place]} records for {place}, not 1"
            )
    return records


def _restored(record: Record, metrics: Sequence[str]) -> Record:
    """Undo what a data frame does: None turns into NaN, and counts into floats."""
    clean = {key: None if _is_missing(v) else v for key, v in record.items()}
    if len(metrics) > 1 and (first := f"test_{metrics[0]}") in clean:
        clean["score"] = clean.pop(first)  # A frame's score may be any of the metrics.
    for key in ("split", "n_estimators", "n_members", "n_nodes"):
        value = clean.get(key)
        is_fraction = (key, value) == ("n_estimators", 1.0)
        if isinstance(value, float) and value.is_integer() and not is_fraction:
            clean[key] = int(value)
    return clean


def _is_missing(value: object) -> bool:
    return isnan(value) if isinstance(value, float) else repr(value) == "<NA>"


def _problem(record: Record, keys: list[str]) -> str | None:
    if not isinstance(record, dict):
        return f"is {record!r}, not a dict"
    if missing := {*_REQUIRED, *keys} - set(record):
        return f"lacks {sorted(missing)}"
    numbers = ["split", *(name for name in MEASURES if record.get(name) is not None)]
    if record["error"] is None:
        numbers += keys
    for name in numbers:
        if not is_number(record[name]):
            value = nan if record[name] is None else record[name]
            return f"has {name}={value!r}, not a number"
    if isinstance(size := record["n_estimators"], float) and size > 1:
        return f"has n_estimators={size}, not a count or a fraction"
    return None


def is_number(value: object) -> bool:
    """Tell whether a value is a finite number."""
    return isinstance(value, Real) and isfinite(value)


def shown_labels(records: list[Record]) -> dict[str, str]:
    """Map each method's key to its name, with a size only if it has several."""
    names = _names_by_key(records)
    uses = Counter(names.values())
    return {key: name if uses[name] == 1 else key for key, name in names.items()}


def methods_called(wanted: str | Sequence[str], records: list[Record]) -> list[str]:
    """Return the keys of some methods. A name without a size stands for all sizes."""
    names = _names_by_key(records)
    known: dict[str, list[str]] = {}
    for key, name in names.items():
        known.setdefault(name, []).append(key)
    known |= {key: [key] for key in names}
    listed = [wanted] if isinstance(wanted, str) else list(wanted)
    for name in listed:
        check_option("method", name, known)
    return [key for name in listed for key in known[name]]


def _names_by_key(records: list[Record]) -> dict[str, str]:
    return {label_of(record): str(record["method"]) for record in records}


def says_loss(name: str) -> bool:
    """Tell whether a scorer's name, or its repr, is that of a negated loss."""
    return name.startswith("neg_") or "greater_is_better=False" in name


def shown_metric(name: str, is_loss: bool) -> str:
    """Return a metric's name without what only scikit-learn needs to know."""
    if made := re.fullmatch(r"make_scorer\((.*)\)", name):
        plumbing = r", (greater_is_better=False|response_method=('\w+'|[(\[].*?[)\]]))"
        return re.sub(plumbing, "", made[1])
    return name.removeprefix("neg_") if is_loss else name


def counted(count: int, noun: str) -> str:
    """Return "1 split" or "2 splits"."""
    return f"{count} {noun}" + ("" if count == 1 else "s")
