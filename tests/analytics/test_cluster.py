"""The records on a Redis Cluster of three nodes."""

import itertools

import pytest

from ratelimit_app import limiter
from ratelimit_app.analytics.health import health
from ratelimit_app.models import ThrottleLog
from tests import internals
from tests.analytics.traffic import ANN, TWO_A_MINUTE, flush, run, send, totals
from tests.faults.calls import PATIENT
from tests.faults.replicated import Cluster
from tests.servers import eventually

pytestmark = pytest.mark.urls("tests.analytics.urls")


@pytest.fixture
def cluster(configure):
    with Cluster() as cluster:
        configure(STORE=cluster.url, STORE_TIMEOUT=PATIENT)
        yield cluster
        configure(STORE="memory")


def test_counts_from_every_shard_reach_the_report_the_metrics_and_the_pages(cluster, limit, admin_client):
    limit(TWO_A_MINUTE)
    for host in range(1, 21):
        send(3, address=f"203.0.113.{host}")
    assert all(node.client.keys("*:api:*") for node in cluster.nodes)

    assert totals() == totals() == (60, 40, 20)
    assert ThrottleLog.objects.count() == 20
    assert (health().store, health().rollup_lag) == ("ok", 0)
    metrics = admin_client.get("/metrics/").text
    assert 'ratelimit_requests_total{outcome="limited",tier="anonymous"} 20.0' in metrics
    assert ANN in admin_client.get("/admin/ratelimit_app/throttlelog/").text
    assert "203.0.113.1" in admin_client.get("/admin/ratelimit_app/dashboard/").text
    run("ratelimit_erase", "--ip", ANN)
    assert ThrottleLog.objects.count() == 19


def test_the_loss_of_another_shard_does_not_hold_counts_up(cluster, limit):
    limit(TWO_A_MINUTE, "{name: sms, limits: [{rate: 1/min}]}")
    send(3)
    flush()
    keeper = cluster.owner("{analytics}")
    next(node for node in cluster.nodes if node is not keeper).kill()
    hits = itertools.count()
    eventually(lambda: limiter.hit("sms", key=str(next(hits))).allowed and internals.engine().store.failing)
    requests = 3 + next(hits)

    eventually(lambda: flush() or totals() == (requests, requests - 1, 1))
    assert (health().store, health().rollup_lag) == ("down", 0)
