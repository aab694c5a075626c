"""Operations that code asks for by a policy's name, rather than by a request matching it."""

from typing import Any

from django.http import HttpRequest

from ratelimit_app import process
from ratelimit_app.core.counting import BAN, RATE, UNREAD, Line, PolicyCheck
from ratelimit_app.engine import runtime
from ratelimit_app.engine.checks import build_check, checked_cost, rule_for
from ratelimit_app.engine.pipeline import decide, finish
from ratelimit_app.engine.refunds import adjust, counts, owed
from ratelimit_app.engine.state import RequestState
from ratelimit_app.engine.steps import InThread, Steps
from ratelimit_app.identity.caller import Caller
from ratelimit_app.identity.client import Client
from ratelimit_app.policies.counters import build_effective
from ratelimit_app.policies.reload import isolated_sql
from ratelimit_app.quotas.checkpoints import forget_quotas
from ratelimit_app.store.base import NO_MARK, PEEK, RESET, Call, Store
from ratelimit_app.web.requests import STATE

Prepared = tuple[RequestState, PolicyCheck]

# The attribute of Django's request that holds what code has charged it, by policy, for `settle` to find.
_CHARGED_BY_CODE = "_ratelimit_charged"


def prepare(name: str, key: Any, cost: int | None, tier: str | None) -> Prepared | None:
    """None if nothing applies. `key` is a value, a user or a request. May raise WouldBlock."""
    if cost is not None:
        cost = checked_cost(cost)
    engine = runtime.engine()
    policy = engine and runtime.policy_named(engine, name)
    if not (engine and policy):
        return None
    snapshot = engine.snapshot
    if tier is not None and tier not in snapshot.tiers:
        raise ValueError(f"There is no tier named {tier!r}.")
    client: Client
    if isinstance(http := getattr(key, "_request", key), HttpRequest):
        client = Client(engine.identity, snapshot, http)
        client.request = key
    elif key is None and policy.key != ("global",):
        raise ValueError(f"The policy {name!r} counts each client apart, so it needs a key.")
    else:
        client = Caller(engine.identity, snapshot, policy.key, key)
    if policy.needs_identity or name in engine.directory.personally_overridden:
        client.identify()
    client.tier = tier or client.tier
    if (counter := client.key(policy.key)) is None:
        return None
    state = RequestState(engine, client, None)
    cost = policy.cost if cost is None else cost
    return state, build_check(state, rule_for(state, policy), counter, cost)


def hit(state: RequestState, charge: PolicyCheck, keep_slots: bool = False) -> Steps:
    yield from decide(state, charges=[charge])
    yield from finish(state, None, keep_slots)
    if state.client.request is not None:
        vars(state.client.http).setdefault(_CHARGED_BY_CODE, {})[charge.rule.policy.name] = state, charge
    # No status will follow, and the caller has said that this one counts.
    if charge.rule.policy.count_statuses and not charge.retry:
        yield from settle(state, charge, charge.cost)


def peek(state: RequestState, charge: PolicyCheck) -> Steps:
    return decide(state, operation=PEEK, charges=[charge])


def refund(state: RequestState, charge: PolicyCheck) -> Steps:
    lines = _rate_lines(state, charge)
    yield from adjust(state, [(line, -charge.cost) for line in lines])
    yield from peek(state, charge)


def reset(state: RequestState, charge: PolicyCheck) -> Steps:
    """Forget the key's usage and ban under every tier's rows. Slots stay: their requests still run."""
    engine, policy = state.engine, charge.rule.policy
    every_row = build_check(state, build_effective(policy, policy.limits), charge.key, 0)
    lines = [line for line in charge.lines + every_row.lines if line.counter.kind in (RATE, BAN)]
    for line in lines:
        engine.refusals.pop(line.key, None)
        engine.leases.drop(line.key)
    yield Call(engine.store, RESET, lines, state.timeout, state.now)
    yield Call(engine.fallback, RESET, lines, 0, state.now)
    if engine.store.redis:
        yield InThread(_forget_checkpoints, engine.store, [line.key for line in lines])
    yield from peek(state, charge)


def _forget_checkpoints(store: Store, keys: list[str]) -> None:
    try:
        with isolated_sql():
            forget_quotas(store, keys)
    except Exception as error:
        process.report("database", "Cannot drop the checkpoints of a quota that was reset: %s", error)


def charged(request: Any, name: str) -> Prepared | None:
    """What a request has been charged under a policy or, if nothing yet, what it would be."""
    http = getattr(request, "_request", request)
    by_code: dict[str, Prepared] = vars(http).setdefault(_CHARGED_BY_CODE, {})
    state = getattr(http, STATE, None)
    if state and state.exempt:
        return None
    if name in by_code:
        return by_code[name]
    if state and name in state.checks:
        return state, state.checks[name]
    if prepared := prepare(name, request, 0, None):
        _rate_lines(*prepared)
        prepared[0].finished = True
        by_code[name] = prepared
    return prepared


def settle(state: RequestState, charge: PolicyCheck, cost: int) -> Steps:
    charge.cost = cost
    policy = charge.rule.policy
    # Until its request is answered, a policy that counts by status does not know whether to charge.
    undecided = policy.count_statuses and not state.finished
    if state.refusal or charge.retry or undecided or (state.status and not counts(policy, state.status)):
        return
    lines = [line for line in charge.lines if line.counter.kind is RATE and line.remaining != UNREAD]
    yield from adjust(state, [(line, units) for line in lines if (units := owed(line, cost))])


def _rate_lines(state: RequestState, charge: PolicyCheck) -> list[Line]:
    """Ready lines that no store has seen for an adjustment."""
    engine = state.engine
    lines = [line for line in charge.lines if line.counter.kind is RATE]
    for line in lines:
        line.store = engine.fallback if engine.store.fails_for(line.key) else engine.store
        line.mark, line.remaining = NO_MARK, 0
    return lines
