import itertools
import json
import math

import pytest
from asgiref.sync import async_to_sync
from hypothesis import given, settings
from hypothesis import strategies as st

from ratelimit_app import limiter, testing
from tests import internals
from tests.algorithms.model import MODELS, WEEK

PERIODS = {"s": 1000, "7s": 7000, "min": 60_000, "day": 86_400_000, "week": WEEK, "month": "month"}
fresh_keys = itertools.count()

# A pause is a share of the period and a few milliseconds, so that requests land on and beside its edges.
pauses = st.tuples(
    st.sampled_from([0, 0, 0, 0.01, 0.1, 1 / 3, 0.5, 1, 2]), st.sampled_from([0, 0, 1, -1, 37])
)
requests = st.lists(st.tuples(pauses, st.sampled_from([1, 1, 1, 1, 2, 3, 11])), min_size=10, max_size=40)
starts = st.integers(1_700_000_000_000, 4_000_000_000_000) | st.just(1_835_395_199_000)  # 28 February 2028


@st.composite
def limits(draw, algorithm):
    periods = [period for period in PERIODS if period != "month" or algorithm == "fixed_window"]
    amount, period, burst = draw(st.integers(1, 12)), draw(st.sampled_from(periods)), draw(st.integers(1, 12))
    row = {"rate": f"{amount}/{period}", "algorithm": algorithm}
    if algorithm.endswith("bucket"):
        row["burst"] = burst
    return row, MODELS[algorithm](amount, PERIODS[period], burst)


def hold_to_models(limits, start, requests):
    rows, models = zip(*limits, strict=True)
    internals.swap_policies(json.dumps({"version": 1, "policies": [{"name": "p", "limits": rows}]}))
    key, now = next(fresh_keys), start
    period = 30 * 86_400_000 if models[0].period == "month" else models[0].period
    with testing.clock() as clock:
        for (share, offset), cost in requests:
            clock.frozen = now = now + max(0, round(period * share) + offset)
            fits = all(model.fits(now, cost) for model in models)
            wait = max(model.wait(now) for model in models)
            assert limiter.peek("p", key, cost).allowed == fits
            decision = limiter.hit("p", key, cost)
            assert decision.allowed == fits
            if fits:
                for model in models:
                    model.history.append((now, cost))
                assert decision.remaining == min(math.floor(m.capacity - m.used(now)) for m in models)
                assert round(decision.waited * 1000) == math.ceil(wait)
            elif any(cost > model.capacity for model in models):
                assert decision.retry_after is None
            else:
                then = now + round(decision.retry_after * 1000)
                assert all(model.fits(then, cost) for model in models)
                assert not all(model.fits(then - 1, cost) for model in models)


@pytest.fixture(autouse=True)
def no_cap_on_waiting(configure, monkeypatch, store):
    monkeypatch.setattr(internals.engine(), "longest_sleep", 10**12)
    yield
    internals.swap_policies(None)


@pytest.mark.parametrize("algorithm", MODELS)
@settings(max_examples=60)
@given(data=st.data(), start=starts, requests=requests)
def test_an_algorithm_decides_as_its_model_and_its_retry_time_is_exact(algorithm, data, start, requests):
    hold_to_models([data.draw(limits(algorithm))], start, requests)


@settings(max_examples=60)
@given(data=st.data(), start=starts, requests=requests)
def test_limits_together_are_charged_all_or_none(data, start, requests):
    algorithms = data.draw(st.lists(st.sampled_from(list(MODELS)), min_size=2, max_size=3, unique=True))
    hold_to_models([data.draw(limits(algorithm)) for algorithm in algorithms], start, requests)


def test_async_calls_share_counters_with_sync_ones():
    internals.swap_policies("version: 1\npolicies: [{name: p, limits: [{rate: 3/hour}]}]")

    async def use():
        steps = limiter.ahit, limiter.apeek, limiter.ahit, limiter.arefund, limiter.areset
        return [(await step("p", "key")).remaining for step in steps]

    assert limiter.hit("p", "key").remaining == 2
    assert async_to_sync(use)() == [1, 1, 0, 1, 3]
