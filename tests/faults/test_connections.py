"""Many threads, tasks and event loops on one store."""

import asyncio
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from asgiref.sync import async_to_sync

from ratelimit_app.store.base import ADMITTED
from ratelimit_app.store.connections import MOST_CONNECTIONS
from tests.faults.calls import answered, call_for, daily, opened, used
from tests.faults.relay import Relay
from tests.servers import eventually


@pytest.fixture
def loops_connect_at_once(monkeypatch):
    monkeypatch.setattr("ratelimit_app.store.async_connections._CALLS_BEFORE_CONNECTING", 0)


def connections_made(redis):
    """Less the test's own, and the one that saw the server start."""
    return redis.client.info("stats")["total_connections_received"] - 2


def test_a_crowd_gets_exactly_the_limit_over_few_connections(redis, caller, caplog):
    with Relay(redis.port) as relay, opened(relay.url) as store:
        relay.delay = 0.002
        calls = caller.ask_together([call_for(store, daily(amount=500)) for _ in range(2000)], width=200)
    assert all(map(answered, calls))
    assert sum(call.reply.verdict == ADMITTED for call in calls) == 500
    assert connections_made(redis) <= MOST_CONNECTIONS + 1  # a loop sends the script through a thread
    assert caplog.messages == []


def test_each_caller_gets_its_own_reply(redis, caller):
    with opened(redis.url) as store:
        calls = caller.ask_together([call_for(store, daily(cost, cost=cost)) for cost in range(1000)], 100)
    assert list(map(used, calls)) == list(range(1000))


def test_calls_larger_than_a_sockets_buffer_arrive_whole(redis, caller):
    with opened(redis.url) as store:
        calls = caller.ask_together([call_for(store, daily("x" * 5_000_000)) for _ in range(3)])
    assert sorted(map(used, calls)) == [1, 2, 3]


def test_short_lived_event_loops_share_a_connection(redis):
    with opened(redis.url) as store:
        for number in range(1, 101):
            async_to_sync((call := call_for(store)).arun)()
            assert used(call) == number
    assert connections_made(redis) == 1


def test_more_event_loops_than_connections_are_all_served(redis):
    loops = 2 * MOST_CONNECTIONS
    everyone = threading.Barrier(loops)

    async def ask(call):
        await call.arun()
        everyone.wait(30)  # keeps the loop open until all have asked
        return used(call)

    with opened(redis.url) as store, ThreadPoolExecutor(loops) as pool:
        counts = pool.map(lambda _: asyncio.run(ask(call_for(store))), range(loops))
        assert sorted(counts) == list(range(1, loops + 1))
    assert connections_made(redis) <= MOST_CONNECTIONS


def test_a_busy_event_loop_is_not_taken_for_a_slow_redis(redis, loops_connect_at_once, caplog):
    async def ask_then_block(call):
        asyncio.get_running_loop().call_soon(time.sleep, 0.6)
        await call.arun()
        return call

    async def scenario(store):
        return [await ask_then_block(call_for(store)) for _ in ("while connecting", "connected")]

    with opened(redis.url, 0.5) as store:
        first, second = asyncio.run(scenario(store))
    assert (used(first), used(second)) == (1, 2)
    assert second.budget.left > 0.4
    assert caplog.messages == []


def test_the_reply_to_a_cancelled_task_is_nobody_elses(redis, loops_connect_at_once):
    async def scenario(store):
        await call_for(store).arun()
        redis.freeze()
        abandoned = asyncio.create_task(call_for(store, daily("gone", cost=7)).arun())
        await asyncio.sleep(0)
        abandoned.cancel()
        redis.thaw()
        await (call := call_for(store)).arun()
        return call

    with opened(redis.url) as store:
        assert used(asyncio.run(scenario(store))) == 2
        assert used(asyncio.run(scenario(store))) == 4


def test_loops_that_end_with_a_reply_still_due_use_up_no_connections(redis, loops_connect_at_once):
    async def abandon(store):
        await call_for(store).arun()
        redis.freeze()
        task = asyncio.create_task(call_for(store, daily("gone")).arun())
        await asyncio.sleep(0)
        task.cancel()

    with opened(redis.url) as store:
        for _ in range(MOST_CONNECTIONS + 1):
            asyncio.run(abandon(store))
            redis.thaw()
        (call := call_for(store)).run()
    assert used(call) == MOST_CONNECTIONS + 2


def test_threads_that_fight_for_the_processor_are_not_taken_for_a_slow_redis(redis, caplog):
    def ask_then_compute(call):
        call.run()
        until = time.thread_time() + 0.015
        while time.thread_time() < until:
            pass
        return answered(call)

    with opened(redis.url, 0.25) as store, ThreadPoolExecutor(40) as pool:
        assert all(pool.map(ask_then_compute, [call_for(store) for _ in range(80)]))
    assert "is failing" not in caplog.text


def test_closing_lets_a_call_under_way_finish_and_then_leaves_no_connection(redis, caller):
    with opened(redis.url) as store, ThreadPoolExecutor(1) as pool:
        caller.ask(call_for(store))
        redis.client.client_pause(30_000, all=False)
        under_way = pool.submit(caller.ask, call_for(store))
        eventually(lambda: redis.client.info("clients")["blocked_clients"])
        store.close()
        redis.client.client_unpause()
        assert used(under_way.result()) == 2
        eventually(lambda: redis.client.info("clients")["connected_clients"] == 1)
