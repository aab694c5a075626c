"""The pages of tier assignments, overrides, and allow and block rules."""

from typing import TYPE_CHECKING, Any

from django import forms
from django.contrib import admin, messages
from django.http import HttpRequest
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from ratelimit_app.admin.clients.changelist import ClientsAdmin, ExpiryFilter
from ratelimit_app.admin.clients.fields import KINDS, ClientField, name_choices
from ratelimit_app.models import AccessRule, Override, TierAssignment, known_names
from ratelimit_app.models.clients import ClientRow

if TYPE_CHECKING:
    ModelForm = forms.ModelForm[Any]
else:
    ModelForm = forms.ModelForm

_FOR_GOOD = _("Leave empty to keep it for good.")


class RowForm(ModelForm):
    subject = ClientField(ClientRow.KINDS, label=_("Client"))

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        fields: dict[str, Any] = self.fields
        if "subject" in fields:
            fields["subject"].current = self.instance.subject
        for name, known in ("tier", known_names.tiers), ("policy", known_names.policies):
            if name in fields:
                fields[name].choices = name_choices(known(), getattr(self.instance, name), "---------")


class AssignmentForm(RowForm):
    subject = ClientField(TierAssignment.KINDS, label=_("Client"))
    tier = forms.ChoiceField(label=_("Tier"))

    class Meta:
        help_texts = {"expires": _FOR_GOOD}


class OverrideForm(RowForm):
    policy = forms.ChoiceField(label=_("Policy"))

    class Meta:
        help_texts = {
            "expires": _FOR_GOOD,
            "rate": _(
                "Such as 5000/min, or unlimited. It replaces the policy's limit of the same period, "
                "or else is added to its limits."
            ),
        }


class RuleForm(RowForm):
    class Meta:
        help_texts = {
            "action": _("A blocked client gets 403. An allowed one skips every policy."),
            "expires": _FOR_GOOD,
            "reason": _("For operators. The client never sees it."),
        }


class RowAdmin(ClientsAdmin):
    search_help_text = _("Search by user, organization, key prefix or address, or by any text in the list.")

    @admin.display(description=_("client"), ordering="subject")
    def client(self, row: ClientRow) -> str:
        return self.client_name(row)

    @admin.display(description=_("kind"))
    def kind(self, row: ClientRow) -> str:
        return str(KINDS.get(row.subject.partition(":")[0], ""))

    @admin.display(description=_("in force"), boolean=True)
    def in_force(self, row: ClientRow) -> bool:
        return not row.has_expired


@admin.register(TierAssignment)
class TierAssignmentAdmin(RowAdmin):
    form = AssignmentForm
    fields = ("subject", "tier", "expires")
    list_display = ("client", "kind", "tier", "expires", "in_force")
    list_filter = ("tier", ExpiryFilter)
    search_fields = ("subject", "tier")


@admin.register(Override)
class OverrideAdmin(RowAdmin):
    form = OverrideForm
    fields = ("subject", "policy", "rate", "expires", "reason")
    list_display = ("client", "kind", "policy", "rate", "reason", "expires", "in_force")
    list_filter = ("policy", ExpiryFilter)
    search_fields = ("subject", "policy", "rate", "reason")

    def save_model(self, request: HttpRequest, obj: Override, form: Any, change: bool) -> None:
        for rival in obj.rivals():
            message = gettext("This replaces the client's override of %s.") % rival.rate
            self.message_user(request, message, messages.WARNING)
        super().save_model(request, obj, form, change)


@admin.register(AccessRule)
class AccessRuleAdmin(RowAdmin):
    form = RuleForm
    fields = ("subject", "action", "expires", "reason")
    list_display = ("client", "kind", "action", "reason", "expires", "in_force")
    list_filter = ("action", ExpiryFilter)
    search_fields = ("subject", "reason")
