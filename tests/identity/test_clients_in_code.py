"""A user or an API key that code names is the client that it is over HTTP."""

import uuid
from datetime import date

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import Group, User
from django.utils.functional import SimpleLazyObject

from ratelimit_app import clients, limiter
from tests import internals
from tests.identity.conftest import limit, used

FLAT = [{"rate": "50/min"}]
QUOTA = [{"rate": "3/month"}, {"rate": "8/month", "tier": "pro"}]


def company(request):
    return getattr(request.user, "last_name", None)


def workspace(request):
    return limiter.SKIP if request.user.is_staff else request.session.get("workspace") or company(request)


@pytest.fixture
def acme(configure, ann, bob):
    configure(ORGANIZATION_RESOLVER=company, KEYS={"workspace": workspace})
    for user in ann, bob:
        user.last_name = "acme"
        user.save()


def test_members_share_their_organizations_quota_and_plan(acme, enforce, signed_in, ann, bob):
    enforce("organization", limits=QUOTA)
    clients.set_tier("pro", organization="acme")
    assert [signed_in(ann).status_code for _ in range(7)] == [200] * 7
    assert [limiter.hit("api", user).allowed for user in (bob, ann, bob)] == [True, False, False]
    limiter.refund("api", ann)
    assert signed_in(bob).status_code == 200
    assert limiter.reset("api", bob).remaining == 8


@pytest.mark.parametrize(
    "parts",
    ["client", "user", "organization", "tier", "workspace", "api_key", "organization user", "tier global"],
)
def test_a_user_has_the_counter_of_their_requests(acme, enforce, signed_in, ann, parts):
    enforce(*parts.split())
    clients.set_tier("pro", organization="acme")
    signed_in(ann)
    lazy = SimpleLazyObject(lambda: User.objects.get(pk=ann.pk))
    decisions = limiter.hit("api", ann), async_to_sync(limiter.ahit)("api", lazy)
    assert [(each.limit, each.remaining) for each in decisions] == [(30, 28), (30, 27)]


@pytest.mark.parametrize("parts", ["client", "user", "organization", "tier", "token", "organization api_key"])
def test_an_api_key_has_the_counter_of_its_requests(enforce, client, ann, parts):
    enforce(*parts.split())
    row, key = clients.create_api_key("CI", user=ann, organization="acme", tier="gold")
    client.get("/plain/", headers={"X-API-Key": key})
    decisions = [limiter.hit("api", value) for value in (row, key)]
    assert [(each.limit, each.remaining) for each in decisions] == [(40, 38), (40, 37)]


def test_resolvers_see_the_owner_of_a_key_and_the_user_of_an_id(acme, enforce, ann):
    enforce("user")
    clients.set_tier("pro", organization="acme")
    values = clients.create_api_key("CI", user=ann)[1], ann.pk
    assert [limiter.hit("api", value).limit for value in values] == [30, 30]


@pytest.mark.parametrize("part", ["user", "organization", "application"])
def test_a_revoked_key_is_not_stored_as_a_name(enforce, part):
    enforce(part)
    key = clients.create_api_key("CI")[1]
    clients.revoke_api_key(key)
    events = internals.recorded_events()
    limiter.hit("api", key)
    assert key not in events[0].client + events[0].checks["api"].key


def test_a_user_may_be_one_value_of_several(acme, enforce, signed_in, ann, bob):
    enforce("organization", "endpoint", limits=FLAT)
    signed_in(ann)
    assert limiter.hit("api", (bob, "plain/")).remaining == 48
    assert [limiter.hit("api", user).remaining for user in (ann, bob)] == [49, 48]


def test_an_organization_that_code_names_comes_before_the_resolver(acme, enforce, ann):
    enforce("user", "organization")
    clients.set_tier("gold", organization="initech")
    assert limiter.hit("api", (ann, "initech")).limit == 40


def test_a_user_stands_in_for_what_only_a_request_has(enforce, ann, bob):
    enforce("ip", "tier", limits=FLAT)
    assert [limiter.hit("api", user).remaining for user in (ann, bob, ann)] == [49, 49, 48]


def test_the_tier_resolver_and_an_organizations_override_apply(acme, configure, enforce, ann):
    configure(TIER_RESOLVER=lambda request: "gold" if request.user.username == "ann" else None)
    enforce()
    assert [limiter.hit("api", ann).limit, limiter.hit("api", ann, tier="pro").limit] == [40, 30]
    clients.set_override("api", "77/min", organization="acme")
    assert limiter.hit("api", ann).limit == 77


