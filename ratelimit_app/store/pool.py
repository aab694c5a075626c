"""A bounded number of connections to one server, lent in the order that they are asked for."""

import threading
from collections import deque
from collections.abc import Callable
from concurrent.futures import Future
from time import monotonic
from typing import Any

from ratelimit_app.store.base import Call
from ratelimit_app.store.connection import Connection

MOST_CONNECTIONS = 32


class Pool:
    """Connections are opened on a thread of their own, since nothing can cut a DNS look-up short."""

    def __init__(self, connect: Callable[[], Any]) -> None:
        self._connect = connect
        self._open: set[Connection] = set()
        self._idle: list[Connection] = []
        self._waiting: deque[Future[Connection]] = deque()
        self._lock = threading.RLock()  # never taken while there are connections to spare
        self._connecting = False
        self._closed = False

    def ask(self, command: bytes, call: Call, skipped: int = 0) -> Any:
        connection = self.take() or self._wait_for_one(call)
        return self.ask_on(connection, command, call, skipped)

    def ask_on(self, connection: Connection, command: bytes, call: Call, skipped: int = 0) -> Any:
        try:
            reply = connection.ask(command, call, skipped)
        except BaseException:
            connection.retired = True  # or its late reply would be read as the next call's
            raise
        finally:
            self.give_back(connection)
        return reply

    def take(self) -> Connection | None:
        """An idle connection that is still good, if there is one."""
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return None
            if not (connection.retired or connection.readable(0)):
                return connection
            self._drop(connection)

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
        with self._lock:
            self._waiting.insert(0 if urgent else len(self._waiting), request)
            self._serve()
        return request

    def withdraw(self, request: Future[Connection]) -> None:
        with self._lock:
            if request in self._waiting:
                self._waiting.remove(request)
            elif not request.exception():
                self.give_back(request.result())

    def wait(self, seconds: float, *, urgent: bool = False) -> Connection:
        request = self.request(urgent=urgent)
        try:
            return request.result(seconds)
        except BaseException:
            self.withdraw(request)
            raise

    def _wait_for_one(self, call: Call) -> Connection:
        started = monotonic()
        try:
            return self.wait(call.timeout)
        finally:
            call.timeout -= monotonic() - started

    def _serve(self) -> None:
        with self._lock:
            while self._waiting and (connection := self.take()):
                self._waiting.popleft().set_result(connection)
            if self._needs_more() and not self._connecting:
                threading.Thread(target=self._grow, name="ratelimit_app connect", daemon=True).start()
                self._connecting = True

    def _needs_more(self) -> bool:
        return bool(self._waiting) and len(self._open) < MOST_CONNECTIONS

    def _grow(self) -> None:
        while True:
            with self._lock:
                self._connecting = self._needs_more()
                if not self._connecting:
                    return
            try:
                connection = Connection(self._connect())
            except Exception as fault:
                with self._lock:
                    self._connecting = False
                    while self._waiting:
                        self._waiting.popleft().set_exception(fault)
                return
            with self._lock:
                self._open.add(connection)
                connection.retired = self._closed
                if self._waiting:
                    self._waiting.popleft().set_result(connection)
                else:
                    self.give_back(connection)

    def _drop(self, connection: Connection) -> None:
        self._open.discard(connection)
        connection.close()

    def renew(self) -> None:
        """Replace every connection. Calls that are under way finish first."""
        for connection in self._open.copy():
            connection.retired = True
        if fresh := self.take():
            self.give_back(fresh)

    def close(self) -> None:
        self._closed = True
        self.renew()
