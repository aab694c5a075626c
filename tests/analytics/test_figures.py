"""What the report and the dashboard say of known traffic."""

import pytest
from django.core.management import CommandError

from ratelimit_app.analytics import top_clients, usage
from ratelimit_app.analytics.aggregation import aggregate
from ratelimit_app.analytics.pruning import prune
from ratelimit_app.models.rollups import ClientRollup, Wait
from tests.analytics.traffic import ANN, BOB, TWO_A_MINUTE, figures, record, run, send, totals

HOUR, DAY = 3600, 86_400


def test_each_range_holds_the_requests_of_its_time(limit, clock):
    limit(TWO_A_MINUTE)
    for requests, pause in (1, 20 * DAY), (2, 3 * DAY), (4, 5 * HOUR), (8, 30 * 60), (16, 0):
        send(requests)
        aggregate()
        clock.advance(pause)
    ranges = "15m", "1h", "24h", "7d", "30d"
    assert [figures("--since", length)["requests"] for length in ranges] == [16, 24, 28, 30, 31]


def test_filters_narrow_every_figure(limit):
    limit(TWO_A_MINUTE, "{name: other, paths: [/async/], key: [ip], limits: [{rate: 1/min}]}")
    send(3)
    send(4, "/async/", BOB)

    assert totals() == (7, 3, 4)
    assert totals("--tier", "anonymous") == (3, 2, 1)
    found = figures("--policy", "other")
    assert list(found["policies"]) == ["other"]
    assert [(row["endpoint"], row["requests"], row["denied"]) for row in found["endpoints"]] == [
        ("async/", 4, 3)
    ]
    assert [row["name"] for row in found["top_clients"] + found["near_limit"]] == [BOB, BOB]


def test_clients_go_by_their_names(limit, client, django_user_model):
    limit(TWO_A_MINUTE)
    client.force_login(django_user_model.objects.create_user("ann\x1b[2J"))
    client.get("/plain/")
    assert figures()["top_clients"][0]["name"] == "ann\x1b[2J"
    assert "ann\ufffd[2J" in run("ratelimit_report")


@pytest.mark.parametrize("rolled_up_between", [False, True])
def test_use_is_each_clients_peak_however_much_it_sends(limit, rolled_up_between):
    limit("{name: api, paths: [/plain/], limits: [{rate: 10/min}, {rate: 1000/day}]}")
    for number, requests in enumerate([1] * 9 + [3] * 9 + [8, 40]):
        send(address=f"198.51.100.{number}")
        if rolled_up_between:
            aggregate()
        send(requests - 1, address=f"198.51.100.{number}")

    for length in "1h", "30d":
        found = figures("--since", length)
        assert found["policies"]["api"]["percent_of_limit_used"] == {
            "p50": 30,
            "p95": 80,
            "p99": 100,
            "samples": 20,
        }
        near = [(row["name"], row["percent"]) for row in found["near_limit"]]
        assert near == [("198.51.100.18", 80), ("198.51.100.19", 100)]


def test_use_is_sampled_among_many_clients(limit, monkeypatch):
    monkeypatch.setattr(usage, "SAMPLE_SIZE", 100)
    limit(TWO_A_MINUTE)
    for number in range(1000):
        record(f"user:{number}", refused=number % 4 == 0)
        if number % 250 == 0:
            aggregate()
    assert figures()["policies"]["api"]["percent_of_limit_used"] == {
        "p50": 50,
        "p95": 100,
        "p99": 100,
        "samples": 100,
    }


@pytest.mark.parametrize("between", [aggregate, list])
def test_refused_clients_retry_early_come_back_or_leave(limit, clock, between):
    limit(TWO_A_MINUTE)
    hasty, patient, gone = ANN, BOB, "203.0.113.9"
    for address in hasty, patient, gone:
        assert send(3, address=address)[-1] == 429
    for pause, address, status in (10, hasty, 429), (10, hasty, 429), (40, patient, 200), (0, hasty, 200):
        between()
        clock.advance(pause)
        assert send(address=address) == [status]
    assert figures()["after_refusal"] == {"retried_early": 1, "came_back": 1, "gave_up": 0, "waiting": 1}

    clock.advance(16 * 60)
    assert figures()["after_refusal"] == {"retried_early": 1, "came_back": 1, "gave_up": 1, "waiting": 0}
    assert not Wait.objects.exists()


def test_the_clients_that_stand_out_survive_a_crowd(limit, clock):
    limit(TWO_A_MINUTE)
    for turn in range(3):
        for number in range(400):
            record(f"user:{turn}-{number}")
            record("user:busy")
        record("user:refused", refused=True)
        aggregate()
    clock.advance(2 * HOUR)
    prune()

    found = figures()
    assert (found["top_clients"][0]["client"], found["top_clients"][0]["requests"]) == ("user:busy", 1200)
    assert [(row["client"], row["denied"]) for row in found["most_refused"]] == [("user:refused", 3)]
    assert ClientRollup.objects.filter(grain=HOUR * 1000, policy="api").count() <= 3 * top_clients._FOR_GOOD


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--since", "yesterday"], "--since: 'yesterday' is not a length of time"),
        (["--policy", "typo"], "There is no policy 'typo'"),
        (["--tier", "typo"], "There is no tier 'typo'. Known: anonymous"),
    ],
)
def test_a_bad_option_is_named(db, arguments, message):
    with pytest.raises(CommandError, match=message):
        run("ratelimit_report", *arguments)


def test_the_text_report_gives_the_totals_even_of_nothing(limit):
    assert "0 requests" in run("ratelimit_report")
    limit(TWO_A_MINUTE)
    send(3)
    assert "3 requests, 2 allowed, 1 refused" in run("ratelimit_report")
