"""Which node of a Redis Cluster holds which slot."""

import threading
from functools import partial
from typing import Any

from redis import ConnectionError as RedisConnectionError
from redis import RedisError
from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from ratelimit_app.process import logger, report
from ratelimit_app.store.base import Store
from ratelimit_app.store.endpoint import Endpoint
from ratelimit_app.store.node import LEAST_CONNECT_TIMEOUT, PROBE_INTERVAL, Node


def slot_of(key: str) -> int:
    return key_slot(key.encode(errors="replace"))


class Topology:
    """Learnt on a thread of its own: at first, after a redirect, and for as long as a node is failing."""

    def __init__(self, store: Store, seeds: list[Endpoint], timeout: float) -> None:
        self._store, self._seeds, self._timeout = store, seeds, timeout
        self.owners: list[Node | None] = [None] * REDIS_CLUSTER_HASH_SLOTS
        self.nodes: dict[str, Node] = {}
        self.known = False
        self.unreachable = False  # no node has ever answered, though all were asked
        self._known_of = seeds  # whom to ask, replicas too; the last to answer comes first
        self._outdated = True
        self._started = threading.Lock()
        self._closed = threading.Event()

    def start(self) -> None:
        if self._started.acquire(blocking=False):
            threading.Thread(target=self._follow, name="ratelimit_app topology", daemon=True).start()

    def redirected(self, redirect: str, sender: Node) -> Node:
        """The node that MOVED or ASK names."""
        kind, slot, address = redirect.split()
        host, _, port = address.rpartition(":")
        node = self._node(sender.endpoint.at(host or sender.endpoint.options["host"], int(port)))
        if kind == "MOVED":
            self.owners[int(slot)], self._outdated = node, True
        return node

    def _node(self, endpoint: Endpoint) -> Node:
        address = str(endpoint)
        if (node := self.nodes.get(address)) is None:
            node = self.nodes.setdefault(
                address, Node(self._store, endpoint, self._timeout, partial(self._probe_key, address))
            )
        return node

    def _probe_key(self, address: str) -> str:
        """A key that the node holds. For one with hardly any slots, a redirect is proof enough of life."""
        node = self.nodes.get(address)
        keys = [f"{self._store.prefix}probe:{number}" for number in range(1000)]
        return next((key for key in keys if self.owners[slot_of(key)] is node), keys[0])

    def _follow(self) -> None:
        while not self._closed.is_set():
            if self._outdated or any(node.failing for node in list(self.nodes.values())):
                try:
                    self.learn()
                except RedisError as fault:
                    self.unreachable = not self.known
                    report("cluster", "%s", fault)
            self._closed.wait(PROBE_INTERVAL)

    def learn(self) -> None:
        faults = []
        for endpoint in self._known_of:
            try:
                connection = endpoint.connect(max(self._timeout, LEAST_CONNECT_TIMEOUT))
                connection.send_command("CLUSTER", "SLOTS")
                ranges = connection.read_response()
                connection.disconnect()
                if ranges:
                    return self._adopt(ranges, endpoint)
                faults.append(f"{endpoint}: no slots are assigned")
            except Exception as fault:
                faults.append(f"{endpoint}: {endpoint.describe(fault)}")
        raise RedisConnectionError(f"No node of the Redis Cluster answers. {'; '.join(faults)}")

    def _adopt(self, ranges: list[Any], asked: Endpoint) -> None:
        owners: list[Node | None] = [None] * REDIS_CLUSTER_HASH_SLOTS
        everyone = [asked]
        for first, last, *servers in ranges:
            primary, *replicas = (
                asked.at(host.decode() if host else asked.options["host"], port) for host, port, *_ in servers
            )
            owners[first : last + 1] = [self._node(primary)] * (last + 1 - first)
            everyone += primary, *replicas
        self._known_of = list({str(endpoint): endpoint for endpoint in everyone + self._seeds}.values())
        self.owners, self._outdated = owners, None in owners
        self.known, self.unreachable = True, False
        for node in set(self.nodes.values()).difference(owners):
            self.nodes.pop(str(node.endpoint), None)
            node.close()
            if node.failing:
                logger.warning("Redis at %s has been replaced.", node.endpoint)

    def close(self) -> None:
        self._closed.set()
        for node in list(self.nodes.values()):
            node.close()
