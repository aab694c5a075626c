"""Making edits so that each is recorded, and can be rolled back."""

from collections.abc import Iterator
from contextlib import contextmanager

from django.db import transaction
from django.db.models import F
from django.utils.translation import gettext as _
from tqdm import tqdm

from ratelimit_app import models
from ratelimit_app.core.validation import InvalidPolicy
from ratelimit_app.models.changes import database
from ratelimit_app.models.policies import Named
from ratelimit_app.policies.edits import KINDS, Edit, normal_form, read_state
from ratelimit_app.policies.stored import Mappings, parse_member

MODELS: dict[str, type[Named]] = {"tier": models.Tier, "region": models.Region, "policy": models.Policy}
_LONGEST_REMARK = 200


@contextmanager
def recording(author: str, source: str, note: str = "") -> Iterator[Mappings]:
    """Run a block as one transaction and one entry in the history. Yields what is stored at its start."""
    using = database()
    with transaction.atomic(using):
        # Writing this row makes editors take turns, on every database.
        revision = models.Revision.objects.using(using)
        if not revision.update(token=F("token")):
            revision.get_or_create(pk=1)
        before = read_state(using)
        yield before
        if edit := Edit.between(before, read_state(using)):
            models.PolicyChange.objects.using(using).create(
                author=_remark(author),
                source=source,
                note=_remark(note),
                touched="".join(mark(each.kind, each.name) for each in edit.differences()),
                before=edit.before,
                after=edit.after,
            )


def _remark(text: str) -> str:
    return "".join(filter(str.isprintable, text))[:_LONGEST_REMARK]


def mark(kind: str, name: str) -> str:
    """What `PolicyChange.touched` holds for one member."""
    return f" {kind}:{name} "


def write(edit: Edit, state: Mappings, *, progress: bool = False) -> None:
    """Apply an edit inside `recording`, whose `state` it is given, or raise InvalidPolicy."""
    differences = edit.differences()
    for kind, name, before, _after in differences:
        if state[kind].get(name) != before:
            raise InvalidPolicy(_("Someone changed it after this preview was made."), policy=name, kind=kind)
    edit.check(state)
    using = database()
    # Policies first, so that they no longer name the tiers and regions that go.
    for kind, name, _before, after in tqdm(differences[::-1], disable=not progress, delay=1, leave=False):
        rows = MODELS[kind].objects.using(using).filter(name=name)
        if after is None:
            rows.delete()
            continue
        value = parse_member(kind, after)
        row = (rows.first() or MODELS[kind]()).assign(value)
        row.save(checked=True, using=using)
        if isinstance(row, models.Policy):
            row.replace_limits(value.limits)


def edit_of(change: models.PolicyChange) -> Edit:
    return Edit(change.before, change.after)


def plan_rollback(change: models.PolicyChange, state: Mappings) -> Edit:
    """Put back the fields that a change touched. Later edits of other fields stay."""
    wanted = {kind: dict(state[kind]) for kind in KINDS}
    for difference in edit_of(change).differences():
        kind, name, before, after = difference
        if before is None:
            wanted[kind].pop(name, None)
        elif after is None:
            wanted[kind][name] = before
        elif now := state[kind].get(name):
            touched = difference.fields()
            kept = {field: value for field, value in now.items() if field not in touched}
            restored = {field: value for field, value in before.items() if field in touched}
            wanted[kind][name] = normal_form(kind, kept | restored)
    return Edit.between(state, wanted)


def undoes_later_edits(change: models.PolicyChange, rollback: Edit) -> list[str]:
    """Name the members in which a rollback also replaces something that was edited afterwards."""
    return [
        each.name
        for each in rollback.differences()
        if any(
            (each.before or {}).get(field) != change.after[each.kind].get(each.name, {}).get(field)
            for field in each.fields()
        )
    ]
