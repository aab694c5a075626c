"""Enforces the stored policies in a DRF view, with or without the middleware."""

from functools import partial
from typing import Any

from rest_framework.request import Request
from rest_framework.throttling import BaseThrottle

from ratelimit_app.enforcement import drf, live
from ratelimit_app.enforcement.http import matching
from ratelimit_app.enforcement.view_traits import traits_of


class PolicyThrottle(BaseThrottle):
    _wait: float | None = None

    def allow_request(self, request: Request, view: Any) -> bool:
        engine = live.engine()
        if engine is None:
            return True
        ticket = drf.join_view(engine, request, view)
        traits = ticket.view if ticket.view.drf else traits_of(view.__class__, request._request.method)
        # A view may choose its scope as it runs.
        scope = getattr(view, "throttle_scope", None) or ""
        if scope != traits.scope:
            traits = traits._replace(scope=scope)
        ticket.add_pending(matching(ticket.client.snapshot, request._request, traits))
        drf.decide_in_view(ticket, request)
        if not ticket.refusal:
            return True
        self._wait = ticket.refusal.retry_after
        view.throttled = partial(drf.raise_refusal, ticket, view)
        return False

    def wait(self) -> float | None:
        return self._wait
