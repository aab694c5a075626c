"""What recording adds to a request; and on PostgreSQL, the time that roll-ups and the admin take."""

import contextlib
import random
import statistics
import time
from unittest import mock

from django.contrib.auth.models import User
from django.db import connection
from django.test import Client

from benchmarks.harness import ours
from benchmarks.harness.tables import print_table
from benchmarks.harness.timing import CLIENTS, measure
from ratelimit_app import testing
from ratelimit_app.analytics.aggregation import aggregate
from ratelimit_app.analytics.batch import MEASURES
from ratelimit_app.core.counting import CounterRequest, CounterResult, Event, PolicyCheck
from ratelimit_app.core.decision import Decision
from ratelimit_app.engine import runtime
from ratelimit_app.models import ThrottleLog
from ratelimit_app.policies.compiled import CompiledPolicy
from ratelimit_app.policies.files import parse_document
from tests.servers import Postgres, Site

EVENTS = 100_000
LOG_ROWS = 10_000_000
POLICIES = "policies: [{name: api, limits: [{rate: 100/min}]}, {name: daily, limits: [{rate: 9000/day}]}]"
# 90 days, 15 of them by the hour and 3 hours by the minute, in 4 tiers; under 10 policies and under all.
GROUPS = """
    (VALUES (86400000, 90), (3600000, 360), (60000, 180)) grains (grain, periods),
    generate_series(0, periods) age, generate_series(0, 10) p, generate_series(1, 4) t
"""
GROUP = """
    grain, (floor(extract(epoch FROM now()) * 1000 / grain) - age) * grain,
    CASE p WHEN 0 THEN '' ELSE 'policy-' || p END, 'tier-' || t
"""
FILL = [
    f"""INSERT INTO ratelimit_app_trafficrollup (grain, start, policy, tier, {", ".join(MEASURES)})
        SELECT {GROUP}, 90000 + 9000 * random(){", 900 * random()" * (len(MEASURES) - 1)}
        FROM {GROUPS} ORDER BY 2""",
    # 50 endpoints, each under two policies.
    f"""INSERT INTO ratelimit_app_endpointrollup (grain, start, policy, tier, endpoint, requests, refused)
        SELECT {GROUP}, 'api/' || e, 9000 * random(), 90 * random() FROM {GROUPS}, generate_series(1, 50) e
        WHERE p <= 1 OR p = 2 + e % 9 ORDER BY 2""",
    # 60 clients that stand out in each group, of which half are regulars, and a tenth near their limit.
    f"""INSERT INTO ratelimit_app_clientrollup (grain, start, policy, tier, client, requests, refused, peak)
        SELECT {GROUP}, 'user:' || 10 * CASE WHEN c <= 30 THEN c ELSE floor(5000 * random()) END + t,
            9000 * random(), 90 * random(), 88 * random()
        FROM {GROUPS}, generate_series(1, 60) c ORDER BY 2""",
    f"""INSERT INTO ratelimit_app_usagerollup (grain, start, policy, tier, histogram, sample)
        SELECT {GROUP}, to_jsonb(array_fill(10, ARRAY[101])), '{{}}'
        FROM {GROUPS} WHERE p > 0 AND grain > 60000""",
    # One abuser has a tenth of the rows.
    f"""INSERT INTO ratelimit_app_throttlelog
            (at, policy, client, tier, endpoint, method, path, outcome, shadow, retry_after, count)
        SELECT now() - ({LOG_ROWS} - n) * interval '0.25 s', 'policy-' || 1 + n % 10,
            'user:' || CASE WHEN n % 10 = 3 THEN 1 ELSE n % 99991 END, 'tier-' || 1 + n % 4,
            'api/<pk>/', 'GET', '/api/' || n % 5000 || '/',
            CASE WHEN n % 100000 = 0 THEN 'banned' ELSE 'limited' END, n % 50 = 0, 30, 1
        FROM generate_series(1, {LOG_ROWS}) n""",
]
PAGES = [
    *(f"dashboard/?range={length}" for length in ("1h", "24h", "7d", "30d", "90d")),
    "dashboard/?range=90d&policy=api",
    "dashboard/?range=90d&policy=policy-1&tier=tier-1",
    *(
        f"throttlelog/?{query}"
        for query in (
            *("", "p=200", "policy=policy-3", "outcome__exact=banned", "shadow__exact=1"),
            *("q=user:1", "q=user:77", "q=nobody", "q=/api/", "q=/api/77/", "q=/nowhere"),
        )
    ),
]


