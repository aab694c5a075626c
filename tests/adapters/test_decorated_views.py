"""The decorators on every kind of view."""

import asyncio

import pytest
from asgiref.sync import async_to_sync
from django.contrib.auth.decorators import login_not_required
from django.core.exceptions import BadRequest, PermissionDenied
from django.core.management import call_command
from django.http import Http404, HttpResponse, StreamingHttpResponse
from django.test import AsyncClient
from django.utils.decorators import method_decorator
from django.views import View
from django.views.decorators.http import require_POST
from rest_framework import viewsets
from rest_framework.decorators import action, api_view
from rest_framework.exceptions import Throttled
from rest_framework.permissions import IsAuthenticated
from rest_framework.response import Response
from rest_framework.routers import DefaultRouter
from rest_framework.views import APIView

from ratelimit_app import limiter
from ratelimit_app.decorators import ratelimit, ratelimit_exempt
from ratelimit_app.limiter import SKIP
from ratelimit_app.models import Policy
from tests import internals

pytestmark = pytest.mark.django_db


def hello(request):
    return HttpResponse("hello")


async def hello_async(request):
    return HttpResponse("hello")


def get(self, request):
    return HttpResponse("hello")


async def get_async(self, request):
    return HttpResponse("hello")


def subclass(base, **members):
    return type("Page", (base,), members)


def class_based(base, method, **extra):
    return {
        "class": lambda mark: mark(subclass(base, get=method, **extra)).as_view(),
        "method": lambda mark: subclass(base, get=mark(method), **extra).as_view(),
        "as_view": lambda mark: mark(subclass(base, get=method, **extra).as_view()),
        "method_decorator": lambda mark: subclass(
            base, get=method_decorator(mark)(method), **extra
        ).as_view(),
        "dispatch": lambda mark: method_decorator([login_not_required, mark], "dispatch")(
            subclass(base, get=method, **extra)
        ).as_view(),
    }


def prefixed(prefix, kinds):
    return {f"{prefix} {name}": make for name, make in kinds.items()}


DRF = {
    **prefixed("drf", class_based(APIView, get)),
    **prefixed("unthrottled drf", class_based(APIView, get, throttle_classes=[])),
    "above api_view": lambda mark: mark(api_view(["GET"])(hello)),
    "below api_view": lambda mark: api_view(["GET"])(mark(hello)),
    "viewset": lambda mark: mark(subclass(viewsets.ViewSet, list=get)).as_view({"get": "list"}),
    "viewset method": lambda mark: subclass(viewsets.ViewSet, list=mark(get)).as_view({"get": "list"}),
}
ASYNC = {"async function": lambda mark: mark(hello_async), **prefixed("async", class_based(View, get_async))}
KINDS = {"function": lambda mark: mark(hello), **class_based(View, get), **ASYNC, **DRF}


@pytest.mark.parametrize("kind", KINDS)
def test_every_kind_of_view_is_limited_and_answers_alike(kind, either_way, serve, client, clock):
    serve(page=KINDS[kind](ratelimit(rate="2/min")))
    first, second, refused = (client.get("/page/") for _ in range(3))
    assert [first.content, second.content] == [b"hello", b"hello"]
    assert [first["X-RateLimit-Remaining"], second["X-RateLimit-Remaining"]] == ["1", "0"]
    assert (refused.status_code, refused["Retry-After"], refused["Cache-Control"]) == (429, "60", "no-store")
    assert refused.json().keys() == {"detail", "retry_after", "violated-policies"}
    clock.advance(60)
    assert client.get("/page/").status_code == 200


@pytest.mark.parametrize("kind", ASYNC)
def test_async_views_know_the_session_user_under_asgi(kind, either_way, serve, django_user_model):
    serve(page=ASYNC[kind](ratelimit(rate="1/min")))
    ann, bob = AsyncClient(), AsyncClient()
    ann.force_login(django_user_model.objects.create_user("ann"))
    bob.force_login(django_user_model.objects.create_user("bob"))
    assert [async_to_sync(who.get)("/page/").status_code for who in (ann, ann, bob)] == [200, 429, 200]


@pytest.mark.parametrize("kind", DRF)
def test_a_drf_client_is_the_one_that_drf_authenticates(kind, either_way, serve, statuses, bearer):
    serve(page=DRF[kind](ratelimit(rate="1/min")))
    assert statuses("/page/", 2, **bearer("ann")) == [200, 429]
    assert statuses("/page/", 2, **bearer("bob")) == [200, 429]


@pytest.mark.parametrize("kind", ["drf class", "drf method"])
def test_a_drf_view_behind_a_plain_one_still_counts_drfs_client(kind, policies, serve, statuses, bearer):
    def front(request):
        return inner(request)

    policies("policies: [{name: all, paths: [/*], limits: [100/min]}]")
    inner = DRF[kind](ratelimit(rate="1/min"))
    serve(page=front)
    assert statuses("/page/", 2, **bearer("ann")) + statuses("/page/", 1, **bearer("bob")) == [200, 429, 200]


