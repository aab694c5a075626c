"""A decorator's stage of the pipeline, before its view and after it."""

from typing import Any

from django.core.exceptions import BadRequest, PermissionDenied, SuspiciousOperation
from django.http import Http404
from django.http.multipartparser import MultiPartParserError

from ratelimit_app.decorators.policy_specs import Cost
from ratelimit_app.engine.state import RequestState
from ratelimit_app.policies.compiled import CompiledPolicy

_STATUSES = (
    (Http404, 404),
    (PermissionDenied, 403),
    ((BadRequest, SuspiciousOperation, MultiPartParserError), 400),
)


def add(state: RequestState, policy: CompiledPolicy, cost: Cost) -> None:
    if cost is not None:
        state.costs = {**state.costs, policy.name: cost}
    if not state.pending:
        state.pending = (policy,)
    # By name: an edit may have been loaded since the middleware matched the request.
    elif all(other.name != policy.name for other in state.pending):
        state.add_pending((policy,))


def status_after(outcome: Any) -> int:
    """The status that Django will answer with, when a view has raised or given something but a response."""
    if not isinstance(outcome, Exception):
        return 200
    return next((status for errors, status in _STATUSES if isinstance(outcome, errors)), 500)
