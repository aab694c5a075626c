"""A django-tenants project on PostgreSQL and Redis, where every schema has a user with the same key."""

import itertools

import pytest

from tests.project import settings as project
from tests.servers import Redis, Site

POLICIES = """
    version: 1
    tiers: [{name: free, default: true}, {name: pro, groups: [paying]}]
    policies:
      - {name: page, paths: [/page/], limits: [{rate: 1/hour}, {rate: 9/hour, tier: pro}]}
      - {name: team, paths: [/team/], key: [organization], limits: [1/hour]}
      - {name: item, paths: [/items/*], key: ["url:pk"], limits: [1/hour]}
      - {name: member, paths: [/member/], key: [user], limits: [1/hour]}
      - {name: quota, paths: [/quota/], key: [tenant], limits: [1/hour]}
      - {name: form, paths: [/form/], key: ["body:username"], limits: [1/hour]}
"""
PRELUDE = """
from ratelimit_app import clients, limiter
from ratelimit_app.identity import names
from ratelimit_app.models import ApiKey, TierAssignment
from tests.databases.tenancy.scene import *
"""
SHARED = ["django_tenants", "tests.databases.tenancy", *project.INSTALLED_APPS]
OWN = [f"django.contrib.{name}" for name in ("admin", "auth", "contenttypes", "sessions")]
KEYS = itertools.count(1)


def tenant_site(postgres, **settings):
    usual = {
        "INSTALLED_APPS": SHARED,
        "SHARED_APPS": SHARED,
        "TENANT_APPS": OWN,
        "TENANT_MODEL": "tenancy.Customer",
        "TENANT_DOMAIN_MODEL": "tenancy.Domain",
        "DATABASE_ROUTERS": ["django_tenants.routers.TenantSyncRouter"],
        "MIDDLEWARE": ["django_tenants.middleware.main.TenantMainMiddleware", *project.MIDDLEWARE],
        "ROOT_URLCONF": "tests.databases.tenancy.urls",
        "RATELIMIT_APP": {
            "ORGANIZATION_RESOLVER": "tests.databases.tenancy.scene.first_group",
            "KEYS": {"tenant": "tests.databases.tenancy.scene.schema_of"},
        },
    }
    site = Site(postgres=postgres, migrate=False, **usual | settings)
    site.settings["DATABASES"]["default"]["ENGINE"] = "django_tenants.postgresql_backend"
    return site


@pytest.fixture(scope="module")
def site(postgres):
    with Redis() as redis, tenant_site(postgres, redis=redis) as site:
        site.manage("migrate_schemas", "--shared", "--run-syncdb")
        site.import_policies(POLICIES)
        yield site


@pytest.fixture(scope="module")
def run(site):
    with site.shell(PRELUDE) as run:
        run("create_tenants()")
        yield run


@pytest.fixture
def key(run):
    key = next(KEYS)
    run(f"add_users({key})")
    return key


@pytest.mark.parametrize("asgi", [False, True])
def test_each_tenants_user_has_a_counter(run, key, asgi):
    assert run(f"statuses('acme acme beta public beta', {key}, asgi={asgi})") == [200, 429, 200, 200, 429]


def test_async_code_knows_its_tenant(run, key):
    run(f"user = within('acme', lambda: User.objects.get(pk={key}))")
    assert run("within('acme', lambda: async_to_sync(limiter.ahit)('page', user).allowed)")
    assert run(f"statuses('acme beta public', {key})") == [429, 200, 200]


def test_a_key_in_a_url_belongs_to_one_tenant(run):
    assert run("statuses('acme acme beta', None, '/items/1/', asgi=True)") == [200, 429, 200]


def test_code_shares_the_counter_of_its_own_tenants_user(run, key):
    assert run(f"within('acme', lambda: limiter.hit('page', User.objects.get(pk={key})).allowed)")
    assert run(f"statuses('acme beta', {key})") == [429, 200]


def test_a_primary_key_in_code_names_the_current_tenants_user(run, key):
    assert run(f"within('acme', lambda: limiter.hit('member', {key}).allowed)")
    assert run(f"statuses('acme public', {key}, '/member/')") == [429, 200]
    assert run(f"within('acme', lambda: limiter.hit('member', 'beta::{key}').allowed)")
    assert run(f"statuses('beta', {key}, '/member/')") == [429]


def test_a_function_of_the_tenant_works_for_a_user_in_code(run, key):
    assert run(f"within('acme', lambda: limiter.hit('quota', User.objects.get(pk={key})).allowed)")
    assert run("statuses('acme', None, '/quota/')") == [429]
    run(f"secret = within('beta', lambda: clients.create_api_key('key', user={key})[1])")
    assert run("limiter.hit('quota', ApiKey.objects.latest('pk')).allowed")
    assert run("statuses('beta public', None, '/quota/')") == [429, 200]


