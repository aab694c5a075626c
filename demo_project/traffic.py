"""Made-up clients that give the dashboard something to show, apart from the newcomer's own limits."""

import contextlib
import heapq
import http.client
import json
import random
import threading
import time
from dataclasses import dataclass

from django.contrib.auth.models import Group, User
from rest_framework.authtoken.models import Token

SEARCH = "GET", "/api/search/?q=green", None
GENERATE = "POST", "/api/generate/", {"prompt": "oolong", "max_tokens": 30}
LOGIN = "POST", "/api/login/", {"username": "someone", "password": "forgotten"}


@dataclass(frozen=True)
class Visitor:
    pause: float  # the mean of the seconds between requests
    calls: tuple
    token: str = ""
    address: str = "127.0.0.1"
    obeys: bool = True  # waits for Retry-After


def visitors():
    mixed = (SEARCH,) * 5 + (GENERATE,)
    return [
        Visitor(0.5, mixed, account("teashop-web", pro=True)),
        Visitor(1, mixed, account("teashop-mobile", pro=True)),
        Visitor(0.9, (SEARCH,), account("price-sync")),
        Visitor(3, mixed, account("tasting-blog")),
        Visitor(8, mixed, account("hobby-project")),
        Visitor(0.3, (SEARCH,), account("scraper"), obeys=False),
        *(Visitor(6 + 4 * number, (*mixed, LOGIN), address=f"127.0.0.{10 + number}") for number in range(8)),
    ]


def account(username, pro=False):
    user, _ = User.objects.get_or_create(username=username, defaults={"password": "!"})
    if pro:
        user.groups.add(Group.objects.get(name="Customers"))
    return Token.objects.get_or_create(user=user)[0].key


@contextlib.contextmanager
def running(port, seconds):
    stopped = threading.Event()
    thread = threading.Thread(target=visit, args=(visitors(), port, time.monotonic() + seconds, stopped))
    thread.start()
    try:
        yield
    finally:
        stopped.set()
        thread.join()


def visit(crowd, port, end, stopped):
    turns = sorted((time.monotonic() + random.random() * each.pause, n) for n, each in enumerate(crowd))
    while turns[0][0] < end and not stopped.wait(turns[0][0] - time.monotonic()):
        number = turns[0][1]
        visitor = crowd[number]
        pause = random.expovariate(1 / visitor.pause)
        # macOS has no loopback address but the first, so its demo goes without anonymous visitors.
        with contextlib.suppress(OSError, http.client.HTTPException):
            retry_after = send(visitor, port)
            pause += retry_after if visitor.obeys else 0
        heapq.heapreplace(turns, (time.monotonic() + pause, number))


def send(visitor, port):
    method, path, body = random.choice(visitor.calls)
    headers = {"Content-Type": "application/json"}
    if visitor.token:
        headers["Authorization"] = f"Token {visitor.token}"
    connection = http.client.HTTPConnection("127.0.0.1", port, timeout=5, source_address=(visitor.address, 0))
    with contextlib.closing(connection):
        connection.request(method, path, body and json.dumps(body), headers)
        response = connection.getresponse()
        response.read()
        return int(response.getheader("Retry-After", 0))
