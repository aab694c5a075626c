"""Keeps a process in step with the database, away from its requests."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace

from django.db import connections, transaction
from django.db.models import Count, Max
from redis import RedisError

from ratelimit_app import process
from ratelimit_app.core.policy import PolicySet
from ratelimit_app.models.changes import (
    ALL_CLIENTS,
    JOURNAL_LENGTH,
    POLICIES,
    ClientChange,
    Revision,
    database,
    local_edits,
)
from ratelimit_app.policies.snapshot import Snapshot
from ratelimit_app.policies.stored import read_stored
from ratelimit_app.store.base import Store

POLL_SECONDS = 0.5
# One process's look at the database serves all the others for this long.
_SHARED_MILLISECONDS = 500
# If the polling thread has not run for this long, as in a process that was suspended, a request polls.
_OVERDUE_SECONDS = 1.8
# Journal entries commit slightly out of the order of their ids.
_OVERLAP = 100


@contextmanager
def isolated_sql() -> Iterator[None]:
    """Keep a failed query of ours from spoiling the project's open transaction."""
    alias = database()
    with transaction.atomic(alias) if connections[alias].in_atomic_block else nullcontext():
        yield


def _token() -> str:
    return Revision.objects.using(database()).values_list("token", flat=True).first() or "none"


def _journal_end() -> tuple[int, int]:
    end = ClientChange.objects.using(database()).aggregate(last=Max("pk"), count=Count("pk"))
    return end["last"] or 0, end["count"]


class Watcher:
    def __init__(self, store: Store, publish: Callable[[Snapshot], None], forget: Callable[[set[str]], None]):
        self.edits_seen = -1
        self.fresh_until = 0.0
        self._store = store
        self._publish = publish
        self._forget = forget
        self._lock = threading.Lock()
        self._stale = {POLICIES, ALL_CLIENTS}
        self._policies = PolicySet()
        self._token = self._polled_token = self._polled_journal = ""
        self._journal: set[int] = set()

    def catch_up(self) -> None:
        """On a request's own connection, the only one that sees its uncommitted edits."""
        process.about_to_block()
        edited = self.edits_seen != local_edits.count
        if self._lock.acquire(blocking=edited):
            try:
                edits = local_edits.count
                overdue = time.monotonic() > self.fresh_until
                if overdue or self.edits_seen != edits:
                    self._stale |= local_edits.take()
                    self._refresh(poll=overdue and not edited)
                    self.edits_seen = edits
            finally:
                self._lock.release()

    def poll(self) -> None:
        """On the background thread."""
        if _is_private():
            return
        try:
            with self._lock:
                self._refresh(poll=True, load=not local_edits.uncommitted)
                if self._stale and local_edits.uncommitted:
                    # This connection would load the past, as inside a TestCase: leave it to a request.
                    local_edits.add(())
        finally:
            connections.close_all()

    def _refresh(self, poll: bool, load: bool = True) -> None:
        try:
            if poll and not _is_private():
                self._look_for_changes()
            if load and self._stale:
                with isolated_sql():
                    self._load()
        except Exception as error:
            process.report("database", "Cannot read the rate limits, so the last ones stay: %s", error)
        settled = _is_private() and not self._stale
        self.fresh_until = math.inf if settled else time.monotonic() + _OVERDUE_SECONDS

    def _look_for_changes(self) -> None:
        token, _, journal = self._head().partition(" ")
        if token != self._polled_token and token != self._token:
            self._stale.add(POLICIES)
        self._polled_token = token
        if journal != self._polled_journal:
            with isolated_sql():
                self._stale |= self._read_journal()
            self._polled_journal = journal

    def _head(self) -> str:
        redis, key = None if self._store.failing else self._store.redis, f"{self._store.prefix}revision"
        with suppress(RedisError):
            if redis and isinstance(shared := redis.get(key), bytes):
                return shared.decode()
        with isolated_sql():
            head = "{} {} {}".format(_token(), *_journal_end())
        with suppress(RedisError):
            if redis and not self._store.failing:
                redis.set(key, head, px=_SHARED_MILLISECONDS)
        return head

    def _read_journal(self) -> set[str]:
        last = max(self._journal, default=0)
        recent = ClientChange.objects.using(database()).filter(pk__gt=last - _OVERLAP)
        entries = dict(recent.order_by("-pk").values_list("pk", "subject")[:JOURNAL_LENGTH])
        changed = {subject for pk, subject in entries.items() if pk not in self._journal}
        self._journal = set(entries)
        newest = max(entries, default=0)
        return changed if last <= newest <= last + JOURNAL_LENGTH // 2 else {ALL_CLIENTS}

    def _load(self) -> None:
        if POLICIES in self._stale:
            self._load_policies()
            self._stale.discard(POLICIES)
        if ALL_CLIENTS in self._stale:
            self._read_journal()
        if self._stale:
            self._forget(self._stale)
            self._stale = set()

    def _load_policies(self) -> None:
        # The tables are read one by one, so start again if an edit commits meanwhile.
        for _ in range(3):
            token = _token()
            stored, broken = read_stored(database())
            if token == _token():
                break
        for name, error in broken.items():
            process.report(
                f"invalid:{name}", "The policy %r is invalid, and is not reloaded: %s", name, error
            )
        kept = [policy for policy in self._policies.policies if policy.name in broken]
        self._policies = replace(stored, policies=(*stored.policies, *kept))
        self._publish(Snapshot(self._policies))
        self._token = token


def _is_private() -> bool:
    """No other process can edit an in-memory database, and another thread's queries would lock its tables."""
    connection = connections[database()]
    return connection.vendor == "sqlite" and connection.is_in_memory_db()  # type: ignore[attr-defined]
