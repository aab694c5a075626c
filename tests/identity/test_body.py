import json
from urllib.parse import urlencode

import pytest
from asgiref.sync import async_to_sync
from django.core.files.uploadedfile import SimpleUploadedFile
from django.test import Client
from django.test.client import BOUNDARY, MULTIPART_CONTENT, encode_multipart

from ratelimit_app import limiter
from tests.identity.conftest import used

FLAT = [{"rate": "50/min"}]
FORM, JSON = "application/x-www-form-urlencoded", "application/json"
ENCODERS = {
    FORM: lambda data: urlencode(data, doseq=True).encode(),
    JSON: lambda data: json.dumps(data).encode(),
    MULTIPART_CONTENT: lambda data: encode_multipart(BOUNDARY, data),
}
READERS = [("/form/", FORM), ("/form/", MULTIPART_CONTENT), ("/json/", JSON)]
READERS += [("/api/login/", content_type) for content_type in ENCODERS]
ADDRESSES = iter(f"8.8.{n // 250}.{n % 250}" for n in range(10_000))


def post(path, content_type, body):
    """Each from a new address, so that only the body can make two requests share a counter."""
    body = body if isinstance(body, bytes) else ENCODERS[content_type](body)
    client = Client(raise_request_exception=False)
    return client.generic("POST", path, body, content_type, REMOTE_ADDR=next(ADDRESSES))


@pytest.fixture
def by_account(enforce):
    enforce("body:username", limits=FLAT)


@pytest.mark.parametrize(("path", "content_type"), READERS)
def test_spellings_of_a_name_are_one_and_the_view_still_reads_it(by_account, path, content_type):
    names = "ann", "Ann ", "ａnn", "\u3000ANN", " " * 5000 + "ａnn", "bob"
    responses = [post(path, content_type, {"username": name}) for name in names]
    assert [used(response) for response in responses] == [1, 2, 3, 4, 5, 1]
    assert tuple(response.json()["username"] for response in responses) == names
    assert limiter.reset("api", key="Ann").allowed
    assert used(post(path, content_type, {"username": "ann"})) == 1


@pytest.mark.parametrize(("path", "content_type"), READERS)
def test_the_last_of_a_repeated_field_counts(by_account, path, content_type):
    for n in 1, 2:
        repeated = f'{{"username": "{n}", "username": "ann"}}'.encode()
        response = post(path, content_type, repeated if content_type == JSON else {"username": [n, "ann"]})
        assert (response.json()["username"], used(response)) == ("ann", n)


@pytest.mark.parametrize("path", ["/json/", "/api/login/"])
def test_a_charset_is_no_way_round(by_account, path):
    for n, charset in enumerate(["utf-8", "utf-16", "utf-32"], 1):
        response = post(path, f"{JSON}; charset={charset}", '{"username": "ann"}'.encode(charset))
        assert (response.json()["username"], used(response)) == ("ann", n)


@pytest.mark.parametrize("path", ["/json/", "/api/login/"])
def test_a_number_is_no_way_round(by_account, path):
    numbers = '"120"', "120", "120.0", "1.2e2"
    assert [used(post(path, JSON, f'{{"username": {n}}}'.encode())) for n in numbers] == [1, 2, 3, 4]


def test_a_content_type_is_no_way_round_a_view_that_ignores_it(by_account):
    types = JSON, "text/plain", FORM, "", "multipart/form-data"
    assert [used(post("/json/", each, b'{"username": "ann"}')) for each in types] == [1, 2, 3, 4, 5]


@pytest.mark.parametrize("path", ["/json/", "/form/"])
def test_a_body_that_is_both_a_form_and_json_gets_no_fresh_counter(by_account, path):
    bodies = [f'{{"username": "a{n}", "x": "&username=b{n}&"}}'.encode() for n in range(3)]
    assert [used(post(path, FORM, body)) for body in bodies] == [1, 2, 3]


@pytest.mark.parametrize("path", ["/form/", "/api/login/"])
def test_a_large_upload_is_no_way_round(by_account, path):
    for n in 1, 2:
        padding = SimpleUploadedFile("padding", b"x" * 3_000_000)
        response = post(path, MULTIPART_CONTENT, {"padding": padding, "username": "ann"})
        assert (response.json()["username"], used(response)) == ("ann", n)


BAD_BODIES = {
    "broken JSON": (JSON, b'{"username": '),
    "a list": (JSON, b"[1]"),
    "deep JSON": (JSON, b'{"username":' + b"[" * 100_000),
    "a lone surrogate": (JSON, b'{"other": 1, "username": "\\ud800"}'),
    "not UTF-8": (JSON, b'{"username": "\xff"}'),
    "large JSON": (JSON, b'{"username": "ann"' + b" " * 3_000_000 + b"}"),
    "a large form": (FORM, b"username=ann&x=" + b"x" * 3_000_000),
    "many fields": (FORM, b"username=ann" + b"&x=1" * 2000),
    "a form's charset": (f"{FORM}; charset=latin-1", b"username=ann"),
    "no boundary": ("multipart/form-data", b"username=ann"),
    "a large field": (MULTIPART_CONTENT, encode_multipart(BOUNDARY, {"username": "x" * 3_000_000})),
    "a large file": (
        MULTIPART_CONTENT,
        encode_multipart(BOUNDARY, {"f": SimpleUploadedFile("f", b"x" * 3_000_000)}),
    ),
    "an unknown type": ("text/csv", b"username\nann"),
    "nothing": (JSON, b""),
    "a good form": (MULTIPART_CONTENT, encode_multipart(BOUNDARY, {"username": "ann"})),
    "good JSON": (JSON, b'{"username": "ann"}'),
}


@pytest.mark.parametrize("name", BAD_BODIES)
def test_reading_the_body_never_changes_the_answer(enforce, name):
    def answers():
        paths = "/form/", "/json/", "/plain/", "/api/login/", "/api/webhook/"
        responses = {path: post(path, *BAD_BODIES[name]) for path in paths}
        assert all("X-RateLimit-Limit" in response.headers for response in responses.values())
        return {
            path: (each.status_code, path == "/plain/" or each.content) for path, each in responses.items()
        }

    enforce("ip", limits=FLAT)
    untouched = answers()
    enforce("body:username", "body:other", limits=FLAT)
    assert answers() == untouched


def test_an_async_view_still_reads_the_body(by_account, async_client):
    for n in 1, 2:
        response = async_to_sync(async_client.post)("/async/json/", {"username": "Ann"}, content_type=JSON)
        assert (response.json(), used(response)) == ({"username": "Ann"}, n)
    assert limiter.hit("api", key="ann").remaining == 47


@pytest.mark.parametrize("path", ["/json/", "/api/login/"])
def test_a_dotted_name_reads_a_nested_field(enforce, path):
    enforce("body:user.email", limits=FLAT)
    bodies = [{"user": {"email": name}} for name in ("ann@x.org", "Ánn@x.org", "bob@x.org")]
    assert [used(post(path, JSON, body)) for body in bodies] == [1, 2, 1]
    assert used(post("/form/", FORM, {"user.email": "ann@x.org"})) == 3
    decoys = [{"user.email": f"{n}", "user": {"email": "ann@x.org"}} for n in range(2)]
    assert [used(post(path, JSON, body)) for body in decoys] == [1, 2]
    enforce("body:to.0", limits=FLAT)
    assert [used(post(path, JSON, {"to": ["cy", n]})) for n in range(2)] == [1, 2]
