"""Checkpoints of limits of a day or longer, so that a paid quota outlives Redis."""

import hashlib
import re
import time
from collections.abc import Iterable, Iterator
from contextlib import suppress
from itertools import chain
from typing import NamedTuple

from django.db import router, transaction
from django.db.models import QuerySet
from redis import Redis, RedisError

from ratelimit_app import errors
from ratelimit_app.core.clock import process_clock
from ratelimit_app.core.duration import DAY, parse_duration
from ratelimit_app.core.rate import MONTH
from ratelimit_app.models.quotas import QuotaCheckpoint
from ratelimit_app.store.base import Store
from ratelimit_app.store.redis import RedisStore
from ratelimit_app.store.script import Script
from ratelimit_app.store.server import Server

_SCRIPT = Script.from_file(__package__, "checkpoint.lua")
_RATE_COUNTER = re.compile(rb"\}:([^:}]+):([flqrtw])(\d+(?:ms|mo|[smhdw]))\Z")
_BATCH = 500
_PAUSE = "kept:pause"
# A run that takes longer is followed by a pause, so that checkpoints take a tenth of the time at most.
_LONG_RUN_SECONDS, _PAUSE_FACTOR = 1, 9


class _Quota(NamedTuple):
    policy: str
    letter: bytes  # of its algorithm
    period: int


def keep_quotas(store: Store) -> None:
    """Restore what Redis has lost, and save what it holds now. Safe to run twice at once, or to interrupt.

    A shard that fails does not keep the others from their turn; its RedisError is raised afterwards.
    """
    if not isinstance(store, RedisStore) or _is_paused(store):
        return
    started, fault = time.monotonic(), None
    for server in store.primaries():
        try:
            with server.endpoint.client() as shard:
                never_evicted = shard.info("stats").get("evicted_keys") == 0
                for batch in chain(_saved(store, server), _unsaved(store, shard)):
                    _reconcile(shard, batch, never_evicted)
        except RedisError as error:
            fault = error
    if fault:
        raise fault
    if (seconds := time.monotonic() - started) > _LONG_RUN_SECONDS:
        store.execute("SET", store.prefix + _PAUSE, 1, "PX", round(seconds * _PAUSE_FACTOR * 1000))


def _is_paused(store: RedisStore) -> bool:
    """A Redis that loses its data loses the pause too, so it does not put off the restoring."""
    with suppress(RedisError):
        return bool(store.execute("GET", store.prefix + _PAUSE))
    return False


def forget_quotas(store: Store, keys: Iterable[str] | None = None, *, policy: str | None = None) -> None:
    """Drop the checkpoints of these keys, of a policy, or all, so that a reset outlives Redis too."""
    rows = _rows().filter(prefix=store.prefix)
    if policy is not None:
        rows = rows.filter(policy=policy)
    if keys is not None:
        rows = rows.filter(pk__in=[_digest(key.encode()) for key in keys if _quota(key.encode())])
    rows.delete()


def _rows() -> QuerySet[QuotaCheckpoint]:
    # A replica may lag, and would then restore less than was saved.
    return QuotaCheckpoint.objects.using(router.db_for_write(QuotaCheckpoint)).order_by("pk")


def _digest(key: bytes) -> str:
    return hashlib.sha256(key).hexdigest()


def _quota(key: bytes) -> _Quota | None:
    if found := _RATE_COUNTER.search(key):
        period = MONTH if found[3] == b"1mo" else parse_duration(found[3].decode())
        if period == MONTH or period >= DAY:
            return _Quota(found[1].decode(), found[2], period)
    return None


def _saved(store: RedisStore, server: Server) -> Iterator[list[QuotaCheckpoint]]:
    last = ""
    while rows := list(_rows().filter(prefix=store.prefix, pk__gt=last)[:_BATCH]):
        last = rows[-1].pk
        yield [row for row in rows if store.holds(server, bytes(row.key).decode())]


def _unsaved(store: RedisStore, shard: Redis) -> Iterator[list[QuotaCheckpoint]]:
    for keys in store.scan(shard, "{*}:*:[flqrtw][0-9]*"):
        found = [
            QuotaCheckpoint(_digest(key), key, store.prefix, quota.policy, ends=0, used=0, serial=0)
            for key in set(keys)
            if (quota := _quota(key))
        ]
        saved = set(_rows().filter(pk__in=[row.pk for row in found]).values_list("pk", flat=True))
        yield [row for row in found if row.pk not in saved]


def _reconcile(shard: Redis, rows: list[QuotaCheckpoint], never_evicted: bool) -> None:
    if not rows:
        return
    now = "" if process_clock.frozen is None else process_clock.frozen
    pipeline = shard.pipeline(transaction=False)
    command = _SCRIPT.in_full
    for row in rows:
        key, prefix = bytes(row.key), row.prefix.encode()
        witness = prefix + b"kept:" + key.removeprefix(prefix)
        quota = _quota(key)
        assert quota
        arguments = now, quota.letter, quota.period, row.charges, row.serial, int(never_evicted)
        pipeline.execute_command(*command, 2, key, witness, *arguments)  # type: ignore[no-untyped-call]
        command = _SCRIPT.by_digest

    changed, over = [], []
    for row, reply in zip(rows, pipeline.execute(raise_on_error=False), strict=True):
        if isinstance(reply, RedisError):
            # Most often its slot is moving to another shard. The next run comes back to it.
            errors.report("quotas", "A quota's checkpoint is put off: %s", reply)
        elif not reply[0]:
            over.append(row)
        elif reply[1] != row.serial:
            row.charges, row.serial = reply[0].decode(), reply[1]
            changed.append(row)
    _save(changed, over)


def _save(changed: list[QuotaCheckpoint], over: list[QuotaCheckpoint]) -> None:
    """Never in place of a later checkpoint, which another job may have saved meanwhile."""
    if not (changed or over):
        return
    with transaction.atomic(_rows().db):
        ours = _rows().select_for_update().filter(pk__in=[row.pk for row in changed + over])
        serials = dict(ours.values_list("pk", "serial"))
        changed = [row for row in changed if serials.get(row.pk, 0) < row.serial]
        over = [row for row in over if serials.get(row.pk) == row.serial]
        _rows().filter(pk__in=[row.pk for row in changed + over]).delete()
        _rows().bulk_create(sorted(changed, key=lambda row: row.pk), ignore_conflicts=True)
