"""A stretch of time up to now, and the roll-ups that cover it. Times are Unix milliseconds."""

from dataclasses import dataclass
from typing import TypeVar

from django.db.models import Q, QuerySet

from ratelimit_app.analytics.tables import now
from ratelimit_app.core.duration import DAY, HOUR, MINUTE
from ratelimit_app.models.rollups import ALL_POLICIES, Rollup

_MOST_STEPS = 100
_Row = TypeVar("_Row", bound=Rollup)


@dataclass(frozen=True, slots=True)
class Window:
    start: int
    end: int
    grain: int
    step: int  # of a chart; a whole number of grains
    policy: str = ALL_POLICIES
    tier: str | None = None

    @classmethod
    def last(cls, length: int, policy: str = ALL_POLICIES, tier: str | None = None) -> "Window":
        """Starts with the whole minute, hour or day in which `length` ago falls."""
        grain = MINUTE if length <= 3 * HOUR else HOUR if length <= 14 * DAY else DAY
        end = now()
        start = end - length - (end - length) % grain
        return cls(start, end, grain, grain * -(-length // grain // _MOST_STEPS) or grain, policy, tier)

    @property
    def steps(self) -> int:
        return (self.end - self.start) // self.step + 1

    def step_of(self, at: int) -> int:
        """Counts from a host whose clock is ahead go into the last step."""
        return min((at - self.start) // self.step, self.steps - 1)

    def seconds_in(self, step: int) -> float:
        """The last step is not over yet."""
        return max(10, min(self.step, self.end - self.start - step * self.step) / 1000)

    def rows(self, model: type[_Row], *, by_policy: bool = False, grain: int | None = None) -> QuerySet[_Row]:
        """The rows of the chosen policy or of all requests; or with `by_policy`, of each policy chosen.

        Without a `grain`, they are the fewest that cover the window.
        """
        rows = model._default_manager.filter(
            Q(grain=grain, start__gt=self.start - grain) if grain else self._cover()
        )
        if self.tier is not None:
            rows = rows.filter(tier=self.tier)
        if by_policy and not self.policy:
            return rows.filter(policy__gt=ALL_POLICIES)
        return rows.filter(policy=self.policy)

    def _cover(self) -> Q:
        """Minutes up to the first whole hour, hours up to the first whole day, and then days."""
        hour, day = (self.start + -self.start % grain for grain in (HOUR, DAY))
        return (
            Q(grain=MINUTE, start__gte=self.start, start__lt=hour)
            | Q(grain=HOUR, start__gte=hour, start__lt=day)
            | Q(grain=DAY, start__gte=day)
        )
