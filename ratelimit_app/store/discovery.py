"""A store whose primaries are named by others: by Sentinels, or by the nodes of a Cluster."""

import time
from abc import abstractmethod
from collections.abc import Collection

import redis

from ratelimit_app.core.budget import Budget
from ratelimit_app.errors import logger
from ratelimit_app.store.endpoint import Endpoint
from ratelimit_app.store.health import Health
from ratelimit_app.store.redis import RedisStore
from ratelimit_app.store.server import Server
from ratelimit_app.worker import Worker

_LEAST_TIMEOUT = 0.25  # seconds, for each server that is asked


class DiscoveringStore(RedisStore):
    """redis-py asks one server after another, each with its own timeout, so the worker does the asking."""

    def __init__(self, endpoint: Endpoint, timeout: float, worker: Worker) -> None:
        super().__init__(endpoint, timeout, worker)
        self._discovery_timeout = max(timeout, _LEAST_TIMEOUT)
        self._discovered_at = 0.0
        self._fault: Exception | None = None
        self._discovery = Health(endpoint, self._rediscover, worker)  # matters only while none is known

    @abstractmethod
    def _discover(self) -> Collection[Endpoint]:
        """Ask for the primaries."""

    def _rediscover(self) -> Exception | None:
        try:
            found = {str(endpoint): endpoint for endpoint in self._discover()}
        except Exception as fault:
            self._fault = fault
        else:
            self._fault = None
            self._replace_servers(found)
        self._discovered_at = time.monotonic()
        return None if self._servers else self._fault

    def _replace_servers(self, found: dict[str, Endpoint]) -> None:
        for name in found.keys() - self._servers.keys():
            self._server(name, found[name])
        for name in self._servers.keys() - found.keys():
            (server := self._servers.pop(name)).close()
            if server.health.failing:
                logger.warning("Redis at %s has been replaced.", name)

    def _relocate(self) -> None:
        self._worker.schedule(self._rediscover)

    def _await_discovery(self, budget: Budget) -> None:
        if budget.left > 0 and not self._discovery.is_silent:
            if not self._worker.wait_for(self._rediscover, budget.left) and not self._servers:
                budget.left = 0
            if not self._servers:
                self._discovery.suspect(self._unreachable())

    def _unreachable(self) -> Exception:
        cause = self._endpoint.describe(self._fault) if self._fault else "No answer in time."
        return redis.ConnectionError(f"No primary can be found through {self._endpoint}: {cause}")

    @property
    def failing(self) -> bool:
        return super().failing if self._servers else self._discovery.failing

    def primaries(self) -> list[Server]:
        self._rediscover()
        if self._fault:
            raise self._unreachable()
        return list(self._servers.values())

    def close(self) -> None:
        self._discovery.close()
        super().close()
