"""What compat.py assumes of other packages. Servers and bodies are tested through real requests elsewhere."""

from uuid import uuid4

import pytest
from asgiref.sync import async_to_sync
from django.contrib import auth
from django.contrib.auth.backends import ModelBackend
from django.contrib.auth.middleware import AuthenticationMiddleware
from django.contrib.auth.models import Group, User
from django.http import HttpResponse
from django.middleware.cache import FetchFromCacheMiddleware
from django.middleware.csrf import CsrfViewMiddleware
from django.utils.log import log_response
from django.views.decorators.cache import cache_page
from ninja import NinjaAPI
from rest_framework.authentication import BasicAuthentication
from rest_framework.exceptions import AuthenticationFailed
from rest_framework.request import Request

from ratelimit_app import compat
from ratelimit_app.models import ClientChange


def test_drfs_request_holds_djangos(rf):
    request = rf.get("/")
    assert compat.django_request(Request(request)) is compat.django_request(request) is request


def test_a_response_calls_its_closers(db):
    response, calls = HttpResponse(), []
    compat.closers_of(response).append(lambda: calls.append("closed"))
    response.close()
    assert calls == ["closed"]


def test_a_stored_header_is_like_any_other():
    direct, usual = HttpResponse(), HttpResponse(headers={"X-Count": "1"})
    compat.stored_headers(direct)["x-count"] = "X-Count", "1"
    assert dict(direct.items()) == dict(usual.items())
    assert direct["x-COUNT"] == "1"


def test_a_response_can_be_kept_out_of_djangos_log(caplog):
    compat.keep_out_of_request_log(quiet := HttpResponse(status=429))
    log_response("quiet", response=quiet)
    log_response("loud", response=HttpResponse(status=429))
    assert caplog.messages == ["loud"]


@pytest.mark.parametrize(("method", "expected"), [("get", True), ("post", False)])
def test_the_cache_middleware_marks_what_it_will_store(rf, method, expected):
    FetchFromCacheMiddleware(HttpResponse).process_request(request := getattr(rf, method)("/"))
    assert compat.is_bound_for_cache(request) is expected
    assert not compat.was_answered_by_cache(request)


def test_the_cache_middleware_marks_what_it_has_answered(rf):
    view = cache_page(60, key_prefix=uuid4().hex)(lambda request: HttpResponse())
    requests = rf.get("/"), rf.get("/")
    for request in requests:
        view(request)
    assert list(map(compat.was_answered_by_cache, requests)) == [False, True]


def test_ninja_marks_its_operations():
    def view(request): ...

    assert not compat.is_ninja_operation(view)
    assert compat.is_ninja_operation(NinjaAPI(urls_namespace="compat").get("/")(view))


def test_a_lazy_user_can_be_seen_without_loading_it(rf):
    request = rf.get("/")
    request.session = {}
    AuthenticationMiddleware(HttpResponse).process_request(request)
    assert [compat.unloaded_by(request.user) for _ in range(2)] == ["django.contrib.auth.middleware"] * 2
    assert request.user.is_anonymous
    assert compat.unloaded_by(request.user) is None


def test_a_body_is_marked_once_it_is_read(rf):
    request = rf.post("/", {"a": "b"})
    assert not compat.body_was_read(request)
    assert request.POST
    assert compat.body_was_read(request)


def test_drf_can_be_made_to_authenticate_again(rf):
    request = Request(rf.get("/", headers={"Authorization": "Basic"}), authenticators=[BasicAuthentication()])
    for _ in range(2):
        with pytest.raises(AuthenticationFailed):
            request.user  # noqa: B018
        assert request.user.is_anonymous
        compat.forget_authentication(request)


@pytest.mark.parametrize("authenticate", [auth.authenticate, async_to_sync(auth.aauthenticate)])
def test_authenticate_tries_the_backends_that_we_yield(authenticate, monkeypatch, settings):
    class Accepting:
        def authenticate(self, request, **credentials):
            return User(username=credentials["username"])

        async def aauthenticate(self, request, **credentials):
            return self.authenticate(request, **credentials)

    def substitute(backends, request, **credentials):
        for _, path in backends(request, **credentials):
            yield Accepting(), path

    assert compat.login_backends_are_wrapped()
    monkeypatch.setattr(auth, "_get_compatible_backends", auth._get_compatible_backends.__wrapped__)
    compat.around_login_backends(substitute, hidden=Accepting)
    user = authenticate(username="ann", password="x")
    assert (user.username, user.backend) == ("ann", settings.AUTHENTICATION_BACKENDS[0])


def test_a_hidden_backend_is_left_out_of_djangos_list(settings):
    settings.AUTHENTICATION_BACKENDS = [
        "ratelimit_app.backends.LoginGuard",
        "django.contrib.auth.backends.ModelBackend",
    ]
    assert list(map(type, auth.get_backends())) == [ModelBackend]


def test_a_failed_csrf_check_is_announced(rf, monkeypatch):
    reject, failed = CsrfViewMiddleware._reject, []
    monkeypatch.setattr(CsrfViewMiddleware, "_reject", getattr(reject, "__wrapped__", reject))
    compat.on_csrf_failure(failed.append)
    middleware, post = CsrfViewMiddleware(HttpResponse), rf.post("/")
    assert middleware.process_view(rf.get("/"), HttpResponse, (), {}) is None
    assert middleware.process_view(post, HttpResponse, (), {}).status_code == 403
    assert failed == [post]


@pytest.mark.parametrize(
    ("edit", "announced"),
    [
        (lambda user, group: user.groups.add(group), "user:7"),
        (lambda user, group: user.groups.set([group]), "user:7"),
        (lambda user, group: user.groups.set([], clear=True), "user:7"),
        (lambda user, group: user.groups.remove(group), "user:7"),
        (lambda user, group: user.groups.clear(), "user:7"),
        (lambda user, group: user.groups.create(name="new"), "user:7"),
        (lambda user, group: group.user_set.add(user.pk), "user:7"),
        (lambda user, group: group.user_set.remove(user), "user:7"),
        (lambda user, group: group.user_set.clear(), "*"),
    ],
)
def test_every_way_of_changing_a_membership_is_announced(db, edit, announced):
    user, group = User.objects.create(pk=7), Group.objects.create()
    ClientChange.objects.all().delete()
    edit(user, group)
    assert ClientChange.objects.filter(subject=announced).count() == 1


def test_a_test_runner_is_noticed_and_shown_only_the_projects_queries(db, django_assert_num_queries):
    assert compat.in_tests()
    with django_assert_num_queries(1):
        with compat.unobserved_in_tests():
            User.objects.count()
        User.objects.count()
