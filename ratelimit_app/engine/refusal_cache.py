"""Refusals that this process has just been given, so that a flood costs no round trips."""

from typing import NamedTuple

from ratelimit_app.core.bounded import Bounded
from ratelimit_app.core.clock import steady_milliseconds
from ratelimit_app.core.counting import NEVER, Line
from ratelimit_app.store.base import REFUSED, Call

# Another process may reset the counter or give units back, and this is how long that can go unnoticed.
_LONGEST = 1000


class _Refusal(NamedTuple):
    lines: list[Line]
    store_time: int
    since: int
    lifetime: int


class RefusalCache(Bounded[str, _Refusal]):
    """By the key of the counter that refused for longest."""

    def __init__(self) -> None:
        super().__init__(10_000)

    def remember(self, lines: list[Line], call: Call) -> None:
        refusing = (line for line in lines if line.counter.enforced)
        longest = max(refusing, key=lambda line: _LONGEST if line.retry == NEVER else line.retry)
        lifetime = _LONGEST if longest.retry == NEVER else min(longest.retry, _LONGEST)
        self.put(longest.key, _Refusal(lines, call.at, steady_milliseconds(call.now), lifetime))

    def answer(self, call: Call) -> bool:
        """Answer a call as the store did, if it asks the very same thing."""
        for line in call.lines:
            if refusal := self.get(line.key):
                age = steady_milliseconds(call.now) - refusal.since
                if not 0 <= age < refusal.lifetime:
                    self.pop(line.key, None)
                elif _same_question(call.lines, refusal.lines):
                    for asked, known in zip(call.lines, refusal.lines, strict=True):
                        asked.retry = max(0, known.retry - age) if known.retry > 0 else known.retry
                        asked.remaining, asked.reset = known.remaining, known.reset
                        asked.store, asked.mark = call.store, 0
                    call.verdict, call.at = REFUSED, refusal.store_time + age
                    return True
        return False


def _same_question(asked: list[Line], known: list[Line]) -> bool:
    if len(asked) != len(known):
        return False
    for one, other in zip(asked, known, strict=True):
        if one.counter is not other.counter or one.key != other.key or one.cost != other.cost:
            return False
    return True
