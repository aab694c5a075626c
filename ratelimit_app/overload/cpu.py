"""How much of its processor time is in use: the cgroup's quota if there is one, else the host's cores."""

import os
import time
from collections import deque
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

import psutil

# A burst that is over within a few samples is not load.
_SAMPLES = 6


class _Reading(NamedTuple):
    busy: float  # processor seconds so far
    cores: float
    at: float


class Cpu:
    def __init__(self, root: Path = Path("/")) -> None:
        self._root = root
        self._readings: deque[_Reading] = deque(maxlen=_SAMPLES + 1)

    def usage(self) -> float:
        """From 0 to 1, over the last few calls."""
        # Read anew each time, since a running container's quota can be changed.
        last = min(self._quotas(), key=lambda quota: quota.cores, default=None) or _host()
        if self._readings and self._readings[-1].cores != last.cores:
            self._readings.clear()
        self._readings.append(last)
        if len(self._readings) <= _SAMPLES:
            return 0.0
        first = self._readings[0]
        return (last.busy - first.busy) / (last.at - first.at) / last.cores

    def _quotas(self) -> Iterator[_Reading]:
        """Those of this process's cgroup and of each one above it."""
        membership, mounts = self._root / "proc/self/cgroup", self._root / "sys/fs/cgroup"
        for line in membership.read_text().splitlines() if membership.exists() else ():
            _, controllers, name = line.split(":", 2)
            # A container may see its own cgroup as the root, under the name that the host gives it.
            group = Path(name.lstrip("/"))
            for level in group, *group.parents:
                if not controllers:
                    yield from _version_2(mounts / level)
                elif "cpu" in controllers.split(","):
                    yield from _version_1(mounts / "cpu" / level, mounts / "cpuacct" / level)


def _version_2(folder: Path) -> Iterator[_Reading]:
    if (folder / "cpu.max").exists():
        quota, period = (folder / "cpu.max").read_text().split()
        if quota != "max":
            figures = dict(line.split() for line in (folder / "cpu.stat").read_text().splitlines())
            yield _Reading(int(figures["usage_usec"]) / 1e6, int(quota) / int(period), time.monotonic())


def _version_1(limits: Path, accounts: Path) -> Iterator[_Reading]:
    files = limits / "cpu.cfs_quota_us", limits / "cpu.cfs_period_us", accounts / "cpuacct.usage"
    if all(file.exists() for file in files):
        quota, period, nanoseconds = (int(file.read_text()) for file in files)
        if quota > 0:
            yield _Reading(nanoseconds / 1e9, quota / period, time.monotonic())


def _host() -> _Reading:
    cores = psutil.cpu_times(percpu=True)
    if hasattr(os, "sched_getaffinity"):
        allowed = os.sched_getaffinity(0)
        cores = [core for number, core in enumerate(cores) if number in allowed] or cores
    return _Reading(sum(core.user + core.system for core in cores), len(cores), time.monotonic())
