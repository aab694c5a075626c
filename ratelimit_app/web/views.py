"""What the limiter needs to know about a view, worked out once."""

import inspect
from functools import lru_cache
from typing import Any

from ratelimit_app.core.view_traits import ViewTraits

EXEMPT = "ratelimit_exempt"

# The way in to this app's admin pages, and what they load.
_ADMIN_ENTRANCE = ("index", "app_list", "jsi18n", "autocomplete")


@lru_cache(maxsize=8192)
def traits_of(view: Any, method: str, app_name: str = "", url_name: str | None = None) -> ViewTraits:
    """`view` is what the URL pattern calls, or a view's class."""
    from rest_framework.views import APIView  # it imports our throttles as it loads

    view_class = getattr(view, "cls", None) or getattr(view, "view_class", view)
    drf = inspect.isclass(view_class) and issubclass(view_class, APIView)
    scope = getattr(view, "initkwargs", {}).get("throttle_scope", getattr(view_class, "throttle_scope", ""))
    page = url_name or ""
    in_admin = app_name.rpartition(":")[2] == "admin"
    parts = decorated_parts(view, view_class, method.lower())
    return ViewTraits(
        drf,
        scope if drf and isinstance(scope, str) else "",
        exempt=any(getattr(part, EXEMPT, False) for part in parts),
        for_operators=in_admin and (page.startswith("ratelimit_app_") or page in _ADMIN_ENTRANCE),
        unseen=getattr(view, "ratelimit_unseen", False),
    )


def decorated_parts(view: Any, view_class: Any, method: str) -> list[Any]:
    """Everything that a decorator may have been put on."""
    actions = getattr(view, "actions", None) or {}
    name = actions.get(method, method)
    if method == "head" and not hasattr(view_class, name):
        name = actions.get("get", "get")
    # The client chooses the method, so it must not be a way to reach any other attribute.
    is_served = method in getattr(view_class, "http_method_names", ())
    handler = getattr(view_class, name, None) if is_served else None
    parts = [view, view_class, getattr(view_class, "dispatch", None), handler]
    # DRF's @api_view and django-ninja keep the function that they were given only in a closure.
    if handler is not None and getattr(handler, "__qualname__", "").startswith("api_view."):
        parts.append(inspect.getclosurevars(handler).nonlocals.get("func"))
    if inspect.isfunction(view) and view.__module__ == "ninja.operation":
        operations = getattr(inspect.getclosurevars(view).nonlocals.get("self"), "operations", ())
        parts += [operation.view_func for operation in operations if method.upper() in operation.methods]
    return parts
