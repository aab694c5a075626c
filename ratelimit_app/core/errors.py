"""The one error of validation, and the reading of a mapping's fields that gives it its place."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from typing import Any

from ratelimit_app.core.readers import is_blank, shown, suggestion


class InvalidPolicy(ValueError):
    """`policy` names the policy, or the tier or region if `kind` says so. `row` counts limits from 1."""

    def __init__(
        self, cause: str, field: str = "", *, policy: str = "", kind: str = "policy", row: int = 0
    ) -> None:
        super().__init__(cause)
        self.cause = cause
        self.field = field
        self.policy = policy
        self.kind = kind
        self.row = row

    def __str__(self) -> str:
        places = [
            self.policy and f"{self.kind} {shown(self.policy)}",
            self.row and f"limit {self.row}",
            self.field and f"field {shown(self.field)}",
        ]
        place = ", ".join(part for part in places if part)
        return f"{place[0].upper()}{place[1:]}: {self.cause}" if place else self.cause


@contextmanager
def inside(kind: str, mapping: Any) -> Iterator[None]:
    """Say which policy, tier or region an error is in."""
    try:
        yield
    except InvalidPolicy as error:
        items = mapping.items() if isinstance(mapping, Mapping) else ()
        names = [value for field, value in items if str(field).lower() == "name" and isinstance(value, str)]
        error.kind, error.policy = kind, names[0] if names else ""
        raise


def read_fields(mapping: Any, readers: Mapping[str, Callable[[Any], Any]], *required: str) -> dict[str, Any]:
    """Read each field with its reader. Blank fields count as left out."""
    if not isinstance(mapping, Mapping):
        raise InvalidPolicy(f"Expected fields such as {', '.join(list(readers)[:3])}, not {shown(mapping)}.")
    values, seen = {}, set()
    for spelling, value in mapping.items():
        field = str(spelling).strip().lower()
        if field not in readers:
            raise InvalidPolicy(f"There is no such field. {suggestion(field, readers)}", field)
        if field in seen:
            raise InvalidPolicy("It is given twice. Keep one.", field)
        seen.add(field)
        try:
            if not is_blank(value):
                values[field] = readers[field](value)
        except InvalidPolicy as error:
            if not (error.row or error.policy):
                error.field = f"{field}.{error.field}".rstrip(".")
            raise
        except ValueError as error:
            raise InvalidPolicy(str(error), field) from None
    for field in required:
        if values.get(field, ()) == ():
            raise InvalidPolicy("It is missing. Give it a value.", field)
    return values
