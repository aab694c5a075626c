import contextlib

import pytest

from ratelimit_app import testing


@pytest.fixture
def enforce(store):
    """Enforce one policy, named "api", with these YAML fields, on each store."""
    with contextlib.ExitStack() as stack:

        def start(fields, tiers="[]"):
            text = f"version: 1\ntiers: {tiers}\npolicies: [{{name: api, {fields}}}]"
            stack.enter_context(testing.policies(text))

        yield start


@pytest.fixture
def clock():
    with testing.clock(at=1_800_000_000) as clock:
        yield clock
