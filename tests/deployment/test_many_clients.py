"""The rows that a process reads do not grow with the number of clients."""

import pytest

from tests.deployment.sites import PLANS, Deployment
from tests.servers import Redis, eventually

CLIENTS = 3000
FEW = CLIENTS // 10
FILL = """
    from ratelimit_app.models import ApiKey, TierAssignment
    load(text)
    Group.objects.get_or_create(name="Subscribers")
    ApiKey.objects.bulk_create(ApiKey(name="key", prefix=f"{n:012}", digest=f"{n:064}") for n in range(count))
    TierAssignment.objects.bulk_create(TierAssignment(subject=f"org:{n}", tier="pro") for n in range(count))
    clients.create_api_key("paying", tier="pro")[1]
"""
REQUEST = "assert call('/plain/', HTTP_X_API_KEY=key)['X-RateLimit-Limit'] == '5000'"
EDITS = {
    "rolled-back set_tier": """
        with transaction.atomic():
            clients.set_tier("pro", organization="acme")
            transaction.set_rollback(True)
    """,
    "group.save": "Group.objects.get().save()",
}
CONNECTED = (
    "SELECT count(*) FROM pg_stat_activity WHERE datname = current_database() AND pid <> pg_backend_pid()"
)
READ = "SELECT sum(seq_tup_read + idx_tup_fetch) FROM pg_stat_user_tables WHERE relname ^@ 'ratelimit_app_'"
READ_IN_INDEXES = "SELECT sum(idx_tup_read) FROM pg_stat_user_indexes WHERE relname ^@ 'ratelimit_app_'"


@pytest.fixture(scope="module")
def rows_read(postgres):
    """Gives the rows that a new process reads, with an empty Redis, to run some pieces of code."""

    def so_far():
        # A backend's statistics are complete once it has gone.
        eventually(lambda: connection.execute(CONNECTED).fetchone() == (0,), timeout=10)
        return sum(connection.execute(query).fetchone()[0] for query in (READ, READ_IN_INDEXES))

    def measure(*pieces):
        redis.client.flushall()
        before = so_far()
        with site.shell() as run:
            for code in pieces:
                run(code, key=key)
        return so_far() - before

    with Redis() as redis, Deployment(redis=redis, postgres=postgres) as site:
        with site.shell() as run:
            key = run(FILL, text=PLANS, count=CLIENTS)
        with postgres.connect(site.database["NAME"]) as connection:
            connection.execute("ANALYZE")
            yield measure


@pytest.fixture(scope="module")
def read_by_first_request(rows_read):
    return rows_read(REQUEST)


def test_a_first_request_reads_few_rows(read_by_first_request):
    assert 0 < read_by_first_request < FEW


@pytest.mark.parametrize("edit", EDITS)
def test_an_edit_makes_the_next_requests_read_few_rows(rows_read, read_by_first_request, edit):
    read = rows_read(REQUEST, EDITS[edit], REQUEST, "time.sleep(1.1)", REQUEST)
    assert read - read_by_first_request < FEW
