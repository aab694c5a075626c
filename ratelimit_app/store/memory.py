"""The script in this process. It counts for replay, while Redis is down, and when STORE is `memory`."""

import time

from lupa.lua51 import LuaRuntime

from ratelimit_app.store.base import Call, Store
from ratelimit_app.store.script import SCRIPT, lua_file


class MemoryStore(Store):
    """Keeps at least the `capacity` keys last used, and at most twice as many."""

    def __init__(self, capacity: int = 100_000) -> None:
        self._capacity = capacity
        self.clear()

    def run(self, call: Call) -> None:
        # lupa lets one thread at a time into a runtime, which makes the call atomic.
        call.read(self._script(time.time_ns() // 1_000_000, len(call.lines), *call.arguments()))

    def clear(self) -> None:
        runtime = LuaRuntime(register_eval=False, register_builtins=False)
        self._script = runtime.execute(lua_file("memory"), SCRIPT, self._capacity)
