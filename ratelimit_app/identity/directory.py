"""A process's bounded memory of what the database says about single clients."""

import random
import time
from collections.abc import Callable
from typing import TypeVar

from ratelimit_app import process
from ratelimit_app.core.bounded import Bounded
from ratelimit_app.core.subject import API_KEY, NETWORK
from ratelimit_app.identity.membership import KnownSubjects, Networks
from ratelimit_app.identity.profiles import EMPTY, Profile, read_groups, read_profile, read_profiles
from ratelimit_app.models.changes import ALL_CLIENTS, database
from ratelimit_app.models.clients import (
    PERSONAL_OVERRIDES,
    PERSONAL_RULES,
    AccessRule,
    ApiKey,
    Override,
    TierAssignment,
)
from ratelimit_app.policies.reload import isolated_sql

_CAPACITY = 50_000
# Edits are announced. This is only for those made in raw SQL.
_KEPT_SECONDS = 600
_PAUSE_AFTER_FAULT = 2
_NETWORKS = f"{NETWORK}:"

_Value = TypeVar("_Value")


class Directory:
    def __init__(self) -> None:
        self.networks = Networks()
        self.has_networks = False
        self.has_personal_rules = False
        self.has_rules = False  # either of those
        self.personally_overridden: frozenset[str] = frozenset()  # names of policies
        self._known = KnownSubjects()
        self._profiles: Bounded[str, tuple[Profile, float]] = Bounded(_CAPACITY)
        self._groups: Bounded[str, tuple[frozenset[str], float]] = Bounded(_CAPACITY)
        self._changes = 0
        self._paused_until = 0.0

    def profile(self, subject: str) -> Profile:
        # Most users have no rows, and no made-up key has: neither costs a query, or a place in memory.
        if subject in self._profiles or subject in self._known:
            return self._recall(self._profiles, subject, read_profile, EMPTY)
        return EMPTY

    def groups(self, user: str) -> frozenset[str]:
        return self._recall(self._groups, user, read_groups, frozenset())

    def _recall(
        self,
        memory: Bounded[str, tuple[_Value, float]],
        subject: str,
        read: Callable[[str], _Value],
        nothing: _Value,
    ) -> _Value:
        value, kept_until = memory.get(subject) or (nothing, 0)
        now = time.monotonic()
        if now < kept_until or now < self._paused_until:
            return value
        process.about_to_block()
        changes = self._changes
        try:
            with isolated_sql():
                value = read(subject)
        except Exception as error:
            process.report("database", "Cannot read a client's plan and rules: %s", error)
            self._paused_until = time.monotonic() + _PAUSE_AFTER_FAULT
        else:
            if changes == self._changes:
                memory.put(subject, (value, now + _KEPT_SECONDS * random.uniform(1, 1.5)))
        return value

    def forget(self, changed: set[str]) -> None:
        """Take in announced changes. Only networks are read at once."""
        self._changes += 1
        self._paused_until = 0
        if ALL_CLIENTS in changed:
            self._reload()
        else:
            self._update(changed)
        self.has_rules = self.has_networks or self.has_personal_rules

    def _update(self, changed: set[str]) -> None:
        for name in changed:
            if name == PERSONAL_RULES:
                self.has_personal_rules = _any_personal_rule()
            elif name.startswith(PERSONAL_OVERRIDES):
                self.personally_overridden |= {name.removeprefix(PERSONAL_OVERRIDES)}
            elif name.startswith(_NETWORKS):
                self.networks.set(name, read_profiles(subject=name)[name])
                self.has_networks = True
            else:
                self._known.add(name)
                self._profiles.pop(name, None)
                self._groups.pop(name, None)

    def _reload(self) -> None:
        known, networks, using = KnownSubjects(), Networks(), database()
        for model in TierAssignment, Override, AccessRule:
            for name in model.objects.using(using).values_list("subject", flat=True).iterator():
                known.add(name)
        for prefix in ApiKey.objects.using(using).values_list("prefix", flat=True).iterator():
            known.add(f"{API_KEY}:{prefix}")
        network_profiles = read_profiles(subject__startswith=_NETWORKS)
        for name, profile in network_profiles.items():
            networks.set(name, profile)
        personal = Override.objects.using(using).exclude(subject__startswith=_NETWORKS)
        self.personally_overridden = frozenset(personal.values_list("policy", flat=True).distinct())
        self.has_personal_rules = _any_personal_rule()
        self._known, self.networks, self.has_networks = known, networks, bool(network_profiles)
        self._changes += 1
        self._profiles.clear()
        self._groups.clear()


def _any_personal_rule() -> bool:
    return AccessRule.objects.using(database()).exclude(subject__startswith=_NETWORKS).exists()
