"""Costs, settling, statuses, bans and hidden headers, through whole requests."""

import pytest
from django.http import HttpResponse, StreamingHttpResponse
from rest_framework.permissions import IsAuthenticated
from rest_framework.views import APIView

from ratelimit_app import limiter
from ratelimit_app.decorators import ratelimit

pytestmark = pytest.mark.django_db
ALGORITHMS = ["token_bucket", "sliding_log", "sliding_window", "fixed_window"]


def answer(request):
    for cost in request.GET.getlist("settle"):
        limiter.settle(request, "p", int(cost))
    if "crash" in request.GET:
        raise RuntimeError
    return HttpResponse(status=int(request.GET.get("status", 200)))


async def answer_async(request):
    for cost in request.GET.getlist("settle"):
        await limiter.asettle(request, "p", int(cost))
    if "crash" in request.GET:
        raise RuntimeError
    return HttpResponse(status=int(request.GET.get("status", 200)))


class Answer(APIView):
    def get(self, request):
        return answer(request)


STAGES = {
    "middleware": answer,
    "async": answer_async,
    "throttle": Answer.as_view(),
    "decorator": ratelimit("p")(answer),
}


@pytest.fixture(params=STAGES)
def stage(request, serve, client):
    if request.param in ("throttle", "decorator"):
        request.getfixturevalue("without_middleware")
    client.raise_request_exception = False
    serve(p=STAGES[request.param])


@pytest.fixture
def plain(serve):
    serve(p=answer)


@pytest.fixture
def policy(policies):
    return lambda fields, *others: policies(
        f"policies: [{{name: p, paths: [/p/], key: [ip], {fields}}}, {', '.join(others)}]"
    )


def left(name="p"):
    return limiter.peek(name, "127.0.0.1", cost=0).remaining


def test_a_request_takes_its_cost_or_nothing(stage, policy, statuses):
    policy("cost: 4, limits: [10/min]")
    assert statuses("/p/", 3) == [200, 200, 429]
    assert left() == 2


@pytest.mark.parametrize("algorithm", [*ALGORITHMS, "leaky_bucket"])
def test_a_cost_that_can_never_fit_promises_no_retry(algorithm, plain, policy, client):
    policy(f"cost: 50, limits: [{{rate: 10/min, algorithm: {algorithm}}}]")
    refused = client.get("/p/")
    assert (refused.status_code, refused.json()["retry_after"], refused.get("Retry-After")) == (
        429,
        None,
        None,
    )


@pytest.mark.parametrize(("true_cost", "remaining"), [(0, 100), (3, 97), (10, 90), (60, 40)])
def test_settling_replaces_the_estimate_and_shows_in_the_headers(true_cost, remaining, stage, policy, client):
    policy("cost: 10, limits: [100/hour]")
    assert client.get(f"/p/?settle={true_cost}")["X-RateLimit-Remaining"] == str(remaining)
    assert left() == remaining


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_the_last_settling_stands(algorithm, store, plain, policy, client):
    policy(f"cost: 10, limits: [{{rate: 100/hour, algorithm: {algorithm}}}]")
    client.get("/p/?settle=20")
    client.get("/p/?settle=50&settle=5&settle=5")
    assert left() == 75


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_a_call_dearer_than_what_is_left_passes_and_the_next_is_refused(
    algorithm, store, plain, policy, client, clock
):
    policy(f"limits: [{{rate: 100/hour, algorithm: {algorithm}}}]")
    dear = client.get("/p/?settle=4000")
    assert (dear.status_code, dear["X-RateLimit-Remaining"]) == (200, "0")
    wait = int(client.get("/p/")["Retry-After"])
    assert wait >= 3600
    clock.advance(wait - 1)
    assert client.get("/p/").status_code == 429
    clock.advance(1)
    assert client.get("/p/").status_code == 200


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_settling_down_after_a_debt_keeps_earlier_usage(algorithm, plain, policy, client):
    policy(f"limits: [{{rate: 100/hour, algorithm: {algorithm}}}]")
    client.get("/p/?settle=30")
    client.get("/p/?settle=4000&settle=10")
    assert left() == 60


def test_a_refund_goes_only_to_the_window_that_was_charged(serve, policy, client, clock):
    def slow(request):
        clock.advance(60)
        limiter.hit("p", "127.0.0.1", cost=30)
        limiter.settle(request, "p", 0)
        return HttpResponse()

    policy("cost: 10, limits: [{rate: 100/min, algorithm: fixed_window}]")
    serve(p=slow)
    client.get("/p/")
    assert left() == 70


def test_a_stream_settles_after_its_headers_have_gone(either_way, serve, policy, client):
    @ratelimit("p")
    def stream(request):
        def chunks():
            yield "text"
            limiter.settle(request, "p", 40)

        return StreamingHttpResponse(chunks())

    policy("cost: 10, limits: [100/hour]")
    serve(p=stream)
    assert client.get("/p/").getvalue() == b"text"
    assert left() == 60


