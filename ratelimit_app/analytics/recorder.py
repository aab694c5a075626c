"""Gathers a process's decisions, and sends them on in batches: to Redis, or without it to the database."""

import os
import threading
from collections import deque
from collections.abc import Iterator
from contextlib import closing, contextmanager
from functools import partial

from django.db import Error as DatabaseFault
from django.db import connections
from redis.exceptions import RedisClusterException, RedisError

from ratelimit_app import process
from ratelimit_app.analytics import rollups
from ratelimit_app.analytics.batch import Batch, Totals, storable
from ratelimit_app.analytics.buffer import Buffer
from ratelimit_app.analytics.last_flush import after_uvicorn_stops
from ratelimit_app.analytics.privacy import hashed
from ratelimit_app.analytics.tables import TROUBLE, database, now
from ratelimit_app.analytics.tally import MOST_TOTALS, Tally
from ratelimit_app.conf import get_conf
from ratelimit_app.core.counting import Event
from ratelimit_app.core.duration import HOUR
from ratelimit_app.identity.context import IdentityContext
from ratelimit_app.models.log import LONGEST_NAME
from ratelimit_app.models.rollups import ALL_POLICIES
from ratelimit_app.policies.reload import is_private
from ratelimit_app.store.base import Store
from ratelimit_app.store.factory import open_store

STORE_FAULTS = (RedisError, RedisClusterException, OSError)
MOST_BYTES = 2_000_000
# Few enough that folding them delays no request by much, and that the garbage collector hardly meets them.
_FOLD_EVERY = 64

_newest: dict[int, "Recorder"] = {}  # by process id: what a parent gathered is not its child's to send


class Recorder:
    def __init__(self, context: IdentityContext, store: Store) -> None:
        self.store = store
        self._disguise = partial(hashed, context=context) if context.conf.hash_identities else None
        self._buffer: Buffer | None = None
        self._events: deque[Event] = deque()
        self._folding, self._sending = threading.Lock(), threading.Lock()
        self._tally = Tally()
        self._waiting = Batch()
        self._unconfirmed: Batch | None = None  # sent again as it is, until it is known to have arrived
        self._troubles: dict[str, float] = {}
        # Asked now: by the time the process exits, a test runner has put the real database back.
        self._in_tests = process.tests_are_running()
        _newest[os.getpid()] = self
        after_uvicorn_stops(self.flush)

    def record(self, event: Event) -> None:
        events = self._events
        events.append(event)
        if len(events) >= _FOLD_EVERY and self._folding.acquire(blocking=False):
            try:
                self._fold()
            except Exception:
                process.report("recorder", "Cannot count some decisions.", exc_info=True)
            finally:
                self._folding.release()

    def flush(self) -> None:
        """Runs on a background thread, and when the engine closes."""
        try:
            self.send(may_query=not (self._in_tests or is_private(database())))
        except (*STORE_FAULTS, DatabaseFault) as error:
            process.report("flush", "Cannot send counts on, so they wait in this process: %.200s", error)
        finally:
            if threading.current_thread() is not threading.main_thread():
                connections.close_all()

    def send(self, may_query: bool = True) -> None:
        with self._sending:
            self._gather()
            if self.store.failing:
                self._waiting.troubles["store"] = now()
            if Buffer.is_down(self.store):
                return
            self._buffer = self._buffer or Buffer.of(self.store)
            while (self._buffer or may_query) and (self._unconfirmed or self._waiting):
                if not self._unconfirmed:
                    self._unconfirmed, self._waiting = self._waiting, Batch()
                if self._buffer:
                    self._buffer.push(self._unconfirmed, now())
                else:
                    rollups.add(self._unconfirmed)
                self._unconfirmed = None

    def discard(self) -> None:
        """Forget what was gathered, between tests."""
        with self._sending, self._folding:
            self._events.clear()
            self._tally, self._waiting, self._unconfirmed = Tally(), Batch(), None
            self._troubles = process.troubles.copy()
        _newest.clear()

    def _fold(self) -> None:
        take = self._events.popleft
        self._tally.fold([take() for _ in range(len(self._events))])

    def _gather(self) -> None:
        with self._folding:
            self._fold()
            tally, self._tally = self._tally, Tally()
        if tally:
            self._keep(*tally.close(self._disguise))
        troubles = process.troubles.copy()
        for name, at in troubles.items() - self._troubles.items():
            if len(self._waiting.troubles) < MOST_TOTALS:
                self._waiting.troubles[storable(name, LONGEST_NAME - len(TROUBLE))] = round(at * 1000)
        self._troubles = troubles

    def _keep(self, totals: Totals, details: str) -> None:
        """Add to what waits to be sent, which grows for as long as the store is down."""
        waiting = self._waiting
        # Requests are kept or lost with all their measures, or refusals without room would read as successes.
        has_room = len(waiting.totals) < MOST_TOTALS
        for key, count in totals.items():
            minute, policy, tier, measure, endpoint = key
            if has_room or (minute, ALL_POLICIES, tier, "requests", endpoint) in waiting.totals:
                waiting.totals[key] += count
            elif policy == ALL_POLICIES and measure in ("requests", "lost", "unlisted"):
                self._count_dropped("lost" if measure == "requests" else measure, count)
        if waiting.details and sum(map(len, waiting.details)) + len(details) > MOST_BYTES:
            self._count_dropped("unlisted", int(details[1 : details.index(",")]))
        else:
            waiting.details.append(details)

    def _count_dropped(self, measure: str, requests: int) -> None:
        # By the hour, so that a long outage adds few keys.
        self._waiting.totals[now() - now() % HOUR, ALL_POLICIES, "", measure, ""] += requests


def send_recorded() -> None:
    """Send what this process has recorded so far, on the caller's own database connection."""
    if recorder := _newest.get(os.getpid()):
        recorder.send()


@contextmanager
def current_store() -> Iterator[Store]:
    """This process's store if it has served a request, else one that is opened for the block."""
    if recorder := _newest.get(os.getpid()):
        yield recorder.store
    else:
        with closing(open_store(get_conf())) as store:
            yield store
