"""The dashboard of traffic and refusals."""

from typing import Any

from django.contrib import admin
from django.http import HttpRequest
from django.utils.http import urlencode
from django.utils.translation import gettext_lazy as _

from ratelimit_app.admin import dashboard_panels
from ratelimit_app.admin.client_links import page_url
from ratelimit_app.admin.health_line import health_line
from ratelimit_app.admin.page import PageAdmin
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
class DashboardAdmin(PageAdmin):
    template = "ratelimit_app/admin/dashboard/page.html"

    def answer(self, request: HttpRequest, context: dict[str, Any]) -> None:
        policies, tiers = choices()
        offered = {"range": _RANGES, "policy": policies, "tier": tiers}
        chosen = {name: value for name, value in request.GET.dict().items() if value in offered.get(name, ())}
        length = parse_duration(chosen.setdefault("range", _DEFAULT_RANGE))
        window = Window.last(length, chosen.get("policy", ALL_POLICIES), chosen.get("tier"))
        figures = report(window)
        log_days = get_conf().log_retention_days
        context |= {
            "title": _("Rate limit dashboard"),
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
        }
        if figures["requests"]:
            context["headline"] = dashboard_panels.headline(figures)
            context["charts"] = dashboard_panels.charts(window, figures)
            context |= dashboard_panels.tables(figures, page_url(self.admin_site, request, "clientlookup"))
