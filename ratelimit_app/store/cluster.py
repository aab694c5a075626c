"""Counters on a Redis Cluster."""

import asyncio
import contextlib
import time
from collections.abc import Generator
from typing import Any, NamedTuple, cast

from redis import ConnectionError as RedisConnectionError
from redis import Redis, RedisCluster, SSLConnection
from redis.cluster import ClusterNode
from redis.exceptions import RedisClusterException

from ratelimit_app.core.counting import Line
from ratelimit_app.store.base import HIT, HOLD, Call
from ratelimit_app.store.endpoint import BACKGROUND_TIMEOUT, Endpoint, strict
from ratelimit_app.store.multi_slot import parts
from ratelimit_app.store.node import Node
from ratelimit_app.store.redis import SharedStore
from ratelimit_app.store.topology import Topology, slot_of

_PAUSE = 0.002
_MOST_REDIRECTS = 200


class _Ask(NamedTuple):
    node: Node
    call: Call
    asking: bool

    def run(self) -> str | None:
        return self.node.run(self.call, self.asking)

    async def arun(self) -> str | None:
        return await self.node.arun(self.call, self.asking)


class _Pause:
    def run(self) -> None:
        time.sleep(_PAUSE)

    async def arun(self) -> None:
        await asyncio.sleep(_PAUSE)


# Routing does no I/O: it yields steps, and is sent the redirect that each met, if any.
Steps = Generator[_Ask | _Pause, str | None, None]


class ClusterStore(SharedStore):
    def __init__(self, seeds: list[Endpoint], timeout: float) -> None:
        self._topology = Topology(self, seeds, timeout)
        self._client = _LazyClient(seeds)
        self._shards: dict[str, Redis] = {}

    @property
    def failing(self) -> bool:  # type: ignore[override]
        """Whether any shard is. The others go on deciding."""
        return self._topology.unreachable or any(node.failing for node in list(self._topology.nodes.values()))

    def fails_for(self, key: str) -> bool:
        return self._topology.unreachable or (self._topology.known and not self._is_served(slot_of(key)))

    def run(self, call: Call) -> None:
        steps, redirect = self._steps(call), None
        with contextlib.suppress(StopIteration):
            while True:
                step = steps.send(redirect)
                redirect = step.run()

    async def arun(self, call: Call) -> None:
        steps, redirect = self._steps(call), None
        with contextlib.suppress(StopIteration):
            while True:
                step = steps.send(redirect)
                redirect = await step.arun()

    def _steps(self, call: Call) -> Steps:
        topology = self._topology
        while not topology.known:
            topology.start()
            if topology.unreachable or call.timeout <= 0:
                return
            yield from _pause(call)
        groups: dict[int, list[Line]] = {}
        for line in call.lines:
            groups.setdefault(slot_of(line.key), []).append(line)
        if len(groups) <= 1:
            yield from self._deliver(call, next(iter(groups), 0))
        elif call.operation not in (HIT, HOLD) or all(map(self._is_served, groups)):
            for part in parts(call, list(groups.values())):
                yield from self._deliver(part, slot_of(part.lines[0].key))

    def _is_served(self, slot: int) -> bool:
        node = self._topology.owners[slot]
        return node is not None and not node.failing

    def _deliver(self, call: Call, slot: int) -> Steps:
        """A redirect means that nothing was run, so it is safe to send the call again."""
        node, asking = self._topology.owners[slot], False
        for _ in range(_MOST_REDIRECTS):
            if node is None or not (redirect := (yield _Ask(node, call, asking))):
                return
            if redirect.startswith("TRYAGAIN"):
                # The slot is on the move, and only some of these keys have left.
                yield from _pause(call)
                node, asking = self._topology.owners[slot], False
            else:
                node, asking = self._topology.redirected(redirect, node), redirect.startswith("ASK")

    @property
    def redis(self) -> Redis:
        """Has the commands of `Redis`, but one that names several keys needs them in one slot."""
        return cast("Redis", self._client)

    def shards(self) -> dict[str, Redis]:
        self._topology.learn()
        self._shards = {
            address: self._shards.get(address) or node.endpoint.client()
            for address, node in list(self._topology.nodes.items())
        }
        return self._shards

    def probe(self) -> dict[str, str | None]:
        self._topology.learn()
        return {address: node.probe() for address, node in list(self._topology.nodes.items())}

    def shard_of(self, key: str) -> str:
        node = self._topology.owners[slot_of(key)]
        return str(node.endpoint) if node else ""

    def close(self) -> None:
        self._topology.close()
        for client in self._shards.values():
            client.connection_pool.disconnect(inuse_connections=False)
        self._client.close()


def _pause(call: Call) -> Steps:
    started = time.monotonic()
    yield _Pause()
    call.timeout -= time.monotonic() - started


class _LazyClient:
    """redis-py's Cluster client, made like its plain one: it connects on first use, and raises RedisError."""

    def __init__(self, seeds: list[Endpoint]) -> None:
        self._seeds = seeds
        self._client: Any = None

    def __getattr__(self, name: str) -> Any:
        def command(*arguments: Any, **options: Any) -> Any:
            try:
                return getattr(self._connected(), name)(*arguments, **options)
            except RedisClusterException as fault:
                raise RedisConnectionError(self._seeds[0].describe(fault)) from None

        return command

    def _connected(self) -> Any:
        if self._client is None:
            options = strict(self._seeds[0].options, BACKGROUND_TIMEOUT)
            del options["host"], options["port"]
            addresses = [(seed.options["host"], seed.options["port"]) for seed in self._seeds]
            self._client = RedisCluster(
                startup_nodes=[ClusterNode(*address) for address in addresses],  # type: ignore[no-untyped-call]
                require_full_coverage=False,
                dynamic_startup_nodes=False,
                ssl=self._seeds[0].connection_class is SSLConnection,
                **options,
            )
        return self._client

    def close(self) -> None:
        if self._client:
            self._client.close()
