"""Where a forwarded path leads, when this project is the service behind the gateway."""

from functools import lru_cache
from typing import NamedTuple

from django.urls import URLResolver, get_resolver

from ratelimit_app.policies.endpoints import find_endpoint, resolve_path
from ratelimit_app.web.redirects import redirect_for
from ratelimit_app.web.views import traits_of

_LONGEST_CACHED = 200  # the client chooses both the path and the method


class Destination(NamedTuple):
    spared: bool  # a redirect, an exempt view, or one that no operator may be locked out of
    aliases: tuple[str, ...] = ()


def destination_of(method: str, path: str) -> Destination:
    find = _find if len(path) + len(method) <= _LONGEST_CACHED else _find.__wrapped__
    return find(get_resolver(), method, path)


@lru_cache(maxsize=1024)
def _find(resolver: URLResolver, method: str, path: str) -> Destination:
    if not (route := resolve_path(path)):
        return Destination(spared=bool(redirect_for(path)))
    view = traits_of(route.func, method, route.app_name, route.url_name)
    aliases = find_endpoint(resolver, route.func, route.route).aliases(path)
    return Destination(view.exempt or view.for_operators, aliases)
