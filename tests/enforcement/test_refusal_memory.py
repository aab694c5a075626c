import pytest

from ratelimit_app import limiter
from tests.enforcement.scene import script_calls, statuses

pytestmark = pytest.mark.django_db


def calls_made(redis, action):
    before = script_calls(redis)
    action()
    return script_calls(redis) - before


def test_a_flood_costs_one_call_a_second_and_its_answers_stay_exact(scene, redis_store):
    scene.policy("limits: [{rate: 1/min}]")
    limiter.hit("p", "k")

    def flood():
        for tenth in range(30):
            assert limiter.hit("p", "k").retry_after == (600 - tenth) / 10
            scene.advance(0.1)

    assert calls_made(redis_store, flood) == 3


def test_a_refusal_is_not_applied_to_another_cost_tier_or_limit(scene, redis_store):
    scene.policy("limits: [{rate: 3/min}, {rate: 9/min, tier: pro}]")
    assert [limiter.hit("p", "k", cost).allowed for cost in (2, 2, 1, 1)] == [True, False, True, False]
    assert limiter.hit("p", "k", tier="pro").allowed
    scene.edit("limits: [{rate: 5/min}]")
    assert limiter.hit("p", "k").allowed


@pytest.mark.parametrize("undo", [limiter.refund, limiter.reset])
def test_giving_units_back_forgets_the_refusal(scene, redis_store, undo):
    scene.policy("limits: [{rate: 1/min}]")
    assert [limiter.hit("p", "k").allowed for _ in range(2)] == [True, False]
    undo("p", "k")
    assert limiter.hit("p", "k").allowed


@pytest.mark.parametrize(
    "fields",
    [
        "limits: [{rate: 1/min}], free_statuses: [302]",
        "limits: [{rate: 1/min}], ban: {after: 50, within: 1m, duration: 1h}",
        "limits: [{rate: 1/min}, {concurrent: 1}]",
        "limits: [{rate: 1/min, burst: 1, max_wait: 1s}]",
    ],
)
def test_a_refusal_that_could_turn_out_wrong_is_asked_again(scene, client, redis_store, fields):
    scene.policy(f"paths: [/*], {fields}")
    assert statuses(client, "/plain/", 2) == [200, 429]
    assert calls_made(redis_store, lambda: statuses(client, "/plain/", 5)) == 5
