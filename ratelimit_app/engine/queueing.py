"""What a stage does when the store says to wait."""

from ratelimit_app.core.clock import steady_milliseconds
from ratelimit_app.core.counting import SLOTS, Line, PolicyCheck
from ratelimit_app.engine.fallback import fall_back
from ratelimit_app.engine.state import RequestState
from ratelimit_app.engine.steps import Sleep, Steps
from ratelimit_app.overload.sleepers import seats
from ratelimit_app.store.base import ADJUST, ADMITTED, HIT, HOLD, MUST_WAIT, REFUSED, UNANSWERED, Call


def wait_for_turn(state: RequestState, call: Call, charges: list[PolicyCheck]) -> Steps:
    """Reserve a turn and sleep until it, or queue for a slot. With no seat to sleep in, be refused."""
    engine = state.engine
    held = seats(engine.conf, call.store, state.client.http)
    if held:
        seating = Call(call.store, HIT, held, call.timeout, call.now)
        yield seating
        call.timeout = seating.timeout
        # MAX_WAIT is for all of a request's stages together.
        left = engine.longest_sleep - state.waited if seating.verdict == ADMITTED else 0
        call.longest_wait = min(call.longest_wait, left)
    places = [line for line in call.lines if line.counter.kind is SLOTS]
    try:
        yield from _hold(state, call, charges)
    except GeneratorExit:  # the client has gone
        engine.unsent.extend(_vacated(held, places))
        raise
    vacated = _vacated(held, places)
    leaving = Call(call.store, ADJUST, vacated, call.timeout, call.now)
    if vacated and all(line.store is call.store for line in vacated):
        yield leaving
    if leaving.verdict == UNANSWERED:
        engine.unsent.extend(vacated)  # freeing a slot twice does no harm


def _hold(state: RequestState, call: Call, charges: list[PolicyCheck]) -> Steps:
    engine, longest_wait, started = state.engine, call.longest_wait, steady_milliseconds(None)
    call.operation = HOLD
    while call.verdict == MUST_WAIT:
        call.verdict, call.longest_wait = UNANSWERED, max(0, longest_wait - call.waited)
        yield call
        if call.verdict == UNANSWERED:
            fall_back(state, call, charges)
        if call.verdict == REFUSED or not call.wait:
            break
        # Slots that come with a turn are renewed during the sleep.
        engine.keep_renewing(call.lines)
        if call.now is None:
            yield Sleep(call.wait / 1000)
            call.waited = steady_milliseconds(None) - started
        else:
            call.waited += call.wait
        # The timeout bounds one wait for Redis, and a request that polls makes many.
        call.timeout = engine.conf.store_timeout if call.timeout > 0 else 0
    state.waited += call.waited


def _vacated(held: list[Line], places: list[Line]) -> list[Line]:
    """Adjustments that give up seats, and those places in a queue that did not become slots."""
    lines = [line for line in held if line.taken] + [line for line in places if not line.taken]
    return [line.adjustment(-1) for line in lines]
