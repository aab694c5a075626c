"""Whoever is trying a password."""

from django.http import HttpRequest

from ratelimit_app.core.policy import ANONYMOUS, USERNAME
from ratelimit_app.identity.client import Client
from ratelimit_app.identity.context import IdentityContext
from ratelimit_app.identity.keys import hashed_subject
from ratelimit_app.policies.snapshot import Snapshot


class LoginClient(Client):
    """`known_as` names a browser or an address that has signed in with this name, to use its own counters."""

    def __init__(
        self, context: IdentityContext, snapshot: Snapshot, http: HttpRequest, name: str, known_as: str = ""
    ) -> None:
        super().__init__(context, snapshot, http)
        self._account = hashed_subject(context, USERNAME, name) or self.address.subject
        self._known_as = known_as

    def identify(self) -> None:
        """Nobody is signed in yet, and asking could start the very authentication that is under way."""
        self.tier, self.tier_source, self.identified = ANONYMOUS, "anonymous", True

    def key(self, parts: tuple[str, ...]) -> str | None:
        values = [self._account if part == USERNAME else Client.key(self, (part,)) for part in parts]
        if None in values:
            return None
        # A counter by address is that address's own already.
        if self._known_as and self._known_as not in values:
            values = [self._account, self._known_as]
        return "|".join(map(str, values))
