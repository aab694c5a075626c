"""Which of the project's URL patterns a policy covers."""

from dataclasses import replace
from typing import NamedTuple

from django.urls import Resolver404, get_resolver

from ratelimit_app.core.policy import Policy
from ratelimit_app.policies.matching import Target, ruled_out_by, selected_by
from ratelimit_app.web.routes import Route, project_routes
from ratelimit_app.web.views import traits_of


class Coverage(NamedTuple):
    matched: list[Route]
    excluded: list[Route]
    unmatched: list[str]  # the policy's paths, views and scopes that select no route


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
        (route, Target("", path, route.name, traits_of(route.view, "GET").scope))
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
