"""Where a decorator stands, told the same way in every process, since that names an inline policy."""

import hashlib
import re
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import lru_cache, partial
from inspect import ismethod
from typing import Any
from weakref import WeakValueDictionary

from django.urls import get_resolver
from django.utils import translation

from ratelimit_app.core.readers import LONGEST_NAME
from ratelimit_app.policies.routes import walk
from ratelimit_app.web.views import class_of, is_drf

_HASH_BYTES = 4


@dataclass(eq=False)
class ViewLocation:
    label: str  # for people
    path: str  # for telling views apart
    ambiguous: bool = False  # other views may have the same path, so its URL must tell it from them
    drf: bool = False
    async_dispatch: bool = False
    # Among the ambiguous locations of its path that are in use, for requests that came by no URL.
    number: int = 0


# Held weakly, so that a view which is decorated anew for each request gets the same number again.
_numbered: WeakValueDictionary[tuple[str, int], ViewLocation] = WeakValueDictionary()


def instance_behind(view: Any) -> Any:
    """The object whose method this is, if `method_decorator` has just bound it for one request."""
    while not isinstance(view, partial):
        if (view := getattr(view, "__wrapped__", None)) is None:
            return None
    return view.func.__self__ if ismethod(view.func) and hasattr(view, "__wrapped__") else None


def location_of_function(view: Callable[..., Any]) -> ViewLocation:
    view_class = class_of(view)
    # What django-ninja's `decorate_view` hands over is an operation's `run`.
    named = view_class or getattr(getattr(view, "__self__", None), "view_func", view)
    module, name = named.__module__, getattr(named, "__qualname__", type(named).__qualname__)
    label = _label(module, getattr(named, "__name__", name))
    # A function being defined at the top of its module is the only one of its name. Any other may not be.
    ambiguous = named is not view or not name.isidentifier() or name in _names_in(module)
    return _numbered_if_ambiguous(ViewLocation(label, f"{module}:{name}", ambiguous, is_drf(view_class)))


@lru_cache(maxsize=8192)
def location_of_method(owner: type, method: str) -> ViewLocation:
    """`owner` is the instance's own class, so that views which inherit a method do not share it."""
    module, name, whole = owner.__module__, owner.__qualname__, method == "dispatch"
    location = ViewLocation(
        _label(module, owner.__name__ if whole else f"{owner.__name__}.{method}"),
        f"{module}:{name}.{method}",
        ambiguous=_names_in(module).get(name) is not owner,
        drf=is_drf(owner),
        async_dispatch=whole and getattr(owner, "view_is_async", False),
    )
    return _numbered_if_ambiguous(location)


def policy_name(location: ViewLocation, callback: Any, urlconf: Any, fingerprint: str) -> str:
    """`callback` is what the request's URL led to. The dots keep the name from any stored policy's."""
    place: object = location.number
    if location.ambiguous and callback is not None:
        # One view may have several URLs: a client must not get a counter for each language or format.
        with translation.override(None):
            routes = walk(get_resolver(urlconf))
            place = next((route.without_language for route in routes if route.view is callback), "")
    digest = hashlib.blake2b(
        ascii((location.path, place, fingerprint)).encode(), digest_size=_HASH_BYTES
    ).hexdigest()
    return f"{location.label[: LONGEST_NAME - len(digest) - 1]}.{digest}"


def plain_label(text: str) -> str:
    return re.sub(r"[^A-Za-z0-9_.-]", "", text) or "view"


def _label(module: str | None, name: str) -> str:
    return plain_label(f"{str(module).partition('.')[0]}.{name}")


def _names_in(module: str) -> dict[str, Any]:
    return getattr(sys.modules.get(module), "__dict__", {})


def _numbered_if_ambiguous(location: ViewLocation) -> ViewLocation:
    while (
        location.ambiguous
        and _numbered.setdefault((location.path, location.number), location) is not location
    ):
        location.number += 1
    return location
