from django.contrib.auth.models import Group, User
from django.test import SimpleTestCase, TestCase, override_settings

from ratelimit_app import testing

LOCAL_CACHE = {"default": {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"}}


class Accounts(TestCase):
    def setUp(self):
        self.user, self.group = User.objects.create(username="ann"), Group.objects.create(name="Editors")

    def test_a_page_runs_one_query(self):
        with self.assertNumQueries(1):
            assert self.client.get("/users/").json() == 1

    def test_joining_a_group_runs_one_query(self):
        with self.assertNumQueries(1):
            self.user.groups.add(self.group)

    def test_nothing_waits_for_the_commit(self):
        with self.captureOnCommitCallbacks() as callbacks:
            self.user.groups.add(self.group)
            self.group.save()
        assert callbacks == []


class Pages(SimpleTestCase):
    def test_a_page_needs_no_database(self):
        assert self.client.get("/ping/").status_code == 200

    @override_settings(CACHES=LOCAL_CACHE)
    def test_a_page_needs_no_redis_cache(self):
        assert self.client.get("/ping/").status_code == 200


class Limits(TestCase):
    def statuses(self, path):
        return [self.client.get(path).status_code for _ in range(3)]

    def test_a_reset_empties_the_counter(self):
        for _ in range(2):
            testing.reset()
            assert self.statuses("/search/") == [200, 200, 429]

    def test_each_run_starts_with_an_empty_counter(self):
        assert self.statuses("/contact/") == [200, 200, 429]
