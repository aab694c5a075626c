"""The refusal log. No page of it counts, sorts or scans the whole table."""

import csv
import io
from collections.abc import Iterator
from functools import cached_property
from typing import Any

from django.contrib import admin
from django.contrib.admin.options import IncorrectLookupParameters
from django.contrib.admin.views.main import ChangeList
from django.core.exceptions import PermissionDenied
from django.core.paginator import Paginator
from django.db.models import Q, QuerySet
from django.http import HttpRequest, HttpResponse, HttpResponseBadRequest
from django.urls import URLPattern, path
from django.utils import dateformat, timezone
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from ratelimit_app.admin.base import BaseAdmin
from ratelimit_app.admin.charts import compact, exact
from ratelimit_app.admin.client_links import client_link, page_url
from ratelimit_app.analytics.batch import storable
from ratelimit_app.analytics.privacy import stored_names
from ratelimit_app.analytics.queries import choices
from ratelimit_app.identity.names import describe, matches
from ratelimit_app.models.log import LONGEST_PATH, ThrottleLog

MOST_LISTED = 10_000
MOST_EXPORTED = 50_000
_NAMED_AT_ONCE = 500
_COLUMNS = (
    "policy",
    "client",
    "tier",
    "endpoint",
    "method",
    "path",
    "outcome",
    "shadow",
    "retry_after",
    "count",
)
_FORMULA_STARTS = tuple("=+-@\uff1d\uff0b\uff0d\uff20")


class _NewestPages(Paginator):  # type: ignore[type-arg]
    @cached_property
    def count(self) -> int:
        rows: Any = self.object_list
        return int(rows.order_by()[:MOST_LISTED].count())


class _NamedList(ChangeList):
    def get_results(self, request: HttpRequest) -> None:
        super().get_results(request)
        names = describe(row.client for row in self.result_list)
        lookup_url = page_url(self.model_admin.admin_site, request, "clientlookup")
        for row in self.result_list:
            row.link = client_link(row.client, names[row.client], lookup_url)
        self.is_cut_short = self.result_count == MOST_LISTED


class _PolicyFilter(admin.SimpleListFilter):
    title = _("policy")
    parameter_name = "policy"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        return [(name, name) for name in choices()[0]]

    def queryset(self, request: HttpRequest, queryset: QuerySet[Any]) -> QuerySet[Any]:
        name = self.value()
        return queryset.filter(policy=storable(name, LONGEST_PATH)) if name else queryset


@admin.register(ThrottleLog)
class ThrottleLogAdmin(BaseAdmin):
    list_display = ("time", "who", "policy", "tier", "request_line", "result", "retry", "count")
    list_display_links = None
    list_filter = ("at", _PolicyFilter, "outcome", "shadow")
    search_fields = ("client",)
    search_help_text = _("A whole username, address, API key prefix or policy name; or the start of a path.")
    sortable_by = ()
    actions = None
    list_per_page = 50
    paginator = _NewestPages
    show_full_result_count = False
    show_facets = admin.ShowFacets.NEVER
    change_list_template = "ratelimit_app/admin/log.html"

    class Media:
        css = {"all": ["ratelimit_app/admin.css"]}

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: ThrottleLog | None = None) -> bool:
        return False

    def has_delete_permission(self, request: HttpRequest, obj: ThrottleLog | None = None) -> bool:
        return False

    def get_changelist(self, request: HttpRequest, **kwargs: Any) -> type[ChangeList]:
        return _NamedList

    def get_urls(self) -> list[URLPattern]:
        export = self.admin_site.admin_view(self.export_view)
        return [path("export/", export, name="ratelimit_app_throttlelog_export"), *super().get_urls()]

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[ThrottleLog], search_term: str
    ) -> tuple[QuerySet[ThrottleLog], bool]:
        """Only searches that an index answers."""
        term = storable(search_term.strip(), LONGEST_PATH)
        if not term:
            where = Q()
        elif term.startswith("/"):
            where = Q(path__startswith=term.partition("?")[0])
        elif term in choices()[0]:
            where = Q(policy=term)
        else:
            names = {name for subject in (term, *matches(term)) for name in stored_names(subject)}
            # With one name left, the index gives the newest rows without sorting them all.
            where = Q(client__in=[name for name in names if queryset.filter(client=name).exists()])
        return queryset.filter(where), False

    def export_view(self, request: HttpRequest) -> HttpResponse:
        """The newest rows that the list's filters and search select."""
        if not self.has_view_permission(request):
            raise PermissionDenied
        try:
            rows = self.get_changelist_instance(request).queryset
        except IncorrectLookupParameters:
            return HttpResponseBadRequest(_("These filters are not valid."))
        text = io.StringIO()
        csv.writer(text).writerows(_csv_rows(list(rows.values_list("at", *_COLUMNS)[:MOST_EXPORTED])))
        # Without a byte order mark, Excel does not read UTF-8.
        response = HttpResponse(text.getvalue().encode("utf-8-sig"), content_type="text/csv; charset=utf-8")
        response["Content-Disposition"] = 'attachment; filename="refusals.csv"'
        return response

    @admin.display(description=_("time"))
    def time(self, row: ThrottleLog) -> str:
        at = timezone.localtime(row.at) if timezone.is_aware(row.at) else row.at
        return format_html('<span class="nowrap">{}</span>', dateformat.format(at, "Y-m-d H:i:s"))

    @admin.display(description=_("client"))
    def who(self, row: Any) -> str:
        return str(row.link)

    @admin.display(description=_("request"))
    def request_line(self, row: ThrottleLog) -> str:
        return format_html('<span class="rl-path">{} {}</span>', row.method, row.path or row.endpoint)

    @admin.display(description=_("outcome"))
    def result(self, row: ThrottleLog) -> str:
        outcome = row.get_outcome_display()
        tone, label = ("warn", _("Shadow: %s") % outcome.lower()) if row.shadow else ("bad", outcome)
        return format_html('<span class="rl-badge rl-tone-{}">{}</span>', tone, label)

    @admin.display(description=_("retry after"))
    def retry(self, row: ThrottleLog) -> str | None:
        seconds = row.retry_after
        return (
            None
            if seconds is None
            else _("%s s") % (compact(seconds) if seconds < 100 else exact(round(seconds)))
        )


def _csv_rows(rows: list[tuple[Any, ...]]) -> Iterator[list[Any]]:
    yield ["time", *_COLUMNS, "client_name"]
    client = 1 + _COLUMNS.index("client")
    for start in range(0, len(rows), _NAMED_AT_ONCE):
        part = rows[start : start + _NAMED_AT_ONCE]
        names = describe(row[client] for row in part)
        for row in part:
            yield [row[0].isoformat(), *map(_as_text, (*row[1:], names[row[client]]))]


def _as_text(cell: Any) -> Any:
    """Keep a spreadsheet from running a cell, also where it takes `;` for the separator."""
    if not isinstance(cell, str):
        return cell
    parts = storable(cell, LONGEST_PATH).split(";")
    return ";".join(f"'{part}" if part.lstrip(' "').startswith(_FORMULA_STARTS) else part for part in parts)
