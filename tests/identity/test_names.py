import io

import pytest
from django.core.management import CommandError, call_command
from hypothesis import given
from hypothesis import strategies as st

from ratelimit_app import clients
from ratelimit_app.core.subject import ADDRESS, API_KEY, CLIENT_KINDS, NETWORK, ORGANIZATION, USER
from ratelimit_app.identity.names import UnknownClient, describe, find, matches
from ratelimit_app.models import ApiKey
from tests.identity.conftest import tier

pytestmark = pytest.mark.django_db


def test_subjects_are_named_in_a_query_for_each_kind(ann, bob, django_assert_num_queries):
    key = clients.create_api_key("CI")[0]
    expected = {
        f"user:{ann.pk}": "ann",
        f"user:{bob.pk}|ip:8.8.8.8": "bob, 8.8.8.8",
        key.subject: "CI",
        "org:Acme%20Ltd": "Acme Ltd",
        "net:10.0.0.0/8": "10.0.0.0/8",
        "net:10.0.0.1/32": "10.0.0.1",
        "net:2001:db8::/32": "2001:db8::/32",
    }
    gone = ["user:999", "user:x", "user:" + "9" * 30, "user:%00", "key:gone", "app:1", "global", ""]
    expected |= {name: name for name in gone}
    with django_assert_num_queries(2):
        assert describe(expected) == expected


@given(st.sampled_from([*CLIENT_KINDS, NETWORK]), st.text(st.characters(codec=None)))
def test_no_text_breaks_naming_or_finding(kind, text):
    assert describe([f"{kind}:{text}"]).keys() == {f"{kind}:{text}"}
    assert all(name.isascii() and len(name) <= 120 for name in matches(text) + matches(f"{kind}:{text}"))


def test_a_user_is_found_by_name_address_or_key(ann):
    typed = "ann", " ann ", "Ann@Example.com", ann.pk, f"user:{ann.pk}", ann
    assert {find(USER, each) for each in typed} == {f"user:{ann.pk}"}


def test_text_that_fits_two_users_is_an_error_that_shows_the_way_out(ann, django_user_model):
    django_user_model.objects.create_user(str(ann.pk))
    with pytest.raises(UnknownClient, match=rf"several.*user:{ann.pk} \(ann\)"):
        find(USER, str(ann.pk))


def test_a_key_is_found_by_its_prefix_or_whole():
    row, key = clients.create_api_key("CI")
    typed = key, row.prefix, f"rl_{row.prefix}", f"rl_{row.prefix}_…", row.subject, row
    assert {find(API_KEY, each) for each in typed} == {row.subject}
    assert matches(key) == [row.subject]


@pytest.mark.parametrize("kind", [*CLIENT_KINDS, NETWORK])
def test_an_error_never_repeats_a_key(kind):
    with pytest.raises(UnknownClient) as error:
        find(kind, f"rl_{'a' * 12}_{'S' * 32}")
    assert "SSS" not in str(error.value)


@pytest.mark.parametrize(
    ("kind", "typed", "expected"),
    [
        (ORGANIZATION, "Acme Ltd", "org:Acme%20Ltd"),
        (ADDRESS, "2001:db8::1", "ip:2001:db8::/64"),
        (ADDRESS, "2001:db8::/64", "ip:2001:db8::/64"),
        (NETWORK, "2001:db8::1", "net:2001:db8::1/128"),
        (NETWORK, "ip:2001:db8::/64", "net:2001:db8::/64"),
    ],
)
def test_other_clients_need_no_row(kind, typed, expected):
    assert find(kind, typed) == expected


def test_a_network_is_not_an_address():
    with pytest.raises(UnknownClient, match="is a network"):
        find(ADDRESS, "10.0.0.0/8")


def apikey(*arguments):
    call_command("ratelimit_apikey", *arguments, stdout=(output := io.StringIO()))
    return output.getvalue()


def test_the_command_creates_lists_and_revokes(enforce, client, ann):
    enforce()
    key = apikey("create", "--name", "CI\tjob", "--tier", "pro", "--user", "ann", "--expires", "2d").rstrip(
        "\n"
    )
    assert tier(client.get("/plain/", headers={"X-API-Key": key})) == "pro"
    row = apikey("list").splitlines()[1].split("\t")
    assert row == [key[:15], "active", "CI job", "ann", "-", "pro", "2027-01-17T08:00:00+00:00"]
    assert apikey("revoke", row[0]) == f"Revoked CI job ({row[0]}).\n"
    assert "\trevoked\t" in apikey("list")
    assert tier(client.get("/plain/", headers={"X-API-Key": key})) == "anonymous"


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        (["create", "--name=CI", "--tier=platinum"], "no tier named"),
        (["create", "--name=CI", "--user=nobody"], "No user"),
        (["create", "--name=CI", "--expires=2030-02-31"], "--expires takes"),
        (["revoke", "nothing"], "No API key"),
    ],
)
def test_the_command_names_the_cause_of_bad_input(arguments, cause):
    with pytest.raises(CommandError, match=cause):
        apikey(*arguments)
    assert not ApiKey.objects.exists()
