"""One line of an access log, as an entry."""

import json
import re
from collections.abc import Collection
from functools import lru_cache
from typing import Any

from django.http.request import split_domain_port

from ratelimit_app.conf import meta_name
from ratelimit_app.replay.times import parse_time

# Time, position in the input, client, user, method, target, status, host, duration, headers by META name.
# A plain tuple, since millions are sorted and written to disk. What a line lacks is "", 0 or None.
Entry = tuple[int, int, str, str, str, str, int, str, int, dict[str, str] | None]

# What only some logs hold. A header goes by its META name.
USER, HOST, STATUS, DURATION = "user", "host", "status", "duration"

EXAMPLE = '203.0.113.7 - - [29/Jan/2025:10:00:13 +0000] "GET /path HTTP/1.1" 200 512'

_REQUEST = r"([A-Za-z_-]{1,32}) (/\S*|\S+(?= HTTP/))(?: HTTP/[0-9.]+)?"
_REQUEST_LINE = re.compile(_REQUEST)
_COMMON = re.compile(rf'(.{{0,500}}?)\[([0-9][^\]]{{9,40}})\]\s+"{_REQUEST}"(?:\s+([0-9]{{3}}))?')
_QUOTED = r'"((?:[^"\\]++|\\.)*+)"?'
_COMBINED = re.compile(rf"\s+\S+\s+{_QUOTED}\s+{_QUOTED}")
_COMBINED_HEADERS = "HTTP_REFERER", "HTTP_USER_AGENT"
_VIRTUAL_HOST = re.compile(r"[\w.-]+(?::[0-9]+)?")
_ABSENT = ("", "-", '""', "REDACTED")
_LONGEST_DURATION = 86_400_000

# The names that nginx configurations, Caddy and Traefik give each field, in lower case and best first.
_NAMES = {
    "time": "startutc startlocal msec ts time_iso8601 time_local @timestamp timestamp time",
    "client": "clienthost client_ip remote_addr remote_ip clientaddr clientip client ip",
    "user": "clientusername remote_user user_id",
    "method": "requestmethod request_method method",
    "target": "requestpath request_uri uri path url",
    "query": "args query_string query",
    "request": "request",
    "status": "downstreamstatus status status_code response_status",
    "host": "requesthost host http_host vhost server_name",
    "duration": "request_time duration",
}
_decode_json = json.JSONDecoder(strict=False).decode


