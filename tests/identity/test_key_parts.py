import ipaddress

import pytest
from django.contrib.auth.models import AnonymousUser, Group
from rest_framework.authtoken.models import Token

from ratelimit_app import clients, limiter
from tests.identity.conftest import limit, used

FLAT = [{"rate": "50/min"}]


def tenant(request):
    name = request.headers.get("X-Tenant")
    if name == "broken":
        raise RuntimeError
    return limiter.SKIP if name == "internal" else name


def with_header(name):
    return lambda client, value: client.get("/plain/", headers={name: value})


SENDERS = {
    "header:X-Tenant": with_header("X-Tenant"),
    "tenant": with_header("X-Tenant"),
    "user_agent": with_header("User-Agent"),
    "query:q": lambda client, value: client.get("/plain/", {"q": value}),
    "url:code": lambda client, value: client.get(f"/codes/{value}/"),
    "body:username": lambda client, value: client.post("/form/", {"username": value}),
}


@pytest.fixture(autouse=True)
def own_keys(configure):
    configure(KEYS={"tenant": tenant, "group": lambda request: Group(pk=request.GET["pk"], name="same")})


@pytest.mark.parametrize("part", SENDERS)
def test_each_value_has_a_counter_that_code_shares(enforce, client, part):
    enforce(part, limits=FLAT)
    assert [used(SENDERS[part](client, value)) for value in ("one", "two", "one")] == [1, 1, 2]
    assert limiter.hit("api", key="one").remaining == 47
    limiter.reset("api", key="one")
    assert [used(SENDERS[part](client, value)) for value in ("one", "two")] == [1, 2]


@pytest.mark.parametrize(
    "part", [*SENDERS, "user", "api_key", "token", "application", "organization", "region"]
)
def test_the_address_stands_in_for_a_missing_part(enforce, client, part):
    enforce(part, limits=FLAT)
    addresses = "8.8.8.8", "8.8.4.4", "8.8.8.8"
    assert [used(client.get("/plain/", REMOTE_ADDR=address)) for address in addresses] == [1, 1, 2]


@pytest.mark.parametrize("part", SENDERS)
def test_a_chosen_value_is_hashed_and_cannot_pass_for_an_address(redis_store, enforce, client, part):
    enforce(part, limits=FLAT)
    client.get("/plain/")
    values = "ip:127.0.0.1", "127.0.0.1", "hunter2" * 2000 + "a", "hunter2" * 2000 + "b", "}|{"
    assert [used(SENDERS[part](client, value)) for value in values] == [1] * 5
    keys = redis_store.client.keys("*:api:*")
    assert len(keys) == 6
    assert all(len(key) < 100 and "hunter2" not in str(key) for key in keys)


def test_parts_cannot_run_into_each_other(enforce, client):
    enforce("query:a", "query:b", limits=FLAT)
    pairs = ("x|y", "z"), ("x", "y|z"), ("z", "x|y"), ("x|y", "z")
    assert [used(client.get("/plain/", {"a": a, "b": b})) for a, b in pairs] == [1, 1, 1, 2]
    assert limiter.hit("api", key=("x|y", "z")).remaining == 47


def test_a_repeated_parameter_counts_as_the_view_reads_it(enforce, client):
    enforce("query:q", limits=FLAT)
    assert [used(client.get(f"/plain/?q={n}&q=last")) for n in range(2)] == [1, 2]


def test_too_many_parameters_do_not_fail_a_view_that_ignores_them(enforce, client):
    enforce("query:q", limits=FLAT)
    assert client.get("/plain/?" + "a=1&" * 2000).status_code == 200


@pytest.mark.parametrize("prefix", ["items", "routed"])
def test_spellings_of_one_primary_key_share_a_counter(enforce, client, prefix):
    enforce("url:pk", limits=FLAT)
    assert [used(client.get(f"/{prefix}/{pk}/")) for pk in ("1", "01", "2", "0", "00")] == [1, 2, 1, 1, 2]
    assert [limiter.hit("api", key=pk).remaining for pk in (1, "1")] == [47, 46]


def test_other_text_in_a_url_is_left_as_it_is(enforce, client):
    enforce("url:code", limits=FLAT)
    assert [used(client.get(f"/codes/{code}/")) for code in ("7", "007")] == [1, 1]


