"""Changes to what a request was charged: give-backs, late charges, freed slots and breaker reports."""

from ratelimit_app.core.counting import BREAKER, RATE, SLOTS, UNREAD, Line, PolicyCheck
from ratelimit_app.core.policy import Algorithm, Policy
from ratelimit_app.engine.state import RequestState
from ratelimit_app.engine.steps import Steps
from ratelimit_app.store.base import ADJUST, ADMITTED, Call

Changes = list[tuple[Line, int]]

_FAILED, _SUCCEEDED, _NO_EVIDENCE = 1, 0, -1


def changes_at_end(state: RequestState, status: int | None, keep_slots: bool) -> Changes:
    cancelled = bool(state.refusal) or state.exempt
    status = None if state.exempt else status
    changes: Changes = []
    for charge in state.checks.values():
        changes += changes_for(charge, status, cancelled, keep_slots and not cancelled)
    return changes


def presumed_successes(state: RequestState) -> Changes:
    """A view's answer is lost when its client hangs up, and that must not make its work free."""
    changes: Changes = []
    for charge in state.checks.values():
        if success := next((each for each in charge.rule.policy.count_statuses if each < "4"), None):
            changes += changes_for(charge, int(success.replace("x", "0")), cancelled=False)
    return changes


def changes_for(
    charge: PolicyCheck, status: int | None, cancelled: bool, keep_slots: bool = False
) -> Changes:
    """`status` is the view's, if it answered. `cancelled` means that the request was refused or exempted."""
    changes: Changes = []
    for line in charge.lines:
        kind = line.counter.kind
        if kind is RATE:
            if units := _rate_change(charge, line, status, cancelled):
                changes.append((line, units))
        elif kind is SLOTS and line.taken and not keep_slots:
            changes.append((line, -1))
        elif kind is BREAKER and line.taken:
            if status and not cancelled and not 400 <= status < 500:
                changes.append((line, _FAILED if status >= 500 else _SUCCEEDED))
            elif line.mark:  # it was a probe
                changes.append((line, _NO_EVIDENCE))
    return changes


def _rate_change(charge: PolicyCheck, line: Line, status: int | None, cancelled: bool) -> int:
    # A wrong password counts even if another policy then turns the answer into a 429.
    # Otherwise, guessing would be free for anyone who is over that other limit.
    policy = charge.rule.policy
    if status and (policy.count_statuses or policy.free_statuses):
        admitted = line.remaining != UNREAD and not charge.retry
        return owed(line, charge.cost if admitted and counts(policy, status) else 0)
    return owed(line, 0) if cancelled else 0


def owed(line: Line, cost: int) -> int:
    """The units that bring what a line took to this cost."""
    if line.counter.limit and line.counter.limit.algorithm is Algorithm.SLIDING_LOG:
        cost = min(cost, line.counter.size)  # a log keeps no more than that of one request
    return cost - line.taken


def counts(policy: Policy, status: int) -> bool:
    if policy.count_statuses:
        return listed(status, policy.count_statuses)
    return not listed(status, policy.free_statuses)


def listed(status: int, statuses: tuple[str, ...]) -> bool:
    return str(status) in statuses or f"{status // 100}xx" in statuses


def adjust(state: RequestState, changes: Changes) -> Steps:
    """Each change is sent at most once. What the request has no time left for, a background thread sends."""
    engine = state.engine
    by_store: dict[object, list[tuple[Line, Line]]] = {}
    for line, units in changes:
        if units < 0 and line.counter.leased and engine.leases.restore(line, -units):
            continue
        if units < 0:
            engine.refusals.pop(line.key, None)
            engine.slots.pop(line.extra, None)
        by_store.setdefault(line.store, []).extend((line, each) for each in _booked(line, units))
    for pairs in by_store.values():
        lines = [adjustment for _, adjustment in pairs]
        if state.timeout <= 0 and lines[0].store is engine.store:
            engine.unsent.extend(lines)
            continue
        now = state.now if engine.clock.frozen is None else engine.clock.frozen
        call = Call(lines[0].store, ADJUST, lines, state.timeout, now)
        yield call
        state.timeout = call.timeout
        for line, adjustment in pairs:
            if call.verdict == ADMITTED and line.counter.kind is RATE:
                line.remaining, line.reset = adjustment.remaining, adjustment.reset
                line.mark = adjustment.mark if adjustment.cost > 0 else line.mark
            elif call.verdict != ADMITTED and line.counter.kind is SLOTS:
                engine.unsent.append(adjustment)  # a slot cannot be freed twice, so this one may be repeated


def _booked(line: Line, units: int) -> list[Line]:
    """Enter a change on its line. Units that were taken at several times go back to each, newest first."""
    if units > 0 and line.taken and line.counter.kind is RATE:
        line.earlier += ((line.mark, line.taken),)
    target, adjustments = line.taken + units, []
    while line.earlier and target < line.earlier[-1][1]:
        mark, taken = line.earlier[-1]
        adjustments.append(line.adjustment(taken - line.taken))
        line.mark, line.taken, line.earlier = mark, taken, line.earlier[:-1]
    adjustments.append(line.adjustment(target - line.taken))
    line.taken = target if line.counter.kind is RATE else 0
    return adjustments


def withdraw(state: RequestState, policy: str) -> Steps:
    """Undo a policy's charge, so that a later stage can make it on other terms."""
    yield from adjust(state, changes_for(state.checks.pop(policy), None, cancelled=True))
