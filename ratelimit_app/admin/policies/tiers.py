"""The pages of tiers and regions."""

from typing import Any

from django import forms
from django.apps import apps
from django.contrib import admin, messages
from django.http import HttpRequest
from django.utils.html import format_html, format_html_join
from django.utils.translation import gettext_lazy as _

from ratelimit_app.admin.policies.base import VersionedAdmin, VersionedForm
from ratelimit_app.admin.policies.fields import WordsField
from ratelimit_app.models import Region, Tier
from ratelimit_app.models.changes import database

_NAME_HELP = _("Letters, digits, hyphens and underscores. It cannot be changed later.")


def _listed(value: Any) -> list[str]:
    """A bulk update can leave anything in a JSON column."""
    return [str(entry) for entry in value] if isinstance(value, list) else [str(value)]


class TierForm(VersionedForm):
    groups = forms.MultipleChoiceField(
        label=_("Groups"),
        required=False,
        widget=forms.CheckboxSelectMultiple({"class": "rl-choices"}),
        help_text=_("Members of these groups are in this tier, unless they are assigned to another."),
    )

    class Meta:
        help_texts = {
            "name": _NAME_HELP,
            "default": _("For signed-in clients with no other tier. Those not signed in are “anonymous”."),
            "priority": _("A user in the groups of several tiers gets the one with the highest priority."),
        }

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        if field := self.fields.get("groups"):
            names = apps.get_model("auth", "Group").objects.values_list("name", flat=True)
            gone = _("%(name)s (there is no such group)")
            choices = {name: gone % {"name": name} for name in _listed(self.instance.groups)}
            field.choices = choices | {name: name for name in names.order_by("name")}  # type: ignore[attr-defined]
            if not field.choices:  # type: ignore[attr-defined]
                field.help_text = _("There are no groups of users yet. Add one, and it can be chosen here.")


class RegionForm(VersionedForm):
    countries = WordsField(
        label=_("Countries"),
        example="DE, FR",
        help_text=_("Two-letter codes. A country is in one region only."),
    )

    class Meta:
        help_texts = {"name": _NAME_HELP}


class AudienceAdmin(VersionedAdmin):
    """For what limits name, and so cannot be deleted while they do."""

    search_fields = ("name",)

    def _links(self, row: Tier | Region) -> list[str]:
        link = '<a href="{}">{}</a>'
        return [
            format_html(link, self.url("policy_change", each.pk), each) for each in row.named_by(database())
        ]

    @admin.display(description=_("Named by policies"))
    def policies(self, row: Tier | Region) -> str | None:
        return format_html_join(", ", "{}", ((link,) for link in self._links(row))) or None

    def get_deleted_objects(self, objs: Any, request: HttpRequest) -> Any:
        deleted, counts, permissions, protected = super().get_deleted_objects(objs, request)
        for row in objs:
            if links := self._links(row):
                message = _("“%(name)s” is in use. Take it out of the policies below, then delete it.")
                self.message_user(request, message % {"name": row.name}, messages.ERROR)
                protected += links
        return deleted, counts, permissions, protected


@admin.register(Tier)
class TierAdmin(AudienceAdmin):
    form = TierForm
    fields = ("name", "default", "groups", "priority")
    list_display = ("name", "members", "priority", "policies")

    @admin.display(description=_("Who is in it, besides those assigned"))
    def members(self, tier: Tier) -> str | None:
        who = [_("the group %(name)s") % {"name": name} for name in _listed(tier.groups)]
        if tier.default:
            who.append(str(_("signed-in clients with no other tier")))
        return ", ".join(who) or None


@admin.register(Region)
class RegionAdmin(AudienceAdmin):
    form = RegionForm
    fields = ("name", "countries")
    list_display = ("name", "members", "policies")

    @admin.display(description=_("Countries"))
    def members(self, region: Region) -> str:
        return ", ".join(_listed(region.countries))
