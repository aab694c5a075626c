"""What it takes to answer a proxy's question, through Django's WSGI handler, beside a request of its own."""

from django.test import override_settings

from benchmarks.harness import ours
from benchmarks.harness.endpoints import Endpoint, plain_baseline
from benchmarks.harness.tables import print_cases
from benchmarks.harness.timing import measure
from ratelimit_app.gateway.views import check

RATES = ["200/min"]
PROXY = "127.0.0.1"


def asking(name, rates, spelling="/{}/", expect=204):
    uri = spelling.format(ours.store_policy(rates))

    def headers(address):
        described = {"METHOD": "GET", "HOST": "localhost", "URI": uri, "FOR": address}
        return {
            "REMOTE_ADDR": PROXY,
            **{f"HTTP_X_FORWARDED_{key}": value for key, value in described.items()},
        }

    return Check(name, check, middleware=ours.MIDDLEWARE, headers=headers, expect=expect)


class Check(Endpoint):
    def verify(self):
        assert self.send_all([self.addresses[0]] * 201)[-1] == 429, f"{self.name}: never refused"


def run(redis):
    with override_settings(RATELIMIT_APP={"TRUSTED_PROXIES": [PROXY]}):
        cases = [
            plain_baseline(),
            ours.middleware(RATES, name="Plain view, with the middleware"),
            asking("`check/`, admitted", RATES),
            asking("`check/`, admitted, with `..` and `%2e` in the path", RATES, "/a/../b/%2e%2e/{}/"),
            asking("`check/`, refused", ["0/s"], expect=429),
        ]
        measure(cases, rounds=50)
    print_cases("Whole request", cases)
