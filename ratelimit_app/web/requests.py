"""A state's two ends in a Django request: matching it to policies, and answering."""

import weakref
from typing import Any

from django.core.exceptions import DisallowedHost
from django.http import HttpRequest
from django.http.request import split_domain_port
from django.http.response import HttpResponseBase

from ratelimit_app.core.counting import SLOTS, Line
from ratelimit_app.core.view_traits import NO_VIEW, ViewTraits
from ratelimit_app.engine import runtime
from ratelimit_app.engine.engine import Engine
from ratelimit_app.engine.pipeline import finish
from ratelimit_app.engine.refunds import adjust, presumed_successes
from ratelimit_app.engine.state import RequestState
from ratelimit_app.engine.steps import arun, off_loop, run
from ratelimit_app.identity.client import Client
from ratelimit_app.policies.compiled import CompiledPolicy
from ratelimit_app.policies.snapshot import Snapshot
from ratelimit_app.web.headers import add_headers
from ratelimit_app.web.responses import refusal_response
from ratelimit_app.web.views import traits_of

# The attribute of Django's request that holds its state. The middleware sets None where nothing matched.
STATE = "_ratelimit_state"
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


def match(request: HttpRequest) -> RequestState | None:
    """Give the request a state if any policy or rule may apply to it."""
    state = None
    if engine := runtime.engine():
        snapshot, view = engine.snapshot, view_of(request)
        policies = matching(snapshot, request, view)
        if policies or (engine.directory.has_rules and not view.unseen):
            state = RequestState(engine, Client(engine.identity, snapshot, request), policies, view)
    setattr(request, STATE, state)
    return state


def match_late(request: HttpRequest) -> RequestState | None:
    """Match a request that reached no routed view. A `handler404` may have had a state of its own."""
    earlier = getattr(request, STATE, None)
    if earlier and earlier.refusal:
        return None
    state = match(request)
    if state and state.pending and earlier:
        state.pending = tuple(policy for policy in state.pending if policy.name not in earlier.checks)
    return state


def join(engine: Engine, request: HttpRequest) -> tuple[RequestState, bool]:
    """Return the state for a stage inside a view, and whether that stage is the one to close it."""
    found = getattr(request, STATE, UNSEEN)
    if found is not None and found is not UNSEEN and not found.finished:
        return found, False
    state = RequestState(engine, Client(engine.identity, engine.snapshot, request), None, view_of(request))
    state.matched = found is None or (found is not UNSEEN and found.matched)
    setattr(request, STATE, state)
    return state, found is not None


def close(state: RequestState, response: HttpResponseBase) -> HttpResponseBase:
    run(finish(state, response.status_code, response.streaming))
    return _answer(state, response)


async def aclose(state: RequestState, response: HttpResponseBase) -> HttpResponseBase:
    await arun(finish(state, response.status_code, response.streaming))
    return await off_loop(_answer, state, response)


def abandon(state: RequestState, status: int | None = None) -> None:
    """Close a state that has no response, without waiting for the store: as when the client has gone."""
    if not state.finished:
        for line in _slots(state):
            # The store may have granted it without the answer being read.
            line.store, line.taken = getattr(line, "store", state.engine.store), 1
        state.pending, state.timeout = None, 0
        run(finish(state, status))
        if status is None and not (state.refusal or state.exempt):
            run(adjust(state, presumed_successes(state)))


def _answer(state: RequestState, response: HttpResponseBase) -> HttpResponseBase:
    if state.refused_late:
        replaced, response = response, refusal_response(state)
        response._resource_closers += replaced._resource_closers  # type: ignore[attr-defined]
    elif state.follows_up and response.streaming:
        _hold_slots(state, response)
    add_headers(state, response)
    # The request and its state refer to each other, and would otherwise wait for the garbage collector.
    state.client = None  # type: ignore[assignment]
    return response


def _slots(state: RequestState) -> list[Line]:
    return [line for charge in state.checks.values() for line in charge.lines if line.counter.kind is SLOTS]


def _hold_slots(state: RequestState, response: HttpResponseBase) -> None:
    def free(timeout: float) -> None:
        state.timeout = timeout
        run(adjust(state, [(line, -1) for line in _slots(state) if line.taken]))

    response._resource_closers.append(lambda: free(state.engine.conf.store_timeout))  # type: ignore[attr-defined]
    # Middleware may drop a response without closing it, and Django does so when a client disconnects.
    weakref.finalize(response, free, 0)
