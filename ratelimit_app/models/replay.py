from django.utils.translation import gettext_lazy as _

from ratelimit_app.models.changes import Revision


class LogReplay(Revision):
    """Stands for the replay page in the admin's menu and in permissions. Nothing is stored."""

    class Meta:
        proxy = True
        verbose_name = verbose_name_plural = _("log replay")
        default_permissions = ("view",)

    def __str__(self) -> str:
        return str(self._meta.verbose_name)
