import pytest
from django.core.management import call_command

from ratelimit_app.models import Limit

pytestmark = pytest.mark.django_db


def document(limits):
    return f"tiers: [{{name: pro}}]\npolicies: [{{Name: api, paths: [/plain/], Limits: [{limits}]}}]"


@pytest.fixture
def load(tmp_path):
    def load(limits):
        (file := tmp_path / "policies.yaml").write_text(document(limits))
        call_command("ratelimit_import", str(file), verbosity=0)
        return [row.algorithm for row in Limit.objects.all()]

    return load


def test_usage_survives_an_import_that_raises_the_amount(load, client):
    load("100/hour")
    client.get("/plain/")
    load("200/hour")
    assert client.get("/plain/")["X-RateLimit-Remaining"] == "198"


@pytest.mark.parametrize(
    ("before", "after", "algorithms"),
    [
        ("100/min", "200/min", ["sliding_log"]),
        ("200/min", "{rate: 50/Min, Algorithm: ''}", ["sliding_window"]),
        ("{rate: 5/min, algorithm: fixed_window}", "9/min", ["fixed_window"]),
        ("100/min", "{rate: 200/min, algorithm: fixed_window}", ["fixed_window"]),
        ("100/min", "200/hour", ["sliding_window"]),
        ("100/min", "{rate: 200/min, tier: pro}", ["sliding_window"]),
        ("100/min", "200000/min", ["sliding_window"]),
        ("100/min", "{rate: 200/min, burst: 5}", ["token_bucket"]),
        ("100/min", "{rate: 200/min, lease: true}", ["sliding_window"]),
        ("100/min", "200/min, 50/min", ["sliding_window", "sliding_log"]),
        ("100/min", "200/min, {rate: 900/min, algorithm: sliding_window}", ["sliding_log", "sliding_window"]),
    ],
)
def test_a_stored_algorithm_stays_while_it_fits(load, before, after, algorithms):
    load(before)
    assert load(after) == algorithms
    assert load(after) == algorithms


def test_the_admins_preview_shows_the_kept_algorithm(load, admin_client):
    load("100/min")
    page = admin_client.post("/admin/ratelimit_app/policy/import/", {"text": document("200/min")})
    assert "200 per minute (sliding log)" in page.text