def test_a_free_status_stays_free_when_a_stream_settles(serve, policy, client):
    def stream(request):
        def chunks():
            yield "sorry"
            limiter.settle(request, "p", 40)

        return StreamingHttpResponse(chunks(), status=502)

    policy("cost: 10, free_statuses: [5xx], limits: [100/hour]")
    serve(p=stream)
    assert client.get("/p/").getvalue() == b"sorry"
    assert left() == 100


def test_free_statuses_are_given_back(stage, policy, statuses):
    policy("free_statuses: [302, 5xx], limits: [2/min]")
    assert statuses("/p/?status=302", 3) + statuses("/p/?crash", 3) == [302] * 3 + [500] * 3
    assert statuses("/p/?status=503&settle=2", 1) == [503]
    assert statuses("/p/", 3) + statuses("/p/?status=302", 1) == [200, 200, 429, 429]


def test_a_request_in_flight_holds_its_unit_so_parallel_guesses_are_refused(serve, policy, client):
    def guess(request):
        return HttpResponse(client.get("/p/").status_code, status=302)

    policy("free_statuses: [302], limits: [1/min]")
    serve(p=guess)
    assert [client.get("/p/").content for _ in range(2)] == [b"429"] * 2


def test_only_counted_statuses_are_charged(stage, policy, statuses):
    policy("count_statuses: [401, 500], limits: [2/min]")
    assert statuses("/p/", 5) == [200] * 5
    assert statuses("/p/?status=401", 1) + statuses("/p/?crash", 1) == [401, 500]
    assert statuses("/p/", 1) + statuses("/p/?status=401", 1) == [429, 429]


def test_a_counted_status_is_charged_its_settled_cost(stage, policy, client):
    policy("count_statuses: [2xx], limits: [100/hour]")
    client.get("/p/?settle=30")
    client.get("/p/?settle=30&status=400")
    assert left() == 70


def test_made_up_tokens_are_stopped_before_authentication(serve, policy, client, no_sql):
    def guess(number):
        return client.get("/p/", headers={"Authorization": f"Token {number}"}).status_code

    policy("count_statuses: [401], limits: [3/min]")
    serve(p=Answer.as_view(permission_classes=[IsAuthenticated]))
    assert [guess(number) for number in range(3)] == [401] * 3
    with no_sql():
        assert guess(3) == 429


def test_refusals_lead_to_a_ban_that_outlasts_the_limit(stage, store, policy, client, statuses, clock):
    policy("ban: {after: 3, within: 1m, duration: 1h}, limits: [1/min]")
    assert [client.get("/p/").get("Retry-After") for _ in range(4)] == [None, "60", "60", "3600"]
    clock.advance(3599)
    banned = client.get("/p/")
    assert (banned.status_code, banned["Retry-After"], banned["X-RateLimit-Remaining"]) == (429, "1", "0")
    assert statuses("/p/", 1, REMOTE_ADDR="203.0.113.7") == [200]
    clock.advance(1)
    assert [client.get("/p/").get("Retry-After") for _ in range(2)] == [None, "60"]


def test_refusals_far_apart_lead_to_no_ban(plain, policy, client, clock):
    policy("ban: {after: 2, within: 1m, duration: 1h}, limits: [1/min]")
    for _ in range(3):
        assert [client.get("/p/").get("Retry-After") for _ in range(2)] == [None, "60"]
        clock.advance(60)


def test_another_policys_refusals_lead_to_no_ban(plain, policy, statuses, clock):
    policy(
        "ban: {after: 1, within: 1m, duration: 1h}, limits: [9/min]", "{name: q, paths: [/*], limits: [1/s]}"
    )
    assert statuses("/p/", 3) == [200, 429, 429]
    clock.advance(1)
    assert statuses("/p/", 1) == [200]


def test_a_reset_lifts_a_ban(plain, policy, statuses):
    policy("ban: {after: 1, within: 1m, duration: 1h}, limits: [1/min]")
    assert statuses("/p/", 2) == [200, 429]
    limiter.reset("p", "127.0.0.1")
    assert statuses("/p/", 1) == [200]


def limit_headers(response):
    return {name: value for name, value in response.items() if "RateLimit" in name or name == "Retry-After"}


def test_a_hidden_policy_sends_only_retry_after(stage, configure, policy, client):
    configure(HEADERS=["x-ratelimit", "ietf"])
    policy("hide_headers: true, limits: [1/min]")
    assert limit_headers(client.get("/p/")) == {}
    refused = client.get("/p/")
    assert (limit_headers(refused), refused.json()["violated-policies"]) == ({"Retry-After": "60"}, [])


def test_a_hidden_policy_does_not_show_beside_a_public_one(plain, configure, policy, client):
    configure(HEADERS=["x-ratelimit", "ietf"])
    policy("hide_headers: true, limits: [1/hour]", "{name: open, paths: [/*], limits: [50/min]}")
    passed = client.get("/p/")
    assert (passed["X-RateLimit-Limit"], passed["RateLimit-Policy"]) == ("50", '"open-1m";q=50;w=60')
    assert limit_headers(client.get("/p/")) == {"Retry-After": "3600"}
