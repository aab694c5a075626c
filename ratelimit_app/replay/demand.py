"""The smallest amount at which a limit would have refused a client nothing.

The script answers for one amount at a time, so these meters measure the same windows with no limit at all.
`add` takes a request's cost, which must fit, and the units that it ends up being charged.
"""

from collections.abc import Sequence
from datetime import UTC, datetime
from functools import lru_cache

from ratelimit_app.core.duration import DAY, WEEK
from ratelimit_app.core.policy import Algorithm
from ratelimit_app.core.rate import MONTH

# Requests closer than this share of the period are kept as one. That bounds memory, and errs upwards.
_SLICES = 120
_FIRST_MONDAY = 4 * DAY


class FixedMeter:
    __slots__ = ("_end", "_period", "_used", "peak")

    def __init__(self, period: int) -> None:
        self._period = period
        self.peak = self._used = self._end = 0

    def add(self, at: int, cost: int, charged: int) -> None:
        if at >= self._end:
            self._used, self._end = 0, _window_end(at, self._period)
        if self._used + cost > self.peak:
            self.peak = self._used + cost
        self._used += charged


class WeightedMeter:
    __slots__ = ("_before", "_end", "_period", "_used", "peak")

    def __init__(self, period: int) -> None:
        self._period = period
        self.peak = self._used = self._before = self._end = 0

    def add(self, at: int, cost: int, charged: int) -> None:
        period = self._period
        if at >= self._end:
            self._before = self._used if at < self._end + period else 0
            self._used, self._end = 0, _window_end(at, period)
        needed = self._used + cost - self._before * (at - self._end) // period
        if needed > self.peak:
            self.peak = needed
        self._used += charged


class SlidingMeter:
    """For a log, and for a bucket whose burst is as large as its amount."""

    __slots__ = ("_period", "_slice_end", "_times", "_units", "_used", "peak")

    def __init__(self, period: int) -> None:
        self._period = period
        self._times: list[int] = []
        self._units: list[int] = []
        self.peak = self._used = self._slice_end = 0

    def add(self, at: int, cost: int, charged: int) -> None:
        times, units, gone = self._times, self._units, at - self._period
        while times and times[0] <= gone:
            del times[0]
            self._used -= units.pop(0)
        if self._used + cost > self.peak:
            self.peak = self._used + cost
        if not charged:
            return
        self._used += charged
        if at < self._slice_end:
            times[-1] = at
            units[-1] += charged
        else:
            times.append(at)
            units.append(charged)
            self._slice_end = at + self._period // _SLICES


Meter = FixedMeter | WeightedMeter | SlidingMeter
_METERS: dict[Algorithm, type[Meter]] = {
    Algorithm.FIXED_WINDOW: FixedMeter,
    Algorithm.SLIDING_WINDOW: WeightedMeter,
}


def meter_for(algorithm: Algorithm) -> type[Meter]:
    return _METERS.get(algorithm, SlidingMeter)


def _window_end(at: int, period: int) -> int:
    if period == MONTH:
        return _month_end(at // DAY)
    return at - (at - (0 if period % WEEK else _FIRST_MONDAY)) % period + period


@lru_cache(maxsize=16)
def _month_end(day: int) -> int:
    today = datetime.fromtimestamp(day * DAY // 1000, UTC)
    return (
        int(datetime(today.year + today.month // 12, today.month % 12 + 1, 1, tzinfo=UTC).timestamp()) * 1000
    )


def amount_sparing(sorted_peaks: Sequence[int], per_mille: int) -> int:
    """The smallest amount that at least this share of the clients stay within."""
    return sorted_peaks[-(-len(sorted_peaks) * per_mille // 1000) - 1]
