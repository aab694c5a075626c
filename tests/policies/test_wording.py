import pytest
from django.http import HttpResponse
from django.urls import include, path, re_path

from ratelimit_app.core.policy import Tier
from ratelimit_app.core.validation import parse_limit, parse_policy
from ratelimit_app.policies import wording
from ratelimit_app.web.coverage import coverage
from tests.project.views import Scoped


@pytest.mark.parametrize(
    ("row", "words"),
    [
        ({"rate": "1000/min"}, "1,000 per minute"),
        ({"rate": "5/10m"}, "5 per 10 minutes"),
        ({"rate": "10/month"}, "10 per calendar month"),
        ({"rate": "5/s", "burst": 20}, "5 per second (bursts of 20)"),
        ({"rate": "5/s", "burst": 20, "algorithm": "leaky_bucket"}, "5 per second (up to 20 waiting)"),
        ({"concurrent": 2, "max_wait": "1s"}, "2 at once (held for up to 1 second)"),
        ({"concurrent": 2, "max_wait": "1h"}, "2 at once (held for up to 5 seconds)"),
        ({"rate": "0/s"}, "every request refused"),
        ({"rate": "unlimited"}, "no limit"),
    ],
)
def test_a_limit_is_said_in_words(row, words):
    assert wording.describe_limit(parse_limit(row)) == words


def test_a_policy_is_said_in_words():
    fields = {"paths": "/a/*", "views": "login", "methods": "POST", "exclude_paths": "/a/b", "limits": "1/s"}
    assert wording.describe_policy(parse_policy({"name": "a", "key": ["ip", "body:email"], **fields})) == (
        "POST requests to /a/* or the view login, except /a/b, counted per address and body field “email”."
    )


def test_effective_limits_show_who_is_left_without_one():
    rows = [{"rate": "1/s", "tier": "anonymous"}, {"rate": "2/s", "region": "eu"}]
    assert wording.effective_limits(parse_policy({"name": "a", "limits": rows}), [Tier("pro")]) == [
        ("anonymous", "1 per second"),
        ("pro", "no limit"),
        ("pro in eu", "2 per second"),
        ("signed in, with no tier", "no limit"),
        ("signed in, with no tier in eu", "2 per second"),
    ]


def view(request, **arguments):
    return HttpResponse()


shop = [path("items/<int:pk>/", view, name="item"), re_path(r"^years/(?P<year>\d+)/$", view, name="year")]
urlpatterns = [path("shop/", include((shop, "shop"))), path("health", view, name="health")]


@pytest.mark.urls(__name__)
@pytest.mark.parametrize(
    ("fields", "matched", "unmatched"),
    [
        ({"paths": "/shop/*"}, ["/shop/items/<pk>/", "/shop/years/<year>/"], []),
        ({"paths": ["/shop/years/2020/", "/health/"]}, ["/shop/years/<year>/"], ["/health/"]),
        ({"paths": "/*", "exclude_paths": "/shop/*", "methods": "POST"}, ["/health"], []),
        ({"views": ["shop:i*", "item"]}, ["/shop/items/<pk>/"], ["item"]),
        ({"scopes": "uploads"}, [], ["uploads"]),
    ],
)
def test_the_routes_that_a_policy_covers_are_found(fields, matched, unmatched):
    found = coverage(parse_policy({"name": "a", **fields}))
    assert ([route.path for route in found.matched], found.unmatched) == (matched, unmatched)


def test_a_scope_selects_the_drf_views_that_have_it():
    found = coverage(parse_policy({"name": "a", "scopes": Scoped.throttle_scope}))
    assert [route.name for route in found.matched] == ["api-scoped"]
