"""Subclasses that use DRF's `cache` and `history` answer as they do on DRF's own base class."""

import inspect

import pytest
from django.core.cache import cache
from django.core.cache.backends.locmem import LocMemCache
from rest_framework import throttling as theirs
from rest_framework.response import Response
from rest_framework.views import APIView

from ratelimit_app import throttling as ours

pytestmark = pytest.mark.django_db


class Reporting:
    def allow_request(self, request, view):
        allowed = super().allow_request(request, view)
        if hasattr(self, "history"):
            view.headers["Left"] = self.num_requests - len(self.history)
            view.headers["Frees-At"] = round((self.history[-1] if self.history else self.now) + self.duration)
        return allowed


class Unkeyed(Reporting):
    def get_cache_key(self, request, view):
        return None


class Strikes:
    def throttle_failure(self):
        self.cache.set("strikes", self.cache.get("strikes", 0) + 1)
        return False

    def allow_request(self, request, view):
        return self.cache.get("strikes", 0) < 2 and super().allow_request(request, view)

    def wait(self):
        return 1


class OwnCache(Strikes):
    cache = LocMemCache("own", {})


class OwnDecision:
    def allow_request(self, request, view):
        self.key, self.now = self.get_cache_key(request, view), self.timer()
        self.history = [at for at in self.cache.get(self.key, []) if at > self.now - self.duration]
        return self.throttle_success() if len(self.history) < self.num_requests else self.throttle_failure()


class OwnCharge(Reporting):
    def throttle_success(self):
        self.history.insert(0, self.now)
        self.cache.set(self.key, self.history, self.duration)
        return True


class ChargedByTheView:
    def allow_request(self, request, view):
        view.charge = lambda: self.cache.set(self.key, [self.now, *self.history], self.duration)
        return super().allow_request(request, view)

    def throttle_success(self):
        return True


class ChargedThroughSuper(Reporting):
    def throttle_success(self):
        before = len(self.history)
        return super().throttle_success() and len(self.history) == before + 1


class OwnRemaining:
    def allow_request(self, request, view):
        self.remaining = "mine"
        allowed = super().allow_request(request, view)
        view.headers["Left"] = self.remaining
        return allowed


def page(*bases, **members):
    def get(self, request):
        getattr(self, "charge", bool)()
        return Response()

    throttle = type("Own", bases, {"rate": "3/min", **members})
    return type("Page", (APIView,), {"throttle_classes": [throttle], "get": get}).as_view()


@pytest.fixture(autouse=True)
def empty_caches():
    def empty():
        cache.clear()
        OwnCache.cache.clear()

    yield empty
    empty()


@pytest.mark.parametrize(
    "mixin",
    [
        Reporting,
        Unkeyed,
        Strikes,
        OwnCache,
        OwnDecision,
        OwnCharge,
        ChargedByTheView,
        ChargedThroughSuper,
        OwnRemaining,
    ],
)
def test_a_subclass_answers_as_in_drf(mixin, either_way, store, serve, client, empty_caches):
    def answers(module):
        empty_caches()
        now, seen = 1_800_000_000, []
        serve(page=page(mixin, module.AnonRateThrottle, timer=lambda self: now))
        for pause in 0, 10, 10, 10, 10, 25, 1, 120:
            now += pause
            answer = client.get("/page/")
            seen.append((answer.status_code, *map(answer.get, ["Left", "Frees-At", "Retry-After"])))
        return seen

    expected = answers(theirs)
    assert answers(ours) == expected
    assert (429 in [status for status, *_ in expected]) == (mixin is not Unkeyed)


def test_a_history_of_the_subclasss_own_gets_no_headers_of_ours(serve, client):
    serve(page=page(OwnCharge, ours.AnonRateThrottle))
    assert [client.get("/page/").get("X-RateLimit-Remaining") for _ in range(4)] == [None] * 4


def test_a_failing_cache_does_not_stop_a_throttle_that_never_used_it(serve, statuses):
    serve(page=page(ChargedThroughSuper, ours.AnonRateThrottle, cache=None))
    assert statuses("/page/", 4) == [200, 200, 200, 429]


def test_the_history_is_empty_where_nothing_is_counted(serve, client, configure, access_rule):
    serve(page=page(Reporting, ours.AnonRateThrottle))
    access_rule("allow", "10.0.0.0/8")
    assert client.get("/page/", REMOTE_ADDR="10.0.0.1")["Left"] == "3"
    configure(ENABLED=False)
    assert client.get("/page/")["Left"] == "3"


@pytest.mark.parametrize("amount", [2, 500_000])
def test_remaining_and_history_follow_each_call(amount, rf):
    members = {"rate": f"{amount}/min", "get_cache_key": lambda *_: "key"}
    throttle, seen = type("Own", (ours.SimpleRateThrottle,), members)(), []
    assert throttle.cache is theirs.SimpleRateThrottle.cache
    assert dict(inspect.getmembers(throttle))["remaining"] is None
    for _ in range(3):
        throttle.allow_request(rf.get("/"), None)
        seen.append((throttle.remaining, len(throttle.history)))
    assert seen == [(amount - used, used) for used in (1, 2, min(amount, 3))]
