"""What the decorator and the drop-in throttles add to a request, beside the limiters that they replace."""

from benchmarks.harness import ours, peers
from benchmarks.harness.endpoints import (
    DRFView,
    LimitedEndpoint,
    drf_baseline,
    plain_baseline,
    plain_view,
    unique_name,
)
from benchmarks.harness.tables import print_cases, print_comparison, print_table
from benchmarks.harness.timing import in_tables, measure
from ratelimit_app.decorators import ratelimit
from ratelimit_app.throttling import AnonRateThrottle


def inline(rates, **options):
    view = ratelimit(rate=rates, key="ip")(plain_view)
    name = "**ratelimit_app**, `@ratelimit(rate=...)`"
    return LimitedEndpoint(name, view, rates, baseline=plain_baseline(), **options)


def stored(rates):
    view = ratelimit(ours.store_policy(rates))(plain_view)
    return LimitedEndpoint('**ratelimit_app**, `@ratelimit("name")`', view, rates, baseline=plain_baseline())


def drop_in(rates, **options):
    classes = [type("Throttle", (AnonRateThrottle,), {"scope": unique_name(), "rate": r}) for r in rates]
    view = DRFView.as_view(throttle_classes=classes)
    name = "**ratelimit_app**, `AnonRateThrottle`"
    return LimitedEndpoint(name, view, rates, baseline=drf_baseline(), **options)


def matches(rates, **options):
    decorators = [peer(rates, **options) for peer in (peers.django_ratelimit, peers.smart_decorator)]
    return {
        inline(rates, **options): decorators,
        drop_in(rates, **options): [peers.drf_throttle(rates, **options)],
    }


def run(redis):
    one = ["200/min"]
    references = [plain_baseline(), drf_baseline(), peers.round_trip()]
    own = [ours.middleware(one), inline(one), stored(one), ours.throttle(one), drop_in(one)]
    tables = {
        "One limit": matches(one),
        "Three limits": matches([*one, "2000/hour", "20000/day"]),
        "A refused flood from one client (whole request)": matches(["10/day"], flood=True),
    }
    measure([*references, *own, *in_tables(tables.values())])

    print_cases("For reference", references)
    rows = [
        [case.name, f"{case.overhead:.1f}", f"{case.overhead / own[0].overhead - 1:+.0%}"] for case in own
    ]
    print_table("Our adapters, with one limit", ["Adapter", "Overhead, µs", "Over the middleware"], rows)
    for title, table in tables.items():
        print_comparison(title, table)
