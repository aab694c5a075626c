"""The response headers that describe limits."""

import math
import re

from django.http.response import HttpResponseBase

from ratelimit_app.core.counting import NEVER, UNREAD
from ratelimit_app.core.decision import Decision
from ratelimit_app.enforcement.cors import expose_headers
from ratelimit_app.enforcement.ticket import Ticket
from ratelimit_app.enforcement.verdicts import reset_time, tightest

_FOR_CACHES = re.compile(r"\b(public|s-maxage=0*[1-9]|max-age=0*[1-9])", re.IGNORECASE)
_NOT_FOR_SHARED_CACHES = re.compile(r"\b(private(?!=)|no-store)", re.IGNORECASE)


def whole_seconds(refusal: Decision) -> int | None:
    return None if refusal.retry_after is None else max(1, math.ceil(refusal.retry_after))


def add_headers(ticket: Ticket, response: HttpResponseBase) -> None:
    headers = response.headers
    if "HTTP_ORIGIN" in ticket.client.http.META:
        expose_headers(response, ticket.engine.conf.headers)
    if refusal := ticket.refusal:
        headers["Cache-Control"] = "no-store"
        if retry_after := whole_seconds(refusal):
            headers["Retry-After"] = str(retry_after)
        if not refusal.violated_policies:
            return
    elif "Cache-Control" in headers and _shared(headers["Cache-Control"]):
        return  # a cache would show one client's figures to all
    if ticket.exempt or not (line := tightest(ticket)):
        return
    styles = ticket.engine.conf.headers
    if "x-ratelimit" in styles:
        # A ban refuses while its policy's limits have room.
        banned = refusal and refusal.status == 429 and not line.retry
        reset = reset_time(ticket, line)
        if refusal and refusal.retry_after:
            reset = max(reset, ticket.at + round(refusal.retry_after * 1000))
        headers["X-RateLimit-Limit"] = str(line.counter.size)
        headers["X-RateLimit-Remaining"] = "0" if banned else str(line.remaining)
        headers["X-RateLimit-Reset"] = str(-(-reset // 1000))
    if "ietf" in styles:
        headers["RateLimit-Policy"], headers["RateLimit"] = _ietf_fields(ticket)


def _shared(cache_control: str) -> bool:
    return bool(_FOR_CACHES.search(cache_control)) and not _NOT_FOR_SHARED_CACHES.search(cache_control)


def _ietf_fields(ticket: Ticket) -> tuple[str, str]:
    policies, states = [], []
    for charge in ticket.charges.values():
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
            seconds = math.ceil((max(ban, line.retry) or max(0, line.reset - ticket.at)) / 1000)
            # `r` and `t` are the names that earlier drafts, and most clients, know `a` and `w` by.
            if line.retry == NEVER or not (limit.rate or line.retry):
                states.append(f"{name};a={left};r={left}")
            else:
                states.append(f"{name};a={left};w={seconds};r={left};t={seconds}")
    return ", ".join(policies), ", ".join(states)
