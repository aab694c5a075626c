"""A bounded number of connections to one server, lent in the order that they are asked for."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from contextlib import suppress
from time import monotonic, process_time
from typing import Any, TypeVar

from ratelimit_app.store.base import Call
from ratelimit_app.store.connection import Connection

MOST_CONNECTIONS = 32
_SLICE = 0.025

_Item = TypeVar("_Item")


class Pool:
    """Connections are opened on a thread of their own, since nothing can cut a DNS look-up short.

    Each step is one atomic operation on a collection. In a busy process, threads would pile up behind a lock.
    """

    def __init__(self, connect: Callable[[], Any]) -> None:
        self._connect = connect
        self._open: set[Connection] = set()
        self._idle: list[Connection] = []
        self._waiting: deque[Future[Connection]] = deque()
        self._connecting = threading.Lock()  # never waited for
        self._served_at = 0.0
        self._closed = False

    def ask(self, command: bytes, call: Call, skipped: int = 0) -> Any:
        return self.ask_on(self._take() or self.wait(call), command, call, skipped)

    def ask_on(self, connection: Connection, command: bytes, call: Call, skipped: int = 0) -> Any:
        try:
            return connection.ask(command, call, skipped)
        except BaseException:
            connection.retired = True  # or its late reply would be read as the next call's
            raise
        finally:
            self.give_back(connection)

    def give_back(self, connection: Connection) -> None:
        if connection.retired:
            self._drop(connection)
        else:
            self._idle.append(connection)
        if self._waiting:
            self._serve()

    def request(self, *, urgent: bool = False) -> Future[Connection]:
        """Join the queue. Whoever stops waiting must `withdraw`."""
        request: Future[Connection] = Future()
        if connection := self._take():
            request.set_result(connection)
        else:
            (self._waiting.appendleft if urgent else self._waiting.append)(request)
            self._serve()
        return request

    def withdraw(self, request: Future[Connection]) -> None:
        if request.cancel():
            with suppress(ValueError):
                self._waiting.remove(request)
        elif not request.exception():
            self.give_back(request.result())

    def wait(self, call: Call, *, urgent: bool = False) -> Connection:
        """Wait for a connection, at the cost of the call's timeout."""
        request = self.request(urgent=urgent)
        try:
            while call.timeout > 0:
                call.timeout -= self._wait_a_while(request, min(call.timeout, _SLICE))
                if request.done() and call.timeout > 0:
                    return request.result()
            raise TimeoutError("No connection in time")
        except BaseException:
            self.withdraw(request)
            raise

    def _wait_a_while(self, request: Future[Connection], seconds: float) -> float:
        """Return how much of the wait is down to Redis, rather than to this process being busy.

        Not the time by which the thread woke late, nor what other threads computed while the queue moved.
        """
        started, computed = monotonic(), process_time()
        with suppress(TimeoutError):
            request.exception(seconds)
        waited = min(seconds, monotonic() - started)
        return max(0, waited - (process_time() - computed)) if self._served_at > started else waited

    def _take(self) -> Connection | None:
        """An idle connection that is still good, if there is one."""
        while connection := _pop(self._idle.pop):
            if not (connection.retired or connection.readable(0)):
                return connection
            self._drop(connection)
        return None

    def _next_request(self) -> Future[Connection] | None:
        while (request := _pop(self._waiting.popleft)) and not request.set_running_or_notify_cancel():
            pass
        return request

    def _serve(self) -> None:
        while self._waiting and (connection := _pop(self._idle.pop)):
            if request := self._next_request():
                self._served_at = monotonic()
                request.set_result(connection)
            else:
                self._idle.append(connection)
        if self._needs_more() and self._connecting.acquire(blocking=False):
            try:
                threading.Thread(target=self._grow, name="ratelimit_app connect", daemon=True).start()
            except RuntimeError as fault:  # out of threads, or shutting down
                self._connecting.release()
                self._turn_away(fault)

    def _needs_more(self) -> bool:
        return bool(self._waiting) and len(self._open) < MOST_CONNECTIONS

    def _grow(self) -> None:
        try:
            while self._needs_more():
                self._open.add(connection := Connection(self._connect()))
                connection.retired = self._closed
                if request := self._next_request():
                    request.set_result(connection)
                else:
                    self.give_back(connection)
        except Exception as fault:
            self._turn_away(fault)
        finally:
            self._connecting.release()
        self._serve()  # whoever joined the queue just now found this thread still at work

    def _turn_away(self, fault: Exception) -> None:
        while request := self._next_request():
            request.set_exception(fault)

    def _drop(self, connection: Connection) -> None:
        self._open.discard(connection)
        connection.close()

    def renew(self) -> None:
        """Replace every connection. Calls that are under way finish first."""
        for connection in self._open.copy():
            connection.retired = True
        if fresh := self._take():
            self.give_back(fresh)

    def close(self) -> None:
        self._closed = True
        self.renew()


def _pop(pop: Callable[[], _Item]) -> _Item | None:
    try:
        return pop()
    except IndexError:
        return None
