"""Real nginx and Traefik, in front of gunicorn and of a service that knows nothing of limits."""

import json
import secrets
import sys

import pytest

from tests.gateway import proxies
from tests.gateway.proxies import send
from tests.project.settings import MIDDLEWARE
from tests.servers import Site, free_port

POLICIES = """
version: 1
policies:
  - name: search
    paths: [/search/*]
    exclude_paths: [/search/free/*, /search/ready]
    key: ["header:X-Case"]
    limits: [{rate: 2/hour}]
  - {name: writes, paths: [/search/free/write], methods: [POST], hosts: [shop.test], limits: [{rate: 0/s}]}
  - {name: pages, paths: [/plain/, /named/*], key: ["header:X-Case"], limits: [{rate: 3/hour}]}
  - {name: users, paths: [/api/*], key: [client, "header:X-Case"], limits: [{rate: 1/hour}]}
"""
WITHOUT_REDIS = """
version: 1
policies:
  - {name: paid, paths: [/search/paid], on_store_failure: deny, limits: [{rate: 5/min}]}
  - {name: pages, paths: [/named/*], key: ["header:X-Case"], limits: [{rate: 2/hour}]}
"""
ORIGIN = "https://app.test"


@pytest.fixture(scope="module")
def django(redis_server):
    settings = {
        "ROOT_URLCONF": "tests.gateway.urls",
        "ALLOWED_HOSTS": ["localhost", "127.0.0.1"],
        "MIDDLEWARE": [
            "corsheaders.middleware.CorsMiddleware",
            "django.middleware.common.CommonMiddleware",
            *MIDDLEWARE,
        ],
        "CORS_ALLOWED_ORIGINS": [ORIGIN],
        "RATELIMIT_APP": {
            "TRUSTED_PROXIES": ["127.0.0.1"],
            "HEADERS": ["x-ratelimit", "ietf"],
            "STORE_TIMEOUT": 5,
        },
    }
    with Site(redis=redis_server, **settings) as site:
        site.import_policies(POLICIES)
        with site.gunicorn("--threads=4", workers=1) as web:
            send(web, "/status/200/")  # the first request loads the URLs, and may outlast a proxy's patience
            yield web


@pytest.fixture(scope="module")
def service():
    with proxies.echo_service() as server:
        yield server


@pytest.fixture(scope="module")
def nginx(django, service):
    with proxies.nginx(django.port, service.server_port) as server:
        yield server


@pytest.fixture(scope="module")
def traefik(django, service):
    with proxies.traefik(django.port, service.server_port) as server:
        yield server


@pytest.fixture(params=["nginx", "traefik"])
def proxy(request):
    return request.getfixturevalue(request.param)


@pytest.fixture
def case():
    """A header that gives the test counters of its own."""
    return {"X-Case": secrets.token_hex(8)}


def statuses(proxy, target, times, headers):
    return [send(proxy, target, headers=headers).status for _ in range(times)]


def test_a_refusal_reaches_the_client_whole_and_never_the_service(proxy, service, case):
    target = f"/search/{case['X-Case']}.html"
    assert statuses(proxy, target, 2, case) == [200, 200]
    refused = send(proxy, target, headers={**case, "Origin": ORIGIN})

    assert refused.status == 429
    assert service.seen.count(target) == 2
    body = json.loads(refused.body)
    assert body["violated-policies"] == ["search"]
    assert 3500 < body["retry_after"] == int(refused.headers["Retry-After"])
    expected = {
        "Content-Type": "application/json",
        "Cache-Control": "no-store",
        "X-RateLimit-Limit": "2",
        "X-RateLimit-Remaining": "0",
        "RateLimit-Policy": '"search-1h";q=2;w=3600',
        "Access-Control-Allow-Origin": ORIGIN,
    }
    assert {name: refused.headers[name] for name in expected} == expected
    assert "Retry-After" in refused.headers["Access-Control-Expose-Headers"]


def test_a_body_reaches_the_service(proxy, case):
    assert json.loads(send(proxy, "/search/", "POST", case, "q=tea").body) == {"body": "q=tea"}


@pytest.mark.parametrize("check_is_up", [True, False])
def test_nginx_leaves_the_size_of_an_upload_to_the_location(check_is_up, django, service, case):
    proxy = proxies.nginx(django.port if check_is_up else free_port(), service.server_port)
    example = proxy.folder / "example.conf"
    location = "location /search/ {"
    example.write_text(example.read_text().replace(location, f"{location} client_max_body_size 3m;"))
    upload = "x" * 2_000_000
    with proxy:
        passed = send(proxy, "/search/", "POST", case, upload)
        assert passed.status == 200
        assert len(json.loads(passed.body)["body"]) == len(upload)
        assert send(proxy, "/search/", "POST", {**case, "Content-Length": "4000000"}).status == 413
        if check_is_up:
            assert [send(proxy, "/search/", "POST", case, upload).status for _ in range(2)] == [200, 429]


