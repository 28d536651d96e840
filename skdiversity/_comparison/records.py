"""The records of a comparison: one per data set, split, method and size."""

from collections import Counter
from collections.abc import Sequence
from itertools import product
from math import isfinite
from numbers import Real
from typing import Any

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
"""What a record may say besides its scores. Format 1 has four of these."""
_REQUIRED = ("dataset", "split", "method", "n_estimators", "error")


def score_keys(metrics: Sequence[str]) -> dict[str, str]:
    """Return the key under which a record holds each metric."""
    return {name: f"test_{name}" if at else "score" for at, name in enumerate(metrics)}


def label_of(record: Record) -> str:
    """Return a method's name, with its size if it has one."""
    size = record["n_estimators"]
    return str(record["method"]) + ("" if size is None else f" ({size})")


def observation_unit(records: list[Record]) -> str:
    """Return what ranks and tests count: data sets, or the splits of the only one."""
    return "split" if len({r["dataset"] for r in records}) == 1 else "data set"


def check_records(records: list[Record], metrics: Sequence[str]) -> None:
    """Refuse records that are incomplete, or that do not pair up."""
    if not metrics or not all(isinstance(name, str) for name in metrics):
        raise ValueError(f"scoring must be a name or a list of names, not {metrics!r}")
    if not isinstance(records, list | tuple) or not records:
        raise ValueError("there are no records")
    keys = list(score_keys(metrics).values())
    for at, record in enumerate(records):
        if problem := _problem(record, keys):
            raise ValueError(f"record {at} {problem}")
    # The tests pair scores by position, so a gap or a repeat would mislead them.
    found = Counter((label_of(r), (r["dataset"], r["split"])) for r in records)
    for label, place in product(*map(dict.fromkeys, zip(*found, strict=True))):
        if found[label, place] != 1:
            raise ValueError(
                f"{label!r} has {found[label, place]} records for {place}, not 1"
            )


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
            return f"has {name}={record[name]!r}, not a number"
    if isinstance(size := record["n_estimators"], float) and size > 1:
        return f"has n_estimators={size}, not a count or a fraction"
    return None


def is_number(value: object) -> bool:
    """Tell whether a value is a finite number."""
    return isinstance(value, Real) and isfinite(value)
