import os

import pytest
from sklearn.utils import check_random_state
from threadpoolctl import threadpool_limits

os.environ["MPLBACKEND"] = "Agg"
# The tests' arrays are small, so threads only compete with pytest's other processes.
for variable in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"):
    os.environ.setdefault(variable, "1")
threadpool_limits(1)  # Reading the warning filters has already loaded some libraries.


def pytest_addoption(parser):
    parser.addoption(
        "--seed", type=int, default=0, help="seeds the unseeded estimators"
    )


@pytest.fixture(autouse=True)
def seeded(request):
    """Make ``random_state=None`` repeatable, whichever tests ran before."""
    check_random_state(None).seed(request.config.getoption("--seed"))


def pytest_collection_modifyitems(items):
    """Fail the code that users copy on any deprecation, whichever library raises it."""
    for item in items:
        if isinstance(item, pytest.DoctestItem) or item.path.name == "test_docs.py":
            item.add_marker(pytest.mark.filterwarnings("error::DeprecationWarning"))
