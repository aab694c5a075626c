"""A client that code names itself, outside any request."""

from typing import Any

from django.db.models import Model
from django.http import HttpRequest

from ratelimit_app.core.subject import APPLICATION, ORGANIZATION, USER, subject
from ratelimit_app.identity.address import UNKNOWN
from ratelimit_app.identity.client import Client
from ratelimit_app.identity.context import IdentityContext
from ratelimit_app.identity.credentials import valid_key
from ratelimit_app.identity.keys import endpoint_subject, hashed_subject, method_subject, plain
from ratelimit_app.identity.names import key_prefix, user_subject
from ratelimit_app.policies.snapshot import Snapshot

_NO_REQUEST = HttpRequest()
_LONGEST_ADDRESS = 64
_OWN_NAMES = {"user": USER, "organization": ORGANIZATION, "application": APPLICATION}


class Caller(Client):
    """The value is that of the policy's key part, so code and requests share the counter.

    Where the key has several parts, it is a tuple with a value for each.
    """

    _region = _tier = ""

    def __init__(
        self, context: IdentityContext, snapshot: Snapshot, parts: tuple[str, ...], value: Any
    ) -> None:
        super().__init__(context, snapshot, _NO_REQUEST)
        self.request = None
        if len(parts) == 1:
            self._key = self._take(parts[0], value)
        elif isinstance(value, tuple) and len(value) == len(parts):
            self._key = "|".join(map(self._take, parts, value))
        else:
            self._key = self._take_user(value) or self._opaque(value)
        known = self.api_key.subject if self.api_key else self.user or self.application or self.organization
        unknown = self._key.partition("|")[0] if self.address is UNKNOWN else self.address.subject
        self.name = known or unknown

    @property
    def region(self) -> str:
        return self._region or super().region

    def identify(self) -> None:
        named = self.api_key or self.user or self.organization or self.application
        self.tier = self._tier or (self._find_tier()[0] if named else self.snapshot.default_tier)
        self.identified = True

    def key(self, parts: tuple[str, ...]) -> str:
        return self._key

    def ask(self, function: Any) -> None:
        """The project's functions take a request, and there is none."""

    def _take(self, part: str, value: Any) -> str:
        """Learn what one value says about the client, and name it as that key part would."""
        user = self._take_user(value)
        if part == "global":
            return "global"
        if user:
            return user
        name = ""
        if part in _OWN_NAMES:
            name = subject(_OWN_NAMES[part], plain(value))
            setattr(self, part, name)
        elif part in ("client", "ip", "api_key"):
            name = (part != "ip" and self._take_key(part, value)) or self._take_address(value)
        elif part in ("tier", "region"):
            setattr(self, f"_{part}", str(value))
            name = subject(part, value)
        elif part == "endpoint":
            name = endpoint_subject(str(value))
        elif part == "method":
            name = method_subject(str(value).upper())
        else:
            if part == "token" and isinstance(value, str):
                value = valid_key(value, self.context) or value
            name = hashed_subject(self.context, part, value)
        return name or self._opaque(value)

    def _take_user(self, value: Any) -> str:
        if not hasattr(value, "is_authenticated"):
            return ""
        self.user = user_subject(value)
        if not self.user:
            raise ValueError("An anonymous user names no client. Pass the request, or an address.")
        return self.user

    def _take_key(self, part: str, value: Any) -> str:
        if isinstance(value, Model):
            prefix = getattr(value, "prefix", "")
        else:
            # A prefix is no secret, so it names the key only where nothing else could be meant.
            is_key = part == "api_key" or valid_key(str(value), self.context)
            prefix = key_prefix(str(value)) if is_key else ""
        profile = self.context.clients.key_profile(prefix, str(value))
        key = profile.key if profile else None
        if key is None:
            return ""
        self.api_key, self.user, self.organization = key, self.user or key.owner, key.organization
        return key.subject

    def _take_address(self, value: Any) -> str:
        text = str(value)
        address = self.context.addresses.parse(text) if len(text) <= _LONGEST_ADDRESS else UNKNOWN
        if address is UNKNOWN:
            return ""
        self.address = address
        return address.subject

    def _opaque(self, value: Any) -> str:
        row = isinstance(value, Model)
        return f"id:{self.context.digest(f'{value._meta.label_lower}/{value.pk}' if row else value)}"
