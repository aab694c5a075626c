from datetime import UTC, datetime, timedelta

import pytest
from django.contrib.auth.models import AnonymousUser, Group
from django.core.exceptions import ValidationError
from django.db import connection

from ratelimit_app import clients, errors, limiter
from ratelimit_app.models import AccessRule, ApiKey, Override, Policy, Tier, TierAssignment
from tests.identity.conftest import START, limit, tier, used

HOUR = timedelta(hours=1)


def from_query(name):
    return lambda request: request.GET.get(name)


def test_each_source_of_a_tier_yields_to_the_one_before(configure, enforce, client, ann):
    configure(TIER_RESOLVER=from_query("tier"))
    enforce()
    row, key = clients.create_api_key("CI", user=ann, organization="acme")

    def current(**query):
        return tier(client.get("/plain/", query, headers={"X-API-Key": key}))

    assert current() == "free"
    ann.groups.add(Group.objects.create(name="Customers"))
    assert current() == "pro"
    Group.objects.create(name="Partners").user_set.add(ann)
    assert current() == "gold"
    clients.set_tier("free", organization="acme")
    assert current() == "free"
    clients.set_tier("pro", user=ann)
    assert current() == "pro"
    row.tier = "gold"
    row.save()
    assert current() == "gold"
    clients.set_tier("free", api_key=key)
    assert current() == "free"
    assert current(tier="pro") == "pro"
    assert current(tier="platinum") == "free"
    assert "tier" in errors.recent_errors


def test_the_organization_comes_from_the_resolver(configure, enforce, signed_in, ann, bob):
    team = Group.objects.create(name="Team")
    configure(ORGANIZATION_RESOLVER=lambda request: team)
    enforce("organization")
    clients.set_tier("gold", organization=team)
    assert [(tier(each), used(each)) for each in map(signed_in, (ann, bob))] == [("gold", 1), ("gold", 2)]


def test_an_assignment_is_replaced_expires_and_is_removed(enforce, signed_in, ann):
    clock = enforce()
    clients.set_tier("pro", user=ann)
    clients.set_tier("gold", user=ann.pk, expires=datetime.fromtimestamp(START, UTC) + HOUR)
    assert tier(signed_in(ann)) == "gold"
    clock.advance(3600)
    assert tier(signed_in(ann)) == "free"
    clients.set_tier("pro", user="ann")
    assert (tier(response := signed_in(ann)), used(response)) == ("pro", 2)
    clients.set_tier(None, user=ann)
    assert tier(signed_in(ann)) == "free"


def test_leaving_or_renaming_a_group_ends_its_tier(enforce, signed_in, ann):
    enforce()
    group = Group.objects.create(name="Customers")
    ann.groups.add(group)
    assert tier(signed_in(ann)) == "pro"
    group.name = "Partners"
    group.save()
    assert tier(signed_in(ann)) == "gold"
    group.user_set.clear()
    assert tier(signed_in(ann)) == "free"


def test_a_numeric_username_does_not_take_another_users_plan(enforce, django_user_model, ann):
    enforce()
    django_user_model.objects.create_user(str(ann.pk))
    assert clients.set_tier("pro", user=str(ann.pk)).subject == f"user:{ann.pk}"


def test_an_override_is_one_clients_until_it_expires(enforce, signed_in, ann, bob):
    clock = enforce()
    signed_in(ann)
    clients.set_override("api", "77/min", user=ann, expires=HOUR)
    assert (limit(response := signed_in(ann)), used(response)) == (77, 2)
    assert limit(signed_in(bob)) == 20
    clock.advance(3600)
    assert limit(signed_in(ann)) == 20


def test_an_override_replaces_the_one_of_its_period(enforce, ann):
    def rates_after(rate):
        clients.set_override("api", rate, user=ann)
        return sorted(Override.objects.values_list("rate", flat=True))

    enforce()
    assert rates_after("1/min") == ["1/min"]
    assert rates_after("1,000 per Day") == ["1/min", "1000/day"]
    assert rates_after("2/60s") == ["1000/day", "2/min"]
    assert rates_after("unlimited") == ["unlimited"]
    assert limiter.hit("api", key=ann, cost=10**6).allowed
    assert rates_after("3/min") == ["3/min"]
    assert rates_after(None) == []


