"""What is asked of each Redis primary. INFO tells nearly all, since hosted services forbid CONFIG."""

import statistics
import time
from collections.abc import Iterator
from typing import Any

from django.utils.translation import gettext as _
from redis import Redis, ResponseError

from ratelimit_app.support.doctor.findings import Finding, Level

Info = dict[str, Any]

_OLDEST_VERSION = (6, 2)
_PINGS, _PING_SECONDS = 25, 1
_SLOW = 0.005
_NEARLY_FULL = 0.8
_CLOCK_TOLERANCE = 5


def examine_shard(redis: Redis, timeout: float) -> Iterator[Finding]:
    """May raise RedisError."""
    yield _latency(redis, timeout)
    info = redis.info()
    yield from _version(info)
    yield _eviction(info)
    yield from _room(info)
    yield _persistence(redis, info)
    if info.get("cluster_enabled") and _setting(redis, "cluster-require-full-coverage") == "yes":
        text = _("If one shard is lost, the Cluster stops the others too.")
        yield Finding(Level.WARNING, "cluster", text, _("Set cluster-require-full-coverage to no."))
    if abs(skew := time.time() - redis.time()[0]) > _CLOCK_TOLERANCE:
        text = _("This host's clock differs from Redis's by %d s.") % abs(skew)
        advice = _(
            "Synchronise both. Windows follow Redis's clock; the expiry of keys and rules follows ours."
        )
        yield Finding(Level.WARNING, "clock", text, advice)


def _setting(redis: Redis, name: str) -> str | None:
    try:
        return redis.config_get(name).get(name)
    except ResponseError:
        return None


def _latency(redis: Redis, timeout: float) -> Finding:
    redis.ping()  # connecting is not counted
    times: list[float] = []
    while len(times) < _PINGS and sum(times) < _PING_SECONDS:
        started = time.perf_counter()
        redis.ping()
        times.append(time.perf_counter() - started)
    usual = statistics.median(times)
    text = _("A round trip takes %(usual).2f ms, and the slowest took %(slowest).2f ms.")
    text %= {"usual": usual * 1000, "slowest": max(times) * 1000}
    # A request may ask in the middleware, in the throttle, and once more afterwards.
    if 3 * usual > timeout:
        return Finding(Level.PROBLEM, "latency", text, _("Move Redis closer, or raise STORE_TIMEOUT."))
    if usual > _SLOW:
        return Finding(
            Level.WARNING, "latency", text, _("Each limited request waits for one. Move Redis closer.")
        )
    return Finding(Level.OK, "latency", text)


def _version(info: Info) -> Iterator[Finding]:
    version = str(info.get("redis_version", ""))
    if version and tuple(map(int, version.split(".")[:2])) < _OLDEST_VERSION:
        yield Finding(Level.PROBLEM, "version", f"Redis {version}.", _("Upgrade to 6.2 or later."))


def _eviction(info: Info) -> Finding:
    policy, advice = info.get("maxmemory_policy"), _("Set maxmemory-policy to noeviction.")
    if policy == "noeviction" or info.get("maxmemory") == 0:
        return Finding(Level.OK, "eviction", _("Counters are never evicted."))
    if evicted := info.get("evicted_keys"):
        text = _("Redis has evicted %d keys, and a client whose counter is evicted starts afresh.") % evicted
        return Finding(Level.PROBLEM, "eviction", text, advice)
    return Finding(
        Level.WARNING, "eviction", _("Under %s, a full Redis drops live counters.") % policy, advice
    )


def _room(info: Info) -> Iterator[Finding]:
    if info.get("maxmemory") and (share := info["used_memory"] / info["maxmemory"]) > _NEARLY_FULL:
        text = _("Redis uses %d%% of maxmemory.") % (share * 100)
        yield Finding(Level.WARNING, "memory", text, _("Raise maxmemory, or add a shard."))


def _persistence(redis: Redis, info: Info) -> Finding:
    if "err" in (info.get("rdb_last_bgsave_status"), info.get("aof_last_write_status")):
        text = _("The last write to disk failed, and Redis may refuse to count until one succeeds.")
        return Finding(Level.PROBLEM, "persistence", text, _("See Redis's log, and its disk."))
    if info.get("aof_enabled"):
        return Finding(Level.OK, "persistence", _("Counters survive a restart."))
    if _setting(redis, "save"):
        return Finding(Level.OK, "persistence", _("After a restart, counters return to the last snapshot."))
    if info.get("connected_slaves"):
        return Finding(Level.OK, "persistence", _("A replica holds a copy of the counters."))
    text = _("There is no sign of persistence or a replica, so a restart forgets all but the long quotas.")
    return Finding(Level.WARNING, "persistence", text, _("Set appendonly to yes, or add a replica."))
