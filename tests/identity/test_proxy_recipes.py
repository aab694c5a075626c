"""docs/proxies.md, with the headers that each platform sends."""

import pytest

from ratelimit_app import errors
from tests.docs.examples import blocks
from tests.identity.conftest import used

GOOGLE = "Google Cloud's load balancer"


@pytest.mark.parametrize(
    ("heading", "peer", "sent"),
    [
        (GOOGLE, "35.191.3.4", {"X-Forwarded-For": "{forged},{visitor},34.117.0.1"}),
        (
            "Fly",
            "172.16.0.2",
            {"X-Forwarded-For": "{forged}, {visitor}, 66.241.124.1", "Fly-Client-IP": "{visitor}"},
        ),
        ("Heroku", "10.1.2.3", {"X-Forwarded-For": "{forged}, {visitor}"}),
        (
            "CloudFront",
            "10.0.3.4",
            {
                "X-Forwarded-For": "{forged}, {visitor}, 130.176.0.1",
                "CloudFront-Viewer-Address": "{visitor}:{port}",
            },
        ),
    ],
)
def test_visitors_count_apart_whatever_they_claim(heading, peer, sent, configure, enforce, client):
    def visit(visitor, forged, port):
        headers = {
            name: text.format(visitor=visitor, forged=forged, port=port) for name, text in sent.items()
        }
        return used(client.get("/plain/", REMOTE_ADDR=peer, headers=headers))

    enforce("ip")
    for number, recipe in enumerate(blocks("docs/proxies.md", heading, "python")):
        exec(recipe, settings := {})
        configure(**settings["RATELIMIT_APP"])
        for visitor in f"9.9.9.{number}", f"8.8.8.{number}", f"2001:db8:{number}::7":
            assert [visit(visitor, "1.1.1.1", 443), visit(visitor, "2.2.2.2", 51396)] == [1, 2]
    assert not errors.recent_errors
