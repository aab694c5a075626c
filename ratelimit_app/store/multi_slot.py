"""A call whose keys lie in several Cluster slots: a part for each slot, and still all or nothing."""

from collections.abc import Iterator

from ratelimit_app.core.counting import BAN, UNREAD, Line
from ratelimit_app.store.base import ADJUST, ADMITTED, HIT, HOLD, MUST_WAIT, PEEK, REFUSED, UNANSWERED, Call


def parts(call: Call, groups: list[list[Line]]) -> Iterator[Call]:
    """Yield calls of one slot each. Each must be run before the next is taken; the last settles `call`."""
    charging = call.operation in (HIT, HOLD)
    # Tightest first, so that a refused client seldom holds, even for a moment, units that others share.
    groups.sort(key=lambda lines: min((line.counter.size for line in lines if line.counter.limit), default=0))
    asked: list[Call] = []
    stopped = False
    for lines in groups:
        # Once the request is stopped the rest is only read, for the retry time. But a ban counts refusals.
        only_read = stopped and all(line.counter.kind != BAN for line in lines)
        asked.append(part := _part(call, PEEK if only_read else call.operation, lines))
        yield from _run(call, part)
        if charging and part.verdict == UNANSWERED:
            break
        stopped = stopped or (charging and part.verdict != ADMITTED)

    _merge(call, asked)
    if charging and call.verdict != ADMITTED:
        for part in asked:
            yield from _give_back(call, part.lines)
    if call.verdict == UNANSWERED:
        for line in call.lines:
            line.retry, line.remaining, line.taken = 0, UNREAD, 0


def _part(call: Call, operation: str, lines: list[Line]) -> Call:
    part = Call(call.store, operation, lines, call.timeout, call.now, call.longest_wait)
    part.waited = call.waited
    return part


def _run(call: Call, part: Call) -> Iterator[Call]:
    yield part
    call.timeout = part.timeout


def _merge(call: Call, asked: list[Call]) -> None:
    verdicts = {part.verdict for part in asked}
    if UNANSWERED in verdicts:
        return
    call.at = max(part.at for part in asked)
    call.verdict = next(verdict for verdict in (REFUSED, MUST_WAIT, ADMITTED) if verdict in verdicts)
    if call.verdict != REFUSED:
        # Any wait stops a hit. The others are stopped only by a wait for which no turn can be reserved.
        counted = (part for part in asked if call.operation == HIT or part.verdict == call.verdict)
        call.wait = max(part.wait for part in counted)


def _give_back(call: Call, lines: list[Line]) -> Iterator[Call]:
    if charged := [line for line in lines if line.taken]:
        refunds = [line.adjustment(-line.taken) for line in charged]
        yield from _run(call, _part(call, ADJUST, refunds))
        for line, refund in zip(charged, refunds, strict=True):
            line.taken = 0
            if refund.remaining != UNREAD:
                line.remaining, line.reset = refund.remaining, refund.reset
