from datetime import timedelta

import pytest
from rest_framework_simplejwt.tokens import AccessToken

from ratelimit_app import clients
from ratelimit_app.models import AccessRule
from tests.identity.conftest import tier, used

ONE = [{"rate": "1/min"}]


def statuses(client, *addresses):
    return [client.get("/plain/", REMOTE_ADDR=address).status_code for address in addresses]


def test_a_blocked_network_gets_403_without_the_reason(enforce, client):
    enforce()
    clients.block(network="203.0.113.0/24", reason="a private note")
    clients.block(network="2001:db8::/32")
    blocked = "203.0.113.0", "203.0.113.255", "::ffff:203.0.113.9", "2001:db8:1::1"
    assert statuses(client, *blocked) == [403] * 4
    assert statuses(client, "203.0.114.0", "2001:db9::1", "::cb00:7101", "") == [200] * 4
    assert b"private" not in client.get("/plain/", REMOTE_ADDR="203.0.113.1").content


def test_the_narrowest_network_decides_while_its_rule_lasts(enforce, client):
    clock = enforce(limits=ONE)
    clients.block(network="10.0.0.0/8")
    clients.allow(network="10.1.1.1", expires=timedelta(minutes=5))
    assert statuses(client, "10.1.1.1", "10.1.1.1", "10.1.1.2") == [200, 200, 403]
    clock.advance(300)
    assert statuses(client, "10.1.1.1") == [403]
    clients.unblock(network="10.0.0.0/8")
    assert statuses(client, "10.1.1.1", "10.1.1.1") == [200, 429]


def test_a_rule_applies_where_no_policy_does(db, client):
    clients.block(network="127.0.0.1")
    assert client.get("/plain/").status_code == client.get("/nowhere/").status_code == 403
    AccessRule.objects.update(subject="net:8.8.8.8/32")
    assert statuses(client, "127.0.0.1", "8.8.8.8") == [200, 403]


@pytest.mark.parametrize("path", ["/plain/", "/api/open/", "/api/unthrottled/"])
@pytest.mark.parametrize("kind", ["api_key", "user", "organization"])
def test_a_key_is_blocked_with_its_owner_or_organization(enforce, client, ann, kind, path):
    enforce()
    key = clients.create_api_key("CI", user=ann, organization="acme")[1]
    who = {kind: {"api_key": key, "user": ann, "organization": "acme"}[kind]}
    clients.block(**who)
    assert client.get(path, headers={"X-API-Key": key}).status_code == 403
    assert client.get(path).status_code == 200
    clients.remove_rules(**who)
    assert used(client.get(path, headers={"X-API-Key": key})) == 1


def test_a_blocked_user_is_blocked_on_an_allowed_network(enforce, client, ann, bob):
    enforce("ip", limits=ONE)
    clients.allow(network="127.0.0.0/8")
    clients.block(user=ann)
    tokens = [{"Authorization": f"Bearer {AccessToken.for_user(user)}"} for user in (ann, bob, bob)]
    assert [client.get("/api/jwt/", headers=token).status_code for token in tokens] == [403, 200, 200]


def test_allowing_a_user_lifts_their_block_and_their_limits(enforce, signed_in, ann):
    enforce(limits=ONE)
    clients.block(user=ann)
    assert signed_in(ann).status_code == 403
    clients.allow(user=ann)
    assert [signed_in(ann).status_code for _ in range(3)] == [200] * 3


def test_a_passing_block_leaves_an_allow_rule_in_place(enforce, signed_in, ann):
    clock = enforce(limits=ONE)
    clients.allow(user=ann)
    clients.block(user=ann, expires=timedelta(minutes=1))
    assert signed_in(ann).status_code == 403
    clock.advance(60)
    assert [signed_in(ann).status_code for _ in range(2)] == [200] * 2


def test_another_users_session_does_not_hide_a_keys_owner(enforce, signed_in, ann, bob):
    enforce()
    headers = {"X-API-Key": clients.create_api_key("CI", user=ann)[1]}
    clients.set_tier("gold", user=ann)
    assert tier(signed_in(bob, headers=headers)) == "gold"
    clients.block(user=ann)
    assert signed_in(bob, headers=headers).status_code == 403
