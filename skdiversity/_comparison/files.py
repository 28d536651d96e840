"""Write JSON files that are either whole or absent."""

import json
import os
from pathlib import Path
from uuid import uuid4

import numpy as np


def write_json(path: str | os.PathLike[str], value: object) -> None:
    """Write a file whole or not at all, also while another process writes it too."""
    text = json.dumps(value, indent=1, allow_nan=False, default=np.generic.item)
    partial = Path(f"{os.fspath(path)}.{uuid4().hex}.partial")
    try:
        partial.write_text(text, encoding="utf-8")
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)
