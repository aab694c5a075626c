"""Counters on whichever server the Sentinels name as the primary."""

import contextlib
import threading
from typing import Any

from redis import Connection, Redis, RedisError, SSLConnection
from redis.sentinel import Sentinel, SentinelConnectionPool

from ratelimit_app.process import repeat
from ratelimit_app.store.endpoint import BACKGROUND_TIMEOUT, Endpoint, strict
from ratelimit_app.store.node import LEAST_CONNECT_TIMEOUT
from ratelimit_app.store.redis import RedisStore

_FOLLOW_INTERVAL = 1.0


class SentinelEndpoint(Endpoint):
    """Asks the Sentinels for each new connection."""

    def __init__(self, pool: SentinelConnectionPool, timeout: float) -> None:
        theirs = pool.sentinel_manager
        addresses = [sentinel.connection_pool.connection_kwargs for sentinel in theirs.sentinels]
        self._sentinels: Any = Sentinel(
            [(address["host"], address["port"]) for address in addresses],
            sentinel_kwargs=strict(theirs.sentinel_kwargs, max(timeout, LEAST_CONNECT_TIMEOUT)),
        )
        self._service: str = pool.service_name
        self.primary: tuple[str, int] | None = None  # where the connections in use lead
        super().__init__(
            SSLConnection if issubclass(pool.connection_class, SSLConnection) else Connection,
            pool.connection_kwargs,
        )

    def __str__(self) -> str:
        return f"{self._service} (Sentinel)"

    def discover(self) -> tuple[str, int]:
        host, port = self._sentinels.discover_master(self._service)
        return host, port

    def connect(self, timeout: float) -> Any:
        address = self.discover()
        self.primary = self.primary or address
        return self.at(*address).connect(timeout)

    def client(self) -> Redis:
        options = strict(self.options, BACKGROUND_TIMEOUT)
        encrypted = self.connection_class is SSLConnection
        pool = SentinelConnectionPool(self._service, self._sentinels, ssl=encrypted, **options)  # type: ignore[no-untyped-call]
        return Redis(connection_pool=pool)


class SentinelStore(RedisStore):
    def __init__(self, endpoint: SentinelEndpoint, timeout: float) -> None:
        self._endpoint = endpoint
        super().__init__(self._endpoint, timeout)
        self._closed = threading.Event()
        repeat(self._follow, _FOLLOW_INTERVAL, self._closed)

    def _follow(self) -> None:
        """A primary that was replaced while it was well takes writes for a while, and then loses them."""
        with contextlib.suppress(RedisError):
            if self._endpoint.primary and self._endpoint.primary != (primary := self._endpoint.discover()):
                self._endpoint.primary = primary
                self._node.pool.renew()
                self._client.connection_pool.disconnect(inuse_connections=False)

    def close(self) -> None:
        self._closed.set()
        super().close()
