"""The decorators on django-ninja's operations."""

import pytest
from django.urls import path
from ninja import NinjaAPI, Schema
from ninja.decorators import decorate_view
from ninja.errors import HttpError
from ninja.security import HttpBearer

from ratelimit_app import limiter
from ratelimit_app.decorators import ratelimit, ratelimit_exempt

pytestmark = pytest.mark.django_db


class Note(Schema):
    text: str


class Bearer(HttpBearer):
    def authenticate(self, request, token):
        return token if token in ("ann", "bob") else None


@pytest.fixture
def api(request):
    return NinjaAPI(urls_namespace=str(id(request.node)))


def signed(name):
    return {"headers": {"Authorization": f"Bearer {name}"}}


@pytest.mark.parametrize("is_async", [False, True])
def test_an_operation_keeps_its_parameters_and_gets_headers(is_async, api, either_way, serve, client):
    def echo(request, number: int, note: "Note"):
        return [number, note.text]

    async def echo_async(request, number: int, note: "Note"):
        return [number, note.text]

    api.post("/echo/{number}")(ratelimit(rate="1/min")(echo_async if is_async else echo))
    serve(path("", api.urls))
    passed, refused = (client.post("/echo/7", {"text": "hi"}, "application/json") for _ in range(2))
    assert (passed.json(), passed["X-RateLimit-Remaining"]) == ([7, "hi"], "0")
    assert (refused.status_code, refused["Retry-After"]) == (429, "60")


@pytest.mark.parametrize("paths", ["[]", "[/*]"])
def test_the_client_is_the_one_that_ninja_authenticates(paths, api, either_way, policies, serve, statuses):
    policies(f"policies: [{{name: api, paths: {paths}, limits: [2/min]}}]")
    api.get("/me", auth=Bearer())(ratelimit("api")(lambda request: request.auth))
    serve(path("", api.urls))
    assert statuses("/me", 3, **signed("ann")) == [200, 200, 429]
    assert statuses("/me", 3, **signed("bob")) == [200, 200, 429]


def test_a_user_is_charged_in_their_tier_and_the_address_is_not(
    api, policies, serve, statuses, django_user_model, rf
):
    policies("""
tiers: [{name: free, default: true}]
policies: [{name: api, paths: [/*], limits: [{rate: 1/min, tier: anonymous}, {rate: 3/min}]}]
""")
    ann = django_user_model.objects.create_user("ann")
    api.get("/me", auth=lambda request: ann)(ratelimit("api")(lambda request: "ann"))
    serve(path("", api.urls))
    assert statuses("/me", 4) == [200, 200, 200, 429]
    assert (limiter.peek("api", ann).remaining, limiter.peek("api", rf.get("/")).remaining) == (0, 1)


def test_an_operation_is_counted_by_the_status_that_ninja_sends(api, either_way, serve, statuses):
    @api.get("/guess")
    @ratelimit(rate="1/min", count_statuses=[401])
    def guess(request, right: bool):
        if not right:
            raise HttpError(401, "Wrong")

    serve(path("", api.urls))
    assert statuses("/guess?right=1", 2) + statuses("/guess?right=0", 2) == [200, 200, 401, 429]


def test_decorate_view_limits_each_operation_before_authentication(api, either_way, serve, statuses):
    @api.get("/note", auth=Bearer())
    @decorate_view(ratelimit(rate="1/min"))
    def read(request):
        return ""

    @api.post("/note", auth=Bearer())
    @decorate_view(ratelimit(rate="1/min"))
    def write(request):
        return ""

    serve(path("", api.urls))
    assert statuses("/note", 2) + statuses("/note", 2, "post") == [401, 429] * 2


def test_an_operation_can_be_exempt(api, policies, serve, statuses):
    policies("policies: [{name: all, paths: [/*], limits: [0/s]}]")
    api.get("/note")(ratelimit_exempt(lambda request: "read"))
    api.post("/note")(lambda request: "written")
    serve(path("", api.urls))
    assert statuses("/note", 1) + statuses("/note", 1, "post") == [200, 429]


@pytest.mark.parametrize("decorator", [ratelimit(rate="1/min"), ratelimit_exempt])
def test_a_decorator_that_would_never_run_is_an_error(decorator, api):
    with pytest.raises(TypeError, match="below"):
        decorator(api.get("/late")(lambda request: ""))


def test_a_generator_is_pointed_to_decorate_view():
    with pytest.raises(TypeError, match="decorate_view"):
        ratelimit(rate="1/min")(lambda request: (yield))
