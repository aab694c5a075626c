"""What a deployment adds to the test project. Only its own processes import this."""

import functools
import io
import json
import tempfile
import time
from wsgiref.util import setup_testing_defaults

from celery import shared_task
from django.contrib.auth.models import User
from django.core.management import call_command
from django.core.wsgi import get_wsgi_application
from django.http import JsonResponse
from django.urls import path
from django.utils.decorators import async_only_middleware
from django.utils.functional import SimpleLazyObject
from django_redis.pool import SentinelConnectionFactory

from ratelimit_app import clients, limiter
from tests.project import urls

handler = functools.cache(get_wsgi_application)


def call(path, method="GET", **meta):
    """Django's answer to a request, without a server or the test client."""
    environ = {"PATH_INFO": path, "REQUEST_METHOD": method, "REMOTE_ADDR": "127.0.0.1", **meta}
    setup_testing_defaults(environ)
    response = handler()(environ, lambda status, headers: None)
    response.close()
    return response


def manage(*arguments):
    call_command(*arguments, stdout=(output := io.StringIO()))
    return output.getvalue()


def load(policies):
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        print(policies, file=file, flush=True)
        return manage("ratelimit_import", file.name)


def totals(*arguments):
    """The requests and the refusals that the dashboard shows."""
    figures = json.loads(manage("ratelimit_report", "--json", *arguments))
    return figures["requests"], figures["denied"]


def starting_gate(get_response):
    """Holds each request until the time that it names, so that all threads reach the limiter together."""

    def middleware(request):
        time.sleep(max(0, float(request.GET["at"]) - time.time()))
        return get_response(request)

    return middleware


def busy(request):
    until = time.thread_time() + float(request.GET["seconds"])
    while time.thread_time() < until:
        sum(range(1000))
    return JsonResponse({})


def block_then_hit(request):
    clients.block(network=request.GET["network"])
    time.sleep(0.7)  # long enough for any background work to want the connection
    return JsonResponse({"limit": limiter.hit("api", key="someone").limit})


def hit_as_user(request, name):
    return JsonResponse({"limit": limiter.hit("api", key=User.objects.get(username=name)).limit})


@shared_task(name="peek")
def peek():
    limiter.peek("quota", key="tasks")


class WarySentinels(SentinelConnectionFactory):
    """django-redis has no option of its own for `min_other_sentinels`."""

    def get_connection_pool(self, params):
        pool = super().get_connection_pool(params)
        pool.sentinel_manager.min_other_sentinels = self.options["MIN_OTHER_SENTINELS"]
        return pool


class LazyUser(SimpleLazyObject):
    pass


@async_only_middleware
def sign_in_by_header(get_response):
    async def middleware(request):
        request.user = LazyUser(lambda: User.objects.get(username=request.headers["X-User"]))
        return await get_response(request)

    return middleware


urlpatterns = [
    *urls.urlpatterns,
    path("busy/", busy),
    path("block-then-hit/", block_then_hit),
    path("hit-as/<name>/", hit_as_user),
]