def test_an_endpoint_is_its_pattern(enforce, client):
    enforce("endpoint", limits=FLAT)
    assert [used(client.get(path)) for path in ("/items/1/", "/items/2/", "/plain/")] == [1, 2, 1]
    assert limiter.hit("api", key="items/<int:pk>/").remaining == 47


def test_invented_methods_share_a_counter(enforce, client):
    enforce("method", limits=FLAT)
    methods = "GET", "HEAD", "POST", "FOO", "BAR"
    assert [used(client.generic(method, "/plain/")) for method in methods] == [1, 2, 1, 1, 2]
    assert limiter.hit("api", key="get").remaining == 47


def test_an_own_part_can_exempt_a_request_and_cannot_fail_it(enforce, client):
    enforce("tenant", limits=FLAT)
    assert "X-RateLimit-Limit" not in SENDERS["tenant"](client, "internal").headers
    assert [used(SENDERS["tenant"](client, name)) for name in ("broken", "")] == [1, 2]


def test_a_row_from_an_own_part_counts_by_its_primary_key(enforce, client):
    enforce("group", limits=FLAT)
    assert [used(client.get("/plain/", {"pk": pk})) for pk in (1, 2, 1)] == [1, 1, 2]


def test_only_an_authenticated_token_has_a_counter(redis_store, enforce, client, ann):
    enforce("token", limits=FLAT)
    token = Token.objects.create(user=ann)
    sent = "made-up", token.key, "another", token.key
    responses = [client.get("/api/open/", headers={"Authorization": f"Token {key}"}) for key in sent]
    assert [used(response) for response in responses] == [1, 1, 2, 2]
    assert [limiter.hit("api", key=key).remaining for key in (token, token.key)] == [47, 46]
    assert token.key not in str(redis_store.client.keys())


@pytest.mark.parametrize("part", ["client", "ip"])
def test_code_shares_an_address_counter(enforce, client, part):
    enforce(part, limits=FLAT)
    client.get("/plain/", REMOTE_ADDR="2001:db8::1")
    keys = "2001:db8::2", ipaddress.ip_address("2001:db8::3")
    assert [limiter.hit("api", key=key).remaining for key in keys] == [48, 47]


@pytest.mark.parametrize("part", ["client", "user"])
def test_code_shares_a_user_counter(enforce, signed_in, ann, part):
    enforce(part)
    clients.set_tier("pro", user=ann)
    signed_in(ann)
    decision = limiter.hit("api", key=ann if part == "client" else ann.pk)
    assert (decision.limit, decision.remaining) == (30, 28)


@pytest.mark.parametrize("part", ["client", "api_key", "token"])
def test_code_shares_an_api_key_counter(enforce, client, part):
    enforce(part, limits=FLAT)
    row, key = clients.create_api_key("CI")
    client.get("/plain/", headers={"X-API-Key": key})
    assert [limiter.hit("api", key=value).remaining for value in (key, row)] == [48, 47]


def test_code_shares_an_organization_counter_and_its_plan(enforce, client):
    enforce("organization")
    clients.set_tier("gold", organization="Acme & Co")
    keys = [clients.create_api_key(name, organization="Acme & Co")[1] for name in "ab"]
    responses = [client.get("/plain/", headers={"X-API-Key": key}) for key in keys]
    assert [(limit(response), used(response)) for response in responses] == [(40, 1), (40, 2)]
    assert limiter.hit("api", key="Acme & Co").remaining == 37


def test_code_shares_a_tier_counter(enforce, signed_in, ann, bob):
    enforce("tier")
    assert [used(signed_in(user)) for user in (ann, bob)] == [1, 2]
    assert limiter.hit("api", key="free").remaining == 17
    assert limiter.hit("api", key="gold").remaining == 39


def test_a_plain_value_cannot_drain_a_user(enforce, signed_in, ann):
    enforce()
    for value in ann.pk, f"user:{ann.pk}":
        limiter.hit("api", key=value)
    assert used(signed_in(ann)) == 1


def test_an_anonymous_user_is_no_key(enforce):
    enforce()
    with pytest.raises(ValueError, match="anonymous user"):
        limiter.hit("api", key=AnonymousUser())
