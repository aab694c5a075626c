"""A process's one background thread. It starts when there is a job, and ends when there has been none."""

import threading
import time
from collections.abc import Callable
from contextlib import nullcontext
from typing import NamedTuple

from ratelimit_app import database, errors
from ratelimit_app.core.budget import Budget

Job = Callable[[], object]

# Seconds.
_LINGER = 2
_KEEP_CONNECTIONS = 1


class _Entry(NamedTuple):
    due: float
    sql: bool
    done: threading.Event


class Worker:
    """Runs jobs that somebody waits for, in the caller's thread, and no others. For commands and replay."""

    # A few microseconds of work that can be put off. A request does it while Redis works on its call.
    chore: Job = int

    def schedule(self, job: Job, delay: float = 0, *, sql: bool = False) -> None:
        """Have a job run once, within so many seconds. `sql` says that it may use the database."""

    def wait_for(self, job: Job, patience: float, *, sql: bool = False) -> bool:
        """Have a job run now. False if it was given up on, after `patience` seconds without progress."""
        job()
        return True

    def run_overdue(self) -> None:
        """For a request to call: while the thread hangs in the database, its other jobs must go on."""

    def stop(self) -> None:
        """Drop the jobs that have not started, and take no more."""


class BackgroundWorker(Worker):
    def __init__(self) -> None:
        self._changed = threading.Condition()
        self._jobs: dict[Job, _Entry] = {}
        self._thread: threading.Thread | None = None
        self._in_sql_job = False
        self._stopped = False
        self._steps = 0  # goes up with each job and each query
        self._stuck_at = -1  # the step that somebody last gave up on

    def schedule(self, job: Job, delay: float = 0, *, sql: bool = False) -> None:
        due, entry = time.monotonic() + delay, self._jobs.get(job)
        if entry is None or due < entry.due:
            self._enter(job, due, sql)

    def wait_for(self, job: Job, patience: float, *, sql: bool = False) -> bool:
        # Nobody is made to wait for the database who does not need it.
        if threading.current_thread() is self._thread or (self._in_sql_job and not sql):
            return super().wait_for(job, patience)
        done = self._enter(job, 0, sql)
        while done and (step := self._steps) != self._stuck_at:
            # A job that talks to Redis may use up a timeout of its own before this one gets its turn.
            budget = Budget(patience if self._in_sql_job or not sql else 2 * patience)
            if not budget.wait(lambda seconds: done.wait(seconds) or self._steps != step):
                self._stuck_at = step
            elif done.is_set():
                return not self._stopped
        return False

    def run_overdue(self) -> None:
        if self._in_sql_job:
            with self._changed:
                now = time.monotonic()
                overdue = {job: each for job, each in self._jobs.items() if each.due < now and not each.sql}
                for job in overdue:
                    del self._jobs[job]
            for job, entry in overdue.items():
                _run(job)
                entry.done.set()

    def stop(self) -> None:
        with self._changed:
            self._stopped = True
            for entry in self._jobs.values():
                entry.done.set()
            self._jobs.clear()
            self._changed.notify()

    def _enter(self, job: Job, due: float, sql: bool) -> threading.Event | None:
        """The event is set after a run that starts later than this call. None if there will be no run."""
        with self._changed:
            if self._stopped:
                return None
            entry = self._jobs.get(job) or _Entry(due, sql, threading.Event())
            self._jobs[job] = entry._replace(due=min(due, entry.due))
            self._changed.notify()
            if self._thread is None:
                self._thread = threading.Thread(target=self._work, name="ratelimit_app", daemon=True)
                try:
                    self._thread.start()
                except RuntimeError:  # out of threads, or shutting down
                    self._thread = None
                    return None
            return entry.done

    def _work(self) -> None:
        while taken := self._take():
            job, entry = taken
            self._in_sql_job = entry.sql
            self._step()
            with database.own_connections(self._step) if entry.sql else nullcontext():
                _run(job)
            if entry.sql and job is not database.close_connections:
                self.schedule(database.close_connections, _KEEP_CONNECTIONS, sql=True)
            self._in_sql_job = False
            self._step()
            entry.done.set()
        database.close_connections()

    def _step(self) -> None:
        self._steps += 1

    def _take(self) -> tuple[Job, _Entry] | None:
        """Sleep until a job is due. None once there has been none for a while."""
        with self._changed:
            while self._changed.wait_for(lambda: self._jobs or self._stopped, _LINGER) and self._jobs:
                job, entry = min(self._jobs.copy().items(), key=lambda item: item[1].due)
                if (delay := entry.due - time.monotonic()) <= 0:
                    return job, self._jobs.pop(job)
                self._changed.wait(delay)
            self._thread = None
            return None


def _run(job: Job) -> None:
    try:
        job()
    except Exception:
        name = job.__qualname__
        errors.report(f"job:{name}", "The background job %s failed.", name, exc_info=True)
