"""A process that is short of processor time, or flooded."""

import contextlib
import threading
import time
from collections import Counter

from tests.deployment.sites import Deployment, complaints, get, together
from tests.project.settings import MIDDLEWARE

MEGABYTE = 2**20
POLICIES = """
version: 1
policies:
  - {name: busy, paths: [/busy/], key: [global], limits: [{rate: 200/day, algorithm: sliding_log}]}
  - {name: by-address, paths: [/plain/], key: [ip], limits: [5/min, 20/10m, 50/hour, 100/day]}
"""
RESIDENT = "import psutil; psutil.Process().memory_info().rss"


@contextlib.contextmanager
def starved(process):
    """Ration its processor time, as a container's quota does. No pause comes near STORE_TIMEOUT."""

    def ration():
        while not done.wait(0.02):
            process.freeze()
            time.sleep(0.05)
            process.thaw()

    done, thread = threading.Event(), threading.Thread(target=ration)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_hundreds_of_busy_threads_on_a_starved_machine_admit_exactly_the_limit(redis):
    middleware = ["tests.deployment.project.starting_gate", *MIDDLEWARE]
    with Deployment(redis=redis, store_timeout=None, MIDDLEWARE=middleware) as site:
        site.import_policies(POLICIES)
        with site.gunicorn("--threads=250", workers=2) as web:
            together(lambda path: get(web, path), ["/plain/?at=0"] * 20, threads=4)
            paths = [f"/busy/?seconds=0.01&at={time.time() + 2}"] * 500
            with starved(web):
                statuses = together(lambda path: get(web, path, timeout=60).status_code, paths, threads=500)
            assert (Counter(statuses), complaints(web)) == ({200: 200, 429: 300}, [])


def test_invented_methods_take_no_memory(site):
    with site.shell() as run:
        run("load(text); call('/plain/'); None", text=POLICIES)
        before = run(RESIDENT)
        run("for number in range(2000): call('/plain/', method=f'X{number}'.ljust(30_000, 'X'))")
        assert (run(RESIDENT) - before) / MEGABYTE < 16


def test_an_outage_under_a_flood_of_new_clients_takes_bounded_memory(site, redis):
    flood = "all(limiter.hit('by-address', key=str(ip_address(2**24 + n))).allowed for n in numbers)"
    with site.shell() as run:
        run("from ipaddress import ip_address; load(text); call('/plain/'); None", text=POLICIES)
        redis.kill()
        before = run(RESIDENT)
        for start in range(0, 60_000, 5000):
            assert run(flood, numbers=range(start, start + 5000))
            assert (run(RESIDENT) - before) / MEGABYTE < 64
        assert (
            run("[limiter.hit('by-address', key='203.0.113.7').allowed for _ in range(6)]").count(True) == 5
        )
