"""What a limiter adds to a request through Django's WSGI handler, over 2,000 clients on one Redis."""

from benchmarks.harness import ours, peers
from benchmarks.harness.endpoints import drf_baseline, plain_baseline
from benchmarks.harness.tables import print_cases, print_comparison
from benchmarks.harness.timing import measure


def matches(rates, **options):
    return {
        ours.middleware(rates, **options): peers.on_plain_view(rates, **options),
        ours.throttle(rates, **options): [peers.drf_throttle(rates, **options)],
    }


def run(redis):
    references = [plain_baseline(), drf_baseline(), peers.round_trip()]
    tables = {
        "One limit": matches(["200/min"]),
        "Three limits": matches(["200/min", "2000/hour", "20000/day"]),
        "A refused flood from one client (whole request)": matches(["10/day"], flood=True),
    }
    compared = [case for table in tables.values() for own, others in table.items() for case in (own, *others)]
    measure([*references, *compared])

    print_cases("For reference", references)
    for title, table in tables.items():
        print_comparison(title, table)
