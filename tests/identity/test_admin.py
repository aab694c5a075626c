import re

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Permission
from django.db import connection
from django.test.utils import CaptureQueriesContext

from ratelimit_app import clients
from ratelimit_app.models import AccessRule, ApiKey, Override, TierAssignment
from tests.identity.conftest import tier

ADMIN = "/admin/ratelimit_app"
MODELS = "apikey", "tierassignment", "override", "accessrule"
KEY = re.compile(r"rl_\w{12}_\w{32}")


@pytest.fixture(autouse=True)
def offered(enforce):
    enforce(exclude_paths=["/admin/*", "/static/*"])


@pytest.fixture
def staff(client, bob):
    def with_permissions(*codenames):
        bob.is_staff = True
        bob.save()
        bob.user_permissions.set(Permission.objects.filter(codename__in=codenames))
        client.force_login(bob)
        return client

    return with_permissions


def fill(user):
    clients.create_api_key("CI", user=user, organization="acme")
    clients.set_tier("pro", user=user)
    clients.set_override("api", "5/min", user=user)
    clients.block(user=user)


def listed(client, model, **query):
    return list(client.get(f"{ADMIN}/{model}/", query).context["cl"].result_list)


def test_a_new_key_is_shown_once_and_kept_nowhere(admin_client, client, ann):
    response = admin_client.post(f"{ADMIN}/apikey/add/", {"name": "CI", "owner": "ann", "tier": "pro"})
    (key,) = KEY.findall(response.text)
    assert "no-store" in response.headers["Cache-Control"]
    assert tier(client.get("/plain/", headers={"X-API-Key": key})) == "pro"
    row = ApiKey.objects.get(owner=f"user:{ann.pk}")
    pages = [admin_client.get(f"{ADMIN}/apikey/{page}").text for page in ("", f"{row.pk}/change/")]
    elsewhere = (
        response.headers,
        admin_client.cookies,
        admin_client.session.items(),
        LogEntry.objects.values(),
    )
    assert key[16:] not in str([pages, elsewhere])
    assert all(row.prefix in page for page in pages)


def test_staff_cannot_make_a_key_that_signs_in_as_a_superuser(staff, admin_user):
    client = staff("add_apikey")
    assert "Only a superuser" in client.post(f"{ADMIN}/apikey/add/", {"name": "CI", "owner": "admin"}).text
    assert KEY.search(client.post(f"{ADMIN}/apikey/add/", {"name": "CI", "owner": "bob"}).text)


@pytest.mark.parametrize(("permission", "after"), [("change_apikey", "anonymous"), ("view_apikey", "free")])
def test_revoking_needs_permission_and_is_logged(staff, permission, after):
    row, key = clients.create_api_key("CI")
    client = staff(permission)
    client.post(f"{ADMIN}/apikey/", {"action": "revoke", "_selected_action": [row.pk]})
    client.logout()
    assert tier(client.get("/plain/", headers={"X-API-Key": key})) == after
    assert LogEntry.objects.exists() == (after == "anonymous")


def test_editing_a_key_keeps_its_owner_secret_and_revocation(admin_client, ann):
    row, key = clients.create_api_key("CI", user=ann)
    for form in {"name": "CD", "revoked": "on"}, {"name": "CD", "owner": "admin"}:
        assert admin_client.post(f"{ADMIN}/apikey/{row.pk}/change/", form).status_code == 302
    after = ApiKey.objects.values_list("name", "owner", "digest", "revoked").get()
    assert after == ("CD", f"user:{ann.pk}", ApiKey.digest_of(key), True)


@pytest.mark.parametrize("model", MODELS)
def test_pages_need_their_own_permission(staff, ann, model):
    fill(ann)
    assert staff().get(f"{ADMIN}/{model}/").status_code == 403
    client = staff(f"view_{model}")
    (row,) = listed(client, model)
    assert client.get(f"{ADMIN}/{model}/{row.pk}/change/").status_code == 200
    assert client.get(f"{ADMIN}/{model}/add/").status_code == 403


@pytest.mark.parametrize("model", MODELS)
def test_lists_name_and_find_clients_in_a_fixed_number_of_queries(
    admin_client, django_user_model, ann, model
):
    def queries():
        with CaptureQueriesContext(connection) as captured:
            assert ">ann<" in admin_client.get(f"{ADMIN}/{model}/").text
        return len(captured)

    fill(ann)
    queries()
    with_one = queries()
    for n in range(5):
        fill(django_user_model.objects.create_user(f"other{n}"))
    queries()
    assert queries() == with_one
    found = [len(listed(admin_client, model, q=text)) for text in ("ann", "ann@example.com", "THER", "zed")]
    assert found == [1, 1, 5, 0]
    assert [len(listed(admin_client, model, expired=answer)) for answer in ("yes", "no")] == [0, 6]


