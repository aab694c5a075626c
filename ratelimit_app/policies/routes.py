"""Which of the project's URL patterns a policy covers."""

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

from django.urls import Resolver404, URLResolver, get_resolver
from django.urls.resolvers import RegexPattern
from django.utils.regex_helper import normalize

from ratelimit_app.core.policy import Policy
from ratelimit_app.policies.matching import Target, ruled_out_by, selected_by


class Route(NamedTuple):
    path: str  # for people: /items/<pk>/
    name: str
    scope: str
    pattern: str  # as in `ResolverMatch.route`


class Coverage(NamedTuple):
    matched: list[Route]
    excluded: list[Route]
    unmatched: list[str]  # the policy's paths, views and scopes that select no route


def project_routes() -> list[Route]:
    """The admin's many routes come last."""
    return sorted(_walk(get_resolver(), "/", "", ""), key=lambda route: route.name.startswith("admin:"))


def _walk(resolver: URLResolver, path: str, pattern: str, namespace: str) -> Iterator[Route]:
    for entry in resolver.url_patterns:
        text = str(entry.pattern)
        here = path + _readable(entry.pattern), pattern + (text.removeprefix("^") if pattern else text)
        if isinstance(entry, URLResolver):
            yield from _walk(entry, *here, f"{namespace}{entry.namespace}:" if entry.namespace else namespace)
        else:
            name = namespace + (entry.name or entry.lookup_str)
            yield Route(here[0], name, _scope(entry.callback), here[1])


def _readable(pattern: Any) -> str:
    if not isinstance(pattern, RegexPattern):
        return re.sub(r"<\w+:", "<", str(pattern))
    form, arguments = normalize(str(pattern))[0]
    return str(form % {name: f"<{name}>" for name in arguments}) or str(pattern).strip("^$")


def _scope(view: Any) -> str:
    of_class = getattr(getattr(view, "cls", None), "throttle_scope", "")
    scope = getattr(view, "initkwargs", {}).get("throttle_scope", of_class)
    return scope if isinstance(scope, str) else ""


def _examples(paths: tuple[str, ...]) -> dict[str, list[str]]:
    """Concrete paths by the pattern that serves them, since /items/7/* selects a part of /items/<pk>/."""
    found: dict[str, list[str]] = {}
    for path in paths:
        for example in {path.replace("*", filling) for filling in ("", "1")}:
            try:
                found.setdefault(get_resolver().resolve(example).route, []).append(example)
            except Resolver404:
                continue
    return found


def coverage(policy: Policy) -> Coverage:
    examples = _examples(policy.paths)
    targets = [
        (route, Target("", path, route.name, route.scope))
        for route in project_routes()
        for path in (route.path, *examples.get(route.pattern, ()))
    ]
    any_method = replace(policy, methods=())
    selected = [(route, target) for route, target in targets if selected_by(policy, target)]
    matched = dict.fromkeys(route for route, target in selected if not ruled_out_by(any_method, target))
    excluded = dict.fromkeys(route for route, _target in selected if route not in matched)
    alone = [
        *((path, Policy("", paths=(path,))) for path in policy.paths),
        *((view, Policy("", views=(view,))) for view in policy.views),
        *((scope, Policy("", scopes=(scope,))) for scope in policy.scopes),
    ]
    unmatched = [
        entry for entry, only in alone if not any(selected_by(only, each) for _route, each in selected)
    ]
    return Coverage(list(matched), list(excluded), unmatched)
