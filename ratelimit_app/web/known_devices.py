"""The browsers and addresses that have signed in with a name.

They are tied to the name exactly as it was typed. Were it folded, the owner of `ánn` would be known to `ann`.
"""

from contextlib import suppress

from django.conf import settings
from django.core.signing import BadSignature, Signer
from django.http.response import HttpResponseBase

from ratelimit_app.core.duration import DAY, SECOND
from ratelimit_app.core.policy import Algorithm, Limit, Policy
from ratelimit_app.core.rate import Rate
from ratelimit_app.engine.checks import build_check
from ratelimit_app.engine.engine import Engine
from ratelimit_app.engine.pipeline import apply
from ratelimit_app.engine.refunds import Change, adjust
from ratelimit_app.engine.state import RequestState
from ratelimit_app.engine.steps import run
from ratelimit_app.identity.client import Client
from ratelimit_app.identity.names import user_model
from ratelimit_app.models import tenants
from ratelimit_app.policies.counters import build_effective
from ratelimit_app.store.base import PEEK
from ratelimit_app.web.requests import host_of

COOKIE = "ratelimit_browser"

_LIFETIME = 90 * DAY
_RENEW_WITHIN = _LIFETIME - DAY
_MOST_NAMES = 5  # in one cookie
_LONGEST_ENTRY = 100

# An address is known for as long as this counter is full. No stored policy has a dot in its name.
_SIGNED_IN = build_effective(Policy("logins.known"), [Limit(Rate(1, _LIFETIME), Algorithm.SLIDING_LOG)])


class Device:
    """Where one login comes from."""

    def __init__(self, engine: Engine, client: Client, name: str) -> None:
        self._http, self._address = client.http, client.address.subject
        self._now = int(engine.clock.time())
        # Another host or tenant may be another site, with other people behind the same names.
        account = ascii((host_of(client.http), tenants.scoped(user_model(), name)))
        self._signer = Signer(salt=f"{__name__}{account}")
        # Not random, or each further login would be a fresh allowance of guesses.
        self._id = engine.identity.digest((account, self._address)).lstrip("#")
        self._browser, self._expiry, self._other_entries = self._read_cookie()
        self._state = RequestState(engine, client)
        self._mark = build_check(self._state, _SIGNED_IN, f"device:#{self._id}", 1)
        run(apply(self._state, [self._mark], PEEK))

    @property
    def known_as(self) -> str:
        """A subject, or "" for a stranger."""
        if self._browser:
            return f"browser:#{self._browser}"
        return self._address if self._mark.retry else ""

    def remember_address(self) -> None:
        if self._mark.retry < _RENEW_WITHIN:
            run(adjust(self._state, [Change(self._mark, result, 1) for result in self._mark.results]))

    def remember_browser(self, response: HttpResponseBase) -> None:
        if self._expiry - self._now >= _RENEW_WITHIN // SECOND:
            return
        entry = self._signer.sign(f"{self._browser or self._id}.{self._now + _LIFETIME // SECOND}")
        response.set_cookie(
            COOKIE,
            "|".join([entry, *self._other_entries][:_MOST_NAMES]),
            max_age=_LIFETIME // SECOND,
            secure=settings.SESSION_COOKIE_SECURE or self._http.is_secure(),
            httponly=True,
            samesite="Lax",
        )

    def _read_cookie(self) -> tuple[str, int, list[str]]:
        entries = self._http.COOKIES.get(COOKIE, "").split("|")[:_MOST_NAMES]
        entries = [each for each in entries if 0 < len(each) <= _LONGEST_ENTRY and each.isascii()]
        for entry in entries:
            with suppress(BadSignature):
                browser, expiry = self._signer.unsign(entry).split(".")
                others = [each for each in entries if each != entry]
                return (browser, int(expiry), others) if self._now < int(expiry) else ("", 0, others)
        return "", 0, entries
