import contextlib

import pytest

from tests.faults.calls import Tasks, Threads
from tests.servers import Redis


@pytest.fixture(params=[Threads, Tasks], ids=["sync", "async"])
def caller(request, monkeypatch):
    # Or a loop's first calls would borrow a thread's connection.
    monkeypatch.setattr("ratelimit_app.store.async_connections._CALLS_BEFORE_CONNECTING", 0)
    with contextlib.closing(request.param()) as caller:
        yield caller


@pytest.fixture
def redis():
    """A server of the test's own, to break."""
    with Redis() as server:
        yield server
