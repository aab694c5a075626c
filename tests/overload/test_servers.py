"""Slots, queues and the load level on gunicorn and uvicorn. Each test is a client of its own."""

import os
import secrets
import signal
import socket
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from datetime import timedelta

import psutil
import pytest
import requests

from ratelimit_app.overload import status
from scripts.processes import eventually
from tests import internals
from tests.servers import Redis, Site

POLICIES = """
version: 1
policies:
  - name: slots
    paths: [/slow/, /stream/, /async/*, /plain/]
    key: ["query:who"]
    limits: [{concurrent: 1}]
  - name: queue
    views: [queue]
    key: ["query:who"]
    limits: [{rate: 4/s, algorithm: leaky_bucket, burst: 3}]
  - name: long-queue
    views: [long-queue]
    key: ["query:who"]
    limits: [{rate: 1/2s, algorithm: leaky_bucket, burst: 100}]
  - name: paced
    limits: [{rate: 1/4s, algorithm: leaky_bucket, burst: 100}]
  - name: adaptive
    views: [adaptive]
    adaptive: {floor: 0.5, tiers: [anonymous]}
    limits: [{rate: 100000/s}]
"""


@pytest.fixture(scope="module")
def redis():
    with Redis() as redis:
        yield redis


@pytest.fixture(scope="module")
def site(redis):
    keys = {"LOAD_SIGNALS": [], "STORE_TIMEOUT": 5}
    with Site(redis=redis, ROOT_URLCONF="tests.overload.served", RATELIMIT_APP=keys) as site:
        site.import_policies(POLICIES)
        yield site


@pytest.fixture(scope="module")
def gunicorn(site):
    with site.gunicorn("--preload", "--threads=4", "--graceful-timeout=1", workers=2) as server:
        yield server


@pytest.fixture(scope="module")
def uvicorn(site):
    with site.uvicorn("--timeout-graceful-shutdown=1") as server:
        yield server


class Visitor:
    def __init__(self, server, redis):
        self.server, self.redis, self.who = server, redis, secrets.token_hex(4)
        self.earlier = set(redis.client.keys("*:slots:slots"))

    def get(self, path, **query):
        answer = requests.get(f"{self.server.url}{path}", {"who": self.who, **query}, timeout=30)
        if answer.status_code == 500:
            pytest.fail(self.server.log[-3000:])
        return answer

    def together(self, path, count):
        with ThreadPoolExecutor(count) as pool:
            return list(pool.map(self.get, [path] * count))

    def open(self, path, seconds):
        """Start a request, and wait until it has its slot. Closing what this returns hangs up."""
        connection = socket.create_connection(("127.0.0.1", self.server.port))
        connection.sendall(
            f"GET {path}?who={self.who}&seconds={seconds} HTTP/1.1\r\nHost: x\r\n\r\n".encode()
        )
        eventually(lambda: set(self.redis.client.keys("*:slots:slots")) - self.earlier)
        return connection

    def is_let_in(self):
        return self.get("/plain/").status_code == 200


@pytest.fixture(params=["gunicorn", "uvicorn"])
def visitor(request, redis):
    return Visitor(request.getfixturevalue(request.param), redis)


def test_of_many_requests_at_once_one_gets_the_slot(visitor):
    with ThreadPoolExecutor(6) as pool:
        answers = pool.map(lambda _: visitor.get("/slow/", seconds=1.5).status_code, range(6))
        assert Counter(answers) == {200: 1, 429: 5}
    assert visitor.is_let_in()


@pytest.mark.parametrize(
    ("server", "path", "seconds"),
    [("gunicorn", "/stream/", 3), ("uvicorn", "/async/stream/", 60), ("uvicorn", "/async/slow/", 60)],
)
def test_hanging_up_frees_the_slot(request, redis, server, path, seconds):
    visitor = Visitor(request.getfixturevalue(server), redis)
    with visitor.open(path, seconds):
        assert not visitor.is_let_in()
        (key,) = set(redis.client.keys("*:slots:slots")) - visitor.earlier
        # A slot that had only lapsed would stay in the set, now that the key is not due to expire.
        redis.client.persist(key)
    eventually(lambda: not redis.client.exists(key))
    assert visitor.is_let_in()


