"""Policies written in a decorator: their names, options and errors."""

import json
import re
import subprocess
import sys

import pytest
from django.conf.urls.i18n import i18n_patterns
from django.http import HttpResponse
from django.urls import path
from django.utils.decorators import method_decorator
from django.views import View
from django.views.generic import RedirectView
from rest_framework.decorators import api_view

from ratelimit_app.decorators import ratelimit
from tests.docs.examples import ROOT

pytestmark = pytest.mark.django_db
once = ratelimit(rate="1/min", key="ip")


def plain(request):
    return HttpResponse()


@once
def search(request):
    return HttpResponse()


@once
def browse(request):
    return HttpResponse()


@method_decorator(once, name="dispatch")
class Parent(View):
    def get(self, request):
        return HttpResponse()


class Child(Parent):
    pass


def made_function():
    @once
    def view(request):
        return HttpResponse()

    return view


def made_class():
    class Made(Parent):
        pass

    return Made.as_view()


PAIRS = {
    "one decorator on two functions": lambda: (search, browse),
    "one function decorated twice": lambda: (once(plain), once(plain)),
    "lambdas": lambda: (once(lambda request: HttpResponse()), once(lambda request: HttpResponse())),
    "functions from a factory": lambda: (made_function(), made_function()),
    "classes from a factory": lambda: (made_class(), made_class()),
    "as_view": lambda: (once(RedirectView.as_view(url="/1")), once(RedirectView.as_view(url="/2"))),
    "api_view": lambda: (once(api_view()(plain)), once(api_view()(plain))),
    "inherited dispatch": lambda: (Parent.as_view(), Child.as_view()),
}


def name_of(client, url):
    client.get(url)
    (name,) = client.get(url).json()["violated-policies"]
    return name


@pytest.mark.parametrize("pair", PAIRS)
def test_two_views_do_not_share_a_counter(pair, serve, statuses):
    one, other = PAIRS[pair]()
    serve(one=one, other=other)
    assert [status == 429 for status in statuses("/one/", 2) + statuses("/other/", 2)] == [False, True] * 2


@pytest.mark.parametrize("pair", PAIRS)
def test_two_views_called_without_urls_do_not_share_a_counter(pair, rf):
    one, other = PAIRS[pair]()
    refused = [view(rf.get("/")).status_code == 429 for view in (one, one, other, other)]
    assert refused == [False, True] * 2


NAMES_IN_A_NEW_PROCESS = """
import json, django
django.setup()
from django.conf import settings
from django.test import Client
from django.urls import path
from ratelimit_app import testing
from tests.adapters.test_inline_policies import PAIRS, name_of
views = {f"{name}/{side}": view for name in reversed(PAIRS) for side, view in enumerate(PAIRS[name]())}
settings.ROOT_URLCONF = type("URLs", (), {"urlpatterns": [path(url, view) for url, view in views.items()]})
with testing.policies("version: 1"):
    print(json.dumps({url: name_of(Client(), f"/{url}") for url in views}))
"""


def test_names_are_the_same_in_a_process_that_made_its_views_in_another_order(serve, client):
    views = {f"{name}/{side}": view for name in PAIRS for side, view in enumerate(PAIRS[name]())}
    serve(*(path(url, view) for url, view in views.items()))
    here = {url: name_of(client, f"/{url}") for url in views}
    there = subprocess.check_output([sys.executable, "-c", NAMES_IN_A_NEW_PROCESS], cwd=ROOT)
    assert json.loads(there) == here
    assert len(set(here.values())) == len(views)


def test_a_name_reads_as_its_view_and_is_safe_in_a_header(serve, client):
    def odd(request):
        return HttpResponse()

    odd.__name__ = 'søk"\r\n' + "x" * 100
    serve(search=search, child=Child.as_view(), odd=once(odd))
    assert re.fullmatch(r"tests\.search\.[0-9a-f]{8}", name_of(client, "/search/"))
    assert re.fullmatch(r"tests\.Child\.[0-9a-f]{8}", name_of(client, "/child/"))
    assert re.fullmatch(r"[a-z0-9.]{64}", name_of(client, "/odd/"))


def test_usage_survives_a_change_of_amount(serve, statuses):
    serve(page=ratelimit(rate="2/min")(plain))
    assert statuses("/page/", 2) == [200, 200]
    serve(page=ratelimit(rate="3/min")(plain))
    assert statuses("/page/", 2) == [200, 429]


def test_one_view_has_one_counter_at_all_its_urls_and_languages(client, serve, statuses, settings):
    settings.MIDDLEWARE = ["django.middleware.locale.LocaleMiddleware", *settings.MIDDLEWARE]
    view = made_function()
    serve(*i18n_patterns(path("page/", view)), alias=view, one=Parent.as_view(), two=Parent.as_view())
    assert [statuses(url, 1)[0] for url in ("/en/page/", "/de/page/", "/alias/")] == [200, 429, 429]
    # The name is part of Redis keys, so it must be the same in every release.
    assert client.get("/alias/").json()["violated-policies"] == ["tests.view.b807b5e4"]
    assert statuses("/one/", 1) + statuses("/two/", 1) == [200, 429]


