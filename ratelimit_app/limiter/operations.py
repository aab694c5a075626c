"""Operations that code asks for by a policy's name, rather than by a request matching it."""

from typing import Any

from django.http import HttpRequest

from ratelimit_app import compat
from ratelimit_app.core.blocking import about_to_block
from ratelimit_app.core.counting import ANY_WINDOW, RATE, UNREAD, CounterResult, PolicyCheck
from ratelimit_app.engine import runtime
from ratelimit_app.engine.access import settled_by_rules
from ratelimit_app.engine.checks import build_check, checked_cost, effective_policy
from ratelimit_app.engine.pipeline import apply, finish
from ratelimit_app.engine.refunds import Change, adjust, owed
from ratelimit_app.engine.resets import reset_keys
from ratelimit_app.engine.state import RequestState
from ratelimit_app.engine.steps import Steps
from ratelimit_app.identity.caller import Caller
from ratelimit_app.identity.client import Client
from ratelimit_app.store.base import PEEK
from ratelimit_app.web.requests import STATE

Prepared = tuple[RequestState, PolicyCheck]

# The attribute of Django's request that holds what code has charged it, by policy, for `settle` to find.
_CHARGED_BY_CODE = "_ratelimit_charged"


def prepare(
    name: str, key: Any, cost: int | None, tier: str | None, may_wait: bool = True
) -> Prepared | None:
    """None if nothing applies. `key` is a request, or what Caller takes. May raise WouldBlock.

    Where an access rule applies, the state comes back refused or exempt.
    """
    if cost is not None:
        cost = checked_cost(cost)
    engine = runtime.engine()
    policy = engine and runtime.policy_named(engine, name)
    if not (engine and policy):
        return None
    snapshot = engine.snapshot
    if tier is not None and tier not in snapshot.tiers:
        raise ValueError(f"There is no tier named {tier!r}.")
    if compat.unloaded_by(key) is not None:
        about_to_block()
    client: Client
    if isinstance(http := compat.django_request(key), HttpRequest):
        client = Client(engine.identity, snapshot, http)
        client.enter_view(key)
    elif key is None and policy.key != ("global",):
        raise ValueError(f"The policy {name!r} counts each client apart, so it needs a key.")
    else:
        client = Caller(engine.identity, snapshot, policy.key, key)
    if policy.needs_identity or name in engine.clients.personally_overridden:
        client.identify()
    state = RequestState(engine, client, may_wait=may_wait)
    if engine.clients.has_rules:
        settled_by_rules(state, authenticated=True)
    client.tier = tier or client.tier
    if (counter := client.key(policy.key)) is None and not state.refusal:
        return None
    cost = policy.cost if cost is None else cost
    return state, build_check(state, effective_policy(state, policy), counter or client.name, cost)


def hit(state: RequestState, check: PolicyCheck, keep_slots: bool = False) -> Steps:
    if not _is_ruled_on(state):
        yield from apply(state, [check])
    yield from finish(state, None, keep_slots)
    if state.client.request is not None:
        vars(state.client.http).setdefault(_CHARGED_BY_CODE, {})[check.policy.name] = state, check
    # No status will follow, and the caller has said that this one counts.
    if check.policy.count_statuses and not check.retry:
        yield from settle(state, check, check.cost)


def peek(state: RequestState, check: PolicyCheck) -> Steps:
    if not _is_ruled_on(state):
        yield from apply(state, [check], PEEK)


def refund(state: RequestState, check: PolicyCheck) -> Steps:
    if state.exempt:  # it paid nothing, and may share the counter with those who did
        return
    _presume_counted(state, check)
    yield from adjust(state, [Change(check, result, -check.cost) for result in check.results])
    yield from peek(state, check)


def reset(state: RequestState, check: PolicyCheck) -> Steps:
    yield from reset_keys(state, check.policy, [check.key])
    yield from peek(state, check)


def charged(request: Any, name: str) -> Prepared | None:
    """What a request has been charged under a policy or, if nothing yet, what it would be."""
    http = compat.django_request(request)
    by_code: dict[str, Prepared] = vars(http).setdefault(_CHARGED_BY_CODE, {})
    state = getattr(http, STATE, None)
    if state and state.exempt:
        return None
    if name in by_code:
        return by_code[name]
    if state and name in state.checks:
        return state, state.checks[name]
    if prepared := prepare(name, request, 0, None):
        _presume_counted(*prepared)
        prepared[0].finish(None)
        by_code[name] = prepared
    return prepared


def settle(state: RequestState, check: PolicyCheck, cost: int) -> Steps:
    check.cost = cost
    # Until its request is answered, a policy that counts by status does not know whether to charge.
    undecided = check.policy.count_statuses and not state.finished
    is_free = state.status and not check.policy.counts(state.status)
    if state.refusal or state.exempt or check.retry or undecided or is_free:
        return
    counted = [result for result in check.results_of(RATE) if result.remaining != UNREAD]
    yield from adjust(state, [Change(check, each, units) for each in counted if (units := owed(each, cost))])


def _is_ruled_on(state: RequestState) -> bool:
    return state.exempt or state.refusal is not None


def _presume_counted(state: RequestState, check: PolicyCheck) -> None:
    """Give a check that no store has seen results that can be adjusted."""
    engine = state.engine
    check.results = [
        CounterResult(
            request,
            engine.fallback if engine.store.fails_for(request.key) else engine.store,
            remaining=0,
            window=ANY_WINDOW,
        )
        for request in check.requests
        if request.spec.kind is RATE
    ]
