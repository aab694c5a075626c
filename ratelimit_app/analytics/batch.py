"""What a process hands on. Times are Unix milliseconds."""

import secrets
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from ratelimit_app.models.rollups import TrafficRollup

MEASURES = tuple(column.name for column in TrafficRollup._meta.fields if column.has_default())
UNNAMED = ""  # stands for the clients that a flood left no room for

# By minute, policy, tier, measure and endpoint.
Totals = Counter[tuple[int, str, str, str, str]]


class Visit(NamedTuple):
    """One client's requests to one endpoint within a minute."""

    client: str
    tier: str
    policies: tuple[str, ...]
    requests: int
    first: int
    last: int
    peaks: tuple[int, ...]  # for each policy, the highest percentage used of a limit, or -1


class Refusal(NamedTuple):
    """One policy's refusals of one client's like requests within a second."""

    client: str
    path: str
    method: str
    policy: str
    tier: str
    endpoint: str
    outcome: str
    shadow: bool
    leads: bool  # when several policies refuse a request, one of them stands for it
    requests: int
    first: int
    last: int
    retry: int  # from the first, or NEVER


@dataclass(slots=True)
class Batch:
    """Totals are exact. Details name clients, and are the first to go when there is no room."""

    token: str = field(default_factory=lambda: secrets.token_hex(16))
    totals: Totals = field(default_factory=Counter)
    details: list[str] = field(default_factory=list)  # each is JSON: [requests, visits, refusals]
    troubles: dict[str, int] = field(default_factory=dict)  # when each was last seen

    def __bool__(self) -> bool:
        return bool(self.totals or self.details or self.troubles)


def storable(text: str, longest: int) -> str:
    """Text that every database takes: short, with no control character and no lone surrogate."""
    text = text[:longest]
    if not text.isprintable():
        text = "".join(letter if letter.isprintable() else "\ufffd" for letter in text)
    return text
