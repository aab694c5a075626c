from django.db import models
from django.utils.translation import gettext_lazy as _

from ratelimit_app.core import counting
from ratelimit_app.core.subject import LONGEST_SUBJECT
from ratelimit_app.models.fields import ExactCharField

LONGEST_NAME = 100
LONGEST_PATH = 250


class ThrottleLog(models.Model):
    """A refusal by one policy, or `count` alike within a second. It outlives what it names."""

    class Outcome(models.TextChoices):
        LIMITED = counting.Outcome.LIMITED.value, _("Over the limit")
        CONCURRENCY = counting.Outcome.CONCURRENCY.value, _("Too many at once")
        BANNED = counting.Outcome.BANNED.value, _("Banned")
        BLOCKED = counting.Outcome.BLOCKED.value, _("Blocked")
        BREAKER = counting.Outcome.BREAKER.value, _("Breaker open")
        STORE_DOWN = counting.Outcome.STORE_DOWN.value, _("Store down")

    at = models.DateTimeField(_("time"))
    policy = ExactCharField(_("policy"), max_length=LONGEST_NAME, blank=True)
    client = ExactCharField(_("client"), max_length=LONGEST_SUBJECT)
    tier = ExactCharField(_("tier"), max_length=LONGEST_NAME, blank=True)
    endpoint = ExactCharField(_("endpoint"), max_length=LONGEST_PATH, blank=True)
    method = ExactCharField(_("method"), max_length=10, blank=True)
    path = ExactCharField(_("path"), max_length=LONGEST_PATH, blank=True, db_index=True)
    outcome = models.CharField(_("outcome"), max_length=12, choices=Outcome.choices)
    shadow = models.BooleanField(_("shadow"), default=False)
    retry_after = models.FloatField(_("retry after (seconds)"), null=True, blank=True)
    count = models.PositiveIntegerField(_("requests"), default=1)

    class Meta:
        verbose_name = _("refusal")
        verbose_name_plural = _("refusal log")
        ordering = ("-at", "-pk")
        default_permissions = ("view",)
        indexes = (
            models.Index(fields=("at",), name="ratelimit_log_at"),
            models.Index(fields=("client", "at"), name="ratelimit_log_client"),
            models.Index(fields=("policy", "at"), name="ratelimit_log_policy"),
            models.Index(fields=("outcome", "at"), name="ratelimit_log_outcome"),
            models.Index(fields=("shadow", "at"), name="ratelimit_log_shadow"),
        )

    def __str__(self) -> str:
        return f"{self.client} {self.method} {self.path or self.endpoint}"
