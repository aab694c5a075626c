"""Tasks for the tests of `limited`."""

import os
import time

from celery import shared_task

from ratelimit_app.background import limited


def facts(task, **more):
    return {"id": task.request.id, "retries": task.request.retries, "pid": os.getpid(), **more}


@shared_task(bind=True, max_retries=0, autoretry_for=(Exception,))
@limited("sms", key=lambda task, phone, parts=1: phone, cost=lambda task, phone, parts=1: parts)
def send(task, phone, parts=1):
    return facts(task, at=time.time(), headers=task.request.headers, time_limit=task.request.timelimit[0])


@shared_task(bind=True)
@limited("renders")
def render(task):
    start = time.time()
    time.sleep(0.2)
    return facts(task, start=start, end=time.time())


@shared_task(bind=True, max_retries=1)
@limited("sms", key="flaky", cost=2)
def flaky(task):
    if not task.request.retries:
        raise task.retry(countdown=0)
    return facts(task)


@shared_task
def passed_on(result):
    return result
