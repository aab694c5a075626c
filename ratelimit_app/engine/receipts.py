"""The receipt by which a gateway hands its charges to the middleware behind it.

It is signed for one address, method and path, and holds the store's answer for each counter. So the gateway
is a stage like any other: its figures count in the headers, and a later refusal gives back what it took.
"""

import secrets

from django.core.signing import BadSignature, Signer

from ratelimit_app.conf import meta_name
from ratelimit_app.core.bounded import Bounded
from ratelimit_app.core.counting import UNREAD, Line, PolicyCheck
from ratelimit_app.engine.state import RequestState
from ratelimit_app.policies.matching import normal_path

RECEIPT_HEADER = "X-RateLimit-Receipt"
RECEIPT = meta_name(RECEIPT_HEADER)

# nginx asks before it has read the request's body, so this is also the time that an upload may take.
_LIFETIME = 60
_ANSWERS = "_ratelimit_receipt"
# Should a proxy ever let a receipt out, each process honours it once.
_spent: Bounded[str, bool] = Bounded(20_000)


def write_receipt(state: RequestState) -> str:
    answers = {
        _name(state, line): _answer(state, line) for charge in state.checks.values() for line in charge.lines
    }
    expiry = int(state.engine.clock.time()) + _LIFETIME
    signer = _signer(state, state.client.http.path_info)
    return signer.sign_object([expiry, secrets.token_urlsafe(9), state.at, answers])


def unpaid(state: RequestState, charges: list[PolicyCheck]) -> list[PolicyCheck]:
    """Enter on the state the charges that the request's receipt covers, and return the others."""
    attributes = vars(state.client.http)
    if _ANSWERS not in attributes:
        attributes[_ANSWERS] = _redeem(state)
    answers, others = attributes[_ANSWERS], []
    for charge in charges:
        names = [_name(state, line) for line in charge.lines]
        if not all(name in answers for name in names):
            others.append(charge)
            continue
        for line, name in zip(charge.lines, names, strict=True):
            # Popped, since a charge that is withdrawn and made again must then be paid.
            line.retry, line.remaining, line.reset, line.taken, line.mark = answers.pop(name)
            line.store = state.engine.store
        state.checks[charge.rule.policy.name] = charge
        state.shadowed = state.shadowed or charge.shadow
    return others


def _redeem(state: RequestState) -> dict[str, list[int]]:
    """Empty if the receipt is forged, stale, spent or another request's."""
    request = state.client.http
    try:
        # The gateway saw the whole path, with any prefix that the project is mounted under.
        expiry, nonce, at, answers = _signer(state, request.path).unsign_object(request.META[RECEIPT])
    except BadSignature:
        return {}
    if state.engine.clock.time() > expiry or nonce in _spent:
        return {}
    _spent.put(nonce, True)
    state.at = state.at or at
    return dict(answers)


def _signer(state: RequestState, path: str) -> Signer:
    client = state.client
    return Signer(salt=ascii((__name__, client.address.subject, client.http.method, normal_path(path))))


def _name(state: RequestState, line: Line) -> str:
    return state.engine.identity.digest(f"{line.cost} {line.key}")


def _answer(state: RequestState, line: Line) -> list[int]:
    if line.remaining == UNREAD:
        return [line.retry, UNREAD, 0, 0, 0]
    # What was counted in this process's memory during an outage, no other process can give back.
    taken = line.taken if line.store is state.engine.store else 0
    return [line.retry, line.remaining, line.reset, taken, line.mark]
