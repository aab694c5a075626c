import json
from contextlib import ExitStack

import pytest

from ratelimit_app import testing

START = 1_800_000_000
# Each tier has a limit of its own, so a response's headers tell which one the client is in.
TIER_LIMITS = {"anonymous": 10, "free": 20, "pro": 30, "gold": 40}
TIERS = [
    {"name": "free", "default": True},
    {"name": "pro", "groups": ["Customers"], "priority": 1},
    {"name": "gold", "groups": ["Partners"], "priority": 2},
]
BY_TIER = [{"rate": f"{amount}/min", "tier": tier} for tier, amount in TIER_LIMITS.items()]


def document(key=("client",), limits=BY_TIER, regions=(), **fields):
    policy = {"name": "api", "paths": ["/*"], "key": list(key), "limits": limits, **fields}
    return json.dumps({"version": 1, "tiers": TIERS, "regions": list(regions), "policies": [policy]})


def limit(response):
    return int(response.headers["X-RateLimit-Limit"])


def used(response):
    """How many requests the counter has seen, this one included."""
    return limit(response) - int(response.headers["X-RateLimit-Remaining"])


def tier(response):
    return {amount: name for name, amount in TIER_LIMITS.items()}[limit(response)]


@pytest.fixture
def enforce(db, settings):
    """Enforce one policy, `api`, on every path, and give the stopped clock."""
    settings.ROOT_URLCONF = "tests.identity.urls"
    with ExitStack() as stack:
        clock = stack.enter_context(testing.clock(at=START))

        def start(*key, **fields):
            stack.enter_context(testing.policies(document(key or ["client"], **fields)))
            return clock

        yield start


@pytest.fixture
def ann(django_user_model):
    return django_user_model.objects.create_user("ann", "ann@example.com", "secret")


@pytest.fixture
def bob(django_user_model):
    return django_user_model.objects.create_user("bob", "bob@example.com", "secret")


@pytest.fixture
def signed_in(client):
    """GET as a user, through a session."""

    def get(user, path="/plain/", **options):
        client.force_login(user)
        response = client.get(path, **options)
        client.logout()
        return response

    return get
