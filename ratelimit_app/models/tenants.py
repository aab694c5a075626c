"""django-tenants, where a project has it.

This app's tables are in the public schema, and serve all tenants. But each tenant has its own user 1, so a
key from a tenant's own table is written with its schema: `acme::1`.
"""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from functools import cache
from typing import Any, TypeVar

from django.apps import AppConfig, apps
from django.conf import settings
from django.db import DEFAULT_DB_ALIAS, connections
from django.db.models import Model

from ratelimit_app.core.blocking import about_to_block

_SEPARATOR = "::"
_READ_FROM = "_ratelimit_schema"  # on a row that was read from another schema than the current one

_Value = TypeVar("_Value")


@cache
def installed() -> bool:
    return apps.is_installed("django_tenants")


def current() -> str:
    """The schema that this thread works in, or "" for the public one. May raise WouldBlock."""
    if not installed():
        return ""
    about_to_block()  # an event loop has connections of its own, which no middleware has set to the tenant
    schema: str = getattr(_connection(), "schema_name", "")
    return "" if schema == _public() else schema


def is_shared(app: AppConfig) -> bool:
    """Whether the public schema has the app's tables."""
    return not installed() or _is_listed(app, public=True)


def is_per_tenant(app: AppConfig) -> bool:
    return installed() and _is_listed(app, public=False)


@cache
def has_own_table(model: Any) -> bool:
    """Whether each tenant has one. None stands for the user model of a project without users."""
    return model is not None and is_per_tenant(model._meta.concrete_model._meta.app_config)


def scoped(model: Any, key: Any, row: Any = None) -> Any:
    """A key of the model's table in the current schema, made unique among all tenants."""
    if not has_own_table(model):
        return key
    schema = getattr(row, _READ_FROM, None)
    return _join(current() if schema is None else schema, key)


def key_of(row: Model) -> Any:
    return scoped(row._meta.model, row.pk, row)


def split(model: Any, key: str) -> tuple[str, str]:
    """The reverse of `scoped`: the schema, and the key there."""
    schema, separator, own = key.partition(_SEPARATOR)
    return (schema, own) if separator and has_own_table(model) else ("", key)


def qualified(model: Any, key: Any) -> Any:
    """A key as a person or a project's code gives it: of the current schema, unless it names one."""
    return key if split(model, str(key))[0] else scoped(model, key)


def tenant_of(schema: str) -> Any:
    """The row that django-tenants' middleware sets as `request.tenant`, or None."""
    tenant = _connection().tenant
    if isinstance(tenant, Model) and getattr(tenant, "schema_name", None) == schema:
        return tenant
    from django_tenants.utils import get_tenant_model

    return get_tenant_model()._base_manager.filter(schema_name=schema).first()


def is_local(model: Any, key: str) -> bool:
    """Whether a scoped key names a row of the table that queries reach just now."""
    return not has_own_table(model) or split(model, key)[0] == current()


def gather(
    model: Any, keys: Iterable[str], read: Callable[[list[str]], Iterable[tuple[Any, _Value]]]
) -> list[tuple[str, _Value]]:
    """Read by scoped keys, in whichever schemas they name. `read` takes and gives keys of one schema."""
    by_schema = defaultdict(list)
    for key in keys:
        schema, own = split(model, key)
        by_schema[schema].append(own)
    found = []
    for schema, own_keys in by_schema.items():
        with visiting(model, schema) as has_table:
            for own, value in read(own_keys) if has_table else ():
                if isinstance(value, Model):
                    setattr(value, _READ_FROM, schema)
                found.append((str(_join(schema, own)), value))
    return found


@contextmanager
def visiting(model: Any, schema: str) -> Iterator[bool]:
    """Work in a schema, and say whether it has the model's table.

    Without one, as when the tenant is deleted, PostgreSQL would answer from the public schema.
    """
    if not has_own_table(model):
        yield True
        return
    from django_tenants.postgresql_backend.base import is_valid_schema_name

    if schema and not is_valid_schema_name(schema):
        yield False
        return
    connection = _connection()
    before = connection.tenant, connection.include_public_schema
    connection.set_schema(schema or _public())
    try:
        yield model._meta.db_table in connection.introspection.table_names(include_views=True)
    finally:
        connection.set_tenant(*before)


def _join(schema: str, key: Any) -> Any:
    return f"{schema}{_SEPARATOR}{key}" if schema else key


def _connection() -> Any:
    return connections[getattr(settings, "TENANT_DB_ALIAS", DEFAULT_DB_ALIAS)]


def _public() -> str:
    return getattr(settings, "PUBLIC_SCHEMA_NAME", "public")


def _is_listed(app: AppConfig, *, public: bool) -> bool:
    if getattr(settings, "HAS_MULTI_TYPE_TENANTS", False):
        types = getattr(settings, "TENANT_TYPES", {})
        listed = {name for kind in types if (kind == _public()) == public for name in types[kind]["APPS"]}
    else:
        listed = set(getattr(settings, "SHARED_APPS" if public else "TENANT_APPS", ()))
    return not listed.isdisjoint([app.name, f"{app.__module__}.{type(app).__name__}"])
