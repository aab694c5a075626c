"""What a stage does when the store gives no answer."""

from ratelimit_app.core.counting import UNREAD, PolicyCheck
from ratelimit_app.core.policy import OnStoreFailure
from ratelimit_app.engine.state import RequestState
from ratelimit_app.store.base import REFUSED, Call

_RETRY_WITHOUT_STORE = 5000


def fall_back(state: RequestState, call: Call, charges: list[PolicyCheck]) -> None:
    """Answer an unanswered call as each policy's `on_store_failure` says."""
    call.timeout = 0  # later stages do not wait again
    call.at = round(state.engine.clock.time() * 1000)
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
    call.store, call.lines = state.engine.fallback, local
    if denied:
        call.verdict = REFUSED
    else:
        call.run()
