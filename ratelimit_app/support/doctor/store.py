"""Whether the store decides, and who else could empty it."""

import secrets
from collections.abc import Iterator
from contextlib import suppress

from django.conf import settings
from django.core.cache import DEFAULT_CACHE_ALIAS, caches
from django.utils.translation import gettext as _
from redis import RedisError

from ratelimit_app.conf import Conf
from ratelimit_app.store.base import Store
from ratelimit_app.store.endpoint import BACKGROUND_TIMEOUT
from ratelimit_app.store.factory import endpoint_of
from ratelimit_app.store.redis import SharedStore
from ratelimit_app.support.doctor.findings import Finding, Level
from ratelimit_app.support.doctor.shard import examine_shard


def examine_store(conf: Conf, store: Store) -> Iterator[Finding]:
    if not isinstance(store, SharedStore):
        text = _("Each process counts on its own, and forgets when it restarts.")
        yield Finding(Level.WARNING, "store", text, _("Set STORE to the alias of a Redis cache."))
        return
    advice = _("Until this is put right, each policy's on_store_failure applies.")
    try:
        shards, faults = store.shards(), store.probe()
    except RedisError as fault:
        yield Finding(Level.PROBLEM, "store", str(fault), advice)
        return
    for address, shard in shards.items():
        if failure := faults.get(address):
            text = _("Redis at %(address)s does not decide: %(fault)s") % {
                "address": address,
                "fault": failure,
            }
            yield Finding(Level.PROBLEM, "store", text, advice)
        else:
            yield Finding(Level.OK, "store", _("Redis at %s decides.") % address)
        try:
            yield from examine_shard(shard, conf.store_timeout)
        except RedisError as fault:
            if not failure:
                yield Finding(Level.WARNING, "store", _("It cannot be examined further: %s") % fault)
    if not any(faults.values()):
        with suppress(RedisError):
            yield _sharing(conf, store)


def _sharing(conf: Conf, store: SharedStore) -> Finding:
    """One server has many names, so this looks for a key of ours through each of the other caches."""
    key = f"{store.prefix}doctor:{secrets.token_hex(8)}"
    store.redis.set(key, 1, ex=60)
    in_general_use = (DEFAULT_CACHE_ALIAS, settings.SESSION_CACHE_ALIAS, settings.CACHE_MIDDLEWARE_ALIAS)
    sharers = [
        alias
        for alias in settings.CACHES
        if (alias in in_general_use if alias == conf.store else _sees(alias, key))
    ]
    store.redis.unlink(key)
    if not sharers:
        return Finding(Level.OK, "sharing", _("No other cache uses this Redis database."))
    text = _("Clearing the cache %s flushes the whole Redis database, counters included.")
    advice = _("Give rate limits an alias and a database number of their own.")
    return Finding(Level.WARNING, "sharing", text % ", ".join(map(repr, sharers)), advice)


def _sees(alias: str, key: str) -> bool:
    with suppress(Exception):  # another cache's health is not our concern
        if endpoint := endpoint_of(caches.create_connection(alias), BACKGROUND_TIMEOUT):
            return bool(endpoint.client().exists(key))
    return False
