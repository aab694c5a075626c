"""The caller's own limits, and how much of them is left."""

import math
from typing import Any

from django.http import HttpResponse
from django.utils.decorators import method_decorator
from django.views.decorators.cache import never_cache
from rest_framework.authentication import BaseAuthentication, SessionAuthentication
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.views import APIView

from ratelimit_app.core.duration import DAY, HOUR, MINUTE, SECOND
from ratelimit_app.core.policy import Algorithm, Limit, Policy
from ratelimit_app.core.rate import Rate
from ratelimit_app.engine import runtime
from ratelimit_app.engine.pipeline import decide
from ratelimit_app.engine.refunds import listed
from ratelimit_app.engine.state import RequestState
from ratelimit_app.engine.steps import run
from ratelimit_app.engine.usage import Allowance, Standing, standings
from ratelimit_app.policies.compiled import CompiledPolicy
from ratelimit_app.policies.wording import describe_duration
from ratelimit_app.views.publishing import about_limit, about_policy, published, respond
from ratelimit_app.web import drf

# DRF answers bad credentials with either, by the first authentication class.
_FAILED = (401, 403)


def _by_address(name: str, rate: Rate, count_statuses: tuple[str, ...] = ()) -> CompiledPolicy:
    limits = (Limit(rate, Algorithm.SLIDING_LOG),)
    return CompiledPolicy(
        Policy(name, key=("ip",), hide_headers=True, count_statuses=count_statuses, limits=limits)
    )


# No stored policy has a dot in its name.
_OWN_POLICIES = (
    _by_address("usage.requests", Rate(60, MINUTE)),
    _by_address("usage.failures", Rate(20, 10 * MINUTE), tuple(map(str, _FAILED))),
)


def _stops_guessing(compiled: CompiledPolicy) -> bool:
    statuses = compiled.policy.count_statuses
    counts_failures = any(listed(status, statuses) for status in _FAILED) and not listed(200, statuses)
    return compiled.active and counts_failures and not compiled.needs_identity


@method_decorator(never_cache, name="dispatch")
class UsageView(APIView):
    """Authenticates by DRF's default classes, or by those given to `as_view(authentication_classes=...)`."""

    permission_classes = ()
    throttle_classes = ()
    renderer_classes = (JSONRenderer,)
    versioning_class = None
    schema = None
    ratelimit_exempt = True
    state: RequestState | None = None

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        return super().perform_content_negotiation(request, force=True)  # JSON is only for errors

    def get_authenticators(self) -> list[BaseAuthentication]:
        return [*super().get_authenticators(), SessionAuthentication()]

    def perform_authentication(self, request: Request) -> None:
        """Credentials can be tried here, so every guard against guessing applies, whatever its paths."""
        if engine := runtime.engine():
            self.state = state = drf.join_view(engine, request, self)
            guards = filter(_stops_guessing, engine.snapshot.policies.values())
            state.add_pending((*_OWN_POLICIES, *guards))
            run(decide(state, authenticated=False))
            if not state.refusal:
                super().perform_authentication(request)
                drf.decide_in_view(state, request)
            if state.refusal:
                drf.raise_refusal(state, self, request)

    def get(self, request: Request, **kwargs: Any) -> HttpResponse:
        data: dict[str, Any] = {"tier": None, "exempt": True, "policies": []}
        if state := self.state:
            client, now = state.client, state.engine.clock.time()
            if not client.identified:
                client.identify()
            policies = [] if state.exempt else published(client.snapshot.policies.values())
            found = [each for each in standings(state.engine, client, policies) if each.policy.limits]
            data.update(
                tier=client.tier or None,
                exempt=state.exempt,
                policies=[_about_standing(standing, now) for standing in found],
            )
        return respond(request._request, "usage", data)


def _about_standing(standing: Standing, now: float) -> dict[str, Any]:
    return {
        **about_policy(standing.policy),
        "approximate": standing.store_failed or any(each.limit.lease for each in standing.allowances),
        "ban": _moment(standing.banned_until, now),
        "limits": [_about_allowance(allowance, now) for allowance in standing.allowances],
    }


def _about_allowance(allowance: Allowance, now: float) -> dict[str, Any]:
    return {
        "name": allowance.name,
        **about_limit(allowance.limit),
        "limit": allowance.size,
        "used": allowance.used,
        "remaining": allowance.remaining,
        "reset": _moment(allowance.reset_at, now),
        "retry_after": None if allowance.retry_after is None else math.ceil(allowance.retry_after),
    }


def _moment(at: float | None, now: float) -> dict[str, Any] | None:
    if at is None:
        return None
    seconds = max(1, math.ceil(round(at - now, 3)))
    unit = next((unit for unit in (DAY, HOUR, MINUTE) if seconds * SECOND >= 2 * unit), SECOND)
    roughly = describe_duration(math.ceil(seconds * SECOND / unit) * unit)
    return {"at": math.ceil(at), "after": seconds, "description": roughly}
