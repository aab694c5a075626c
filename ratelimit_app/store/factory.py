"""From the STORE setting to a store. Nothing here touches the network."""

from collections.abc import Callable
from contextlib import AbstractContextManager, closing
from dataclasses import replace
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.cache import caches
from django.core.cache.backends.redis import RedisCache as DjangoRedisCache
from django.core.cache.backends.redis import RedisCacheClient
from django.core.exceptions import ImproperlyConfigured
from django_redis.cache import RedisCache
from redis import ConnectionPool
from redis.sentinel import SentinelConnectionPool

from ratelimit_app.conf import MEMORY, Conf, get_conf
from ratelimit_app.store.base import Store
from ratelimit_app.store.cluster import ClusterStore
from ratelimit_app.store.endpoint import JOB_TIMEOUT, Endpoint
from ratelimit_app.store.memory import MemoryStore
from ratelimit_app.store.redis import RedisStore
from ratelimit_app.store.sentinel import SentinelEndpoint, SentinelStore
from ratelimit_app.worker import Worker

_CLUSTER_SCHEMES = ("redis+cluster://", "rediss+cluster://")
_WAYS_OUT = (
    "Either give it a Redis, as in CACHES[{alias!r}] = "
    "{{'BACKEND': 'django_redis.cache.RedisCache', 'LOCATION': 'redis://localhost:6379/1'}}, "
    "or count in each process on its own with RATELIMIT_APP = {{'STORE': 'memory'}}."
)
# Braces in a prefix would become the hash tag, and put every key in one slot.
_NO_BRACES = str.maketrans("{}", "()")


def open_store(conf: Conf, worker: Worker | None = None) -> Store:
    """Without a worker it is never probed, which suits a job that makes a few calls and closes it."""
    build, cache_prefix = _plan(conf)
    store = build(conf.store_timeout, worker or Worker())
    parts = (part.rstrip(":") for part in (cache_prefix.translate(_NO_BRACES), conf.key_prefix))
    store.prefix = "".join(f"{part}:" for part in parts if part) or ":"
    return store


def job_store() -> AbstractContextManager[Store]:
    """With connections of its own, so that each run of a job reaches whichever server is the primary now."""
    conf = get_conf()
    return closing(open_store(replace(conf, store_timeout=max(conf.store_timeout, JOB_TIMEOUT))))


def check_store(conf: Conf) -> None:
    """Raise ImproperlyConfigured unless the setting names a store."""
    _plan(conf)


def _plan(conf: Conf) -> tuple[Callable[[float, Worker], Store], str]:
    """How to build the store, and its cache's own key prefix."""
    if conf.store == MEMORY:
        return lambda timeout, worker: MemoryStore(), ""
    if conf.store.startswith(_CLUSTER_SCHEMES):
        return partial(ClusterStore, _seeds(conf.store)), ""
    if "://" in conf.store or "@" in conf.store:
        raise ImproperlyConfigured(
            "RATELIMIT_APP['STORE'] takes a URL only for a Cluster (redis+cluster://host:port,host:port). "
            "Put any other in CACHES, and name its alias."
        )
    endpoint, cache_prefix = _cache(conf.store)
    if isinstance(endpoint, SentinelEndpoint):
        return partial(SentinelStore, endpoint), cache_prefix
    return partial(RedisStore, endpoint), cache_prefix


def _cache(alias: str) -> tuple[Endpoint, str]:
    problem = f"Rate limits are counted in the cache {alias!r}, which"
    if alias not in settings.CACHES:
        raise ImproperlyConfigured(f"{problem} is not in CACHES. {_WAYS_OUT.format(alias=alias)}")
    try:
        if endpoint := endpoint_of(alias):
            endpoint.connection(JOB_TIMEOUT)
    except Exception as error:
        raise ImproperlyConfigured(f"{problem} cannot be used: {error}") from error
    if endpoint is None:
        raise ImproperlyConfigured(f"{problem} is not Redis. {_WAYS_OUT.format(alias=alias)}")
    return endpoint, str(settings.CACHES[alias].get("KEY_PREFIX", ""))


def endpoint_of(alias: str) -> Endpoint | None:
    """A cache's first server, if the cache is Redis."""
    cache, entry = caches.create_connection(alias), settings.CACHES[alias]
    location: Any = entry.get("LOCATION", "")
    url = location.split(",")[0] if isinstance(location, str) else location[0]
    if isinstance(cache, RedisCache):
        # Not the cache's own pool: django-redis shares those by URL, whatever the other options say.
        factory = cache.client.connection_factory
        pool = factory.get_connection_pool(factory.make_connection_params(url))
    elif isinstance(cache, DjangoRedisCache):
        options: Any = entry.get("OPTIONS", {})
        pool = RedisCacheClient([url], **options).get_client(write=True).connection_pool
    else:
        return None
    return SentinelEndpoint(pool) if isinstance(pool, SentinelConnectionPool) else Endpoint.of(pool)


def _seeds(url: str) -> list[Endpoint]:
    try:
        parts = urlsplit(url.replace("[", "%5B").replace("]", "%5D"))
        credentials, at, hosts = parts.netloc.rpartition("@")
        scheme = parts.scheme.removesuffix("+cluster")
        hosts = hosts.replace("%5B", "[").replace("%5D", "]")
        seeds = [
            Endpoint.of(
                ConnectionPool.from_url(f"{scheme}://{credentials}{at}{host}?{parts.query}", port=6379)
            )
            for host in hosts.split(",")
        ]
        if parts.path in ("", "/", "/0") and all("host" in seed.options for seed in seeds):
            seeds[0].connection(JOB_TIMEOUT)
            return seeds
    except Exception:  # its message might quote the password
        pass
    raise ImproperlyConfigured(
        "RATELIMIT_APP['STORE'] must look like redis+cluster://user:password@host:port,host:port, "
        "with no database number, the password percent-encoded, and only options that redis-py knows."
    )
