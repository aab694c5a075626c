"""What every store does, and the call that it answers. The protocol is described in lua/decide.lua."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from ratelimit_app.core.budget import Budget
from ratelimit_app.core.counting import CounterRequest, CounterResult, make

# Operations.
HIT = "hit"
HOLD = "hold"
PEEK = "peek"
ADJUST = "adjust"
RESET = "reset"

# Verdicts.
REFUSED = 0
ADMITTED = 1
MUST_WAIT = 2

NO_CAP = 10**12  # as the longest wait
_BATCH = 100  # requests wait while Redis runs a script, so each call stays short


class Reply(NamedTuple):
    verdict: int
    at: int  # the store's time
    wait: int
    results: list[CounterResult]  # in the order of the requests


@dataclass(slots=True, eq=False)
class Call:
    """One atomic question to a store, as a step of the pipeline. Its times are in milliseconds."""

    store: "Store"
    operation: str
    requests: list[CounterRequest]
    budget: Budget
    now: int | None = None  # None leaves the time to the store
    longest_wait: int = NO_CAP
    waited: int = 0
    reply: Reply | None = None  # stays None if the store gives no answer

    def run(self) -> None:
        self.reply = self.store.answer(self)

    async def arun(self) -> None:
        self.reply = await self.store.aanswer(self)

    def arguments(self) -> list[str | int]:
        """The number of keys, the keys and the arguments, as EVAL takes them."""
        keys: list[str | int] = [len(self.requests)]
        now = "" if self.now is None else self.now
        arguments: list[str | int] = [self.operation, now, self.longest_wait, self.waited]
        for each in self.requests:
            keys.append(each.key)
            arguments += each.spec.encoded, each.cost, each.holder or each.batch or each.window
        return keys + arguments

    def parse(self, numbers: Sequence[int]) -> Reply:
        results, start = [], 3
        for request in self.requests:
            results.append(make(CounterResult, (request, self.store, *numbers[start : start + 5])))
            start += 5
        return make(Reply, (numbers[0], numbers[1], numbers[2], results))


def batched_calls(
    store: "Store", operation: str, requests: list[CounterRequest], timeout: float, now: int | None
) -> Iterator[Call]:
    """For many counters that need not be handled atomically, away from requests."""
    for start in range(0, len(requests), _BATCH):
        yield Call(store, operation, requests[start : start + _BATCH], Budget(timeout), now)


class Store(ABC):
    prefix = ""  # starts every key
    shared = False  # by all processes

    @abstractmethod
    def answer(self, call: Call) -> Reply | None:
        """None if there is no answer. It never raises, and never runs a call twice."""

    async def aanswer(self, call: Call) -> Reply | None:
        return self.answer(call)

    @property
    def failing(self) -> bool:
        """Whether any counter cannot be charged just now."""
        return False

    def fails_for(self, key: str) -> bool:
        return False

    @abstractmethod
    def clear(self) -> None:
        """Forget everything under the prefix."""

    def close(self) -> None:  # noqa: B027
        """Let go of connections."""
