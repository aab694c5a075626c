"""What the look-up page can do. Each action returns a sentence for the operator and the admin's log."""

from collections.abc import Callable
from typing import Any, NamedTuple

from django.utils.text import get_text_list
from django.utils.translation import gettext as _

from ratelimit_app import clients
from ratelimit_app.core.policy import Policy
from ratelimit_app.core.subject import API_KEY, APPLICATION, NETWORK, ORGANIZATION, USER
from ratelimit_app.identity.names import describe, find
from ratelimit_app.models import Override
from ratelimit_app.models.clients import now
from ratelimit_app.support import resetting
from ratelimit_app.support.client_query import ClientQuery, SupportError
from ratelimit_app.support.counter_keys import counter_keys, key_of
from ratelimit_app.support.simulated_client import SimulatedClient

_KEYWORDS = {USER: "user", ORGANIZATION: "organization", API_KEY: "api_key", APPLICATION: "application"}


class Action(NamedTuple):
    permission: str
    run: Callable[[SimulatedClient, Any], str]


def row_subject(query: ClientQuery) -> str:
    """Whom a new rule or override names. An IPv6 client is the network that it is counted under."""
    return query.client or find(NETWORK, query.subject)


def _who(client: SimulatedClient) -> Any:
    return {_KEYWORDS.get(client.kind, "network"): row_subject(client.query)}


def _name(client: SimulatedClient) -> str:
    name = client.query.subject
    return describe([name])[name] or _("the value given")


def _counter(client: SimulatedClient, given: Any) -> tuple[Policy, str, dict[str, str]]:
    """The policy and the key of one of the counters on the page, and words for both."""
    if compiled := client.snapshot.policies.get(given.get("policy", "")):
        for parts in counter_keys(client, compiled.policy).found:
            if (key := key_of(parts)) == given.get("key"):
                return compiled.policy, key, {"policy": compiled.name, "counter": parts.label}
    raise SupportError(_("The policy has changed since the page was loaded, so nothing was done."))


def _reset_all(client: SimulatedClient, given: Any) -> str:
    reset = resetting.reset_client(client, client.snapshot.policies.values())
    query = client.query
    named = [_name(client), query.client and query.address, query.value and _("the value given")]
    whom = get_text_list(list(dict.fromkeys(filter(None, named))), _("and"))
    summary = _("Reset the usage and bans of %s, except in shared counters.") % whom
    return f"{summary} {reset.warning}".rstrip()


def _reset(client: SimulatedClient, given: Any) -> str:
    policy, key, words = _counter(client, given)
    resetting.reset_counters(client, policy, [key])
    return _("Reset %(policy)s for %(counter)s.") % words


def _lift_ban(client: SimulatedClient, given: Any) -> str:
    policy, key, words = _counter(client, given)
    resetting.lift_ban(client, policy, key)
    return _("Lifted the ban in %(policy)s on %(counter)s. Its usage still counts.") % words


def _override(client: SimulatedClient, given: Any) -> str:
    policy, rate, expires = given["policy"], given["rate"], now() + given["lasts"]
    for rival in Override(subject=row_subject(client.query), policy=policy, rate=rate).rivals():
        if rival.expires is None or rival.expires > expires:
            message = _("That would end the override of %s, which lasts longer. Edit that one instead.")
            raise SupportError(message % rival.rate)
    clients.set_override(policy, rate, expires=expires, reason=given["reason"], **_who(client))
    words = {"client": _name(client), "rate": rate, "policy": policy}
    return _("Gave %(client)s a temporary override of %(rate)s in %(policy)s.") % words


def _block(client: SimulatedClient, given: Any) -> str:
    clients.block(reason=given["reason"], expires=given["lasts"], **_who(client))
    return _("Blocked %s.") % _name(client)


def _unblock(client: SimulatedClient, given: Any) -> str:
    clients.unblock(**_who(client))
    return _("Unblocked %s.") % _name(client)


BY_NAME = {
    "reset_all": Action("ratelimit_app.reset_usage", _reset_all),
    "reset": Action("ratelimit_app.reset_usage", _reset),
    "lift_ban": Action("ratelimit_app.lift_ban", _lift_ban),
    "override": Action("ratelimit_app.add_override", _override),
    "block": Action("ratelimit_app.add_accessrule", _block),
    "unblock": Action("ratelimit_app.delete_accessrule", _unblock),
}
