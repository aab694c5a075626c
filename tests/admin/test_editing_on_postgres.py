from tests.servers import Site

TWO_OPERATORS_SAVE_AT_ONCE = """
    from concurrent.futures import ThreadPoolExecutor
    from ratelimit_app.models import PolicyChange
    from tests.admin.editing_pages import PLANS, Page, edit, load, policy_url, staff, stored, url

    load(PLANS)
    original = stored()
    pages = [Page(staff("change_policy").get(policy_url())) for _ in range(4)]
    with ThreadPoolExecutor(4) as pool:
        answers = list(pool.map(lambda page, cost: page.submit({"cost": cost}), pages, range(2, 6)))
    print(sorted(answer.status_code for answer in answers), PolicyChange.objects.count())
    edit(staff("change_policy"), url("policychange_change", PolicyChange.objects.first().pk), {})
    print(stored() == original)
"""


def test_of_operators_who_save_at_the_same_moment_one_wins_and_can_be_rolled_back(postgres):
    with Site(postgres=postgres) as site:
        output = site.python(TWO_OPERATORS_SAVE_AT_ONCE)
    assert output.splitlines() == ["[200, 200, 200, 302] 2", "True"]
