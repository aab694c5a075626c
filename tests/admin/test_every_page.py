"""What holds for all of the app's admin pages."""

import io
import re

import pytest
from django.contrib import admin
from django.contrib.auth.models import User
from django.core.management import call_command
from django.utils import timezone

from ratelimit_app import clients
from ratelimit_app.models import AccessRule, ApiKey, Override, Policy, PolicyChange, Tier, TierAssignment
from ratelimit_app.models.log import ThrottleLog
from tests.servers import Redis
from tests.support.conftest import operator

pytestmark = pytest.mark.django_db

APP = "/admin/ratelimit_app/"
MARKUP = '"><xss>'
LISTS = [
    f"{each._meta.model_name}/" for each in admin.site._registry if each._meta.app_label == "ratelimit_app"
]
JUNK = [MARKUP, "a\0b", "9" * 30, "user:" + "9" * 30, "http://[", "ip:%zz"]


@pytest.fixture
def pages():
    call_command("ratelimit_import", "--starter", stdout=io.StringIO())
    user = User.objects.create_user(MARKUP)
    policy = Policy.objects.first()
    clients.block(user=user, reason=MARKUP)
    clients.set_override(policy.name, "5/min", organization=MARKUP, reason=MARKUP)
    clients.set_tier(Tier.objects.first().name, user=user)
    clients.create_api_key(MARKUP, user=user, organization=MARKUP)
    ThrottleLog.objects.create(at=timezone.now(), policy=policy.name, client=f"user:{user.pk}", path=MARKUP)
    rows = [each.objects.first() for each in (AccessRule, ApiKey, Override, Policy, Tier, TierAssignment)]
    row_pages = [f"{row._meta.model_name}/{row.pk}/" for row in rows]
    paths = [
        *LISTS,
        *(f"{row._meta.model_name}/add/" for row in rows),
        *(f"{page}{action}/" for page in row_pages for action in ("change", "history")),
        f"policychange/{PolicyChange.objects.first().pk}/change/",
        f"clientlookup/?client=user:{user.pk}",
        f"clientlookup/?client=org:{MARKUP}",
        f"requesttester/?path=/{MARKUP}&client=user:{user.pk}",
        "policy/import/?starter",
        "policy/export/",
        "throttlelog/export/",
    ]
    return [APP + path for path in paths]


def lets_markup_through(response):
    return "text/html" in response["Content-Type"] and "<xss>" in response.text


def test_staff_without_permissions_are_refused(pages):
    staff = operator()
    assert [page for page in pages if staff.get(page).status_code != 403] == []
    assert [page for page in [*pages, f"{APP}policy/preview/"] if staff.post(page).status_code != 403] == []


@pytest.mark.parametrize("state", ["working", "switched off", "without Redis"])
def test_pages_open_and_keep_markup_as_text(admin_client, pages, configure, settings, state):
    if state == "switched off":
        configure(ENABLED=False)
    if state == "without Redis":
        with Redis() as redis:
            settings.CACHES = redis.caches
        configure(STORE="ratelimit")
    for page in pages:
        response = admin_client.get(page, follow=True)
        assert response.status_code == 200, page
        assert not lets_markup_through(response), page


@pytest.mark.parametrize("page", [*LISTS, "throttlelog/export/", "apikey/add/", "override/add/"])
def test_junk_in_a_query_is_no_server_error(admin_client, pages, page):
    fields = ("q", "p", "o", "at__gte", "policy", "tier", "range", "about", "client", "ip", "path", "subject")
    for junk in JUNK:
        for field in fields:
            response = admin_client.get(APP + page, {field: junk})
            assert response.status_code < 500
            assert not lets_markup_through(response), field


def test_breadcrumbs_have_the_markup_of_djangos_own(admin_client):
    tags = {re.search(r'<(\w+) class="breadcrumbs"', admin_client.get(APP + page).text)[1] for page in LISTS}
    assert len(tags) == 1
