"""Hashed counters and records when SECRET_KEY is rotated."""

from io import StringIO

import pytest
from django.core.management import call_command
from django.db import OperationalError

from ratelimit_app import limiter, testing
from ratelimit_app.analytics.aggregation import aggregate
from ratelimit_app.analytics.privacy import stored_names
from ratelimit_app.identity.hash_keys import derived_key
from ratelimit_app.models import HashKey, ThrottleLog
from tests import internals
from tests.identity.conftest import START, document

OLD, NEW, NEWER = "old" * 20, "new" * 20, "newer" * 12
ADDRESS = "203.0.113.7"


@pytest.fixture
def deploy(redis_store, settings, db):
    def restart(secret, *fallbacks):
        settings.SECRET_KEY, settings.SECRET_KEY_FALLBACKS = secret, list(fallbacks)

    with testing.clock(at=START), testing.policies(document(limits=[{"rate": "9/month"}])):
        yield restart


@pytest.fixture
def live(as_in_production, deploy):
    return deploy


def left_after(deploy, *deployments, key="+15550100"):
    left = []
    for secrets in deployments:
        deploy(*secrets)
        left.append(limiter.hit("api", key).remaining)
    return left


@pytest.mark.parametrize(("key", "hash_identities"), [("+15550100", False), (ADDRESS, True)])
def test_a_quota_carries_on_through_every_step_of_two_rotations(live, configure, key, hash_identities):
    configure(HASH_IDENTITIES=hash_identities)
    steps = [OLD], [OLD, NEW], [NEW, OLD], [OLD], [NEW], [NEWER, NEW], [NEWER]
    assert left_after(live, *steps, key=key) == [8, 7, 6, 5, 4, 3, 2]


def test_a_secret_without_a_fallback_starts_afresh_until_the_fallback_is_added(live, redis_store):
    assert left_after(live, [OLD], [OLD], [NEW]) == [8, 7, 8]
    redis_store.client.delete(*redis_store.client.keys("*{config}*"))
    assert left_after(live, [NEW, OLD], [NEW]) == [6, 5]


def test_a_project_that_has_fallbacks_already_keeps_the_hashes_of_its_secret_key(live):
    live(NEW, OLD)
    assert internals.engine().identity.hash_key == derived_key(NEW)


def test_a_projects_tests_can_rotate_and_nothing_is_written(deploy):
    assert left_after(deploy, [OLD], [NEW, OLD]) == [8, 7]
    assert not HashKey.objects.exists()


def test_neither_the_table_nor_redis_gives_the_key_away(live, redis_store):
    left_after(live, [OLD], [NEW, OLD])
    redis = redis_store.client
    stored = repr([*HashKey.objects.values_list(), *map(redis.dump, redis.keys())])
    assert HashKey.objects.count() == 2
    assert not any(secret in stored for secret in (OLD, NEW, derived_key(OLD)))


def test_a_database_that_takes_no_writes_still_gives_the_key(live, monkeypatch, caplog):
    def refuse(*args, **kwargs):
        raise OperationalError("read-only")

    left_after(live, [OLD])
    monkeypatch.setattr(HashKey, "save", refuse)
    assert left_after(live, [NEW, OLD]) == [7]
    assert "read-only" in caplog.text


@pytest.mark.parametrize("fallbacks", [[OLD], []])
def test_erasing_finds_the_rows_from_before_and_after(live, configure, fallbacks):
    configure(HASH_IDENTITIES=True)
    for secrets in [OLD], [NEW, OLD]:
        live(*secrets)
        limiter.hit("api", ADDRESS, cost=99)
        internals.recorder().flush()
        aggregate()
    assert len(set(ThrottleLog.objects.values_list("client"))) == 1
    live(NEW, *fallbacks)
    call_command("ratelimit_erase", ip=ADDRESS, stdout=StringIO())
    assert not ThrottleLog.objects.exists()


def test_rows_from_before_the_first_start_are_found_by_a_fallback(live):
    live(OLD)
    before = stored_names(f"ip:{ADDRESS}")
    live(NEW, OLD)
    assert set(before) < set(stored_names(f"ip:{ADDRESS}"))
