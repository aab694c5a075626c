"""The database is the truth, whatever happens to the copy of it in Redis."""

import time

import pytest

from tests.deployment.sites import FREE, PLANS, PRO, Deployment, answer, get, soon

RAISED = PLANS.replace("1000", "2000")


@pytest.fixture
def served(site):
    with site.shell() as run:
        run("load(text)", text=PLANS)
        key = run("clients.create_api_key('partner', organization='Acme Secret Ltd', tier='pro')[1]")
        with site.gunicorn(workers=1) as web:
            assert (answer(get(web)), answer(get(web, key=key))) == (FREE, PRO)
            yield run, web, key


def test_an_edit_that_redis_never_heard_of_arrives_all_the_same(site, served):
    _, web, key = served
    site.settings["RATELIMIT_APP"]["ENABLED"] = False
    with site.shell() as run:
        run("load(text); clients.revoke_api_key(key); None", text=RAISED, key=key)
    soon(lambda: [answer(get(web)), answer(get(web, key=key))], [(200, 2000)] * 2, timeout=5)


def test_a_redis_that_returns_to_an_older_snapshot_brings_no_revoked_key_back(redis, served):
    run, web, key = served
    redis.client.save()
    run("load(text); clients.revoke_api_key(key); None", text=RAISED, key=key)
    soon(lambda: answer(get(web, key=key)), (200, 2000), timeout=5)
    redis.kill()
    redis.start()
    end = time.monotonic() + 2.5
    while time.monotonic() < end:
        assert answer(get(web, key=key))[1] == 2000


@pytest.mark.parametrize("fault", ["down", "full"])
def test_edits_arrive_while_redis_cannot_carry_them(redis, served, fault):
    run, web, key = served
    redis.kill() if fault == "down" else redis.client.config_set("maxmemory", 1)
    run("load(text); clients.revoke_api_key(key); None", text=RAISED, key=key)
    soon(lambda: answer(get(web, key=key)), (200, 2000), timeout=5)


def test_the_copy_cannot_be_read_and_is_not_believed_once_tampered_with(site, redis, served):
    _, _, key = served
    names = [name for name in redis.client.scan_iter("rl:{config}:*") if redis.client.type(name) == b"string"]
    values = redis.client.mget(names)
    assert len(names) >= 4
    assert all(redis.client.ttl(name) != -1 for name in redis.client.scan_iter())
    assert not [
        each for each in names + values for word in (b"Acme", b"/plain", key[3:15].encode()) if word in each
    ]
    redis.client.mset(dict(zip(names, values[1:] + values[:1], strict=True)))
    with site.gunicorn(workers=1) as new:
        assert (answer(get(new)), answer(get(new, key=key))) == (FREE, PRO)


def test_two_projects_on_one_redis_keep_their_own_policies_and_keys(redis, served):
    _, web, key = served
    with Deployment(redis=redis) as other:
        other.import_policies(RAISED)
        with other.gunicorn(workers=1) as neighbour:
            assert (answer(get(neighbour, key=key)), answer(get(web, key=key))) == ((200, 2000), PRO)


def test_without_redis_the_first_request_after_a_pause_meets_another_processs_edit():
    with Deployment() as site:
        site.import_policies(PLANS)
        with site.gunicorn(workers=1) as web:
            assert answer(get(web)) == FREE
            site.import_policies(RAISED)
            time.sleep(2)
            assert answer(get(web)) == (200, 2000)
