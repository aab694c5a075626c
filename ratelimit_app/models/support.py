"""Places in the admin's menu, and permissions, for the support pages. Nothing is stored."""

from django.utils.translation import gettext_lazy as _

from ratelimit_app.models.changes import Revision


class ClientLookup(Revision):
    class Meta:
        proxy = True
        verbose_name = verbose_name_plural = _("client look-up")
        default_permissions = ("view",)
        permissions = (
            ("reset_usage", _("Can reset a client's usage")),
            ("lift_ban", _("Can lift a client's ban")),
        )

    def __str__(self) -> str:
        return str(self._meta.verbose_name)


class RequestTester(Revision):
    class Meta:
        proxy = True
        verbose_name = verbose_name_plural = _("request tester")
        default_permissions = ("view",)

    def __str__(self) -> str:
        return str(self._meta.verbose_name)
