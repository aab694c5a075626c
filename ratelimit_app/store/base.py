"""What every store does, and the call that it answers. The protocol is described in lua/decide.lua."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ratelimit_app.core.counting import Line

if TYPE_CHECKING:
    from redis import Redis

# Operations.
HIT = "hit"
HOLD = "hold"
PEEK = "peek"
ADJUST = "adjust"
RESET = "reset"

# Verdicts. Every one but the first comes from the script.
UNANSWERED = -1
REFUSED = 0
ADMITTED = 1
MUST_WAIT = 2

NO_MARK = -1  # gives back the newest units, whenever they were charged
NO_CAP = 10**12  # as the longest wait


class Call:
    """One atomic question to a store. Its times are in milliseconds, but `timeout` is in seconds."""

    __slots__ = (
        "at",
        "lines",
        "longest_wait",
        "now",
        "operation",
        "store",
        "timeout",
        "verdict",
        "wait",
        "waited",
    )
    at: int  # the store's time

    def __init__(
        self,
        store: "Store",
        operation: str,
        lines: list[Line],
        timeout: float,
        now: int | None = None,
        longest_wait: int = NO_CAP,
    ) -> None:
        self.store = store
        self.operation = operation
        self.lines = lines
        self.timeout = timeout  # the store subtracts what it takes
        self.now = now  # None leaves the time to the store
        self.longest_wait = longest_wait
        self.waited = 0
        self.verdict = UNANSWERED
        self.wait = 0

    def run(self) -> None:
        self.store.run(self)

    async def arun(self) -> None:
        await self.store.arun(self)

    def arguments(self) -> list[str | int]:
        """The script's keys, followed by its arguments."""
        keys: list[str | int] = []
        arguments: list[str | int] = [
            self.operation,
            "" if self.now is None else self.now,
            self.longest_wait,
            self.waited,
        ]
        for line in self.lines:
            keys.append(line.key)
            arguments += line.counter.spec, line.cost, line.extra
        return keys + arguments

    def read(self, reply: Sequence[int]) -> None:
        self.verdict, self.at, self.wait = reply[:3]
        start = 3
        for line in self.lines:
            line.retry, line.remaining, line.reset, line.taken, line.mark = reply[start : start + 5]
            line.store = self.store
            start += 5


class Store(ABC):
    prefix = ""  # starts every key
    failing = False  # whether calls are going unanswered just now

    @abstractmethod
    def run(self, call: Call) -> None:
        """Answer the call, or leave it UNANSWERED. Never raise, and never send it twice."""

    async def arun(self, call: Call) -> None:
        self.run(call)

    def fails_for(self, key: str) -> bool:
        return self.failing

    @property
    def redis(self) -> "Redis | None":
        """A client for work away from requests, with timeouts and no retries. None without Redis."""
        return None

    @abstractmethod
    def clear(self) -> None:
        """Forget everything under the prefix."""

    def close(self) -> None:  # noqa: B027
        """Let go of connections and threads."""
