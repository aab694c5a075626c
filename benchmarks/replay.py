"""Time and peak memory of `ratelimit_replay`, each run in a process of its own, start-up included."""

import json
import os
import random
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from benchmarks.harness.tables import print_table

CLIENTS = 2000
START = 1_800_000_000
AGENT = "Mozilla/5.0 (X11; Linux x86_64) AppleWebKit/537.36 (KHTML, like Gecko) Chrome/140.0 Safari/537.36"
POLICIES = "policies: [{name: all, paths: ['/*'], limits: [{rate: 60/min}]}]"


def combined(at, client, path):
    stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(at))
    return f'{client} - - [{stamp}] "GET {path} HTTP/1.1" 200 512 "-" "{AGENT}"\n'


def caddy(at, client, path):
    request = {"client_ip": client, "method": "GET", "uri": path, "headers": {"User-Agent": [AGENT]}}
    return json.dumps({"level": "info", "ts": at, "request": request, "duration": 0.01, "status": 200}) + "\n"


def write_log(file, lines, form=combined, paths=1000):
    """100 requests a second, up to 2 s late. One in ten comes from five clients that are over the limit."""
    chance = random.Random(1)
    with file.open("w") as log:
        for index in range(lines):
            client = chance.randrange(5 if chance.random() < 0.1 else CLIENTS)
            at = START + index / 100 - chance.random() * 2
            log.write(form(at, f"10.0.{client // 250}.{client % 250}", f"/items/{index % paths}/?page=2"))


def replay(log, policies):
    command = [sys.executable, "-m", "django", "ratelimit_replay", log, "--policies", policies, "--json"]
    started = time.perf_counter()
    with subprocess.Popen(
        [*command, "--settings", "tests.project.settings"], stdout=subprocess.PIPE
    ) as child:
        report = json.load(child.stdout)
        usage = os.wait4(child.pid, 0)[2]
    megabytes = usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10)
    seconds = time.perf_counter() - started, usage.ru_utime + usage.ru_stime
    return (
        f"{report['requests']:,}",
        f"{report['denied']:,}",
        *(f"{s:.1f}" for s in seconds),
        f"{megabytes:.0f}",
    )


def run(redis):
    cases = [
        ("Combined", 100_000, {}),
        ("Combined", 1_000_000, {}),
        ("Caddy's JSON", 100_000, {"form": caddy}),
        ("Combined, no path twice", 100_000, {"paths": 100_000}),
    ]
    rows = []
    with tempfile.TemporaryDirectory() as folder:
        log, policies = Path(folder, "access.log"), Path(folder, "policies.yaml")
        policies.write_text(POLICIES)
        for name, lines, options in cases:
            write_log(log, lines, **options)
            rows.append([name, *replay(log, policies)])
    title = f"Replay: {CLIENTS:,} clients, and every line meets a limit of 60/min"
    print_table(title, ["Log", "Lines", "Refused", "Seconds", "CPU seconds", "Peak memory, MiB"], rows)
