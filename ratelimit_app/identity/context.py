"""What identifying a client needs, prepared once for all requests."""

import hashlib
from typing import Any

from django.conf import settings
from django.utils.encoding import force_bytes

from ratelimit_app.conf import Conf, meta_name
from ratelimit_app.core.clock import Clock
from ratelimit_app.identity.address import AddressReader
from ratelimit_app.identity.directory import Directory
from ratelimit_app.identity.regions import CountryReader

_OUTSIDE_HEADER = "API_KEY_CUSTOM_HEADER"


class IdentityContext:
    def __init__(self, conf: Conf, clock: Clock, directory: Directory) -> None:
        self.conf = conf
        self.clock = clock
        self.directory = directory
        self.addresses = AddressReader(conf)
        self.countries = CountryReader(conf, self.addresses)
        # The last is djangorestframework-api-key's setting.
        headers = (
            meta_name(conf.api_key_header),
            "HTTP_AUTHORIZATION",
            getattr(settings, _OUTSIDE_HEADER, None),
        )
        self.api_key_headers = tuple(dict.fromkeys(filter(None, headers)))
        secret = hashlib.blake2b(force_bytes(settings.SECRET_KEY), person=b"ratelimit_app").digest()
        self._hasher = hashlib.blake2b(key=secret, digest_size=10)

    def digest(self, value: Any) -> str:
        """A keyed hash, so that even a short secret cannot be guessed from what is stored."""
        hasher = self._hasher.copy()
        hasher.update(str(value).encode(errors="surrogatepass"))
        return "#" + hasher.hexdigest()