def test_the_drop_in_throttles_keep_tenants_apart(run, key):
    assert run(f"statuses('acme acme beta', {key}, '/drop-in/')") == [200, 429, 200]


def test_a_name_in_a_form_belongs_to_one_tenant(run):
    assert run("statuses('acme acme beta', None, '/form/', data={'username': 'admin'})") == [200, 429, 200]


def test_an_organization_that_is_a_tenants_row_belongs_to_that_tenant(run, key):
    run(f"join('acme', {key}, 'team'), join('beta', {key}, 'team')")
    assert run(f"statuses('acme acme beta', {key}, '/team/')") == [200, 429, 200]


def test_a_plan_and_a_block_reach_one_tenants_user(run, key):
    run(f"within('acme', lambda: clients.set_tier('pro', user={key})).pk")
    run(f"clients.block(user='beta::beta{key}').pk")
    assert run(f"limits({key})") == ["1", "9", None]
    assert run(f"statuses('beta', {key})") == [403]


def test_a_group_gives_its_tier_in_its_own_tenant(run, key):
    assert run(f"limits({key})") == ["1", "1", "1"]
    run(f"join('acme', {key}, 'paying'), join('beta', {key}, 'others')")
    assert run(f"limits({key})") == ["1", "9", "1"]
    run(f"within('acme', lambda: Group.objects.update_or_create(pk={key}, defaults={{'name': 'lapsed'}})[1])")
    assert run(f"limits({key})") == ["1", "1", "1"]


def test_deleting_a_user_leaves_the_plans_of_other_tenants(run, key):
    run(f"[clients.set_tier('pro', user=f'{{schema}}::{key}').pk for schema in ('acme', 'beta')]")
    run(f"within('acme', User.objects.filter(pk={key}).delete)")
    plans = run(f"[row.subject for row in TierAssignment.objects.filter(subject__endswith=':{key}')]")
    assert plans == [f"user:beta::{key}"]


def test_an_api_key_signs_in_only_at_its_owners_tenant(run, key):
    for owner, expected in ("acme", [401, 200, 401]), ("public", [200, 401, 401]):
        secret = run(f"within({owner!r}, lambda: clients.create_api_key('key', user={key})[1])")
        assert (
            run(f"statuses('public acme beta', None, '/who/', Authorization='Api-Key {secret}')") == expected
        )


def test_operators_see_and_find_a_user_by_schema_and_name(run, key):
    subjects = [f"user:{key}", f"user:acme::{key}", f"user:gone::{key}", f"user:a%22b::{key}"]
    shown = run(f"names.describe({subjects})")
    assert list(shown.values()) == [f"public{key}", f"acme::acme{key}", *subjects[2:]]
    assert run(f"names.find('user', 'acme::acme{key}')") == subjects[1]


def test_the_look_up_page_shows_a_tenants_user(run, key):
    run(f"clients.set_override('page', '4321/hour', user='acme::{key}').pk")
    page = f"send('public', {key}, '/admin/ratelimit_app/clientlookup/?client=%s').text.replace(',', '')"
    assert "4321" in run(page % f"acme::acme{key}")
    assert "4321" not in run(page % f"public{key}")


def test_a_tenants_superuser_reaches_none_of_the_apps_pages(run, key):
    search = "/admin/autocomplete/?app_label=ratelimit_app&model_name=limit&field_name=policy"
    paths = [*run("admin_paths()"), "/admin/ratelimit_app/policy/1/change/", search]
    assert len(paths) > 20
    assert set(run(f"[send('acme', {key}, path).status_code for path in {paths}]")) == {403}
    assert "ratelimit_app" not in run(f"send('acme', {key}, '/admin/').text")
    assert run(f"statuses('acme public', {key}, '/metrics/')") == [401, 200]
    assert run(f"statuses('public', {key}, '/admin/ratelimit_app/throttlelog/')") == [200]


def test_users_that_all_tenants_share_keep_their_names(postgres):
    code = """
        from django.contrib.auth.models import User
        from django_tenants.utils import schema_context
        from ratelimit_app.identity.names import user_subject

        with schema_context("acme"):
            print(user_subject(User(pk=1)))
    """
    with tenant_site(postgres, TENANT_APPS=["django.contrib.sessions"]) as site:
        assert site.python(code).strip() == "user:1"


@pytest.mark.parametrize("shared", [SHARED, SHARED[:-1]], ids=["both", "tenants only"])
def test_listing_the_app_in_tenant_apps_is_an_error(postgres, shared):
    with tenant_site(postgres, SHARED_APPS=shared, TENANT_APPS=[*OWN, "ratelimit_app"]) as site:
        assert "ratelimit_app.E020" in site.manage("check", check=False).stderr
