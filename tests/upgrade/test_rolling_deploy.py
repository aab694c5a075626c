"""Workers of the released code and of this code, side by side."""

from collections import Counter

import pytest

from tests.deployment.sites import BLOCKED, PRO, answer, get, soon, together
from tests.upgrade.releases import ALGORITHMS, COUNTING, POLICIES, both_versions


@pytest.fixture(scope="module")
def fleet(released_code):
    """A shell and a web server of each version."""
    with both_versions(released_code) as (old, new), old.shell() as old_run, new.shell() as new_run:
        new_run("manage('migrate')")
        with (
            old.gunicorn("--threads=4", workers=1) as old_web,
            new.gunicorn("--threads=4", workers=1) as new_web,
        ):
            yield {"old": old_run, "new": new_run}, [old_web, new_web]


@pytest.mark.parametrize("algorithm", ALGORITHMS)
def test_both_count_together_exactly_and_report_it(fleet, algorithm):
    (shells, servers), admitted = fleet, COUNTING[algorithm]
    path = f"/items/{ALGORITHMS.index(algorithm)}/"
    statuses = together(lambda web: get(web, path).status_code, servers * 15)
    assert Counter(statuses) == {200: admitted, 429: 30 - admitted}

    def reported():
        return shells["new"]("totals('--policy', policy)", policy=algorithm)

    soon(reported, (30, 30 - admitted))


@pytest.mark.parametrize(("editor", "amount"), [("old", 700), ("new", 800)])
def test_edits_made_by_either_are_soon_live_in_both(fleet, editor, amount):
    def becomes(expected, **request):
        soon(lambda: {answer(get(web, **request)) for web in servers}, {expected}, timeout=8)

    shells, servers = fleet
    run, address = shells[editor], f"203.0.113.{amount // 100}"
    run("load(text)", text=POLICIES.replace("1000/hour", f"{amount}/hour"))
    key = run(
        "user = User.objects.create(username=name); clients.create_api_key(name, user=user)[1]", name=editor
    )
    becomes((200, amount), key=key)

    run("clients.set_tier('pro', user=user); clients.block(network=address); None", address=address)
    becomes(PRO, key=key)
    becomes(BLOCKED, address=address)

    run("clients.revoke_api_key(key); None", key=key)
    becomes((200, amount), key=key)
