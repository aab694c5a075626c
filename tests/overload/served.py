"""The URLs of real servers in these tests. Never imported by the tests themselves."""

from django.http import HttpResponse
from django.urls import path

from ratelimit_app import limiter
from ratelimit_app.policies import counters
from tests.project import urls, views

# So that a test can outlast a slot.
counters.SLOT_LIFETIME = 3000


def hit(request):
    return HttpResponse(status=limiter.hit("paced", key=request.GET["who"]).status)


async def ahit(request):
    return HttpResponse(status=(await limiter.ahit("paced", key=request.GET["who"])).status)


urlpatterns = [
    *urls.urlpatterns,
    path("hit/", hit),
    path("ahit/", ahit),
    *(path(f"{name}/", views.plain, name=name) for name in ("queue", "long-queue", "adaptive")),
]
