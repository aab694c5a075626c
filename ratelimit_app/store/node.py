"""One Redis server: asking it, and knowing when to stop asking."""

import threading
from collections.abc import Callable
from typing import Any

import hiredis

from ratelimit_app.core.counting import RATE, Counter, Line
from ratelimit_app.process import logger, report
from ratelimit_app.store.base import HIT, Call, Store
from ratelimit_app.store.channel import Channels
from ratelimit_app.store.endpoint import Endpoint
from ratelimit_app.store.pool import Pool
from ratelimit_app.store.script import SCRIPT, SHA

PROBE_INTERVAL = 0.5
# A request may give up sooner, but what it began to open is of use to the next.
LEAST_CONNECT_TIMEOUT = 0.25
# Answers of a Cluster node that is well, but ran nothing.
REDIRECTS = ("MOVED ", "ASK ", "TRYAGAIN ")

_PROBE = Counter(RATE, "", f"fixed_window {10**12} 1000 0 0 e n probe")
_BY_DIGEST, _IN_FULL = (b"EVALSHA", SHA.encode()), (b"EVAL", SCRIPT.encode())
_ASKING = hiredis.pack_command((b"ASKING",))


def _command(call: Call, script: tuple[bytes, bytes], asking: bool) -> bytes:
    command: bytes = hiredis.pack_command((*script, len(call.lines), *call.arguments()))  # type: ignore[arg-type]
    return _ASKING + command if asking else command


def _lacks_script(reply: Any) -> bool:
    return str(reply).startswith("NOSCRIPT")


class Node:
    """A fault only raises suspicion. A probe, away from requests, decides whether Redis is failing.

    So neither a client's input nor a busy process can switch the store off.
    """

    def __init__(
        self, store: Store, endpoint: Endpoint, timeout: float, probe_key: Callable[[], str]
    ) -> None:
        self.endpoint = endpoint
        self.failing = False
        self._store, self._timeout, self._probe_key = store, timeout, probe_key
        self._connect_timeout = max(timeout, LEAST_CONNECT_TIMEOUT)
        self.pool = Pool(lambda: endpoint.connect(self._connect_timeout))
        self._channels = Channels(self.pool)
        self._suspicion: str | None = None
        self._watching = threading.Lock()
        self._closed = threading.Event()

    def run(self, call: Call, asking: bool = False) -> str | None:
        """Answer the call if possible. Return the redirect, if that is what came instead."""
        if self.failing or call.timeout <= 0:
            return None
        try:
            reply = self.pool.ask(_command(call, _BY_DIGEST, asking), call, asking)
            if type(reply) is not list and _lacks_script(reply):
                reply = self.pool.ask(_command(call, _IN_FULL, asking), call, asking)
        except Exception as fault:
            reply = fault
        return self._settle(call, reply)

    async def arun(self, call: Call, asking: bool = False) -> str | None:
        if self.failing or call.timeout <= 0:
            return None
        try:
            reply = await self._channels.ask(_command(call, _BY_DIGEST, asking), call, asking)
            if type(reply) is not list and _lacks_script(reply):
                reply = await self._channels.ask(_command(call, _IN_FULL, asking), call, asking)
        except Exception as fault:
            reply = fault
        return self._settle(call, reply)

    def _settle(self, call: Call, reply: Any) -> str | None:
        if type(reply) is list:
            call.read(reply)
        elif str(reply).startswith(REDIRECTS):
            return str(reply)
        else:
            self._suspect(reply)
        return None

    def _suspect(self, fault: Any) -> None:
        self._suspicion = self.endpoint.describe(fault)
        if self._watching.acquire(blocking=False):
            try:
                threading.Thread(target=self._watch, name="ratelimit_app probe", daemon=True).start()
            except RuntimeError:  # out of threads, or shutting down
                self._watching.release()

    def _watch(self) -> None:
        try:
            while (self._suspicion or self.failing) and not self._closed.is_set():
                self._examine()
                self._closed.wait(PROBE_INTERVAL)
        finally:
            self._watching.release()

    def _examine(self) -> None:
        suspicion, self._suspicion = self._suspicion, None
        fault = self.probe()
        if fault and not self.failing:
            fault = self.probe()  # on a new connection, which may reach a new primary
        if self._closed.is_set():
            return
        if fault and not self.failing:
            logger.error(
                "Redis at %s is failing, so each policy's on_store_failure applies until it is back: %s",
                self.endpoint,
                fault,
            )
        elif self.failing and not fault:
            logger.warning("Redis at %s is back.", self.endpoint)
        elif not fault:
            report("store", "Redis at %s is up, but a call went unanswered: %s", self.endpoint, suspicion)
        if fault or self.failing:
            self._suspicion = None
        self.failing = bool(fault)

    def probe(self) -> str | None:
        """Return what is wrong. It charges a counter, since a full or read-only Redis still answers PING."""
        try:
            call = Call(self._store, HIT, [Line(_PROBE, self._probe_key(), 1)], 4 * self._connect_timeout)
            connection = self.pool.wait(call, urgent=True)
            call.timeout = self._timeout
            reply = self.pool.ask_on(connection, _command(call, _IN_FULL, False), call)
        except Exception as fault:
            reply = fault
        if type(reply) is list or str(reply).startswith(REDIRECTS):
            return None
        self.pool.renew()
        return self.endpoint.describe(reply)

    def close(self) -> None:
        self._closed.set()
        self.pool.close()
        self._channels.close()
