"""The change history, and rolling a change back."""

from typing import Any

from django.contrib import admin, messages
from django.core.exceptions import PermissionDenied
from django.http import Http404, HttpRequest, HttpResponse
from django.shortcuts import redirect
from django.template.loader import render_to_string
from django.utils.html import format_html
from django.utils.translation import gettext_lazy as _

from ratelimit_app.admin.page import render_page
from ratelimit_app.admin.policies import confirmation
from ratelimit_app.admin.policies.base import TEMPLATES, PolicyPagesAdmin
from ratelimit_app.core.validation import InvalidPolicy
from ratelimit_app.models import PolicyChange
from ratelimit_app.models.changes import database
from ratelimit_app.policies import history
from ratelimit_app.policies.edits import KINDS, read_state

_MOST_LISTED = 5


class AboutFilter(admin.SimpleListFilter):
    title = _("what was changed")
    parameter_name = "about"

    def lookups(self, request: HttpRequest, model_admin: Any) -> list[tuple[str, str]]:
        """Only what a History button asked for, so that the filter takes no room otherwise."""
        kind, _colon, name = (self.value() or "").partition(":")
        return [(f"{kind}:{name}", f"{KINDS[kind]} {name}")] if kind in KINDS else []

    def queryset(self, request: HttpRequest, queryset: Any) -> Any:
        kind, _colon, name = (self.value() or "").replace("\0", "").partition(":")
        return queryset.filter(touched__contains=history.mark(kind, name)) if name else queryset


@admin.register(PolicyChange)
class PolicyChangeAdmin(PolicyPagesAdmin):
    list_display = ("at", "author", "how", "what", "review")
    list_filter = (AboutFilter,)
    search_fields = ("author", "touched", "note")
    list_per_page = 25

    def has_view_permission(self, request: HttpRequest, obj: Any = None) -> bool:
        """Whoever may see the policies may see how they came about."""
        names = ("view_policychange", "view_policy", "change_policy")
        return any(request.user.has_perm(f"ratelimit_app.{name}") for name in names)

    def _never(self, request: HttpRequest, obj: Any = None) -> bool:
        return False

    has_add_permission = has_change_permission = has_delete_permission = _never

    def get_queryset(self, request: HttpRequest) -> Any:
        return super().get_queryset(request).using(database())

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> Any:
        return super().changelist_view(request, {"title": _("Policy changes"), **(extra_context or {})})

    @admin.display(description=_("How"))
    def how(self, change: PolicyChange) -> str:
        return format_html('{}<div class="rl-quiet">{}</div>', change.get_source_display(), change.note)

    @admin.display(description=_("What"))
    def what(self, change: PolicyChange) -> str:
        differences = history.edit_of(change).differences()
        context = {"differences": differences[:_MOST_LISTED], "more": max(len(differences) - _MOST_LISTED, 0)}
        return render_to_string(TEMPLATES + "change_in_brief.html", context)

    @admin.display(description="")
    def review(self, change: PolicyChange) -> str:
        link = '<a class="rl-nowrap" href="{}">{}</a>'
        return format_html(link, self.url("policychange_change", change.pk), _("Review or roll back"))

    def change_view(
        self, request: HttpRequest, object_id: str, form_url: str = "", extra_context: Any = None
    ) -> HttpResponse:
        if not self.has_view_permission(request):
            raise PermissionDenied
        change = self.get_object(request, object_id)
        if change is None:
            raise Http404
        if request.method == "POST":
            if not confirmation.confirm(request, self.admin_site, PolicyChange.Source.ROLLBACK):
                return redirect(self.url("policychange_change", change.pk))
            self.message_user(
                request, _("%(change)s was rolled back.") % {"change": change}, messages.SUCCESS
            )
            return redirect(self.url("policychange_changelist"))
        context = {
            "title": str(change),
            "original": change,
            "media": self.media,
            "has_view_permission": True,
            "made": history.edit_of(change),
            **self._rollback(request, change),
        }
        return render_page(self, request, TEMPLATES + "change.html", context)

    def _rollback(self, request: HttpRequest, change: PolicyChange) -> dict[str, Any]:
        state = read_state(database())
        rollback = history.plan_rollback(change, state)
        try:
            rollback.check(state)
        except InvalidPolicy as error:
            return {"obstacle": error}
        return {
            "offer": confirmation.offer(request, self.admin_site, rollback, state, str(change)),
            "later": history.undoes_later_edits(change, rollback),
        }
