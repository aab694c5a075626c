"""Edits among many policies, by queries made and rows read. benchmarks/scale.py has the times."""

from contextlib import contextmanager

import pytest
from django.db import connection
from django.db.models.signals import post_init
from django.test.utils import CaptureQueriesContext

from ratelimit_app.models import Limit, Policy, PolicyChange
from ratelimit_app.policies.files import MOST_MEMBERS, parse_document
from ratelimit_app.policies.stored import read_stored
from tests.admin.editing_pages import Page, act, load, policy_url, url
from tests.policies.large_files import many_policies
from tests.policies.test_import_command import run
from tests.servers import Site

pytestmark = pytest.mark.django_db

LIMITS_IN_TURN = ["[1/s, 2/min]", "[3/hour, 1/s, 4/day, 2/min]", "[2/min]", "[]", "[5/s, 6/min]"]


@contextmanager
def policies_read():
    """Gives the names of the stored policies that are loaded."""
    names = set()

    def note(instance, **kwargs):
        if instance.pk:
            names.add(instance.name)

    post_init.connect(note, Policy)
    try:
        yield names
    finally:
        post_init.disconnect(note, Policy)


@pytest.fixture
def unenforced(configure):
    """So that no reload of the policies is counted with an edit."""
    configure(ENABLED=False)


def test_a_file_may_hold_the_most_policies_allowed():
    assert len(parse_document(many_policies(MOST_MEMBERS)).policies) == MOST_MEMBERS


def test_an_import_takes_far_fewer_queries_than_it_has_policies(tmp_path, unenforced):
    def queries(text, *options):
        (file := tmp_path / "policies.yaml").write_text(text)
        with CaptureQueriesContext(connection) as captured:
            run("ratelimit_import", file, *options)
        assert set(read_stored("default")[0].policies) == set(parse_document(text).policies)
        return [query["sql"] for query in captured]

    assert len(queries(many_policies(300))) < 80
    assert len(queries(many_policies(300))) < 20
    assert len(queries(many_policies(300, rate="70/min"))) < 80
    pruning = queries(many_policies(1), "--prune")
    assert len(pruning) < 60
    assert Limit.objects.count() == 3


def test_limits_keep_the_files_order_as_they_grow_and_shrink():
    for limits in LIMITS_IN_TURN:
        load(text := f"policies: [{{name: a, limits: {limits}}}, {{name: b, limits: {limits}}}]")
        assert read_stored("default")[0] == parse_document(text)


def test_they_do_on_postgres_too(postgres):
    with Site(postgres=postgres) as site:
        site.python(
            f"import {__name__} as tests; tests.test_limits_keep_the_files_order_as_they_grow_and_shrink()"
        )


def test_editing_one_policy_reads_no_other(admin_client, unenforced):
    load(many_policies(20))
    address, policy = policy_url("api-7"), Policy.objects.get(name="api-7")
    selection = {"action": "shadow", "select_across": 0, "_selected_action": policy.pk}

    with policies_read() as names:
        policy.save()
        Page(admin_client.get(address)).submit({"cost": 3})
        admin_client.post(url("policy_changelist") + "?q=api-7", selection)  # the list reads its page
        admin_client.post(url("policy_delete", policy.pk), {"post": "yes"})

    assert names == {"api-7"}
    assert [change.touched for change in PolicyChange.objects.filter(source="admin")] == [
        " policy:api-7 "
    ] * 3


def test_an_action_on_every_page_of_the_list_is_recorded_whole(admin_client):
    load(many_policies(3))
    act(admin_client, "shadow", "api-0", select_across=1)
    assert len(PolicyChange.objects.first().after["policy"]) == 3


def test_an_edit_by_an_oddly_spelled_id_is_recorded(admin_client):
    load(many_policies(1))
    admin_client.post(url("policy_delete", f"+{Policy.objects.get().pk}"), {"post": "yes"})
    assert list(PolicyChange.objects.first().before["policy"]) == ["api-0"]
