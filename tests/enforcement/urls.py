import asyncio

from django.contrib.auth.models import User
from django.http import HttpResponse
from django.urls import path
from django.views.decorators.cache import cache_page
from rest_framework.exceptions import Throttled
from rest_framework.generics import ListAPIView
from rest_framework.response import Response
from rest_framework.views import exception_handler

from ratelimit_app import limiter
from ratelimit_app.decorators import ratelimit
from tests.project import urls, views

calls = []


def cached(request):
    return HttpResponse(headers={"Cache-Control": request.GET["control"]})


class Counted(views.Unthrottled):
    def get(self, request):
        calls.append(request.user.get_username())
        return super().get(request)


class OwnWords(views.Open):
    def throttled(self, request, wait):
        raise Throttled(detail=f"Come back in {wait}.")


class Crash(views.Open):
    def get(self, request):
        raise RuntimeError


class Members(ListAPIView):
    queryset = User.objects.all()


class Prompt(views.Open):
    @ratelimit(rate="100/min", cost=lambda request: len(request.data.get("prompt", "x")))
    def post(self, request):
        return super().post(request)


def hiding(view):
    def dispatch(request):
        return view(request)

    return dispatch


async def hang_up(request):
    raise asyncio.CancelledError


def settle_then_fail(request):
    limiter.settle(request, "p", 30)
    return HttpResponse(status=502)


def envelope(error, context):
    response = exception_handler(error, context)
    return Response({"error": type(error).__name__, "wait": error.wait}, response.status_code)


def denied_view(request, decision):
    return HttpResponse(f"Only {decision.limit}.", status=420)


def broken_view(request, decision):
    raise RuntimeError


urlpatterns = [
    *urls.urlpatterns,
    path("api/members/", Members.as_view()),
    path("api/prompt/", Prompt.as_view()),
    path("api/hidden/", hiding(views.Open.as_view())),
    path("api/page-cached/", cache_page(60)(views.Open.as_view())),
    path("hang-up/", hang_up),
    path("settle/", settle_then_fail),
    path("reset/<token>/", views.plain),
    path("things/<pk>/", views.plain),
    path("cached/", cached),
    path("api/counted/", Counted.as_view()),
    path("api/own-words/", OwnWords.as_view()),
    path("api/crash/", Crash.as_view()),
]


@ratelimit("q")
def limited_not_found(request, exception):
    return HttpResponse(status=404)
