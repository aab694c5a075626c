"""The schedule under a real beat, by the messages that it leaves in the broker."""

import json
import sys
from datetime import UTC, datetime

import pytest
import redis

from ratelimit_app.schedule import BEAT_SCHEDULE
from tests.project.settings import INSTALLED_APPS
from tests.servers import Redis, Site, eventually

SCHEDULERS = {"celery.beat:PersistentScheduler": []}
if sys.version_info < (3, 12):  # as in pyproject.toml
    SCHEDULERS["django_celery_beat.schedulers:DatabaseScheduler"] = ["django_celery_beat"]


@pytest.mark.parametrize("scheduler", SCHEDULERS)
def test_runs_that_no_worker_takes_expire(scheduler):
    settings = {
        "INSTALLED_APPS": INSTALLED_APPS + SCHEDULERS[scheduler],
        "CELERY_BEAT_SCHEDULE": {name: {**entry, "schedule": 1} for name, entry in BEAT_SCHEDULE.items()},
    }
    with Redis() as server, Site(redis=server, **settings) as site:
        broker = redis.Redis.from_url(site.settings["CELERY_BROKER_URL"])

        def expiry_by_task():
            headers = [json.loads(message)["headers"] for message in broker.lrange("celery", 0, -1)]
            return {each["task"]: each["expires"] for each in headers}

        with site.celery_beat(f"--scheduler={scheduler}"):
            eventually(lambda: expiry_by_task().keys() >= BEAT_SCHEDULE.keys())
        expiries = expiry_by_task()

    for task, entry in BEAT_SCHEDULE.items():
        assert expiries[task], f"{task} never expires"
        left = (datetime.fromisoformat(expiries[task]) - datetime.now(UTC)).total_seconds()
        assert 6 * entry["schedule"] - 50 < left <= 6 * entry["schedule"]
