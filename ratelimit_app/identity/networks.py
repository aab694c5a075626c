"""Profiles by network. A look-up tries each prefix length in use, not each network."""

import zlib
from collections import defaultdict
from collections.abc import Mapping
from ipaddress import IPv4Address, IPv6Address, ip_network
from typing import Any

from ratelimit_app.core.subject import split_subject
from ratelimit_app.identity.profiles import Profile

# Networks are loaded in groups, so that an edit of one does not load a whole block list again.
NETWORKS = "networks"
GROUPS = tuple(f"{NETWORKS}:{number}" for number in range(32))


def group_of(subject: str) -> str:
    return GROUPS[zlib.crc32(subject.encode()) % len(GROUPS)]


class Networks:
    """Other threads may look up addresses while one replaces a group."""

    def __init__(self) -> None:
        self.overridden: frozenset[str] = frozenset()  # the policies in which any network has an override
        self._rows: dict[str, Mapping[str, Any] | None] = {}
        self._overridden_in: dict[str, set[str]] = {}
        self._profiles: dict[tuple[int, int], dict[int, Profile]] = defaultdict(dict)
        self._by_size: dict[int, list[tuple[int, dict[int, Profile]]]] = {4: [], 6: []}

    def __bool__(self) -> bool:
        return any(self._by_size.values())

    def replace(self, group: str, rows: Mapping[str, Any] | None) -> None:
        if rows is self._rows.get(group):
            return
        old, new = self._rows.get(group) or {}, rows or {}
        for subject in old.keys() | new.keys():
            if old.get(subject) != new.get(subject):
                self._set(subject, new.get(subject))
        self._rows[group] = rows
        self._overridden_in[group] = {each[0] for row in new.values() for each in row.get("overrides", ())}
        self.overridden = frozenset().union(*self._overridden_in.values())
        sizes = sorted(size for size, profiles in self._profiles.items() if profiles)
        self._by_size = {
            version: [(bits, self._profiles[own, bits]) for own, bits in sizes if own == version]
            for version in (4, 6)
        }

    def _set(self, subject: str, fields: Any) -> None:
        try:
            network = ip_network(split_subject(subject)[1])
        except ValueError:
            return
        host_bits = network.max_prefixlen - network.prefixlen
        profiles = self._profiles[network.version, host_bits]
        number = int(network.network_address) >> host_bits
        if fields:
            profiles[number] = Profile.of(subject, fields)
        else:
            profiles.pop(number, None)

    def containing(self, ip: IPv4Address | IPv6Address | None) -> list[Profile]:
        """Narrowest first."""
        if ip is None:
            return []
        number, sizes = int(ip), self._by_size[ip.version]
        return [profile for bits, networks in sizes if (profile := networks.get(number >> bits))]
