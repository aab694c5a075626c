import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from scripts.processes import RedisServer
from tests.servers.programs import program


class Redis(RedisServer):
    """Redis or Valkey, with extra command-line arguments. After `stop()`, `start()` brings it back empty."""

    def __init__(self, *arguments, binary="redis-server", config="", port=None):
        super().__init__(program(binary), *arguments, config=config, port=port)
        self.client = redis.Redis("127.0.0.1", self.port, socket_timeout=10, retry=Retry(NoBackoff(), 1))

    def __exit__(self, *exception):
        self.client.close()
        super().__exit__(*exception)

    @property
    def caches(self):
        """A CACHES setting whose "ratelimit" alias is this server."""
        return {
            "default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"},
            "ratelimit": {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": self.url},
        }
