"""A client that code names itself, outside any request."""

from typing import Any

from django.http import HttpRequest

from ratelimit_app.core.subject import ORGANIZATION, USER, subject
from ratelimit_app.identity.address import UNKNOWN
from ratelimit_app.identity.client import Client
from ratelimit_app.identity.context import IdentityContext
from ratelimit_app.policies.snapshot import Snapshot

_NO_REQUEST = HttpRequest()


class Caller(Client):
    """Where a policy has one key part, the value is that part's, so code and requests share the counter."""

    def __init__(
        self, context: IdentityContext, snapshot: Snapshot, parts: tuple[str, ...], value: Any
    ) -> None:
        super().__init__(context, snapshot, _NO_REQUEST)
        self.request = None
        part = parts[0] if len(parts) == 1 else ""
        if hasattr(value, "is_authenticated"):
            self.name = self.user = subject(USER, value.pk)
        elif part == "user":
            self.name = self.user = subject(USER, value)
        elif part == "organization":
            self.name = self.organization = subject(ORGANIZATION, value)
        elif part == "ip" and (address := context.addresses.parse(str(value))) is not UNKNOWN:
            self.name, self.address = address.subject, address
        else:
            self.name = f"id:{context.digest(value)}"
        self._key = "global" if part == "global" else self.name

    def identify(self) -> None:
        named = self.user or self.organization
        self.tier = self._find_tier()[0] if named else self.snapshot.default_tier
        self.identified = True

    def key(self, parts: tuple[str, ...]) -> str:
        return self._key

    def ask(self, function: Any) -> None:
        """The project's functions take a request, and there is none."""
