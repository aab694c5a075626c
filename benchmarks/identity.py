"""What knowing the client adds, beside a baseline that does the same authentication without the limiter."""

import ipaddress
from unittest import mock

from django.contrib.auth.models import User
from rest_framework_simplejwt.authentication import JWTStatelessUserAuthentication
from rest_framework_simplejwt.tokens import AccessToken

from benchmarks.harness import ours
from benchmarks.harness.endpoints import (
    NEW_CLIENT,
    DRFView,
    Endpoint,
    LimitedEndpoint,
    unique_name,
)
from benchmarks.harness.tables import print_table
from benchmarks.harness.timing import CLIENTS, FIRST_ADDRESS, measure
from ratelimit_app.engine import runtime
from ratelimit_app.models import AccessRule, ApiKey, TierAssignment
from ratelimit_app.throttling import PolicyThrottle

RATE = "200/min"
ROWS = 100_000
NETWORKS = 10_000
ADDRESSES = [*(str(FIRST_ADDRESS + number) for number in range(CLIENTS)), NEW_CLIENT]


def make_clients():
    """Return a JWT and an API key for each address, among ROWS keys and tier assignments."""
    ours.import_policies(tiers=[{"name": "free", "default": True}, {"name": "pro"}])
    users = User.objects.bulk_create(User(username=address) for address in ADDRESSES)
    TierAssignment.objects.bulk_create(TierAssignment(subject=f"user:{n}", tier="pro") for n in range(ROWS))
    rows = [ApiKey(name=address, tier="pro") for address in ADDRESSES]
    keys = {row.name: {"HTTP_X_API_KEY": row.generate()} for row in rows}
    rows += [ApiKey(name="idle", prefix=f"{n:012}", digest="0" * 64) for n in range(ROWS - len(rows))]
    ApiKey.objects.bulk_create(rows)
    tokens = {user.username: {"HTTP_AUTHORIZATION": f"Bearer {AccessToken.for_user(user)}"} for user in users}
    return tokens, keys


def store_by_tier():
    """Only the tier `pro` gets more than one request, so a client that is not recognised fails the run."""
    slug = unique_name()
    limits = [{"rate": RATE, "tier": "pro"}, {"rate": "1/day"}]
    ours.import_policies({"name": slug, "paths": [f"/{slug}/"], "limits": limits})
    return slug


def sending(name, slug, headers, **attributes):
    baseline = Endpoint(f"{name}, no limiter", DRFView.as_view(**attributes), headers=headers.get)
    view = DRFView.as_view(throttle_classes=[PolicyThrottle], **attributes)
    return LimitedEndpoint(name, view, [RATE], slug=slug, headers=headers.get, baseline=baseline)


def among_blocked(count):
    """An address case with `count` networks blocked: of 17 sizes, and none holds a client of ours."""
    case = ours.throttle([RATE], name=f"{count:,} blocked networks" if count else "No rules")
    networks = (ipaddress.ip_network((0x20000000 + (n << 16), 16 + n % 17)) for n in range(count))
    AccessRule.objects.bulk_create(AccessRule(subject=f"net:{network}") for network in networks)
    # Rules apply to every path, so each case puts back what the process had loaded for it.
    clients = runtime.engine().clients
    loaded = {name: getattr(clients, name) for name in ("networks", "has_networks", "has_rules")}
    case.context = lambda: mock.patch.multiple(clients, **loaded, set_common=lambda *given, **more: None)
    return case


def print_overheads(title, cases):
    rows = [
        [
            case.name,
            f"{case.total:.1f}",
            f"{case.overhead:.1f}",
            f"{case.overhead / cases[0].overhead - 1:+.0%}",
        ]
        for case in cases
    ]
    print_table(title, ["Case", "Request, µs", "Overhead, µs", "Over the first"], rows)


def run(redis):
    tokens, keys = make_clients()
    jwt = {"authentication_classes": [JWTStatelessUserAuthentication]}
    cases = [
        ours.throttle([RATE], name="An address"),
        sending("An API key with a tier", store_by_tier(), keys),
        sending("A JWT user with a tier", store_by_tier(), tokens, **jwt),
        # A larger request leaves colder CPU caches for any limiter. This row tells that from identity's cost.
        sending("A JWT user, counted by address", ours.store_policy([RATE]), tokens, **jwt),
    ]
    measure(cases)
    print_overheads(f"`PolicyThrottle`, with {ROWS:,} keys and tier assignments stored", cases)

    cases = [among_blocked(0), among_blocked(NETWORKS)]
    measure(cases)
    print_overheads("An address that no rule blocks", cases)
