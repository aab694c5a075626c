"""Pages that need no SQL, while PostgreSQL hangs or is down."""

import contextlib
import time

import pytest

from tests.deployment.sites import BLOCKED, FREE, PLANS, PRO, Deployment, answer, complaints, get, soon
from tests.servers import eventually

STORE_TIMEOUT, SLACK = 0.5, 2
KEYS = """
    paying, (row, blocked) = (
        clients.create_api_key("paying", tier="pro")[1],
        clients.create_api_key("blocked", tier="pro"),
    )
    clients.block(api_key=row)
    paying, blocked
"""


@contextlib.contextmanager
def frozen(postgres, database):
    postgres.freeze()
    try:
        yield
    finally:
        postgres.thaw()


@contextlib.contextmanager
def locked(postgres, database):
    with postgres.connect(database) as connection, connection.transaction():
        tables = connection.execute("SELECT tablename FROM pg_tables WHERE tablename ^@ 'ratelimit_app_'")
        connection.execute(f"LOCK {', '.join(name for (name,) in tables)}")
        yield


@pytest.mark.parametrize("fault", [frozen, locked])
def test_a_database_that_hangs_delays_a_page_by_the_store_timeout_at_most_and_is_logged(
    redis, postgres, fault
):
    def answers_and_complains(web):
        for key in paying, None:
            assert get(web, key=key, timeout=STORE_TIMEOUT + SLACK).status_code == 200
        return complaints(web)

    with Deployment(redis=redis, postgres=postgres, store_timeout=STORE_TIMEOUT) as site:
        with site.shell() as run:
            run("load(text)", text=PLANS)
            paying, _ = run(KEYS)
        with site.gunicorn(workers=1) as warm, site.gunicorn(workers=1) as cold:
            assert answer(get(warm)) == FREE
            with fault(postgres, site.database["NAME"]):
                redis.client.flushall()  # so that only the database could say whose key it is
                until = time.monotonic() + 2
                while time.monotonic() < until:
                    answers_and_complains(warm), answers_and_complains(cold)
                eventually(lambda: answers_and_complains(warm) and answers_and_complains(cold), timeout=10)
                assert answer(get(warm)) == FREE
            for web in warm, cold:
                soon(lambda web=web: answer(get(web, key=paying)), PRO, timeout=15)


def test_a_worker_started_without_the_database_knows_what_other_processes_knew(
    postgres_site, redis, postgres
):
    with postgres_site.shell() as run:
        run("load(text)", text=PLANS)
        met = run(KEYS)
    redis.client.flushall()
    with postgres_site.shell() as run:
        statuses = run("[call('/plain/', HTTP_X_API_KEY=key).status_code for key in keys]", keys=met)
        assert statuses == [200, 403]
        created = run(KEYS)
    postgres.stop()
    try:
        with postgres_site.gunicorn(workers=1) as web:
            assert answer(get(web)) == FREE
            assert [answer(get(web, key=key)) for key in met] == [PRO, BLOCKED]
            assert [answer(get(web, key=key)) for key in created] == [PRO, BLOCKED]
    finally:
        postgres.start()
