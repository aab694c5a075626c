"""The dashboard: a model's list page that lists nothing."""

from typing import Any

from django.contrib import admin
from django.core.exceptions import PermissionDenied
from django.http import HttpRequest, HttpResponse
from django.template.response import TemplateResponse
from django.urls import URLPattern, path
from django.utils.http import urlencode
from django.utils.translation import gettext_lazy as _

from ratelimit_app.admin import dashboard_panels
from ratelimit_app.admin.client_links import page_url
from ratelimit_app.admin.health_line import health_line
from ratelimit_app.analytics.queries import choices
from ratelimit_app.analytics.report import report, usage_grain
from ratelimit_app.analytics.window import Window
from ratelimit_app.conf import get_conf
from ratelimit_app.core.duration import DAY, parse_duration
from ratelimit_app.models.rollups import ALL_POLICIES, Dashboard

_RANGES = {
    "15m": _("15 minutes"),
    "1h": _("1 hour"),
    "24h": _("24 hours"),
    "7d": _("7 days"),
    "30d": _("30 days"),
    "90d": _("90 days"),
}
_DEFAULT_RANGE = "1h"


@admin.register(Dashboard)
class DashboardAdmin(admin.ModelAdmin):  # type: ignore[type-arg]
    def get_urls(self) -> list[URLPattern]:
        view = self.admin_site.admin_view(self.changelist_view)
        return [path("", view, name="ratelimit_app_dashboard_changelist")]

    def get_model_perms(self, request: HttpRequest) -> dict[str, bool]:
        return {"view": self.has_view_permission(request)}

    def changelist_view(
        self, request: HttpRequest, extra_context: dict[str, Any] | None = None
    ) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        policies, tiers = choices()
        offered = {"range": _RANGES, "policy": policies, "tier": tiers}
        chosen = {name: value for name, value in request.GET.dict().items() if value in offered.get(name, ())}
        length = parse_duration(chosen.setdefault("range", _DEFAULT_RANGE))
        window = Window.last(length, chosen.get("policy", ALL_POLICIES), chosen.get("tier"))
        figures = report(window)
        log_days = get_conf().log_retention_days
        context = {
            **self.admin_site.each_context(request),
            "title": _("Rate limit dashboard"),
            "opts": self.opts,
            "chosen": chosen,
            "policy_names": policies,
            "tier_names": tiers,
            "ranges": [(key, label, urlencode({**chosen, "range": key})) for key, label in _RANGES.items()],
            "health": health_line(),
            "log_url": page_url(self.admin_site, request, "throttlelog"),
            "policies_url": page_url(self.admin_site, request, "policy"),
            "overload_url": page_url(self.admin_site, request, "overload"),
            "daily_peaks": usage_grain(window) == DAY,
            "clients_cover_days": log_days if length > log_days * DAY else None,
            **(extra_context or {}),
        }
        if figures["requests"]:
            context["headline"] = dashboard_panels.headline(figures)
            context["charts"] = dashboard_panels.charts(window, figures)
            context |= dashboard_panels.tables(figures, page_url(self.admin_site, request, "clientlookup"))
        request.current_app = self.admin_site.name
        return TemplateResponse(request, "admin/ratelimit_app/dashboard/page.html", context)
