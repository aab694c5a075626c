"""The ways to name a Redis, and to reach it."""

import subprocess

import pytest
from django.core.exceptions import ImproperlyConfigured

from ratelimit_app.conf import Conf
from ratelimit_app.store.factory import check_store, open_store
from tests.faults.calls import answered, cache, call_for, daily, opened, used
from tests.servers import Redis, free_port, program

LOCAL_MEMORY = {"BACKEND": "django.core.cache.backends.locmem.LocMemCache"}


def counts(caller, where):
    with opened(where) as store:
        calls = caller.ask_together([call_for(store) for _ in range(200)])
        assert store.execute("EXISTS", daily().key)
    return sorted(map(used, calls)) == list(range(1, 201))


@pytest.mark.parametrize("caches", [{}, {"ratelimit": LOCAL_MEMORY}])
def test_an_alias_that_is_missing_or_not_redis_shows_both_ways_out(settings, caches):
    settings.CACHES = {"default": LOCAL_MEMORY, **caches}
    with pytest.raises(ImproperlyConfigured, match=r"django_redis\.cache\.RedisCache.*'memory'"):
        check_store(Conf())


@pytest.mark.parametrize(
    "url",
    [
        "redis://:hunter2@127.0.0.1:1",
        "redis+cluster://:hunter2@",
        "redis+cluster://:hunter2@127.0.0.1:port",
        "redis+cluster://:hunter2@127.0.0.1:1/3",
        "redis+cluster://:hunter2/@127.0.0.1:1",
        "redis+cluster://:hunter2@127.0.0.1:1?colour=red",
    ],
)
def test_a_bad_url_is_refused_without_its_password(url):
    with pytest.raises(ImproperlyConfigured, match="host:port,host:port") as refusal:
        check_store(Conf(store=url))
    assert "hunter2" not in str(refusal.value)


def test_a_cluster_url_takes_credentials_ipv6_and_options():
    check_store(Conf(store="rediss+cluster://user:p%40ss@[::1]:7000,localhost?ssl_cert_reqs=none"))


@pytest.mark.parametrize(("theirs", "prefix"), [("", "rl:"), ("shop", "shop:rl:"), ("{a}:", "(a):rl:")])
def test_the_prefix_joins_the_caches_and_is_never_a_hash_tag(settings, theirs, prefix):
    settings.CACHES = {"default": {**cache(f"redis://127.0.0.1:{free_port()}"), "KEY_PREFIX": theirs}}
    assert open_store(Conf(store="default")).prefix == prefix


def test_clear_forgets_only_keys_under_the_prefix(redis):
    redis.client.mset({"a*:rl:ours": 1, "ab:rl:theirs": 1, "session": 1})
    with opened({**cache(redis.url), "KEY_PREFIX": "a*"}) as store:
        store.clear()
    assert sorted(redis.client.keys()) == [b"ab:rl:theirs", b"session"]


def test_djangos_own_redis_cache(redis, caller):
    assert counts(caller, cache(redis.url, "django.core.cache.backends.redis.RedisCache"))


def test_a_caches_own_retries_decoding_and_protocol_are_not_inherited(redis, caller):
    options = {"retry_on_timeout": True, "decode_responses": True, "protocol": 3, "max_connections": 1}
    assert counts(caller, cache(redis.url, CONNECTION_POOL_KWARGS=options))


def test_valkey(caller):
    with Redis(binary="valkey-server") as valkey:
        assert counts(caller, valkey.url)


def test_a_unix_socket(caller):
    with Redis(config="unixsocket redis.sock") as redis:
        assert counts(caller, f"unix://{redis.folder}/redis.sock?db=3")


def test_tls_with_a_client_certificate_and_no_trust_in_strangers(caller, tmp_path):
    key, certificate, port = tmp_path / "key.pem", tmp_path / "certificate.pem", free_port()
    request = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:prime256v1 -nodes -subj /CN=redis -addext"
    files = ["subjectAltName=IP:127.0.0.1", "-keyout", key, "-out", certificate]
    subprocess.run([program("openssl"), *request.split(), *files], check=True, capture_output=True)
    config = (
        f"tls-port {port}\ntls-key-file {key}\ntls-cert-file {certificate}\ntls-ca-cert-file {certificate}"
    )
    url = f"rediss://127.0.0.1:{port}?ssl_certfile={certificate}&ssl_keyfile={key}"
    with Redis(config=config):
        assert counts(caller, f"{url}&ssl_ca_certs={certificate}")
        with opened(f"{url}&ssl_ca_certs={certificate}") as store:
            assert answered(caller.ask(call_for(store, daily("x" * 5_000_000))))
        with opened(url) as store:
            assert not answered(caller.ask(call_for(store)))
