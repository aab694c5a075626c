"""Servers that load the project once, and then fork."""

import pytest

from tests.deployment.sites import FREE, PLANS, answer, get, on_thawing, soon, together

WARM_WSGI = "tests.deployment.warm_wsgi"
WARM_UPS = {"peek": "limiter.peek('api', key='warm-up')", "request": "call('/plain/')"}
LANES, EACH = range(1, 9), 50
LANE = "  - {name: lane-%d, paths: [/items/%d/], limits: [%d000/day]}\n"


@pytest.mark.parametrize("warm_up", WARM_UPS)
def test_uwsgi_workers_of_a_warm_parent_answer_with_their_own_decisions_and_record_them(site, redis, warm_up):
    def remaining(lane):
        responses = [get(web, f"/items/{lane}/") for _ in range(EACH)]
        return [int(response.headers["X-RateLimit-Remaining"]) for response in responses]

    site.env["WARM_UP"] = WARM_UPS[warm_up]
    with site.shell() as run:
        run("load(text)", text=PLANS + "".join(LANE % (lane, lane, lane) for lane in LANES))
        with site.uwsgi(workers=4, module=WARM_WSGI) as web:
            expected = [[lane * 1000 - used for used in range(1, EACH + 1)] for lane in LANES]
            redis.client.client_pause(500)  # so that every worker waits for a reply at once
            assert together(remaining, LANES) == expected
            # No worker may count the parent's request again.
            sent = len(LANES) * EACH + (warm_up == "request")
            soon(lambda: run("totals()"), (sent, 0))


@pytest.mark.parametrize("warm_up", ["pass", WARM_UPS["request"]], ids=["cold", "warm"])
def test_a_preloaded_gevent_worker_answers_first_requests_that_come_together(site, warm_up):
    site.env["WARM_UP"] = warm_up
    site.import_policies(PLANS)
    arguments = "--worker-class=gevent", "--preload", "--graceful-timeout=1"
    with site.gunicorn(*arguments, workers=1, module=WARM_WSGI) as web:
        web.freeze()
        responses = on_thawing(web, [{"X-Forwarded-For": "203.0.113.7"}] * 4)
    assert [answer(response) for response in responses] == [FREE] * 4
    assert {int(each.headers["X-RateLimit-Remaining"]) for each in responses} == {999, 998, 997, 996}
