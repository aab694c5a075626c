"""The middleware and the throttle, alone and together."""

import base64
from urllib.parse import urlencode

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import Group, User
from django.core.exceptions import ImproperlyConfigured
from django.db import connection
from django.test import AsyncClient, Client
from django.test.utils import CaptureQueriesContext
from rest_framework.authtoken.models import Token

from ratelimit_app import clients, limiter
from tests import internals
from tests.enforcement import urls
from tests.enforcement.scene import script_calls, statuses

pytestmark = [pytest.mark.django_db, pytest.mark.urls("tests.enforcement.urls")]

BY_TIER = "paths: [/*], limits: [{rate: 1/min, tier: anonymous}, {rate: 2/min}, {rate: 3/min, tier: pro}]"
WRONG_TOKEN = {"Authorization": "Token made-up"}


def customer(name, group=None):
    user = User.objects.create_user(name, password="right")
    if group:
        user.groups.add(Group.objects.get_or_create(name=group)[0])
    return Client(headers={"Authorization": f"Token {Token.objects.create(user=user).key}"})


def basic(name, password):
    return {"Authorization": "Basic " + base64.b64encode(f"{name}:{password}".encode()).decode()}


def test_users_behind_one_address_have_their_own_quotas_in_their_own_tiers(scene, client, store, installed):
    scene.policy(BY_TIER)
    callers = client, customer("ann"), customer("bob", "Customers")
    assert [statuses(each, "/api/open/", 5).count(200) for each in callers] == [1, 2, 3]


def test_a_view_without_the_throttle_is_refused_before_it_runs_and_authenticates_once(scene):
    scene.policy(BY_TIER)
    ann = customer("ann")
    urls.calls.clear()
    assert statuses(ann, "/api/counted/", 1) == [200]
    with CaptureQueriesContext(connection) as queries:
        assert statuses(ann, "/api/counted/", 2) == [200, 429]
    assert urls.calls == ["ann", "ann"]
    assert ["authtoken_token" in query["sql"] for query in queries] == [True, True]


@pytest.mark.parametrize(
    ("path", "headers", "status"),
    [("/api/open/", WRONG_TOKEN, 401), ("/api/private/", {}, 401), ("/nowhere/", {}, 404)],
)
@pytest.mark.parametrize("key", ["ip", "client"])
def test_requests_that_never_reach_a_throttle_are_counted(scene, client, key, path, headers, status):
    scene.policy(f"paths: [/*], key: [{key}], limits: [{{rate: 2/min}}]")
    assert statuses(client, path, 3, headers=headers) == [status, status, 429]


def test_a_request_that_fails_the_csrf_check_is_counted(scene):
    scene.policy("views: ['admin:login'], key: [ip], limits: [{rate: 1/min}]")
    assert statuses(Client(enforce_csrf_checks=True), "/admin/login/", 2, "post") == [403, 429]


def test_a_policy_by_address_refuses_before_authentication(scene, client, no_sql):
    scene.policy("paths: [/*], key: [ip], limits: [{rate: 1/min}]")
    client.get("/api/open/")
    with no_sql():
        assert statuses(client, "/api/open/", 1, headers=WRONG_TOKEN) == [429]


def test_a_later_refusal_gives_back_what_an_earlier_stage_took(scene, client, store):
    scene.policy("paths: [/*], key: [ip], limits: [{rate: 10/min}]", "paths: [/*], limits: [{rate: 2/min}]")
    assert statuses(client, "/api/open/", 6) == [200, 200, 429, 429, 429, 429]
    assert limiter.peek("p", "127.0.0.1").remaining == 8


def test_being_over_another_limit_does_not_make_guessing_free(scene, client):
    guard = "paths: [/*], key: [ip], count_statuses: [401], limits: [{rate: 3/min}]"
    scene.policy(guard, "paths: [/*], limits: [{rate: 1/min}]")
    customer("ann")
    assert statuses(client, "/api/open/", 3, headers=basic("ann", "wrong")) == [401, 429, 429]
    assert statuses(client, "/api/open/", 1, headers=basic("ann", "right")) == [429]


def test_an_exception_in_a_drf_view_is_a_500_to_the_policy(scene, installed):
    scene.policy("paths: [/*], free_statuses: [5xx], limits: [{rate: 1/min}]")
    assert statuses(Client(raise_request_exception=False), "/api/crash/", 3) == [500] * 3


