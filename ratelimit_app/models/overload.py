from django.utils.translation import gettext_lazy as _

from ratelimit_app.models.changes import Revision


class Overload(Revision):
    """Only gives the overload page its place in the admin, and its permissions."""

    class Meta:
        proxy = True  # a model with no table would break `dumpdata`
        verbose_name = verbose_name_plural = _("overload")
        default_permissions = ("view",)
        permissions = (
            ("close_breaker", _("Can close circuit breakers")),
            ("set_load_level", _("Can set the load level")),
        )

    def __str__(self) -> str:
        return str(self._meta.verbose_name)
