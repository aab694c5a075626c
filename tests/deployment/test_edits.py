"""An edit is in force from its commit: not sooner, and not much later."""

import time

import pytest

from tests.deployment.sites import FREE, PLANS, PRO, answer, get, on_thawing, soon

LIVE_WITHIN = 2


def test_the_first_requests_after_a_thaw_meet_the_edits_made_meanwhile(postgres_site):
    with postgres_site.shell() as run:
        run("load(text)", text=PLANS)
        key = run("clients.create_api_key('partner', tier='pro')[1]")
        with postgres_site.gunicorn("--threads=8", workers=1) as web:
            assert (answer(get(web)), answer(get(web, key=key))) == (FREE, PRO)
            web.freeze()
            run("load(text); clients.revoke_api_key(key); None", text=PLANS.replace("1000", "700"), key=key)
            time.sleep(LIVE_WITHIN)
            responses = on_thawing(web, [{}, {"X-API-Key": key}] * 4)
    assert [answer(response) for response in responses] == [(200, 700)] * 8


@pytest.mark.parametrize(
    "edit",
    [
        "Policy.objects.get().limits.update(rate='5000/hour')",
        "clients.set_tier('pro', user=ann)",
    ],
    ids=["policy", "tier"],
)
def test_other_threads_meet_an_edit_only_once_it_is_committed(postgres_site, edit):
    with postgres_site.shell() as run:
        run(
            """
            from concurrent.futures import ThreadPoolExecutor
            load(text)
            ann, other_thread = User.objects.create(username="ann"), ThreadPoolExecutor(1)
            limit = lambda: limiter.peek("api", key=ann).limit
            elsewhere = lambda: other_thread.submit(limit).result(10)
            """,
            text=PLANS,
        )
        assert run("elsewhere()") == 1000
        run(f"block = transaction.atomic(); block.__enter__(); {edit}; limit()")
        assert run("elsewhere()") == 1000
        time.sleep(1.1)  # whatever the threads remember is now due to be checked
        assert run("limit(); elsewhere()") == 1000
        run("block.__exit__(None, None, None)")
        soon(lambda: run("elsewhere()"), 5000, timeout=LIVE_WITHIN + 3)


def test_groups_can_be_edited_with_autocommit_off(postgres_site):
    with postgres_site.shell() as run:
        limit = run(
            """
            load(text)
            ann = User.objects.create(username="ann")
            group, _ = Group.objects.get_or_create(name="Subscribers")
            transaction.set_autocommit(False)
            ann.groups.add(group)
            group.save()
            transaction.commit()
            transaction.set_autocommit(True)
            limiter.peek("api", key=ann).limit
            """,
            text=PLANS,
        )
    assert limit == 5000