def own_handler(error, context):
    return Response({"throttled": isinstance(error, Throttled), "wait": error.wait}, status=429)


@pytest.mark.parametrize("kind", DRF)
def test_the_projects_exception_handler_words_a_drf_refusal(kind, serve, client, settings):
    settings.REST_FRAMEWORK = {"EXCEPTION_HANDLER": f"{__name__}.own_handler"}
    serve(page=DRF[kind](ratelimit(rate="1/min", key="ip")))
    client.get("/page/")
    assert client.get("/page/").json() == {"throttled": True, "wait": 60}


def test_failed_authentication_counts_against_a_decorated_class(either_way, serve, statuses):
    private = subclass(APIView, get=get, permission_classes=[IsAuthenticated])
    serve(page=ratelimit(rate="2/min")(private).as_view())
    assert statuses("/page/", 3, headers={"Authorization": "Token made-up"}) == [401, 401, 429]


def test_each_action_has_one_counter_for_all_its_formats(serve, statuses):
    class Reports(viewsets.ViewSet):
        @ratelimit(rate="1/min")
        @action(detail=False)
        def export(self, request, **kwargs):
            return Response()

        @action(detail=False)
        @ratelimit(rate="1/min")
        def preview(self, request, **kwargs):
            return Response()

    router = DefaultRouter()
    router.register("reports", Reports, "reports")
    serve(*router.urls)
    for name in "export", "preview":
        assert statuses(f"/reports/{name}/", 1) + statuses(f"/reports/{name}.json", 1) == [200, 429]


@pytest.mark.parametrize("kind", KINDS)
def test_an_exempt_view_meets_no_policy(kind, policies, serve, statuses):
    policies("policies: [{name: all, paths: [/*], limits: [1/min]}]")
    serve(free=KINDS[kind](ratelimit_exempt), limited=KINDS[kind](lambda view: view))
    assert statuses("/free/", 3) == [200] * 3
    assert statuses("/limited/", 2) == [200, 429]


def test_an_exempt_view_keeps_its_own_decorator(policies, serve, statuses):
    policies("policies: [{name: all, paths: [/*], limits: [1/min]}]")
    serve(page=ratelimit_exempt(ratelimit(rate="2/min")(hello)))
    assert statuses("/page/", 3) == [200, 200, 429]


@pytest.mark.parametrize("kind", KINDS)
def test_a_policy_is_charged_once_however_many_stages_see_it(kind, policies, serve, statuses):
    policies("policies: [{name: all, paths: [/*], limits: [3/min]}]")
    serve(page=KINDS[kind](ratelimit("all")))
    assert statuses("/page/", 4) == [200, 200, 200, 429]


@pytest.mark.parametrize("key", ["ip", "client"])
@pytest.mark.parametrize("cost", [4, lambda request: int(request.GET["n"])], ids=["number", "function"])
@pytest.mark.parametrize("kind", ["function", "async function", "drf class", "drf method"])
def test_the_decorators_cost_replaces_an_earlier_stages(kind, cost, key, policies, serve, client):
    policies(f"policies: [{{name: all, paths: [/*], key: [{key}], limits: [10/min]}}]")
    serve(page=KINDS[kind](ratelimit("all", cost=cost)))
    answers = [client.get("/page/?n=4") for _ in range(3)]
    assert [(answer.status_code, answer["X-RateLimit-Remaining"]) for answer in answers] == [
        (200, "6"),
        (200, "2"),
        (429, "2"),
    ]


@pytest.mark.parametrize("sent", ["", "?n=many", "?n=-5", "?n=0"])
def test_a_cost_that_cannot_be_had_is_the_policys_own(sent, serve, statuses):
    serve(page=ratelimit(rate="1/min", cost=lambda request: int(request.GET["n"]))(hello))
    assert statuses(f"/page/{sent}", 2) == [200, 429]


@pytest.mark.parametrize("cost", [0, lambda request: SKIP])
def test_only_the_project_can_make_a_request_free(cost, serve, statuses):
    serve(page=ratelimit(rate="1/min", cost=cost)(hello))
    assert statuses("/page/", 3) == [200] * 3


def test_a_stored_policy_keeps_its_narrowing_and_takes_the_decorators(policies, serve, statuses):
    policies("""
policies:
  - {name: p, methods: [GET, POST], hosts: [api.test], exclude_paths: [/skipped/], limits: [0/s]}
""")
    view = ratelimit("p", methods=["get", "PUT"])(hello)
    serve(page=view, skipped=view)
    host = {"headers": {"Host": "api.test:8000"}}
    assert statuses("/page/", 1, **host) + statuses("/page/", 1, "head", **host) == [429, 429]
    assert statuses("/page/", 1, "post", **host) + statuses("/page/", 1, "put", **host) == [200, 200]
    assert statuses("/page/", 1) + statuses("/skipped/", 1, **host) == [200, 200]


