"""Real web servers, Celery workers and databases."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import requests
from celery import Celery
from prometheus_client.parser import text_string_to_metric_families

from ratelimit_app.schedule import BEAT_SCHEDULE
from tests.servers import Redis, Site, eventually

POLICIES = """
    version: 1
    policies:
      - {name: api, paths: [/plain/, /made-up/*], limits: [{rate: 10/day, algorithm: sliding_log}]}
      - {name: sms, limits: [{rate: 10/day}]}
"""
TOKEN = "a-token-for-the-tests"
COUNTS = """
    from django.db.models import Sum
    from ratelimit_app.models.rollups import *
    from ratelimit_app.models import ThrottleLog
    rows = {"grain": 86_400_000, "policy": ""}
    print(
        *TrafficRollup.objects.filter(**rows).aggregate(Sum("requests"), Sum("refused")).values(),
        *ClientRollup.objects.filter(**rows).aggregate(Sum("requests")).values(),
        *ThrottleLog.objects.aggregate(Sum("count")).values(),
    )
"""


def scrape(web):
    text = requests.get(f"{web.url}/metrics/", headers={"Authorization": f"Bearer {TOKEN}"}).text
    samples = [sample for family in text_string_to_metric_families(text) for sample in family.samples]
    return sum(sample.value for sample in samples if sample.name == "ratelimit_requests_total")


def deployment(**options):
    return Site(ROOT_URLCONF="tests.analytics.urls", RATELIMIT_APP={"METRICS_TOKEN": TOKEN}, **options)


@pytest.mark.parametrize("database", ["sqlite", "postgres"])
def test_workers_that_race_and_are_killed_at_every_step_count_each_request_once(database, request):
    postgres = request.getfixturevalue("postgres") if database == "postgres" else None
    schedule = {name: {**entry, "schedule": 0.1} for name, entry in BEAT_SCHEDULE.items()}
    with Redis() as redis, deployment(redis=redis, postgres=postgres, CELERY_BEAT_SCHEDULE=schedule) as site:
        site.import_policies(POLICIES)
        worker = site.celery_worker(
            "--beat", "--scheduler=celery.beat.Scheduler", "--include=tests.analytics.crashes", concurrency=3
        )
        paths = ["/plain/"] * 12 + ["/made-up/%00%ff%ed%a0%80", "/made-up/" + "x" * 10_000]
        with (
            site.gunicorn("--preload", "--limit-request-line=0") as web,
            worker,
            ThreadPoolExecutor(4) as pool,
        ):
            for step in "taking", "writing", "committing", "releasing":
                redis.client.set(f"die:{step}", 1)
                list(pool.map(requests.get, [web.url + path for path in paths]))
                eventually(lambda step=step: not redis.client.exists(f"die:{step}"), timeout=60)
            eventually(lambda: scrape(web) == 56)
            eventually(
                lambda: not redis.client.keys("*analytics*totals") + redis.client.keys("*analytics*details"),
                60,
            )
            eventually(lambda: worker.log.count("exited with 'signal 9") == 4)
            assert "tasks.prune" in worker.log
            assert "raised unexpected" not in worker.log
        assert site.python(COUNTS).split() == ["56", "46", "56", "46"]


def test_web_and_celery_workers_send_their_last_counts_as_they_exit():
    with Redis() as redis, Site(redis=redis) as site:
        site.import_policies(POLICIES)
        with site.celery_worker("--include=tests.analytics.crashes", "--max-tasks-per-child=1") as worker:
            with Celery(broker=site.settings["CELERY_BROKER_URL"], set_as_current=False) as app:
                app.send_task("send_sms")
            eventually(lambda: "succeeded" in worker.log)
        with site.gunicorn("--preload") as web:
            for _ in range(12):
                requests.get(f"{web.url}/plain/")
        with site.uvicorn() as web:
            for _ in range(3):
                requests.get(f"{web.url}/plain/")
        policies = json.loads(site.manage("ratelimit_report", "--json").stdout)["policies"]
    assert {name: (row["matched"], row["denied"]) for name, row in policies.items()} == {
        "api": (15, 5),
        "sms": (1, 0),
    }


def test_without_redis_each_process_writes_to_the_database_by_itself():
    with deployment() as site:
        site.import_policies(POLICIES)
        with site.gunicorn("--preload") as web:
            for _ in range(8):
                requests.get(f"{web.url}/plain/")
            eventually(lambda: scrape(web) == 8)
