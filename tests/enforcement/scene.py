"""Policies and a stopped clock for one test."""

from contextlib import ExitStack

import pytest

from ratelimit_app import testing
from tests import internals

START = 1_800_000_000  # on the hour
TIERS = "tiers: [{name: free, default: true}, {name: pro, groups: [Customers]}]"


def document(*policies):
    """Each argument is the inside of one policy's YAML mapping. They are named p, q, r."""
    rows = ", ".join(f"{{name: {name}, {fields}}}" for name, fields in zip("pqr", policies, strict=False))
    return f"version: 1\n{TIERS}\npolicies: [{rows}]"


class Scene:
    def __init__(self, stack):
        self.stack = stack
        self.advance = stack.enter_context(testing.clock(at=START)).advance

    def policy(self, *policies):
        self.stack.enter_context(testing.policies(document(*policies)))

    def edit(self, *policies):
        internals.swap_policies(document(*policies))


@pytest.fixture
def scene():
    with ExitStack() as stack:
        yield Scene(stack)


def statuses(client, path, count, method="get", **options):
    return [getattr(client, method)(path, **options).status_code for _ in range(count)]


def script_calls(redis):
    return redis.client.info("commandstats").get("cmdstat_evalsha", {"calls": 0})["calls"]


@pytest.fixture(params=["both", "middleware", "throttle"])
def installed(request, settings, monkeypatch):
    """Run a test with the middleware and the throttle together, and with each alone."""
    if request.param == "throttle":
        settings.MIDDLEWARE = [name for name in settings.MIDDLEWARE if "ratelimit_app" not in name]
    if request.param == "middleware":
        monkeypatch.setattr("rest_framework.views.APIView.throttle_classes", [])
    return request.param
