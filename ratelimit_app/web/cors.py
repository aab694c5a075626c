"""Lets a script on another origin read our headers, wherever the project lets it read the response."""

from functools import cache

from django.http.response import HttpResponseBase

EXPOSE = "Access-Control-Expose-Headers"

_NAMES = {
    "x-ratelimit": ("X-RateLimit-Limit", "X-RateLimit-Remaining", "X-RateLimit-Reset"),
    "ietf": ("RateLimit-Policy", "RateLimit"),
}


@cache
def header_names(styles: tuple[str, ...]) -> tuple[str, ...]:
    """Every header that may be sent under this HEADERS setting."""
    return (*(name for style in styles for name in _NAMES[style]), "Retry-After")


def expose_headers(response: HttpResponseBase, styles: tuple[str, ...]) -> None:
    """This grants nothing by itself: a browser heeds it only beside Access-Control-Allow-Origin."""
    ours = ", ".join(header_names(styles))
    theirs = response.headers.get(EXPOSE)
    response.headers[EXPOSE] = f"{theirs}, {ours}" if theirs else ours
