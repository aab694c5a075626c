import pytest
from django.core.management import call_command

from ratelimit_app.models import Limit

pytestmark = pytest.mark.django_db

LOG = "{rate: 100/min, algorithm: sliding_log}"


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
        (LOG, "200/min", ["sliding_log"]),
        ("{rate: 200/min, algorithm: sliding_window}", "{rate: 50/Min, Algorithm: ''}", ["sliding_window"]),
        ("{rate: 5/min, algorithm: fixed_window}", "9/min", ["fixed_window"]),
        (LOG, "{rate: 200/min, algorithm: fixed_window}", ["fixed_window"]),
        (LOG, "200/hour", ["rolling_window"]),
        (LOG, "{rate: 200/min, tier: pro}", ["rolling_window"]),
        (LOG, "200000/min", ["rolling_window"]),
        (LOG, "{rate: 200/min, burst: 5}", ["token_bucket"]),
        (LOG, "{rate: 200/min, lease: true}", ["rolling_window"]),
        (LOG, "200/min, 50/min", ["sliding_log", "rolling_window"]),
        (LOG, "200/min, {rate: 900/min, algorithm: sliding_window}", ["sliding_log", "sliding_window"]),
        (
            f"{LOG}, {{rate: 200/min, algorithm: sliding_window}}",
            "100/min, 200/min",
            ["sliding_log", "sliding_window"],
        ),
    ],
)
def test_a_stored_algorithm_stays_while_it_fits(load, before, after, algorithms):
    load(before)
    assert load(after) == algorithms
    assert load(after) == algorithms


def test_the_admins_preview_shows_the_kept_algorithm(load, admin_client):
    load(LOG)
    page = admin_client.post("/admin/ratelimit_app/policy/import/", {"text": document("200/min")})
    assert "200 per minute (sliding log)" in page.text
