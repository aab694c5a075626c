"""Counters on one Redis primary, and what every store on Redis has in common."""

import re
from abc import abstractmethod
from collections.abc import Iterator
from itertools import islice

from redis import Redis

from ratelimit_app.process import report
from ratelimit_app.store.base import Call, Store
from ratelimit_app.store.endpoint import Endpoint
from ratelimit_app.store.node import Node

_BATCH = 1000


class SharedStore(Store):
    """Counters that all processes share, on one or more shards."""

    @property
    @abstractmethod
    def redis(self) -> Redis: ...

    @abstractmethod
    def shards(self) -> dict[str, Redis]:
        """A client for each primary, by its address, for work away from requests."""

    @abstractmethod
    def probe(self) -> dict[str, str | None]:
        """Try a decision on each primary, and say what is wrong with it, if anything."""

    @abstractmethod
    def shard_of(self, key: str) -> str:
        """The address of the primary that holds a key."""

    def scan(self, shard: Redis, pattern: str = "*") -> Iterator[list[bytes]]:
        """Batches of the keys whose names, after the prefix, match a glob pattern."""
        keys = shard.scan_iter(re.sub(r"[][*?\\]", r"\\\g<0>", self.prefix) + pattern, count=_BATCH)
        while batch := list(islice(keys, _BATCH)):
            yield batch

    def clear(self) -> None:
        for shard in self.shards().values():
            for keys in self.scan(shard):
                pipeline = shard.pipeline(transaction=False)
                for key in keys:  # one by one, since a Cluster node takes no command that spans slots
                    pipeline.unlink(key)
                pipeline.execute()


class RedisStore(SharedStore):
    def __init__(self, endpoint: Endpoint, timeout: float) -> None:
        self._node = Node(self, endpoint, timeout, lambda: f"{self.prefix}probe")
        self._client = endpoint.client()

    @property
    def failing(self) -> bool:  # type: ignore[override]
        return self._node.failing

    def run(self, call: Call) -> None:
        if self._node.run(call):
            self._misdirected()

    async def arun(self, call: Call) -> None:
        if await self._node.arun(call):
            self._misdirected()

    def _misdirected(self) -> None:
        message = "Redis at %s is part of a Cluster. Set RATELIMIT_APP['STORE'] to a redis+cluster:// URL."
        report("store", message, self._node.endpoint)

    @property
    def redis(self) -> Redis:
        return self._client

    def shards(self) -> dict[str, Redis]:
        return {str(self._node.endpoint): self._client}

    def probe(self) -> dict[str, str | None]:
        return {str(self._node.endpoint): self._node.probe()}

    def shard_of(self, key: str) -> str:
        return str(self._node.endpoint)

    def close(self) -> None:
        self._node.close()
        self._client.connection_pool.disconnect(inuse_connections=False)
