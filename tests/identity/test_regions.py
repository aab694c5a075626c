import pytest
from mmdb_writer import MMDBWriter
from netaddr import IPSet

from ratelimit_app import errors, limiter
from tests.identity.conftest import limit, used

REGIONS = [{"name": "eu", "countries": ["DE", "FR"]}]
LIMITS = [{"rate": "5/min", "region": "eu"}, {"rate": "9/min"}]
RECORDS = {
    "81.0.0.0/8": {"country": {"iso_code": "DE"}},
    "82.0.0.0/8": {"country": {"iso_code": "FR"}},
    "83.0.0.0/8": {"country": {"iso_code": "US"}, "registered_country": {"iso_code": "DE"}},
    "84.0.0.0/8": {"continent": {"code": "EU"}},
    "2a01::/16": {"country": {"iso_code": "FR"}},
}


@pytest.fixture(scope="module")
def countries(tmp_path_factory):
    writer = MMDBWriter(ip_version=6, ipv4_compatible=True)
    for network, record in RECORDS.items():
        writer.insert_network(IPSet([network]), record)
    file = tmp_path_factory.mktemp("geoip") / "countries.mmdb"
    writer.to_db_file(str(file))
    return file


def limit_for(client, address, country=""):
    return limit(client.get("/plain/", REMOTE_ADDR=address, headers={"CF-IPCountry": country}))


def test_a_region_from_the_database_has_its_own_limits(configure, enforce, client, countries):
    configure(GEOIP_DATABASE=countries)
    enforce("ip", limits=LIMITS, regions=REGIONS)
    assert [limit_for(client, address) for address in ("81.1.1.1", "2a01::1", "::ffff:82.1.1.1")] == [5] * 3
    assert [limit_for(client, address) for address in ("83.1.1.1", "84.1.1.1", "8.8.8.8", "")] == [9] * 4
    assert not errors.recent_errors


def test_the_header_counts_only_from_a_trusted_proxy(configure, enforce, client, countries):
    configure(
        GEOIP_DATABASE=countries, REGION_HEADER="CF-IPCountry", TRUSTED_PROXIES=["81.0.0.1", "10.0.0.1"]
    )
    enforce("ip", limits=LIMITS, regions=REGIONS)
    assert [limit_for(client, "10.0.0.1", sent) for sent in ("de", "US", "US, DE", "Germany")] == [5, 9, 5, 9]
    assert [limit_for(client, "81.0.0.1", sent) for sent in ("US", "XX", "")] == [9, 5, 5]
    assert limit_for(client, "81.1.1.1", "US") == 5
    assert limit_for(client, "8.8.8.8", "DE") == 9


def test_a_region_shares_a_counter_and_clients_outside_all_regions_do_not(
    configure, enforce, client, countries
):
    configure(GEOIP_DATABASE=countries)
    enforce("region", limits=LIMITS, regions=REGIONS)
    addresses = "81.1.1.1", "82.1.1.1", "83.1.1.1", "83.1.1.2"
    assert [used(client.get("/plain/", REMOTE_ADDR=address)) for address in addresses] == [1, 2, 1, 1]
    assert limiter.hit("api", key="eu").remaining == 2


def test_a_damaged_database_is_reported_and_fails_no_request(configure, enforce, client, tmp_path):
    (tmp_path / "bad.mmdb").write_text("<html>Not found</html>")
    configure(GEOIP_DATABASE=tmp_path / "bad.mmdb")
    enforce("ip", limits=LIMITS, regions=REGIONS)
    assert limit_for(client, "81.1.1.1") == 9
    assert "geoip" in errors.recent_errors
