"""One Redis that goes wrong, asked from threads and from an event loop."""

import socket
import threading
import time

import pytest

from ratelimit_app.store.base import PEEK
from tests.faults.calls import answered, cache, call_for, daily, flowing, opened, traffic, used
from tests.faults.relay import Relay
from tests.servers import Redis, eventually, free_port

TIMEOUT = 0.25
# What a loaded machine may add to a wait. Without a deadline of ours, these waits would be far longer.
SLACK = 1.0


def change_password(redis):
    redis.client.config_set("requirepass", "changed")
    redis.client.client_kill_filter(_type="normal", skipme=True)


OUTAGES = {
    "stopped": (lambda redis: redis.kill(), lambda redis: redis.start()),
    "frozen": (lambda redis: redis.freeze(), lambda redis: redis.thaw()),
    "read-only": (
        lambda redis: redis.client.replicaof("127.0.0.1", free_port()),
        lambda redis: redis.client.replicaof("no", "one"),
    ),
    "out of memory": (
        lambda redis: redis.client.config_set("maxmemory", 1),
        lambda redis: redis.client.config_set("maxmemory", 0),
    ),
    "refusing the password": (change_password, lambda redis: redis.client.config_set("requirepass", "")),
}


def connect(caller, store):
    """A store's very first call is made in a thread."""
    for _ in range(2):
        caller.ask(call_for(store, operation=PEEK))


def changes_of_state(caplog):
    return [word for text in caplog.messages for word in ("is failing", "is back.") if word in text]


@pytest.mark.parametrize("outage", OUTAGES)
def test_an_outage_under_load_is_noticed_logged_once_and_recovered_from(redis, caller, outage, caplog):
    begin, end = OUTAGES[outage]
    with opened(redis.url, TIMEOUT) as store, traffic(caller.ask, lambda _: call_for(store)) as calls:
        eventually(flowing(calls))
        begin(redis)
        eventually(lambda: store.failing)
        skipped = caller.ask(call_for(store))
        assert not answered(skipped)
        assert skipped.budget.left == TIMEOUT or outage in ("read-only", "out of memory")
        end(redis)
        eventually(flowing(calls), timeout=5)
        eventually(lambda: not store.failing, timeout=5)
    assert max(seconds for _, seconds in calls) < TIMEOUT + SLACK
    assert changes_of_state(caplog) == ["is failing", "is back."]


def test_a_slow_redis_is_an_outage_until_it_speeds_up(redis, caller):
    with Relay(redis.port) as relay, opened(relay.url, 0.1) as store:
        eventually(lambda: answered(caller.ask(call_for(store))))
        relay.delay = 0.15
        assert not answered(caller.ask(call_for(store)))
        eventually(lambda: store.failing)
        relay.delay = 0
        eventually(lambda: answered(caller.ask(call_for(store))), timeout=5)


def test_the_wait_is_taken_off_the_calls_timeout(redis, caller):
    with Relay(redis.port) as relay, opened(relay.url) as store:
        caller.ask(call_for(store))
        relay.delay = 0.2
        call = caller.ask(call_for(store))
        assert answered(call)
        assert 0.1 < store.timeout - call.budget.left < 0.2 + SLACK


def test_a_call_that_timed_out_is_not_repeated_and_its_reply_is_nobody_elses(redis, caller):
    with opened(redis.url) as store:
        connect(caller, store)
        redis.freeze()
        late = call_for(store, daily(cost=10))
        late.budget.left = 0.05
        assert not answered(caller.ask(late))
        assert late.budget.left <= 0
        redis.thaw()
        assert used(caller.ask(call_for(store, daily("b", cost=3)))) == 3
        eventually(lambda: used(caller.ask(call_for(store, operation=PEEK))) == 10)


def test_a_call_whose_reply_was_lost_is_not_repeated(redis, caller):
    with Relay(redis.port) as relay, opened(relay.url) as store:
        connect(caller, store)
        relay.cut_next_reply = True
        assert not answered(caller.ask(call_for(store)))
        assert used(caller.ask(call_for(store))) == 2


def test_a_stale_connection_and_lost_scripts_go_unnoticed(redis, caller, caplog):
    with opened(redis.url) as store:
        connect(caller, store)
        assert used(caller.ask(call_for(store))) == 1
        assert redis.client.client_kill_filter(_type="normal", skipme=True)
        assert used(caller.ask(call_for(store))) == 2
        redis.client.script_flush()
        assert used(caller.ask(call_for(store))) == 3
        redis.kill()
        redis.start()
        assert used(caller.ask(call_for(store))) == 1
    assert caplog.messages == []


def test_a_call_with_no_time_left_is_not_sent_and_is_no_failure(redis, caller, caplog):
    with opened(redis.url) as store:
        for _ in range(10):
            call = call_for(store)
            call.budget.left = 0
            assert not answered(caller.ask(call))
        assert used(caller.ask(call_for(store))) == 1
    assert caplog.messages == []


@pytest.mark.parametrize("client", ["of-another-type", "\udcff"])
def test_calls_that_fail_by_their_own_fault_do_not_switch_the_store_off(redis, caller, client, caplog):
    redis.client.rpush(daily("of-another-type").key, "x")
    with opened(redis.url) as store:
        calls = caller.ask_together([call_for(store, daily(client)) for _ in range(50)])
        assert not any(map(answered, calls))
        eventually(lambda: "is up, but a call went unanswered" in caplog.text)
        assert not store.failing
        assert answered(caller.ask(call_for(store)))


def test_a_name_look_up_that_hangs_holds_no_request(redis, caller, monkeypatch):
    resolver_is_back, resolve = threading.Event(), socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", lambda *given: resolver_is_back.wait(30) and resolve(*given))
    with opened(redis.url.replace("127.0.0.1", "localhost"), 0.05) as store:
        started = time.monotonic()
        assert not answered(caller.ask(call_for(store)))
        assert time.monotonic() - started < 0.05 + SLACK
        resolver_is_back.set()
        eventually(lambda: answered(caller.ask(call_for(store))), timeout=5)


def test_a_password_that_redis_quotes_is_not_logged(caplog):
    with (
        Redis("--rename-command", "AUTH", "") as redis,
        opened(cache(redis.url, PASSWORD="hunter2")) as store,
    ):
        call_for(store).run()
        eventually(lambda: store.failing)
    assert "unknown command" in caplog.text
    assert "hunter2" not in caplog.text
