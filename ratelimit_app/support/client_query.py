"""Whom an operator is asking about."""

import re
from dataclasses import dataclass

from django.utils.translation import gettext as _

from ratelimit_app.core.subject import (
    ADDRESS,
    API_KEY,
    APPLICATION,
    CLIENT_KINDS,
    NETWORK,
    ORGANIZATION,
    USER,
    split_subject,
)
from ratelimit_app.engine import runtime
from ratelimit_app.engine.engine import Engine
from ratelimit_app.identity import names
from ratelimit_app.models import AccessRule, ApiKey, Override, TierAssignment


class SupportError(Exception):
    """The message is for the operator."""


@dataclass(frozen=True, slots=True)
class ClientQuery:
    client: str = ""  # the subject of a user, organization, API key or application
    address: str = ""  # one address, without a port or prefix
    value: str = ""  # of a key part that a request carries, such as the name typed into a login form

    def __bool__(self) -> bool:
        return bool(self.client or self.address or self.value)

    @property
    def subject(self) -> str:
        """The name under which refusals are logged, or ""."""
        return self.client or (self.address and names.find(ADDRESS, self.address))


def working_engine() -> Engine:
    engine = runtime.engine()
    if engine is None:
        raise SupportError(_("Rate limiting is switched off by the ENABLED setting, so nobody is refused."))
    if not engine.snapshot.loaded:
        raise SupportError(_("The policies cannot be read from the database. Has migrate been run?"))
    return engine


def read_address(text: str) -> str:
    """An IPv6 address stays exact, since a rule may name less than the network that it is counted under."""
    names.find(ADDRESS, text)
    return text.strip().removeprefix(f"{ADDRESS}:").partition("/")[0]


def find_client(text: str) -> str:
    """The one subject that a search means; else UnknownClient.

    Any text could name an organization, so it does only if it starts with `org:` or a row has that name.
    """
    kind = text.partition(":")[0]
    if kind in CLIENT_KINDS and ":" in text:
        # A key that was deleted is still in the log.
        return text if re.fullmatch("key:[A-Za-z0-9]{1,12}", text) else names.find(kind, text)
    possible = names.matches(text)
    found = [name for name in possible if _is_known(name)]
    if len(found) > 1:
        choices = ", ".join(f"{each} ({name})" for each, name in names.describe(found).items())
        raise names.UnknownClient(_("That could mean several. Write one of: %s.") % choices)
    if found:
        return found[0]
    # Each of these raises, with its own account of what is wrong.
    if any(name.startswith(f"{NETWORK}:") for name in possible):
        return names.find(ADDRESS, text)
    return names.find(API_KEY if text.startswith("rl_") else USER, text)


def _is_known(name: str) -> bool:
    kind, value = split_subject(name)
    if kind != ORGANIZATION:
        return kind in (USER, API_KEY, APPLICATION, ADDRESS)
    tables = TierAssignment, Override, AccessRule
    return ApiKey.objects.filter(organization=value).exists() or any(
        table.objects.filter(subject=name).exists() for table in tables
    )
