"""Whether the store decides, and who else could empty it."""

import secrets
from collections.abc import Iterator
from contextlib import closing, suppress

from django.conf import settings
from django.core.cache import DEFAULT_CACHE_ALIAS
from django.utils.translation import gettext as _
from redis import RedisError
from redis.exceptions import AskError

from ratelimit_app.conf import Conf
from ratelimit_app.store.base import Store
from ratelimit_app.store.cluster import ClusterStore
from ratelimit_app.store.endpoint import JOB_TIMEOUT
from ratelimit_app.store.factory import open_store
from ratelimit_app.store.redis import RedisStore
from ratelimit_app.store.server import Server
from ratelimit_app.support.doctor.findings import Finding, Level
from ratelimit_app.support.doctor.shard import examine_shard

_SLOTS_TRIED = 20


def examine_store(conf: Conf, store: Store) -> Iterator[Finding]:
    if not isinstance(store, RedisStore):
        text = _("Each process counts on its own, and forgets when it restarts.")
        yield Finding(Level.WARNING, "store", text, _("Set STORE to the alias of a Redis cache."))
        return
    advice = _("Until this is put right, each policy's on_store_failure applies.")
    try:
        faults = {server: _fault_of(store, server) for server in store.primaries()}
    except RedisError as fault:
        yield Finding(Level.PROBLEM, "store", str(fault), advice)
        return
    for server, failure in faults.items():
        names = {"address": server.endpoint, "fault": failure}
        if failure:
            yield Finding(
                Level.PROBLEM, "store", _("Redis at %(address)s does not decide: %(fault)s") % names, advice
            )
        else:
            yield Finding(Level.OK, "store", _("Redis at %(address)s decides.") % names)
        try:
            with server.endpoint.client() as client:
                yield from examine_shard(client, conf.store_timeout)
        except RedisError as fault:
            if not failure:
                yield Finding(Level.WARNING, "store", _("It cannot be examined further: %s") % fault)
    if not any(faults.values()):
        with suppress(RedisError):
            yield _sharing(conf, store)


def _fault_of(store: RedisStore, server: Server) -> str:
    if fault := server.probe():
        return server.endpoint.describe(fault)
    try:
        for number in range(0 if isinstance(store, ClusterStore) else _SLOTS_TRIED):
            store.execute("EXISTS", f"{store.prefix}doctor:{number}")
    except AskError:
        return _("It holds only a part of a Cluster. Set STORE to a redis+cluster:// URL.")
    return ""


def _sharing(conf: Conf, store: RedisStore) -> Finding:
    """One server has many names, so this looks for a key of ours through each of the other caches."""
    key = f"{store.prefix}doctor:{secrets.token_hex(8)}"
    store.execute("SET", key, 1, "EX", 60)
    in_general_use = (DEFAULT_CACHE_ALIAS, settings.SESSION_CACHE_ALIAS, settings.CACHE_MIDDLEWARE_ALIAS)
    sharers = [
        alias
        for alias in settings.CACHES
        if (alias in in_general_use if alias == conf.store else _sees(alias, key))
    ]
    store.execute("UNLINK", key)
    if not sharers:
        return Finding(Level.OK, "sharing", _("No other cache uses this Redis database."))
    text = _("Clearing the cache %s flushes the whole Redis database, counters included.")
    advice = _("Give rate limits an alias and a database number of their own.")
    return Finding(Level.WARNING, "sharing", text % ", ".join(map(repr, sharers)), advice)


def _sees(alias: str, key: str) -> bool:
    # Another cache's health is not our concern.
    with suppress(Exception), closing(open_store(Conf(store=alias, store_timeout=JOB_TIMEOUT))) as other:
        return isinstance(other, RedisStore) and bool(other.execute("EXISTS", key))
    return False
