"""All that is known about one client."""

from dataclasses import dataclass

from django.db.models import Q
from django.utils.text import get_text_list
from django.utils.translation import gettext as _

from ratelimit_app.analytics.privacy import is_hashed
from ratelimit_app.analytics.queries import recent_refusals
from ratelimit_app.core.subject import ADDRESS, ORGANIZATION, USER, split_subject
from ratelimit_app.engine.engine import Engine
from ratelimit_app.models import AccessRule, ApiKey, Override, ThrottleLog
from ratelimit_app.models.changes import database
from ratelimit_app.models.clients import now
from ratelimit_app.support.client_query import ClientQuery
from ratelimit_app.support.counter_keys import is_login_form
from ratelimit_app.support.simulated_client import SimulatedClient
from ratelimit_app.support.usage import PolicyReport, report_on, store_warning

_MOST_ROWS = 50
_MOST_REFUSALS = 20


@dataclass(frozen=True, slots=True)
class LookupResult:
    client: SimulatedClient
    tone: str  # "ok", "warn" or "bad"
    verdict: str
    reports: list[PolicyReport]  # those that refuse come first
    warning: str
    rules: list[AccessRule]
    overrides: list[Override]
    api_keys: list[ApiKey]
    refusals: list[ThrottleLog]
    login_addresses: list[str]


def look_up(engine: Engine, query: ClientQuery) -> LookupResult:
    client = SimulatedClient(engine, query)
    reports = [report_on(client, policy) for policy in client.snapshot.policies.values() if policy.active]
    reports.sort(key=lambda report: (not report.refuses, not report.in_use))
    in_force = Q(subject__in=client.subjects) & (Q(expires=None) | Q(expires__gt=now()))
    logged_as = {query.subject, client.address.subject if query.address else ""} - {""}
    refusals = [row for name in logged_as for row in recent_refusals(name, _MOST_REFUSALS)]
    return LookupResult(
        client,
        *_verdict(client, reports),
        reports,
        store_warning(client, reports),
        list(AccessRule.objects.using(database()).filter(in_force).order_by("-pk")[:_MOST_ROWS]),
        list(Override.objects.using(database()).filter(in_force).order_by("-pk")[:_MOST_ROWS]),
        api_keys(query.client),
        sorted(refusals, key=lambda row: row.at, reverse=True)[:_MOST_REFUSALS],
        _login_addresses(client, reports),
    )


def _login_addresses(client: SimulatedClient, reports: list[PolicyReport]) -> list[str]:
    """Who was lately refused by a policy that locks this account. The log does not say for which account."""
    names = [
        report.policy.name for report in reports if report.refuses and is_login_form(client, report.policy)
    ]
    rows = (row for name in names for row in ThrottleLog.objects.filter(policy=name)[:_MOST_REFUSALS])
    subjects = dict.fromkeys(split_subject(row.client) for row in rows if not is_hashed(row.client))
    return [address for kind, address in subjects if kind == ADDRESS]


def api_keys(owner: str) -> list[ApiKey]:
    kind, name = split_subject(owner)
    if kind not in (USER, ORGANIZATION):
        return []
    keys = ApiKey.objects.filter(Q(owner=owner) if kind == USER else Q(organization=name))
    return list(keys.order_by("revoked", "-pk")[:_MOST_ROWS])


def settled_by_rule(client: SimulatedClient) -> tuple[str, str] | None:
    """A tone and a verdict, if no policy gets a say."""
    access = client.access()
    if access == AccessRule.Action.BLOCK:
        return "bad", _("Blocked by a rule: requests get 403.")
    return ("ok", _("Allowed by a rule: no policy applies.")) if access else None


def refusing(reports: list[PolicyReport]) -> str:
    """The policies that refuse just now, or ""."""
    names = [
        _("%s (banned)") % report.policy.name
        if any(each.banned_until for _key, each in report.counters)
        else report.policy.name
        for report in reports
        if report.refuses
    ]
    return str(get_text_list(list(names), _("and")))


def _verdict(client: SimulatedClient, reports: list[PolicyReport]) -> tuple[str, str]:
    if settled := settled_by_rule(client):
        return settled
    if names := refusing(reports):
        return "bad", _("Being refused by %s.") % names
    if any(report.store_failed for report in reports):
        return "warn", _("Usage is unknown.")
    return "ok", _("None of the counters below is at its limit.")
