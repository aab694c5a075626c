"""From the STORE setting to a store. Nothing here touches the network."""

from collections.abc import Callable
from functools import partial
from typing import Any
from urllib.parse import urlsplit

from django.conf import settings
from django.core.cache import caches
from django.core.cache.backends.redis import RedisCache as DjangoRedisCache
from django.core.exceptions import ImproperlyConfigured
from django_redis.cache import RedisCache
from redis import ConnectionPool
from redis.sentinel import SentinelConnectionPool

from ratelimit_app.conf import Conf
from ratelimit_app.store.base import Store
from ratelimit_app.store.cluster import ClusterStore
from ratelimit_app.store.endpoint import Endpoint
from ratelimit_app.store.memory import MemoryStore
from ratelimit_app.store.redis import RedisStore
from ratelimit_app.store.sentinel import SentinelEndpoint, SentinelStore

_CLUSTER_SCHEMES = ("redis+cluster://", "rediss+cluster://")
_WAYS_OUT = (
    "Either give it a Redis, as in CACHES[{alias!r}] = "
    "{{'BACKEND': 'django_redis.cache.RedisCache', 'LOCATION': 'redis://localhost:6379/1'}}, "
    "or count in each process on its own with RATELIMIT_APP = {{'STORE': 'memory'}}."
)
# Braces in a prefix would become the hash tag, and put every key in one slot.
_NO_BRACES = str.maketrans("{}", "()")


def open_store(conf: Conf) -> Store:
    build, cache_prefix = _plan(conf)
    store = build()
    parts = (part.rstrip(":") for part in (cache_prefix.translate(_NO_BRACES), conf.key_prefix))
    store.prefix = "".join(f"{part}:" for part in parts if part) or ":"
    return store


def check_store(conf: Conf) -> None:
    """Raise ImproperlyConfigured unless the setting names a store."""
    _plan(conf)


def _plan(conf: Conf) -> tuple[Callable[[], Store], str]:
    """How to build the store, and its cache's own key prefix."""
    if conf.store == "memory":
        return MemoryStore, ""
    if conf.store.startswith(_CLUSTER_SCHEMES):
        return partial(ClusterStore, _seeds(conf.store), conf.store_timeout), ""
    if "://" in conf.store or "@" in conf.store:
        raise ImproperlyConfigured(
            "RATELIMIT_APP['STORE'] takes a URL only for a Cluster (redis+cluster://host:port,host:port). "
            "Put any other in CACHES, and name its alias."
        )
    endpoint, cache_prefix = _cache(conf.store, conf.store_timeout)
    if isinstance(endpoint, SentinelEndpoint):
        return partial(SentinelStore, endpoint, conf.store_timeout), cache_prefix
    return partial(RedisStore, endpoint, conf.store_timeout), cache_prefix


def _cache(alias: str, timeout: float) -> tuple[Endpoint, str]:
    problem = f"Rate limits are counted in the cache {alias!r}, which"
    if alias not in settings.CACHES:
        raise ImproperlyConfigured(f"{problem} is not in CACHES. {_WAYS_OUT.format(alias=alias)}")
    try:
        cache = caches.create_connection(alias)
        if endpoint := endpoint_of(cache, timeout):
            endpoint.check()
    except Exception as error:
        raise ImproperlyConfigured(f"{problem} cannot be used: {error}") from error
    if endpoint is None:
        raise ImproperlyConfigured(f"{problem} is not Redis. {_WAYS_OUT.format(alias=alias)}")
    return endpoint, str(cache.key_prefix)


def endpoint_of(cache: Any, timeout: float) -> Endpoint | None:
    """A cache's first server, if the cache is Redis."""
    if isinstance(cache, RedisCache):
        # Not the cache's own pool: django-redis shares those by URL, whatever the other options say.
        factory, url = cache.client.connection_factory, next(iter(cache.client._server))
        pool = factory.get_connection_pool(factory.make_connection_params(url))
    elif isinstance(cache, DjangoRedisCache):
        pool = cache._cache.get_client(write=True).connection_pool
    else:
        return None
    return SentinelEndpoint(pool, timeout) if isinstance(pool, SentinelConnectionPool) else Endpoint.of(pool)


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
            seeds[0].check()
            return seeds
    except Exception:  # its message might quote the password
        pass
    raise ImproperlyConfigured(
        "RATELIMIT_APP['STORE'] must look like redis+cluster://user:password@host:port,host:port, "
        "with no database number, the password percent-encoded, and only options that redis-py knows."
    )
