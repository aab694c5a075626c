"""A Redis Cluster of three nodes."""

import contextlib
import itertools
import random

import pytest
from redis import RedisError

from ratelimit_app import limiter, testing
from ratelimit_app.core.budget import Budget
from ratelimit_app.core.counting import SLOTS, CounterRequest
from ratelimit_app.policies.counters import build_effective
from ratelimit_app.policies.files import parse_document
from ratelimit_app.store.base import ADMITTED, HIT, HOLD, MUST_WAIT, PEEK, REFUSED, Call
from ratelimit_app.store.memory import MemoryStore
from tests.faults.calls import (
    NOON,
    PATIENT,
    Tasks,
    Threads,
    answered,
    call_for,
    daily,
    flowing,
    opened,
    traffic,
    used,
)
from tests.faults.replicated import Cluster, is_up
from tests.servers import eventually, free_port

POLICIES = """
version: 1
policies:
  - {name: log, limits: [{rate: 4/s}], ban: {after: 3, within: 2s, duration: 1s}}
  - {name: two, limits: [{rate: 9/3s, algorithm: fixed_window}, {rate: 6/2s, algorithm: sliding_window}]}
  - {name: bucket, limits: [{rate: 5/s, burst: 2, max_wait: 300ms}]}
  - {name: queue, limits: [{rate: 5/s, burst: 2, algorithm: leaky_bucket}]}
  - {name: slots, limits: [{concurrent: 25, max_wait: 1s}]}
  - {name: trial, mode: shadow, limits: [{rate: 1/s}]}
"""


@pytest.fixture(scope="module")
def shared_cluster():
    with Cluster() as cluster:
        yield cluster


@pytest.fixture
def cluster(shared_cluster):
    for node in shared_cluster.nodes:
        eventually(lambda node=node: is_up(node))
        node.client.flushall()
    return shared_cluster


def client_on(cluster, node):
    return next(client for client in itertools.count() if cluster.owner(daily(client).key) is node)


def test_a_shared_limit_is_exact_across_slots_and_the_refused_pay_nothing(cluster, caller):
    with opened(cluster.url) as store:
        calls = [call_for(store, daily(number % 60, 20), daily("global", 300)) for number in range(600)]
        caller.ask_together(calls)
        assert [call.reply.verdict for call in calls].count(ADMITTED) == 300
        assert all(map(answered, calls))
        usage = [used(caller.ask(call_for(store, daily(client), operation=PEEK))) for client in range(60)]
        assert sum(usage) == 300
        assert all(node.client.dbsize() > 5 for node in cluster.nodes)
        store.clear()
        assert [node.client.dbsize() for node in cluster.nodes] == [0, 0, 0]


def test_calls_that_span_slots_decide_as_one_script_would(cluster, caller):
    rules = [build_effective(policy, policy.limits) for policy in parse_document(POLICIES).policies]
    dice, now, memory, verdicts = random.Random(7), NOON, MemoryStore(), set()

    def outcome(store, operation, chosen, number):
        requests = [
            CounterRequest(
                counter, f"rl:{{{rule.policy.name}{counter.suffix}", 1, str(number) * (counter.kind is SLOTS)
            )
            for rule in chosen
            for counter in rule.counters
        ]
        call = caller.ask(Call(store, operation, requests, Budget(PATIENT), now))
        # A hit that must wait is asked again whatever the figure.
        wait = None if (operation, call.reply.verdict) == (HIT, MUST_WAIT) else call.reply.wait
        return (
            call.reply.verdict,
            wait,
            [(each.retry, each.remaining, each.taken) for each in call.reply.results],
        )

    with opened(cluster.url) as store:
        for number in range(500):
            now += dice.choice([0, 0, 10, 200])
            question = dice.choice([HIT, HIT, HOLD, PEEK]), dice.sample(rules, 3), number
            expected = outcome(memory, *question)
            assert outcome(store, *question) == expected
            verdicts.add(expected[0])
    assert verdicts == {ADMITTED, REFUSED, MUST_WAIT}


def test_resharding_under_load_loses_no_call_and_no_count(cluster, caller):
    def two_limits(_):
        second = daily()
        second.key += ":second"
        return call_for(store, daily(), second)

    with opened(cluster.url) as store:
        with traffic(caller.ask, two_limits) as calls:
            for _ in range(3):
                eventually(flowing(calls))
                with cluster.moving(daily().key) as move:
                    move(1)
                    eventually(lambda: any(errors(node, "TRYAGAIN") for node in cluster.nodes))
                    move(1)
                    eventually(flowing(calls))
            eventually(flowing(calls))
        assert all(answered(call) for call, _ in calls)
        assert used(caller.ask(call_for(store, operation=PEEK))) == len(calls)


def errors(node, kind):
    return f"errorstat_{kind}" in node.client.info("errorstats")


def test_a_dead_seed_is_passed_over(cluster, caller):
    with opened(cluster.url.replace("://", f"://127.0.0.1:{free_port()},")) as store:
        assert answered(caller.ask(call_for(store)))


def test_a_cluster_that_is_not_there_is_an_outage_like_any_other(caller):
    with opened(f"redis+cluster://127.0.0.1:{free_port()}") as store:
        assert not answered(caller.ask(call_for(store)))
        eventually(lambda: store.failing)
        with pytest.raises(RedisError):
            store.execute("GET", "rl:anything")


def test_a_cluster_node_given_as_a_cache_is_pointed_out(cluster, caplog):
    with opened(cluster.nodes[0].url) as store:
        call_for(store, daily(client_on(cluster, cluster.nodes[1]))).run()
    assert "redis+cluster://" in caplog.text


def test_a_lost_node_leaves_the_others_deciding_until_its_replica_takes_over(caplog):
    with Cluster() as cluster, opened(cluster.url, 0.5) as store, contextlib.closing(Tasks()) as tasks:
        doomed = cluster.nodes[0]
        cluster.add_replica(doomed)
        unlucky, lucky = client_on(cluster, doomed), client_on(cluster, cluster.nodes[1])
        eventually(lambda: answered(tasks.ask(call_for(store, daily(lucky)))))
        with (
            traffic(Threads().ask, lambda _: call_for(store, daily(unlucky))) as threaded,
            traffic(tasks.ask, lambda _: call_for(store, daily(unlucky))) as looped,
        ):
            eventually(flowing(threaded, 50))
            doomed.kill()
            both = tasks.ask(call_for(store, daily(lucky, 100), daily(unlucky)))
            assert not answered(both)
            eventually(lambda: store.failing)
            assert used(tasks.ask(call_for(store, daily(lucky)))) == 2
            eventually(flowing(threaded))
            eventually(flowing(looped))
        assert used(tasks.ask(call_for(store, daily(unlucky)))) > 80
        assert not store.failing
    assert "has been replaced" in caplog.text


def test_bans_and_resets_work_through_the_limiter(cluster, configure):
    configure(STORE=cluster.url, STORE_TIMEOUT=PATIENT)
    with testing.policies(POLICIES), testing.clock(NOON / 1000) as clock:
        assert sum(limiter.hit("log", key="ann").allowed for _ in range(6)) == 4
        clock.advance(0.9)
        limiter.hit("log", key="ann")
        clock.advance(0.5)
        assert not limiter.hit("log", key="ann").allowed
        limiter.reset("log", key="ann")
        assert limiter.hit("log", key="ann").remaining == 3
        assert sum(node.client.dbsize() for node in cluster.nodes)