class LineParser:
    """Keeps only the `wanted` headers and durations. `seen` gathers the optional fields that lines held."""

    def __init__(self, wanted: Collection[str] = ()) -> None:
        self.seen: set[str] = set()
        self._timed = DURATION in wanted
        self._headers = {name for name in wanted if name.isupper()}
        self._reads_combined = not self._headers.isdisjoint(_COMBINED_HEADERS)
        self._who = lru_cache(maxsize=20_000)(self._read_who)

    def parse(self, line: str, position: int) -> Entry | None:
        """None if the line holds no HTTP request."""
        try:
            if line[:1] == "{":
                return self._json(line, position)
            if not (found := _COMMON.match(line)):
                bare = line.lstrip("\ufeff \t")
                return self._json(bare, position) if bare[:1] == "{" else None
            who, time, method, target, code = found.groups()
            at = parse_time(time)
            client, user, host = self._who(who)
        except (ValueError, TypeError, AttributeError, OverflowError, RecursionError):
            return None
        status, headers = 0, None
        if code:
            status = int(code)
            self.seen.add(STATUS)
        if self._reads_combined and (more := _COMBINED.match(line, found.end())):
            headers = self._kept(dict(zip(_COMBINED_HEADERS, more.groups(), strict=True)))
        return (
            at,
            position,
            client,
            user and self._user(user, status),
            method,
            target,
            status,
            host,
            0,
            headers,
        )

    def _read_who(self, text: str) -> tuple[str, str, str]:
        """`[HOST] CLIENT IDENT USER`, perhaps after a prefix such as syslog's. A user may hold spaces."""
        words = text.lstrip("\ufeff").split()
        if len(words) == 2 and words[0] == "-":  # gunicorn on a Unix socket logs no client
            words.insert(0, "-")
        ident = words.index("-", 1) if "-" in words[1:-1] else len(words) - 2
        if ident < 1:
            raise ValueError("The line names no client.")
        host = words[0] if ident == 2 and _VIRTUAL_HOST.fullmatch(words[0]) else ""
        return words[ident - 1], _present(" ".join(words[ident + 1 :])), self._host(host)

    def _json(self, line: str, position: int) -> Entry | None:
        record = _decode_json(line)
        if isinstance(record.get("request"), dict):  # Caddy
            record.update(record.pop("request"))
        fields = {field: record[name] for field, name in _fields_among(tuple(record))}
        if "time" not in fields or "client" not in fields:
            return None
        request = fields.get("request")
        if not (request and " " in request):
            request = f"{fields.get('method') or ''} {fields.get('target') or request or ''} HTTP/1"
        if not (found := _REQUEST_LINE.fullmatch(request)):
            return None
        method, target = found.groups()
        if "?" not in target and (query := _present(fields.get("query"))):
            target = f"{target}?{query}"
        time = str(fields["time"])
        at, duration = parse_time(time), 0
        code = str(fields.get("status"))[:3]
        if status := int(code) if code.isdecimal() else 0:
            self.seen.add(STATUS)
        # In whole seconds, all the requests of one second would seem to overlap.
        if self._timed and "." in time and (length := _present(fields.get("duration"))):
            self.seen.add(DURATION)
            # Traefik logs the start, and nanoseconds; the others the end, and seconds.
            traefik = "Duration" in record
            duration = min(max(0, round(float(length) * (1e-6 if traefik else 1000))), _LONGEST_DURATION)
            at -= 0 if traefik else min(at, duration)
        user, host = _present(fields.get("user")), self._host(_present(fields.get("host")))
        user = user and self._user(user, status)
        headers = self._kept(_headers_in(record)) if self._headers else None
        return at, position, _present(fields["client"]), user, method, target, status, host, duration, headers

    def _user(self, name: str, status: int) -> str:
        """Servers log the name that was offered, even with a wrong password."""
        if status == 401:
            return ""
        self.seen.add(USER)
        return name

    def _host(self, text: str) -> str:
        if host := text and _domain(text[:300]):
            self.seen.add(HOST)
        return host

    def _kept(self, headers: dict[str, Any]) -> dict[str, str]:
        kept = {name: value for name in self._headers if (value := _present(headers.get(name)))}
        self.seen.update(kept)
        return kept


def _present(value: Any) -> str:
    return "" if value is None or value in _ABSENT else str(value)


@lru_cache(maxsize=256)
def _domain(host: str) -> str:
    return split_domain_port(host)[0]


@lru_cache(maxsize=32)
def _fields_among(names: tuple[str, ...]) -> list[tuple[str, str]]:
    spelled = {name.lower(): name for name in names}
    found = {field: [spelled[n] for n in known.split() if n in spelled] for field, known in _NAMES.items()}
    return [(field, present[0]) for field, present in found.items() if present]


def _headers_in(record: dict[str, Any]) -> dict[str, Any]:
    """nginx's `http_user_agent`, Traefik's `request_User-Agent`, and Caddy's lists under `headers`."""
    headers = {
        meta_name(re.sub("^(?:http|request)_", "", name, flags=re.IGNORECASE)): value
        for name, value in record.items()
        if name.lower().startswith(("http_", "request_", "user_agent", "referer"))
    }
    if isinstance(listed := record.get("headers"), dict):
        for name, value in listed.items():
            headers[meta_name(name)] = ",".join(value) if isinstance(value, list) else value
    return headers
