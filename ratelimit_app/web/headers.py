"""The response headers that describe limits."""

import math
import re

from django.http import HttpRequest
from django.http.response import HttpResponseBase

from ratelimit_app.core.counting import NEVER, UNREAD
from ratelimit_app.core.decision import Decision
from ratelimit_app.engine.state import RequestState
from ratelimit_app.engine.verdicts import tightest
from ratelimit_app.web.cors import expose_headers

_FOR_CACHES = re.compile(r"\b(public|s-maxage=0*[1-9]|max-age=0*[1-9])", re.IGNORECASE)
_NOT_FOR_SHARED_CACHES = re.compile(r"\b(private(?!=)|no-store)", re.IGNORECASE)
# Django's cache middleware marks the request so, and adds `max-age` only after our headers.
_BOUND_FOR_CACHE = "_cache_update_cache"


def whole_seconds(refusal: Decision) -> int | None:
    return None if refusal.retry_after is None else max(1, math.ceil(refusal.retry_after))


def add_headers(state: RequestState, response: HttpResponseBase) -> None:
    # Django's checks of each name and value would take a sixth of all our time, and these are only digits.
    headers: dict[str, tuple[str, str]] = response.headers._store
    request, refusal, styles = state.client.http, state.refusal, state.engine.conf.headers
    if "HTTP_ORIGIN" in request.META:
        expose_headers(response, styles)
    if refusal:
        headers["cache-control"] = "Cache-Control", "no-store"
        if retry_after := whole_seconds(refusal):
            headers["retry-after"] = "Retry-After", str(retry_after)
        if not refusal.violated_policies:
            return
    elif ("cache-control" in headers or hasattr(request, _BOUND_FOR_CACHE)) and _shared(request, response):
        return  # a cache would show one client's figures to all
    if state.exempt or not (line := tightest(state)):
        return
    if "x-ratelimit" in styles:
        remaining, reset = line.remaining, line.reset
        if refusal:
            reset = max(reset, state.at + round((refusal.retry_after or 0) * 1000))
            if refusal.status == 429 and not line.retry:  # a ban refuses while its policy's limits have room
                remaining = 0
        headers["x-ratelimit-limit"] = "X-RateLimit-Limit", str(line.counter.size)
        headers["x-ratelimit-remaining"] = "X-RateLimit-Remaining", str(remaining)
        headers["x-ratelimit-reset"] = "X-RateLimit-Reset", str((reset + 999) // 1000)
    if "ietf" in styles:
        response["RateLimit-Policy"], response["RateLimit"] = _ietf_fields(state)


def _shared(request: HttpRequest, response: HttpResponseBase) -> bool:
    control = response.get("Cache-Control") or ""
    stored = getattr(request, _BOUND_FOR_CACHE, False) and response.status_code in (200, 304)
    return bool(stored or _FOR_CACHES.search(control)) and not _NOT_FOR_SHARED_CACHES.search(control)


def _ietf_fields(state: RequestState) -> tuple[str, str]:
    policies, states = [], []
    for charge in state.checks.values():
        ban = max((line.retry for line in charge.lines if not line.counter.limit), default=0)
        for line in charge.lines:
            counter, limit = line.counter, line.counter.limit
            if not (limit and counter.public) or line.remaining == UNREAD:
                continue
            name = f'"{counter.name}"'
            if not limit.rate:
                policies.append(f'{name};q={counter.size};qu="concurrent-requests"')
            else:
                window = f";w={limit.rate.period // 1000}" if limit.rate.period else ""
                policies.append(f"{name};q={limit.rate.amount}{window}")
            left = 0 if ban else line.remaining
            seconds = math.ceil((max(ban, line.retry) or max(0, line.reset - state.at)) / 1000)
            # `r` and `t` are the names that earlier drafts, and most clients, know `a` and `w` by.
            if line.retry == NEVER or not (limit.rate or line.retry):
                states.append(f"{name};a={left};r={left}")
            else:
                states.append(f"{name};a={left};w={seconds};r={left};t={seconds}")
    return ", ".join(policies), ", ".join(states)
