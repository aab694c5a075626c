"""The key that identities are hashed with, which must outlive a rotation of SECRET_KEY.

It is derived from the first SECRET_KEY that the app meets, and stored sealed with that one and each later one
that lists a known secret among its fallbacks. So no counter or record is ever renamed.
"""

import hashlib

from django.conf import settings
from django.db import DatabaseError, IntegrityError
from django.utils.crypto import salted_hmac
from django.utils.encoding import force_bytes

from ratelimit_app import compat, errors
from ratelimit_app.database import savepoint
from ratelimit_app.models.changes import database
from ratelimit_app.models.hash_keys import HashKey

_SALT = "ratelimit_app.HashKey"


def derived_key(secret: str | bytes) -> str:
    return hashlib.blake2b(force_bytes(secret), person=b"ratelimit_app").hexdigest()


def current_key() -> str:
    """Also stores it for the present SECRET_KEY, so that the fallbacks can be removed later."""
    if compat.in_tests():
        # A row written in one test's transaction would block the same write in any other thread.
        return derived_key(_secrets()[-1])
    stored = _stored_keys()
    key = next(iter(stored.values()), None) or derived_key(settings.SECRET_KEY)
    if stored.get(_fingerprint(settings.SECRET_KEY)) != key:
        _store(key)
    return key


def known_keys() -> list[str]:
    """Every key that a record may have been hashed with, as far as today's secrets can tell."""
    stored = {} if compat.in_tests() else _stored_keys()
    return list(dict.fromkeys([*stored.values(), *map(derived_key, _secrets())]))


def _secrets() -> list[str | bytes]:
    return [settings.SECRET_KEY, *settings.SECRET_KEY_FALLBACKS]


def _stored_keys() -> dict[str, str]:
    """By fingerprint, oldest first."""
    secrets = {_fingerprint(secret): secret for secret in _secrets()}
    rows = HashKey.objects.using(database()).filter(fingerprint__in=secrets).order_by("pk")
    return {row.fingerprint: _masked(row.sealed, secrets[row.fingerprint]) for row in rows}


def _store(key: str) -> None:
    rows = HashKey.objects.using(database())
    fingerprint, sealed = _fingerprint(settings.SECRET_KEY), _masked(key, settings.SECRET_KEY)
    try:
        with savepoint(database()):
            if not rows.filter(fingerprint=fingerprint).update(sealed=sealed):
                rows.create(fingerprint=fingerprint, sealed=sealed)
    except IntegrityError:
        pass  # another process has just stored it
    except DatabaseError as error:
        errors.report("hash_key", "Cannot store the key that keeps quotas when SECRET_KEY changes: %s", error)


def _fingerprint(secret: str | bytes) -> str:
    return salted_hmac(_SALT, "fingerprint", secret, algorithm="sha256").hexdigest()


def _masked(key: str, secret: str | bytes) -> str:
    """Seals a key, or opens a sealed one. A secret has one row, so its mask covers one key."""
    mask = salted_hmac(_SALT, "mask", secret, algorithm="sha512").hexdigest()
    return f"{int(key, 16) ^ int(mask, 16):0128x}"
