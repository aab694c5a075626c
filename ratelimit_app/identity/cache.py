"""A process's bounded memory of what the database says about single clients."""

import random
import time
from collections.abc import Callable
from typing import Any, TypeVar

from django.db.models import QuerySet

from ratelimit_app import process
from ratelimit_app.core.bounded import Bounded
from ratelimit_app.core.subject import NETWORK
from ratelimit_app.identity.networks import KnownSubjects, Networks
from ratelimit_app.identity.profiles import (
    EMPTY,
    Profile,
    read_groups,
    read_profile,
    read_profiles,
    read_subjects,
)
from ratelimit_app.models.changes import ALL_CLIENTS, database
from ratelimit_app.models.clients import (
    PERSONAL_OVERRIDES,
    PERSONAL_RULES,
    AccessRule,
    ClientRow,
    Override,
)
from ratelimit_app.policies.reload import isolated_sql

_CAPACITY = 50_000
# Edits are announced. This is only for those made in raw SQL.
_KEPT_SECONDS = 600
_PAUSE_AFTER_FAULT = 2
_NETWORKS = f"{NETWORK}:"

_Value = TypeVar("_Value")


class ClientCache:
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
        if (kept := self._profiles.get(subject)) and time.monotonic() < kept[1]:
            return kept[0]
        # Most users have no rows, and no made-up key has: neither costs a query, or a place in memory.
        return self._recall(self._profiles, subject, read_profile, EMPTY) if subject in self._known else EMPTY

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
            memory.put(subject, (value, now + _KEPT_SECONDS * random.uniform(1, 1.5)))
            if changes != self._changes:  # what was read may be out of date already
                memory.pop(subject, None)
        return value

    def forget(self, changed: set[str]) -> None:
        """Take in announced changes. Only networks are read at once."""
        self._changes += 1
        self._paused_until = 0
        if ALL_CLIENTS in changed:
            self._reload()
        else:
            self._update(changed)
        self.has_networks = bool(self.networks)
        self.has_rules = self.has_networks or self.has_personal_rules

    def _update(self, changed: set[str]) -> None:
        networks = {name for name in changed if name.startswith(_NETWORKS)}
        flags = {name for name in changed if name == PERSONAL_RULES or name.startswith(PERSONAL_OVERRIDES)}
        people = changed - networks - flags
        self._known.update(people)
        for name in people:
            self._profiles.pop(name, None)
            self._groups.pop(name, None)
        if networks:
            profiles = read_profiles(subject__in=networks)
            for name in networks:
                self.networks.set(name, profiles[name])
        for flag in flags:
            policy = flag.removeprefix(PERSONAL_OVERRIDES)
            if flag == PERSONAL_RULES:
                self.has_personal_rules = _personal(AccessRule).exists()
            elif _personal(Override).filter(policy=policy).exists():
                self.personally_overridden |= {policy}
            else:
                self.personally_overridden -= {policy}

    def _reload(self) -> None:
        known, networks = KnownSubjects(read_subjects()), Networks()
        for name, profile in read_profiles(subject__startswith=_NETWORKS).items():
            networks.set(name, profile)
        overridden = _personal(Override).values_list("policy", flat=True)
        self.personally_overridden = frozenset(overridden.distinct())
        self.has_personal_rules = _personal(AccessRule).exists()
        self._known, self.networks = known, networks
        self._changes += 1
        self._profiles.clear()
        self._groups.clear()


def _personal(table: type[ClientRow]) -> "QuerySet[Any]":
    return table.objects.using(database()).exclude(subject__startswith=_NETWORKS)
