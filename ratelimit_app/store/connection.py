"""One socket to Redis. redis-py opens it; calls then use it directly, under one deadline each."""

import select
import socket
import ssl
from time import monotonic
from typing import Any

import hiredis

from ratelimit_app.store.base import Call
from ratelimit_app.store.script import SCRIPT

# How closely a wait is watched. A reply that is there at the first look costs its call at most this much,
# however late the process looked: a busy process must not pass for a slow Redis.
TICK = 0.01
# A Redis on the same host answers sooner than a thread can sleep and be woken, so a call first watches the
# socket for this long. Where that fails, as over a network or with no core to spare, it is tried only rarely.
WATCH = 80e-6
_MOST_MISSES = 8  # more than hits
_CALLS_BETWEEN_TRIALS = 500

NOT_READY = (BlockingIOError, ssl.SSLWantReadError, ssl.SSLWantWriteError)
_ONE_TLS_RECORD = 16384
# Keeps an idle connection in the tables of firewalls, and finds out when its other end is gone.
_KEEPALIVE = {"TCP_KEEPIDLE": 30, "TCP_KEEPINTVL": 5, "TCP_KEEPCNT": 3}


class Connection:
    def __init__(self, opened: Any) -> None:
        self._opened = opened
        opened.send_command("SCRIPT", "LOAD", SCRIPT)
        opened.read_response()

        self.socket: socket.socket = opened._sock
        self.socket.setblocking(False)
        if self.socket.family in (socket.AF_INET, socket.AF_INET6):
            self.socket.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
            for name in _KEEPALIVE.keys() & vars(socket):
                self.socket.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), _KEEPALIVE[name])
        self.replies = hiredis.Reader()
        self._misses = self._sleep_for = 0
        self.retired = False  # to be closed as soon as nothing waits on it
        # Takes milliseconds. When no reply is due, readable means that Redis has hung up.
        self.readable: Any = self._select
        if hasattr(select, "poll"):
            poller = select.poll()
            poller.register(self.socket, select.POLLIN)
            self.readable = poller.poll

    def _select(self, milliseconds: float) -> list[Any]:
        return select.select([self.socket], [], [], milliseconds / 1000)[0]

    def ask(self, command: bytes, call: Call, skipped: int) -> Any:
        """Send a command and return its reply, the one after `skipped` others. An error reply is returned."""
        allowed, started = call.timeout, monotonic()
        try:
            sent = self.socket.send(command)
        except NOT_READY:
            sent = 0
        reply = False
        usual = sent == len(command) and allowed > TICK and not skipped
        if usual and (self.watch(started) or self.readable(TICK * 1000)):
            self.receive()
            reply = self.replies.gets()
        if reply is not False:
            spent = monotonic() - started
            call.timeout -= min(TICK, spent)
            return reply
        try:
            return self._finish(command[sent:], skipped, started + allowed)
        finally:
            call.timeout -= monotonic() - started

    def watch(self, started: float) -> bool:
        """Watch for the reply without sleeping, for as long as that has been paying off."""
        if self._sleep_for:
            self._sleep_for -= 1
        else:
            readable, until = self.readable, started + WATCH
            while monotonic() < until:
                if readable(0):
                    self._misses = self._misses and self._misses - 1
                    return True
            self._misses += 1
            if self._misses == _MOST_MISSES:
                self._misses, self._sleep_for = 0, _CALLS_BETWEEN_TRIALS
        return False

    def _finish(self, unsent: bytes, skipped: int, deadline: float) -> Any:
        if unsent:
            self.socket.settimeout(max(0, deadline - monotonic()))
            self.socket.sendall(unsent)
            self.socket.setblocking(False)
        for _ in range(skipped + 1):
            while (reply := self.replies.gets()) is False:
                if not self.readable(max(0, deadline - monotonic()) * 1000):
                    raise TimeoutError("No answer in time")
                self.receive()
        return reply

    def receive(self) -> None:
        try:
            data = self.socket.recv(_ONE_TLS_RECORD)
        except NOT_READY:
            return
        if not data:
            raise ConnectionError("Redis closed the connection")
        self.replies.feed(data)

    def close(self) -> None:
        self._opened.disconnect()
