import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ratelimit_app.core.policy import Policy, PolicySet
from ratelimit_app.policies.matching import glob_matches
from ratelimit_app.policies.snapshot import Snapshot
from tests.enforcement.scene import statuses

pytestmark = pytest.mark.django_db

patterns, paths = st.text("ab/*", max_size=6), st.text("ab/\n", max_size=8)


def by_regex(pattern, text):
    return bool(re.fullmatch(pattern.replace("*", ".*"), text, re.DOTALL))


@given(st.lists(patterns, max_size=8), paths)
def test_the_index_finds_what_trying_every_pattern_would(patterns, path):
    policies = tuple(Policy(str(number), paths=(pattern,)) for number, pattern in enumerate(patterns))
    found = [policy.name for policy in Snapshot(PolicySet(policies=policies)).match("GET", path)]
    assert found == [policy.name for policy in policies if by_regex(policy.paths[0], re.sub("/+", "/", path))]


def test_a_hostile_path_cannot_make_matching_backtrack():
    assert not glob_matches("/" + "*a" * 30 + "*b*/", "/" + "a" * 100_000 + "/")


@pytest.mark.parametrize(
    ("where", "method", "path", "limited"),
    [
        ("paths: [/plain/]", "get", "/plain/", True),
        ("paths: [/plain/]", "get", "/items/1/", False),
        ("paths: [/items/*]", "get", "/items//1/", True),
        ("paths: [/*], exclude_paths: [/items/*]", "get", "/items/1/", False),
        ("paths: [/*], methods: [POST]", "get", "/plain/", False),
        ("paths: [/*], methods: [GET]", "head", "/plain/", True),
        ("paths: [/*], hosts: [other.example]", "get", "/plain/", False),
        ("paths: [/*], mode: off", "get", "/plain/", False),
        ("views: [item]", "get", "/items/1/", True),
        ("views: ['admin:*']", "get", "/admin/login/", True),
        ("scopes: [scoped]", "get", "/api/scoped/", True),
        ("scopes: [scoped]", "get", "/api/open/", False),
        ("description: only for code", "get", "/plain/", False),
    ],
)
def test_where_a_policy_applies(scene, client, where, method, path, limited):
    scene.policy(f"{where}, limits: [{{rate: 0/s}}]")
    assert (getattr(client, method)(path).status_code == 429) == limited


@pytest.mark.parametrize("host", ["api.example", "API.Example:8000", "api.example.", "not a host"])
def test_no_spelling_of_the_host_evades_a_policy(scene, client, host):
    scene.policy("paths: [/*], hosts: [api.example], limits: [{rate: 0/s}]")
    assert client.get("/plain/", HTTP_HOST=host).status_code == 429


def test_an_endpoint_is_its_url_pattern(scene, client):
    scene.policy("paths: [/*], key: [endpoint], limits: [{rate: 1/min}]")
    assert [client.get(path).status_code for path in ("/items/1/", "/items/2/", "/plain/")] == [200, 429, 200]


def test_invented_methods_share_a_counter(scene, client):
    scene.policy("paths: [/*], key: [method], limits: [{rate: 1/min}]")
    answers = [
        client.generic(method, "/plain/").status_code for method in ("GET", "HEAD", "POST", "FOO", "BAR")
    ]
    assert answers == [200, 429, 200, 200, 429]


def test_a_global_key_is_one_counter_for_all(scene, client):
    scene.policy("paths: [/*], key: [global], limits: [{rate: 1/min}]")
    assert [client.get("/plain/", REMOTE_ADDR=f"203.0.113.{n}").status_code for n in (1, 2)] == [200, 429]


def test_two_policies_with_one_rate_do_not_share_a_counter(scene, client):
    scene.policy("paths: [/plain/], limits: [{rate: 1/min}]", "paths: [/items/*], limits: [{rate: 1/min}]")
    assert statuses(client, "/plain/", 2) + statuses(client, "/items/1/", 2) == [200, 429, 200, 429]
