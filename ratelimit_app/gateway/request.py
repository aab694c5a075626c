"""The client's request, rebuilt from what a gateway says about it."""

import io

from django.core.handlers.wsgi import WSGIRequest
from django.http import HttpRequest
from django.http.request import split_domain_port
from rest_framework.settings import api_settings

from ratelimit_app.engine.engine import Engine
from ratelimit_app.engine.receipts import RECEIPT
from ratelimit_app.gateway.path_variants import decoded, readings
from ratelimit_app.identity.proxy_watch import PEER_LOST_MESSAGE, report_lost_peer


def why_not_a_gateway(engine: Engine, request: HttpRequest) -> str:
    """Return "" for a proxy that may ask."""
    peer = engine.identity.addresses.peer(request.META)
    if peer is None:
        report_lost_peer()
        return PEER_LOST_MESSAGE
    # A number of hops vouches for no peer, so it must at least be on a private network or a Unix socket.
    proxies = engine.conf.trusted_proxies
    if peer.trusted or (isinstance(proxies, int) and proxies and not (peer.ip and peer.ip.is_global)):
        return ""
    return "Only a proxy in RATELIMIT_APP['TRUSTED_PROXIES'] may ask."


class ForwardedRequest(WSGIRequest):
    """It has no body, session or view. ValueError if the gateway has not described it."""

    auth = None

    def __init__(self, check: HttpRequest) -> None:
        meta = check.META
        method, uri = meta.get("HTTP_X_FORWARDED_METHOD"), meta.get("HTTP_X_FORWARDED_URI", "")
        if not (method and uri.startswith("/")):
            raise ValueError("The gateway must send X-Forwarded-Method and X-Forwarded-Uri.")
        path, _, query = uri.partition("?")
        host = meta.get("HTTP_X_FORWARDED_HOST", "")
        self.readings = readings(path)
        self.domain = split_domain_port(host)[0]
        environ = {
            **meta,
            "REQUEST_METHOD": method,
            "HTTP_HOST": host,
            "SCRIPT_NAME": "",
            "PATH_INFO": decoded(path),
            "QUERY_STRING": query,
            "wsgi.input": io.BytesIO(),
            "wsgi.url_scheme": check.scheme,
        }
        environ.pop(RECEIPT, None)
        super().__init__(environ)
        # The project's own functions expect a user.
        anonymous = api_settings.UNAUTHENTICATED_USER
        self.user = anonymous and anonymous()  # type: ignore[assignment]

    @property
    def is_preflight(self) -> bool:
        return self.method == "OPTIONS" and "HTTP_ACCESS_CONTROL_REQUEST_METHOD" in self.META
