"""Counters on whichever server the Sentinels name as the primary."""

import copy
import time
from typing import Any

from redis import Connection, SSLConnection
from redis.sentinel import SentinelConnectionPool

from ratelimit_app.core.budget import Budget
from ratelimit_app.store.discovery import DiscoveringStore
from ratelimit_app.store.endpoint import Endpoint
from ratelimit_app.store.server import Server
from ratelimit_app.worker import Worker

# Seconds. A primary that was replaced while it was well takes writes for a while, and then loses them.
_ASK_AFTER, _DISTRUST_AFTER = 1, 3


class SentinelEndpoint(Endpoint):
    """The primary's options, without its address."""

    def __init__(self, pool: SentinelConnectionPool) -> None:
        encrypted = issubclass(pool.connection_class, SSLConnection)
        super().__init__(SSLConnection if encrypted else Connection, pool.connection_kwargs)
        self.manager: Any = pool.sentinel_manager
        self.service: str = pool.service_name

    def __str__(self) -> str:
        return f"{self.service} (Sentinel)"


class SentinelStore(DiscoveringStore):
    def __init__(self, endpoint: SentinelEndpoint, timeout: float, worker: Worker) -> None:
        super().__init__(endpoint, timeout, worker)
        self._service = endpoint.service
        # A copy keeps every option of the project's, and takes our timeouts.
        self._manager = copy.copy(endpoint.manager)
        self._manager.sentinels = [
            Endpoint.of(sentinel.connection_pool).client(self._discovery_timeout)
            for sentinel in endpoint.manager.sentinels
        ]

    def _discover(self) -> list[Endpoint]:
        return [self._endpoint.at(*self._manager.discover_master(self._service))]

    def _known_server(self, key: str) -> Server | None:
        age = time.monotonic() - self._discovered_at
        if age > _DISTRUST_AFTER:
            return None
        if age > _ASK_AFTER:
            self._worker.schedule(self._rediscover)
        return self._primary()

    def _find_server(self, key: str, budget: Budget) -> Server:
        self._await_discovery(budget)
        if server := self._primary():
            return server
        raise self._unreachable()

    def _primary(self) -> Server | None:
        return next(reversed(self._servers.copy().values()), None)

    def close(self) -> None:
        super().close()
        for sentinel in self._manager.sentinels:
            sentinel.close()
