"""What a stage does when the store gives no answer, or says to wait."""

from ratelimit_app import process
from ratelimit_app.core.counting import UNREAD, Charge
from ratelimit_app.core.policy import OnStoreFailure
from ratelimit_app.enforcement.steps import Sleep, Steps
from ratelimit_app.enforcement.ticket import Ticket
from ratelimit_app.overload.sleepers import seat
from ratelimit_app.store.base import ADJUST, ADMITTED, HIT, HOLD, MUST_WAIT, REFUSED, UNANSWERED, Call

_RETRY_WITHOUT_STORE = 5000


def fall_back(ticket: Ticket, call: Call, charges: list[Charge]) -> None:
    """Answer an unanswered call as each policy's `on_store_failure` says."""
    call.timeout = 0  # later stages do not wait again
    call.at = round(ticket.engine.clock.time() * 1000)
    local, denied = [], False
    for charge in charges:
        choice = charge.rule.policy.on_store_failure
        for line in charge.lines:
            if line in call.lines:
                line.retry, line.remaining, line.taken = 0, UNREAD, 0
                if choice is OnStoreFailure.LOCAL:
                    local.append(line)
                elif choice is OnStoreFailure.DENY:
                    line.retry, denied = _RETRY_WITHOUT_STORE, denied or line.counter.enforced
    call.store, call.lines = ticket.engine.fallback, local
    if denied:
        call.verdict = REFUSED
    else:
        call.run()


def wait_for_turn(ticket: Ticket, call: Call, charges: list[Charge]) -> Steps:
    """Reserve a turn and sleep until it, or ask again and again for a slot."""
    engine = ticket.engine
    held = (
        None if process.thread.on_event_loop else seat(engine.conf, engine.store.prefix, ticket.client.http)
    )
    if held:
        seating = Call(call.store, HIT, [held], call.timeout, call.now)
        yield seating
        call.timeout = seating.timeout
        if seating.verdict != ADMITTED:
            call.longest_wait = 0
    call.operation = HOLD
    while call.verdict == MUST_WAIT:
        call.verdict = UNANSWERED
        yield call
        if call.verdict == UNANSWERED:
            fall_back(ticket, call, charges)
        if call.verdict != REFUSED and call.wait:
            if call.now is None:
                yield Sleep(call.wait / 1000)
            call.waited += call.wait
            # The timeout bounds one wait for Redis, and a request that polls makes many.
            call.timeout = call.timeout and engine.conf.store_timeout
    ticket.waited += call.waited
    if held and held.taken:
        yield Call(held.store, ADJUST, [held.adjustment(-1)], engine.conf.store_timeout, call.now)
