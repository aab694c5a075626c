"""Work that a process does away from its requests."""

import logging
import sys
import threading
import time
from collections.abc import Callable

logger = logging.getLogger("ratelimit_app")

_REPEAT_AFTER = 300
_MOST_TROUBLES = 100
# What went wrong in this process, by a short name such as "proxy", and when it was last logged.
troubles: dict[str, float] = {}


def report(trouble: str, message: str, *args: object, exc_info: bool = False) -> None:
    """Log a fault that may recur on every request, at most once in five minutes."""
    now = time.time()
    if now - troubles.get(trouble, 0) > _REPEAT_AFTER:
        if len(troubles) >= _MOST_TROUBLES:
            troubles.clear()
        troubles[trouble] = now
        logger.error(message, *args, exc_info=exc_info)


def repeat(job: Callable[[], object], seconds: float, until: threading.Event) -> None:
    """Run a job on a thread of its own, so that one that hangs delays no other."""
    name = job.__qualname__

    def loop() -> None:
        while not until.wait(seconds):
            try:
                job()
            except Exception:
                report(f"job:{name}", "The background job %s failed.", name, exc_info=True)

    threading.Thread(target=loop, name=f"ratelimit_app {name}", daemon=True).start()


def tests_are_running() -> bool:
    """In a project's tests, another thread's connection cannot see the open transaction, or waits for it."""
    return hasattr(getattr(sys.modules.get("django.test.utils"), "_TestState", None), "saved_data")


class WouldBlock(BaseException):
    """Blocking work was reached on an event loop. Not an Exception, so no fault handler swallows it."""


class _Thread(threading.local):
    on_event_loop = False


thread = _Thread()


def about_to_block() -> None:
    """Call before SQL or a project's own code: under ASGI the step is then run again in a thread."""
    if thread.on_event_loop:
        raise WouldBlock
