"""A DRF view's client is known even when a cache answers in its place."""

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.models import Group, User
from django.contrib.sessions.backends.db import SessionStore
from django.core.cache import cache
from django.test import AsyncClient
from django.urls import path
from django.utils.decorators import method_decorator
from django.views.decorators.cache import cache_page
from django.views.decorators.http import etag
from rest_framework.authentication import SessionAuthentication, TokenAuthentication
from rest_framework.authtoken.models import Token
from rest_framework.response import Response
from rest_framework.viewsets import ViewSet

from ratelimit_app import clients, limiter
from ratelimit_app.decorators import ratelimit
from tests.enforcement.scene import statuses
from tests.project import views

pytestmark = [pytest.mark.django_db, pytest.mark.urls(__name__)]

LIMITS = "limits: [{rate: 1/min, tier: anonymous}, {rate: 2/min}, {rate: 4/min, tier: pro}]"
BY_TIER = f"paths: [/*], {LIMITS}"


@method_decorator(cache_page(60), name="dispatch")
class Things(ViewSet):
    def list(self, request):
        return Response([])


class Broken(TokenAuthentication):
    def authenticate(self, request):
        raise RuntimeError


urlpatterns = [
    path("around/", cache_page(60)(views.Open.as_view())),
    path("dispatch/", Things.as_view({"get": "list"})),
    path("tagged/", etag(lambda request: "same")(views.Open.as_view())),
    path("bare/", views.Open.as_view(), name="bare"),
    path("decorated/", ratelimit("p")(cache_page(60)(views.Open.as_view()))),
    path("broken/", etag(lambda request: "same")(views.Open.as_view(authentication_classes=[Broken]))),
    path(
        "session/",
        etag(lambda request: "same")(views.Open.as_view(authentication_classes=[SessionAuthentication])),
    ),
]


@pytest.fixture
def paying():
    cache.clear()
    user = User.objects.create_user("ann")
    user.groups.add(Group.objects.create(name="Customers"))
    return {"Authorization": f"Token {Token.objects.create(user=user).key}", "If-None-Match": '"same"'}


@pytest.fixture
def site_wide_cache(settings):
    settings.MIDDLEWARE = [
        "django.middleware.cache.UpdateCacheMiddleware",
        *settings.MIDDLEWARE,
        "django.middleware.cache.FetchFromCacheMiddleware",
    ]


@pytest.mark.parametrize(("url", "status"), [("/around/", 200), ("/dispatch/", 200), ("/tagged/", 304)])
def test_a_paying_client_is_counted_as_itself(scene, client, paying, url, status):
    scene.policy(BY_TIER)
    assert statuses(client, url, 5, headers=paying) == [status] * 4 + [429]
    assert statuses(client, url, 2) == [200, 429]


def test_under_asgi(scene, paying):
    scene.policy(BY_TIER)
    get = async_to_sync(AsyncClient().get)
    assert [get("/around/", headers=paying).status_code for _ in range(5)] == [200] * 4 + [429]


def test_under_a_decorator_without_the_middleware(scene, client, paying, settings):
    settings.MIDDLEWARE = []
    scene.policy(LIMITS)
    assert statuses(client, "/decorated/", 5, headers=paying) == [200] * 4 + [429]


@pytest.mark.parametrize("selector", ["paths: [/*]", "views: [bare]"])
def test_behind_the_site_wide_cache(site_wide_cache, scene, client, paying, selector):
    scene.policy(f"{selector}, {LIMITS}")
    assert statuses(client, "/bare/", 5, headers=paying) == [200] * 4 + [429]


def test_a_blocked_user_gets_nothing_from_the_cache(scene, client, paying):
    scene.policy("paths: [/elsewhere/], limits: [9/min]")
    assert statuses(client, "/around/", 1, headers=paying) == [200]
    clients.block(user=User.objects.get())
    assert statuses(client, "/around/", 1, headers=paying) == [403]


@pytest.mark.parametrize("url", ["/tagged/", "/broken/"])
def test_failed_authentication_leaves_the_answer_and_counts_by_address(scene, client, paying, url):
    scene.policy(BY_TIER)
    assert statuses(client, url, 1, headers={**paying, "Authorization": "Token made-up"}) == [304]
    assert limiter.peek("p", "127.0.0.1", tier="anonymous").remaining == 0


@pytest.mark.parametrize(("cookie", "logged"), [("abcdefgh\0ijkl", False), ("a" * 32, True)])
def test_a_junk_session_cookie_is_not_logged(scene, client, monkeypatch, caplog, cookie, logged):
    def load(self):
        raise ValueError("as PostgreSQL answers a NUL")

    monkeypatch.setattr(SessionStore, "load", load)
    scene.policy(BY_TIER)
    client.cookies["sessionid"] = cookie
    assert statuses(client, "/session/", 2, headers={"If-None-Match": '"same"'}) == [304, 429]
    assert ("Cannot tell who is signed in" in caplog.text) == logged


@pytest.mark.parametrize("url", ["/around/", "/bare/"])
@pytest.mark.parametrize(("key", "queries"), [("client", 2), ("ip", 1)])
def test_a_request_is_authenticated_once_at_most_and_only_if_needed(
    site_wide_cache, scene, client, paying, django_assert_num_queries, url, key, queries
):
    scene.policy(f"paths: [/*], key: [{key}], limits: [9/min]")
    with django_assert_num_queries(queries):
        assert statuses(client, url, 2, headers=paying) == [200, 200]
