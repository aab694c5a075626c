import http_sf
import pytest

from ratelimit_app.core.policy import Algorithm


@pytest.fixture(autouse=True)
def ietf(configure):
    configure(HEADERS=["ietf"])


def field(response, name):
    """Parse a list whose items are strings, each there once."""
    items = http_sf.parse(response[name].encode("ascii"), tltype="list")
    assert all(type(item) is str for item, _ in items)
    assert len(dict(items)) == len(items)
    return dict(items)


def state(left, seconds):
    return {"a": left, "w": seconds, "r": left, "t": seconds}


def test_every_limit_is_an_item_of_its_own(client, scene, installed):
    scene.policy(
        "paths: [/api/*], limits: [{rate: 100/min}, {rate: 1000000000000/month}, {concurrent: 3}]",
        "paths: [/api/*], limits: [{rate: 5/min}, {rate: 9/min, algorithm: fixed_window}]",
    )
    response = client.get("/api/open/")
    assert field(response, "RateLimit-Policy") == {
        "p-1m": {"q": 100, "w": 60},
        "p-1mo": {"q": 10**12},
        "p-concurrent": {"q": 3, "qu": "concurrent-requests"},
        "q-1m-rolling_window": {"q": 5, "w": 60},
        "q-1m-fixed_window": {"q": 9, "w": 60},
    }
    assert field(response, "RateLimit") == {
        "p-1m": state(99, 60),
        "p-1mo": state(10**12 - 1, (16 * 24 + 16) * 3600),
        "p-concurrent": {"a": 2, "r": 2},
        "q-1m-rolling_window": state(4, 60),
        "q-1m-fixed_window": state(8, 60),
    }
    assert "X-RateLimit-Limit" not in response


@pytest.mark.parametrize("algorithm", Algorithm)
def test_on_a_refusal_the_window_is_the_retry_delay(client, scene, configure, algorithm):
    configure(MAX_WAIT=0)
    burst = ", burst: 1" if algorithm is Algorithm.LEAKY_BUCKET else ""
    scene.policy(f"paths: [/plain/], limits: [{{rate: 2/min, algorithm: {algorithm}{burst}}}]")
    client.get("/plain/")
    scene.advance(0.5)
    client.get("/plain/")
    scene.advance(10)
    refused = client.get("/plain/")
    assert refused.status_code == 429
    assert field(refused, "RateLimit") == {"p-1m": state(0, int(refused["Retry-After"]))}


def test_a_ban_leaves_nothing_until_it_ends(client, scene):
    scene.policy("paths: [/plain/], ban: {after: 1, within: 1m, duration: 1h}, limits: [{rate: 1/min}]")
    for _ in range(2):
        client.get("/plain/")
    scene.advance(600)
    assert field(client.get("/plain/"), "RateLimit") == {"p-1m": state(0, 3000)}


def test_a_request_that_can_never_fit_is_promised_no_time(client, scene):
    scene.policy("paths: [/plain/], limits: [{rate: 0/s}]")
    assert field(client.get("/plain/"), "RateLimit") == {"p-1s": {"a": 0, "r": 0}}


def test_hidden_and_shadow_policies_are_left_out(client, scene):
    scene.policy(
        "paths: [/plain/], limits: [{rate: 5/min}]",
        "paths: [/*], hide_headers: true, limits: [{rate: 5/min}]",
        "paths: [/*], mode: shadow, limits: [{rate: 5/min}]",
    )
    response = client.get("/plain/")
    assert list(field(response, "RateLimit")) == list(field(response, "RateLimit-Policy")) == ["p-1m"]
    assert "RateLimit" not in client.get("/items/1/")
