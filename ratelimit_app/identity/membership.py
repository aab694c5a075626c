"""Sets that answer in constant time, however many clients the database holds."""

from ipaddress import IPv4Address, IPv6Address, ip_network

from ratelimit_app.core.subject import split_subject
from ratelimit_app.identity.profiles import Profile

_BITS = 23


class KnownSubjects:
    """A Bloom filter of 1 MB. It never misses a member; of a million, it takes 1 stranger in 20 for one."""

    def __init__(self) -> None:
        self._bits = bytearray(1 << _BITS - 3)

    def add(self, subject: str) -> None:
        for position in self._positions(subject):
            self._bits[position >> 3] |= 1 << (position & 7)

    def __contains__(self, subject: str) -> bool:
        for position in self._positions(subject):  # noqa: SIM110
            if not self._bits[position >> 3] & 1 << (position & 7):
                return False
        return True

    @staticmethod
    def _positions(subject: str) -> tuple[int, int, int]:
        code, mask = hash(subject), (1 << _BITS) - 1
        return code & mask, code >> 20 & mask, code >> 40 & mask


class Networks:
    """Profiles by network. A look-up tries each prefix length in use, not each network."""

    def __init__(self) -> None:
        self._by_size: dict[int, dict[int, dict[int, Profile]]] = {4: {}, 6: {}}

    def set(self, subject: str, profile: Profile) -> None:
        try:
            network = ip_network(split_subject(subject)[1])
        except ValueError:
            return
        sizes, host_bits = self._by_size[network.version], network.max_prefixlen - network.prefixlen
        if host_bits not in sizes:
            # Replaced, not changed: requests are reading it.
            sizes = self._by_size[network.version] = dict(sorted({**sizes, host_bits: {}}.items()))
        sizes[host_bits][int(network.network_address) >> host_bits] = profile

    def containing(self, ip: IPv4Address | IPv6Address | None) -> list[Profile]:
        """Narrowest first."""
        if ip is None:
            return []
        number, sizes = int(ip), self._by_size[ip.version]
        return [profile for bits, networks in sizes.items() if (profile := networks.get(number >> bits))]
