"""How the analytics tables are reached."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from datetime import UTC, datetime
from typing import Any, TypeVar

from django.conf import settings
from django.db import connections, router, transaction
from django.db.models import Model, QuerySet
from django.utils import timezone

from ratelimit_app.core.clock import process_clock
from ratelimit_app.models.rollups import Sighting, TrafficRollup

ROLLED_UP = "job:rollup"
PRUNED = "job:prune"
TROUBLE = "trouble:"
_CHUNK = 900  # SQLite may take no more than 999 parameters

_Row = TypeVar("_Row", bound=Model)
_Item = TypeVar("_Item")


def database() -> str:
    """The alias of all these tables, which are written in one transaction."""
    return router.db_for_write(TrafficRollup)


def rows(model: type[_Row]) -> QuerySet[_Row]:
    """For writing, and for the reads that a write depends on."""
    return model._default_manager.using(database())


@contextmanager
def sole_writer() -> Iterator[None]:
    """A transaction that other writers wait for. An UPDATE takes the lock, as every database has that."""
    lock = rows(Sighting).filter(name=ROLLED_UP)
    if not lock.exists():
        rows(Sighting).bulk_create([Sighting(name=ROLLED_UP)], ignore_conflicts=True)
    with transaction.atomic(database()):
        lock.update(at=now())
        yield


def save_all(model: type[_Row], changed: Iterable[_Row], fields: Iterable[str]) -> None:
    """Insert new rows and update old ones. As an upsert, since bulk_update is many times slower."""
    names_target = connections[database()].features.supports_update_conflicts_with_target  # not on MySQL
    rows(model).bulk_create(
        changed,
        batch_size=2000,
        update_conflicts=True,
        update_fields=list(fields),
        unique_fields=["pk"] if names_target else None,
    )


def delete_all(model: type[Model], keys: Sequence[Any]) -> None:
    for chunk in chunks(keys):
        rows(model).filter(pk__in=chunk).delete()


def chunks(items: Sequence[_Item]) -> Iterator[Sequence[_Item]]:
    return (items[start : start + _CHUNK] for start in range(0, len(items), _CHUNK))


def now() -> int:
    return round(process_clock.time() * 1000)


def as_datetime(milliseconds: int) -> datetime:
    """In the form that the project's database takes."""
    moment = datetime.fromtimestamp(milliseconds / 1000, UTC)
    return moment if settings.USE_TZ else timezone.make_naive(moment, timezone.get_default_timezone())
