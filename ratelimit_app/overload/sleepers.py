"""How many requests may wait at once, where waiting holds a worker."""

from django.http import HttpRequest

from ratelimit_app.conf import Conf
from ratelimit_app.core.counting import Line


def seat(conf: Conf, prefix: str, request: HttpRequest | None) -> Line | None:
    """The slot that a request must hold while it sleeps, or None if it occupies no worker."""
    return None