def run(redis):
    recording()
    cache = {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": redis.url}
    settings = {"CACHES": {"default": cache}, "RATELIMIT_APP": {"STORE": "default", "KEY_PREFIX": "roll-up"}}
    with Postgres(max_wal_size="4GB") as postgres, Site(postgres=postgres, **settings) as site:
        print(site.python("from benchmarks import analytics; analytics.rolling_up(); analytics.pages()"))


def recording():
    """Each turn ends with a flush, inside the clock, so that the background thread's work is counted."""
    engine, recorder = runtime.engine(), runtime.running().recorder
    rows = []
    for title, clients in ("Each request from another client", CLIENTS), ("100 clients", 100):
        options = {"rates": ["3000/hour"], "clients": clients}
        recorded = ours.middleware(**options)
        unrecorded = ours.middleware(**options, context=lambda: mock.patch.object(engine, "record", id))

        def send_and_flush(addresses, send=recorded.send):
            statuses = list(map(send, addresses))
            recorder.send()
            return statuses

        recorded.send_all = send_and_flush
        measure([recorded, unrecorded], rounds=60, calls=500)
        added = statistics.median(a - b for a, b in zip(recorded.samples, unrecorded.samples, strict=True))
        rows.append(
            [title, f"{unrecorded.overhead:.1f}", f"{added:.1f}", f"{added / unrecorded.overhead:.1%}"]
        )
    print_table("Recording", ["Traffic", "Overhead without, µs", "Recording, µs", "Adds"], rows)


def rolling_up():
    rows = []
    for title, clients, refused, per_second in (
        ("1,000 a second, 2,000 clients, 10% refused", 2000, 0.1, 1000),
        ("30 a second, 20,000 clients, 10% refused", 20_000, 0.1, 30),
        ("400 a second, every one refused, all from new clients", 2**31, 1, 400),
    ):
        record(clients, refused, per_second)
        start = time.perf_counter()
        assert aggregate() == EVENTS
        rows.append([title, f"{time.perf_counter() - start:.1f}"])
    print_table(f"Rolling up {EVENTS:,} events, each under two policies", ["Traffic", "Seconds"], rows)


def record(clients, refused, per_second):
    chance, recorder = random.Random(0), runtime.running().recorder
    rules = [CompiledPolicy(policy).usual for policy in parse_document("version: 1\n" + POLICIES).policies]
    first = round(time.time() * 1000) - EVENTS * 1000 // per_second
    with testing.clock():
        for number in range(EVENTS):
            client, page = chance.randrange(clients), chance.randrange(20)
            refusal = Decision(False) if chance.random() < refused else None
            checks = {}
            for effective in rules:
                request = CounterRequest(effective.counters[0], "", 1)
                figures = (30_000, 0) if refusal and not checks else (0, chance.randrange(request.spec.size))
                result = CounterResult(request, None, *figures)
                checks[effective.policy.name] = PolicyCheck(effective, "", 1, [request], [result])
            at, tier = first + number * 1000 // per_second, f"tier-{1 + client % 3}"
            recorder.record(
                Event(at, checks, refusal, f"user:{client}", tier, f"{page}/", "GET", f"/{page}/")
            )
            if number % per_second == 0:
                recorder.send()


def pages():
    with connection.cursor() as cursor:
        with without_indexes(cursor, ThrottleLog._meta.db_table):
            for statement in FILL:
                cursor.execute(statement)
        columns = ", ".join(MEASURES)
        cursor.execute(
            f"""INSERT INTO ratelimit_app_trafficrollup (grain, start, policy, tier, {columns})
            SELECT DISTINCT ON (policy, tier) 0, 0, policy, tier, {columns}
            FROM ratelimit_app_trafficrollup"""
        )
        cursor.execute("VACUUM ANALYZE")
    browser = Client()
    browser.force_login(User.objects.create_superuser("operator"))
    rows = []
    for page in PAGES:
        times = []
        for _ in range(7):
            start = time.perf_counter()
            assert browser.get(f"/admin/ratelimit_app/{page}").status_code == 200, page
            times.append(time.perf_counter() - start)
        rows.append([f"`{page}`", f"{1000 * statistics.median(times):.0f}"])
    print_table(f"Pages, with 90 days of roll-ups and {LOG_ROWS:,} log rows", ["Page", "ms"], rows)


@contextlib.contextmanager
def without_indexes(cursor, table):
    """Filling a table and then indexing it is many times faster."""
    cursor.execute("SELECT indexname, indexdef FROM pg_indexes WHERE tablename = %s", [table])
    indexes = [index for index in cursor.fetchall() if not index[0].endswith("_pkey")]
    for name, _ in indexes:
        cursor.execute(f"DROP INDEX {name}")
    yield
    cursor.execute("SET maintenance_work_mem = '256MB'")
    for _, definition in indexes:
        cursor.execute(definition)