def test_a_view_that_runs_on_after_a_hang_up_keeps_its_slot(visitor):
    started = time.monotonic()
    visitor.open("/slow/", 1.5).close()
    eventually(visitor.is_let_in)
    assert time.monotonic() - started >= 1.5


def test_a_long_request_keeps_its_slot_and_a_killed_workers_lapses(gunicorn, redis):
    visitor = Visitor(gunicorn, redis)
    with visitor.open("/slow/", 60):
        time.sleep(3.5)
        assert not visitor.is_let_in()
        for worker in psutil.Process(gunicorn.pid).children():
            os.kill(worker.pid, signal.SIGKILL)
        eventually(visitor.is_let_in)


def test_a_queue_lets_requests_out_evenly_and_refuses_when_full(visitor):
    eventually(lambda: {answer.status_code for answer in visitor.together("/adaptive/", 6)} == {200})
    started = time.time()
    answers = visitor.together("/queue/", 8)
    times = sorted(answer.json()["time"] - started for answer in answers if answer.ok)
    assert 4 <= len(times) < 8
    assert all(at >= turn / 4 - 0.01 for turn, at in enumerate(times))
    assert all("Retry-After" in answer.headers for answer in answers if not answer.ok)


def test_sleepers_of_all_clients_take_half_of_the_workers_at_most(site, redis):
    with site.gunicorn("--preload", workers=4) as server:
        visitors = [Visitor(server, redis) for _ in range(6)]
        eventually(
            lambda: len({answer.json()["pid"] for answer in visitors[0].together("/adaptive/", 8)}) > 2
        )
        assert all(visitor.get("/hit/").ok for visitor in visitors)
        with ThreadPoolExecutor(6) as pool:
            answers = pool.map(lambda visitor: visitor.get("/hit/").status_code, visitors)
            assert Counter(answers) == {200: 2, 429: 4}


def test_a_lone_worker_never_sleeps_even_in_a_views_own_code(site, redis):
    with site.gunicorn(workers=1) as server:
        for path in "/long-queue/", "/hit/", "/ahit/":
            visitor = Visitor(server, redis)
            assert [visitor.get(path).status_code for _ in range(2)] == [200, 429]


def test_waiters_under_asgi_hold_no_seat_and_may_wait_past_max_wait(uvicorn, redis):
    visitor = Visitor(uvicorn, redis)
    with ThreadPoolExecutor(1) as pool:
        waiting = pool.submit(visitor.together, "/long-queue/", 4)
        seats = set()
        while not waiting.done():
            seats.update(redis.client.keys(f"*sleepers:*:{os.getpid()}}}*"))
            time.sleep(0.1)
    assert ([answer.status_code for answer in waiting.result()], seats) == ([200] * 4, set())


def test_the_level_set_by_hand_reaches_every_process(gunicorn, uvicorn, redis, settings, configure):
    settings.CACHES = redis.caches
    configure(STORE="ratelimit")

    def limits():
        answers = [
            *Visitor(gunicorn, redis).together("/adaptive/", 8),
            Visitor(uvicorn, redis).get("/adaptive/"),
        ]
        return {answer.headers["X-RateLimit-Limit"] for answer in answers}

    engine = internals.engine()
    assert limits() == {"100000"}
    status.set_level(engine, 1, timedelta(minutes=1))
    eventually(lambda: limits() == {"50000"})
    eventually(lambda: sum(each.cause == "manual" for each in status.load(engine).processes) >= 3)
    status.release_level(engine)
    eventually(lambda: not any(each.level for each in status.load(engine).processes))
    eventually(lambda: limits() == {"100000"})
