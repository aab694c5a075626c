import pytest
from django.http import HttpResponse

from ratelimit_app import clients, errors
from ratelimit_app.gateway.path_variants import readings
from tests import internals

pytestmark = pytest.mark.urls("tests.gateway.urls")

ALONE, DJANGO = "/check/", "/check/django/"
VISITOR = "203.0.113.7"
RECEIPT = "X-RateLimit-Receipt"


@pytest.fixture(autouse=True)
def behind_a_proxy(configure):
    configure(TRUSTED_PROXIES=["127.0.0.1"])


@pytest.fixture
def ask(client):
    def ask(uri, at=ALONE, method="GET", address=VISITOR, peer="127.0.0.1", **headers):
        described = {"X-Forwarded-Uri": uri, "X-Forwarded-Method": method, "X-Forwarded-For": address}
        return client.get(at, headers=described | headers, REMOTE_ADDR=peer)

    return ask


@pytest.fixture
def forward(client):
    def forward(path, receipt, method="GET", address=VISITOR):
        return client.generic(method, path, headers={RECEIPT: receipt, "X-Forwarded-For": address})

    return forward


def remaining(response):
    return int(response["X-RateLimit-Remaining"])


@pytest.mark.parametrize(
    ("proxies", "peer", "status"),
    [
        ([], "127.0.0.1", 403),
        (["10.0.0.0/8"], "192.168.0.1", 403),
        (["10.0.0.0/8"], "10.0.0.1", 204),
        (["8.8.8.0/24"], "8.8.8.8", 204),
        (1, "8.8.8.8", 403),
        (1, "10.0.0.1", 204),
        (1, "", 204),
    ],
)
def test_only_trusted_proxies_are_answered(ask, configure, proxies, peer, status):
    configure(TRUSTED_PROXIES=proxies)
    assert ask("/x", peer=peer).status_code == status


@pytest.mark.parametrize(("uri", "method"), [("", "GET"), ("x", "GET"), ("/x", "")])
def test_an_undescribed_request_is_an_error_that_names_the_headers(ask, uri, method):
    response = ask(uri, method=method)
    assert response.status_code == 400
    assert "X-Forwarded-Uri" in response.json()["detail"]


def test_everything_passes_with_the_kill_switch_off(ask, configure):
    configure(ENABLED=False)
    assert ask("/x").status_code == 204


def test_each_client_is_counted_once_and_the_check_itself_never(ask, scene, store):
    scene.policy("paths: [/*], limits: [{rate: 2/min}]", "paths: [/check/*], limits: [{rate: 0/s}]")
    assert [ask("/x").status_code for _ in range(3)] == [204, 204, 429]
    assert ask("/x")["Retry-After"] == "60"
    assert remaining(ask("/x", address="203.0.113.8")) == 1


def test_the_query_is_the_original_request_s(ask, scene):
    scene.policy("paths: [/x], key: ['query:to'], limits: [{rate: 5/min}]")
    assert [remaining(ask(f"/x?to={name}", f"{ALONE}?to=c")) for name in ("a", "%61", "b")] == [4, 3, 4]


@pytest.mark.parametrize(
    "uri",
    [
        "//api//x",
        "/%61pi/x",
        "/api%2Fx",
        "/./api/x",
        "/../../api/x",
        "/other/../api/x",
        "/other/%2e%2E/api/x",
        "/other%2f..%2fapi/x",
        "/other/..;/api/x",
        "/other\\..\\api/x",
        "/api/free/..",
        "/api/free/../x",
        "/api/free//../x",
        "/api/free/.%2e/x",
        "/api/free/a%2fb/../../x",
        "/api/free%2fx",
        "/api/x/../free/y",
        "/api/x%2f..%2ffree/y",
        "/api/../other",
        "/api/x?/../free/",
        "/exact#y",
        "/caf%C3%A9",
        "/caf\xc3\xa9",
        "/api/%ff%00%",
    ],
)
def test_a_policy_applies_if_any_server_could_read_the_path_as_its_own(ask, scene, uri):
    scene.policy("paths: [/api/*, /exact, /café], exclude_paths: [/api/free/*], limits: [{rate: 0/s}]")
    assert ask(uri).status_code == 429


@pytest.mark.parametrize("uri", ["/api/free/a%20b.json?next=/../x", "/api/free/a%2Fb", "/apix", "/x/api/"])
def test_a_path_that_no_server_reads_as_limited_is_free(ask, scene, uri):
    scene.policy("paths: [/api/*], exclude_paths: [/api/free/*], limits: [{rate: 0/s}]")
    assert ask(uri).status_code == 204


def test_a_path_of_many_readings_is_charged_once_and_one_of_too_many_is_refused(ask, scene):
    scene.policy("paths: [/*], limits: [{rate: 5/min}]")
    assert len(readings("/a/../%62")) == 4
    assert remaining(ask("/a/../%62")) == 4
    assert ask("/a;p/b\\c/../%64//e%2ff/%2e%2e/g#h").status_code == 400


@pytest.mark.django_db
def test_another_service_s_clients_are_known_by_api_key_without_sql(ask, scene, no_sql):
    scene.policy("paths: [/*], limits: [{rate: 1/min, tier: anonymous}, {rate: 9/min}]")
    key = {"X-API-Key": clients.create_api_key("Ann's")[1]}
    assert [remaining(ask("/x", **key)), remaining(ask("/x"))] == [8, 0]
    with no_sql():
        assert remaining(ask("/x", address="203.0.113.8", **key)) == 7


