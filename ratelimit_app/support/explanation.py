"""Which policies a request would meet, why, and what they would answer."""

import re
from contextlib import suppress
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from django.http import HttpRequest, QueryDict
from django.urls import ResolverMatch
from django.utils.translation import gettext as _

from ratelimit_app.core.policy import Mode, Policy
from ratelimit_app.decorators.policy_specs import StoredSpec, decorators_on
from ratelimit_app.engine.engine import Engine
from ratelimit_app.overload import status
from ratelimit_app.policies import wording
from ratelimit_app.policies.endpoints import aliases_of, endpoint_of, resolve_path
from ratelimit_app.policies.matching import Target, ruled_out_by, selected_by
from ratelimit_app.support.client_query import ClientQuery, SupportError
from ratelimit_app.support.lookup import refusing, settled_by_rule
from ratelimit_app.support.simulated_client import SimulatedClient
from ratelimit_app.support.usage import PolicyReport, report_on, store_warning
from ratelimit_app.throttling.drop_in import SimpleRateThrottle
from ratelimit_app.web.redirects import redirect_for
from ratelimit_app.web.requests import view_of
from ratelimit_app.web.views import drf_option

LONGEST_URL = 2000


@dataclass(slots=True)
class Explanation:
    client: SimulatedClient
    target: Target
    route: ResolverMatch | None
    met: list[tuple[PolicyReport, str]] = field(default_factory=list)  # each with the reason
    passed_over: list[tuple[Policy, str]] = field(default_factory=list)
    in_code: list[str] = field(default_factory=list)  # limits that are not stored
    tone: str = "ok"
    verdict: str = ""
    warning: str = ""


def explain(
    engine: Engine, method: str, url: str, query: ClientQuery, *, counters: bool = True
) -> Explanation:
    """`url` is a path or a whole URL. Without `counters`, the store is not asked."""
    http, host = _made_up_request(method, url)
    client, route, view = SimulatedClient(engine, query, http), http.resolver_match, view_of(http)
    name = route.view_name if route else ""
    target = Target(http.method or "", http.path_info, name, view.scope, host, aliases_of(http))
    result = Explanation(client, target, route)
    if not route and (destination := redirect_for(target.path)):
        redirected = _("Django would redirect it to %s, and only that request is counted.") % destination
        result.tone, result.verdict = settled_by_rule(client) or ("ok", redirected)
        return result
    decorators = decorators_on(route.func, target) if route else []
    named = {spec.policy.name for spec in decorators if isinstance(spec, StoredSpec)}
    for compiled in client.snapshot.policies.values():
        policy = compiled.policy
        selected = "code" if policy.name in named else "" if view.exempt else selected_by(policy, target)
        if objection := _objection(policy, target, selected):
            result.passed_over.append((policy, objection))
        else:
            report = report_on(client, compiled, counters=counters)
            result.met.append((report, _reason(policy, target, selected)))
    result.in_code = [
        f"{wording.describe_limits(spec.policy.limits)}, {wording.describe_key(spec.policy.key)}"
        for spec in decorators
        if not isinstance(spec, StoredSpec)
    ]
    if route and not view.exempt:
        result.in_code += _drop_in_throttles(route)
    reports = [report for report, _why in result.met]
    result.warning = store_warning(client, reports) if counters else ""
    if view.for_operators and client.is_operator():
        result.verdict = _("It would pass: nothing keeps an operator from these admin pages.")
    else:
        result.tone, result.verdict = settled_by_rule(client) or _verdict(result, reports, counters)
    return result


def _made_up_request(method: str, url: str) -> tuple[HttpRequest, str]:
    method, url = method.strip().upper(), url.strip()
    if not re.fullmatch("[A-Z][A-Z_-]{0,19}", method):
        raise SupportError(_("The method must be a word such as GET or POST, and comes before the path."))
    http = HttpRequest()
    try:
        whole = re.match("https?://", url, re.IGNORECASE)
        parts = urlsplit(url if whole else f"//{'' if url.startswith('/') else '/'}{url}")
        if not url or len(url) > LONGEST_URL or not url.isprintable():
            raise ValueError
    except ValueError:
        message = _("Give a path such as /api/items/, or a whole URL, of at most %d characters.")
        raise SupportError(message % LONGEST_URL) from None
    http.method, http.GET = method, QueryDict(parts.query)
    http.path = http.path_info = unquote(parts.path) or "/"
    if host := (parts.hostname or "").removesuffix("."):
        http.META["HTTP_HOST"] = host
    http.resolver_match = resolve_path(http.path_info)
    return http, host


def _drop_in_throttles(route: ResolverMatch) -> list[str]:
    throttles = drf_option(route.func, "throttle_classes")
    return [
        _("The throttle %s") % throttle.__name__
        for throttle in (throttles if isinstance(throttles, list | tuple) else ())
        if isinstance(throttle, type) and issubclass(throttle, SimpleRateThrottle)
    ]


def _objection(policy: Policy, target: Target, selected: str) -> str:
    if not selected:
        if policy.logins and policy.mode is not Mode.OFF:
            return _("It applies if the request tries a password, which cannot be known here.")
        if selected_by(policy, target):
            return _("The view is marked with ratelimit_exempt.")
        return _("No match. %s") % wording.describe_policy(policy)
    if policy.mode is Mode.OFF:
        return _("It matches, but is switched off.")
    return {
        "": "",
        "methods": _("It covers only the methods %s.") % ", ".join(policy.methods),
        "exclude_paths": _("The path is excluded by %s.") % ", ".join(policy.exclude_paths),
        "hosts": _("It covers only the hosts %s.") % ", ".join(policy.hosts),
    }[ruled_out_by(policy, target)]


def _reason(policy: Policy, target: Target, selected: str) -> str:
    pattern = next((path for path in policy.paths if selected_by(Policy("", paths=(path,)), target)), "")
    reason = {
        "paths": _("The path matches %s.") % pattern,
        "views": _("The view is %s.") % target.view,
        "scopes": _("The view's throttle_scope is %s.") % target.scope,
        "code": _("A decorator on the view names it."),
    }[selected]
    if policy.hosts and not target.host:
        reason += " " + _("It applies only on %s: give a whole URL to check that.") % ", ".join(policy.hosts)
    return reason


def _verdict(result: Explanation, reports: list[PolicyReport], counters: bool) -> tuple[str, str]:
    if names := refusing(reports):
        return "bad", _("It would be refused with 429 by %s.") % names
    enforced = [report for report in reports if not report.shadow]
    if counters and (name := _open_breaker(result, enforced)):
        return "bad", _("It would get 503: the breaker of %s is open.") % name
    logins = [each for each in result.client.snapshot.logins if not ruled_out_by(each.policy, result.target)]
    if names := refusing([report_on(result.client, each, counters=counters) for each in logins]):
        return "warn", _("If it tries a password from a new device, it would be refused by %s.") % names
    if result.in_code or any(report.unread for report in enforced):
        return "warn", _("Whether it would pass depends on usage that is not known here.")
    return "ok", _("It would pass.") if reports else _("It would pass: no policy applies.")


def _open_breaker(result: Explanation, reports: list[PolicyReport]) -> str:
    names = {report.policy.name for report in reports if report.policy.breaker}
    endpoint = endpoint_of(result.client.http).pattern
    with suppress(status.StoreUnavailable):
        for breaker in status.breakers(result.client.engine) if names else ():
            if breaker.policy in names and (breaker.endpoint, breaker.state) == (endpoint, status.OPEN):
                return breaker.policy
    return ""
