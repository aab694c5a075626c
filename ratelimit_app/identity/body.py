"""One field of a request's body, read as the view will read it, and without the view noticing."""

import json
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from functools import reduce
from typing import Any

from django.conf import settings
from django.http import HttpRequest, QueryDict

from ratelimit_app import compat
from ratelimit_app.core.blocking import about_to_block
from ratelimit_app.identity.spelling import AMBIGUOUS, folded

__all__ = ["body_field", "folded"]

_FORM = "application/x-www-form-urlencoded"


def body_field(request: Any, http: HttpRequest, name: str) -> str:
    """Return the folded value, or "" if there is none. `request` is DRF's, or else `http` itself."""
    about_to_block()
    with _left_readable(http):
        data = compat.parsed_body(request)
        if request is not http:
            if isinstance(data, QueryDict):
                data = request.POST or data  # in `data`, a file of the same name hides a form's field
            elif data:
                return _field(data, name)

    # A view may read JSON whatever the content type says, so both readings count.
    readings = {_field(data, name)}
    with suppress(Exception):
        readings.add(_field(json.loads(http.body), name))
    if http.method != "POST" and http.content_type == _FORM:
        with suppress(Exception):
            readings.add(_field(QueryDict(http.body), name))
    return _agreed(readings)


def _agreed(readings: set[str]) -> str:
    """No honest body can be read in two ways. All that can share one counter."""
    readings.discard("")
    return AMBIGUOUS if len(readings) > 1 else min(readings, default="")


@contextmanager
def _left_readable(http: Any) -> Iterator[None]:
    """Parsing uses the stream up. So a small body is kept in memory, and a large upload in a file."""
    rewind = None
    with suppress(Exception):  # the view meets the same error, if it looks
        if int(http.META.get("CONTENT_LENGTH") or 0) <= settings.FILE_UPLOAD_MAX_MEMORY_SIZE:
            http.body  # noqa: B018
        elif http.content_type == "multipart/form-data":
            rewind = compat.keep_upload(http)
    yield
    if rewind:
        rewind()


def _field(data: Any, name: str) -> str:
    """`user.email` is a field of that name, as in a form, or the `email` inside `user`, as in JSON."""
    return _agreed({folded(_child(data, name)), folded(reduce(_child, name.split("."), data))})


def _child(data: Any, name: str) -> Any:
    if isinstance(data, list) and name.isdecimal() and int(name) < len(data):
        return data[int(name)]
    return data.get(name) if isinstance(data, Mapping) else None
