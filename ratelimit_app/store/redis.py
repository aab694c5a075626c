"""Counters on Redis."""

import time

from redis import ConnectionPool, Redis, RedisError
from redis.exceptions import NoScriptError

from ratelimit_app.store.base import Call, Store
from ratelimit_app.store.script import SCRIPT, SHA


class RedisStore(Store):
    def __init__(self, pool: ConnectionPool, timeout: float) -> None:
        options = {**pool.connection_kwargs, "socket_timeout": timeout, "socket_connect_timeout": timeout}
        self._client = Redis(connection_pool=ConnectionPool(pool.connection_class, **options))

    def run(self, call: Call) -> None:
        if call.timeout <= 0:
            return
        started = time.monotonic()
        try:
            try:
                call.read(self._client.evalsha(SHA, len(call.lines), *call.arguments()))
            except NoScriptError:
                call.read(self._client.eval(SCRIPT, len(call.lines), *call.arguments()))
            self.failing = False
        except RedisError:
            self.failing = True
        call.timeout -= time.monotonic() - started

    @property
    def redis(self) -> Redis:
        return self._client

    def clear(self) -> None:
        for key in self._client.scan_iter(f"{self.prefix}*", 1000):
            self._client.unlink(key)

    def close(self) -> None:
        self._client.connection_pool.disconnect()
