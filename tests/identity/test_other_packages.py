import json
from types import SimpleNamespace

import pytest
import requests

from tests.identity.conftest import BY_TIER, TIERS, tier, used
from tests.project import settings
from tests.servers import Site, eventually

POLICIES = [
    {"name": "api", "paths": ["/api/*"], "limits": BY_TIER},
    {"name": "tokens", "paths": ["/tokens/"], "key": ["token"], "limits": BY_TIER},
    {"name": "ninja", "limits": BY_TIER},
]
IMPORTS = """
import json
from django.contrib.auth.hashers import make_password
from django.contrib.auth.models import User
from django.core.management import call_command
from django.utils import timezone
from oauth2_provider.models import AccessToken, Application
from rest_framework.authtoken.models import Token
from rest_framework_api_key.models import APIKey
from ratelimit_app import clients
from ratelimit_app.identity.names import describe
from tests.identity.partners.models import PartnerKey
"""
SEED = """
call_command("migrate", run_syncdb=True, verbosity=0)
call_command("ratelimit_import", "policies.json", verbosity=0)
users = {name: User.objects.create_user(name) for name in ("ann", "bob", "cy")}
Token.objects.create(user=users["ann"])
clients.set_tier("gold", user="ann")
for name in "billing", "reports", "third":
    app = Application.objects.create(
        name=name, client_id=name, client_secret="secret", client_type="confidential",
        authorization_grant_type="client-credentials", user=users["bob"],
    )
clients.set_tier("pro", application="reports")
later = timezone.now() + timezone.timedelta(days=1)
AccessToken.objects.create(token="for-cy", user=users["cy"], application=app, expires=later)

rows = {name: APIKey.objects.create_key(name=name) for name in ("one", "two", "warm", "ending", "old")}
rows["expired"] = APIKey.objects.create_key(name="expired", expiry_date=timezone.now())
rows["partner"] = PartnerKey.objects.create_key(name="partner")
APIKey.objects.filter(name="old").update(hashed_key=make_password(rows["old"][1]))
clients.set_tier("pro", api_key=rows["two"][1])
subjects = [f"app:{app.pk}", f"key:{rows['partner'][0].prefix}"]
keys = {name: key for name, (_, key) in rows.items()}
print(json.dumps({"keys": keys, "names": [*describe(subjects).values()]}))
"""


@pytest.fixture(scope="module")
def served():
    others = ["oauth2_provider", "rest_framework_api_key", "tests.identity.partners"]
    with Site(
        migrate=False,
        INSTALLED_APPS=settings.INSTALLED_APPS + others,
        MIDDLEWARE=["tests.identity.partners.urls.count_queries", *settings.MIDDLEWARE],
        ROOT_URLCONF="tests.identity.partners.urls",
        RATELIMIT_APP={"TRUSTED_PROXIES": 1},
    ) as site:
        (site.folder / "policies.json").write_text(
            json.dumps({"version": 1, "tiers": TIERS, "policies": POLICIES})
        )
        seeded = json.loads(site.python(IMPORTS + SEED).splitlines()[-1])
        with site.gunicorn(workers=1) as web:
            yield SimpleNamespace(site=site, url=web.url, **seeded)
            assert "Traceback" not in web.log


@pytest.fixture
def get(served, request):
    """Each test has an address of its own."""
    address = f"8.8.8.{request.function.__code__.co_firstlineno}"
    return lambda path, sent: requests.get(
        served.url + path, headers={"Authorization": sent, "X-Forwarded-For": address}
    )


def seen(responses):
    return [(each.status_code, tier(each), used(each)) for each in responses]


def issue(served, application):
    grant = {"grant_type": "client_credentials"}
    response = requests.post(f"{served.url}/o/token/", grant, auth=(application, "secret"))
    return f"Bearer {response.json()['access_token']}"


