"""The client's address, believing forwarded headers only as far as trusted proxies wrote them."""

import ipaddress
import re
from collections.abc import Mapping
from functools import lru_cache
from typing import Any, NamedTuple

from ratelimit_app import errors
from ratelimit_app.conf import Conf, meta_name
from ratelimit_app.core.subject import ADDRESS

_LONGEST = 64
_MOST_HOPS = 32
_WITH_PORT = re.compile(r"\[([^\]]*)\](?::[\w.-]+)?|([0-9.]+):[\w.-]+")
_LONGEST_FORWARDED = 4096
# A parameter or a comma of the Forwarded header, written backwards.
_BACKWARDS = re.compile(r'(?:"(?:"\\|[^"])*+"|[^",;])++|,')
_NAT64 = ipaddress.IPv6Network("64:ff9b::/96")


class Address(NamedTuple):
    subject: str
    ip: ipaddress.IPv4Address | ipaddress.IPv6Address | None = None
    trusted: bool = False  # it is in TRUSTED_PROXIES


UNKNOWN = Address(f"{ADDRESS}:unknown")


def _listed(header: str) -> list[str]:
    """Nearest first."""
    return header.rsplit(",", _MOST_HOPS)[::-1]


def _forwarded_for(header: str) -> list[str]:
    """Nearest first. Read from the right, so no quote or comma of the client's hides what a proxy wrote."""
    entries = [""]
    for piece in _BACKWARDS.findall(header[: -_LONGEST_FORWARDED - 1 : -1]):
        name, _, value = piece[::-1].strip().partition("=")
        if piece == ",":
            entries.append("")
        elif name.lower() == "for":
            entries[-1] = value.strip('"')
    return entries


class AddressReader:
    def __init__(self, conf: Conf) -> None:
        proxies = conf.trusted_proxies
        self._hops = proxies if isinstance(proxies, int) else 0
        self._networks = () if isinstance(proxies, int) else proxies
        self._watch_for_proxies = proxies != 0
        self._header = meta_name(conf.client_ip_header)
        self._entries = _forwarded_for if self._header == "HTTP_FORWARDED" else _listed
        self._ipv6_prefix = conf.ipv6_prefix
        self.parse = lru_cache(maxsize=20_000)(self._parse)

    def from_trusted_proxy(self, meta: Mapping[str, Any]) -> bool:
        return bool(self._hops) or self.parse(meta.get("REMOTE_ADDR")).trusted

    def client(self, meta: Mapping[str, Any]) -> Address:
        address = self.parse(meta.get("REMOTE_ADDR"))
        forwarded = meta.get(self._header)
        if not forwarded:
            return address
        if not (self._hops or address.trusted):
            if self._watch_for_proxies and (address.ip is None or address.ip.is_private):
                errors.report(
                    "proxy",
                    "A private peer sends a forwarded address that is ignored, so all its clients share "
                    "one counter. If it is your proxy, add it to RATELIMIT_APP['TRUSTED_PROXIES'].",
                )
            return address
        # Each proxy appends its own peer, so only the right-hand end can be believed.
        for entry in self._entries(forwarded)[: self._hops or _MOST_HOPS]:
            hop = self.parse(entry.strip()[:_LONGEST])
            if hop is UNKNOWN:
                break
            address = hop
            if not (self._hops or hop.trusted):
                break
        return address

    def _parse(self, text: str | None) -> Address:
        if with_port := _WITH_PORT.fullmatch(text or ""):
            text = with_port[1] or with_port[2]
        try:
            ip = ipaddress.ip_address((text or "").partition("%")[0])
        except ValueError:
            return UNKNOWN
        if ip.version == 6 and ip.ipv4_mapped:
            ip = ip.ipv4_mapped
        elif ip in _NAT64:  # all of IPv4 would be one /64
            ip = ipaddress.IPv4Address(ip.packed[-4:])
        name = ip if ip.version == 4 else ipaddress.IPv6Network((ip, self._ipv6_prefix), strict=False)
        return Address(f"{ADDRESS}:{name}", ip, any(ip in network for network in self._networks))
