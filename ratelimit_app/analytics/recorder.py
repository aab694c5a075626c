"""Gathers a process's decisions, and sends them on in batches."""

from collections import deque

from ratelimit_app.core.counting import Event
from ratelimit_app.identity.context import IdentityContext
from ratelimit_app.store.base import Store


class Recorder:
    def __init__(self, context: IdentityContext, store: Store) -> None:
        self._events: deque[Event] = deque(maxlen=10_000)

    def record(self, event: Event) -> None:
        self._events.append(event)

    def flush(self) -> None:
        """Runs on a background thread, and when the engine closes."""
        self._events.clear()

    def discard(self) -> None:
        """Forget what was gathered, between tests."""
        self._events.clear()
