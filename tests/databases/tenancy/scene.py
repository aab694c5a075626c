"""Runs inside the project: a public schema and two tenants, and ways to call them."""

from asgiref.sync import async_to_sync
from django.contrib import admin
from django.contrib.auth.models import Group, User
from django.db import connection
from django.test import AsyncClient, Client
from django_tenants.utils import schema_context

from tests.databases.tenancy.models import Customer, Domain

SCHEMAS = "public", "acme", "beta"


def create_tenants():
    for schema in SCHEMAS:
        customer = Customer(schema_name=schema)
        customer.save(verbosity=0)
        Domain.objects.create(tenant=customer, domain=f"{schema}.test")


def add_users(key):
    """One in each schema, all with the same primary key."""
    for schema in SCHEMAS:
        with schema_context(schema):
            User.objects.create_superuser(f"{schema}{key}", id=key)


def within(schema, function):
    with schema_context(schema):
        return function()


def join(schema, key, name):
    with schema_context(schema):
        User.objects.get(pk=key).groups.add(Group.objects.create(pk=key, name=name))


def first_group(request):
    return request.user.groups.first()


def schema_of(request):
    return request.tenant.schema_name


def send(schema, key, path="/page/", *, asgi=False, data=None, **headers):
    client = AsyncClient() if asgi else Client()
    if key:
        with schema_context(schema):
            client.force_login(User.objects.get(pk=key))
    host = f"{schema}.test"
    try:
        if asgi:
            # Its `headers` would add a second Host.
            scope = {"method": "GET", "path": path, "headers": [(b"host", host.encode())]}
            return async_to_sync(client.request)(**scope)
        return (client.post if data else client.get)(path, data, headers={"Host": host, **headers})
    finally:
        connection.set_schema_to_public()


def statuses(schemas, *arguments, **options):
    return [send(schema, *arguments, **options).status_code for schema in schemas.split()]


def limits(key):
    return [send(schema, key).headers.get("X-RateLimit-Limit") for schema in SCHEMAS]


def admin_paths():
    """Every URL of the app's admin pages that needs no argument."""
    return [
        f"/admin/ratelimit_app/{model._meta.model_name}/{pattern.pattern}"
        for model, pages in admin.site._registry.items()
        if model._meta.app_label == "ratelimit_app"
        for pattern in pages.urls
        if "<" not in str(pattern.pattern)
    ]
