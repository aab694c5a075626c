"""The stage inside a DRF view, right after authentication."""

from functools import partial, wraps
from typing import Any, NoReturn

from django.http.response import HttpResponseBase
from rest_framework import exceptions
from rest_framework.request import Request

from ratelimit_app.enforcement.engine import Engine
from ratelimit_app.enforcement.headers import whole_seconds
from ratelimit_app.enforcement.http import TICKET, close, join
from ratelimit_app.enforcement.pipeline import conclude, decide
from ratelimit_app.enforcement.refusals import body_of, refusal_response
from ratelimit_app.enforcement.revising import revise
from ratelimit_app.enforcement.steps import run
from ratelimit_app.enforcement.ticket import Ticket


class Unavailable(exceptions.APIException):
    status_code = 503
    default_code = "service_unavailable"


_ERRORS: dict[int, Any] = {429: exceptions.Throttled, 403: exceptions.PermissionDenied, 503: Unavailable}


def join_view(engine: Engine, request: Request, view: Any) -> Ticket:
    """Return the request's ticket. Where no middleware will close it, the view does."""
    ticket, must_close = join(engine, request._request)
    ticket.client.request = request
    if must_close and hasattr(view, "finalize_response"):
        view.finalize_response = partial(_finalize, ticket, view.finalize_response)
        view.raise_uncaught_exception = partial(_crash, ticket, view.raise_uncaught_exception)
    return ticket


def _finalize(ticket: Ticket, finalize: Any, *args: Any, **kwargs: Any) -> HttpResponseBase:
    response: HttpResponseBase = finalize(*args, **kwargs)
    return response if ticket.finished else close(ticket, response)


def _crash(ticket: Ticket, reraise: Any, error: Exception) -> None:
    run(conclude(ticket, 500))
    reraise(error)


def _misjudged(ticket: Ticket) -> bool:
    """Whether a plain function hid this view from the middleware, which then did not wait for DRF."""
    return not ticket.view.drf and ticket.client.identified


def decide_in_view(ticket: Ticket, request: Request) -> None:
    if ticket.refusal:
        return
    if _misjudged(ticket):
        stored = ticket.client.snapshot.policies
        policies = tuple(stored[name] for name in ticket.charges if name in stored)
        run(revise(ticket, [(policy, None) for policy in policies]))
        ticket.add_pending(policies)
        ticket.view = ticket.view._replace(drf=True)
    if ticket.pending is None:
        return
    if not hasattr(request, "_user") and any(policy.needs_identity for policy in ticket.pending):
        request.user  # noqa: B018  # a view may leave authentication until someone asks
    run(decide(ticket))


def raise_refusal(ticket: Ticket, view: Any, request: Request, wait: float | None = None) -> NoReturn:
    """Refuse through DRF's exception handling. Our response is sent unless the project changes DRF's."""
    refusal = ticket.refusal
    assert refusal
    seconds = whole_seconds(refusal)
    if refusal.status == 429 and not _is_stock(type(view).throttled):
        type(view).throttled(view, request, seconds)
    body = body_of(refusal)[0]
    error = _ERRORS[refusal.status](detail=body["detail"])
    error.wait = seconds
    view.handle_exception = partial(_handle_refusal, ticket, view, view.handle_exception, body)
    raise error


def _is_stock(function: Any) -> bool:
    return getattr(function, "__module__", "") == "rest_framework.views"


def _handle_refusal(ticket: Ticket, view: Any, handle: Any, body: dict[str, Any], error: Any) -> Any:
    from rest_framework import views  # it imports our throttles as it loads

    headers = {}
    if _is_stock(handle) and _is_stock(view.get_exception_handler()):
        views.set_rollback()  # all that DRF would do, besides making a response for us to replace
    else:
        handled = handle(error)
        same_status = handled.status_code == getattr(error, "status_code", None)
        if not same_status or getattr(handled, "data", None) != {"detail": body["detail"]}:
            return handled
        headers = {name: value for name, value in handled.items() if name != "Content-Type"}
    response = refusal_response(ticket)
    response.data = dict(body)  # type: ignore[attr-defined]
    for name, value in headers.items():
        response[name] = value
    return response


def decide_after_authentication() -> None:
    """Make every DRF view decide what the middleware left pending, even one without our throttle.

    DRF has no hook between authentication and the handler, and authenticating twice would double its queries
    and use up one-time credentials. So `APIView.initial` is wrapped. Without a ticket, nothing changes.
    """
    from rest_framework.views import APIView  # it imports our throttles as it loads

    initial = APIView.initial
    if hasattr(initial, TICKET):
        return

    @wraps(initial)
    def initial_then_decide(view: Any, request: Request, *args: Any, **kwargs: Any) -> None:
        ticket = getattr(request._request, TICKET, None)
        if ticket is None or ticket.finished or (ticket.pending is None and not _misjudged(ticket)):
            return initial(view, request, *args, **kwargs)
        ticket.client.request = request
        initial(view, request, *args, **kwargs)
        decide_in_view(ticket, request)
        if ticket.refusal:
            raise_refusal(ticket, view, request)
        return None

    setattr(initial_then_decide, TICKET, True)
    APIView.initial = initial_then_decide  # type: ignore[method-assign, assignment]