def test_a_stage_makes_one_call_however_many_limits_it_has(scene, client, redis_store, installed):
    scene.policy("paths: [/*], limits: [{rate: 9/s}, {rate: 99/min}]", "paths: [/*], limits: [{rate: 9/day}]")
    client.get("/api/open/")
    before = script_calls(redis_store)
    assert client.get("/api/open/")["X-RateLimit-Remaining"] == "7"
    assert script_calls(redis_store) - before == 1


def test_a_policy_by_address_leaves_the_user_session_and_body_alone(scene, admin_client, settings):
    settings.MIDDLEWARE = [name for name in settings.MIDDLEWARE if "Csrf" not in name]
    scene.policy("paths: [/*], key: [ip], limits: [{rate: 5/min}]")
    admin_client.get("/plain/")
    with CaptureQueriesContext(connection) as queries:
        response = admin_client.post("/plain/", urlencode({"a": 1}), "application/x-www-form-urlencoded")
    request = response.wsgi_request
    assert response["X-RateLimit-Remaining"] == "3"
    assert (len(queries), request.session.accessed, request._read_started) == (0, False, False)


@pytest.mark.parametrize("path", ["/async/", "/plain/", "/api/open/"])
def test_under_asgi_a_session_user_is_seen_without_sql_on_the_event_loop(scene, store, path):
    scene.policy(BY_TIER)
    customer("bob", "Customers")
    bob = AsyncClient()
    bob.force_login(User.objects.get())

    async def use(client):
        return [(await client.get(path)).status_code for _ in range(4)]

    assert async_to_sync(use)(bob) == [200, 200, 200, 429]
    assert async_to_sync(use)(AsyncClient()) == [200, 429, 429, 429]


def test_no_policy_locks_an_operator_out_of_this_apps_admin(scene, client, admin_client):
    scene.policy("paths: [/*], key: [global], limits: [{rate: 0/s}]")
    for path in "/admin/", "/admin/ratelimit_app/", "/admin/ratelimit_app/policy/":
        assert (admin_client.get(path).status_code, client.get(path).status_code) == (200, 429)
    for path in "/admin/login/", "/admin/auth/user/", "/plain/":
        assert admin_client.get(path).status_code == 429


def test_the_kill_switch_needs_no_store(scene, client, configure, installed):
    configure(ENABLED=False, STORE="missing")
    scene.policy("paths: [/*], limits: [{rate: 0/s}]")
    assert statuses(client, "/api/open/", 1) == [200]
    assert limiter.hit("p", "k").allowed


def test_a_missing_store_stops_the_server_from_starting(as_in_production, client, configure):
    configure(STORE="missing")
    with pytest.raises(ImproperlyConfigured, match="'missing'"):
        client.get("/plain/")
    configure(STORE="memory")


def test_a_drf_view_behind_a_plain_function_is_still_limited_by_user(scene):
    scene.policy(BY_TIER)
    ann, bob = customer("ann"), customer("bob", "Customers")
    assert [statuses(each, "/api/hidden/", 5).count(200) for each in (ann, bob)] == [2, 3]
    clients.block(user=User.objects.get(username="ann"))
    assert statuses(ann, "/api/hidden/", 1) == [403]


@pytest.mark.urls("tests.gateway.urls")
def test_a_shadow_refusal_at_the_gateway_is_recorded_with_its_path(scene, client, configure, monkeypatch):
    configure(TRUSTED_PROXIES=["127.0.0.1"])
    scene.policy("paths: [/*], key: [ip], mode: shadow, limits: [{rate: 1/min}]")
    events = internals.recorded_events()
    described = {"X-Forwarded-Uri": "/page/", "X-Forwarded-Method": "GET", "X-Forwarded-For": "203.0.113.7"}
    for _ in range(2):
        receipt = client.get("/check/django/", headers=described)["X-RateLimit-Receipt"]
        client.get("/page/", headers={"X-RateLimit-Receipt": receipt, "X-Forwarded-For": "203.0.113.7"})
    assert [event.checks["p"].outcome for event in events] == [None, "limited"]
    assert events[1].path == "/page/"
