import pytest

from ratelimit_app import limiter
from ratelimit_app.engine.steps import run
from ratelimit_app.limiter import operations
from tests import internals
from tests.enforcement.scene import script_calls

LEASABLE = ["fixed_window", "sliding_window", "token_bucket"]


def passed(count, cost=1):
    return sum(limiter.hit("p", "k", cost).allowed for _ in range(count))


def left_in_store():
    return limiter.peek("p", "k").remaining


@pytest.mark.parametrize("algorithm", LEASABLE)
def test_a_busy_key_seldom_asks_the_store_and_gets_exactly_its_limit(scene, redis_store, algorithm):
    scene.policy(f"limits: [{{rate: 5000/hour, algorithm: {algorithm}, lease: true}}]")
    before = script_calls(redis_store)
    assert passed(6000) == 5000
    assert script_calls(redis_store) - before < 150


def test_a_quiet_key_takes_no_more_than_it_needs(scene, store):
    scene.policy("limits: [{rate: 5000/hour, lease: true}]")
    for _ in range(10):
        passed(1)
        scene.advance(0.8)
    assert left_in_store() == 4990


@pytest.mark.parametrize("algorithm", ["fixed_window", "sliding_window"])
def test_what_is_not_spent_is_given_back(scene, store, algorithm):
    scene.policy(f"limits: [{{rate: 5000/hour, algorithm: {algorithm}, lease: true}}]")
    passed(100)
    assert 4900 - 4900 // 16 <= left_in_store() < 4900
    scene.advance(1)
    internals.catch_up()
    assert left_in_store() == 4900


def test_a_lease_does_not_outlive_its_window(scene, store):
    scene.policy("limits: [{rate: 1000/min, algorithm: fixed_window, lease: true}]")
    scene.advance(59.9)
    passed(100)
    scene.advance(0.1)
    assert passed(1200) == 1000


def test_a_refusal_by_another_limit_returns_units_to_the_lease(scene, store):
    scene.policy("limits: [{rate: 5000/hour, lease: true}, {rate: 50/min}]")
    for _ in range(4):
        passed(30)
        scene.advance(1)
    internals.catch_up()
    scene.edit("limits: [{rate: 5000/hour, lease: true}]")
    assert left_in_store() == 4950


def test_a_lowered_limit_is_not_outrun_by_an_old_lease(scene, store):
    scene.policy("limits: [{rate: 5000/hour, lease: true}]")
    passed(300)
    scene.edit("limits: [{rate: 200/hour, lease: true}]")
    assert passed(10) == 0


@pytest.mark.parametrize("algorithm", LEASABLE)
@pytest.mark.parametrize("order", [list, reversed])
def test_requests_that_find_a_lease_spent_together_take_one_batch(scene, store, algorithm, order):
    scene.policy(f"limits: [{{rate: 1000/hour, algorithm: {algorithm}, lease: true}}]")
    spent = 0
    while spent < 100 or left_in_store() < 1000 - spent:
        spent += passed(1)
    requests = [operations.hit(*operations.prepare("p", "k", None, None)) for _ in range(60)]
    for call in [next(request) for request in requests]:
        call.run()
    for request in order(requests):
        run(request)
    left = 1000 - spent - 60
    assert left - 1000 // 16 <= left_in_store() < left
    assert passed(1000) == left
