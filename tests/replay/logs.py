"""Log lines to order, and ways to replay them."""

import io
import json
import time

from ratelimit_app.replay.session import Replay

NOON = 1_738_152_000  # 29 January 2025, UTC


def line(at=0, client="203.0.113.7", request="GET /plain/", status=200, user="-", agent="curl/8"):
    stamp = time.strftime("%d/%b/%Y:%H:%M:%S +0000", time.gmtime(NOON + at))
    return f'{client} - {user} [{stamp}] "{request} HTTP/1.1" {status} 12 "-" "{agent}"\n'


def traefik(at=0.0, seconds=0.01, host="api.example.com", **more):
    start = time.strftime("%Y-%m-%dT%H:%M:%S", time.gmtime(NOON + int(at))) + f".{round(at % 1 * 1e9):09}Z"
    record = {"ClientHost": "203.0.113.7", "ClientUsername": "-", "DownstreamStatus": 200, "StartUTC": start}
    request = {"RequestHost": host, "RequestMethod": "GET", "RequestPath": "/plain/"}
    return json.dumps(record | request | {"Duration": round(seconds * 1e9)} | more) + "\n"


def policy(rate="2/min", **fields):
    return {"name": "p", "paths": ["/*"], "key": ["ip"], "limits": [{"rate": rate}], **fields}


def document(*policies, **more):
    return json.dumps({"policies": policies, **more})


def replay(log, *policies, tiers=(), **options):
    """Replay text, bytes or a list of lines against a draft, or with no policies, the stored ones."""
    data = log if isinstance(log, bytes) else "".join(log).encode()
    with Replay(document(*policies, tiers=tiers) if policies else None, **options) as session:
        session.log.read("access.log", io.BytesIO(data))
        return session.run()
