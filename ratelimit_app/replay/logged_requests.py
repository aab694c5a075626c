"""An entry as the request and the client that the pipeline expects."""

import codecs
import re
from functools import lru_cache
from urllib.parse import unquote_to_bytes

from django.conf import settings
from django.http import HttpRequest, QueryDict
from django.urls import ResolverMatch, get_resolver
from django.utils.encoding import repercent_broken_unicode

from ratelimit_app.core.policy import ANONYMOUS
from ratelimit_app.core.subject import USER, subject
from ratelimit_app.core.view_traits import NO_VIEW, ViewTraits
from ratelimit_app.identity.address import UNKNOWN, Address
from ratelimit_app.identity.client import Client
from ratelimit_app.identity.context import IdentityContext
from ratelimit_app.policies.endpoints import find_endpoint, resolve_path
from ratelimit_app.policies.snapshot import Snapshot
from ratelimit_app.replay.formats import Entry
from ratelimit_app.web.redirects import REDIRECT_STATUSES, redirect_for
from ratelimit_app.web.views import traits_of

_CACHED = 20_000
_LONGEST_CACHED = 300
_LONGEST_NAME = 16
_ORIGIN = re.compile(r"[A-Za-z]+://[^/]*")
_LOG_ESCAPE = re.compile(rb'\\(?:x[0-9A-Fa-f]{2}|["\\bnrtv])')

# The method and path as Django has them, where they lead, the path's aliases, and whether it redirects.
Destination = tuple[str, str, ResolverMatch | None, ViewTraits, tuple[str, ...], bool]


def _unescaped(text: str) -> bytes:
    """Undo what nginx and Apache do to quotes and to bytes outside ASCII."""
    data = text.encode(errors="replace")
    return _LOG_ESCAPE.sub(lambda found: codecs.decode(found[0], "unicode_escape").encode("latin-1"), data)


def decode_path(logged: str) -> str:
    """Return the `path_info` that a WSGI server and Django make of a path."""
    if origin := _ORIGIN.match(logged):
        logged = logged[origin.end() :]
    path = repercent_broken_unicode(unquote_to_bytes(_unescaped(logged.partition("#")[0]))).decode()
    script = (settings.FORCE_SCRIPT_NAME or "").rstrip("/")
    return (path.removeprefix(script) if f"{path}/".startswith(f"{script}/") else path) or "/"


class Routes:
    """Looks paths up in the project's URLconf."""

    def __init__(self) -> None:
        self._remembered = lru_cache(maxsize=_CACHED)(self._find)

    def find(self, method: str, logged_path: str) -> Destination:
        is_short = len(method) + len(logged_path) <= _LONGEST_CACHED
        return (self._remembered if is_short else self._find)(method, logged_path)

    def _find(self, method: str, logged_path: str) -> Destination:
        method, path = method.upper(), decode_path(logged_path)
        if not (route := resolve_path(path)):
            return method, path, None, NO_VIEW, (), bool(redirect_for(path))
        view = traits_of(route.func, method, route.app_name, route.url_name)
        aliases = find_endpoint(get_resolver(), route.func, route.route).aliases(path)
        return method, path, route, view, aliases, False


class LoggedRequest(HttpRequest):
    """Holds only what a log does, and skips Django's set-up, which would cost more than the rest."""

    def __init__(self, entry: Entry, routes: Routes) -> None:
        self.at, _, peer, self.user_name, method, target, self.status, self.host, self.duration, headers = (
            entry
        )
        path, _mark, query = target.partition("?")
        found = routes.find(method, path)
        self.method, self.path_info, self.resolver_match, self.view, self.aliases, redirects = found
        self.redirected = redirects and self.status in REDIRECT_STATUSES
        self.path = self.path_info
        self.META = {"REMOTE_ADDR": peer, "QUERY_STRING": query}
        if headers:
            self.META.update(headers)

    @property
    def GET(self) -> QueryDict:  # type: ignore[override]  # noqa: N802
        return QueryDict(_unescaped(self.META["QUERY_STRING"]))


class LoggedClient(Client):
    """Signed in if the log names a user. `tier` is given to everyone, if it is set."""

    identified = True

    def __init__(self, context: IdentityContext, snapshot: Snapshot, http: LoggedRequest, tier: str) -> None:
        Client.__init__(self, context, snapshot, http)
        if self.address is UNKNOWN and (name := http.META["REMOTE_ADDR"]).strip("-"):
            self.address = Address(subject("host", name.lower()))
            self.name = self.address.subject
        if name := http.user_name:
            # Some APIs take their key as the user name of Basic authentication.
            plain = len(name) <= _LONGEST_NAME or "@" in name
            self.name = self.user = subject(USER, name) if plain else f"{USER}:{context.digest(name)}"
        self.tier = tier or (snapshot.default_tier if self.user else ANONYMOUS)
