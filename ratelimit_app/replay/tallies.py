"""What a replay counts. Memory grows with the number of clients, never with the number of lines."""

from collections.abc import Collection

from ratelimit_app.core.counting import BAN, PolicyCheck
from ratelimit_app.core.duration import DAY, HOUR, MINUTE, SECOND, WEEK
from ratelimit_app.core.policy import Algorithm, Policy
from ratelimit_app.replay.peak_usage import Meter, meter_for

_MOST_STEPS = 48
_STEPS = (
    *(count * unit for unit in (SECOND, MINUTE) for count in (1, 2, 5, 10, 15, 30)),
    *(count * HOUR for count in (1, 2, 3, 6, 12)),
    DAY,
    *(WEEK * 2**power for power in range(10)),
)


class Steps:
    """A log's span, cut into a few round lengths of time."""

    def __init__(self, first: int, last: int) -> None:
        self.length = next(step for step in _STEPS if last // step - first // step < _MOST_STEPS)
        self.start = first - first % self.length
        self.count = (last - self.start) // self.length + 1


class ClientTally:
    __slots__ = ("denied", "meters", "requests")

    def __init__(self, meters: tuple[Meter, ...] = ()) -> None:
        self.requests = self.denied = 0
        self.meters = meters


class PolicyTally:
    """`tiers` are those that the log's clients can be in. A client here is one value of the policy's key."""

    def __init__(self, policy: Policy, tiers: Collection[str], steps: Steps) -> None:
        self.clients: dict[str, ClientTally] = {}
        self.denied = [0] * steps.count
        self.banned = 0
        limits = [limit for tier in tiers for limit in policy.limits_for(tier)]
        windows = {(limit.rate.period, limit.algorithm): None for limit in limits if limit.rate}
        self.windows = [(period, algorithm) for period, algorithm in windows if algorithm]
        self.windows = self.windows or [(MINUTE, Algorithm.ROLLING_WINDOW)]
        self._meters = [(meter_for(algorithm), period) for period, algorithm in self.windows]
        self._policy = policy

    def add(self, check: PolicyCheck, at: int, step: int, status: int, refused: bool) -> None:
        client = self.clients.get(check.key)
        if client is None:
            client = ClientTally(tuple([meter(period) for meter, period in self._meters]))
            self.clients[check.key] = client
        client.requests += 1
        cost = check.cost
        charged = cost if self._policy.counts(status) else 0
        for meter in client.meters:
            meter.add(at, cost, charged)
        if refused and check.retry:
            client.denied += 1
            self.denied[step] += 1
            self.banned += any(ban.retry for ban in check.results_of(BAN))
