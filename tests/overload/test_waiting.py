from wsgiref.util import setup_testing_defaults

import pytest
from django.core.handlers.wsgi import WSGIHandler

from ratelimit_app import limiter, testing
from ratelimit_app.core.budget import Budget
from ratelimit_app.overload import sleepers
from ratelimit_app.store.base import ADMITTED, HIT, Call
from tests import internals

QUEUE = "paths: [/*], key: [global], limits: [{rate: 1/s, algorithm: leaky_bucket, burst: 20}]"


def serve(path="/plain/", **environ):
    """Call Django as a server that the limiter does not know."""
    setup_testing_defaults(environ)
    statuses = []
    WSGIHandler()({**environ, "PATH_INFO": path}, lambda status, headers: statuses.append(status)).close()
    return int(statuses[0][:3])


def test_a_turn_further_off_than_max_wait_is_refused(enforce, clock, configure, client):
    configure(MAX_WAIT=2)
    enforce(QUEUE)
    answers = [client.get("/plain/") for _ in range(4)]
    assert [answer.status_code for answer in answers] == [200, 200, 200, 429]
    assert answers[3]["Retry-After"] == "1"


def test_max_wait_is_for_all_stages_together(store, clock, configure, client):
    configure(MAX_WAIT=3)
    limits = "paths: [/*], limits: [{rate: 1/s, algorithm: leaky_bucket, burst: 20}]"
    text = f"version: 1\npolicies: [{{name: a, key: [ip], {limits}}}, {{name: b, {limits}}}]"
    with testing.policies(text):
        assert [client.get("/api/open/").status_code for _ in range(3)] == [200, 200, 429]


def test_with_no_seat_a_request_is_refused_and_charged_nothing(enforce, clock, configure, client):
    configure(MAX_SLEEPERS=0)
    enforce(QUEUE)
    assert [client.get("/plain/").get("Retry-After") for _ in range(3)] == [None, "1", "1"]
    clock.advance(1)
    assert client.get("/plain/").status_code == 200


def test_a_seat_is_given_up_after_the_sleep(enforce, clock, configure, client):
    configure(MAX_SLEEPERS=1)
    enforce(QUEUE)
    assert [client.get("/plain/").status_code for _ in range(4)] == [200] * 4


@pytest.mark.parametrize(
    ("processes", "threads", "expected"),
    [
        (1, 1, {"redis": 0, "memory": 0}),
        (4, 1, {"redis": 2, "memory": 0}),
        (1, 8, {"redis": 4, "memory": 4}),
        (4, 4, {"redis": 3, "memory": 2}),
    ],
)
def test_one_process_gets_so_many_seats_and_lost_ones_lapse(store, monkeypatch, processes, threads, expected):
    monkeypatch.setattr(sleepers, "_server", lambda request: sleepers.Server(processes, threads))
    engine = internals.engine()

    def seated(now):
        calls = [
            Call(engine.store, HIT, sleepers.seats(engine.conf, engine.store, None), Budget(5), now)
            for _ in range(9)
        ]
        for call in calls:
            call.run()
        return sum(call.reply.verdict == ADMITTED for call in calls)

    assert [seated(now) for now in (1000, 6000, 8000)] == [expected[store], 0, expected[store]]


def test_a_script_needs_no_seat(enforce, clock, configure):
    configure(MAX_SLEEPERS=0)
    enforce(QUEUE)
    assert [limiter.hit("api").waited for _ in range(3)] == [0, 1, 2]
    assert sleepers.seats(internals.engine().conf, internals.engine().store, None) == []


@pytest.mark.django_db
@pytest.mark.parametrize(("threaded", "expected"), [(False, 429), (True, 200)])
def test_an_unknown_server_may_sleep_only_if_it_has_other_threads(enforce, clock, threaded, expected):
    enforce(QUEUE)
    assert [serve(**{"wsgi.multithread": threaded}) for _ in range(2)] == [200, expected]


def test_a_token_bucket_holds_a_request_up_to_its_max_wait(enforce, clock):
    enforce("key: [global], limits: [{rate: 2/s, burst: 1, max_wait: 1s}]")
    answers = [limiter.hit("api") for _ in range(4)]
    assert [(each.allowed, each.waited) for each in answers] == [
        (True, 0),
        (True, 0.5),
        (True, 1),
        (False, 0),
    ]


def test_shadow_mode_holds_nothing(enforce, clock):
    enforce(f"{QUEUE}, mode: shadow")
    assert [limiter.hit("api").waited for _ in range(3)] == [0, 0, 0]
