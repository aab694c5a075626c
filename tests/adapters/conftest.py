import pytest
from django.urls import path

from ratelimit_app import testing

MIDDLEWARE = "ratelimit_app.middleware.RateLimitMiddleware"


@pytest.fixture(autouse=True)
def clock():
    with testing.policies("version: 1"), testing.clock(at=1_800_000_000) as clock:
        yield clock


@pytest.fixture
def without_middleware(settings):
    settings.MIDDLEWARE = [name for name in settings.MIDDLEWARE if name != MIDDLEWARE]


@pytest.fixture(params=["with middleware", "without"])
def either_way(request):
    if request.param == "without":
        request.getfixturevalue("without_middleware")


@pytest.fixture
def serve(settings):
    """Serve each view at /NAME/, beside any ready-made patterns."""

    def install(*patterns, **views):
        named = [path(f"{name}/", view) for name, view in views.items()]
        settings.ROOT_URLCONF = type("URLs", (), {"urlpatterns": [*patterns, *named]})

    return install


@pytest.fixture
def statuses(client):
    def send(url, times, method="get", **options):
        return [getattr(client, method)(url, **options).status_code for _ in range(times)]

    return send


@pytest.fixture
def bearer(db, django_user_model):
    """The request options of a new user whom only DRF can recognise."""
    from rest_framework.authtoken.models import Token

    def create(name):
        token = Token.objects.create(user=django_user_model.objects.create_user(name))
        return {"headers": {"Authorization": f"Token {token.key}"}}

    return create


@pytest.fixture
def policies(request):
    def pin(text):
        pinned = testing.policies(f"version: 1\n{text}")
        pinned.__enter__()
        request.addfinalizer(lambda: pinned.__exit__(None, None, None))

    return pin


@pytest.fixture
def access_rule(db):
    from ratelimit_app.models import AccessRule

    return lambda action, network: AccessRule.objects.create(action=action, subject=f"net:{network}")
