from django.db import models
from django.utils.translation import gettext_lazy as _


class PolicyChange(models.Model):
    """One edit of policies, tiers or regions.

    `before` and `after` hold only what it touched, each as `{"policy": {name: mapping}, ...}`.
    """

    class Source(models.TextChoices):
        ADMIN = "admin", _("Edit")
        IMPORT = "import", _("Import")
        ROLLBACK = "rollback", _("Rollback")

    at = models.DateTimeField(_("when"), auto_now_add=True)
    author = models.CharField(_("who"), max_length=200)
    source = models.CharField(_("how"), max_length=8, choices=Source.choices)
    note = models.CharField(_("note"), max_length=200, blank=True)
    # Like " policy:api tier:pro ", since databases differ in what they can search for in JSON.
    touched = models.TextField(editable=False)
    before = models.JSONField(editable=False)
    after = models.JSONField(editable=False)

    class Meta:
        verbose_name = _("policy change")
        verbose_name_plural = _("policy changes")
        ordering = ("-pk",)
        default_permissions = ("view",)

    def __str__(self) -> str:
        return _("Change %(number)s") % {"number": self.pk}
