"""Key parts: each reads one value of a request, as `kind:value`.

A part gives a false value where the request lacks it, and the address then stands in.
"""

from collections.abc import Callable
from functools import lru_cache
from http import HTTPMethod
from typing import TYPE_CHECKING, Any

from ratelimit_app.core.subject import subject

if TYPE_CHECKING:
    from ratelimit_app.identity.client import Client

Part = Callable[["Client"], Any]


class _Skip:
    def __repr__(self) -> str:
        return "limiter.SKIP"


SKIP: Any = _Skip()

# Invented methods share a counter, and HEAD is a GET.
_METHODS = {method.value: f"method:{method}" for method in HTTPMethod} | {"HEAD": "method:GET"}


@lru_cache(maxsize=4096)
def endpoint_subject(pattern: str) -> str:
    return subject("endpoint", pattern)


_PARTS: dict[str, Part] = {
    "client": lambda client: client.name,
    "ip": lambda client: client.address.subject,
    "user": lambda client: client.user,
    "api_key": lambda client: client.api_key and client.api_key.subject,
    "application": lambda client: client.application,
    "organization": lambda client: client.organization,
    "tier": lambda client: f"tier:{client.tier}",
    "region": lambda client: (region := client.region) and f"region:{region}",
    "endpoint": lambda client: client.route and endpoint_subject(client.route.route),
    "method": lambda client: _METHODS.get(client.http.method or "", "method:other"),
    "global": lambda client: "global",
}


def _custom(name: str) -> Part:
    def read(client: "Client") -> Any:
        value = client.ask(client.context.conf.keys.get(name))
        return value if value is None or value is SKIP else f"own.{name}:{client.context.digest(value)}"

    return read


@lru_cache(maxsize=4096)
def key_reader(parts: tuple[str, ...]) -> Callable[["Client"], str | None]:
    readers = [_PARTS.get(part) or _custom(part) for part in parts]
    if parts in (("client",), ("ip",), ("global",)):
        return readers[0]

    def read(client: "Client") -> str | None:
        values = [reader(client) or client.address.subject for reader in readers]
        return None if SKIP in values else "|".join(values)

    return read
