"""Profiles by network. A look-up tries each prefix length in use, not each network."""

from collections import defaultdict
from collections.abc import Mapping
from functools import lru_cache
from ipaddress import IPv4Address, IPv6Address, ip_network
from typing import Any

from ratelimit_app.core.subject import split_subject
from ratelimit_app.identity.profiles import Profile


class Networks:
    def __init__(self, rows: Mapping[str, Any] = {}) -> None:
        self.overridden: set[str] = set()  # the policies in which any network has an override
        found: dict[tuple[int, int], dict[int, Profile]] = defaultdict(dict)
        for subject, fields in rows.items():
            if not (position := _position(subject)):
                continue
            version, host_bits, number = position
            profile = found[version, host_bits][number] = Profile.of(subject, fields)
            self.overridden.update(policy for policy, _, _ in profile.overrides)
        self._by_size = {
            version: [(bits, found[own, bits]) for own, bits in sorted(found) if own == version]
            for version in (4, 6)
        }

    def __bool__(self) -> bool:
        return any(self._by_size.values())

    def containing(self, ip: IPv4Address | IPv6Address | None) -> list[Profile]:
        """Narrowest first."""
        if ip is None:
            return []
        number, sizes = int(ip), self._by_size[ip.version]
        return [profile for bits, networks in sizes if (profile := networks.get(number >> bits))]


@lru_cache(maxsize=200_000)  # every edit of one network loads them all again
def _position(subject: str) -> tuple[int, int, int] | None:
    try:
        network = ip_network(split_subject(subject)[1])
    except ValueError:
        return None
    host_bits = network.max_prefixlen - network.prefixlen
    return network.version, host_bits, int(network.network_address) >> host_bits
