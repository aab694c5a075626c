"""Whole servers, while what they depend on goes wrong."""

import os
import signal
import time
from collections import Counter
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.faults.calls import PATIENT
from tests.servers import Postgres, Site, eventually

POLICIES = """
version: 1
policies:
  - {name: local, paths: [/plain/], key: ["query:client"], limits: [{rate: 5/hour}]}
  - {name: allow, paths: [/async/], key: [ip], on_store_failure: allow, limits: [{rate: 1/hour}]}
  - {name: deny, paths: [/api/open/], on_store_failure: deny, limits: [{rate: 100000/hour}]}
  - {name: many, paths: [/items/*], key: [ip], limits: [{rate: 100/hour}]}
  - {name: slots, paths: [/slow/], key: [global], limits: [{concurrent: 1}]}
"""
AN_HOUR_AHEAD = """
import time
seconds, nanoseconds = time.time, time.time_ns
time.time, time.time_ns = lambda: seconds() + 3600, lambda: nanoseconds() + 3600 * 10**9
"""


def get(web, path):
    return requests.get(web.url + path, timeout=30)


def statuses(web, path, count):
    with ThreadPoolExecutor(8) as pool:
        return Counter(pool.map(lambda _: get(web, path).status_code, range(count)))


@pytest.mark.parametrize("kind", ["gunicorn", "uvicorn"])
def test_each_policy_fails_as_it_says_from_start_up_and_again_when_redis_freezes(redis, kind):
    def assert_outage(client):
        started = time.monotonic()
        assert statuses(web, f"/plain/?client={client}", 40) == {200: 5, 429: 35}
        assert time.monotonic() - started < 40 * 0.25 / 2
        assert statuses(web, "/async/", 8) == {200: 8}
        assert statuses(web, "/api/open/", 8) == {503: 8}

    def is_back():
        return get(web, "/api/open/").status_code == 200

    with Site(redis=redis) as site:
        site.import_policies(POLICIES)
        redis.kill()
        with getattr(site, kind)(workers=1) as web:
            assert_outage("first")
            redis.start()
            eventually(is_back, timeout=5)
            redis.freeze()
            assert_outage("second")
            eventually(lambda: web.log.count("is failing") == 2)
            redis.thaw()
            eventually(is_back, timeout=5)
            assert (web.log.count("is failing"), web.log.count("is back.")) == (2, 2)


def test_the_database_down_at_start_up_with_an_empty_redis_and_at_a_reload(redis):
    def limit():
        response = get(web, "/plain/")
        assert response.status_code in (200, 429)
        return response.headers.get("X-RateLimit-Limit")

    with Postgres() as postgres, Site(redis=redis, postgres=postgres) as site:
        site.import_policies(POLICIES)
        postgres.stop()
        redis.client.flushall()
        with site.gunicorn(workers=1) as web:
            assert statuses(web, "/plain/", 10) == {200: 10}
            postgres.start()
            eventually(lambda: limit() == "5")

            postgres.stop()
            redis.client.set("rl:{config}:announcement", "as-if-edited")
            time.sleep(2)
            assert statuses(web, "/plain/?client=new", 10) == {200: 5, 429: 5}
            postgres.start()
            site.import_policies(POLICIES.replace("5/hour", "6/hour"))
            eventually(lambda: limit() == "6")


def test_killed_workers_give_no_units_away_and_their_slots_lapse(redis):
    def status(number):
        try:
            response = get(web, "/items/1/")
        except requests.RequestException:
            return None
        if number in (20, 60):
            os.kill(response.json()["pid"], signal.SIGKILL)
        return response.status_code

    with Site(redis=redis, RATELIMIT_APP={"STORE_TIMEOUT": PATIENT}) as site, ThreadPoolExecutor(4) as pool:
        site.import_policies(POLICIES)
        with site.gunicorn("--preload") as web:
            seen = Counter(pool.map(status, range(150)))
            assert seen.keys() <= {200, 429, None}
            assert 100 - seen[None] <= seen[200] <= 100

            pool.submit(get, web, "/slow/?seconds=60")
            eventually(lambda: redis.client.keys("rl:{*}:slots:slots"))
            web.kill()
        script = """
            from ratelimit_app import limiter, testing
            with testing.clock() as clock:
                print(limiter.peek("slots").allowed)
                clock.advance(31)
                print(limiter.peek("slots").allowed)
        """
        assert site.python(script).split() == ["False", "True"]


def test_a_server_whose_clock_is_an_hour_ahead_shares_the_same_limit(redis):
    with Site(redis=redis, RATELIMIT_APP={"STORE_TIMEOUT": PATIENT}) as site:
        site.import_policies(POLICIES)
        with site.gunicorn(workers=1) as right:
            assert statuses(right, "/plain/", 3) == {200: 3}
            (site.folder / "sitecustomize.py").write_text(AN_HOUR_AHEAD)
            with site.gunicorn(workers=1) as wrong:
                assert get(wrong, "/plain/").json()["time"] > time.time() + 3500
                assert statuses(wrong, "/plain/", 3) == {200: 1, 429: 2}
                ours, theirs = (get(web, "/plain/").headers for web in (right, wrong))
    assert ours["X-RateLimit-Reset"] == theirs["X-RateLimit-Reset"]
    assert 3500 < int(theirs["Retry-After"]) <= int(ours["Retry-After"]) <= 3600