def test_an_own_part_can_exempt_a_user(acme, enforce, ann):
    enforce("workspace", limits=[{"rate": "0/min"}])
    ann.is_staff = True
    assert limiter.hit("api", ann).allowed
    clients.block(user=ann)
    assert not limiter.hit("api", ann).allowed


@pytest.mark.parametrize("blocked", ["user", "organization", "api_key", "network", "request"])
def test_a_blocked_client_is_refused_and_not_charged(acme, enforce, rf, ann, blocked):
    enforce(limits=FLAT)
    key = clients.create_api_key("CI")[1]
    rule, value = {
        "user": ({"user": ann}, ann),
        "organization": ({"organization": "acme"}, ann),
        "api_key": ({"api_key": key}, key),
        "network": ({"network": "203.0.113.0/24"}, "203.0.113.7"),
        "request": ({"network": "127.0.0.1"}, rf.get("/")),
    }[blocked]
    clients.block(**rule)
    for call in limiter.hit, limiter.peek, async_to_sync(limiter.ahit):
        decision = call("api", value)
        assert (decision.allowed, decision.status, decision.retry_after) == (False, 403, None)
    with pytest.raises(limiter.Refused), limiter.slot("api", value):
        pass
    clients.unblock(**rule)
    assert limiter.peek("api", value).remaining == 50


def test_a_blocked_clients_usage_can_be_refunded_and_reset(enforce, ann):
    enforce(limits=FLAT)
    limiter.hit("api", ann, cost=5)
    for call, left in (limiter.refund, 46), (limiter.reset, 50):
        clients.block(user=ann)
        call("api", ann)
        clients.unblock(user=ann)
        assert limiter.peek("api", ann).remaining == left


def test_an_allowed_client_neither_takes_nor_gives_back(acme, enforce, rf, ann, bob):
    enforce("organization", limits=QUOTA)
    limiter.hit("api", bob, cost=2)
    clients.allow(user=ann)
    assert limiter.hit("api", ann, cost=99).allowed
    limiter.refund("api", ann)
    (request := rf.get("/")).user = ann
    limiter.settle(request, "api", 5)
    assert limiter.peek("api", bob).remaining == 1


@pytest.mark.parametrize(
    "key", [{"user": 1}, [1], {1}, object(), company, iter("a"), User.objects.all(), ("a", {}), Group()]
)
def test_a_value_that_names_nobody_is_no_key(enforce, key):
    enforce(limits=FLAT)
    with pytest.raises((TypeError, ValueError), match="names no client"):
        limiter.hit("api", key)


def test_a_tuple_needs_a_value_for_each_part(enforce):
    enforce("user", "endpoint", limits=FLAT)
    with pytest.raises(ValueError, match="user, endpoint"):
        limiter.hit("api", (1, 2, 3))
    with pytest.raises(ValueError, match="'user' needs a value"):
        limiter.hit("api", (None, "plain/"))


def test_plain_values_and_rows_are_keys(enforce):
    enforce(limits=FLAT)
    rows = [Group(pk=pk, name="same") for pk in (1, 2)]
    keys = "a", 7, uuid.uuid4(), date(2027, 1, 1), ("a", 7), *rows, *(("a", row) for row in rows)
    assert [limiter.hit("api", key).remaining for key in keys * 2] == [49] * 9 + [48] * 9


@pytest.mark.parametrize("part", ["organization", "api_key", "application", "token", "workspace"])
def test_a_new_address_is_no_new_quota_for_a_user_who_lacks_the_part(
    configure, enforce, signed_in, ann, bob, part
):
    configure(KEYS={"workspace": workspace})
    enforce(part, limits=FLAT)
    visits = (ann, "8.8.8.8"), (ann, "8.8.4.4"), (bob, "8.8.8.8")
    assert [used(signed_in(user, REMOTE_ADDR=address)) for user, address in visits] == [1, 2, 1]
    assert limiter.hit("api", ann).remaining == 47


@pytest.mark.parametrize("part", ["organization", "user"])
def test_nor_for_an_api_key(enforce, client, part):
    enforce(part)
    headers = {"X-API-Key": clients.create_api_key("CI")[1]}
    responses = [client.get("/plain/", headers=headers, REMOTE_ADDR=each) for each in ("8.8.8.8", "8.8.4.4")]
    assert [(limit(each), used(each)) for each in responses] == [(20, 1), (20, 2)]
