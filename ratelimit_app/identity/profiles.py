"""What the database holds about one client. Expiry is a Unix time, checked on each use."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from django.contrib.auth import get_user_model
from django.db import router

from ratelimit_app import process
from ratelimit_app.core.rate import Rate, parse_rate
from ratelimit_app.core.subject import API_KEY, ORGANIZATION, split_subject, subject
from ratelimit_app.models.changes import database
from ratelimit_app.models.clients import AccessRule, ApiKey, Override, TierAssignment


class KeyRecord(NamedTuple):
    """An API key that is not revoked. `owner` and `organization` are subjects, or ""."""

    subject: str
    digest: str
    owner: str
    organization: str
    tier: str
    expires: float


@dataclass(slots=True)
class Profile:
    key: KeyRecord | None = None
    tier: str = ""
    tier_expires: float = 0
    overrides: list[tuple[str, Rate | None, float]] = field(default_factory=list)  # policy, rate, expiry
    allowed_until: float = 0
    blocked_until: float = 0


EMPTY = Profile()


def _expiry(expires: datetime | None) -> float:
    return expires.timestamp() if expires else math.inf


def read_profiles(**where: Any) -> dict[str, Profile]:
    """Read the overrides and rules of the subjects that a filter selects."""
    profiles: dict[str, Profile] = defaultdict(Profile)
    overrides = Override.objects.using(database()).filter(**where).order_by("pk")
    for name, policy, rate, expires in overrides.values_list("subject", "policy", "rate", "expires"):
        try:
            profiles[name].overrides.append((policy, parse_rate(rate), _expiry(expires)))
        except ValueError as error:
            process.report("override", "An override in the policy %r is passed over: %s", policy, error)
    rules = AccessRule.objects.using(database()).filter(**where)
    for name, action, expires in rules.values_list("subject", "action", "expires"):
        profile = profiles[name]
        if action == AccessRule.Action.ALLOW:
            profile.allowed_until = max(profile.allowed_until, _expiry(expires))
        else:
            profile.blocked_until = max(profile.blocked_until, _expiry(expires))
    return profiles


def read_profile(name: str) -> Profile:
    profile = read_profiles(subject=name)[name]
    kind, value = split_subject(name)
    if kind == API_KEY:
        if key := ApiKey.objects.using(database()).filter(prefix=value, revoked=False).first():
            organization = key.organization and subject(ORGANIZATION, key.organization)
            profile.key = KeyRecord(name, key.digest, key.owner, organization, key.tier, _expiry(key.expires))
    elif assignment := TierAssignment.objects.using(database()).filter(subject=name).first():
        profile.tier, profile.tier_expires = assignment.tier, _expiry(assignment.expires)
    return profile


def read_groups(user: str) -> frozenset[str]:
    model = get_user_model()
    if not hasattr(model, "groups"):
        return frozenset()
    # A replica may not have the change yet, and what is read here is kept.
    users = model._default_manager.using(router.db_for_write(model)).filter(pk=split_subject(user)[1])
    return frozenset(users.values_list("groups__name", flat=True))
