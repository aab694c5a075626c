import subprocess
import sys

from tests.servers import Site

SUITE = """
import pytest
from django.http import HttpResponse

from ratelimit_app.decorators import ratelimit

POLICIES = "policies: [{name: api, paths: [/plain/], limits: [1/day]}]"
view = ratelimit(rate="1/day")(lambda request: HttpResponse())


@pytest.mark.parametrize("as_file", [False, True])
def test_the_fixture_enforces_text_or_a_file(client, ratelimit_policies, tmp_path, as_file):
    assert [client.get("/plain/").status_code for _ in range(2)] == [200, 200]
    (file := tmp_path / "policies.yaml").write_text(POLICIES, encoding="utf-8-sig")
    ratelimit_policies(file if as_file else POLICIES)
    assert [client.get("/plain/").status_code for _ in range(2)] == [200, 429]


@pytest.mark.parametrize("turn", [1, 2])
def test_counters_start_afresh_without_it(rf, turn):
    assert [view(rf.get("/")).status_code for _ in range(2)] == [200, 429]
"""


def test_a_project_gets_the_fixture_and_fresh_counters_with_no_set_up():
    with Site(migrate=False) as site:
        (site.folder / "test_shop.py").write_text(SUITE)
        command = [sys.executable, "-m", "pytest", "-q"]
        result = subprocess.run(
            command, cwd=site.folder, env=site.environment, capture_output=True, text=True, check=False
        )
    assert "4 passed" in result.stdout, result.stdout
