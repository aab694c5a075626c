"""A password flood on a WordPress URL, among other traffic, on every kind of server."""

import json
import random
from collections import Counter

import pytest

from tests.deployment.main_job import POLICY, SERVERS, send
from tests.deployment.sites import together

ATTEMPTS = {f"203.0.113.{n}": count for n, count in enumerate([120, 60, 21, 20, 19, *[1, 2, 3] * 10], 1)}
ATTEMPTS["2001:db8::1"] = 30
TARGETS = "/xmlrpc.php", "//xmlrpc.php", "/xmlrpc.php?rsd"
FLOOD = [(address, "POST", TARGETS[n % 3]) for address, count in ATTEMPTS.items() for n in range(count)]
OTHERS = [
    (address, *request) for address in ATTEMPTS for request in [("GET", TARGETS[0]), ("POST", "/wp-cron.php")]
]


@pytest.mark.parametrize("server", SERVERS)
def test_each_address_gets_exactly_its_limit_and_the_report_agrees(site, server):
    log = random.Random(0).sample(FLOOD + OTHERS, len(FLOOD + OTHERS))
    site.import_policies(POLICY)
    with SERVERS[server](site) as web:
        statuses = together(lambda line: send(web, *line), log)
    assert set(statuses) == {404, 429}
    refused = Counter(line[:2] for line, status in zip(log, statuses, strict=True) if status == 429)
    assert refused == {(address, "POST"): count - 20 for address, count in ATTEMPTS.items() if count > 20}

    report = json.loads(site.manage("ratelimit_report", "--json").stdout)
    assert (report["requests"], report["denied"], report["lost"]) == (len(FLOOD), refused.total(), 0)
