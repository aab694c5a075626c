"""One request's client. Its address is read at once; who is signed in, only when asked."""

from typing import Any

from django.http import HttpRequest
from django.urls import ResolverMatch

from ratelimit_app import process
from ratelimit_app.conf import RequestFunction
from ratelimit_app.core.policy import ANONYMOUS
from ratelimit_app.core.rate import Rate
from ratelimit_app.core.subject import APPLICATION, ORGANIZATION, USER, subject
from ratelimit_app.identity.address import Address
from ratelimit_app.identity.context import IdentityContext
from ratelimit_app.identity.credentials import presented_key, signed_in_user, valid_key
from ratelimit_app.identity.keys import SKIP, key_reader
from ratelimit_app.identity.profiles import KeyRecord, Profile
from ratelimit_app.models.clients import AccessRule
from ratelimit_app.policies.snapshot import Snapshot


class Client:
    """`user`, `organization`, `application` and `name` are subjects, or ""."""

    identified = False
    api_key: KeyRecord | None = None
    user: str = ""
    organization: str = ""
    application: str = ""
    tier: str = ""
    tier_source = ""

    def __init__(self, context: IdentityContext, snapshot: Snapshot, http: HttpRequest) -> None:
        self.context = context
        self.snapshot = snapshot
        self.http: HttpRequest = http
        self.request: Any = http  # DRF's request, once there is one: what the project's functions are given
        self.address: Address = context.addresses.client(http.META)
        self.name: str = self.address.subject

    def identify(self) -> None:
        """Find out who is signed in, and their tier. In a DRF view, call it after authentication."""
        self.api_key = key = self._valid_key()
        user = signed_in_user(self.http)
        self.user = subject(USER, user.pk) if user else key.owner if key else ""
        application = getattr(getattr(self.http, "auth", None), "application_id", None)
        self.application = "" if application is None else subject(APPLICATION, application)
        self.name = key.subject if key else self.user or self.application or self.address.subject
        organization = self.ask(self.context.conf.organization_resolver)
        if organization is not None and organization is not SKIP:
            self.organization = subject(ORGANIZATION, organization)
        elif key:
            self.organization = key.organization
        self.tier, self.tier_source = self._find_tier()
        self.identified = True

    def key(self, parts: tuple[str, ...]) -> str | None:
        """Name this client's counter, or return None if it is exempt."""
        return key_reader(parts)(self)

    @property
    def route(self) -> ResolverMatch | None:
        return self.http.resolver_match

    @property
    def region(self) -> str:
        return ""

    def is_operator(self) -> bool:
        return bool(getattr(signed_in_user(self.http), "is_staff", False))

    def access(self) -> str:
        """Return "block", "allow" or "" by the rules for what is known so far. Blocking wins."""
        directory, now = self.context.directory, self.context.clock.time()
        # The narrowest network with a rule decides, so one address can be let out of a blocked range.
        networks = directory.networks.containing(self.address.ip)
        profiles = [each for each in networks if now < max(each.allowed_until, each.blocked_until)][:1]
        if directory.has_personal_rules:
            if self.identified:
                profiles += self._profiles()
            elif key := self._valid_key():
                profiles.append(directory.profile(key.subject))
        action = ""
        for profile in profiles:
            if now < profile.blocked_until:
                return AccessRule.Action.BLOCK
            if now < profile.allowed_until:
                action = AccessRule.Action.ALLOW
        return action

    def overrides(self, policy: str) -> tuple[Rate | None, ...]:
        """This client's own rates in a policy, least specific first."""
        profiles = self._profiles() + self.context.directory.networks.containing(self.address.ip)
        now = self.context.clock.time()
        return tuple(
            rate
            for profile in reversed(profiles)
            for name, rate, expires in profile.overrides
            if name == policy and now < expires
        )

    def ask(self, function: RequestFunction | None) -> Any:
        """Call one of the project's functions. If it fails, the request has no such value."""
        if function is None:
            return None
        process.about_to_block()
        try:
            value = function(self.request)
        except Exception:
            name = getattr(function, "__qualname__", type(function).__qualname__)
            process.report(f"function:{name}", "%s failed, and is passed over.", name, exc_info=True)
            return None
        return None if value == "" else value

    def _valid_key(self) -> KeyRecord | None:
        context = self.context
        key = presented_key(self.http.META, context.api_key_header)
        return valid_key(key, context.directory, context.clock.time()) if key else None

    def _profiles(self) -> list[Profile]:
        names = self.api_key and self.api_key.subject, self.user, self.organization
        return [self.context.directory.profile(name) for name in names if name]

    def _find_tier(self) -> tuple[str, str]:
        snapshot, directory = self.snapshot, self.context.directory
        if self._is_tier(resolved := self.ask(self.context.conf.tier_resolver)):
            return str(resolved), "resolver"
        if self.name == self.address.subject:
            return ANONYMOUS, "anonymous"
        if self.api_key and self._is_tier(self.api_key.tier):
            return self.api_key.tier, "api_key"
        for name, source in (self.user, "user"), (self.organization, "organization"):
            profile = directory.profile(name) if name else None
            if profile and self._is_tier(profile.tier) and self.context.clock.time() < profile.tier_expires:
                return profile.tier, source
        if self.user and snapshot.group_tiers:
            groups = directory.groups(self.user)
            for members, tier in snapshot.group_tiers:
                if not members.isdisjoint(groups):
                    return tier, "group"
        return snapshot.default_tier, "default"

    def _is_tier(self, name: object) -> bool:
        if not name or name is SKIP:
            return False
        known = str(name) in self.snapshot.tiers
        if not known:
            process.report("tier", "There is no tier named %.70r, so it is passed over.", name)
        return known
