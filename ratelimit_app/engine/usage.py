"""Where a client stands in each policy, read in one call that charges nothing."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass

from ratelimit_app.core.counting import BAN, BREAKER, NEVER, RATE, UNREAD, Line, PolicyCheck
from ratelimit_app.core.policy import Limit, Policy
from ratelimit_app.engine.checks import build_check, rule_for
from ratelimit_app.engine.engine import Engine
from ratelimit_app.engine.pipeline import decide
from ratelimit_app.engine.state import RequestState
from ratelimit_app.engine.steps import run
from ratelimit_app.engine.verdicts import reset_time
from ratelimit_app.identity.client import Client
from ratelimit_app.policies.compiled import CompiledPolicy
from ratelimit_app.store.base import PEEK

_PERSONAL_PARTS = frozenset({"client", "ip", "user", "api_key", "token", "application", "organization"})
# Alone, these name a counter that strangers share. Beside a personal part they do no harm.
_SHARED_PARTS = frozenset({"tier", "region", "user_agent", "global"})


@dataclass(frozen=True, slots=True)
class Allowance:
    """One limit, after overrides and load. Times are in seconds; what was not read is None."""

    name: str  # as in the RateLimit header
    limit: Limit
    size: int
    remaining: int | None = None
    reset_at: float | None = None  # also None while nothing is used, and for concurrency
    retry_after: float | None = None  # 0 if a request fits now; also None if it never will

    @property
    def used(self) -> int | None:
        return None if self.remaining is None else max(0, self.size - self.remaining)


@dataclass(frozen=True, slots=True)
class Standing:
    policy: Policy
    key: str | None  # None if the counter was not to be read
    allowances: tuple[Allowance, ...]  # empty for a client without a limit
    banned_until: float | None = None
    store_failed: bool = False  # so the figures are missing, or only this process's


def counts_one_client(policy: Policy) -> bool:
    """Whether a client has exactly one counter, which is its own.

    Other key parts differ from request to request, and a caller could set them to name a stranger's counter.
    """
    parts = set(policy.key)
    return bool(parts & _PERSONAL_PARTS) and parts <= _PERSONAL_PARTS | _SHARED_PARTS


def standings(
    engine: Engine,
    client: Client,
    policies: Iterable[CompiledPolicy],
    readable: Callable[[Policy], bool] = counts_one_client,
) -> list[Standing]:
    """Give an identified client's limits in each policy, and its usage in those that are `readable`."""
    keys = [(policy, client.key(policy.key) if readable(policy.policy) else None) for policy in policies]
    return standings_under(engine, client, keys)


def standings_under(
    engine: Engine, client: Client, keys: Iterable[tuple[CompiledPolicy, str | None]]
) -> list[Standing]:
    """The same, for counters that the caller names. Under None, only the limits are given."""
    state = RequestState(engine, client, None)
    rows: list[tuple[PolicyCheck, str | None]] = []
    for policy, key in keys:
        charge = build_check(state, rule_for(state, policy), key or "", policy.cost)
        charge.lines = [line for line in charge.lines if line.counter.kind is not BREAKER]
        rows.append((charge, key))
    run(decide(state, operation=PEEK, charges=[charge for charge, key in rows if key]))
    return [_standing(state, charge, key) for charge, key in rows]


def _standing(state: RequestState, charge: PolicyCheck, key: str | None) -> Standing:
    read = [line for line in charge.lines if line.remaining != UNREAD]
    bans = (line.reset / 1000 for line in read if line.counter.kind is BAN and line.retry)
    answered = [line for line in read if line.store is state.engine.store]
    return Standing(
        charge.rule.policy,
        key,
        tuple(_allowance(state, line, line.counter.limit) for line in charge.lines if line.counter.limit),
        banned_until=next(bans, None),
        store_failed=bool(key) and len(answered) < len(charge.lines),
    )


def _allowance(state: RequestState, line: Line, limit: Limit) -> Allowance:
    counter = line.counter
    if line.remaining == UNREAD:
        return Allowance(counter.name, limit, counter.size)
    refills = counter.kind is RATE and line.remaining < counter.size
    return Allowance(
        counter.name,
        limit,
        counter.size,
        line.remaining,
        reset_at=reset_time(state, line) / 1000 if refills else None,
        retry_after=None if line.retry == NEVER else line.retry / 1000,
    )
