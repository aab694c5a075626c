"""Logging faults that may recur on every request."""

import logging
import time

from django.dispatch import Signal

logger = logging.getLogger("ratelimit_app")

_REPEAT_AFTER = 300
_MOST_ERRORS = 100

# What went wrong in this process, by a short name such as "proxy", and when it was last logged.
recent_errors: dict[str, float] = {}
error_reported = Signal()


def report(
    name: str, message: str, *args: object, exc_info: bool = False, level: int = logging.ERROR
) -> None:
    """Log a fault, at most once in five minutes for each name."""
    now = time.time()
    if now - recent_errors.get(name, 0) > _REPEAT_AFTER:
        if len(recent_errors) >= _MOST_ERRORS:
            recent_errors.clear()
        recent_errors[name] = now
        logger.log(level, message, *args, exc_info=exc_info)
        error_reported.send(None)
