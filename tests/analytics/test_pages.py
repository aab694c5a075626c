"""The dashboard and the log, through Django's test client."""

import csv
import io

import pytest
from django.contrib.auth.models import Permission
from django.db import connection
from django.test.utils import CaptureQueriesContext
from django.utils import translation

from ratelimit_app import errors
from ratelimit_app.admin import log
from ratelimit_app.admin.charts import Series, compact, time_chart
from ratelimit_app.analytics.aggregation import aggregate
from tests.analytics.traffic import ANN, BOB, NOON, TWO_A_MINUTE, record, send

pytestmark = pytest.mark.urls("tests.analytics.urls")
DASHBOARD, LOG = "/admin/ratelimit_app/dashboard/", "/admin/ratelimit_app/throttlelog/"


@pytest.fixture
def traffic(limit, django_user_model):
    limit(TWO_A_MINUTE)
    user = django_user_model.objects.create_user("<b>carol</b>")
    record(f"user:{user.pk}", refused=True, path="/<script>")
    send(3)
    send(4, "/items/7/", BOB)
    aggregate()


def listed(client, **query):
    return sorted(row.path for row in client.get(LOG, query).context["cl"].result_list)


@pytest.mark.parametrize(
    ("url", "codename"),
    [(DASHBOARD, "view_dashboard"), (LOG, "view_throttlelog"), (f"{LOG}export/", "view_throttlelog")],
)
def test_each_page_needs_its_own_permission(traffic, client, django_user_model, url, codename):
    assert client.get(url).status_code == 302
    user = django_user_model.objects.create_user("staff", is_staff=True)
    user.user_permissions.set(Permission.objects.exclude(codename=codename))
    client.force_login(user)
    assert client.get(url).status_code == 403
    user.user_permissions.set(Permission.objects.filter(codename=codename))
    assert client.get(url).status_code == 200


@pytest.mark.parametrize(
    "url", [DASHBOARD, LOG, DASHBOARD.replace("admin", "other"), LOG.replace("admin", "other")]
)
def test_clients_are_named_as_text_and_linked_to_their_look_up(traffic, admin_client, url):
    html = admin_client.get(url).text
    assert "&lt;b&gt;carol&lt;/b&gt;" in html
    assert "<script>" not in html
    assert f'href="/{url.split("/")[1]}/ratelimit_app/clientlookup/?client=ip%3A{ANN}"' in html


@pytest.mark.parametrize("length", ["15m", "1h", "24h", "7d", "30d", "90d", "nonsense\0"])
def test_the_chart_adds_up_to_the_totals_without_reading_the_log(traffic, admin_client, length):
    with CaptureQueriesContext(connection) as queries:
        context = admin_client.get(DASHBOARD, {"range": length, "policy": "api", "tier": "\0"}).context
    assert [sum(series.values) for series in context["charts"]["traffic"]["series"]] == [4, 4]
    assert not [query for query in queries if "ratelimit_app_throttlelog" in query["sql"]]


def test_an_empty_dashboard_says_what_to_do(admin_client, configure):
    assert "ratelimit_import --starter" in admin_client.get(DASHBOARD).text
    configure(ENABLED=False)
    assert "Limiting is off" in admin_client.get(DASHBOARD).text


def test_the_health_line_names_troubles(traffic, admin_client):
    assert "No proxy trouble" in admin_client.get(DASHBOARD).text
    errors.report("proxy", "Forwarded addresses are ignored.")
    errors.report("missing:sms", "There is no such policy.")
    html = admin_client.get(DASHBOARD).text
    assert "TRUSTED_PROXIES" in html
    assert "Missing policies: sms" in html


@pytest.mark.parametrize(
    ("query", "paths"),
    [
        ({"q": "<b>carol</b>"}, ["/<script>"]),
        ({"q": f" {ANN} "}, ["/plain/"]),
        ({"q": f"ip:{BOB}"}, ["/items/7/"]),
        ({"q": "/items/?page=2"}, ["/items/7/"]),
        ({"q": "api"}, ["/<script>", "/items/7/", "/plain/"]),
        ({"q": "nobody"}, []),
        ({"policy": "other\0"}, []),
        ({"outcome__exact": "banned"}, []),
    ],
)
def test_the_log_is_searched_by_client_path_and_policy(traffic, admin_client, query, paths):
    assert listed(admin_client, **query) == paths


def test_a_hashed_client_is_found_by_its_address(configure, limit, admin_client):
    configure(HASH_IDENTITIES=True)
    limit(TWO_A_MINUTE)
    send(3)
    aggregate()
    assert (len(listed(admin_client, q=ANN)), len(listed(admin_client, q=BOB))) == (1, 0)


def test_the_log_never_counts_all_its_rows(traffic, admin_client, monkeypatch):
    monkeypatch.setattr(log, "MOST_LISTED", 2)
    with CaptureQueriesContext(connection) as queries:
        assert "Only the newest rows are listed" in admin_client.get(LOG).text
    counts = [query["sql"] for query in queries if "COUNT(" in query["sql"] and "throttlelog" in query["sql"]]
    assert [sql for sql in counts if "LIMIT 2" in sql] == counts != []


@pytest.mark.parametrize(
    ("name", "cell"),
    [
        ("=1+1", "'=1+1"),
        (" @SUM(A1)", "' @SUM(A1)"),
        ("a;-2", "a;'-2"),
        ('a,"b"', 'a,"b"'),
        ("Zoë\r\n=1", "Zoë\ufffd\ufffd=1"),
    ],
)
def test_the_export_follows_the_search_and_its_cells_stay_text(
    traffic, admin_client, django_user_model, name, cell
):
    record(f"user:{django_user_model.objects.create(username=name).pk}", refused=True, path="/export-me")
    aggregate()
    text = admin_client.get(f"{LOG}export/", {"q": "/export-me"}).content.decode("utf-8-sig")
    assert [(row["client_name"], row["count"]) for row in csv.DictReader(io.StringIO(text))] == [(cell, "1")]


def test_the_export_refuses_a_bad_filter(traffic, admin_client):
    assert admin_client.get(f"{LOG}export/", {"at__gte": "soon"}).status_code == 400


def test_numbers_are_short_and_local_but_coordinates_are_not():
    assert list(map(compact, [0, 0.25, 950, 999.9, 1234, 25_000_000])) == [
        "0",
        "0.25",
        "950",
        "1k",
        "1.23k",
        "25M",
    ]
    with translation.override("de"):
        chart = time_chart("", NOON, 60, [Series("", [1500, 5000])])
    assert chart["grid"][1] == ("66.67%", "2k")
    assert chart["slots"][0]["rows"][0][-1] == "1.500"
