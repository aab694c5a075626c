"""Keeps a process in step with the database, away from its requests."""

import math
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext, suppress
from dataclasses import replace

from django.core.exceptions import SynchronousOnlyOperation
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


def _head() -> str:
    """Text that changes with every edit."""
    with isolated_sql():
        journal = ClientChange.objects.using(database()).aggregate(last=Max("pk"), count=Count("pk"))
        return f"{_token()} {journal['last']} {journal['count']}"


class Watcher:
    def __init__(self, store: Store, publish: Callable[[Snapshot], None], forget: Callable[[set[str]], None]):
        self.edits_seen = -1
        self.fresh_until = 0.0
        self.optional = False  # a test has put its own policies in force, and may have no database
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
                    self._refresh(None if edited else _head)
                    self.edits_seen = edits
            finally:
                self._lock.release()

    def poll(self) -> None:
        """On the background thread. Redis is asked outside the lock, which a request may be waiting for."""
        if is_private(database()):
            return
        if local_edits.uncommitted and process.tests_are_running():
            self.fresh_until = time.monotonic() + _OVERDUE_SECONDS
            return
        redis, key = None if self._store.failing else self._store.redis, f"{self._store.prefix}revision"
        shared = None
        try:
            shared = redis and redis.get(key)
        except RedisError:
            redis = None
        try:
            with self._lock:
                head = self._refresh(shared.decode if isinstance(shared, bytes) else _head, in_request=False)
        finally:
            connections.close_all()
        if redis and head and not shared:
            with suppress(RedisError):
                redis.set(key, head, px=_SHARED_MILLISECONDS)

    def _refresh(self, read_head: Callable[[], str] | None, in_request: bool = True) -> str:
        head = ""
        try:
            if read_head and not is_private(database()):
                self._compare(head := read_head())
            if self._stale and local_edits.uncommitted and not in_request:
                # This connection would not see this process's open edit: leave the loading to a request.
                local_edits.add(())
            elif self._stale:
                with isolated_sql():
                    self._load()
        except Exception as error:
            # A sync call on an event loop is the project's mistake, and must not pass for "no limits".
            if isinstance(error, SynchronousOnlyOperation) and not (self._token or self.optional):
                raise
            if not self.optional:
                process.report("database", "Cannot read the rate limits, so the last ones stay: %s", error)
        settled = is_private(database()) and not self._stale
        self.fresh_until = math.inf if settled else time.monotonic() + _OVERDUE_SECONDS
        return head

    def _compare(self, head: str) -> None:
        token, _, journal = head.partition(" ")
        if token != self._polled_token and token != self._token:
            self._stale.add(POLICIES)
        self._polled_token = token
        if journal != self._polled_journal:
            with isolated_sql():
                self._stale |= self._read_journal()
            self._polled_journal = journal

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


def is_private(alias: str) -> bool:
    """No other process can edit an in-memory database, and another thread's queries would lock its tables."""
    connection = connections[alias]
    return connection.vendor == "sqlite" and connection.is_in_memory_db()  # type: ignore[attr-defined]
