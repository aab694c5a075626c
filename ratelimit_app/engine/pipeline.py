"""The one path of every request. Adapters match it to policies, `decide` at each stage, then `finish`.

Every call here costs each request, so the usual case is written out and only the rare ones are called.
"""

from ratelimit_app import process
from ratelimit_app.analytics.redaction import logged_path
from ratelimit_app.core.clock import steady_milliseconds
from ratelimit_app.core.counting import Event, Line, PolicyCheck
from ratelimit_app.engine.checks import plan
from ratelimit_app.engine.fallback import fall_back
from ratelimit_app.engine.queueing import wait_for_turn
from ratelimit_app.engine.refunds import adjust, changes_at_end
from ratelimit_app.engine.signals import send_signals
from ratelimit_app.engine.state import RequestState
from ratelimit_app.engine.steps import InThread, Steps
from ratelimit_app.engine.verdicts import refusal_of
from ratelimit_app.signals import client_banned, request_refused
from ratelimit_app.store.base import ADMITTED, HIT, MUST_WAIT, NO_CAP, REFUSED, UNANSWERED, Call


def decide(
    state: RequestState,
    authenticated: bool = True,
    operation: str = HIT,
    charges: list[PolicyCheck] | None = None,
) -> Steps:
    """One stage: identify the client, then check and charge its pending policies in one atomic call.

    An adapter that names its own keys passes `charges`. The result is `state.refusal`, or None.
    """
    if charges is None:
        try:
            charges = plan(state, authenticated)
        except process.WouldBlock:
            yield (planning := InThread(plan, state, authenticated))
            charges = planning.result

    lines: list[Line] = []
    memorable, leased = operation == HIT, False
    for charge in charges:
        rule = charge.rule
        state.checks[rule.policy.name] = charge
        lines += charge.lines
        # While a dearer request is refused, cheaper ones pass and put off its retry.
        memorable = memorable and rule.memorable and charge.cost == rule.policy.cost
        leased = leased or (rule.leased and operation == HIT)
        if rule.follows_up:
            state.follows_up = True
        if rule.shadow:
            state.shadowed = True
    if not lines:
        return

    engine, longest_wait = state.engine, state.longest_wait
    if longest_wait is None:
        longest_wait = NO_CAP if process.thread.on_event_loop else engine.longest_sleep
    call = Call(engine.store, operation, lines, state.timeout, state.now, longest_wait)
    remembered = memorable and engine.refusals and engine.refusals.answer(call)
    if leased and not remembered:
        engine.leases.spend(call, sent_at := steady_milliseconds(call.now))
    if call.lines and not remembered:
        yield call
        if call.verdict == UNANSWERED:
            fall_back(state, call, charges)
        if call.verdict == MUST_WAIT and operation == HIT:
            yield from wait_for_turn(state, call, charges)
        if call.verdict == REFUSED and memorable and call.store is engine.store:
            engine.refusals.remember(lines, call)
        elif call.verdict == ADMITTED and leased:
            engine.leases.keep(call, sent_at)

    state.at, state.timeout = call.at, call.timeout
    if call.verdict == REFUSED:
        state.refusal = refusal_of(state)
    elif state.follows_up:
        engine.keep_renewing(lines)


def finish(state: RequestState, status: int | None, keep_slots: bool = False) -> Steps:
    """Once a request is answered: decide what no stage reached, put the charges right, and record it."""
    state.finished = True
    if state.refusal:
        status = None
    elif state.pending is not None:
        yield from decide(state)
        state.refused_late = state.refusal is not None

    state.status = status
    engine, client, refusal = state.engine, state.client, state.refusal
    http, route = client.http, client.http.resolver_match
    if state.follows_up and status and status >= 500:
        engine.breakers.note_failure(state.checks, route.route if route else "")
    if state.follows_up or refusal or state.exempt:
        changes = changes_at_end(state, status, keep_slots)
        if changes:
            yield from adjust(state, changes)
    if refusal and engine.sends_signals and (request_refused.receivers or client_banned.receivers):
        yield InThread(send_signals, state)

    if state.checks or refusal:
        at = state.at or round(engine.clock.time() * 1000)
        endpoint = route.route or "/" if route else ""
        method, waited = http.method or "", state.waited
        path = logged_path(http) if refusal or state.shadowed else ""
        engine.record(
            Event(at, state.checks, refusal, client.name, client.tier, endpoint, method, path, waited)
        )
