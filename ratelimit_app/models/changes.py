"""How an edit, made in any way through the ORM, becomes known to every process.

An edit of the policies writes a random token in its own transaction. An edit that concerns single clients
appends their subjects to a journal, so that it holds no lock that other edits wait for.
"""

import secrets
import weakref
from collections.abc import Collection, Iterable
from itertools import islice
from typing import Any, ClassVar, Self, TypeVar

from django.db import models, router, transaction

from ratelimit_app.core.subject import LONGEST_SUBJECT

# What can change, besides a subject.
POLICIES = "policies"
ALL_CLIENTS = "*"

JOURNAL_LENGTH = 2000
_MOST_NAMED = 200


class Revision(models.Model):
    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    token = models.CharField(max_length=32)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.token


class ClientChange(models.Model):
    subject = models.CharField(max_length=LONGEST_SUBJECT)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return self.subject


def database() -> str:
    """The alias that edits go to. Reloads read it too, since a replica may lag behind the token."""
    return router.db_for_write(Revision)


class LocalEdits:
    """What this process changed, so that it need not wait to hear of it."""

    def __init__(self) -> None:
        self.count = 0
        self.uncommitted: weakref.WeakSet[_Edit] = weakref.WeakSet()
        self._changed: set[str] = set()

    def add(self, changed: Iterable[str]) -> None:
        self._changed.update(changed)
        if len(self._changed) > JOURNAL_LENGTH:
            self._changed.update((POLICIES, ALL_CLIENTS))
            self._changed.intersection_update((POLICIES, ALL_CLIENTS))
        self.count += 1

    def take(self) -> set[str]:
        changed = self._changed.copy()
        self._changed -= changed
        return changed


local_edits = LocalEdits()


def _append(subjects: Iterable[str]) -> None:
    ClientChange.objects.using(database()).bulk_create(ClientChange(subject=subject) for subject in subjects)


class _Edit:
    """An on-commit callback. Django drops it on a rollback, which is the only sign of one."""

    def __init__(self, changed: Collection[str]) -> None:
        self.changed = changed
        self.subjects = [subject for subject in changed if subject != POLICIES]
        self.committed = False

    def commit(self) -> None:
        self.committed = True
        local_edits.add(self.changed)
        if self.subjects:
            # Readers go by id, and have moved past the ids that a long transaction took.
            _append(self.subjects)
            journal = ClientChange.objects.using(database())
            journal.filter(pk__lte=journal.latest("pk").pk - JOURNAL_LENGTH).delete()

    def __del__(self, edits: LocalEdits = local_edits) -> None:
        edits.add(self.changed)
        if self.subjects and not self.committed:
            edits.add([ALL_CLIENTS])


def announce(changed: Iterable[str], using: str, *, own_rows: bool = True) -> None:
    """Make a change live: at once here, and in other processes when the transaction on `using` commits.

    A change to the project's rows writes nothing in its transaction, so a fault in our tables cannot fail it.
    """
    names = set(changed)
    if len(names) > _MOST_NAMED:
        names = {ALL_CLIENTS}
    if POLICIES in names:
        Revision.objects.using(using).update_or_create(pk=1, defaults={"token": secrets.token_hex(16)})
    edit = _Edit(names)
    if own_rows:
        _append(edit.subjects)
    local_edits.uncommitted.add(edit)
    local_edits.add(names)
    transaction.on_commit(edit.commit, using, robust=True)


_Row = TypeVar("_Row", bound="Tracked")


def _changes_in(rows: Iterable["Tracked"]) -> set[str]:
    first = list(islice(rows, _MOST_NAMED + 1))
    changed = {name for row in first for name in row.changes()}
    return changed if len(first) <= _MOST_NAMED or POLICIES in changed else {ALL_CLIENTS}


class TrackedQuerySet(models.QuerySet[_Row]):
    """Announces the bulk edits that send no signal."""

    def _for_writing(self) -> Self:
        return self.using(self._db or router.db_for_write(self.model))  # type: ignore[attr-defined]

    def update(self, **kwargs: Any) -> int:
        rows = self._for_writing()
        with transaction.atomic(rows.db):
            before = list(rows[: _MOST_NAMED + 1])
            count = super().update(**kwargs)
            after = self.model._base_manager.using(rows.db).filter(pk__in=[row.pk for row in before])
            announce(_changes_in(before) | _changes_in(after), rows.db)
        return count

    def bulk_create(self, objs: Iterable[_Row], *args: Any, **kwargs: Any) -> list[_Row]:
        using = self._for_writing().db
        with transaction.atomic(using):
            created = super().bulk_create(objs, *args, **kwargs)
            announce(_changes_in(created), using)
        return created


class Tracked(models.Model):
    """A row that processes keep in memory. A subclass's Meta must inherit this one's."""

    objects: ClassVar[models.Manager[Self]] = TrackedQuerySet.as_manager()

    class Meta:
        abstract = True
        base_manager_name = "objects"

    def save(self, **kwargs: Any) -> None:
        using = kwargs.get("using") or router.db_for_write(type(self), instance=self)
        with transaction.atomic(using):
            # The row may be leaving one subject for another.
            before = _changes_in(type(self).objects.using(using).filter(pk=self.pk)) if self.pk else set()
            super().save(**kwargs)
            if left := before - set(self.changes()):
                announce(left, using)

    def changes(self) -> Iterable[str]:
        """What must be reloaded when this row changes."""
        return [POLICIES]


def announce_row(instance: Tracked, using: str, **kwargs: Any) -> None:
    """Receives post_save and post_delete, which fixtures and cascades send too."""
    announce(instance.changes(), using)
