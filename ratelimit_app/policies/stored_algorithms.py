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
    free = dict.fromkeys((_place(limit), limit.algorithm) for limit in before if limit.rate)
    undecided = []
    # A row that names its algorithm has the first claim to it.
    for index in sorted(range(len(rows)), key=lambda index: _leaves_it_out(rows[index])):
        limit = parse_limit(rows[index])
        if (_place(limit), limit.algorithm) in free:
            del free[_place(limit), limit.algorithm]
        elif limit.rate and _leaves_it_out(rows[index]):
            undecided.append((index, _place(limit)))
    for index, place in undecided:
        for algorithm in [algorithm for where, algorithm in free if where == place]:
            with suppress(ValueError):
                parse_limit(kept := {**rows[index], _spelling(rows[index], "algorithm"): str(algorithm)})
                rows[index] = kept
                del free[place, algorithm]
                break
    return rows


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
