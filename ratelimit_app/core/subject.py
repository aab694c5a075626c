"""Subjects: the `kind:value` text that names a client in counters, tables and logs."""

import hashlib
from urllib.parse import quote, unquote

USER = "user"
ORGANIZATION = "org"
API_KEY = "key"
APPLICATION = "app"
ADDRESS = "ip"
NETWORK = "net"
CLIENT_KINDS = (USER, ORGANIZATION, API_KEY, APPLICATION, ADDRESS)

LONGEST_VALUE = 100
LONGEST_SUBJECT = 120


def subject(kind: str, value: object) -> str:
    """Name a value in bounded ASCII that cannot be mistaken for another kind, or for two key parts."""
    text = str(value)
    if not (text.isascii() and text.isalnum()):
        text = quote(text, safe="@+:/", errors="backslashreplace")
    if len(text) > LONGEST_VALUE:
        text = "#" + hashlib.blake2b(text.encode(), digest_size=16).hexdigest()
    return f"{kind}:{text}"


def split_subject(text: str) -> tuple[str, str]:
    kind, _, value = text.partition(":")
    return kind, unquote(value)
