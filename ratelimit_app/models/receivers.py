"""Signal receivers that keep processes in step with this app's rows, and with users and groups."""

from collections.abc import Callable
from functools import wraps
from typing import Any

from django.apps import AppConfig, apps
from django.contrib.auth import get_user_model
from django.db import DatabaseError, connections, router, transaction
from django.db.models import Model
from django.db.models.signals import m2m_changed, post_delete, post_migrate, post_save

from ratelimit_app import process
from ratelimit_app.core.subject import USER, subject
from ratelimit_app.models import external_keys
from ratelimit_app.models.changes import (
    ALL_CLIENTS,
    POLICIES,
    Revision,
    Tracked,
    announce,
    announce_row,
    database,
)
from ratelimit_app.models.clients import AccessRule, ApiKey, Override, TierAssignment


def connect(app: AppConfig) -> None:
    for model in app.get_models():
        if issubclass(model, Tracked):
            post_save.connect(announce_row, model)
            post_delete.connect(announce_row, model)
    post_migrate.connect(_migrated, app)
    external_keys.connect()
    if not apps.is_installed("django.contrib.auth"):
        return
    user_model = get_user_model()
    post_delete.connect(_user_deleted, user_model)
    if through := getattr(getattr(user_model, "groups", None), "through", None):
        m2m_changed.connect(_membership_changed, through)
        # Django sends no signal when one of these rows is written itself, as by an admin inline.
        user_id = through._meta.get_field(user_model._meta.get_field("groups").m2m_field_name()).attname
        through.save_base = _announcing(through.save_base, user_id)
        through.delete = _announcing(through.delete, user_id)
        post_save.connect(_group_changed, "auth.Group")
        post_delete.connect(_group_changed, "auth.Group")


def _migrated(using: str, **kwargs: Any) -> None:
    """Data migrations and `flush` edit rows without the real models."""
    if using == database() and Revision._meta.db_table in connections[using].introspection.table_names():
        announce([POLICIES, ALL_CLIENTS], using)


def _user_deleted(instance: Model, **kwargs: Any) -> None:
    user = subject(USER, instance.pk)
    try:
        with transaction.atomic(database()):
            for model in TierAssignment, Override, AccessRule:
                model.objects.filter(subject=user).delete()
            ApiKey.objects.filter(owner=user).update(revoked=True)
    except DatabaseError as error:
        process.report("database", "Cannot remove the plan and API keys of %s, now deleted: %s", user, error)


def _membership_changed(
    instance: Model, action: str, reverse: bool, pk_set: set[Any] | None, using: str, **kwargs: Any
) -> None:
    if action.startswith("post_"):
        users = pk_set if reverse else {instance.pk}
        changed = [ALL_CLIENTS] if users is None else [subject(USER, pk) for pk in users]
        announce(changed, using, own_rows=False)


def _announcing(write: Callable[..., Any], user_id: str) -> Callable[..., Any]:
    @wraps(write)
    def write_and_announce(row: Model, *args: Any, **kwargs: Any) -> Any:
        using = kwargs.get("using") or router.db_for_write(type(row), instance=row)
        stored = type(row)._base_manager.using(using).filter(pk=row.pk)
        users = {getattr(row, user_id), *(stored.values_list(user_id, flat=True) if row.pk else ())}
        result = write(row, *args, **kwargs)
        announce([subject(USER, pk) for pk in users], using, own_rows=False)
        return result

    return write_and_announce


def _group_changed(using: str, created: bool = False, **kwargs: Any) -> None:
    if not created:
        announce([ALL_CLIENTS], using, own_rows=False)
