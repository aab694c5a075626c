"""One field of a request's body, read as the view will read it, and without the view noticing."""

import json
import shutil
import tempfile
import unicodedata
import weakref
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, suppress
from typing import Any

from django.conf import settings
from django.http import HttpRequest, QueryDict
from rest_framework.request import Empty

from ratelimit_app import process

# No honest body reads one way as a form and another as JSON. All that do share this value's counter.
AMBIGUOUS = "\0ambiguous"

# Normalising takes quadratic time on crafted text. Django's login form, too, leaves a long name alone.
_LONGEST_NORMALISED = 1000
_FORM = "application/x-www-form-urlencoded"
_DRF_LOADER, _DRF_RESULTS = "_load_data_and_files", ("_data", "_files", "_full_data")


def folded(value: Any) -> str:
    """One spelling for all that a login form takes for the same name."""
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    text = "" if value is None else str(value).strip()
    if len(text) <= _LONGEST_NORMALISED:
        text = unicodedata.normalize("NFKC", unicodedata.normalize("NFKC", text).casefold()).strip()
    return text.casefold()


def body_field(request: Any, http: HttpRequest, name: str) -> str:
    """Return the folded value, or "" if there is none. `request` is DRF's, or else `http` itself."""
    process.about_to_block()
    with _left_readable(http):
        if request is http:
            data = _parsed(http, "POST", "_load_post_and_files", ("_post", "_files"))
        else:
            data = _parsed(request, "data", _DRF_LOADER, _DRF_RESULTS)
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
    readings.discard("")
    return AMBIGUOUS if len(readings) > 1 else min(readings, default="")


@contextmanager
def _left_readable(http: Any) -> Iterator[None]:
    """Parsing uses the stream up. So a small body is kept in memory, and a large upload in a file."""
    kept = None
    with suppress(Exception):  # the view meets the same error, if it looks
        if int(http.META.get("CONTENT_LENGTH") or 0) <= settings.FILE_UPLOAD_MAX_MEMORY_SIZE:
            http.body  # noqa: B018
        elif http.content_type == "multipart/form-data" and not http._read_started:
            if not http._stream.seekable():
                file = tempfile.TemporaryFile(dir=settings.FILE_UPLOAD_TEMP_DIR)  # noqa: SIM115
                weakref.finalize(http, file.close)
                shutil.copyfileobj(http._stream, file)
                file.seek(0)
                http._stream = file
            kept = http._stream
    yield
    if kept and not kept.closed:
        kept.seek(0)
        http._read_started = False


def _field(data: Any, name: str) -> str:
    try:
        return folded(data.get(name)) if isinstance(data, Mapping) else ""
    except RecursionError:
        return ""


def _parsed(request: Any, attribute: str, loader: str, results: tuple[str, ...]) -> Any:
    state = vars(request)
    before = {name: state[name] for name in results if name in state}
    try:
        return getattr(request, attribute)
    except Exception as error:
        _keep_failure(state, error, loader, results, before)
    return None


def keep_parse_error(request: Any, error: Exception) -> None:
    """For an error of DRF's parsers that one of the project's functions met first."""
    _keep_failure(vars(request), error, _DRF_LOADER, _DRF_RESULTS, dict.fromkeys(_DRF_RESULTS, Empty))


def _keep_failure(
    state: dict[str, Any], failure: Exception, loader: str, results: tuple[str, ...], before: dict[str, Any]
) -> None:
    """Both kinds of request raise a parse error once, and are empty after that. Keep it for the view."""
    after = {name: state.pop(name) for name in results if name in state}

    def fail_again() -> None:
        state.update(after)
        if after != before:
            del state[loader]
        raise failure

    state.update(before, **{loader: fail_again})
