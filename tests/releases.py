"""Open the files that releases wrote into data/. They are never regenerated."""

import lzma
import pickle
from pathlib import Path

import pytest
import sklearn
from numpy.testing import assert_allclose, assert_array_equal

DATA = Path(__file__).parent / "data"


def stored_by(release):
    """Return the objects that a release stored, and the answers that it gave."""
    minor = sklearn.__version__.rpartition(".")[0]
    path = DATA / f"release-{release}" / f"sklearn-{minor}.pickle.xz"
    if not path.exists():
        pytest.skip("A pickle opens only under the scikit-learn that wrote it.")
    return pickle.loads(lzma.decompress(path.read_bytes()))


def assert_same(found, expected, name):
    """Compare labels exactly. The last bit of a number varies with the BLAS kernel."""
    if expected.dtype.kind == "f":
        assert_allclose(found, expected, atol=1e-9, err_msg=name)
    else:
        assert_array_equal(found, expected, err_msg=name)
