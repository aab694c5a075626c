"""Lengths of time as people write them."""

import re
from decimal import Decimal

SECOND = 1000
MINUTE = 60 * SECOND
HOUR = 60 * MINUTE
DAY = 24 * HOUR
WEEK = 7 * DAY
LONGEST = 366 * DAY

_SPELLINGS = {
    WEEK: ("w", "wk", "week", "weeks"),
    DAY: ("d", "day", "days"),
    HOUR: ("h", "hr", "hrs", "hour", "hours"),
    MINUTE: ("m", "min", "mins", "minute", "minutes"),
    SECOND: ("s", "sec", "secs", "second", "seconds"),
    1: ("ms", "millisecond", "milliseconds"),
}
_UNITS = {spelling: size for size, spellings in _SPELLINGS.items() for spelling in spellings}
_DURATION = re.compile(r"([0-9]{1,12}(?:\.[0-9]{1,3})?)?\s*([a-z]+)")


def parse_duration(text: str) -> int:
    """Return the milliseconds in `30s`, `1.5 hours` or `day`."""
    match = _DURATION.fullmatch(text.strip().lower())
    if not match or match[2] not in _UNITS:
        raise ValueError(f"{text[:40]!r} is not a length of time. Write it like 500ms, 30s, 10m, 1h or 7d.")
    milliseconds = int(Decimal(match[1] or 1) * _UNITS[match[2]])
    if not 0 < milliseconds <= LONGEST:
        raise ValueError(f"{text[:40]!r} must be between 1ms and 366d.")
    return milliseconds


def largest_unit(milliseconds: int) -> tuple[int, int]:
    """Return a count and the largest unit that measures the duration exactly."""
    unit = next(size for size in _SPELLINGS if milliseconds % size == 0)
    return milliseconds // unit, unit


def format_duration(milliseconds: int) -> str:
    count, unit = largest_unit(milliseconds)
    return f"{count}{_SPELLINGS[unit][0]}"
