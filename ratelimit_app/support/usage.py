"""What a client has used of each policy, in words. Reading it charges nothing."""

import math
from collections.abc import Iterable
from dataclasses import dataclass, field, replace

from django.utils.formats import number_format
from django.utils.translation import gettext as _

from ratelimit_app.core.duration import DAY, HOUR, MINUTE, SECOND
from ratelimit_app.core.policy import Mode, Policy
from ratelimit_app.core.subject import ORGANIZATION, split_subject
from ratelimit_app.engine.usage import Allowance, Standing, standings_under
from ratelimit_app.identity.names import describe
from ratelimit_app.policies import wording
from ratelimit_app.policies.compiled import CompiledPolicy
from ratelimit_app.support.counter_keys import Part, as_limited, counter_keys, key_of
from ratelimit_app.support.stand_in import StandIn

# Requests wait while Redis runs a script, so each call stays short.
KEYS_PER_CALL = 50


@dataclass(frozen=True, slots=True)
class Gauge:
    """One limit of one counter."""

    limit: str
    used: int | None  # None if it was not read
    size: int
    amount: str  # like "3 of 10 used"
    outlook: str
    full: bool


@dataclass(frozen=True, slots=True)
class Reading:
    """One counter."""

    key: str
    label: str
    own: bool  # else other clients share it
    gauges: list[Gauge]
    banned_for: str

    @property
    def refuses(self) -> bool:
        return bool(self.banned_for) or any(gauge.full for gauge in self.gauges)

    @property
    def in_use(self) -> bool:
        return bool(self.banned_for) or any(gauge.used for gauge in self.gauges)


@dataclass(slots=True)
class Usage:
    policy: Policy
    limits: str  # this client's, after overrides
    readings: list[Reading] = field(default_factory=list)
    note: str = ""
    unread: bool = False  # some of it is unknown
    store_failed: bool = False

    @property
    def summary(self) -> str:
        return wording.describe_policy(self.policy)

    @property
    def shadow(self) -> bool:
        return self.policy.mode is Mode.SHADOW

    @property
    def refuses(self) -> bool:
        return not self.shadow and any(reading.refuses for reading in self.readings)


def read_usage(client: StandIn, policy: CompiledPolicy, *, counters: bool = True) -> Usage:
    """Without `counters`, give only the limits."""
    limited = as_limited(client, policy.policy)
    (blank,) = standings_under(client.engine, limited, [(policy, None)])
    limits = wording.describe_limits([allowance.limit for allowance in blank.allowances])
    usage = Usage(policy.policy, limits)
    if not blank.allowances:
        return usage
    if policy.by_region and not client.region:
        client.doubt(_("The client's region is not known here, and some limits differ by region."))
    keys, usage.note, partial, _capped = counter_keys(client, policy.policy)
    usage.unread = partial or not counters
    for start in range(0, len(keys) if counters else 0, KEYS_PER_CALL):
        batch = keys[start : start + KEYS_PER_CALL]
        found = standings_under(client.engine, limited, [(policy, key_of(parts)) for parts in batch])
        if any(standing.store_failed for standing in found):
            # What a process counts for itself in an outage is not the client's usage.
            return replace(usage, readings=[], note="", unread=True, store_failed=True)
        for parts, standing in zip(batch, found, strict=True):
            in_use = standing.banned_until or any(allowance.used for allowance in standing.allowances)
            if in_use or all(part.likely for part in parts):
                usage.readings.append(_reading(client, parts, standing))
    if counters and not (usage.readings or usage.note):
        usage.note = _("Nothing used.")
    return usage


def label_of(parts: tuple[Part, ...]) -> str:
    return ", ".join(dict.fromkeys(part.label or _in_words(part.subject) for part in parts))


def _in_words(name: str) -> str:
    kind, value = split_subject(name)
    if name == "global":
        return _("all clients together")
    if value.startswith("#"):
        return _("this client's “%s”") % kind.rpartition(".")[2]
    forms = {
        ORGANIZATION: _("organization %s"),
        "tier": _("tier %s"),
        "region": _("region %s"),
        "endpoint": "/%s",
        "method": "%s",
    }
    return forms[kind] % value if kind in forms else describe([name])[name]


def _reading(client: StandIn, parts: tuple[Part, ...], standing: Standing) -> Reading:
    now = client.context.clock.time()
    return Reading(
        standing.key or "",
        label_of(parts),
        any(part.own for part in parts),
        [_gauge(allowance, now) for allowance in standing.allowances],
        roughly(standing.banned_until - now) if standing.banned_until else "",
    )


def _gauge(allowance: Allowance, now: float) -> Gauge:
    retry, outlook = allowance.retry_after, ""
    if retry is None:
        outlook = _("no request fits")
    elif retry and allowance.limit.concurrent:
        outlook = _("full until a request ends")
    elif retry:
        outlook = _("next request in %s") % roughly(retry)
    elif allowance.reset_at:
        outlook = _("more in %s") % roughly(allowance.reset_at - now)
    figures = {"used": allowance.used or 0, "left": allowance.remaining or 0}
    amount = _("%(used)s used, %(left)s left") % {
        name: number_format(figure, force_grouping=True) for name, figure in figures.items()
    }
    limit = wording.describe_limit(allowance.limit)
    return Gauge(limit, allowance.used, allowance.size, amount, outlook, full=retry != 0)


def roughly(seconds: float) -> str:
    """Rounded up, so that a client who is told this does not come back too early."""
    time = max(1, math.ceil(seconds)) * SECOND
    unit = next((unit for unit in (DAY, HOUR, MINUTE) if time >= 2 * unit), SECOND)
    return wording.describe_duration(math.ceil(time / unit) * unit)


def store_warning(client: StandIn, usages: Iterable[Usage]) -> str:
    if any(usage.store_failed for usage in usages):
        return _(
            "Redis does not answer, so usage and bans cannot be seen or reset. Meanwhile each policy "
            "does what its on_store_failure says."
        )
    if client.engine.store.redis is None:
        return _("The store is “memory”: each process counts on its own, and only this one is seen here.")
    return ""
