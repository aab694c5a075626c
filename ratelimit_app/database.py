"""Using the project's database without getting in the project's way."""

from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager, nullcontext, suppress
from typing import Any

from django.core.exceptions import ImproperlyConfigured
from django.db import Error, connections, transaction
from django.db.backends.base.base import BaseDatabaseWrapper

# The worker must come back some time from a server that has vanished.
_TIMEOUTS = {
    "postgresql": {
        "connect_timeout": 10,
        "keepalives_idle": 10,
        "keepalives_interval": 5,
        "tcp_user_timeout": 30_000,
    },
    "mysql": {"connect_timeout": 10, "read_timeout": 60},
}


@contextmanager
def savepoint(alias: str) -> Iterator[None]:
    """Keep a failed query of ours from spoiling the project's open transaction."""
    with transaction.atomic(alias) if connections[alias].in_atomic_block else nullcontext():
        yield


def is_in_memory(alias: str) -> bool:
    """Another thread cannot see such a database, or would lock its tables."""
    connection = connections[alias]
    return connection.vendor == "sqlite" and connection.is_in_memory_db()  # type: ignore[attr-defined]


@contextmanager
def own_connections(after_query: Callable[[], None]) -> Iterator[None]:
    """For the worker. It stays out of the project's pool, which waiting requests may have emptied."""

    def execute(run: Callable[..., Any], *arguments: Any) -> Any:
        after_query()  # it has connected
        result = run(*arguments)
        after_query()
        return result

    with ExitStack() as stack:
        for alias in connections:
            with suppress(ImproperlyConfigured, ImportError):  # an unused alias may lack its driver
                _leave_pool(connections[alias])
                stack.enter_context(connections[alias].execute_wrapper(execute))
        stack.callback(_close_unsound)
        yield


def _leave_pool(connection: BaseDatabaseWrapper) -> None:
    options = {**_TIMEOUTS.get(connection.vendor, {}), **connection.settings_dict["OPTIONS"]}
    options.pop("pool", None)
    connection.settings_dict = {**connection.settings_dict, "OPTIONS": options, "AUTOCOMMIT": True}


def _close_unsound() -> None:
    for connection in connections.all(initialized_only=True):
        # SQLite's locks go wrong in a process that is forked while a file is open.
        if connection.errors_occurred or connection.vendor == "sqlite":
            with suppress(Error):
                connection.close()


def close_connections() -> None:
    with suppress(Error):
        connections.close_all()
