"""What a process does behind its host's back."""

import time

from tests.deployment.sites import Deployment, get
from tests.servers import eventually

SETTLING, QUIET = 3, 3
EVERY_KIND = """
version: 1
tiers: [{name: pro}]
policies:
  - {name: banning, paths: [/plain/], ban: {after: 2, within: 1m, duration: 1m}, limits: [20/hour]}
  - {name: leased, paths: [/plain/], key: [global], limits: [{rate: 100000/hour, lease: true}]}
  - {name: slots, paths: [/plain/], breaker: {}, limits: [{concurrent: 10}]}
  - {name: adaptive, paths: [/plain/], adaptive: {tiers: [anonymous]}, limits: [100000/hour]}
"""
WATCH_THREADS = """
    most = []

    def watch():
        while True:
            names = [each.name for each in threading.enumerate() if each.name.startswith("ratelimit_app")]
            most[:] = max(most, names, key=len)
            time.sleep(0.01)

    threading.Thread(target=watch, daemon=True).start()
"""
TRAFFIC = """
    with limiter.slot("slots", key="job"):
        for number in range(30):
            call("/plain/", REMOTE_ADDR=f"203.0.113.{number}")
            time.sleep(0.04)
"""


def test_idle_workers_ask_nothing_of_postgres_or_redis(postgres_site, postgres, redis):
    def commands():
        stats = redis.client.info("commandstats")
        return {name: each["calls"] for name, each in stats.items() if name != "cmdstat_info"}

    postgres_site.import_policies(EVERY_KIND)
    with postgres_site.gunicorn("--threads=2", workers=1) as wsgi, postgres_site.uvicorn() as asgi:
        assert {get(web).status_code for web in [wsgi, asgi] * 15} == {200, 429}
        time.sleep(SETTLING)

        def stays_quiet():
            logged, before = len(postgres.log), commands()
            time.sleep(QUIET)
            assert (postgres.log[logged:].splitlines(), commands()) == ([], before)
            return True

        eventually(stays_quiet, timeout=QUIET + 1)  # a loaded machine gets a second try


def test_a_process_runs_one_thread_of_ours_at_most_even_in_an_outage(redis):
    with Deployment(redis=redis, store_timeout=None) as site, site.shell() as run:
        run(WATCH_THREADS)
        run("load(text)", text=EVERY_KIND)
        run(TRAFFIC)
        redis.kill()
        run(TRAFFIC)
        redis.start()
        run(TRAFFIC)
        assert run("most[1:]") == []
