"""A session cookie that the database cannot look up is the client's fault, and not one to log."""

import textwrap

from django.contrib.sessions.backends.db import SessionStore
from django.db import OperationalError

from tests.gateway.proxies import send
from tests.identity.conftest import used
from tests.servers import Site

POLICY = "{version: 1, policies: [{name: all, paths: [/*], limits: [2/hour]}]}"
RESOLVER = """
    def organization(request):
        return request.user.pk
"""


def test_a_nul_counts_by_address_and_is_not_logged(postgres):
    with Site(postgres=postgres, RATELIMIT_APP={"ORGANIZATION_RESOLVER": "own.organization"}) as site:
        (site.folder / "own.py").write_text(textwrap.dedent(RESOLVER))
        site.import_policies(POLICY)
        with site.gunicorn(workers=1) as web:
            cookie = {"Cookie": r'sessionid="abcdefgh\000ijkl"'}
            assert [send(web, "/plain/", headers=cookie).status for _ in range(3)] == [200, 200, 429]
            assert "NUL" not in web.log


def test_a_fault_with_an_ordinary_cookie_is_logged(enforce, client, monkeypatch, caplog):
    def load(self):
        raise OperationalError("the database is down")

    monkeypatch.setattr(SessionStore, "load", load)
    enforce()
    client.cookies["sessionid"] = "a" * 32
    assert used(client.get("/plain/")) == 1
    assert "the database is down" in caplog.text
