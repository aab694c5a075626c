"""uvicorn replaces a connection's peer with an entry of X-Forwarded-For, unless it is told not to."""

import asyncio
import json

import pytest
from django.core.handlers.asgi import ASGIRequest
from uvicorn.middleware.proxy_headers import ProxyHeadersMiddleware

from ratelimit_app import errors
from ratelimit_app.engine import runtime
from ratelimit_app.gateway.views import check
from tests.gateway import proxies
from tests.gateway.proxies import send
from tests.servers import Site

POLICIES = """
version: 1
regions: [{name: eu, countries: [DE]}]
policies:
  - {name: all, paths: [/plain/, /search/*], key: [ip], limits: [{rate: 2/hour}, {rate: 7/hour, region: eu}]}
"""
VISITOR = "9.9.9.9"
DESCRIBED = {"X-Forwarded-Method": "GET", "X-Forwarded-Uri": "/x", "CF-IPCountry": "DE"}


def test_the_gateway_and_regions_work_under_its_defaults():
    conf = {"TRUSTED_PROXIES": ["127.0.0.1"], "REGION_HEADER": "CF-IPCountry"}
    with Site(ROOT_URLCONF="tests.gateway.urls", RATELIMIT_APP=conf) as site:
        site.import_policies(POLICIES)
        with site.uvicorn() as web, proxies.echo_service() as service:
            german = send(web, "/plain/", headers={"X-Forwarded-For": "8.8.8.8", "CF-IPCountry": "DE"})
            assert german.headers["X-RateLimit-Limit"] == "7"
            with proxies.nginx(web.port, service.server_port) as nginx:
                answers = [send(nginx, "/search/", headers={"X-Forwarded-For": VISITOR}) for _ in range(3)]
            assert [answer.status for answer in answers] == [200, 200, 429]
            assert "TRUSTED_PROXIES" not in web.log


@pytest.fixture
def arrive(db, configure):
    """Give the client, the country and the check's answer for a request that came through uvicorn."""

    def arrive(trusted, allowed, peer, server, forwarded, **conf):
        async def django(scope, receive, send):
            return ASGIRequest(scope, None)

        configure(TRUSTED_PROXIES=trusted, REGION_HEADER="CF-IPCountry", **conf)
        headers = {**DESCRIBED, "X-Forwarded-For": forwarded, "X-Real-IP": "7.7.7.7"}
        scope = {
            "type": "http",
            "method": "GET",
            "path": "/check/",
            "client": peer and (peer, 50000),
            "server": (server, peer and 8000),
            "headers": [(name.lower().encode(), value.encode()) for name, value in headers.items()],
        }
        request = asyncio.run(ProxyHeadersMiddleware(django, allowed)(scope, None, None))
        identity = runtime.engine().identity
        address = identity.addresses.client(request.META)
        return str(address.ip), identity.countries.country(request.META, address), check(request)

    return arrive


@pytest.mark.parametrize("forwarded", [VISITOR, f"{VISITOR}:4000", f"8.8.8.8:1, {VISITOR}"])
@pytest.mark.parametrize(
    ("trusted", "allowed", "peer", "server"),
    [
        (["127.0.0.1"], "127.0.0.1", "127.0.0.1", "127.0.0.1"),
        (["::1"], "::1", "::1", "::1"),
        (["127.0.0.1"], "*", "127.0.0.1", "127.0.0.1"),
        (1, "127.0.0.1", "127.0.0.1", "127.0.0.1"),
        (1, "*", None, "/run/app.sock"),
        (["10.0.0.0/8"], "127.0.0.1", "10.0.0.1", "10.0.0.2"),
    ],
)
def test_a_trusted_proxy_is_recognised(arrive, trusted, allowed, peer, server, forwarded):
    client, country, answer = arrive(trusted, allowed, peer, server, forwarded)
    assert (client, country, answer.status_code) == (VISITOR, "DE", 204)
    assert not errors.recent_errors


def test_another_header_is_read_from_a_local_proxy(arrive):
    local = ["127.0.0.1"] * 3
    assert arrive(["127.0.0.1"], *local, VISITOR, CLIENT_IP_HEADER="X-Real-IP")[0] == "7.7.7.7"


@pytest.mark.parametrize("trusted", [[], ["10.0.0.0/8"]])
def test_a_local_proxy_that_only_uvicorn_trusts_gives_the_address_and_no_more(arrive, trusted):
    client, country, answer = arrive(trusted, *["127.0.0.1"] * 3, f"8.8.8.8, {VISITOR}")
    assert (client, country, answer.status_code) == (VISITOR, "", 403)


@pytest.mark.parametrize("forwarded", ["127.0.0.1", f"{VISITOR}:50000, 8.8.8.8", f"{VISITOR}:0, 127.0.0.1"])
def test_a_direct_client_cannot_pass_for_a_replaced_peer(arrive, forwarded):
    client, country, answer = arrive(["127.0.0.1"], "127.0.0.1", VISITOR, "10.0.0.2", forwarded)
    assert (client, country, answer.status_code) == (VISITOR, "", 403)
    assert not errors.recent_errors


@pytest.mark.parametrize("forwarded", [VISITOR, f"8.8.8.8, {VISITOR}", f"10.0.0.9, {VISITOR}"])
@pytest.mark.parametrize("allowed", ["*", "10.0.0.0/8"])
def test_where_the_peer_is_lost_the_flag_is_named(arrive, allowed, forwarded, caplog):
    client, country, answer = arrive(["10.0.0.0/8"], allowed, "10.0.0.1", "10.0.0.2", forwarded)
    assert (client, country, answer.status_code) == (VISITOR, "", 403)
    assert "--no-proxy-headers" in json.loads(answer.content)["detail"]
    assert caplog.text.count("--no-proxy-headers") == 1
