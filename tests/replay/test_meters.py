"""Replay's meters repeat the script's windows in Python, so they are held to the script."""

from itertools import accumulate

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ratelimit_app import limiter, testing
from ratelimit_app.core.duration import DAY, SECOND
from ratelimit_app.core.policy import Algorithm
from ratelimit_app.core.rate import parse_rate
from ratelimit_app.replay.peak_usage import meter_for

START = 1_832_976_000 * SECOND  # 1 February 2028, in a leap year
WINDOWS = [
    *(("fixed_window", period) for period in ("min", "7m", "week", "month")),
    *(("sliding_window", period) for period in ("min", "7m", "week")),
]


@st.composite
def traffic(draw, period, jitter=True):
    """Requests as time, cost, and whether it stays charged. Many fall on or beside the edge of a window."""
    step = (parse_rate(f"1/{period}").period or 30 * DAY) // 30
    gap = st.sampled_from([0, 0, 1, 1, 2, 7, 15, 29, 30, 31, 60]).map(lambda steps: steps * step)
    if jitter:
        gap = st.builds(lambda gap, extra: max(0, gap + extra), gap, st.sampled_from([0, 0, -1, 1, 333]))
    rows = draw(st.lists(st.tuples(gap, st.integers(1, 9), st.booleans()), min_size=1, max_size=30))
    times = accumulate(row[0] for row in rows)
    return [(START + at, cost, charged) for at, (_gap, cost, charged) in zip(times, rows, strict=True)]


def peak(algorithm, period, requests):
    meter = meter_for(Algorithm(algorithm))(parse_rate(f"1/{period}").period)
    for at, cost, charged in requests:
        meter.add(at, cost, cost if charged else 0)
    return meter.peak


def all_pass(algorithm, period, requests, amount):
    burst = f", burst: {amount}" if algorithm == "token_bucket" else ""
    limit = f"{{rate: {amount}/{period}, algorithm: {algorithm}{burst}}}"
    with testing.policies(f"policies: [{{name: p, limits: [{limit}]}}]"):
        for at, cost, charged in requests:
            with testing.clock(at=at / SECOND):
                if not (limiter.hit if charged else limiter.peek)("p", "someone", cost).allowed:
                    return False
    return True


@pytest.mark.parametrize(("algorithm", "period"), [*WINDOWS, ("sliding_log", "min"), ("sliding_log", "week")])
@settings(max_examples=40)
@given(data=st.data())
def test_the_peak_is_the_least_amount_that_refuses_nothing(db, algorithm, period, data):
    # A log's meter is exact only while requests are a slice apart, or simultaneous.
    requests = data.draw(traffic(period, jitter=algorithm != "sliding_log"))
    amount = peak(algorithm, period, requests)
    assert all_pass(algorithm, period, requests, amount)
    assert not all_pass(algorithm, period, requests, amount - 1)


@pytest.mark.parametrize("algorithm", ["sliding_log", "token_bucket"])
@settings(max_examples=40)
@given(requests=traffic("min"))
def test_the_peak_is_enough_however_close_the_requests_are(db, algorithm, requests):
    assert all_pass(algorithm, "min", requests, peak(algorithm, "min", requests))
