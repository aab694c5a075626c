import threading

import pytest

from ratelimit_app import worker as workers
from tests.faults.calls import PATIENT
from tests.servers import eventually


@pytest.fixture
def worker():
    yield (worker := workers.BackgroundWorker())
    worker.stop()


@pytest.fixture
def stuck(worker):
    """The worker hangs in the database until this is set."""
    released = threading.Event()
    released.job = lambda: released.wait(PATIENT)
    assert not worker.wait_for(released.job, 0.05, sql=True)
    yield released
    released.set()


def test_a_job_runs_once_at_the_earliest_time_asked_for(worker):
    runs = []

    def job():
        runs.append(threading.current_thread().name)

    for delay in 60, 0.2, 30:
        worker.schedule(job, delay)
    eventually(lambda: runs, timeout=PATIENT)
    assert worker.wait_for(int, PATIENT)
    assert runs == ["ratelimit_app"]


def test_the_thread_ends_without_work_and_another_takes_the_next(worker, monkeypatch):
    monkeypatch.setattr(workers, "_LINGER", 0.01)
    threads = []
    for _ in range(2):
        assert worker.wait_for(lambda: threads.append(threading.current_thread()), PATIENT)
        threads[-1].join(PATIENT)
    assert [thread.is_alive() for thread in set(threads)] == [False, False]


def test_a_job_that_fails_is_logged_and_the_next_runs(worker, caplog):
    assert worker.wait_for(lambda: 1 / 0, PATIENT)
    assert worker.wait_for(int, PATIENT)
    assert "ZeroDivisionError" in caplog.text


def test_nobody_else_waits_for_a_database_that_was_given_up_on(worker, stuck, monkeypatch):
    monkeypatch.setattr(workers, "Budget", None)  # which any wait would need
    assert not worker.wait_for(stuck.job, 0.05, sql=True)
    monkeypatch.undo()
    stuck.set()
    eventually(lambda: worker.wait_for(stuck.job, PATIENT, sql=True), timeout=PATIENT)


def test_requests_do_the_other_jobs_meanwhile(worker, stuck):
    runs = []
    worker.schedule(lambda: runs.append("counts"))
    worker.run_overdue()
    assert worker.wait_for(lambda: runs.append("look-up"), PATIENT)
    assert runs == ["counts", "look-up"]


def test_a_slow_job_does_not_keep_a_request_from_the_database(worker):
    released, threads = threading.Event(), []
    assert not worker.wait_for(lambda: released.wait(PATIENT), 0.05)
    assert worker.wait_for(lambda: threads.append(threading.current_thread()), 1, sql=True)
    threads[0].join(PATIENT)
    assert not threads[0].is_alive()
    released.set()
