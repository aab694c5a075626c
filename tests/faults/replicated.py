"""Sentinel and Cluster, of real servers."""

import contextlib

from redis.crc import REDIS_CLUSTER_HASH_SLOTS

from tests.faults.calls import cache
from tests.servers import Redis, eventually

QUICK_SYNC = ("--repl-diskless-sync-delay", "0")


def is_in_sync(replica):
    return replica.client.info("replication").get("master_link_status") == "up"


class Sentinels(contextlib.ExitStack):
    """A primary, its replica and a Sentinel."""

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.primary = stack.enter_context(Redis(*QUICK_SYNC))
            self.replica = stack.enter_context(Redis("--replicaof", "127.0.0.1", self.primary.port))
            eventually(lambda: is_in_sync(self.replica))
            config = (
                f"sentinel monitor limits 127.0.0.1 {self.primary.port} 1\n"
                "sentinel down-after-milliseconds limits 1500\nsentinel failover-timeout limits 3000"
            )
            self.sentinel = stack.enter_context(Redis("--sentinel", config=config))
            eventually(
                lambda: any(one["master-port"] for one in self.sentinel.client.sentinel_slaves("limits"))
            )
            self.push(stack.pop_all())
        return self

    def cache(self, *other_sentinels):
        return cache(
            "redis://limits/2",
            CLIENT_CLASS="django_redis.client.SentinelClient",
            CONNECTION_FACTORY="django_redis.pool.SentinelConnectionFactory",
            SENTINELS=[("127.0.0.1", port) for port in (*other_sentinels, self.sentinel.port)],
        )


class Cluster(contextlib.ExitStack):
    """Three primaries, each with a third of the slots."""

    def __enter__(self):
        with contextlib.ExitStack() as stack:
            self.nodes = [stack.enter_context(self.new_node()) for _ in range(3)]
            for index, node in enumerate(self.nodes):
                first, end = (REDIS_CLUSTER_HASH_SLOTS * share // 3 for share in (index, index + 1))
                command(node, "ADDSLOTS", *range(first, end))
                command(node, "SET-CONFIG-EPOCH", index + 1)
            for node in self.nodes:
                for other in self.nodes:
                    command(node, "MEET", "127.0.0.1", other.port)
            eventually(lambda: all(map(is_up, self.nodes)))
            self.push(stack.pop_all())
        self.url = "redis+cluster://" + ",".join(f"127.0.0.1:{node.port}" for node in self.nodes)
        return self

    def new_node(self):
        config = "cluster-enabled yes\ncluster-require-full-coverage no\ncluster-node-timeout 1500"
        return Redis(*QUICK_SYNC, config=config)

    def add_replica(self, primary):
        replica = self.enter_context(self.new_node())
        for node in self.nodes:
            command(replica, "MEET", "127.0.0.1", node.port)
        eventually(lambda: name(primary) in command(replica, "NODES"))
        command(replica, "REPLICATE", name(primary))
        eventually(lambda: is_in_sync(replica))
        eventually(lambda: all(b"slave" in command(node, "NODES") for node in self.nodes))
        return replica

    def owner(self, key):
        slot = command(self.nodes[0], "KEYSLOT", key)
        ranges = command(self.nodes[0], "SLOTS")
        port = next(primary[1] for first, last, primary, *_ in ranges if first <= slot <= last)
        return next(node for node in self.nodes if node.port == port)

    @contextlib.contextmanager
    def moving(self, key):
        """Move a key's slot to another node. The block is given a function that moves so many of its keys."""
        source, slot = self.owner(key), command(self.nodes[0], "KEYSLOT", key)
        target = self.nodes[self.nodes.index(source) - 1]

        def move(count):
            if keys := command(source, "GETKEYSINSLOT", slot, count):
                source.client.migrate("127.0.0.1", target.port, keys, 0, 5000)

        command(target, "SETSLOT", slot, "IMPORTING", name(source))
        command(source, "SETSLOT", slot, "MIGRATING", name(target))
        yield move
        move(1000)
        for node in dict.fromkeys([target, source, *self.nodes]):
            command(node, "SETSLOT", slot, "NODE", name(target))


def command(node, *words):
    return node.client.execute_command("CLUSTER", *words)


def name(node):
    return command(node, "MYID")


def is_up(node):
    return b"cluster_state:ok" in (info := command(node, "INFO")) and b"cluster_slots_ok:16384" in info
