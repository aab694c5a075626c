"""What a process hands on. Times are Unix milliseconds."""

import json
import re
import secrets
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple
from urllib.parse import quote

from ratelimit_app.analytics.tables import highest_character
from ratelimit_app.core.subject import LONGEST_SUBJECT
from ratelimit_app.models.log import LONGEST_NAME, LONGEST_PATH
from ratelimit_app.models.rollups import ALL_POLICIES, TrafficRollup

MEASURES = tuple(column.name for column in TrafficRollup._meta.fields if column.has_default())
UNNAMED = ""  # stands for the clients that a flood left no room for
LONGEST_METHOD = 10
_LEADING_COUNT = re.compile(r"\[(\d{1,9}),")
_REFUSAL_TEXTS = LONGEST_SUBJECT, LONGEST_PATH, LONGEST_METHOD, LONGEST_NAME, LONGEST_NAME, LONGEST_PATH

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
    errors: dict[str, int] = field(default_factory=dict)  # when each was last seen

    def __bool__(self) -> bool:
        return bool(self.totals or self.details or self.errors)

    @property
    def requests(self) -> int:
        return sum(n for key, n in self.totals.items() if (key[1], key[3]) == (ALL_POLICIES, "requests"))

    @property
    def detailed_requests(self) -> int:
        """Read without parsing the details, which may be damaged."""
        return sum(int(found[1]) for text in self.details if (found := _LEADING_COUNT.match(text)))

    def read_details(self) -> tuple[list[Visit], list[Refusal]]:
        """Text is made storable here, so that no request pays for it."""
        visits, refusals = [], []
        for text in self.details:
            _, visit_rows, refusal_rows = json.loads(text)
            for client, tier, names, requests, first, last, peaks in visit_rows:
                who = storable(client, LONGEST_SUBJECT), storable(tier, LONGEST_NAME)
                policies = tuple(storable(name, LONGEST_NAME) for name in names)
                visits.append(Visit(*who, policies, requests, first, last, tuple(peaks)))
            for row in refusal_rows:
                texts = map(storable, row, _REFUSAL_TEXTS)
                refusals.append(Refusal._make([*texts, *row[len(_REFUSAL_TEXTS) :]]))
        return visits, refusals


def storable(text: str, longest: int) -> str:
    """Text that the database takes: short, with no control character and no lone surrogate.

    What its connection cannot carry is percent-encoded, as in a URL.
    """
    text = text[:longest]
    if not text.isprintable():
        text = "".join(letter if letter.isprintable() else "\ufffd" for letter in text)
    if not text.isascii() and max(text) > (highest := highest_character()):
        text = "".join(letter if letter <= highest else quote(letter) for letter in text)[:longest]
    return text
