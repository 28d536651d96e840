"""Open the files that releases wrote into data/. They are never regenerated."""

import lzma
import pickle
from pathlib import Path

import pytest
import sklearn

DATA = Path(__file__).parent / "data"


def stored_by(release):
    """Return the objects that a release stored, and the answers that it gave."""
    minor = sklearn.__version__.rpartition(".")[0]
    path = DATA / f"release-{release}" / f"sklearn-{minor}.pickle.xz"
    if not path.exists():
        pytest.skip("A pickle opens only under the scikit-learn that wrote it.")
    return pickle.loads(lzma.decompress(path.read_bytes()))
