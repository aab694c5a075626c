"""What the database holds about one client. Expiry is a Unix time, checked on each use."""

import hmac
import math
from collections import defaultdict
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import partial
from typing import Any, NamedTuple

from django.db import router

from ratelimit_app import process
from ratelimit_app.core.rate import Rate, parse_rate
from ratelimit_app.core.subject import API_KEY, ORGANIZATION, split_subject, subject
from ratelimit_app.identity.names import user_model, with_keys
from ratelimit_app.models.changes import database
from ratelimit_app.models.clients import AccessRule, ApiKey, Override, TierAssignment
from ratelimit_app.models.external_keys import key_models


class KeyRecord(NamedTuple):
    """An API key that is not revoked. `owner` and `organization` are subjects, or ""."""

    subject: str
    digest: str
    owner: str
    organization: str
    tier: str
    expires: float

    def matches(self, key: str) -> bool:
        return hmac.compare_digest(self.digest, ApiKey.digest_of(key))


@dataclass(slots=True)
class Profile:
    key: KeyRecord | None = None
    verify_key: Callable[[str], bool] | None = None  # in place of the digest, for another package's key
    key_hash: int | None = None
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
    if assignment := TierAssignment.objects.using(database()).filter(subject=name).first():
        profile.tier, profile.tier_expires = assignment.tier, _expiry(assignment.expires)
    kind, prefix = split_subject(name)
    if kind == API_KEY:
        if key := ApiKey.objects.using(database()).filter(prefix=prefix, revoked=False).first():
            organization = key.organization and subject(ORGANIZATION, key.organization)
            profile.key = KeyRecord(name, key.digest, key.owner, organization, key.tier, _expiry(key.expires))
        else:
            _read_outside_key(profile, name, prefix)
    return profile


def _read_outside_key(profile: Profile, name: str, prefix: str) -> None:
    for model in key_models():
        key = model.objects.get_usable_keys().using(router.db_for_write(model)).filter(prefix=prefix).first()
        # An old, slow hash is never run for a stranger. The package replaces it when the key is first used.
        if key and (generator := model.objects.key_generator).using_preferred_hasher(key.hashed_key):
            profile.key = KeyRecord(name, "", "", "", "", _expiry(key.expiry_date))
            profile.verify_key = partial(generator.verify, hashed_key=key.hashed_key)


def read_subjects() -> Iterator[str]:
    """Every client that has a row."""
    for table in TierAssignment, Override, AccessRule:
        yield from table.objects.using(database()).values_list("subject", flat=True).iterator()
    for model in ApiKey, *key_models():
        prefixes = model._base_manager.using(router.db_for_write(model)).values_list("prefix", flat=True)
        yield from (f"{API_KEY}:{prefix}" for prefix in prefixes.order_by().iterator())


def read_groups(user: str) -> frozenset[str]:
    if not hasattr(model := user_model(), "groups"):
        return frozenset()
    return frozenset(with_keys(model, [split_subject(user)[1]]).values_list("groups__name", flat=True))
