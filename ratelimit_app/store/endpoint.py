"""Where a Redis is and how to sign in to it: the project's options, with our timeouts and no retries."""

from typing import Any

import redis
import redis.asyncio
from redis.backoff import NoBackoff
from redis.retry import Retry

# Seconds, for jobs and pages, which no request waits for.
JOB_TIMEOUT = 2.0

# Options of a cache that belong to its own pool, or that could repeat a call or alter a reply.
_NOT_INHERITED = (
    "cache",
    "connection_pool",
    "decode_responses",
    "encoding",
    "health_check",
    "himport",
    "maint",
    "orig_",
    "oss_",
    "parser_class",
    "retry",
)
_ASYNC_TWINS: dict[type[Any], type[Any]] = {
    redis.Connection: redis.asyncio.Connection,
    redis.SSLConnection: redis.asyncio.SSLConnection,
    redis.UnixDomainSocketConnection: redis.asyncio.UnixDomainSocketConnection,
}


def _inherited(options: dict[str, Any], timeout: float | None) -> dict[str, Any]:
    return {
        **{name: value for name, value in options.items() if not name.startswith(_NOT_INHERITED)},
        "socket_timeout": timeout,
        "socket_connect_timeout": timeout,
        "protocol": 2,
    }


def without_retries(options: dict[str, Any], timeout: float) -> dict[str, Any]:
    """A retry after a lost reply would charge twice."""
    return {**_inherited(options, timeout), "retry": Retry(NoBackoff(), 0)}


class Endpoint:
    def __init__(self, connection_class: type[Any], options: dict[str, Any]) -> None:
        self.connection_class, self.options = connection_class, options

    @staticmethod
    def of(pool: redis.ConnectionPool) -> "Endpoint":
        return Endpoint(pool.connection_class, pool.connection_kwargs)

    def __str__(self) -> str:
        options = self.options
        return options.get("path") or f"{options.get('host', 'localhost')}:{options.get('port', 6379)}"

    def at(self, host: str, port: int) -> "Endpoint":
        return Endpoint(self.connection_class, {**self.options, "host": host, "port": port})

    @property
    def host_name(self) -> str:
        """What a new connection has to look up, if anything."""
        host: str = self.options.get("host", "") if self.connection_class in _ASYNC_TWINS else ""
        return "" if ":" in host or host.replace(".", "").isdigit() else host

    def connection(self, timeout: float) -> Any:
        """Not yet connected. Raises if redis-py rejects the options."""
        return self.connection_class(**without_retries(self.options, timeout))

    def async_connection(self) -> Any:
        """Not yet connected, and without timeouts. None if the options only work in sync code."""
        twin = _ASYNC_TWINS.get(self.connection_class)
        if twin is None or self.options.get("redis_connect_func"):
            return None
        try:
            return twin(**_inherited(self.options, None))
        except TypeError:
            return None

    def client(self, timeout: float = JOB_TIMEOUT) -> redis.Redis:
        options = without_retries(self.options, timeout)
        return redis.Redis.from_pool(redis.ConnectionPool(connection_class=self.connection_class, **options))

    def describe(self, fault: object) -> str:
        """A fault in words that are safe to log: some of Redis's errors quote the command."""
        text, password = str(fault) or type(fault).__name__, self.options.get("password")
        return text.replace(password, "***") if isinstance(password, str) and password else text
