"""Redis as it is found in the field: full, managed, guarded, failed over, or faked."""

import re
import time

import pytest

from tests.deployment.sites import Deployment, complaints, soon
from tests.servers import Redis, eventually

POLICIES = """
version: 1
policies:
  - {name: quota, limits: [3/month]}
  - {name: banning, ban: {after: 1000, within: 1h, duration: 1h}, limits: [3/month]}
  - {name: strict, on_store_failure: deny, limits: [3/hour]}
  - {name: by-address, paths: [/plain/], key: [ip], limits: [3/hour]}
  - {name: ceiling, paths: [/plain/], key: [global], limits: [7/hour]}
  - {name: closed, paths: [/async/], limits: [0/hour]}
"""
HITS = "[limiter.hit(policy, key=key).allowed for _ in range(4)]"
THREE_OF_FOUR = [True, True, True, False]
LOGGED = "from ratelimit_app.models import ThrottleLog; sum(row.count for row in ThrottleLog.objects.all())"
FAKE_SETTINGS = """
from fakeredis import FakeRedisConnection
from tests.project.settings import *

CACHES["ratelimit"]["OPTIONS"] = {"CONNECTION_POOL_KWARGS": {"connection_class": FakeRedisConnection}}
"""


@pytest.mark.parametrize("policy", ["quota", "banning"])
def test_a_spent_quota_is_still_refused_when_redis_is_full(site, redis, policy):
    with site.shell() as run:
        run("load(text)", text=POLICIES)
        assert run(HITS, policy=policy, key="spent") == THREE_OF_FOUR
        redis.client.config_set("maxmemory", 1)
        until = time.monotonic() + 2  # longer than a process remembers a refusal
        while time.monotonic() < until:
            run(HITS, key=f"new at {time.monotonic()}")
            assert run(HITS, key="spent") == [False] * 4
            time.sleep(0.05)


def test_a_plain_url_to_a_cluster_of_one_shard_counts_exactly():
    def passed(run, address):
        return run("[call('/plain/', REMOTE_ADDR=ip).status_code for _ in range(2)]", ip=address).count(200)

    with Redis(config="cluster-enabled yes") as redis, Deployment(redis=redis) as site:
        redis.client.execute_command("CLUSTER", "ADDSLOTS", *range(16384))
        with site.shell() as one, site.shell() as other:
            eventually(lambda: b"cluster_state:ok" in redis.client.execute_command("CLUSTER", "INFO"))
            one("load(text)", text=POLICIES)
            counts = [passed(run, f"203.0.113.{n}") for n in range(3) for run in (one, other)]
            assert counts == [2, 1, 2, 1, 1, 0]
            soon(lambda: one("totals()"), (12, 5))
            assert not complaints(one) + complaints(other)


def test_roll_ups_follow_a_failover_behind_one_name(site):
    def lead_to(server):
        name.unlink(missing_ok=True)
        name.symlink_to(server.folder / "redis.sock")

    def refuse_and_see(total):
        site.python("from tests.deployment.project import call; call('/async/')")
        soon(lambda: run(LOGGED), total)

    name = site.folder / "primary"
    # A replica that loads its copy gives an error on which redis-py reconnects by itself, so put that off.
    listening = "unixsocket redis.sock\nrepl-diskless-sync yes\nrepl-diskless-sync-delay 600"
    site.settings["CACHES"]["ratelimit"]["LOCATION"] = f"unix://{name}"
    site.settings["CELERY_BEAT_SCHEDULE"] = {
        task: {"task": task, "schedule": 0.2} for task in ("peek", "ratelimit_app.tasks.aggregate")
    }
    with Redis(config=listening) as old, Redis(config=listening) as new, site.shell() as run:
        lead_to(old)
        run("load(text)", text=POLICIES)
        with site.celery_worker(
            "--beat", "--scheduler=celery.beat.Scheduler", "--include=tests.deployment.project"
        ) as worker:
            eventually(lambda: re.search(r"Task peek\S+ succeeded", worker.log))
            refuse_and_see(1)
            old.client.replicaof("127.0.0.1", new.port)  # its clients stay connected
            lead_to(new)
            refuse_and_see(2)
        new.kill()  # asked to stop, it would wait for its replica


@pytest.mark.parametrize(("others_needed", "allowed"), [(0, THREE_OF_FOUR), (1, [False] * 4)])
def test_the_options_of_a_sentinel_with_a_password_hold(site, redis, others_needed, allowed):
    config = f"requirepass secret\nsentinel monitor limits 127.0.0.1 {redis.port} 1"
    with Redis("--sentinel", config=config) as sentinel:
        site.settings["CACHES"]["ratelimit"] |= {
            "LOCATION": "redis://limits/2",
            "OPTIONS": {
                "CLIENT_CLASS": "django_redis.client.SentinelClient",
                "CONNECTION_FACTORY": "tests.deployment.project.WarySentinels",
                "MIN_OTHER_SENTINELS": others_needed,
                "SENTINELS": [("127.0.0.1", sentinel.port)],
                "SENTINEL_KWARGS": {"password": "secret"},
            },
        }
        with site.shell() as run:
            run("load(text)", text=POLICIES)
            assert run(HITS, policy="strict", key="ann") == allowed


def test_a_server_without_the_script_command_counts_rolls_up_and_keeps_quotas():
    with Redis(config='rename-command SCRIPT ""') as redis, Deployment(redis=redis) as site:
        with site.shell() as run:
            run("load(text)", text=POLICIES)
            assert run(HITS, policy="quota", key="ann") == THREE_OF_FOUR
        with site.shell() as run:
            run("manage('ratelimit_aggregate')")
            assert run("totals()") == (4, 1)
            redis.client.flushall()
            run("manage('ratelimit_aggregate')")
            assert run(HITS, policy="quota", key="ann") == [False] * 4


def test_a_fakeredis_alias_counts(site, redis):
    (site.folder / "faked.py").write_text(FAKE_SETTINGS)
    site.env["DJANGO_SETTINGS_MODULE"] = "faked"
    with site.shell() as run:
        run("manage('check'); load(text)", text=POLICIES)
        assert run(HITS, policy="strict", key="ann") == THREE_OF_FOUR
        soon(lambda: run("totals()"), (4, 1))
        assert not complaints(run)
    assert not redis.client.keys()