def test_an_unknown_policy_raises_in_tests(serve, client):
    serve(page=ratelimit("missing")(hello))
    with pytest.raises(limiter.UnknownPolicy, match="'missing'"):
        client.get("/page/")


def test_an_unknown_policy_is_logged_in_production_and_the_request_passes(serve, statuses, caplog):
    internals.swap_policies(None)
    serve(page=ratelimit("missing")(hello))
    assert statuses("/page/", 1) == [200]
    assert "no policy named 'missing'" in caplog.text


def test_an_async_view_loads_its_policy_and_asks_its_cost_off_the_event_loop(either_way, serve, tmp_path):
    internals.swap_policies(None)
    (tmp_path / "p.yaml").write_text("{version: 1, policies: [{name: p, paths: [/*], limits: [4/min]}]}")
    call_command("ratelimit_import", tmp_path / "p.yaml")
    serve(page=ratelimit("p", cost=lambda request: 1 + Policy.objects.count())(hello_async))
    assert [async_to_sync(AsyncClient().get)("/page/").status_code for _ in range(3)] == [200, 200, 429]


def test_a_refusal_gives_back_what_the_middleware_took(policies, serve, statuses):
    policies("policies: [{name: all, paths: [/*], key: [ip], limits: [10/min]}]")
    serve(page=ratelimit(rate="1/min")(hello))
    assert statuses("/page/", 4) == [200, 429, 429, 429]
    assert limiter.peek("all", "127.0.0.1").remaining == 9


def test_stacked_decorators_answer_with_the_longest_wait(serve, client):
    serve(page=ratelimit(rate="1/min")(ratelimit(rate="1/hour")(hello)))
    client.get("/page/")
    assert client.get("/page/")["Retry-After"] == "3600"


def test_a_decorator_between_two_of_ours_still_runs(serve, statuses):
    serve(page=ratelimit(rate="5/min")(require_POST(ratelimit(rate="1/hour")(hello))))
    assert statuses("/page/", 1) + statuses("/page/", 2, "post") == [405, 200, 429]


@pytest.mark.parametrize("is_async", [False, True])
@pytest.mark.parametrize(
    ("error", "status"), [(Http404, 404), (PermissionDenied, 403), (BadRequest, 400), (KeyError, 500)]
)
def test_a_raising_view_is_counted_by_the_status_that_django_sends(
    error, status, is_async, without_middleware, serve, client, statuses
):
    def failing(request):
        raise error

    async def failing_async(request):
        raise error

    view = failing_async if is_async else failing
    serve(
        counted=ratelimit(rate="1/min", count_statuses=[status])(view),
        free=ratelimit(rate="1/min", concurrent=1, free_statuses=[status])(view),
    )
    client.raise_request_exception = False
    assert statuses("/counted/", 2) == [status, 429]
    assert statuses("/free/", 2) == [status, status]


def test_a_slot_is_held_until_a_stream_closes(either_way, serve, client):
    serve(page=ratelimit(concurrent=1)(lambda request: StreamingHttpResponse(iter(["a", "b"]))))
    stream = client.get("/page/")
    assert client.get("/page/").status_code == 429
    assert stream.getvalue() == b"ab"
    assert client.get("/page/").status_code == 200


def test_a_cancelled_view_frees_its_slot(rf):
    @ratelimit(concurrent=1, key="ip")
    async def view(request):
        if request.GET:
            raise asyncio.CancelledError
        return HttpResponse()

    async def cancelled():
        with pytest.raises(asyncio.CancelledError):
            await view(rf.get("/?gone=1"))

    async_to_sync(cancelled)()
    internals.catch_up()
    assert async_to_sync(view)(rf.get("/")).status_code == 200


@pytest.mark.parametrize("kind", ["function", "async function", "drf class", "drf method"])
@pytest.mark.parametrize(("rule", "expected"), [("block", [403, 403]), ("allow", [200, 200])])
def test_allow_and_block_rules_apply(rule, expected, kind, either_way, serve, statuses, access_rule):
    access_rule(rule, "127.0.0.0/8")
    serve(page=KINDS[kind](ratelimit(rate="1/min")))
    assert statuses("/page/", 2) == expected


def test_the_kill_switch_turns_decorators_off(configure, serve, statuses):
    configure(ENABLED=False)
    serve(page=ratelimit(rate="0/s")(ratelimit("missing")(hello)))
    assert statuses("/page/", 1) == [200]


def test_a_method_without_a_request_uses_its_views(serve, statuses):
    class Page(View):
        def get(self, request):
            return self.answer("hello")

        @ratelimit(rate="1/min")
        def answer(self, text):
            return HttpResponse(text)

    serve(page=Page.as_view())
    assert statuses("/page/", 2) == [200, 429]