@pytest.mark.parametrize("kept", [None, ratelimit(rate="2/min")], ids=["new decorator", "same decorator"])
def test_a_view_decorated_anew_for_each_request_is_still_limited(kept, serve, statuses, rf):
    def page(request):
        return (kept or ratelimit(rate="2/min"))(lambda request: HttpResponse())(request)

    assert [page(rf.get("/")).status_code for _ in range(3)] == [200, 200, 429]

    serve(page=page)
    assert statuses("/page/", 3) == [200, 200, 429]


@pytest.mark.parametrize("order", [(5, 2), (2, 5), (5, 4, 2), (2, 4, 5)])
@pytest.mark.parametrize("on_method", [False, True])
def test_stacked_decorators_that_differ_only_in_amount_all_apply(order, on_method, serve, statuses):
    view = (lambda self, request: HttpResponse()) if on_method else plain
    for amount in order:
        decorator = ratelimit(rate=f"{amount}/min")
        view = (method_decorator(decorator) if on_method else decorator)(view)
    serve(page=type("Page", (View,), {"get": view}).as_view() if on_method else view)
    assert statuses("/page/", 3) == [200, 200, 429]


def test_stacked_decorators_for_different_methods_count_apart(serve, statuses):
    serve(page=ratelimit(rate="1/min", methods="GET")(ratelimit(rate="2/min", methods={"POST"})(plain)))
    assert statuses("/page/", 2) + statuses("/page/", 3, "post") == [200, 429, 200, 200, 429]


def test_a_group_counts_its_views_together(serve, statuses):
    serve(**{name: ratelimit(rate="2/min", group="auth")(plain) for name in ("one", "other")})
    assert statuses("/one/", 1) + statuses("/other/", 2) == [200, 200, 429]


def test_several_rates_all_apply(serve, statuses, clock):
    serve(page=ratelimit(rate=["2/s", "3/hour"])(plain))
    assert statuses("/page/", 3) == [200, 200, 429]
    clock.advance(1)
    assert statuses("/page/", 2) == [200, 429]


def test_a_burst_makes_a_token_bucket(serve, statuses, clock):
    serve(page=ratelimit(rate="1/s", burst=3)(plain))
    assert statuses("/page/", 4) == [200, 200, 200, 429]
    clock.advance(1)
    assert statuses("/page/", 2) == [200, 429]


@pytest.mark.parametrize("mode", ["shadow", "off"])
def test_a_policy_that_is_not_enforced_refuses_nobody(mode, serve, statuses):
    serve(page=ratelimit(rate="1/min", mode=mode)(plain))
    assert statuses("/page/", 2) == [200, 200]


def test_an_own_key_is_known_by_name_without_importing_its_function(configure, serve, statuses):
    configure(KEYS={"tenant": "not.yet.imported"})
    view = ratelimit(rate="1/min", key="tenant")(plain)
    configure(KEYS={"tenant": lambda request: request.GET["tenant"]})
    serve(page=view)
    assert statuses("/page/?tenant=a", 2) + statuses("/page/?tenant=b", 1) == [200, 429, 200]


async def async_cost(request):
    return 1


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "name or a rate"),
        ({"policy": plain}, "name or a rate"),
        ({"policy": "5/min"}, r"rate='5/min'"),
        ({"policy": "login", "rate": "5/min"}, "sets its own rate"),
        ({"rate": "5/fortnight"}, "not a rate"),
        ({"rate": ""}, "Give a rate"),
        ({"rate": ["5/min", "6/min"]}, "same period"),
        ({"rate": plain}, "tiers"),
        ({"rate": "5/min", "key": "user_or_ip"}, "not a key part"),
        ({"rate": "5/min", "key": plain}, "KEYS"),
        ({"rate": "5/min", "method": "POST"}, "Did you mean 'methods'"),
        ({"rate": "5/min", "methods": ["FETCH"]}, "HTTP method"),
        ({"rate": "5/min", "algorithm": "fixed_window", "burst": 9}, "takes no burst"),
        ({"rate": "5/min", "cost": -1}, "whole number"),
        ({"rate": "5/min", "cost": async_cost}, "cannot be async"),
    ],
)
def test_a_mistake_is_an_error_where_it_is_written(arguments, message):
    with pytest.raises((TypeError, ValueError), match=message):
        ratelimit(**arguments)


def test_a_function_without_a_request_is_pointed_to_the_limiter():
    with pytest.raises(TypeError, match=r"limiter\.hit"):
        once(lambda number: number)(7)
