"""Floods and outages: buffers stay bounded, totals exact, and whatever is dropped is counted."""

import pickle

import pytest
from django.core.management import CommandError
from django.db.models import Sum
from redis import ConnectionError as RedisDown

from ratelimit_app import errors
from ratelimit_app.analytics import buffer, recorder, rollups, tally
from ratelimit_app.analytics.aggregation import aggregate
from ratelimit_app.analytics.health import health
from ratelimit_app.models import Policy, ThrottleLog
from tests import internals
from tests.analytics.traffic import TWO_A_MINUTE, figures, flush, record, run, send, totals
from tests.servers import Redis

pytestmark = pytest.mark.usefixtures("no_background_jobs")


def fail_store(patch):
    patch.setattr(type(internals.engine().store), "failing", True)
    patch.setattr(internals.engine().store, "fails_for", lambda key: True)


def flood(events, start=0):
    for number in range(start, start + events):
        record(f"ip:{number}", refused=number % 2 == 0, path=f"/made-up/{number}")


def test_a_flood_of_clients_and_urls_keeps_totals_exact_in_bounded_memory(store, limit):
    limit(TWO_A_MINUTE)
    flood(4000)
    before = len(pickle.dumps(internals.recorder()._tally))
    flood(20_000, start=4000)
    assert len(pickle.dumps(internals.recorder()._tally)) < before + 1000

    found = figures()
    assert (found["requests"], found["denied"], found["lost"]) == (24_000, 12_000, 0)
    assert found["unlisted"] >= 24_000 - tally.MOST_VISITS
    assert ThrottleLog.objects.count() == tally.MOST_REFUSALS


def test_one_clients_made_up_urls_do_not_crowd_others_out_of_the_log(limit):
    limit(TWO_A_MINUTE)
    for number in range(5000):
        record("user:abuser", refused=True, path=f"/made-up/{number}")
    record("user:ann", refused=True)
    aggregate()
    logged = ThrottleLog.objects.values_list("client").annotate(Sum("count")).order_by()
    assert dict(logged) == {"user:abuser": 5000, "user:ann": 1}


def test_without_a_roll_up_redis_drops_old_details_and_keeps_totals(redis_store, limit, monkeypatch):
    monkeypatch.setattr(buffer, "MOST_BYTES", 30_000)
    monkeypatch.setattr(buffer, "_BYTES_TAKEN", 1)
    limit(TWO_A_MINUTE)
    for turn in range(20):
        flood(100, start=100 * turn)
        flush()
    keys = redis_store.client.keys("*analytics*")
    assert sum(map(redis_store.client.memory_usage, keys)) < 60_000
    assert all(redis_store.client.ttl(key) > 7 * 86_400 for key in keys)
    unlisted = health().unlisted

    found = figures()
    assert (found["requests"], found["denied"], found["lost"]) == (2000, 1000, 0)
    assert found["unlisted"] == unlisted == 2000 - 2 * ThrottleLog.objects.count() > 0
    assert ThrottleLog.objects.filter(client="ip:1998").exists()


def test_totals_that_redis_has_no_room_for_are_counted_as_lost(redis_store, limit, clock, monkeypatch):
    monkeypatch.setattr(buffer, "MOST_TOTALS", 10)
    limit(TWO_A_MINUTE)
    for _ in range(12):
        clock.advance(60)
        record("user:1")
        flush()
    assert health().lost == 7
    found = figures()
    assert (found["requests"], found["lost"], found["health"]["lost"]) == (5, 7, 7)


def test_counts_wait_in_the_process_within_bounds_while_redis_is_down(redis_store, limit, clock, monkeypatch):
    monkeypatch.setattr(recorder, "MOST_BYTES", 20_000)
    monkeypatch.setattr(recorder, "MOST_TOTALS", 60)
    limit(TWO_A_MINUTE)
    with monkeypatch.context() as outage:
        fail_store(outage)
        for turn in range(30):
            clock.advance(60)
            flood(100, start=100 * turn)
            flush()
        assert health().store == "down"
        assert len(pickle.dumps(internals.recorder()._waiting)) < 30_000

    found = figures()
    assert found["lost"] > 0
    assert found["requests"] + found["lost"] == 3000
    assert found["health"]["store"] == "recovered"


@pytest.mark.parametrize("lost_at", ["push", "add"])
def test_a_batch_whose_reply_was_lost_is_not_counted_twice(request, limit, monkeypatch, lost_at):
    if lost_at == "push":
        request.getfixturevalue("redis_store")
    owner = buffer.Buffer if lost_at == "push" else rollups
    real = getattr(owner, lost_at)

    def arrive_then_fail(*arguments):
        real(*arguments)
        raise RedisDown

    limit(TWO_A_MINUTE)
    with monkeypatch.context() as fault:
        fault.setattr(owner, lost_at, arrive_then_fail)
        for _ in range(2):
            send(3)
            with pytest.raises(RedisDown):
                recorder.send_recorded()
    assert totals() == (6, 2, 4)
    assert ThrottleLog.objects.aggregate(total=Sum("count")) == {"total": 4}


def test_a_full_redis_takes_no_more_but_can_still_be_emptied(settings, configure, limit):
    with Redis() as redis:
        settings.CACHES = redis.caches
        configure(STORE="ratelimit")
        limit(TWO_A_MINUTE)
        flood(10)
        flush()
        redis.client.config_set("maxmemory", 1)
        flood(10)
        flush()
        assert totals() == (10, 5, 5)
        redis.client.config_set("maxmemory", 0)
        assert totals() == (20, 10, 10)


def test_with_redis_gone_the_report_still_prints_and_the_roll_up_says_why_not(settings, configure, db):
    with Redis() as redis:
        settings.CACHES = redis.caches
    configure(STORE="ratelimit")
    assert figures()["health"]["store"] == "down"
    with pytest.raises(CommandError, match="Cannot reach Redis"):
        run("ratelimit_aggregate")


def test_lag_is_the_age_of_the_oldest_counts(redis_store, limit):
    limit(TWO_A_MINUTE)
    send()
    flush()
    (state,) = redis_store.client.keys("*analytics*state")
    redis_store.client.hincrby(state, "since", -600)
    send()
    flush()
    assert 600 <= health().rollup_lag < 700
    assert health().rollup_late
    aggregate()
    assert health().rollup_lag == 0


def test_another_process_learns_of_troubles(store, limit):
    limit(TWO_A_MINUTE)
    send(address="10.0.0.1", x_forwarded_for="203.0.113.7")
    errors.report("missing:sms", "There is no such policy.")
    recorder.send_recorded()
    errors.recent_errors.clear()

    assert (health().proxy_trouble, health().missing_policies) == (True, ["sms"])
    Policy.objects.create(name="sms", mode="off")
    assert health().missing_policies == []


@pytest.mark.parametrize("full", [buffer, recorder], ids=["redis", "process"])
def test_a_buffer_that_fills_up_never_turns_a_refusal_into_a_success(redis_store, limit, monkeypatch, full):
    monkeypatch.setattr(full, "MOST_TOTALS", 2)
    limit(TWO_A_MINUTE)
    with monkeypatch.context() as outage:
        if full is recorder:
            fail_store(outage)
        for _ in range(3):
            send(2)
            flush()
    assert totals() == (6, 2, 4)