def test_oauth_applications_are_apart_and_a_new_token_is_no_new_quota(served, get):
    tokens = [issue(served, name) for name in ("billing", "reports", "billing")]
    responses = [get("/api/oauth/", token) for token in (*tokens, "Bearer made-up", "Bearer another")]
    assert seen(responses[:3]) == [(200, "free", 1), (200, "pro", 1), (200, "free", 2)]
    assert seen(responses[3:]) == [(200, "anonymous", 1), (200, "anonymous", 2)]


def test_an_oauth_user_is_apart_from_the_application(served, get):
    assert [used(get("/api/oauth/", token)) for token in ("Bearer for-cy", issue(served, "third"))] == [1, 1]


def test_oauth_tokens_can_be_counted_apart(served, get):
    first, second = issue(served, "billing"), issue(served, "billing")
    assert [used(get("/tokens/", token)) for token in (first, second, first)] == [1, 1, 2]


def test_keys_of_the_api_key_package_are_clients(served, get):
    responses = [get("/api/key/", f"Api-Key {served.keys[name]}") for name in ("one", "two", "one")]
    responses.append(get("/api/partner/", f"Api-Key {served.keys['partner']}"))
    assert seen(responses) == [(200, "free", 1), (200, "pro", 1), (200, "free", 2), (200, "free", 1)]


def test_its_invalid_keys_are_counted_by_address(served, get):
    keys = served.keys["one"][:-1], served.keys["expired"], "abcdefgh.made-up", served.keys["partner"][:9]
    assert seen(get("/api/key/", f"Api-Key {key}") for key in keys) == [
        (401, "anonymous", n) for n in (1, 2, 3, 4)
    ]


def test_its_keys_and_made_up_ones_cost_the_request_no_query(served, get):
    key = served.keys["warm"]
    responses = [get("/api/plain/", f"Api-Key {each}") for each in (key, key, key + "x", "abcdefgh.made-up")]
    assert [tier(each) for each in responses] == ["free", "free", "anonymous", "anonymous"]
    assert {each.headers["Queries"] for each in responses} == {"0"}


def test_a_key_with_a_slow_hash_is_a_client_once_the_package_has_accepted_it(served, get):
    paths = "/api/plain/", "/api/key/", "/api/key/"
    tiers = [tier(get(path, f"Api-Key {served.keys['old']}")) for path in paths]
    assert (tiers[0], tiers[2]) == ("anonymous", "free")


def test_its_new_and_revoked_keys_reach_a_running_server(served, get):
    assert tier(get("/api/plain/", f"Api-Key {served.keys['ending']}")) == "free"
    change = "key = APIKey.objects.get(name='ending'); key.revoked = True; key.save()\n"
    new = served.site.python(IMPORTS + change + "print(PartnerKey.objects.create_key(name='new')[1])").strip()
    eventually(lambda: tier(get("/api/plain/", f"Api-Key {new}")) == "free")
    assert tier(get("/api/plain/", f"Api-Key {served.keys['ending']}")) == "anonymous"


def test_applications_and_outside_keys_are_named(served):
    assert served.names == ["third", "partner"]


def test_a_ninja_authenticator_says_who_the_client_is(get):
    tokens = "user-ann", "row-ann", "user-bob", "text-a", "text-b", "text-a", "yes-1", "yes-2"
    assert [each[1:] for each in seen(get("/ninja/", f"Bearer {token}") for token in tokens)] == [
        *[("gold", 1), ("gold", 2), ("free", 1)],
        *[("free", 1), ("free", 1), ("free", 2)],
        *[("anonymous", 1), ("anonymous", 2)],
    ]


def test_code_names_an_application_or_a_key_by_its_row(served):
    code = """
from ratelimit_app import limiter
rows = Application.objects.get(name="reports"), APIKey.objects.get(name="two")
rows += (PartnerKey.objects.get(name="partner"),)
print([limiter.hit("api", row).limit for row in rows])
"""
    assert served.site.python(IMPORTS + code).splitlines()[-1] == "[30, 30, 20]"
