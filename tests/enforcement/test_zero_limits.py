import pytest

from ratelimit_app import testing
from ratelimit_app.core.policy import Algorithm


def refusal(client, fields, path="/plain/"):
    with testing.policies(f"{{version: 1, policies: [{{name: p, paths: [/*], {fields}}}]}}"):
        response = client.get(path)
    assert (response.status_code, response.get("Retry-After")) == (429, None)
    return response.json()["detail"]


@pytest.mark.parametrize("path", ["/plain/", "/api/open/"])
@pytest.mark.parametrize("algorithm", Algorithm)
def test_a_limit_of_zero_says_that_nothing_is_allowed(db, client, algorithm, path):
    detail = refusal(client, f"limits: [{{rate: 0/min, algorithm: {algorithm}}}, 5/hour]", path)
    assert detail == "No requests of this kind are allowed, so retrying will not help."


def test_a_cost_over_the_limit_says_that_it_is_too_large(db, client):
    assert "larger than its limit allows" in refusal(client, "cost: 3, limits: [2/min]")
