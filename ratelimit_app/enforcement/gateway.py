"""The receipt by which a gateway tells the middleware behind it which policies a request has paid.

It reads `EXPIRY NONCE POLICY,POLICY SIGNATURE`, and is good for one address, method and path.
"""

import secrets
from collections.abc import Iterable

from django.http import HttpRequest
from django.utils.crypto import constant_time_compare, salted_hmac

from ratelimit_app.conf import meta_name
from ratelimit_app.core.bounded import Bounded
from ratelimit_app.enforcement.engine import Engine
from ratelimit_app.policies.matching import normal_path

RECEIPT_HEADER = "X-RateLimit-Receipt"
RECEIPT = meta_name(RECEIPT_HEADER)

# nginx asks before it has read the request's body, so this is also the time that an upload may take.
_LIFETIME = 60
_REDEEMED = "_ratelimit_redeemed"
# Should a proxy ever let a receipt out, each process honours it once.
_spent: Bounded[str, bool] = Bounded(20_000)


def write_receipt(engine: Engine, request: HttpRequest, policies: Iterable[str]) -> str:
    claim = f"{int(engine.clock.time()) + _LIFETIME} {secrets.token_urlsafe(9)} {','.join(policies)}"
    return f"{claim} {_signature(engine, request, request.path_info, claim)}"


def already_charged(engine: Engine, request: HttpRequest) -> frozenset[str]:
    """Name the policies on the request's receipt: none if it is forged, stale, spent or another's."""
    attributes = vars(request)
    if _REDEEMED not in attributes:
        attributes[_REDEEMED] = _redeem(engine, request)
    names: frozenset[str] = attributes[_REDEEMED]
    return names


def _redeem(engine: Engine, request: HttpRequest) -> frozenset[str]:
    claim, _, signature = request.META.get(RECEIPT, "").rpartition(" ")
    # The gateway saw the whole path, with any prefix that the project is mounted under.
    if not constant_time_compare(signature, _signature(engine, request, request.path, claim)):
        return frozenset()
    expiry, nonce, policies = claim.split(" ")
    if engine.clock.time() > int(expiry) or nonce in _spent:
        return frozenset()
    _spent.put(nonce, True)
    return frozenset(policies.split(","))


def _signature(engine: Engine, request: HttpRequest, path: str, claim: str) -> str:
    address = engine.identity.addresses.client(request.META).subject
    signed = ascii((claim, address, request.method, normal_path(path)))
    return salted_hmac(__name__, signed, algorithm="sha256").hexdigest()[:32]
