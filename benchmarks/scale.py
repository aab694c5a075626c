"""Whether the middleware's cost grows with policies, clients or a log's entries."""

import contextlib
import itertools

from django.urls import path

from benchmarks.harness import ours, peers
from benchmarks.harness.endpoints import Endpoint, plain_baseline, plain_view
from benchmarks.harness.tables import print_table
from benchmarks.harness.timing import measure
from ratelimit_app.core.policy import Limit, Policy, PolicySet
from ratelimit_app.engine import runtime
from ratelimit_app.policies.snapshot import Snapshot

RATES = ["200/min"]


class NewPaths(Endpoint):
    """No path comes twice, so no match is remembered."""

    def __init__(self, name, **options):
        super().__init__(name, plain_view, **options)
        prefix, numbers = self.environ["PATH_INFO"], itertools.count()
        self.handler.request_class.urlconf.urlpatterns = [
            path(f"{prefix[1:]}<int:pk>/", lambda request, pk: plain_view(request))
        ]
        self.headers = lambda address: {"PATH_INFO": f"{prefix}{next(numbers)}/"}


def among(case, count):
    """Put `count` policies in force for a case: its own, if it has one, and others that do not match it."""
    own = [
        policy
        for policy in runtime.engine().snapshot.source.policies
        if case.environ["PATH_INFO"] in policy.paths
    ]
    others = [
        Policy(f"other-{n}", paths=(f"/api/v{n % 3}/things-{n}/*",), views=(f"view-{n}",), limits=(Limit(),))
        for n in range(count - len(own))
    ]
    snapshot = Snapshot(PolicySet(policies=(*others, *own)))

    @contextlib.contextmanager
    def in_force():
        runtime.pin(snapshot)
        yield
        runtime.pin(None)

    case.context = in_force
    return case


def with_log(make, entries, name):
    """Every client's log holds this many entries before the timing, which adds few."""
    clients = 20 if entries > 100 else 2000
    case = make([f"{entries + 1000}/day"], clients=clients)
    case.name = f"{name}, {entries:,} entries"
    case.warm_up = lambda: case.check_outcomes(case.send_all(case.addresses * entries))
    return case


def our_log(rates, **options):
    return ours.middleware(rates, policy={"algorithm": "sliding_log"}, **options)


def print_overheads(title, cases):
    print_table(title, ["Case", "Overhead, µs"], [[case.name, f"{case.overhead:.1f}"] for case in cases])


def run(redis):
    unmatched = {"middleware": ours.MIDDLEWARE, "baseline": plain_baseline()}
    policies = [
        among(ours.middleware(RATES, name="1 policy"), 1),
        among(ours.middleware(RATES, name="1,000 policies"), 1000),
        among(Endpoint("1,000 policies, none matches", plain_view, **unmatched), 1000),
        among(NewPaths("The same, no path twice", middleware=ours.MIDDLEWARE, baseline=NewPaths("")), 1000),
    ]
    measure(policies)
    print_overheads("Policies", policies)

    logs = [with_log(our_log, entries, "**ratelimit_app**") for entries in (10, 10_000)]
    logs += [with_log(peers.drf_throttle, 10, "DRF's throttle"), drf_with_long_log(10_000)]
    measure(logs, rounds=30)
    print_overheads("A sliding log", logs)

    rates = ["100000/day"]
    clients = [
        ours.middleware(rates, name="1 client", clients=1),
        ours.middleware(rates, name="2,000 clients"),
        ours.middleware(rates, name="1,000,000 clients", clients=1_000_000),
    ]
    measure(clients)
    print_overheads("Clients, each with a counter in Redis", clients)


def drf_with_long_log(entries):
    """Its history is written directly: filling it request by request takes quadratic time."""
    case = with_log(peers.drf_throttle, entries, "DRF's throttle")
    (throttle,) = case.handler.request_class.urlconf.urlpatterns[0].callback.initkwargs["throttle_classes"]

    def fill():
        for address in case.addresses:
            key = throttle.cache_format % {"scope": throttle.scope, "ident": address}
            throttle.cache.set(key, [throttle.timer() for _ in range(entries)], 3600)

    case.warm_up = fill
    return case
