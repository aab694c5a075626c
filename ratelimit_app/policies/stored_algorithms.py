"""Usage is kept by algorithm, so a file that names none must not change the stored one."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from typing import Any

from ratelimit_app.core import readers
from ratelimit_app.core.policy import Limit, Policy
from ratelimit_app.core.validation import MOST_LIMITS, parse_limit


def with_stored_algorithms(entry: Any, stored: Mapping[str, Policy]) -> Any:
    """A file's policy with those algorithms filled in. A faulty one is left as it is, for validation."""
    with suppress(ValueError):
        name, limits = _spelling(entry, "name"), _spelling(entry, "limits")
        if name in entry and limits in entry and (before := stored.get(readers.name(entry[name]))):
            return {**entry, limits: _filled_in(readers.entries(entry[limits], MOST_LIMITS), before.limits)}
    return entry


def _filled_in(entries: list[Any], before: Sequence[Limit]) -> list[Any]:
    rows = [{"rate": entry} if isinstance(entry, str) else entry for entry in entries]
    claims = [
        (_rank(row, limit, stored), index, position)
        for index, (row, limit) in enumerate(zip(rows, map(parse_limit, rows), strict=True))
        for position, stored in enumerate(before)
        if stored.rate
        and _place(limit) == _place(stored)
        and (_leaves_it_out(row) or limit.algorithm is stored.algorithm)
    ]
    kept, taken = {}, set()
    for _, index, position in sorted(claims):
        if index not in kept and position not in taken:
            row = {**rows[index], _spelling(rows[index], "algorithm"): str(before[position].algorithm)}
            with suppress(ValueError):
                parse_limit(row)
                kept[index] = row
                taken.add(position)
    return [kept.get(index, row) for index, row in enumerate(rows)]


def _rank(row: Any, limit: Limit, stored: Limit) -> tuple[bool, bool, bool]:
    """The first claim to an algorithm is that of a row that names it, then of one whose rate is unchanged."""
    return _leaves_it_out(row), limit.rate != stored.rate, limit.algorithm is not stored.algorithm


def _leaves_it_out(row: Any) -> bool:
    field = _spelling(row, "algorithm")
    return readers.is_blank(row.get(field))


def _place(limit: Limit) -> tuple[str, str, int | None]:
    return limit.tier, limit.region, limit.rate.period if limit.rate else None


def _spelling(mapping: Any, field: str) -> Any:
    """Files may write a field's name in any letter case."""
    if not isinstance(mapping, Mapping):
        raise ValueError
    return next((name for name in mapping if str(name).strip().lower() == field), field)
