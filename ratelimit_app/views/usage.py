"""The caller's own limits, and how much of them is left."""

import math
from typing import Any

from django.http import HttpRequest, HttpResponse
from django.utils.decorators import method_decorator
from django.views.decorators.cache import never_cache
from rest_framework.authentication import BaseAuthentication, SessionAuthentication
from rest_framework.renderers import JSONRenderer
from rest_framework.request import Request
from rest_framework.views import APIView

from ratelimit_app.core.duration import MINUTE
from ratelimit_app.core.policy import Algorithm, Limit, Policy
from ratelimit_app.core.rate import Rate
from ratelimit_app.core.usage import KeyUsage, Usage
from ratelimit_app.engine import runtime
from ratelimit_app.engine.pipeline import decide
from ratelimit_app.engine.state import RequestState
from ratelimit_app.engine.steps import run
from ratelimit_app.engine.usage import own_usage
from ratelimit_app.policies.compiled import CompiledPolicy
from ratelimit_app.policies.wording import describe_wait, whole_seconds
from ratelimit_app.views.public_policies import about_limit, about_policy, published, respond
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
    policy = compiled.policy
    counts_failures = (
        any(map(policy.counts, _FAILED)) and not policy.counts(200) and bool(policy.count_statuses)
    )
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

    def setup(self, request: HttpRequest, *args: Any, **kwargs: Any) -> None:
        super().setup(request, *args, **kwargs)
        self.http_request = request  # for the page's context processors, which expect Django's own

    def perform_content_negotiation(self, request: Request, force: bool = False) -> Any:
        return super().perform_content_negotiation(request, force=True)  # JSON is only for errors

    def get_authenticators(self) -> list[BaseAuthentication]:
        return [*super().get_authenticators(), SessionAuthentication()]

    def perform_authentication(self, request: Request) -> None:
        """Credentials can be tried here, so every guard against guessing applies, whatever its paths."""
        if engine := runtime.engine():
            self.state = state = drf.join_view(engine, request, self)
            guards = filter(_stops_guessing, engine.snapshot.policies.values())
            state.expect(*_OWN_POLICIES, *guards)
            run(decide(state, authenticated=False))
            if not state.refusal:
                super().perform_authentication(request)
                drf.decide_in_view(state, request)
            if state.refusal:
                drf.raise_refusal(state, self, request)

    def get(self, request: Request, **kwargs: Any) -> HttpResponse:
        data: dict[str, Any] = {"tier": None, "exempt": True, "policies": []}
        if state := self.state:
            client = state.client
            if not client.identified:
                client.identify()
            policies = [] if state.exempt else published(client.snapshot.policies.values())
            found = [each for each in own_usage(state.engine, client, policies) if each.policy.limits]
            data.update(
                tier=client.tier or None,
                exempt=state.exempt,
                policies=[_about_key(each) for each in found],
            )
        return respond(self.http_request, "usage", data)


def _about_key(found: KeyUsage) -> dict[str, Any]:
    return {
        **about_policy(found.policy),
        "approximate": found.store_failed or any(usage.definition.lease for usage in found.limits),
        "ban": _about_time(found.banned_until, found.banned_for),
        "limits": [_about_usage(usage) for usage in found.limits],
    }


def _about_usage(usage: Usage) -> dict[str, Any]:
    return {
        "name": usage.name,
        **about_limit(usage.definition),
        "limit": usage.limit,
        "used": usage.used,
        "remaining": usage.remaining,
        "reset": _about_time(usage.reset_at, usage.reset_after),
        "retry_after": None if usage.retry_after is None else math.ceil(usage.retry_after),
    }


def _about_time(at: float | None, after: float | None) -> dict[str, Any] | None:
    if at is None or after is None:
        return None
    return {"at": math.ceil(at), "after": whole_seconds(after), "description": describe_wait(after)}
