"""What requests need from the database, as entries with a name and a value that JSON can hold.

policies          the rows of the tiers, regions and policies
networks:7        the profiles of one group of the networks that have a rule or an override
personal          whether any rule names a person, and the policies in which a person has an override
hash_key          the key that identities are hashed with
user:42, key:ab…  one client's profile
memberships:42    the ids of a user's groups
group:7           a group's name
keys:ab           the prefixes of the API keys that start so, or "" if they are many
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Iterable
from typing import Any

from ratelimit_app.core.subject import API_KEY, APPLICATION, NETWORK, ORGANIZATION, USER
from ratelimit_app.identity import hash_keys, rows
from ratelimit_app.identity.cache import KEY_LIST, MEMBERSHIPS, key_lists
from ratelimit_app.identity.networks import GROUPS, NETWORKS, group_of
from ratelimit_app.identity.profiles import Profile
from ratelimit_app.models.changes import GROUP, POLICIES, database
from ratelimit_app.models.clients import PERSONAL_OVERRIDES, PERSONAL_RULES
from ratelimit_app.policies.stored import read_steady_rows

PERSONAL, HASH_KEY = "personal", "hash_key"
# Those that every request needs.
COMMON = (POLICIES, PERSONAL, HASH_KEY, *GROUPS)

_CLIENTS = (USER, ORGANIZATION, API_KEY, APPLICATION)
_BATCH = 500
_READERS: dict[str, Callable[[list[str]], dict[str, Any]]] = {
    POLICIES: lambda names: {POLICIES: read_steady_rows(database())},
    NETWORKS: rows.read_networks,
    PERSONAL: lambda names: {PERSONAL: rows.read_personal()},
    HASH_KEY: lambda names: {HASH_KEY: hash_keys.current_key()},
    MEMBERSHIPS: rows.read_memberships,
    GROUP: rows.read_group_names,
    KEY_LIST: rows.read_key_lists,
    **dict.fromkeys(_CLIENTS, rows.read_profiles),
}


def _kind(name: str) -> str:
    return name.partition(":")[0]


def read(names: Iterable[str]) -> dict[str, Any]:
    by_reader = defaultdict(list)
    for name in names:
        by_reader[_READERS[_kind(name)]].append(name)
    values: dict[str, Any] = {}
    for reader, own in by_reader.items():
        for start in range(0, len(own), _BATCH):
            values |= reader(own[start : start + _BATCH])
    return values


def decode(name: str, value: Any) -> Any:
    """The form in which a process keeps it."""
    return Profile.of(name, value) if _kind(name) in _CLIENTS else value


def outdated_by(changes: Collection[str]) -> set[str]:
    """The entries that these announcements concern, ALL_CLIENTS aside."""
    names = set()
    for change in changes:
        kind, _, value = change.partition(":")
        if kind == NETWORK:
            names.add(group_of(change))
        elif change == PERSONAL_RULES or change.startswith(PERSONAL_OVERRIDES):
            names.add(PERSONAL)
        elif kind in (POLICIES, GROUP, *_CLIENTS):
            names.add(change)
        if kind == USER:
            names.add(f"{MEMBERSHIPS}:{value}")
        elif kind == API_KEY:
            names.update(key_lists(value))
    return names


def is_read_ahead(name: str) -> bool:
    """Whether an edit puts it in Redis at once. The others are read only where they are needed."""
    return _kind(name) not in (MEMBERSHIPS, GROUP, KEY_LIST)


def lifetime_in_redis(name: str, value: Any) -> int:
    """Seconds. What says something must outlast an outage of the database; an unknown key adds nothing."""
    if name in COMMON:
        return 35 * 86_400
    return 86_400 if value else 0 if _kind(name) == API_KEY else 900
