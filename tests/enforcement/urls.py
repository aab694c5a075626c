from django.http import HttpResponse
from django.urls import path
from rest_framework.exceptions import Throttled
from rest_framework.response import Response
from rest_framework.views import exception_handler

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


def envelope(error, context):
    response = exception_handler(error, context)
    return Response({"error": type(error).__name__, "wait": error.wait}, response.status_code)


def denied_view(request, decision):
    return HttpResponse(f"Only {decision.limit}.", status=420)


def broken_view(request, decision):
    raise RuntimeError


urlpatterns = [
    *urls.urlpatterns,
    path("cached/", cached),
    path("api/counted/", Counted.as_view()),
    path("api/own-words/", OwnWords.as_view()),
    path("api/crash/", Crash.as_view()),
]
