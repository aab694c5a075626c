"""A process's one background thread. It starts when there is a job, and ends when there has been none.

A job that hangs must not stop the others. Behind one that uses the database, requests run those that do not.
A query that is due behind any slow job gets a second thread, for as long as it takes.
"""

import threading
import time
from collections import Counter
from collections.abc import Callable
from contextlib import AbstractContextManager, nullcontext
from functools import partial
from typing import NamedTuple

from ratelimit_app import database, errors
from ratelimit_app.core.budget import Budget

Job = Callable[[], object]

_THREAD_NAME = "ratelimit_app"

# Seconds.
_LINGER = 2
_KEEP_CONNECTIONS = 10
_SLOW_JOB = 0.1


class _Entry(NamedTuple):
    due: float
    sql: bool
    done: threading.Event


class _Run(NamedTuple):
    job: Job
    sql: bool
    since: float


class Worker:
    """Runs jobs that somebody waits for, in the caller's thread, and no others. For commands and replay."""

    def __init__(self) -> None:
        # A few microseconds of work that can be put off. A request does it while Redis works on its call.
        self.chore: Job = lambda: None

    def schedule(self, job: Job, delay: float = 0, *, sql: bool = False) -> None:
        """Have a job run once, within so many seconds. `sql` says that it may use the database."""

    def wait_for(self, job: Job, patience: float, *, sql: bool = False) -> bool:
        """Have a job run now. False if it was given up on, after `patience` seconds without progress."""
        job()
        return True

    def stalled_for(self, job: Job) -> float:
        """The seconds since a running job last got any further, or 0."""
        return 0

    def run_overdue(self) -> None:
        """For a request to call: while the thread hangs in the database, its other jobs must go on."""

    def stop(self) -> None:
        """Drop the jobs that have not started, and take no more."""


class BackgroundWorker(Worker):
    def __init__(self) -> None:
        super().__init__()
        self._changed = threading.Condition()
        self._jobs: dict[Job, _Entry] = {}
        self._thread: threading.Thread | None = None
        self._running: _Run | None = None  # on that thread
        self._standing_in: Job | None = None  # on the second one
        self._stopped = False
        # Progress is counted for each job with `sql`, and for the others together.
        self._steps: Counter[Job | None] = Counter()
        self._stepped_at = 0.0
        self._given_up_at: dict[tuple[Job | None, float], int] = {}  # also by patience

    def schedule(self, job: Job, delay: float = 0, *, sql: bool = False) -> None:
        due, entry = time.monotonic() + delay, self._jobs.get(job)
        if entry is None or due < entry.due:
            self._enter(job, due, sql)

    def wait_for(self, job: Job, patience: float, *, sql: bool = False) -> bool:
        # Nobody is made to wait for the database who does not need it.
        if threading.current_thread().name == _THREAD_NAME or (self._is_in_database and not sql):
            return super().wait_for(job, patience)
        done, counter = self._enter(job, 0, sql), job if sql else None

        def has_moved(seconds: float) -> bool:
            self._stand_in()
            return bool(done and done.wait(seconds)) or self._steps[counter] != step

        while done and (step := self._steps[counter]) != self._given_up_at.get((counter, patience)):
            if not Budget(patience).wait(has_moved):
                self._given_up_at[counter, patience] = step
            elif done.is_set():
                return not self._stopped
        return False

    def stalled_for(self, job: Job) -> float:
        running = self._running
        return time.monotonic() - self._stepped_at if running and running.job == job else 0

    def run_overdue(self) -> None:
        self._stand_in()
        if self._is_in_database:
            with self._changed:
                overdue = {job: self._jobs.pop(job) for job in self._due(sql=False)}
            for job, entry in overdue.items():
                _run(job, nullcontext())
                entry.done.set()

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            for entry in self._jobs.values():
                entry.done.set()
            self._jobs.clear()
            self._changed.notify()

    @property
    def _is_in_database(self) -> bool:
        return bool((running := self._running) and running.sql)

    def _due(self, *, sql: bool) -> list[Job]:
        now = time.monotonic()
        return [job for job, entry in self._jobs.copy().items() if entry.due <= now and entry.sql == sql]

    def _enter(self, job: Job, due: float, sql: bool) -> threading.Event | None:
        """The event is set after a run that starts later than this call. None if there will be no run."""
        with self._changed:
            if self._stopped:
                return None
            entry = self._jobs.get(job) or _Entry(due, sql, threading.Event())
            self._jobs[job] = entry._replace(due=min(due, entry.due))
            self._changed.notify()
            self._thread = self._thread or _start(self._work)
            return entry.done if self._thread else None

    def _work(self) -> None:
        queried_at = None
        while taken := self._take():
            job, entry = taken
            self._perform(job, entry)
            self._running = None
            entry.done.set()
            if entry.sql:
                queried_at = time.monotonic()
            elif queried_at and time.monotonic() - queried_at > _KEEP_CONNECTIONS:
                queried_at = None
                database.close_connections()
        database.close_connections()

    def _take(self) -> tuple[Job, _Entry] | None:
        """Sleep until a job is due. None once there has been none for a while."""
        with self._changed:
            while self._changed.wait_for(lambda: self._jobs or self._stopped, _LINGER) and self._jobs:
                free = {job: entry for job, entry in self._jobs.copy().items() if job != self._standing_in}
                job = min(free, key=lambda job: free[job].due, default=None)
                if job and free[job].due <= time.monotonic():
                    self._running = _Run(job, free[job].sql, time.monotonic())
                    return job, self._jobs.pop(job)
                self._changed.wait(free[job].due - time.monotonic() if job else None)
            self._thread = None
            return None

    def _perform(self, job: Job, entry: _Entry) -> None:
        def step() -> None:
            self._steps[job if entry.sql else None] += 1
            self._stepped_at = time.monotonic()

        step()
        _run(job, database.own_connections(step) if entry.sql else nullcontext())
        step()

    def _stand_in(self) -> None:
        with self._changed:
            running = self._running
            if running and not self._standing_in and time.monotonic() - running.since > _SLOW_JOB:
                job = next((job for job in self._due(sql=True) if job != running.job), None)
                if job and _start(partial(self._work_once, job, self._jobs[job])):
                    self._standing_in = job
                    del self._jobs[job]

    def _work_once(self, job: Job, entry: _Entry) -> None:
        self._perform(job, entry)
        with self._changed:
            self._standing_in = None
            self._changed.notify()
        entry.done.set()
        database.close_connections()


def _start(work: Job) -> threading.Thread | None:
    thread = threading.Thread(target=work, name=_THREAD_NAME, daemon=True)
    try:
        thread.start()
    except RuntimeError:  # out of threads, or shutting down
        return None
    return thread


def _run(job: Job, context: AbstractContextManager[None]) -> None:
    try:
        with context:
            job()
    except Exception:
        name = job.__qualname__
        errors.report(f"job:{name}", "The background job %s failed.", name, exc_info=True)
