"""From the STORE setting to a store. Nothing here touches the network."""

from typing import Any

from django.conf import settings
from django.core.cache import caches
from django.core.cache.backends.redis import RedisCache as DjangoRedisCache
from django.core.exceptions import ImproperlyConfigured
from django_redis.cache import RedisCache

from ratelimit_app.conf import Conf
from ratelimit_app.store.base import Store
from ratelimit_app.store.memory import MemoryStore
from ratelimit_app.store.redis import RedisStore


def open_store(conf: Conf) -> Store:
    if conf.store == "memory":
        store: Store = MemoryStore()
        store.prefix = f"{conf.key_prefix}:"
        return store
    cache: Any = caches.create_connection(conf.store) if conf.store in settings.CACHES else None
    if isinstance(cache, RedisCache):
        pool = cache.client.get_client(write=True).connection_pool
    elif isinstance(cache, DjangoRedisCache):
        pool = cache._cache.get_client(write=True).connection_pool
    else:
        raise ImproperlyConfigured(
            f"CACHES[{conf.store!r}] is missing or not Redis. Add it with the backend "
            "'django_redis.cache.RedisCache', or set RATELIMIT_APP['STORE'] to 'memory'."
        )
    store = RedisStore(pool, conf.store_timeout)
    store.prefix = "".join(f"{part}:" for part in (cache.key_prefix, conf.key_prefix) if part)
    return store


def check_store(conf: Conf) -> None:
    if conf.store != "memory":
        open_store(conf).close()
