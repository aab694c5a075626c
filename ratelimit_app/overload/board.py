"""Notices that every process can read, each until it expires."""

import json
from typing import Any

from ratelimit_app.core.clock import process_clock
from ratelimit_app.store.base import Store
from ratelimit_app.store.redis import RedisStore
from ratelimit_app.store.script import Script

Notice = tuple[Any, ...]

# Notices expire by their score. This only clears away a board that is no longer used.
_KEY_LIFETIME = 35 * 86_400
_POST = Script("""
redis.call('ZREMRANGEBYSCORE', KEYS[1], '-inf', ARGV[1])
for index = 3, #ARGV, 2 do redis.call('ZADD', KEYS[1], ARGV[index], ARGV[index + 1]) end
redis.call('EXPIRE', KEYS[1], ARGV[2])
""")


class Board:
    """A sorted set in Redis, or with the memory store a dict. Its methods may raise RedisError."""

    def __init__(self, store: Store, name: str) -> None:
        self._store, self._name = store, name
        self._local: dict[Notice, float] = {}

    @property
    def _key(self) -> str:
        return f"{self._store.prefix}{{overload}}:{self._name}"

    def post(self, notices: dict[Notice, float], *, replace: bool = False) -> None:
        """Each notice comes with the Unix time at which it expires."""
        if not isinstance(self._store, RedisStore):
            self._local = notices if replace else self.read() | notices
            return
        scored = (each for notice, until in notices.items() for each in (until, json.dumps(notice)))
        self._store.evaluate(
            _POST, [self._key], "+inf" if replace else process_clock.time(), _KEY_LIFETIME, *scored
        )

    def read(self) -> dict[Notice, float]:
        """The notices that still hold."""
        now = process_clock.time()
        if not isinstance(self._store, RedisStore):
            return {notice: until for notice, until in self._local.items() if until > now}
        found = self._store.execute("ZRANGEBYSCORE", self._key, f"({now}", "+inf", "WITHSCORES")
        return {
            tuple(json.loads(text)): float(until) for text, until in zip(found[::2], found[1::2], strict=True)
        }