def test_the_most_specific_override_wins(enforce, client, ann):
    enforce()
    key = clients.create_api_key("CI", user=ann, organization="acme")[1]
    owners = [("network", "127.0.0.0/8"), ("network", "127.0.0.1"), ("organization", "acme")]
    for amount, (kind, who) in enumerate([*owners, ("user", ann), ("api_key", key)], 51):
        clients.set_override("api", f"{amount}/min", **{kind: who})
        assert limit(client.get("/plain/", headers={"X-API-Key": key})) == amount
    assert limit(client.get("/plain/", REMOTE_ADDR="8.8.8.8")) == 10


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (
            lambda ann: clients.set_tier("platinum", user=ann),
            "no tier named 'platinum'. There are: free, gold",
        ),
        (lambda ann: clients.set_tier("", user=ann), "tier: This field cannot be blank"),
        (lambda ann: clients.set_tier("pro"), "exactly one of"),
        (lambda ann: clients.set_tier("pro", user=ann, organization="acme"), "exactly one of"),
        (lambda ann: clients.set_tier("pro", user=AnonymousUser()), "anonymous"),
        (lambda ann: clients.set_tier("pro", user=999), "No user"),
        (lambda ann: clients.set_tier("pro", organization=" "), "Name the client"),
        (lambda ann: clients.set_tier("pro", network="10.0.0.0/8"), "network has no tier"),
        (lambda ann: clients.set_tier("pro", user=ann, expires=START), "datetime or a timedelta"),
        (lambda ann: clients.set_override("apii", "1/min", user=ann), "no policy named 'apii'"),
        (lambda ann: clients.set_override("apii", None, user=ann), "no policy named 'apii'"),
        (lambda ann: clients.set_override("api", "lots", user=ann), "'lots' is not a rate"),
        (lambda ann: clients.block(network="10.0.0.0/33"), "not an address or a network"),
        (lambda ann: clients.block(user=ann, reason="x" * 201), "reason: .* at most 200"),
        (lambda ann: clients.block(api_key="rl_unknown"), "No API key"),
        (lambda ann: clients.create_api_key(""), "name: This field cannot be blank"),
        (lambda ann: clients.create_api_key("CI", tier="platinum"), "no tier named"),
    ],
)
def test_bad_input_names_its_cause_and_changes_nothing(enforce, ann, call, cause):
    def rows():
        return [list(model.objects.values()) for model in (TierAssignment, Override, AccessRule, ApiKey)]

    enforce()
    clients.set_tier("gold", user=ann)
    clients.set_override("api", "5/min", user=ann)
    clients.block(user=ann)
    before = rows()
    with pytest.raises(ValueError, match=cause):
        call(ann)
    assert rows() == before


def test_save_checks_against_the_stored_tiers_and_policies(db):
    with pytest.raises(ValidationError, match="no tier named"):
        TierAssignment.objects.create(subject="org:acme", tier="pro")
    with pytest.raises(ValidationError, match="no policy named"):
        Override.objects.create(subject="org:acme", policy="api", rate="1/s")
    Policy(name="api").save(checked=True)
    assert Override.objects.create(subject="org:acme", policy="api", rate="1 per second").rate == "1/s"


def test_a_row_that_has_outlived_its_tier_can_be_edited(db):
    Tier.objects.create(name="pro")
    row = clients.set_tier("pro", organization="acme")
    Tier.objects.all().delete()
    row.expires = row.created
    row.save()
    assert TierAssignment.objects.get().has_expired


@pytest.mark.parametrize(
    ("given", "stored"),
    [
        ("ip:203.0.113.7", "net:203.0.113.7/32"),
        ("net:10.1.2.3/8", "net:10.0.0.0/8"),
        ("net:::ffff:10.0.0.0/104", "net:10.0.0.0/8"),
        ("ip:2001:DB8::/64", "net:2001:db8::/64"),
        ("org:Acme Ltd", "org:Acme%20Ltd"),
        ("org:Acme%20Ltd", "org:Acme%20Ltd"),
    ],
)
def test_save_spells_a_subject_as_requests_do(db, given, stored):
    assert AccessRule.objects.create(subject=given).subject == stored


@pytest.mark.parametrize("given", ["ann", "user:", "net:nowhere", f"key:rl_{'a' * 12}_{'b' * 32}"])
def test_save_refuses_a_subject_that_no_request_has(db, given):
    with pytest.raises(ValidationError, match="subject"):
        AccessRule.objects.create(subject=given)


def test_a_fault_in_our_tables_fails_no_request(enforce, signed_in, ann):
    enforce()
    clients.set_tier("pro", user=ann)
    limiter.peek("api", key="anyone")
    with connection.cursor() as cursor:
        cursor.execute(f"DROP TABLE {TierAssignment._meta.db_table}")
    assert tier(signed_in(ann)) == "free"
    assert "database" in errors.recent_errors
