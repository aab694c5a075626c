"""Data about single clients.

Rows name their client by its subject, and tiers and policies by name. So a router may keep them apart from
the users, and importing policies never removes one.
"""

import hashlib
from collections.abc import Iterable

from django.db import models
from django.utils.translation import gettext_lazy as _

from ratelimit_app.core.subject import API_KEY, LONGEST_SUBJECT, NETWORK
from ratelimit_app.models.changes import Tracked

# Announced so that processes learn, without a query, that they must now find out who is signed in.
PERSONAL_RULES = "rules"
PERSONAL_OVERRIDES = "overrides:"


class ClientRow(Tracked):
    subject = models.CharField(_("client"), max_length=LONGEST_SUBJECT)
    expires = models.DateTimeField(_("expires"), null=True, blank=True)
    created = models.DateTimeField(_("created"), auto_now_add=True)

    class Meta(Tracked.Meta):
        abstract = True

    @property
    def is_personal(self) -> bool:
        return not self.subject.startswith(f"{NETWORK}:")

    def changes(self) -> Iterable[str]:
        return [self.subject]


class TierAssignment(ClientRow):
    tier = models.CharField(_("tier"), max_length=64)

    class Meta(ClientRow.Meta):
        verbose_name = _("tier assignment")
        verbose_name_plural = _("tier assignments")
        constraints = (models.UniqueConstraint(fields=["subject"], name="ratelimit_one_tier_each"),)

    def __str__(self) -> str:
        return f"{self.subject}: {self.tier}"


class Override(ClientRow):
    policy = models.CharField(_("policy"), max_length=64, db_index=True)
    rate = models.CharField(_("rate"), max_length=40)
    reason = models.CharField(_("reason"), max_length=200, blank=True)

    class Meta(ClientRow.Meta):
        verbose_name = _("override")
        verbose_name_plural = _("overrides")
        indexes = (models.Index(fields=["subject"], name="ratelimit_override_subject"),)

    def __str__(self) -> str:
        return f"{self.subject}: {self.rate} in {self.policy}"

    def changes(self) -> Iterable[str]:
        return [self.subject, PERSONAL_OVERRIDES + self.policy] if self.is_personal else [self.subject]


class AccessRule(ClientRow):
    class Action(models.TextChoices):
        BLOCK = "block", _("Block")
        ALLOW = "allow", _("Allow without limits")

    action = models.CharField(_("action"), max_length=5, choices=Action.choices, default=Action.BLOCK)
    reason = models.CharField(_("reason"), max_length=200, blank=True)

    class Meta(ClientRow.Meta):
        verbose_name = _("allow or block rule")
        verbose_name_plural = _("allow and block rules")
        indexes = (models.Index(fields=["subject"], name="ratelimit_rule_subject"),)

    def __str__(self) -> str:
        return f"{self.action} {self.subject}"

    def changes(self) -> Iterable[str]:
        return [self.subject, PERSONAL_RULES] if self.is_personal else [self.subject]


class ApiKey(Tracked):
    """A key reads `rl_PREFIX_SECRET`. Only its prefix and a digest are kept."""

    name = models.CharField(_("name"), max_length=100)
    prefix = models.CharField(_("prefix"), max_length=12, unique=True, editable=False)
    digest = models.CharField(max_length=64, editable=False)
    owner = models.CharField(_("owner"), max_length=LONGEST_SUBJECT, blank=True, db_index=True)  # a subject
    organization = models.CharField(_("organization"), max_length=200, blank=True)
    tier = models.CharField(_("tier"), max_length=64, blank=True)
    expires = models.DateTimeField(_("expires"), null=True, blank=True)
    revoked = models.BooleanField(_("revoked"), default=False)
    created = models.DateTimeField(_("created"), auto_now_add=True)

    class Meta(Tracked.Meta):
        verbose_name = _("API key")
        verbose_name_plural = _("API keys")

    def __str__(self) -> str:
        return f"{self.name} (rl_{self.prefix})"

    @property
    def subject(self) -> str:
        return f"{API_KEY}:{self.prefix}"

    @staticmethod
    def digest_of(key: str) -> str:
        # Keys are long and random, so a slow password hash would add nothing.
        return hashlib.sha256(key.encode(errors="replace")).hexdigest()

    def changes(self) -> Iterable[str]:
        return [self.subject]
