import json
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests

from tests.algorithms.model import MODELS
from tests.enforcement.scene import TIERS
from tests.servers import Redis, Site

# So long that no window ends, and no bucket refills, during a race.
RATE = "100/366d"
COUNTING = [name for name in MODELS if name != "leaky_bucket"]
POLICIES = f"""
version: 1
{TIERS}
policies:
  - {{name: edited, paths: [/async/], key: [ip], limits: [{{rate: 5/day, algorithm: sliding_log}}]}}
  - {{name: api, paths: [/api/*], limits: [{{rate: {RATE}}}]}}
  - {{name: api-ceiling, paths: [/api/*], key: [global], limits: [{{rate: 1000/366d}}]}}
  - {{name: leased, limits: [{{rate: 20000/366d, algorithm: fixed_window, lease: true}}]}}
  - {{name: leaky_bucket, limits: [{{rate: 100/s, algorithm: leaky_bucket, burst: 99}}]}}
""" + "".join(
    f"  - {{name: {name}, paths: [/items/{number}/], limits: [{{rate: {RATE}, algorithm: {name}}}]}}\n"
    for number, name in enumerate(COUNTING)
)

FORKED_RACE = """
import contextlib, json, multiprocessing
from django.db import connections
from ratelimit_app import limiter, testing
from ratelimit_app.engine import runtime

def race(policy, count, frozen, start, results):
    with testing.clock(at=1_800_000_000) if frozen else contextlib.nullcontext():
        limiter.peek(policy, "k")
        start.wait()
        results.put(sum(limiter.hit(policy, "k").allowed for _ in range(count)))
        runtime.stop()

def passed(policy, count, frozen=False):
    limiter.peek(policy, "k")  # the children inherit a running engine
    connections.close_all()
    forking = multiprocessing.get_context("fork")
    start, results = forking.Barrier(8), forking.Queue()
    children = [forking.Process(target=race, args=(policy, count, frozen, start, results)) for _ in range(8)]
    for child in children:
        child.start()
    total = sum(results.get(timeout=60) for _ in children)
    for child in children:
        child.join()
    return total
"""


@pytest.fixture(scope="module")
def redis():
    with Redis() as server:
        yield server


@pytest.fixture(scope="module")
def site(redis):
    # A generous timeout: on a starved machine, falling back to local counting would be right, but not exact.
    with Site(redis=redis, RATELIMIT_APP={"STORE_TIMEOUT": 10}) as site:
        site.import_policies(POLICIES)
        yield site


@pytest.fixture(scope="module", params=["gunicorn", "uvicorn"])
def web(request, site):
    server = site.uvicorn(workers=3) if request.param == "uvicorn" else site.gunicorn("--preload", workers=4)
    with server:
        yield server


@pytest.fixture(autouse=True)
def empty_redis(redis):
    redis.client.flushall()


def passes(url, count):
    with ThreadPoolExecutor(8) as clients:
        answers = list(clients.map(lambda _: requests.get(url, timeout=30).status_code, range(count)))
    assert set(answers) <= {200, 429}
    return answers.count(200)


def test_eight_processes_get_exactly_the_limit_of_each_algorithm(site):
    races = f"print(json.dumps([passed(name, 100, name == 'leaky_bucket') for name in {list(MODELS)}]))"
    assert json.loads(site.python(FORKED_RACE + races)) == [100] * len(MODELS)


def test_leases_never_admit_more_than_the_limit_and_lose_nothing(site):
    race = "print(json.dumps([passed('leased', 4000), limiter.peek('leased', 'k').remaining]))"
    admitted, left = json.loads(site.python(FORKED_RACE + race))
    assert admitted + left == 20_000
    assert admitted >= 20_000 * (15 / 16) ** 8


def test_web_workers_share_each_limit_exactly(web):
    assert [passes(f"{web.url}/items/{number}/", 160) for number in range(len(COUNTING))] == [100] * len(
        COUNTING
    )


def test_two_stages_stay_exact_in_a_race(web, site):
    assert passes(f"{web.url}/api/open/", 200) == 100
    left = site.python("from ratelimit_app import limiter; print(limiter.peek('api-ceiling').remaining)")
    assert int(left) == 900


def test_an_edit_and_a_reset_reach_every_worker_within_two_seconds(web, site):
    def within_two_seconds(code):
        done = float(site.python(f"import time\n{code}\nprint(time.time())"))
        time.sleep(max(0, done + 2 - time.time()))

    edit = "from ratelimit_app.models import Limit\n"
    edit += "Limit.objects.filter(policy__name='edited').update(rate={!r})"
    url = f"{web.url}/async/"
    try:
        assert passes(url, 40) == 5
        within_two_seconds(edit.format("45/day"))
        limits = {requests.get(url, timeout=30).headers["X-RateLimit-Limit"] for _ in range(20)}
        assert (limits, passes(url, 40)) == ({"45"}, 20)
        within_two_seconds("from ratelimit_app import limiter; limiter.reset('edited', '127.0.0.1')")
        assert passes(url, 45) == 45
    finally:
        site.python(edit.format("5/day"))
