import contextlib

from redis import Redis as Client

from ratelimit_app.store.base import PEEK
from tests.faults.calls import Tasks, Threads, answered, call_for, flowing, opened, traffic, used
from tests.faults.replicated import Sentinels
from tests.servers import Redis, eventually


def test_counting_goes_on_from_where_it_was_after_the_primary_dies():
    with (
        Sentinels() as servers,
        opened(servers.cache(), 0.25) as store,
        contextlib.closing(Tasks()) as tasks,
        traffic(Threads().ask, lambda _: call_for(store)) as threaded,
        traffic(tasks.ask, lambda _: call_for(store)) as looped,
    ):
        eventually(flowing(threaded, 100))
        store.execute("SET", "rl:note", "kept")
        with Client.from_url(servers.replica.url.replace("/0", "/2")) as replica:
            eventually(lambda: replica.exists("rl:note"))
        before = len(threaded)
        servers.primary.kill()
        eventually(lambda: store.failing)
        eventually(lambda: servers.replica.client.role()[0] == b"master")
        eventually(flowing(threaded))
        eventually(flowing(looped))
        count = eventually(
            lambda: answered(call := tasks.ask(call_for(store, operation=PEEK))) and used(call)
        )
        assert before // 2 < count <= len(threaded) + len(looped) + 8
        assert store.execute("GET", "rl:note") == b"kept"


def test_a_planned_failover_is_followed_while_the_old_primary_still_takes_writes():
    with Sentinels() as servers, opened(servers.cache()) as store:
        with traffic(Threads().ask, lambda _: call_for(store)) as calls:
            eventually(flowing(calls))
            servers.sentinel.client.execute_command("SENTINEL", "FAILOVER", "limits")
            eventually(lambda: "cmdstat_evalsha" in servers.replica.client.info("commandstats"))
            assert servers.primary.client.role()[0] == b"master"
        assert all(answered(call) for call, _ in calls)


def test_a_frozen_sentinel_is_passed_over():
    with Sentinels() as servers, Redis("--sentinel") as frozen:
        frozen.freeze()
        with opened(servers.cache(frozen.port), 0.25) as store:
            eventually(lambda: answered(Threads().ask(call_for(store))), timeout=5)
        assert servers.primary.client.info("keyspace").keys() == {"db2"}
