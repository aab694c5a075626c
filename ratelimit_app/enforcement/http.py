"""A ticket's two ends in a Django request: matching it to policies, and answering."""

import weakref
from typing import Any

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest
from django.http.request import split_domain_port
from django.http.response import HttpResponseBase

from ratelimit_app.core.counting import SLOTS, Line
from ratelimit_app.enforcement import live
from ratelimit_app.enforcement.adjusting import adjust, presumed_successes
from ratelimit_app.enforcement.engine import Engine
from ratelimit_app.enforcement.headers import add_headers
from ratelimit_app.enforcement.pipeline import conclude
from ratelimit_app.enforcement.refusals import refusal_response
from ratelimit_app.enforcement.steps import arun, off_loop, run
from ratelimit_app.enforcement.ticket import Ticket
from ratelimit_app.enforcement.view_traits import NO_VIEW, ViewTraits, traits_of
from ratelimit_app.identity.client import Client
from ratelimit_app.policies.compiled import CompiledPolicy
from ratelimit_app.policies.snapshot import Snapshot

# The attribute of Django's request that holds its ticket. The middleware sets None where nothing matched.
TICKET = "_ratelimit_ticket"
UNSEEN: Any = object()


def view_of(request: HttpRequest) -> ViewTraits:
    route = request.resolver_match
    return traits_of(route.func, request.method, route.app_name, route.url_name) if route else NO_VIEW


def matching(snapshot: Snapshot, request: HttpRequest, view: ViewTraits) -> tuple[CompiledPolicy, ...]:
    if view.exempt:
        return ()
    route = request.resolver_match
    name = route.view_name if route else ""
    host = host_of(request) if snapshot.by_host else ""
    return snapshot.match(request.method or "", request.path_info, name, view.scope, host)


def host_of(request: HttpRequest) -> str:
    try:
        return split_domain_port(request.get_host())[0]
    except DisallowedHost:
        return ""


def match(request: HttpRequest) -> Ticket | None:
    """Give the request a ticket if any policy or rule may apply to it."""
    ticket = None
    if engine := live.engine():
        snapshot, view = engine.snapshot, view_of(request)
        policies = matching(snapshot, request, view)
        if policies or (engine.directory.has_rules and not view.unseen):
            ticket = Ticket(engine, Client(engine.identity, snapshot, request), policies, view)
    setattr(request, TICKET, ticket)
    return ticket


def match_late(request: HttpRequest) -> Ticket | None:
    """Match a request that reached no routed view. A `handler404` may have had a ticket of its own."""
    earlier = getattr(request, TICKET, None)
    if earlier and earlier.refusal:
        return None
    ticket = match(request)
    if ticket and ticket.pending and earlier:
        ticket.pending = tuple(policy for policy in ticket.pending if policy.name not in earlier.charges)
    return ticket


def join(engine: Engine, request: HttpRequest) -> tuple[Ticket, bool]:
    """Return the ticket for a stage inside a view, and whether that stage is the one to close it."""
    found = getattr(request, TICKET, UNSEEN)
    if found is not None and found is not UNSEEN and not found.finished:
        return found, False
    ticket = Ticket(engine, Client(engine.identity, engine.snapshot, request), None, view_of(request))
    ticket.matched = found is None or (found is not UNSEEN and found.matched)
    setattr(request, TICKET, ticket)
    return ticket, found is not None


def close(ticket: Ticket, response: HttpResponseBase) -> HttpResponseBase:
    run(conclude(ticket, response.status_code, response.streaming))
    return _answer(ticket, response)


async def aclose(ticket: Ticket, response: HttpResponseBase) -> HttpResponseBase:
    await arun(conclude(ticket, response.status_code, response.streaming))
    return await off_loop(_answer, ticket, response)


def abandon(ticket: Ticket, status: int | None = None) -> None:
    """Close a ticket that has no response, without waiting for the store: as when the client has gone."""
    if not ticket.finished:
        for line in _slots(ticket):
            # The store may have granted it without the answer being read.
            line.store, line.taken = getattr(line, "store", ticket.engine.store), 1
        ticket.pending, ticket.timeout = None, 0
        run(conclude(ticket, status))
        if status is None and not (ticket.refusal or ticket.exempt):
            run(adjust(ticket, presumed_successes(ticket)))


def _answer(ticket: Ticket, response: HttpResponseBase) -> HttpResponseBase:
    if ticket.refused_late:
        replaced, response = response, refusal_response(ticket)
        response._resource_closers += replaced._resource_closers  # type: ignore[attr-defined]
    elif ticket.follows_up and response.streaming:
        _hold_slots(ticket, response)
    add_headers(ticket, response)
    # The request and its ticket refer to each other, and would otherwise wait for the garbage collector.
    ticket.client = None  # type: ignore[assignment]
    return response


def _slots(ticket: Ticket) -> list[Line]:
    return [line for charge in ticket.charges.values() for line in charge.lines if line.counter.kind is SLOTS]


def _hold_slots(ticket: Ticket, response: HttpResponseBase) -> None:
    def free(timeout: float) -> None:
        ticket.timeout = timeout
        run(adjust(ticket, [(line, -1) for line in _slots(ticket) if line.taken]))

    response._resource_closers.append(lambda: free(ticket.engine.conf.store_timeout))  # type: ignore[attr-defined]
    # Middleware may drop a response without closing it, and Django does so when a client disconnects.
    weakref.finalize(response, free, 0)