NEEDS_THE_SERVICE = [
    "key: ['body:name'], limits: [{rate: 1/min}]",
    "key: [ip, endpoint], limits: [{rate: 1/min}]",
    "key: ['url:pk'], limits: [{rate: 1/min}]",
    "key: [ip], free_statuses: [302], limits: [{rate: 1/min}]",
    "key: [ip], count_statuses: [200], limits: [{rate: 1/min}]",
    "key: [ip], limits: [{rate: 1/min}, {concurrent: 1}]",
    "key: [ip], breaker: {}, limits: [{rate: 1/min}]",
]


@pytest.mark.parametrize(
    "fields",
    [
        *NEEDS_THE_SERVICE,
        "key: [client], limits: [{rate: 1/min}]",
        "key: [ip], limits: [{rate: 1/min, tier: anonymous}]",
        "key: [ip], limits: [{rate: 1/min, max_wait: 1s}]",
    ],
)
def test_what_the_gateway_cannot_judge_is_left_to_the_middleware(ask, forward, scene, fields):
    scene.policy(f"paths: [/items/*], {fields}")
    checked = ask("/items/1/", DJANGO)
    assert (checked.status_code, checked.get(RECEIPT)) == (204, None)
    assert [forward("/items/1/", "").status_code for _ in range(2)] == [200, 429]


@pytest.mark.parametrize("fields", NEEDS_THE_SERVICE)
def test_a_policy_that_nothing_will_enforce_is_reported(ask, scene, fields):
    scene.policy(f"paths: [/x], {fields}")
    assert [ask("/x").status_code for _ in range(2)] == [204, 204]
    assert "gateway:p" in errors.recent_errors


def test_the_gateway_refuses_rather_than_holds(ask, scene):
    scene.policy("paths: [/x], limits: [{rate: 1/s, algorithm: leaky_bucket, burst: 5}]")
    assert [ask("/x").status_code for _ in range(2)] == [204, 429]


def test_exempt_views_our_admin_and_preflights_are_left_to_the_middleware(ask, scene):
    scene.policy("paths: [/*], key: [ip], limits: [{rate: 0/s}]")
    assert ask("/exempt/", DJANGO).status_code == ask("/admin/ratelimit_app/", DJANGO).status_code == 204
    assert ask("/plain/", DJANGO, "OPTIONS", **{"Access-Control-Request-Method": "PUT"}).status_code == 204
    assert ask("/admin/login/", DJANGO).status_code == ask("/exempt/").status_code == 429


@pytest.mark.django_db
def test_rules_apply_to_the_original_request(ask, scene):
    scene.policy("paths: [/*], limits: [{rate: 0/s}]")
    clients.block(network=VISITOR)
    clients.allow(network="203.0.113.8")
    assert ask("/x", **{"X-RateLimit-Gateway": "nginx"})["X-RateLimit-Status"] == "403"
    assert ask("/x", address="203.0.113.8").status_code == 204
    assert ask("/admin/ratelimit_app/", DJANGO).status_code == 204


def test_a_denied_view_that_answers_200_still_refuses(ask, scene, configure):
    configure(DENIED_VIEW=lambda request, decision: HttpResponse("Later."))
    scene.policy("paths: [/x], limits: [{rate: 0/s}]")
    response = ask("/x")
    assert (response.status_code, response.content) == (429, b"Later.")


@pytest.mark.parametrize("path", ["/plain/", "/api/open/", "/missing/"])
def test_a_request_is_charged_and_recorded_once(ask, forward, scene, store, monkeypatch, path):
    scene.policy("paths: [/*], key: [ip], limits: [{rate: 5/min}]")
    events = internals.recorded_events()
    assert [remaining(forward(path, ask(path, DJANGO)[RECEIPT])) for _ in range(2)] == [4, 3]
    assert [list(event.checks) for event in events] == [["p"], ["p"]]


@pytest.mark.parametrize("row", ["rate: 5/min", "rate: 5/min, burst: 5, lease: true", "rate: 5/month"])
def test_the_middleware_s_refusal_gives_back_what_the_gateway_took(ask, forward, scene, store, row):
    scene.policy(
        f"paths: [/*], key: [global], limits: [{{{row}}}]", "paths: [/api/*], limits: [{rate: 1/min}]"
    )
    answers = [forward("/api/open/", ask("/api/open/", DJANGO)[RECEIPT]) for _ in range(8)]
    assert [answer.status_code for answer in answers] == [200] + [429] * 7
    assert remaining(ask("/plain/", DJANGO)) == 3


def test_a_receipt_is_good_only_once_for_its_own_request(ask, forward, scene):
    scene.policy("paths: [/*], key: [global], limits: [{rate: 100/hour}]")

    def charged_again(path="/plain/", change=str, after=0, **request):
        checked = ask("/plain/", DJANGO)
        scene.advance(after)
        return remaining(checked) - remaining(forward(path, change(checked[RECEIPT]), **request))

    def spend(receipt):
        forward("/plain/", receipt)
        return receipt

    assert charged_again(after=59) == 0
    assert charged_again(after=61) == 1
    assert charged_again(path="/items/1/") == 1
    assert charged_again(method="POST") == 1
    assert charged_again(address="203.0.113.8") == 1
    assert charged_again(change=lambda receipt: f"x{receipt}") == 1
    assert charged_again(change=lambda receipt: "é:\x00") == 1
    assert charged_again(change=spend) == 1


def test_a_receipt_pays_for_no_other_counter(ask, forward, scene):
    scene.policy("paths: [/*], key: ['query:to'], limits: [{rate: 1/min}]")
    forward("/plain/?to=ann", "")
    assert forward("/plain/?to=ann", ask("/plain/?to=bob", DJANGO)[RECEIPT]).status_code == 429
