"""A project's own tests, with the app installed and no settings for them."""

import shutil
import subprocess
import sys
from datetime import UTC, datetime, timedelta
from pathlib import Path

import freezegun
import pytest
import time_machine

from ratelimit_app import testing

MANAGE = "from django.core.management import execute_from_command_line\nexecute_from_command_line()"
PYTEST = ["-m", "pytest", "--quiet", "--tb=line", "-p", "no:randomly", "shop/suite.py"]
RUNNERS = {
    "manage.py": ["manage.py", "test", "shop.suite"],
    "parallel": ["manage.py", "test", "shop.suite", "--parallel=2"],
    "pytest": PYTEST,
    "xdist": [*PYTEST, "-n", "2"],
}
LIVE = "{version: 1, policies: [{name: live, paths: [/*], key: [ip], limits: [1/hour]}]}"
HOURLY = "{version: 1, policies: [{name: api, paths: [/plain/], limits: [2/hour]}]}"


@pytest.mark.parametrize("runner", RUNNERS)
def test_a_suite_passes_again_and_again_with_or_without_redis_and_leaves_no_trace(
    site, redis, tmp_path, runner
):
    def run_suite():
        command = [sys.executable, *RUNNERS[runner]]
        result = subprocess.run(
            command, cwd=tmp_path, env=env, capture_output=True, text=True, timeout=60, check=False
        )
        assert result.returncode == 0, result.stdout + result.stderr
        assert "Ran 7 tests" in result.stderr or "7 passed" in result.stdout
        assert (tmp_path / "errors.log").read_text() == ""
        assert not (tmp_path / "development.sqlite3").exists()

    def live_keys():
        return {key: redis.client.dump(key) for key in redis.client.scan_iter()}

    shutil.copytree(Path(__file__).with_name("shop"), tmp_path / "shop")
    (tmp_path / "manage.py").write_text(MANAGE)
    env = {**site.environment, "DJANGO_SETTINGS_MODULE": "shop.settings", "REDIS_URL": redis.url}

    # The development server's policy would refuse the suite's requests.
    with site.shell() as run:
        assert run("load(text); [call('/ping/').status_code for _ in range(2)]", text=LIVE) == [404, 429]
    for key in redis.client.scan_iter():
        redis.client.persist(key)
    before = live_keys()

    for _ in range(2):
        run_suite()
        assert live_keys() == before
    redis.kill()
    run_suite()


@pytest.mark.parametrize("library", ["time_machine", "freezegun"])
def test_a_library_that_moves_time_moves_the_limiter_even_just_after_a_refusal(client, library):
    def statuses():
        return [client.get("/plain/").status_code for _ in range(4)]

    start = datetime(2040, 1, 1, tzinfo=UTC)
    stopped = (
        time_machine.travel(start, tick=False) if library == "time_machine" else freezegun.freeze_time(start)
    )
    with testing.policies(HOURLY), stopped as clock:
        assert statuses() == [200, 200, 429, 429]
        assert client.get("/plain/")["X-RateLimit-Reset"] == str(int(start.timestamp()) + 3600)
        clock.move_to(start + timedelta(hours=1))
        assert statuses() == [200, 200, 429, 429]
