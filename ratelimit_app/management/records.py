"""What the commands on the log and the roll-ups share."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.core.management.base import CommandError
from django.db import DatabaseError

from ratelimit_app.analytics.recorder import STORE_FAULTS


@contextmanager
def plain_errors() -> Iterator[None]:
    try:
        yield
    except DatabaseError as error:
        raise CommandError(f"Cannot use the analytics tables. Has migrate been run? {error}") from error
    except STORE_FAULTS as error:
        raise CommandError(f"Cannot reach Redis, where the latest counts wait: {error}") from error
