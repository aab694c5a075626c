"""The credentials on a request that are known to be valid. Anything else counts for nothing."""

import hmac
import re
from collections.abc import Mapping
from typing import Any

from django.http import HttpRequest
from django.utils.functional import SimpleLazyObject, empty

from ratelimit_app import process
from ratelimit_app.core.subject import API_KEY
from ratelimit_app.identity.directory import Directory
from ratelimit_app.identity.profiles import KeyRecord
from ratelimit_app.models.clients import ApiKey

_KEY = re.compile(r"rl_([a-z0-9]{12})_[A-Za-z0-9]{32}")


def presented_key(meta: Mapping[str, Any], header: str) -> str:
    if key := meta.get(header):
        return str(key).strip()
    scheme, _, key = meta.get("HTTP_AUTHORIZATION", "").partition(" ")
    return str(key).strip() if scheme.lower() == "api-key" else ""


def valid_key(key: str, directory: Directory, now: float) -> KeyRecord | None:
    shape = _KEY.fullmatch(key)
    record = shape and directory.profile(f"{API_KEY}:{shape[1]}").key
    if record and now < record.expires and hmac.compare_digest(record.digest, ApiKey.digest_of(key)):
        return record
    return None


def signed_in_user(request: HttpRequest) -> Any:
    """The user that middleware or DRF has put on Django's request, if there is one."""
    user: Any = getattr(request, "user", None)
    if type(user) is SimpleLazyObject and user._wrapped is empty:
        if _has_no_session(request, user):
            return None
        process.about_to_block()
    return user if user is not None and user.is_authenticated else None


def _has_no_session(request: HttpRequest, lazy_user: Any) -> bool:
    """Spares a visitor without a cookie the look-up, and the response its `Vary: Cookie`."""
    from_session = getattr(lazy_user._setupfunc, "__module__", "") == "django.contrib.auth.middleware"
    return from_session and request.session.session_key is None and not request.session.modified
