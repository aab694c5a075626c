"""The project's URL patterns, with the names that policies know them by."""

import re
from collections.abc import Iterator
from typing import Any, NamedTuple

from django.urls import LocalePrefixPattern, URLResolver, get_resolver
from django.urls.resolvers import RegexPattern
from django.utils.regex_helper import normalize

from ratelimit_app.web.views import traits_of


class Route(NamedTuple):
    """Its spellings are worked out when asked for, since patterns may be translated."""

    name: str  # with its namespaces
    view: Any
    parts: tuple[Any, ...]  # the patterns of the includes above it, then its own

    @property
    def as_written(self) -> str:
        return "".join(map(str, self.parts))

    @property
    def without_language(self) -> str:
        return "".join(str(part) for part in self.parts if not isinstance(part, LocalePrefixPattern))

    @property
    def pattern(self) -> str:
        """As in `ResolverMatch.route`."""
        joined = ""
        for text in map(str, self.parts):
            joined += text.removeprefix("^") if joined else text
        return joined

    @property
    def path(self) -> str:
        """For people: /items/<pk>/."""
        return "/" + "".join(map(_readable, self.parts))


def walk(resolver: URLResolver, above: tuple[Any, ...] = (), namespace: str = "") -> Iterator[Route]:
    """Every route, in the order in which Django tries them."""
    for entry in resolver.url_patterns:
        parts = (*above, entry.pattern)
        if isinstance(entry, URLResolver):
            yield from walk(entry, parts, f"{namespace}{entry.namespace}:" if entry.namespace else namespace)
        else:
            yield Route(namespace + (entry.name or entry.lookup_str), entry.callback, parts)


def project_routes() -> list[Route]:
    """The admin's many routes come last."""
    return sorted(walk(get_resolver()), key=lambda route: route.name.startswith("admin:"))


def api_routes(resolver: URLResolver) -> list[Route]:
    return [route for route in walk(resolver) if traits_of(route.view, "GET").drf]


def _readable(pattern: Any) -> str:
    if not isinstance(pattern, RegexPattern):
        return re.sub(r"<\w+:", "<", str(pattern))
    form, arguments = normalize(str(pattern))[0]
    return str(form % {name: f"<{name}>" for name in arguments}) or str(pattern).strip("^$")
