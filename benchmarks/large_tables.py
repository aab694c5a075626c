"""What large tables cost: a million clients, and ten thousand policies, on PostgreSQL and gunicorn."""

import time

import psutil
import requests

from benchmarks.harness.tables import print_table
from tests.deployment.sites import PLANS, Deployment
from tests.policies.large_files import many_policies
from tests.servers import Postgres, Redis, eventually

CLIENTS, POLICIES = 1_000_000, 10_000
FILL = f"""
INSERT INTO ratelimit_app_apikey (name, prefix, digest, owner, organization, tier, revoked, created)
SELECT 'key', left(md5(n::text), 12), md5(n::text), 'user:' || n, '', '', false, now()
FROM generate_series(1, {CLIENTS}) n ON CONFLICT DO NOTHING;
INSERT INTO ratelimit_app_tierassignment (subject, tier, created)
SELECT 'user:' || n, 'pro', now() FROM generate_series(1, {CLIENTS}) n;
ANALYZE
"""
ROLLED_BACK = """
    with transaction.atomic():
        clients.set_tier("pro", organization="acme")
        transaction.set_rollback(True)
"""


def run(_):
    with Postgres() as postgres:
        many_clients(postgres)
        for database in postgres, None:
            many_edits(database)


def seconds(action):
    start = time.perf_counter()
    action()
    return time.perf_counter() - start


def many_clients(postgres):
    def ask(key):
        return requests.get(f"{web.url}/plain/", headers={"X-API-Key": key}, timeout=60)

    def slowest_request():
        end = time.monotonic() + 2.5
        return max(seconds(lambda: ask(key)) for _ in iter(lambda: time.monotonic() < end, False))

    with Redis() as redis, Deployment(redis=redis, postgres=postgres) as site, site.shell() as shell:
        key = shell("load(text); clients.create_api_key('paying', tier='pro')[1]", text=PLANS)
        shell("group = Group.objects.create(name='Subscribers')")
        with postgres.connect(site.database["NAME"]) as connection:
            connection.execute(FILL)
        redis.client.flushall()
        with site.gunicorn(workers=1) as web:
            (worker,) = psutil.Process(web.pid).children()
            before = worker.memory_info().rss
            rows = [["A worker's first request, with an empty Redis", seconds(lambda: ask(key))]]
            assert ask(key).headers["X-RateLimit-Limit"] == "5000"
            grown = (worker.memory_info().rss - before) / 2**20
            rows.append(["The first made-up key", seconds(lambda: ask(f"rl_{'a' * 12}_{'b' * 32}"))])
            for name, edit in ("a rolled-back `set_tier`", ROLLED_BACK), ("`group.save()`", "group.save()"):
                shell(edit)
                rows.append([f"The slowest request after {name}", slowest_request()])
    title = f"{CLIENTS:,} keys and assignments (the first request adds {grown:.0f} MiB)"
    print_table(title, ["", "ms"], [[name, f"{taken * 1000:.0f}"] for name, taken in rows])


def many_edits(postgres):
    def load(text, *options):
        return seconds(lambda: site.import_policies(text, *options))

    def limit():
        return requests.get(f"{web.url}/plain/", timeout=60).headers.get("X-RateLimit-Limit")

    def until_live(amount):
        shell(f"Limit.objects.filter(policy__name='plain').update(rate='{amount}/s')")
        return seconds(lambda: eventually(lambda: limit() == str(amount)))

    with Redis() as redis, Deployment(redis=redis, postgres=postgres) as site, site.shell() as shell:
        rows = [["Import", load(many_policies(POLICIES))]]
        rows.append(["Import, with a rate changed in each", load(many_policies(POLICIES, rate="70/min"))])
        load("policies: [{name: plain, paths: [/plain/], limits: [1000/s]}]")
        shell("from ratelimit_app.models import Limit")
        with site.gunicorn(workers=1) as web:
            rows.append(["A worker's first request", seconds(limit)])
            rows.append(
                ["One edit, until it is live: the slowest of ten", max(map(until_live, range(990, 1000)))]
            )
        rows.append(["Prune all but one", load(many_policies(1), "--prune")])
    title = f"{POLICIES:,} policies of three limits, on {'PostgreSQL' if postgres else 'SQLite'}"
    print_table(title, ["", "Seconds"], [[name, f"{taken:.2f}"] for name, taken in rows])
