"""The copy of the database's entries that all processes share in Redis.

It names clients and decides who is let in, so it is encrypted and signed with SECRET_KEY.
"""

import base64
import json
import secrets
import zlib
from collections.abc import Collection, Mapping, Sequence
from typing import Any, NamedTuple

from cryptography.fernet import Fernet, InvalidToken
from django.db import connections
from django.utils.crypto import salted_hmac
from redis import RedisError

from ratelimit_app.models.changes import POLICIES, database
from ratelimit_app.store.redis import RedisStore
from ratelimit_app.store.script import Script
from ratelimit_app.sync import entries
from ratelimit_app.sync.version import Version

_POLL, _FETCH, _PUBLISH = (
    Script.from_file(__package__, f"lua/{name}.lua") for name in ("poll", "fetch", "publish")
)
_TURN_MILLISECONDS = 1000
_LONGEST_TRANSACTION = 300  # seconds
_LIFETIME = entries.lifetime_in_redis(POLICIES, None)


class Published(NamedTuple):
    serial: int  # rises with each version; 0 while there is none
    version: Version | None
    announcement: bytes
    pending: bool  # an edit has been announced that the version may lack
    my_turn: bool  # to look at the database, in case an announcement was lost
    reconnected: bool  # since the last poll, so Redis may have been away when an edit was announced


class Copy(NamedTuple):
    value: Any
    read_at: float  # from the database, in Unix time; 0 if it may have been edited since


class SharedCopy:
    """Its methods give None, or nothing, where Redis does not answer."""

    def __init__(self, store: RedisStore) -> None:
        self._store = store
        self._stem = store.prefix + "{config}:"
        # Projects that share a Redis by mistake must at least not take each other's policies and keys.
        self._salt = f"ratelimit_app.sync {connections[database()].settings_dict['NAME']}"
        self._cipher = Fernet(base64.urlsafe_b64encode(self._digest("cipher")))
        self._state = self._key("state")
        self._last: tuple[int, Version | None] = 0, None
        self._opened = 0

    def announce(self) -> bool:
        """Tell every process that the copy is behind, until one of them has brought it up to date."""
        return self._set("announcement", _LIFETIME)

    def expect_commit(self) -> None:
        """An edit will be committed at a time that nobody can know, so the copy may be behind for a while."""
        self._set("uncommitted", _LONGEST_TRANSACTION)

    def _set(self, name: str, seconds: int) -> bool:
        try:
            return bool(self._store.execute("SET", self._stem + name, secrets.token_hex(8), "EX", seconds))
        except RedisError:
            return False

    def poll(self, *, take_turn: bool = False) -> Published | None:
        keys = self._state, self._stem + "announcement", self._state + ":turn", self._stem + "uncommitted"
        known, version = self._last
        try:
            reply = self._store.evaluate(_POLL, keys, known, take_turn * _TURN_MILLISECONDS)
        except RedisError:
            return None
        serial, (sealed, announcement, acted_on, my_turn, uncommitted) = int(reply[0]), reply[1:]
        if serial != known:
            found = self._open("state", sealed)
            version = found and Version(found[0], [(number, subject) for number, subject in found[1]])
            self._last = serial, version
        opened = self._store.connections_opened
        reconnected, self._opened = opened != self._opened, opened
        pending = announcement != acted_on or bool(uncommitted)
        return Published(serial, version, announcement, pending, bool(my_turn), reconnected)

    def fetch(self, names: Sequence[str], serial: int | None) -> dict[str, Copy]:
        """Copies count as up to date only if Redis has reached `serial`."""
        try:
            reached, *reply = self._store.evaluate(_FETCH, [self._state, *map(self._key, names)])
        except RedisError:
            return {}
        in_step = serial is not None and int(reached) >= serial
        return {
            name: Copy(found[0], found[1] if in_step and current else 0)
            for name, sealed, current in zip(names, reply[::2], reply[1::2], strict=True)
            if (found := self._open(name, sealed))
        }

    def publish(
        self, before: Published, version: Version, copies: Mapping[str, Copy], dropped: Collection[str] | None
    ) -> int | None:
        """`dropped` are the outdated entries, or None for all. Returns the serial, or 0 if too late."""
        lifetimes = dict.fromkeys(dropped or (), 0)
        lifetimes |= {name: entries.lifetime_in_redis(name, copy.value) for name, copy in copies.items()}
        arguments: list[Any] = [
            before.serial,
            "" if version == before.version else self._seal("state", version),
        ]
        arguments += before.announcement, int(dropped is None), _LIFETIME
        for name, seconds in lifetimes.items():
            arguments += self._seal(name, copies[name]) if name in copies else "", seconds
        try:
            return int(self._store.evaluate(_PUBLISH, [self._state, *map(self._key, lifetimes)], *arguments))
        except RedisError:
            return None

    def _digest(self, text: str) -> bytes:
        return salted_hmac(self._salt, text, algorithm="sha256").digest()

    def _key(self, name: str) -> str:
        return self._stem + self._digest(f"key {name}")[:12].hex()

    def _seal(self, name: str, value: Any) -> bytes:
        return self._cipher.encrypt(zlib.compress(json.dumps([name, value]).encode(), 1))

    def _open(self, name: str, sealed: bytes) -> Any:
        try:
            own_name, value = json.loads(zlib.decompress(self._cipher.decrypt(sealed)))
        except InvalidToken:
            return None
        return value if own_name == name else None
