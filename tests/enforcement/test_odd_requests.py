"""Nothing that a client sends or does is a 500, a way round a limit, or a leak."""

import asyncio
import uuid

import pytest
from django.core.cache import cache
from django.test import AsyncClient

from ratelimit_app import limiter
from tests import internals
from tests.enforcement.scene import statuses

pytestmark = [pytest.mark.django_db, pytest.mark.urls("tests.enforcement.urls")]


@pytest.mark.parametrize("method", ["QUERYSET", "SCHEMA", "__CLASS__", "THROTTLE_CLASSES"])
def test_a_method_named_like_a_views_attribute_is_only_a_405(client, method):
    assert client.generic(method, "/api/members/").status_code == 405


def test_a_remembered_refusal_can_still_be_counted_by_status(scene, client, store):
    by_address = "paths: [/*], key: [ip]"
    scene.policy(f"{by_address}, limits: [2/min]", f"{by_address}, count_statuses: [404], limits: [9/min]")
    assert statuses(client, "/nowhere/", 5) == [404, 404, 429, 429, 429]
    assert limiter.peek("q", "127.0.0.1").remaining == 4


@pytest.mark.parametrize(("counted", "left"), [("2xx", 4), ("401", 5)])
def test_hanging_up_counts_as_a_success(scene, counted, left):
    scene.policy(f"paths: [/*], key: [ip], count_statuses: [{counted}], limits: [5/min]")
    with pytest.raises(asyncio.CancelledError):
        asyncio.run(AsyncClient().get("/hang-up/"))
    internals.catch_up()
    assert limiter.peek("p", "127.0.0.1").remaining == left


def test_a_cost_function_does_not_swallow_a_parse_error(client):
    assert client.post("/api/prompt/", "{bad", "application/json").status_code == 400
    assert (
        client.post("/api/prompt/", {"prompt": "four"}, "application/json")["X-RateLimit-Remaining"] == "95"
    )


def test_a_uuid_is_one_counter_in_any_spelling(scene, client):
    scene.policy("paths: [/*], key: ['url:pk'], limits: [1/min]")
    thing = uuid.UUID(int=2**128 - 1)
    spellings = str(thing), str(thing).upper(), thing.hex
    assert [client.get(f"/things/{pk}/").status_code for pk in spellings] == [200, 429, 429]


@pytest.mark.parametrize(
    ("path", "logged"),
    [
        ("/reset/abc-123/", "/reset/*/"),
        (f"/things/{uuid.UUID(int=7)}/", "/things/*/"),
        ("/nowhere/c3k2ab-0123456789abcdef0123456789abcdef", "/nowhere/c3k2ab-*"),
        ("/things/a-long-but-ordinary-slug-of-2027/", "/things/a-long-but-ordinary-slug-of-2027/"),
    ],
)
@pytest.mark.parametrize("mode", ["enforce", "shadow"])
def test_a_secret_in_a_refused_path_is_not_recorded(scene, client, monkeypatch, mode, path, logged):
    scene.policy(f"paths: [/*], mode: {mode}, limits: [0/s]")
    events = internals.recorded_events()
    client.get(path)
    assert [event.path for event in events] == [logged]


def test_djangos_cache_keeps_no_clients_figures(scene, client, installed):
    scene.policy("paths: [/*], limits: [5/min]")
    cache.clear()
    answers = [client.get("/api/page-cached/") for _ in range(2)]
    assert answers[0].json() == answers[1].json()
    assert not any(answer.has_header("X-RateLimit-Remaining") for answer in answers)


@pytest.mark.parametrize("algorithm", ["sliding_log", "sliding_window", "fixed_window", "token_bucket"])
def test_a_free_status_gives_back_the_estimate_and_what_was_settled_later(
    scene, client, monkeypatch, algorithm
):
    row = f"{{rate: 100/day, algorithm: {algorithm}}}"
    scene.policy(f"paths: [/*], key: ip, cost: 10, free_statuses: 5xx, limits: [{row}]")
    settle = limiter.settle
    monkeypatch.setattr(limiter, "settle", lambda *arguments: scene.advance(1) or settle(*arguments))
    assert statuses(client, "/settle/", 1) == [502]
    assert limiter.peek("p", "127.0.0.1").remaining == 100
