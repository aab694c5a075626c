"""PostgreSQL behind PgBouncer, and behind Django's own pool."""

import pytest

from tests.deployment.sites import BLOCKED, FREE, PLANS, PRO, answer, complaints, get
from tests.servers import PgBouncer

CLIENTS = """
    load(text)
    ann = User.objects.create(username="ann")
    clients.set_tier("pro", user=ann)
    clients.block(network="203.0.113.0/24")
    clients.create_api_key("Ann's", user=ann)[1]
"""


@pytest.fixture
def key(postgres_site, redis):
    """The key of a paying user, of whom only the database knows."""
    with postgres_site.shell() as run:
        key = run(CLIENTS, text=PLANS)
    redis.client.flushall()
    return key


@pytest.fixture
def pooled(postgres_site, key):
    """A warm worker with one thread, and a pool of one connection."""
    postgres_site.database["OPTIONS"] = {"pool": {"min_size": 1, "max_size": 1}}
    with postgres_site.gunicorn("--graceful-timeout=1", workers=1) as web:
        assert answer(get(web)) == FREE
        yield web


def test_rules_keys_and_assignments_load_through_pgbouncer_in_transaction_mode(postgres_site, postgres, key):
    with PgBouncer(postgres) as bouncer:
        postgres_site.database["PORT"] = bouncer.port
        with postgres_site.gunicorn(workers=1) as web:
            responses = get(web), get(web, key=key), get(web, address="203.0.113.7")
            assert not complaints(web)
            assert [answer(response) for response in responses] == [FREE, PRO, BLOCKED]


def test_a_view_that_holds_the_only_connection_can_block_a_client_and_then_count(pooled):
    assert get(pooled, "/block-then-hit/?network=198.51.100.7", timeout=4).json() == {"limit": 1000}
    assert answer(get(pooled, address="198.51.100.7")) == BLOCKED
    assert not complaints(pooled)


def test_a_view_that_holds_the_only_connection_finds_the_tier_of_a_new_user(pooled):
    assert get(pooled, "/hit-as/ann/", timeout=4).json() == {"limit": 5000}
    assert not complaints(pooled)
