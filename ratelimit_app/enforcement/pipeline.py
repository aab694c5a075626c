"""The one path of every request. Adapters match it to policies, `decide` at each stage, then `conclude`.

Every call here costs each request, so the usual case is written out and only the rare ones are called.
"""

from ratelimit_app import process
from ratelimit_app.core.clock import steady_milliseconds
from ratelimit_app.core.counting import Charge, Event, Line
from ratelimit_app.enforcement.adjusting import adjust, changes_at_end
from ratelimit_app.enforcement.logged_path import logged_path
from ratelimit_app.enforcement.outage import fall_back
from ratelimit_app.enforcement.planning import plan
from ratelimit_app.enforcement.signalling import send_signals
from ratelimit_app.enforcement.steps import InThread, Steps
from ratelimit_app.enforcement.ticket import Ticket
from ratelimit_app.enforcement.verdicts import refusal_of
from ratelimit_app.enforcement.waiting import wait_for_turn
from ratelimit_app.signals import client_banned, request_refused
from ratelimit_app.store.base import ADMITTED, HIT, MUST_WAIT, NO_CAP, REFUSED, UNANSWERED, Call


def decide(
    ticket: Ticket, authenticated: bool = True, operation: str = HIT, charges: list[Charge] | None = None
) -> Steps:
    """One stage: identify the client, then check and charge its pending policies in one atomic call.

    An adapter that names its own keys passes `charges`. The result is `ticket.refusal`, or None.
    """
    if charges is None:
        try:
            charges = plan(ticket, authenticated)
        except process.WouldBlock:
            yield (planning := InThread(plan, ticket, authenticated))
            charges = planning.result

    lines: list[Line] = []
    memorable, leased = operation == HIT, False
    for charge in charges:
        rule = charge.rule
        ticket.charges[rule.policy.name] = charge
        lines += charge.lines
        # While a dearer request is refused, cheaper ones pass and put off its retry.
        memorable = memorable and rule.memorable and charge.cost == rule.policy.cost
        leased = leased or (rule.leased and operation == HIT)
        if rule.follows_up:
            ticket.follows_up = True
        if rule.shadow:
            ticket.shadowed = True
    if not lines:
        return

    engine, longest_wait = ticket.engine, ticket.longest_wait
    if longest_wait is None:
        longest_wait = NO_CAP if process.thread.on_event_loop else engine.longest_sleep
    call = Call(engine.store, operation, lines, ticket.timeout, ticket.now, longest_wait)
    remembered = memorable and engine.refusals and engine.refusals.answer(call)
    if leased and not remembered:
        engine.leases.spend(call, sent_at := steady_milliseconds(call.now))
    if call.lines and not remembered:
        yield call
        if call.verdict == UNANSWERED:
            fall_back(ticket, call, charges)
        if call.verdict == MUST_WAIT and operation == HIT:
            yield from wait_for_turn(ticket, call, charges)
        if call.verdict == REFUSED and memorable and call.store is engine.store:
            engine.refusals.remember(lines, call)
        elif call.verdict == ADMITTED and leased:
            engine.leases.keep(call, sent_at)

    ticket.at, ticket.timeout = call.at, call.timeout
    if call.verdict == REFUSED:
        ticket.refusal = refusal_of(ticket)
    elif ticket.follows_up:
        engine.keep_renewing(lines)


def conclude(ticket: Ticket, status: int | None, keep_slots: bool = False) -> Steps:
    """Once a request is answered: decide what no stage reached, put the charges right, and record it."""
    ticket.finished = True
    if ticket.refusal:
        status = None
    elif ticket.pending is not None:
        yield from decide(ticket)
        ticket.refused_late = ticket.refusal is not None

    ticket.status = status
    engine, client, refusal = ticket.engine, ticket.client, ticket.refusal
    http, route = client.http, client.http.resolver_match
    if ticket.follows_up and status and status >= 500:
        engine.breakers.note_failure(ticket.charges, route.route if route else "")
    if ticket.follows_up or refusal or ticket.exempt:
        changes = changes_at_end(ticket, status, keep_slots)
        if changes:
            yield from adjust(ticket, changes)
    if refusal and engine.sends_signals and (request_refused.receivers or client_banned.receivers):
        yield InThread(send_signals, ticket)

    if ticket.charges or refusal:
        at = ticket.at or round(engine.clock.time() * 1000)
        endpoint = route.route or "/" if route else ""
        method, waited = http.method or "", ticket.waited
        path = logged_path(http) if refusal or ticket.shadowed else ""
        engine.record(
            Event(at, ticket.charges, refusal, client.name, client.tier, endpoint, method, path, waited)
        )
