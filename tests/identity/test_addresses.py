import ipaddress

import pytest
import requests
from hypothesis import given
from hypothesis import strategies as st

from ratelimit_app import errors
from ratelimit_app.conf import Conf
from ratelimit_app.identity.address import AddressReader
from tests.identity.conftest import used
from tests.servers import Nginx

PRIVATE = (ipaddress.ip_network("10.0.0.0/8"),)
PUBLIC = st.ip_addresses(v=4).filter(lambda ip: ip not in PRIVATE[0]).map(str)
PROXIES = st.lists(st.ip_addresses(network="10.0.0.0/8").map(str), min_size=1, max_size=4)
JUNK = (
    st.text() | st.text(alphabet='for=";,\\ 9.[]:') | st.just('for=9.9.9.9;x="') | st.just("10.0.0.9," * 50)
)


def client_of(peer, forwarded=None, header="X-Forwarded-For", **conf):
    meta = {"REMOTE_ADDR": peer, "HTTP_" + header.upper().replace("-", "_"): forwarded}
    return AddressReader(Conf(client_ip_header=header, **conf)).client(meta).subject.removeprefix("ip:")


@pytest.mark.parametrize(
    ("proxies", "peer", "forwarded", "expected"),
    [
        ((), "203.0.113.7", "9.9.9.9", "203.0.113.7"),
        (PRIVATE, "203.0.113.7", "9.9.9.9", "203.0.113.7"),
        (PRIVATE, "10.0.0.1", "9.9.9.9, 203.0.113.7, 10.0.0.2", "203.0.113.7"),
        (PRIVATE, "::ffff:10.0.0.1", "203.0.113.7", "203.0.113.7"),
        (PRIVATE, "10.0.0.1", "10.0.0.3,10.0.0.2", "10.0.0.3"),
        (PRIVATE, "10.0.0.1", None, "10.0.0.1"),
        (PRIVATE, "10.0.0.1", "9.9.9.9, unknown", "10.0.0.1"),
        (PRIVATE, "10.0.0.1", "42", "10.0.0.1"),
        (PRIVATE, "", "9.9.9.9", "unknown"),
        (1, "", "9.9.9.9, 203.0.113.7", "203.0.113.7"),
        (1, "", "unknown", "unknown"),
        (2, "10.0.0.1", "9.9.9.9, 203.0.113.7, 198.51.100.1", "203.0.113.7"),
        (2, "10.0.0.1", "203.0.113.7", "203.0.113.7"),
    ],
)
def test_only_what_trusted_proxies_wrote_is_believed(proxies, peer, forwarded, expected):
    assert client_of(peer, forwarded, trusted_proxies=proxies) == expected


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("203.0.113.7:51234", "203.0.113.7"),
        ("::ffff:203.0.113.7", "203.0.113.7"),
        ("64:ff9b::203.0.113.7", "203.0.113.7"),
        ("[2001:db8::1]:443", "2001:db8::/64"),
        ("2001:DB8:0:0:ffff::2", "2001:db8::/64"),
        ("2001:db8:0:1::1", "2001:db8:0:1::/64"),
        ("fe80::1%eth0", "fe80::/64"),
    ],
)
def test_every_spelling_of_an_address_is_one_client(written, expected):
    assert client_of(written) == client_of("", written, trusted_proxies=1) == expected


def test_the_ipv6_prefix_can_be_set():
    assert client_of("2001:db8:0:1::1", ipv6_prefix=48) == "2001:db8::/48"


@pytest.mark.parametrize(
    ("forwarded", "expected"),
    [
        ("for=9.9.9.9, For=203.0.113.7;proto=https, for=10.0.0.2", "203.0.113.7"),
        ('by=10.0.0.1; for="[2001:db8::1]:443"', "2001:db8::/64"),
        ('for="203.0.113.7:_port"', "203.0.113.7"),
        ("for=9.9.9.9, for=_hidden", "10.0.0.1"),
        ("for=9.9.9.9, proto=https", "10.0.0.1"),
        ('for=203.0.113.7;host="x,for=9.9.9.9"', "203.0.113.7"),
        ('host="x\\";for=9.9.9.9;y=\\"";for=203.0.113.7', "203.0.113.7"),
    ],
)
def test_the_forwarded_header_is_read(forwarded, expected):
    assert client_of("10.0.0.1", forwarded, "Forwarded", trusted_proxies=PRIVATE) == expected


def test_a_one_address_header_counts_only_from_a_proxy():
    assert client_of("10.0.0.1", "9.9.9.9", "CF-Connecting-IP", trusted_proxies=PRIVATE) == "9.9.9.9"
    assert client_of("8.8.8.8", "9.9.9.9", "CF-Connecting-IP", trusted_proxies=PRIVATE) == "8.8.8.8"


@given(JUNK, PUBLIC, PROXIES, st.booleans(), st.booleans())
def test_nothing_a_client_sends_changes_its_address(junk, client, proxies, by_count, standard):
    *earlier, peer = proxies
    written = [f'for="{hop}";proto=https' if standard else hop for hop in (client, *earlier)]
    header = "Forwarded" if standard else "X-Forwarded-For"
    trusted = len(proxies) if by_count else PRIVATE
    assert client_of(peer, ", ".join([junk, *written]), header, trusted_proxies=trusted) == client


@given(JUNK, JUNK, st.sampled_from(["Forwarded", "X-Forwarded-For"]))
def test_any_text_gives_an_address_or_unknown(peer, forwarded, header):
    name = client_of(peer, forwarded, header, trusted_proxies=2)
    assert name == "unknown" or ipaddress.ip_network(name)


