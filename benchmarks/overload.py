"""The demo on gunicorn, offered three times its capacity by anonymous clients while a pro client carries on.

The work is waiting, as on a database. This process stands in for the proxy: it names each client, and stamps
X-Request-Start. Each anonymous request is from a new address, so the demo's limits by client pass them all.
"""

import asyncio
import ipaddress
import json
import os
import random
import statistics
import subprocess
import sys
import tempfile
import time
from functools import partial
from pathlib import Path

from redis import Redis

from benchmarks.harness.surge import TIMEOUT, chart, send
from benchmarks.harness.tables import print_table
from scripts.processes import ROOT, Server, free_port

WORKERS, THREADS = 2, 8
TOKENS = 400  # the demo takes a millisecond for each
CAPACITY = WORKERS * THREADS * 1000 // TOKENS  # requests a second, at most
PRO_RATE = 10
SURGE, LENGTH = (2, 12), 13  # seconds

PROTECTIONS = {
    "No protection": "limits: [{rate: unlimited}]",
    "Concurrency limit": f"limits: [{{concurrent: {WORKERS * THREADS // 4}, tier: anonymous}}]",
    "Adaptive limit alone": (
        f"limits: [{{rate: {2 * CAPACITY}/s, burst: 20, tier: anonymous}}], "
        "adaptive: {floor: 0.2, tiers: [anonymous]}"
    ),
}
SETTINGS = """
from demo_project.settings import *
RATELIMIT_APP = {**RATELIMIT_APP, "TRUSTED_PROXIES": ["127.0.0.1"], "LOAD_SIGNALS": ["queue"]}
"""
PREPARE = """
import sys, django
django.setup()
from django.core.management import call_command
from demo_project.seed import seed
token = seed().tokens["pro"]
call_command("ratelimit_import", sys.argv[1])
print(token)
"""


def request(address, token=None):
    body = json.dumps({"prompt": "green", "max_tokens": TOKENS})
    headers = {
        "Host": "127.0.0.1",
        "Connection": "close",
        "Content-Type": "application/json",
        "Content-Length": len(body),
        "X-Forwarded-For": address,
        "X-Request-Start": f"t={time.time():.3f}",
        **({"Authorization": f"Token {token}"} if token else {}),
    }
    lines = ["POST /api/generate/ HTTP/1.1", *(f"{name}: {value}" for name, value in headers.items())]
    return "\r\n".join([*lines, "", body]).encode()


async def traffic(port, token):
    pro = partial(request, token=token)
    await send(port, [(number / 100, "203.0.113.7", pro) for number in range(WORKERS * THREADS)])  # warms up
    steady = [(number / PRO_RATE, "203.0.113.7", pro) for number in range(LENGTH * PRO_RATE)]
    dice, first = random.Random(0), ipaddress.ip_address("198.18.0.0")
    count = 3 * CAPACITY * (SURGE[1] - SURGE[0])
    crowd = [(dice.uniform(*SURGE), first + number, request) for number in range(count)]
    return await asyncio.gather(send(port, steady), send(port, crowd))


def trial(redis, folder, protection):
    Redis.from_url(redis.url).flushall()
    policy = f"{{name: surge, paths: [/api/*], key: [tier], {protection}}}"
    (folder / "surge.yaml").write_text(f"version: 1\npolicies: [{policy}]")
    environment = {
        **os.environ,
        "DEMO_STATE": str(folder),
        "DJANGO_SETTINGS_MODULE": "surge_settings",
        "PYTHONPATH": os.pathsep.join([str(ROOT), str(folder)]),
    }
    prepare = [sys.executable, "-c", PREPARE, folder / "surge.yaml"]
    token = subprocess.check_output(prepare, env=environment, text=True).split()[-1]
    port = free_port()
    command = [sys.executable, "-m", "gunicorn", "demo_project.wsgi", f"--bind=127.0.0.1:{port}", "--preload"]
    command += [f"--workers={WORKERS}", f"--threads={THREADS}", "--no-control-socket"]
    with Server(command, port=port, env=environment) as server:
        answers = asyncio.run(traffic(port, token))
        server.kill()  # or it would first work off its backlog
    return answers


def p95(answers):
    return statistics.quantiles([answer.seconds for answer in answers], n=20, method="inclusive")[-1]


def row(title, pro, crowd):
    unloaded = p95([answer for answer in pro if answer.at < SURGE[0] - 0.5])
    during = [answer for answer in pro if SURGE[0] <= answer.at < SURGE[1]]
    loaded = p95(during)
    return [
        title,
        f"{sum(answer.status == 200 for answer in during)} of {len(during)}",
        f"{unloaded * 1000:.0f}",
        f"{loaded * 1000:.0f}" if loaded < TIMEOUT else f"over {TIMEOUT * 1000}",
        f"{'' if loaded < TIMEOUT else 'over '}{loaded / unloaded:.1f}x",
        *(sum(answer.status == status for answer in crowd) for status in (200, 429, 0)),
    ]


def run(redis):
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "redis-port").write_text(str(redis.port))
        (folder / "surge_settings.py").write_text(SETTINGS)
        trials = {title: trial(redis, folder, protection) for title, protection in PROTECTIONS.items()}
    header = ["", "Pro served", "p95 unloaded, ms", "p95 in the surge, ms", "Ratio"]
    print_table(
        f"{3 * CAPACITY} anonymous requests a second, on a server that can answer {CAPACITY}",
        [*header, "Anonymous served", "Refused", "Timed out"],
        [row(title, *answers) for title, answers in trials.items()],
    )
    picture = chart({title: pro for title, (pro, _) in trials.items()}, SURGE, LENGTH)
    (ROOT / "docs" / "overload.svg").write_text(picture)
