"""Notices that every process can read, each until it expires. Never used while a request waits."""

import json
from typing import Any, cast

from ratelimit_app.core.clock import process_clock
from ratelimit_app.store.base import Store

Notice = tuple[Any, ...]

# Notices expire by their score. This only clears away a board that is no longer used.
_KEY_LIFETIME = 35 * 86_400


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
        if (redis := self._store.redis) is None:
            self._local = notices if replace else self.read() | notices
            return
        pipeline = redis.pipeline(transaction=False)
        pipeline.zremrangebyscore(self._key, "-inf", "+inf" if replace else process_clock.time())
        if notices:
            pipeline.zadd(self._key, {json.dumps(notice): until for notice, until in notices.items()})
            pipeline.expire(self._key, _KEY_LIFETIME)
        pipeline.execute()

    def read(self) -> dict[Notice, float]:
        """The notices that still hold."""
        now = process_clock.time()
        if (redis := self._store.redis) is None:
            return {notice: until for notice, until in self._local.items() if until > now}
        found = redis.zrangebyscore(self._key, f"({now}", "+inf", withscores=True)
        return {tuple(json.loads(text)): until for text, until in cast("list[tuple[bytes, float]]", found)}
