"""Where a Redis is and how to sign in to it. redis-py does the connecting, with our timeouts."""

from typing import Any

from redis import ConnectionPool, Redis
from redis.backoff import NoBackoff
from redis.retry import Retry

BACKGROUND_TIMEOUT = 2.0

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


def strict(options: dict[str, Any], timeout: float) -> dict[str, Any]:
    """Connection options with the address and credentials as given, but our timeout and no retries."""
    return {
        **{name: value for name, value in options.items() if not name.startswith(_NOT_INHERITED)},
        "socket_timeout": timeout,
        "socket_connect_timeout": timeout,
        "protocol": 2,
        "retry": Retry(NoBackoff(), 0),
    }


class Endpoint:
    def __init__(self, connection_class: type[Any], options: dict[str, Any]) -> None:
        self.connection_class, self.options = connection_class, options

    @staticmethod
    def of(pool: ConnectionPool) -> "Endpoint":
        return Endpoint(pool.connection_class, pool.connection_kwargs)

    def __str__(self) -> str:
        options = self.options
        return options.get("path") or f"{options.get('host', 'localhost')}:{options.get('port', 6379)}"

    def at(self, host: str, port: int) -> "Endpoint":
        return Endpoint(self.connection_class, {**self.options, "host": host, "port": port})

    def check(self) -> None:
        """Raise if redis-py would reject the options."""
        self.connection_class(**strict(self.options, BACKGROUND_TIMEOUT))

    def connect(self, timeout: float) -> Any:
        """A redis-py connection that has signed in. The timeout is for each step, and does not cover DNS."""
        connection = self.connection_class(**strict(self.options, timeout))
        connection.connect()
        return connection

    def client(self) -> Redis:
        options = strict(self.options, BACKGROUND_TIMEOUT)
        return Redis(connection_pool=ConnectionPool(connection_class=self.connection_class, **options))

    def describe(self, fault: object) -> str:
        """A fault in words that are safe to log: some of Redis's errors quote the command."""
        text, password = str(fault) or type(fault).__name__, self.options.get("password")
        return text.replace(password, "***") if isinstance(password, str) and password else text