def test_an_untrusted_private_proxy_is_reported_once(enforce, client, caplog):
    enforce("ip")
    counts = [used(client.get("/plain/", HTTP_X_FORWARDED_FOR=f"9.9.9.{n}")) for n in range(3)]
    assert counts == [1, 2, 3]
    assert caplog.text.count("TRUSTED_PROXIES") == 1


def test_a_public_peer_with_the_header_is_not_reported(enforce, client):
    enforce("ip")
    client.get("/plain/", REMOTE_ADDR="8.8.8.8", HTTP_X_FORWARDED_FOR="9.9.9.9")
    assert "proxy" not in errors.recent_errors


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("203.0.113.7:51396", "203.0.113.7"),
        ("203.0.113.7", "203.0.113.7"),
        ("2001:db8::7:51396", "2001:db8::7/128"),
        ("2001:db8::7:443", "2001:db8::7/128"),
        ("2001:db8:::443", "2001:db8::/128"),
        ("2001:db8:1:2:3:4:5:6:443", "2001:db8:1:2:3:4:5:6/128"),
        ("[2001:db8::7]:443", "2001:db8::7/128"),
    ],
)
def test_cloudfronts_port_is_no_part_of_the_address(written, expected):
    conf = {"trusted_proxies": PRIVATE, "ipv6_prefix": 128}
    assert client_of("10.0.0.1", written, "CloudFront-Viewer-Address", **conf) == expected


def test_a_port_without_brackets_is_dropped_from_any_header_where_it_cannot_be_an_address():
    assert client_of("10.0.0.1", "2001:db8::7:51396", "X-Real-IP", trusted_proxies=1) == "2001:db8::/64"


def is_reported(requests, **conf):
    reader = AddressReader(Conf(**conf))
    for peer, forwarded in requests:
        reader.client({"REMOTE_ADDR": peer, "HTTP_X_FORWARDED_FOR": forwarded})
    return any(name.startswith("proxy") for name in errors.recent_errors)


VISITORS = [f"{number}.9.9.9" for number in range(20, 30)]
GOOGLE = (ipaddress.ip_network("35.191.0.0/16"),)


@pytest.mark.parametrize(
    ("peer", "appended", "conf"),
    [
        ("35.191.0.{}", ",34.117.0.1", {}),
        ("35.191.0.{}", ",34.117.0.1", {"trusted_proxies": GOOGLE}),
        ("35.191.0.{}", ",34.117.0.1", {"trusted_proxies": 1}),
        ("10.0.0.1", ", 66.241.124.1", {"trusted_proxies": PRIVATE}),
        ("10.0.0.1", ", 192.168.0.1", {"trusted_proxies": 1}),
        ("104.{}.0.1", "", {}),
        ("10.0.0.1", ", unknown", {"trusted_proxies": 1}),
        ("10.0.0.1", "", {"trusted_proxies": 1, "client_ip_header": "X-Real-IP"}),
    ],
)
def test_a_proxy_that_is_counted_as_the_client_is_reported(peer, appended, conf):
    health_checks = [(f"{block}.0.{number}", None) for block in ("35.191", "130.211") for number in range(9)]
    visits = [(peer.format(number), visitor + appended) for number, visitor in enumerate(VISITORS)]
    assert is_reported(health_checks + visits, **conf)


def test_forgeries_among_ordinary_visitors_are_not_reported():
    direct = [(visitor, None) for visitor in VISITORS]
    assert not is_reported(direct + [("8.8.8.8", forged) for forged in VISITORS])
    proxied = [("10.0.0.1", visitor) for visitor in VISITORS]
    forgeries = [("10.0.0.1", f"{forged}, 8.8.8.8") for forged in VISITORS]
    assert not is_reported(proxied + forgeries, trusted_proxies=1)


def test_nothing_is_reported_with_zero_hops_or_where_the_server_found_the_client():
    assert not is_reported([("10.0.0.1", visitor) for visitor in VISITORS], trusted_proxies=0)
    assert not is_reported([(f"10.0.0.{number}",) * 2 for number in range(9)])


def test_a_forwarded_number_does_not_drain_the_user_with_that_key(configure, enforce, client, ann, signed_in):
    configure(TRUSTED_PROXIES=1)
    enforce()
    for forged in ann.pk, f"user:{ann.pk}":
        assert client.get("/plain/", REMOTE_ADDR="", HTTP_X_FORWARDED_FOR=str(forged)).status_code == 200
    assert used(signed_in(ann)) == 1


class From(requests.adapters.HTTPAdapter):
    def __init__(self, address):
        self.address = address
        super().__init__()

    def init_poolmanager(self, *args, **kwargs):
        super().init_poolmanager(*args, source_address=(self.address, 0), **kwargs)


@pytest.mark.parametrize("proxies", [["127.0.0.1"], 1])
def test_behind_nginx_clients_are_apart_and_cannot_forge(live_server, configure, enforce, proxies):
    configure(TRUSTED_PROXIES=proxies)
    enforce("ip")
    config = f"""server {{ listen LISTEN; location / {{
        proxy_pass http://127.0.0.1:{live_server.thread.port};
        proxy_set_header X-Forwarded-For $proxy_add_x_forwarded_for;
    }} }}"""

    def send(source, forged):
        with requests.Session() as session:
            session.mount("http://", From(source))
            return used(session.get(f"{nginx.url}/plain/", headers={"X-Forwarded-For": forged}))

    with Nginx(config) as nginx:
        assert [send("127.0.0.2", forged) for forged in ("9.9.9.9", "127.0.0.3", "127.0.0.1")] == [1, 2, 3]
        assert send("127.0.0.3", "127.0.0.2") == 1
