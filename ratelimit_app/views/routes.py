"""The project's DRF routes, with the names that policies know them by."""

from collections.abc import Iterator
from typing import Any, NamedTuple

from django.urls import URLResolver, get_resolver

from ratelimit_app.web.views import traits_of


class Route(NamedTuple):
    pattern: str  # as written, after those of the includes above it
    name: str  # with its namespaces
    view: Any


def api_routes(resolver: URLResolver | None = None, prefix: str = "", namespace: str = "") -> Iterator[Route]:
    for entry in (resolver or get_resolver()).url_patterns:
        pattern = f"{prefix}{entry.pattern}"
        if isinstance(entry, URLResolver):
            yield from api_routes(
                entry, pattern, f"{namespace}{entry.namespace}:" if entry.namespace else namespace
            )
        elif traits_of(entry.callback, "GET").drf:
            yield Route(pattern, f"{namespace}{entry.name or entry.lookup_str}", entry.callback)
