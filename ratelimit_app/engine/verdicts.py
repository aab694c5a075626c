"""Reading the store's answers as one decision."""

from ratelimit_app.core.counting import BREAKER, NEVER, RATE, UNREAD, Line
from ratelimit_app.core.decision import Decision
from ratelimit_app.engine.state import RequestState


def tightest(state: RequestState, *, hidden_too: bool = False) -> Line | None:
    """The limit that refuses for longest, else the rate with the least left."""
    found = None
    for charge in state.checks.values():
        for line in charge.lines:
            counter = line.counter
            shown = counter.public or (hidden_too and counter.enforced and counter.limit)
            if shown and line.remaining != UNREAD and (found is None or _tighter(line, found)):
                found = line
    return found


def _tighter(line: Line, other: Line) -> bool:
    if line.retry != other.retry:
        return line.retry == NEVER or (other.retry != NEVER and line.retry > other.retry)
    if line.counter.kind is not other.counter.kind:
        return line.counter.kind is RATE
    if line.remaining != other.remaining:
        return line.remaining < other.remaining
    return line.reset > other.reset


def reset_time(state: RequestState, line: Line) -> int:
    """Never before a retry could pass, since clients wait until then."""
    return max(line.reset, state.at + line.retry) if line.retry > 0 else line.reset


def refusal_of(state: RequestState) -> Decision:
    retry, never, status = 0, False, 503
    violated: tuple[str, ...] = ()
    for name, charge in state.checks.items():
        for line in charge.lines:
            if line.retry and line.counter.enforced:
                retry, never = max(retry, line.retry), never or line.retry == NEVER
                if line.counter.kind is not BREAKER and line.remaining != UNREAD:
                    status = 429
                if not charge.rule.policy.hide_headers and name not in violated:
                    violated += (name,)
    retry_after = None if never else retry / 1000
    return _described(state, Decision(False, None, None, None, retry_after, violated, status))


def decision_of(state: RequestState) -> Decision:
    return state.refusal or _described(state, Decision(True))


def _described(state: RequestState, decision: Decision) -> Decision:
    if line := tightest(state, hidden_too=True):
        decision.limit, decision.remaining = line.counter.size, line.remaining
        decision.reset_at = reset_time(state, line) / 1000
    decision.waited = state.waited / 1000
    return decision
