"""The values that pass between the pipeline, the store and the recorder. Times are in milliseconds."""

from dataclasses import dataclass
from enum import StrEnum
from typing import Any

from ratelimit_app.core.decision import Decision
from ratelimit_app.core.policy import Limit, Policy

NEVER = -1  # a line's `retry` when its cost can never fit
UNREAD = -1  # a line's `remaining` until a store has answered

# What a counter keeps.
RATE = "rate"
SLOTS = "concurrency"
BAN = "ban"
BREAKER = "breaker"


@dataclass(frozen=True, slots=True, eq=False)
class Counter:
    """One piece of state that a policy keeps for each key, ready for the script."""

    kind: str
    suffix: str  # ends the key's name
    spec: str  # the script's argument
    size: int = 0  # the most units that can be left
    limit: Limit | None = None  # None for a ban or a breaker
    name: str = ""  # as in "api-1m"
    public: bool = False  # may be shown to the client
    enforced: bool = True
    leased: bool = False


@dataclass(frozen=True, slots=True, eq=False)
class EffectivePolicy:
    """A policy as it applies to one kind of client."""

    policy: Policy
    counters: tuple[Counter, ...]
    memorable: bool  # a refusal stays true until its retry time
    leased: bool
    shadow: bool
    follows_up: bool  # the store must be told how the request ended


class Line:
    """One counter's part in a call to the store, and then the store's answer."""

    __slots__ = (
        "__weakref__",
        "cost",
        "counter",
        "earlier",
        "extra",
        "key",
        "mark",
        "remaining",
        "reset",
        "retry",
        "store",
        "taken",
    )
    reset: int  # when units next come back, in Unix time
    mark: int  # names the window that was charged, for a give-back
    store: Any  # the store that answered

    def __init__(self, counter: Counter, key: str, cost: int, extra: int | str = 0) -> None:
        self.counter = counter
        self.key = key
        self.cost = cost
        self.extra = extra  # see lua/decide.lua
        self.retry = 0  # 0 if the cost fits, else how long until it does, or NEVER
        self.remaining = UNREAD
        self.taken = 0
        self.earlier: tuple[tuple[int, int], ...] = ()  # the mark and `taken` before each later charge

    def adjustment(self, units: int) -> "Line":
        """A line that changes what this one took, in the window and store that it was taken from."""
        line = Line(self.counter, self.key, units, self.mark if self.counter.kind == RATE else self.extra)
        line.store = self.store
        return line


class Outcome(StrEnum):
    ALLOWED = "allowed"
    LIMITED = "limited"
    BANNED = "banned"
    BREAKER_OPEN = "breaker"
    STORE_DOWN = "store_down"
    BLOCKED = "blocked"


_OUTCOMES = {BAN: Outcome.BANNED, BREAKER: Outcome.BREAKER_OPEN}


@dataclass(slots=True, eq=False)
class PolicyCheck:
    """One policy's part in one request."""

    rule: EffectivePolicy
    key: str  # subjects joined by "|"; anything that might be a secret is already hashed
    cost: int
    lines: list[Line]

    @property
    def shadow(self) -> bool:
        return self.rule.shadow

    @property
    def retry(self) -> int:
        """0 if this policy let the request through, else how long until it would, or NEVER."""
        retries = [line.retry for line in self.lines]
        return NEVER if NEVER in retries else max(retries, default=0)

    @property
    def outcome(self) -> Outcome:
        """What this policy answered or, in shadow mode, would have."""
        outcome = Outcome.ALLOWED
        for line in self.lines:
            if line.retry:
                if line.remaining == UNREAD:
                    return Outcome.STORE_DOWN
                outcome = _OUTCOMES.get(line.counter.kind, Outcome.LIMITED)
        return outcome


@dataclass(slots=True, eq=False)
class Event:
    """A request that met a policy or was blocked, once all its stages are over."""

    at: int
    checks: dict[str, PolicyCheck]  # by policy name
    refusal: Decision | None
    client: str  # a subject: who signed in if a policy needed to know, else the address
    tier: str  # "" if no policy needed to know
    endpoint: str  # the URL pattern; "" for a 404, or outside a request
    method: str  # as the client sent it
    path: str  # without the query or anything like a secret; "" where no policy can have objected
    waited: int = 0  # how long it was held for its turn
