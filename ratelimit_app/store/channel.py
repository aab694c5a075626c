"""Calls from event loops. All tasks of a loop share one connection, and replies come back in order."""

import asyncio
import contextlib
import copy
import math
import threading
from collections import deque
from time import monotonic
from typing import Any

from ratelimit_app.store.base import Call
from ratelimit_app.store.connection import NOT_READY, TICK
from ratelimit_app.store.pool import MOST_CONNECTIONS, Pool

MOST_CHANNELS = MOST_CONNECTIONS // 2  # the rest are left for threads
_CANNOT_WATCH_SOCKETS: Any = getattr(asyncio, "ProactorEventLoop", ())


class Channel:
    """A connection on loan to one event loop, and used only from that loop while it is open."""

    def __init__(self, loop: asyncio.AbstractEventLoop, pool: Pool) -> None:
        self.loop, self._pool = loop, pool
        self._due: deque[tuple[asyncio.Future[Any], float]] = deque()  # with deadlines
        self._unsent = bytearray()
        self._timer: asyncio.TimerHandle | None = None
        self._next_look = 0.0
        self.last_look = 0.0  # when the replies still due were last seen to be missing
        self.closed = False
        self._attached = False
        self._granted = loop.create_future()
        self._granted_at = math.inf
        self._request = pool.request()
        self._request.add_done_callback(self._wake)

    def _wake(self, _: object) -> None:
        self._granted_at = monotonic()
        with contextlib.suppress(RuntimeError):  # the loop has ended
            self.loop.call_soon_threadsafe(self._granted.set_result, None)

    async def attach(self, call: Call) -> None:
        """Wait until the pool has lent the connection."""
        started = monotonic()
        if not self._request.done():
            await asyncio.wait([self._granted], timeout=call.timeout)
            call.timeout -= max(0, min(monotonic(), self._granted_at) - started)
        if not self._request.done() or call.timeout <= 0:
            raise TimeoutError("No connection in time")
        if fault := "The connection was closed" if self.closed else self._request.exception():
            self.close()
            raise ConnectionError(fault)
        if not self._attached:
            self._attached, self._connection = True, self._request.result()
            self._descriptor = self._connection.socket.fileno()
            self.loop.add_reader(self._descriptor, self._read)

    def ready(self) -> bool:
        """Whether it can take a call. One that is idle and never will again is closed."""
        if not self._attached or self.closed:
            return False
        if not self._due and (self._connection.retired or self._connection.readable(0)):
            self.close()
        return not self._connection.retired

    @property
    def opening(self) -> bool:
        return not (self._attached or self.closed)

    def send(self, command: bytes, deadline: float, skipped: int) -> asyncio.Future[Any]:
        """The future's result is the reply, or the OSError that took its place."""
        for _ in range(skipped + 1):
            reply = self.loop.create_future()
            self._due.append((reply, deadline))
        if self._timer is None or deadline < self._next_look:
            self._look_by(deadline)
        backlog = bool(self._unsent)
        self._unsent += command
        if not backlog:
            self._write()
            if self._unsent:
                self.loop.add_writer(self._descriptor, self._write_backlog)
            elif len(self._due) == 1 and self._connection.watch(monotonic()):
                self._read()
        return reply

    def _write(self) -> None:
        try:
            del self._unsent[: self._connection.socket.send(self._unsent)]
        except NOT_READY:
            pass
        except OSError as fault:
            self.close(fault)

    def _write_backlog(self) -> None:
        self._write()
        if not self._unsent and not self.closed:
            self.loop.remove_writer(self._descriptor)

    def _read(self) -> None:
        connection, due = self._connection, self._due
        try:
            connection.receive()
            while (answer := connection.replies.gets()) is not False:
                reply, _ = due.popleft()
                if not reply.done():
                    reply.set_result(answer)
        except Exception as fault:
            self.close(fault)

    def _look_by(self, deadline: float) -> None:
        if self._timer:
            self._timer.cancel()
        now = monotonic()
        self._next_look = min(deadline, now + TICK)
        self._timer = self.loop.call_later(self._next_look - now, self._look)

    def _look(self) -> None:
        """One timer serves all calls. It reads first, because it may be the loop that is late."""
        self._timer, now = None, monotonic()
        while self._due and self._connection.readable(0):
            self._read()
        deadlines = []
        for reply, deadline in self._due:
            if deadline > now:
                deadlines.append(deadline)
            else:
                self._connection.retired = True
                if not reply.done():
                    reply.set_result(TimeoutError("No answer in time"))
        if deadlines:
            self._look_by(min(deadlines))
            # After the tasks that were just answered have woken, so that this look is not held against them.
            self.loop.call_soon(setattr, self, "last_look", now)
        elif self._connection.retired:
            self.close()

    def close(self, fault: Exception | None = None) -> None:
        if self.closed:
            return
        self.closed = True
        if not self._attached:
            self._pool.withdraw(self._request)
            return
        if self.loop.is_closed():
            self._connection.retired |= bool(self._due)
        else:
            self._connection.retired = True
            self.loop.remove_reader(self._descriptor)
            self.loop.remove_writer(self._descriptor)
            for reply, _ in self._due:
                if not reply.done():
                    reply.set_result(ConnectionError(fault or "The connection was closed"))
        self._due.clear()
        self._unsent.clear()
        self._pool.give_back(self._connection)


class Channels:
    """A channel for each event loop. A loop that has ended leaves its connection to the next."""

    def __init__(self, pool: Pool) -> None:
        self._pool = pool
        self._current: dict[asyncio.AbstractEventLoop, Channel] = {}
        self._all: list[Channel] = []  # also those that only wait for their last replies
        self._lock = threading.Lock()
        self._closed = False

    async def ask(self, command: bytes, call: Call, skipped: int = 0) -> Any:
        loop = asyncio.get_running_loop()
        channel = self._current.get(loop)
        while channel is None or not channel.ready():
            channel = self._open(loop)
            if channel is None:
                return await self._ask_in_thread(command, call, skipped)
            await channel.attach(call)
        started = monotonic()
        due = channel.send(command, started + call.timeout, skipped)
        if due.done():
            await asyncio.sleep(0)  # or a task that calls in a loop would starve the others
        reply = await due
        if isinstance(reply, OSError):
            call.timeout -= monotonic() - started
            raise reply
        call.timeout -= min(monotonic(), max(started, channel.last_look) + TICK) - started
        return reply

    def _open(self, loop: asyncio.AbstractEventLoop) -> Channel | None:
        with self._lock:
            if (current := self._current.get(loop)) and (current.opening or current.ready()):
                return current
            for channel in self._all:
                if channel.loop.is_closed():
                    channel.close()
            self._all = [channel for channel in self._all if not channel.closed]
            self._current = {channel.loop: channel for channel in self._all}
            if self._closed or len(self._all) >= MOST_CHANNELS or isinstance(loop, _CANNOT_WATCH_SOCKETS):
                return None
            channel = self._current[loop] = Channel(loop, self._pool)
            self._all.append(channel)
            return channel

    async def _ask_in_thread(self, command: bytes, call: Call, skipped: int) -> Any:
        started, own = monotonic(), copy.copy(call)
        try:
            async with asyncio.timeout(call.timeout):
                return await asyncio.to_thread(self._pool.ask, command, own, skipped)
        finally:
            call.timeout -= monotonic() - started

    def close(self) -> None:
        """After the pool has retired its connections. Calls that are under way finish first."""
        self._closed = True
        for channel in self._all:
            try:
                channel.loop.call_soon_threadsafe(channel.ready)
            except RuntimeError:  # the loop has ended
                channel.close()
