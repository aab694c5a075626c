"""The status of a view that gave no response."""

from typing import Any

from django.core.exceptions import BadRequest, PermissionDenied, SuspiciousOperation
from django.http import Http404
from django.http.multipartparser import MultiPartParserError

_STATUSES = (
    (Http404, 404),
    (PermissionDenied, 403),
    ((BadRequest, SuspiciousOperation, MultiPartParserError), 400),
)


def status_after(outcome: Any) -> int:
    """The status that Django will answer with, when a view has raised or given something but a response."""
    if not isinstance(outcome, Exception):
        return 200
    return next((status for errors, status in _STATUSES if isinstance(outcome, errors)), 500)
