import pytest


@pytest.fixture(autouse=True)
def time_once(monkeypatch):
    """Repeats only steady the times, which no test compares."""
    monkeypatch.setattr("skdiversity._report.costs._MOST_REPEATS", 1)
