"""The URLs of the servers that wrk loads."""

from django.http import HttpResponse
from django.urls import path
from django_ratelimit.decorators import ratelimit

RATE = "100000000/h"


def view(request):
    return HttpResponse(b"ok")


async def async_view(request):
    return HttpResponse(b"ok")


urlpatterns = [
    path("gunicorn/", view),
    path("uvicorn/", async_view),
    path("django-ratelimit/", ratelimit(key="ip", rate=RATE)(view)),
]
