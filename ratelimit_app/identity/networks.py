"""Sets that stay small and quick, however many clients the database holds."""

from array import array
from bisect import bisect_left, insort
from collections.abc import Iterable
from ipaddress import IPv4Address, IPv6Address, ip_network

from ratelimit_app.core.subject import split_subject
from ratelimit_app.identity.profiles import EMPTY, Profile


class KnownSubjects:
    """A set that keeps only a sorted 8-byte hash of each member."""

    def __init__(self, subjects: Iterable[str] = ()) -> None:
        self._hashes = array("q", sorted(map(hash, subjects)))

    def update(self, subjects: Iterable[str]) -> None:
        if new := [subject for subject in subjects if subject not in self]:
            hashes = self._hashes[:]  # requests are reading it
            for subject in new:
                insort(hashes, hash(subject))
            self._hashes = hashes

    def __contains__(self, subject: str) -> bool:
        hashes, code = self._hashes, hash(subject)
        position = bisect_left(hashes, code)
        return position < len(hashes) and hashes[position] == code


class Networks:
    """Profiles by network. A look-up tries each prefix length in use, not each network."""

    def __init__(self) -> None:
        self._by_size: dict[int, dict[int, dict[int, Profile]]] = {4: {}, 6: {}}
        self.overridden: frozenset[str] = frozenset()  # the policies that any network has had an override in

    def set(self, subject: str, profile: Profile) -> None:
        try:
            network = ip_network(split_subject(subject)[1])
        except ValueError:
            return
        sizes, host_bits = self._by_size[network.version], network.max_prefixlen - network.prefixlen
        if host_bits not in sizes:
            # Replaced, not changed: requests are reading it.
            sizes = self._by_size[network.version] = dict(sorted({**sizes, host_bits: {}}.items()))
        if profile == EMPTY:
            sizes[host_bits].pop(int(network.network_address) >> host_bits, None)
        else:
            sizes[host_bits][int(network.network_address) >> host_bits] = profile
            self.overridden |= {policy for policy, _, _ in profile.overrides}

    def __bool__(self) -> bool:
        return any(networks for sizes in self._by_size.values() for networks in sizes.values())

    def containing(self, ip: IPv4Address | IPv6Address | None) -> list[Profile]:
        """Narrowest first."""
        if ip is None:
            return []
        number, sizes = int(ip), self._by_size[ip.version]
        return [profile for bits, networks in sizes.items() if (profile := networks.get(number >> bits))]
