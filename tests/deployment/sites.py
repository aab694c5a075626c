"""Deployments that are seen only from outside: by HTTP, by commands, and by the names that the docs show."""

import contextlib
import re
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from types import SimpleNamespace

import requests

from tests.servers import Site, eventually

PATIENT = 5  # a STORE_TIMEOUT that a starved Redis still meets
PRELUDE = """
    import threading, time
    from django.contrib.auth.models import Group, User
    from django.db import connections, transaction
    from ratelimit_app import clients, limiter
    from ratelimit_app.models import Policy
    from tests.deployment.project import call, load, manage, totals
"""
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"named": {"format": "%(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "named"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
    "loggers": {"django.request": {"level": "ERROR"}},
}
PLANS = """
version: 1
tiers:
  - {name: pro, groups: [Subscribers]}
policies:
  - name: api
    paths: [/plain/]
    limits: [{rate: 1000/hour}, {rate: 5000/hour, tier: pro}]
"""
FREE, PRO, BLOCKED = (200, 1000), (200, 5000), (403, None)


class Deployment(Site):
    """A site behind a trusted proxy, whose shells know the names in PRELUDE."""

    def __init__(self, *, store_timeout=PATIENT, **options):
        """With None, STORE_TIMEOUT keeps its default."""
        timeout = {"STORE_TIMEOUT": store_timeout} if store_timeout else {}
        ours = {"TRUSTED_PROXIES": ["127.0.0.1"], **timeout}
        super().__init__(
            ROOT_URLCONF="tests.deployment.project", LOGGING=LOGGING, RATELIMIT_APP=ours, **options
        )

    @property
    def database(self):
        return self.settings["DATABASES"]["default"]

    def shell(self):
        return super().shell(PRELUDE)


def get(web, path="/plain/", *, key=None, address=None, timeout=10):
    headers = {"X-API-Key": key, "X-Forwarded-For": address}
    return requests.get(web.url + path, headers=headers, timeout=timeout)


def on_thawing(web, headers_of_each):
    """Queue requests at a frozen server, so that they are the first that it meets, and all at once."""
    with contextlib.ExitStack() as stack:
        connections = [HTTPConnection("127.0.0.1", web.port, timeout=10) for _ in headers_of_each]
        for connection, headers in zip(connections, headers_of_each, strict=True):
            stack.callback(connection.close)
            connection.request("GET", "/plain/", headers=headers)
        web.thaw()
        responses = [connection.getresponse() for connection in connections]
        return [SimpleNamespace(status_code=each.status, headers=each.headers) for each in responses]


def answer(response):
    """The status, and the limit that the client is told of."""
    limit = response.headers.get("X-RateLimit-Limit")
    return response.status_code, limit and int(limit)


def soon(read, expected, timeout=10):
    def check():
        assert (found := read()) == expected, f"Still {found}, and not {expected}, after {timeout} s"
        return True

    eventually(check, timeout, interval=0.1)


def together(function, items, threads=8):
    with ThreadPoolExecutor(threads) as pool:
        return list(pool.map(function, items))


def complaints(process):
    return re.findall(r"^(?:WARNING|ERROR) ratelimit_app.*", process.log, re.MULTILINE)
