"""Celery beat's schedule for this app. It imports nothing, so a settings file can use it."""

from typing import Any


def _every(seconds: int, task: str) -> dict[str, dict[str, Any]]:
    # A later run does all that a missed one would have, so runs need not pile up while no worker is there.
    return {task: {"task": task, "schedule": seconds, "options": {"expires": 6 * seconds}}}


BEAT_SCHEDULE = _every(10, "ratelimit_app.tasks.aggregate") | _every(300, "ratelimit_app.tasks.prune")