@pytest.mark.parametrize("target", ["/plain/", "/named/caf%C3%A9%20au%20lait/?q=1"])
def test_the_middleware_does_not_charge_again_and_the_receipt_stays_inside(proxy, case, target):
    responses = [send(proxy, target, headers=case) for _ in range(4)]
    assert [response.status for response in responses] == [200, 200, 200, 429]
    assert not any("X-RateLimit-Receipt" in response.headers for response in responses)


def test_the_middleware_decides_what_needs_a_user(proxy, case):
    allowed, refused = (send(proxy, "/api/open/", headers=case) for _ in range(2))
    assert (allowed.status, refused.status) == (200, 429)
    assert allowed.headers.get_all("X-RateLimit-Remaining") == ["0"]


def test_the_original_method_and_host_are_matched(proxy):
    def status(method, host):
        return send(proxy, "/search/free/write", method, {"Host": host}).status

    assert status("POST", "Shop.test:80") == 429
    assert status("GET", "shop.test") == status("POST", "other.test") == 200


@pytest.mark.parametrize("target", ["/search/free/../x", "/search/free/%2e%2e/x", "/search/free%2fx"])
def test_no_spelling_of_a_path_gets_past_a_used_up_limit(proxy, case, target):
    assert statuses(proxy, "/search/", 2, case) == [200, 200]
    assert send(proxy, target, headers=case).status == 429
    assert send(proxy, "/search/free/x", headers=case).status == 200


@pytest.mark.parametrize(
    "claims",
    [
        {"X-Forwarded-Uri": "/search/free/x", "X-Forwarded-Method": "GET", "X-Forwarded-Host": "other.test"},
        {"X_Forwarded_Uri": "/search/free/x", "X_Forwarded_Method": "GET", "X_Forwarded_Host": "other.test"},
        {"X-Original-URI": "/search/free/x", "X-RateLimit-Gateway": "nginx"},
        {"Connection": "X-Forwarded-Uri, X-Forwarded-Method, X-Forwarded-For"},
    ],
)
def test_a_client_cannot_describe_its_own_request(proxy, claims):
    assert send(proxy, "/search/free/write", "POST", {"Host": "shop.test", **claims}).status == 429


def test_a_client_cannot_reach_the_check(proxy):
    claims = {"X-Forwarded-Uri": "/plain/", "X-Forwarded-Method": "GET"}
    for target in "/check/", "/check/django/", "/_ratelimit/check":
        assert send(proxy, target, headers=claims).status == 404


def test_a_request_that_the_check_s_server_rejects_does_not_pass(proxy, service):
    too_many = {f"X-Filler-{number}": "x" for number in range(98)}
    assert send(proxy, "/search/crowded", headers=too_many).status >= 400
    assert "/search/crowded" not in service.seen


@pytest.mark.parametrize("start", [proxies.nginx, proxies.traefik])
def test_requests_pass_while_the_check_is_down(start, service, case):
    with start(free_port(), service.server_port) as proxy:
        assert statuses(proxy, "/search/", 3, case) == [200, 200, 200]


def test_requests_pass_while_the_check_hangs(proxy, django):
    django.freeze()
    try:
        assert send(proxy, "/search/free/write", "POST", {"Host": "shop.test"}).status == 200
    finally:
        django.thaw()


@pytest.fixture(scope="module")
def asgi_without_redis():
    down = {"BACKEND": "django_redis.cache.RedisCache", "LOCATION": f"redis://127.0.0.1:{free_port()}"}
    settings = {
        "ROOT_URLCONF": "tests.gateway.urls",
        "CACHES": {"default": down},
        "RATELIMIT_APP": {"STORE": "default", "TRUSTED_PROXIES": 1},
    }
    with Site(**settings) as site:
        site.import_policies(WITHOUT_REDIS)
        site.python("from ratelimit_app import clients; clients.block(network='127.0.0.2')")
        with site.uvicorn() as web:
            send(web, "/status/200/")
            yield web


@pytest.mark.skipif(sys.platform != "linux", reason="needs a second loopback address")
@pytest.mark.parametrize("start", [proxies.nginx, proxies.traefik])
def test_blocks_and_outages_keep_their_status_under_asgi(start, asgi_without_redis, service, case):
    with start(asgi_without_redis.port, service.server_port) as proxy:
        blocked = send(proxy, "/search/", headers={"X-Forwarded-For": "203.0.113.7"}, source="127.0.0.2")
        denied = send(proxy, "/search/paid")
        assert statuses(proxy, "/named/caf%C3%A9/", 3, case) == [200, 200, 429]
    assert (blocked.status, json.loads(blocked.body)["detail"]) == (403, "Access is blocked.")
    assert (denied.status, denied.headers["Retry-After"]) == (503, "5")


def test_nginx_adds_the_figures_to_a_success_unless_caches_may_share_it(nginx, case):
    allowed = send(nginx, "/search/", headers=case)
    assert allowed.headers["X-RateLimit-Remaining"] == "1"
    assert allowed.headers["RateLimit"].startswith('"search-1h";a=1;')
    cached = send(nginx, "/search/cached", headers=case)
    assert cached.status == 200
    assert not [name for name in cached.headers if "ratelimit" in name.lower()]
