"""Reads a client's usage, in one call that charges nothing."""

from collections.abc import Iterable

from ratelimit_app.core.counting import BAN, BREAKER, NEVER, RATE, UNREAD, Line, PolicyCheck
from ratelimit_app.core.policy import Limit, Policy
from ratelimit_app.core.usage import KeyUsage, Usage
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


def counts_one_client(policy: Policy) -> bool:
    """Whether a client has exactly one counter, which is its own.

    Other key parts differ from request to request, and a caller could set them to name a stranger's counter.
    """
    parts = set(policy.key)
    return bool(parts & _PERSONAL_PARTS) and parts <= _PERSONAL_PARTS | _SHARED_PARTS


def own_usage(engine: Engine, client: Client, policies: Iterable[CompiledPolicy]) -> list[KeyUsage]:
    """Give an identified client's limits in each policy, and its usage where the counter is its own."""
    keys = [(each, client.key(each.key) if counts_one_client(each.policy) else None) for each in policies]
    return read_usage(engine, client, keys)


def read_usage(
    engine: Engine, client: Client, keys: Iterable[tuple[CompiledPolicy, str | None]]
) -> list[KeyUsage]:
    """The same, for counters that the caller names. Under None, only the limits are given."""
    state = RequestState(engine, client, None)
    rows: list[tuple[PolicyCheck, str | None]] = []
    for policy, key in keys:
        charge = build_check(state, rule_for(state, policy), key or "", policy.cost)
        charge.lines = [line for line in charge.lines if line.counter.kind is not BREAKER]
        rows.append((charge, key))
    run(decide(state, operation=PEEK, charges=[charge for charge, key in rows if key]))
    return [_key_usage(state, charge, key) for charge, key in rows]


def _key_usage(state: RequestState, charge: PolicyCheck, key: str | None) -> KeyUsage:
    now = state.engine.clock.time()
    read = [line for line in charge.lines if line.remaining != UNREAD]
    ban_end = next((line.reset / 1000 for line in read if line.counter.kind is BAN and line.retry), None)
    answered = [line for line in read if line.store is state.engine.store]
    return KeyUsage(
        charge.rule.policy,
        key,
        tuple(_usage(state, line, line.counter.limit, now) for line in charge.lines if line.counter.limit),
        banned_until=ban_end,
        banned_for=None if ban_end is None else ban_end - now,
        store_failed=bool(key) and len(answered) < len(charge.lines),
    )


def _usage(state: RequestState, line: Line, limit: Limit, now: float) -> Usage:
    counter = line.counter
    if line.remaining == UNREAD:
        return Usage(counter.name, limit, counter.size)
    refills = counter.kind is RATE and line.remaining < counter.size
    reset_at = reset_time(state, line) / 1000 if refills else None
    return Usage(
        counter.name,
        limit,
        counter.size,
        line.remaining,
        reset_at=reset_at,
        reset_after=None if reset_at is None else reset_at - now,
        retry_after=None if line.retry == NEVER else line.retry / 1000,
    )
