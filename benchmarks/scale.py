"""Whether the middleware's cost grows with policies, clients or a log's entries; and large imports."""

import contextlib
import io
import itertools
import time
from pathlib import Path

from django.contrib.auth.models import User
from django.core.management import call_command
from django.db import connection
from django.test import Client
from django.urls import path

from benchmarks.harness import ours, peers
from benchmarks.harness.endpoints import Endpoint, plain_baseline, plain_view
from benchmarks.harness.tables import print_table
from benchmarks.harness.timing import measure
from ratelimit_app import models
from ratelimit_app.core.policy import Limit, Policy, PolicySet
from ratelimit_app.engine import runtime
from ratelimit_app.policies.snapshot import Snapshot
from tests.admin.editing_pages import Page, policy_url
from tests.policies.large_files import many_policies
from tests.servers import Postgres, Site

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

    with Postgres() as postgres:
        for database in None, postgres:
            # Enforcement is off, so that no reload of the policies is timed with an edit.
            with Site(postgres=database, RATELIMIT_APP={"ENABLED": False}) as site:
                print(site.python("from benchmarks import scale; scale.editing()"))


def editing(count=10_000):
    """Runs in a site's own process and folder."""
    rows = []

    @contextlib.contextmanager
    def timed(name):
        start = time.perf_counter()
        yield
        rows.append([name, f"{time.perf_counter() - start:.2f}"])

    def load(name, text, *options):
        Path("policies.yaml").write_text(text)
        with timed(name):
            call_command("ratelimit_import", "policies.yaml", *options, stdout=io.StringIO())

    load("Import", many_policies(count))
    load("Import the same again", many_policies(count))
    load("Import, with a rate changed in each", many_policies(count, rate="70/min"))
    with timed("Save one through the ORM"):
        policy = models.Policy.objects.get(name="api-7")
        policy.cost = 2
        policy.save()
    browser = Client()
    browser.force_login(User.objects.create_superuser("operator"))
    form = Page(browser.get(policy_url("api-7")))
    with timed("Save one in the admin"):
        assert form.submit({"cost": 3}).status_code == 302
    load("Prune all but one", many_policies(1), "--prune")
    print_table(
        f"{count:,} policies of three limits, on {connection.display_name}", ["Edit", "Seconds"], rows
    )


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
