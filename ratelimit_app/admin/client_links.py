"""A stored client as a person should see it."""

from django.contrib.admin import AdminSite
from django.http import HttpRequest
from django.urls import NoReverseMatch, reverse
from django.utils.html import format_html
from django.utils.http import urlencode

from ratelimit_app.analytics.privacy import is_hashed


def page_url(site: AdminSite, request: HttpRequest, model: str) -> str:
    """The list page of one of this app's models, or "" if it is not there for this user."""
    if not request.user.has_perm(f"ratelimit_app.view_{model}"):
        return ""
    try:
        return reverse(f"{site.name}:ratelimit_app_{model}_changelist")
    except NoReverseMatch:
        return ""


def client_link(subject: str, name: str, lookup_url: str) -> str:
    if not lookup_url or is_hashed(subject):
        return format_html('<span title="{}">{}</span>', subject, subject if is_hashed(subject) else name)
    return format_html(
        '<a href="{}?{}" title="{}">{}</a>', lookup_url, urlencode({"client": subject}), subject, name
    )
