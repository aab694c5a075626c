"""Loaded by a Celery worker, which it kills at each step of a roll-up that the test names in Redis."""

import os
import signal

from celery import shared_task
from django_redis import get_redis_connection

from ratelimit_app import limiter
from ratelimit_app.analytics import rollups, top_clients
from ratelimit_app.analytics.buffer import Buffer


def die_after(step, owner, name):
    real = getattr(owner, name)

    def run(*arguments):
        result = real(*arguments)
        if (name != "take" or result) and get_redis_connection("ratelimit").delete(f"die:{step}"):
            os.kill(os.getpid(), signal.SIGKILL)
        return result

    setattr(owner, name, run)


die_after("taking", Buffer, "take")
die_after("writing", top_clients, "add")
die_after("committing", rollups, "add")
die_after("releasing", Buffer, "release")


@shared_task(name="send_sms")
def send_sms():
    limiter.hit("sms", key="+15550100")
