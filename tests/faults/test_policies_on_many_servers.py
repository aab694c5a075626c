"""Whole requests on a Cluster, where their policies lie in several slots, and through Sentinel."""

import pytest
from django.http import HttpResponse

from ratelimit_app.overload import status
from tests import internals
from tests.enforcement.scene import scene  # noqa: F401
from tests.faults.calls import PATIENT
from tests.faults.replicated import Cluster, Sentinels, is_up
from tests.servers import eventually

EACH, ALL = "paths: [/*], key: [ip]", "paths: [/*], key: [global]"


@pytest.fixture(scope="module", params=[Cluster, Sentinels])
def servers(request):
    with request.param() as servers:
        for node in getattr(servers, "nodes", ()):
            eventually(lambda node=node: is_up(node))
        yield servers


@pytest.fixture
def stage(servers, settings, configure, request):
    if isinstance(servers, Cluster):
        configure(STORE=servers.url, STORE_TIMEOUT=PATIENT)
    else:
        settings.CACHES = {**settings.CACHES, "ratelimit": servers.cache()}
        configure(STORE="ratelimit", STORE_TIMEOUT=PATIENT)
    return request.getfixturevalue("scene")


@pytest.fixture
def begin(rf):
    def begin(who):
        state = internals.begin_request(rf.get("/status/200/", REMOTE_ADDR=f"203.0.113.{who}"))
        assert all(
            each.store is state.engine.store for check in state.checks.values() for each in check.results
        )
        return state

    return begin


@pytest.fixture
def ask(begin):
    def ask(who, answer=200):
        internals.close(state := begin(who), HttpResponse(status=answer))
        return state.refusal.status if state.refusal else answer

    return ask


def test_a_request_refused_one_slot_holds_no_other(stage, begin, ask):
    stage.policy(f"{EACH}, limits: [{{concurrent: 1}}]", f"{ALL}, limits: [{{concurrent: 2}}]")
    first, _second = begin(1), begin(2)
    assert [ask(1), ask(3)] == [429, 429]
    internals.close(first, HttpResponse())
    assert [ask(3), ask(1), ask(2)] == [200, 200, 429]


def test_a_queue_spaces_requests_and_charges_the_other_limit_once(stage, begin, ask):
    queue = f"{ALL}, limits: [{{rate: 10/s, burst: 2, algorithm: leaky_bucket}}]"
    stage.policy(queue, f"{EACH}, limits: [{{rate: 4/hour}}]")
    assert [begin(1).waited for _ in range(3)] == [0, 100, 200]
    assert ask(1) == 429
    stage.advance(1)
    assert [ask(1), ask(1)] == [200, 429]


def test_a_breaker_opens_and_closes_and_its_refusals_cost_nothing(stage, ask):
    stage.policy(f"{EACH}, limits: [{{rate: 2/hour}}], breaker: {{min_requests: 4}}")
    assert [ask(who, 500) for who in range(5)] == [500] * 4 + [503]
    internals.catch_up()
    assert eventually(lambda: [each.state for each in status.breakers(internals.engine())]) == ["open"]
    assert [ask(9) for _ in range(3)] == [503] * 3
    stage.advance(30)
    assert [ask(8), ask(9), ask(9), ask(9)] == [200, 200, 200, 429]


def test_a_ban_counts_refusals_that_another_slot_gave_first(stage, ask):
    ban = "ban: {after: 2, within: 1min, duration: 1h}"
    stage.policy(f"{ALL}, limits: [{{rate: 1/s}}]", f"{EACH}, limits: [{{rate: 1/s}}], {ban}")
    assert [ask(1) for _ in range(3)] == [200, 429, 429]
    stage.advance(5)
    assert [ask(1), ask(2)] == [429, 200]


def test_a_leased_global_limit_is_exact_beside_limits_that_refuse(stage, ask):
    stage.policy(f"{ALL}, limits: [{{rate: 300/hour, lease: true}}]", f"{EACH}, limits: [{{rate: 5/hour}}]")
    assert [ask(who) for who in range(30) for _ in range(7)].count(200) == 150
    stage.advance(1)
    internals.catch_up()
    assert [ask(who) for who in range(30, 70) for _ in range(5)].count(200) == 150
