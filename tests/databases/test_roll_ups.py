"""No batch holds up the ones behind it, and none is given up for a fault that is not its own."""

from collections import Counter

import pytest
from django.db import Error, ProgrammingError, connection

from ratelimit_app import testing
from ratelimit_app.analytics import rollups, top_clients
from ratelimit_app.analytics.aggregation import aggregate
from ratelimit_app.analytics.batch import Batch
from ratelimit_app.analytics.buffer import Buffer
from ratelimit_app.models import ThrottleLog
from ratelimit_app.models.rollups import Sighting
from ratelimit_app.store.factory import job_store
from tests.analytics.traffic import NOON, TWO_A_MINUTE, figures, flush, run, send, totals
from tests.servers import Site

POLICIES = f"version: 1\npolicies: [{TWO_A_MINUTE}]"
AT = NOON * 1000


@pytest.fixture
def limited(db, redis_store):
    with testing.clock(at=NOON), testing.policies(POLICIES):
        yield


def push(**parts):
    with job_store() as store:
        Buffer.of(store).push(Batch(**parts), AT)


def test_a_path_in_any_script_is_logged(limited):
    send(3, "/made-up/я😀")
    run("ratelimit_aggregate")
    assert ThrottleLog.objects.get().path == "/made-up/я😀"


def test_errors_whose_names_differ_in_case_are_both_noted(limited):
    rollups.add(Batch(errors={"function:Plan": AT, "function:plan": AT}))
    assert Sighting.objects.filter(name__icontains="function:plan").count() == 2


@pytest.mark.parametrize(
    "details",
    [
        "[7, cut short",
        f'[7, [], [["ip:1", "/", "GET", "api", "", "", "limited", false, true, -7, {AT}, {AT}, 1]]]',
    ],
    ids=["unreadable", "rejected by the database"],
)
def test_details_that_cannot_be_stored_cost_no_totals_and_no_later_batch(limited, details, caplog):
    send(1)
    flush()
    push(details=[details])
    run("ratelimit_aggregate")
    send(2)
    run("ratelimit_aggregate")
    assert totals() == (3, 2, 1)
    assert (figures()["unlisted"], ThrottleLog.objects.count()) == (8, 1)
    assert "cannot be stored" in caplog.text


def test_totals_that_cannot_be_stored_are_counted_as_lost(limited):
    push(totals=Counter({(10**20, "", "", "requests", ""): 5}))
    run("ratelimit_aggregate")
    send(3)
    run("ratelimit_aggregate")
    assert (totals(), figures()["lost"]) == ((3, 2, 1), 5)


def lose_connection(*arguments):
    connection.connection.close()
    ThrottleLog.objects.count()


def miss_table(*arguments):
    raise ProgrammingError("no such table")


@pytest.mark.parametrize("fault", [lose_connection, miss_table])
def test_a_batch_waits_whole_for_a_broken_database(transactional_db, limited, monkeypatch, fault):
    send(3)
    with monkeypatch.context() as patch:
        patch.setattr(top_clients, "add", fault)
        with pytest.raises(Error):
            aggregate()
    assert aggregate() == 3
    assert (figures()["unlisted"], ThrottleLog.objects.count()) == (0, 1)


UPGRADE_THEN_REFUSE_AN_EMOJI = """
    from django.core.management import call_command
    from django.db import connection
    from django.test import Client
    from ratelimit_app import clients, testing
    from ratelimit_app.analytics.aggregation import aggregate
    from ratelimit_app.models import AccessRule, ThrottleLog

    call_command("migrate", "ratelimit_app", "0001", verbosity=0)
    connection.cursor().execute(
        "INSERT INTO ratelimit_app_accessrule (subject, action, reason, created) "
        "VALUES ('org:aB3', 'block', '', NOW())"
    )
    call_command("migrate", verbosity=0)
    clients.unblock(organization="Ab3")
    with testing.policies(%r):
        for _ in range(3):
            Client().get("/made-up/я😀")
        print(aggregate(), ThrottleLog.objects.get().path, AccessRule.objects.get().subject)
"""


@pytest.mark.parametrize(("connection_charset", "logged"), [("utf8mb4", "😀"), ("utf8mb3", "%F0%9F%98%80")])
def test_an_upgraded_mariadb_whose_tables_are_utf8mb3(mariadb, redis_server, connection_charset, logged):
    redis_server.client.flushall()
    databases = {"default": mariadb.create_database("utf8mb3_general_ci", charset=connection_charset)}
    with Site(redis=redis_server, migrate=False, DATABASES=databases) as site:
        output = site.python(UPGRADE_THEN_REFUSE_AN_EMOJI % POLICIES)
    assert output.split() == ["3", f"/made-up/я{logged}", "org:aB3"]
