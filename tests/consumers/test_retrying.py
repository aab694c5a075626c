from types import SimpleNamespace

import pytest

from ratelimit_app.core.policy import Algorithm
from tests.docs import examples

ROWS = [f"algorithm: {name}" + (", burst: 1" if name is Algorithm.LEAKY_BUCKET else "") for name in Algorithm]


@pytest.mark.parametrize("method", ["GET", "POST"])
@pytest.mark.parametrize("row", ROWS)
def test_the_documented_session_gets_through_with_one_retry(
    live_server, scene, configure, monkeypatch, row, method
):
    configure(MAX_WAIT=0)
    scene.policy(f"paths: [/plain/], limits: [{{rate: 3/min, {row}}}]")
    monkeypatch.setattr("urllib3.util.retry.time", SimpleNamespace(sleep=scene.advance))
    scene.advance(7.3)
    retries = []
    with examples.run("docs/consumers.md", "Retrying").session as session:
        for _ in range(10):
            response = session.request(method, f"{live_server.url}/plain/")
            assert response.status_code == 200
            retries.append(len(response.raw.retries.history))
            scene.advance(0.137)
    assert max(retries) == 1
