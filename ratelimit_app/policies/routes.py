"""URL patterns, with the names that policies know them by."""

import re
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, nullcontext
from typing import Any, NamedTuple

from django.conf import settings
from django.urls import LocalePrefixPattern, URLResolver
from django.urls.resolvers import RegexPattern
from django.utils import translation
from django.utils.regex_helper import normalize


class Route(NamedTuple):
    """Its spellings are worked out when asked for, since patterns may be translated."""

    name: str  # with its namespaces
    view: Any
    parts: tuple[Any, ...]  # the patterns of the includes above it, then its own

    @property
    def own_parts(self) -> list[Any]:
        """Without the language prefix."""
        return [part for part in self.parts if not isinstance(part, LocalePrefixPattern)]

    @property
    def is_localized(self) -> bool:
        return len(self.own_parts) < len(self.parts)

    @property
    def language_prefix(self) -> str:
        return "".join(str(part) for part in self.parts if isinstance(part, LocalePrefixPattern))

    @property
    def as_written(self) -> str:
        return "".join(map(str, self.parts))

    @property
    def without_language(self) -> str:
        return "".join(map(str, self.own_parts))

    @property
    def as_resolved(self) -> str:
        """As in `ResolverMatch.route`, in the active language."""
        return _joined(self.parts)

    @property
    def pattern(self) -> str:
        """The same, whichever language is active."""
        with in_language(settings.LANGUAGE_CODE):
            return _joined(self.own_parts)

    @property
    def path(self) -> str:
        """For people, and as a policy would name it: /items/<pk>/."""
        with in_language(settings.LANGUAGE_CODE):
            return "/" + "".join(map(_readable, self.own_parts))


def in_language(language: str | None) -> AbstractContextManager[None]:
    return nullcontext() if language == translation.get_language() else translation.override(language)


def walk(resolver: URLResolver, above: tuple[Any, ...] = (), namespace: str = "") -> Iterator[Route]:
    """Every route, in the order in which Django tries them."""
    for entry in resolver.url_patterns:
        parts = (*above, entry.pattern)
        if isinstance(entry, URLResolver):
            yield from walk(entry, parts, f"{namespace}{entry.namespace}:" if entry.namespace else namespace)
        else:
            yield Route(namespace + (entry.name or entry.lookup_str), entry.callback, parts)


def _joined(parts: Iterable[Any]) -> str:
    joined = ""
    for text in map(str, parts):
        joined += text.removeprefix("^") if joined else text
    return joined


def _readable(pattern: Any) -> str:
    if not isinstance(pattern, RegexPattern):
        return re.sub(r"<\w+:", "<", str(pattern))
    form, arguments = normalize(str(pattern))[0]
    return str(form % {name: f"<{name}>" for name in arguments}) or str(pattern).strip("^$")