def test_searching_for_an_address_finds_the_networks_around_it(admin_client):
    around, _ = clients.block(network="10.0.0.0/8"), clients.block(network="11.0.0.0/8")
    assert listed(admin_client, "accessrule", q="10.2.3.4") == [around]


@pytest.mark.parametrize(
    ("model", "form", "cause"),
    [
        ("accessrule", {"subject_0": "net", "subject_1": "nowhere"}, "not an address or a network"),
        ("accessrule", {"subject_0": "user", "subject_1": "<b>"}, "ID &#x27;&lt;b&gt;"),
        ("accessrule", {"subject_1": ""}, "required"),
        ("override", {"rate": "lots"}, "is not a rate"),
        ("override", {"policy": "gone"}, "valid choice"),
        ("tierassignment", {"subject_0": "net", "subject_1": "10.0.0.1"}, "valid choice"),
        ("tierassignment", {"subject_1": "taken"}, "already exists"),
    ],
)
def test_a_bad_form_names_the_cause(admin_client, model, form, cause):
    clients.set_tier("pro", organization="taken")
    good = {
        "subject_0": "org",
        "subject_1": "acme",
        "action": "block",
        "policy": "api",
        "rate": "1/s",
        "tier": "pro",
    }
    assert cause in admin_client.post(f"{ADMIN}/{model}/add/", good | form).text
    assert admin_client.post(f"{ADMIN}/{model}/add/", good).status_code == 302


def test_replacing_an_override_says_so(admin_client):
    clients.set_override("api", "5/min", organization="acme")
    form = {"subject_0": "org", "subject_1": "acme", "policy": "api", "rate": "6 per minute"}
    assert "override of 5/min" in admin_client.post(f"{ADMIN}/override/add/", form, follow=True).text
    assert Override.objects.get().rate == "6/min"


@pytest.mark.parametrize(
    "subject", ["key:gone", "user:999", "org:a%20b", "org:#" + "0" * 32, "net:2001:db8::1/128"]
)
def test_saving_a_row_untouched_keeps_its_client(admin_client, subject):
    url = f"{ADMIN}/accessrule/{AccessRule.objects.create(subject=subject).pk}/change/"
    field = admin_client.get(url).context["adminform"].form["subject"]
    kind, text = field.field.widget.decompress(field.value())
    admin_client.post(url, {"subject_0": kind, "subject_1": text, "action": "allow"})
    assert AccessRule.objects.values_list("subject", "action").get() == (subject, "allow")


@pytest.mark.parametrize("subject", ["junk", "user:%00", "ip:unknown", "\0"])
@pytest.mark.parametrize("model", MODELS)
def test_a_bad_subject_in_a_link_still_opens_the_form(admin_client, model, subject):
    assert admin_client.get(f"{ADMIN}/{model}/add/", {"subject": subject}).status_code == 200


def test_an_operator_follows_links_and_makes_a_key_in_chromium(live_server, page, admin_client, ann):
    session = admin_client.cookies["sessionid"].value
    page.context.add_cookies([{"name": "sessionid", "value": session, "url": live_server.url}])
    page.goto(f"{live_server.url}{ADMIN}/tierassignment/add/?subject=user:{ann.pk}")
    assert page.input_value("#id_subject_1") == "ann"
    page.select_option("#id_tier", "gold")
    page.click("[name=_save]")
    assert page.inner_text("#result_list .field-client") == "ann"
    assert TierAssignment.objects.get().subject == f"user:{ann.pk}"

    page.goto(f"{live_server.url}{ADMIN}/accessrule/add/?subject=ip:2001:db8::/64")
    page.click("[name=_save]")
    assert page.inner_text("#result_list .field-client") == "2001:db8::/64"

    page.goto(f"{live_server.url}{ADMIN}/apikey/add/?subject=user:{ann.pk}")
    page.fill("#id_name", "CI")
    page.click("[name=_save]")
    answer = page.request.get(f"{live_server.url}/plain/", headers={"X-API-Key": page.inner_text("#new-key")})
    assert answer.headers["x-ratelimit-limit"] == "40"
