import contextlib

import pytest

from ratelimit_app import testing
from tests.analytics.traffic import NOON


@pytest.fixture
def clock(db):
    with testing.clock(at=NOON) as clock:
        yield clock


@pytest.fixture
def limit(clock):
    """Enforce policies, each given as a YAML mapping, for the rest of the test."""
    with contextlib.ExitStack() as stack:
        yield lambda *each: stack.enter_context(
            testing.policies(f"version: 1\npolicies: [{', '.join(each)}]")
        )
