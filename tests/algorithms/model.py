"""Each algorithm in its plainest form: exact fractions over the whole history, and no shortcuts.

Times are Unix milliseconds. `used(now)` is how much of the limit is taken at that time.
"""

from datetime import UTC, datetime, timedelta
from fractions import Fraction

A_MONDAY = int(datetime(2024, 1, 1, tzinfo=UTC).timestamp() * 1000)
WEEK = timedelta(weeks=1) // timedelta(milliseconds=1)


class Model:
    def __init__(self, amount, period, burst):
        self.amount, self.period, self.burst = amount, period, burst
        self.capacity = amount
        self.history = []

    def fits(self, now, cost):
        return self.used(now) + cost <= self.capacity

    def wait(self, now):
        return 0

    def window(self, time):
        if self.period == "month":
            return datetime.fromtimestamp(time // 1000, UTC).strftime("%Y-%m")
        return (time - (A_MONDAY if self.period == WEEK else 0)) // self.period

    def used_in(self, window):
        return sum(cost for time, cost in self.history if self.window(time) == window)


class FixedWindow(Model):
    def used(self, now):
        return self.used_in(self.window(now))


class SlidingWindow(Model):
    def used(self, now):
        gone = Fraction((now - (A_MONDAY if self.period == WEEK else 0)) % self.period, self.period)
        return self.used_in(self.window(now)) + self.used_in(self.window(now) - 1) * (1 - gone)


class SlidingLog(Model):
    def used(self, now):
        return sum(cost for time, cost in self.history if now - time < self.period)


class TokenBucket(Model):
    def __init__(self, amount, period, burst):
        super().__init__(amount, period, burst)
        self.capacity = burst

    def used(self, now):
        tokens, last = Fraction(self.capacity), 0
        for time, cost in [*self.history, (now, 0)]:
            tokens = min(self.capacity, tokens + Fraction((time - last) * self.amount, self.period)) - cost
            last = time
        return self.capacity - tokens


class LeakyBucket(Model):
    """A queue: each request starts when the one before it has had its share of time."""

    def __init__(self, amount, period, burst):
        super().__init__(amount, period, burst)
        self.capacity = burst + 1

    def wait(self, now):
        free_at = 0
        for time, cost in self.history:
            free_at = max(free_at, time) + Fraction(cost * self.period, self.amount)
        return max(0, free_at - now)

    def used(self, now):
        return self.wait(now) * Fraction(self.amount, self.period)


MODELS = {
    "rolling_window": SlidingLog,  # for small amounts; test_rolling_window.py has the large ones
    "fixed_window": FixedWindow,
    "sliding_window": SlidingWindow,
    "sliding_log": SlidingLog,
    "token_bucket": TokenBucket,
    "leaky_bucket": LeakyBucket,
}
