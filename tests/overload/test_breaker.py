import pytest
from django.http import HttpResponse

from ratelimit_app.overload import status
from tests import internals

ENDPOINT = "status/<int:code>/"


@pytest.fixture
def guard(enforce, clock):
    return lambda breaker="{}", more="": enforce(f"paths: [/*], key: [ip], breaker: {breaker}, {more}")


@pytest.fixture
def ask(client):
    return lambda code, who: client.get(f"/status/{code}/", REMOTE_ADDR=f"203.0.113.{who}")


@pytest.fixture
def begin(rf):
    """Start a request, and give the function that answers it; None if it is refused."""

    def begin(who):
        request = rf.get("/status/200/", REMOTE_ADDR=f"203.0.113.{who}")
        state = internals.begin_request(request)
        return None if state.refusal else lambda code: internals.close(state, HttpResponse(status=code))

    return begin


def trip(ask):
    assert [ask(500, who).status_code for who in range(20)] == [500] * 20


def states():
    return [(each.endpoint, each.state) for each in status.breakers(internals.engine())]


def test_failures_open_it_for_that_endpoint_only(guard, ask, client, clock):
    guard()
    trip(ask)
    clock.advance(10)
    refused = ask(200, 99)
    assert (refused.status_code, refused["Retry-After"]) == (503, "20")
    assert client.get("/plain/").status_code == 200
    assert states() == [(ENDPOINT, "open")]


def test_an_exception_is_a_failure(guard, client):
    guard("{min_requests: 4}")
    client.raise_request_exception = False
    answers = [client.get("/crash/", REMOTE_ADDR=f"203.0.113.{who}").status_code for who in range(5)]
    assert answers == [500, 500, 500, 500, 503]


@pytest.mark.parametrize(("ratio", "failures", "expected"), [(0.5, 10, 503), (0.5, 9, 200), (0.1, 2, 503)])
def test_it_opens_at_its_ratio(guard, ask, ratio, failures, expected):
    guard(f"{{error_ratio: {ratio}}}")
    for who in range(20):
        ask(500 if who >= 20 - failures else 200, who)
    assert ask(200, 99).status_code == expected


def test_client_errors_are_no_evidence_either_way(guard, ask):
    guard()
    assert {ask(404, who).status_code for who in range(40)} == {404}
    trip(ask)
    assert ask(200, 99).status_code == 503


@pytest.mark.parametrize("breaker", ["{}", "{min_requests: 1}", "{error_ratio: 0.05}"])
@pytest.mark.parametrize("others", [0, 20])
def test_one_client_cannot_open_it(guard, ask, breaker, others):
    guard(breaker)
    for who in range(others):
        ask(200, who)
    assert {ask(500, 200).status_code for _ in range(40)} == {500}
    assert states() == []


def test_a_stray_failure_does_not_let_one_client_open_it(guard, ask):
    guard("{error_ratio: 0.2}")
    for who in range(20):
        ask(200 if who else 500, who)
    assert {ask(500, 200).status_code for _ in range(20)} == {500}


def test_one_busy_client_cannot_keep_it_closed(guard, ask):
    guard()
    for _ in range(50):
        ask(200, 200)
    assert [ask(500, who).status_code for who in range(16)] == [500] * 15 + [503]


def test_old_failures_are_forgotten(guard, ask, clock):
    guard()
    for who in range(19):
        ask(500, who)
    clock.advance(30)
    ask(500, 19)
    assert ask(200, 99).status_code == 200


def test_three_probes_pass_at_a_time_and_two_good_ones_close_it(guard, ask, begin, clock):
    guard()
    trip(ask)
    clock.advance(30)
    probes = [begin(who) for who in range(4)]
    assert [bool(probe) for probe in probes] == [True, True, True, False]
    probes[0](200)
    assert states() == [(ENDPOINT, "probing")]
    probes[1](200)
    assert states() == []
    assert all(begin(who) for who in range(10))


def test_failed_probes_of_two_clients_open_it_again(guard, ask, clock):
    guard()
    trip(ask)
    clock.advance(30)
    assert [ask(500, 1).status_code, ask(500, 1).status_code] == [500, 503]
    assert states() == [(ENDPOINT, "probing")]
    ask(500, 2)
    assert ask(200, 3)["Retry-After"] == "30"


def test_one_client_cannot_take_every_probe(guard, ask, begin, clock):
    guard()
    trip(ask)
    clock.advance(30)
    assert [bool(begin(who)) for who in (1, 1, 1, 2)] == [True, False, False, True]


def test_a_probe_that_says_nothing_makes_room_for_another(guard, ask, clock):
    guard()
    trip(ask)
    clock.advance(30)
    assert {ask(404, who).status_code for who in range(10)} == {404}
    assert states() == [(ENDPOINT, "probing")]


def test_late_failures_from_before_it_opened_are_not_probes(guard, ask, begin, clock):
    guard()
    slow = [begin(100), begin(101)]
    trip(ask)
    clock.advance(30)
    for answer in slow:
        answer(504)
    assert states() == [(ENDPOINT, "probing")]


def test_lost_probes_do_not_keep_it_open(guard, ask, begin, clock):
    guard()
    trip(ask)
    clock.advance(30)
    assert all(begin(who) for who in range(3))
    clock.advance(60)
    assert ask(200, 99).status_code == 200


def test_its_refusals_cost_no_quota_and_lead_to_no_ban(guard, ask, clock):
    guard(more="limits: [{rate: 2/hour}], ban: {after: 2, within: 1h, duration: 1h}")
    trip(ask)
    assert {ask(200, 99).status_code for _ in range(4)} == {503}
    clock.advance(30)
    assert ask(200, 99)["X-RateLimit-Remaining"] == "1"


def test_in_shadow_mode_it_opens_but_refuses_nothing(guard, ask):
    guard(more="mode: shadow")
    trip(ask)
    assert ask(200, 99).status_code == 200
    assert [(each.state, each.shadow) for each in status.breakers(internals.engine())] == [("open", True)]
