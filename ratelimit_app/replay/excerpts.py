"""What may be shown of a line that could not be read, and so could hold anything."""

import re

_LONGEST = 120
_HIDDEN = "…"
_SECRET_FOLLOWS = re.compile(
    r"[?=#]|%3[df]|authoriz|bearer|basic|cookie|credential|key|passw|pwd|secret|session|token", re.IGNORECASE
)
_JSON_VALUE = re.compile(r'("(?:[^"\\]|\\.)*"\s*:)|"(?:[^"\\]|\\.)*"?|[\w.+-]+')
_MASKED = re.compile(
    r"(?<= - )(?!- )[^\[\"]+(?= \[|$)"  # the user field
    r"|(?<=//)[^/\s]*(?=@)"  # a URL's credentials
    r"|[\w+-]{20,}"  # long enough to be a token
)


def printable(text: str) -> str:
    """Spell out control characters, which a terminal would obey."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def excerpt(line: str) -> str:
    # Control characters could split a telling word, as the NULs of UTF-16 do.
    if binary := re.search(r"[\x00-\x08]", line):
        line = line[: binary.end()] + _HIDDEN
    text = line.strip()[: 4 * _LONGEST]
    start, brace, rest = text.partition("{")
    if secret := _SECRET_FOLLOWS.search(start):
        text = _MASKED.sub(_HIDDEN, start[: secret.end()]) + _HIDDEN
    else:
        text = _MASKED.sub(_HIDDEN, start + brace + _JSON_VALUE.sub(lambda found: found[1] or _HIDDEN, rest))
    return printable(text[:_LONGEST]) + (_HIDDEN if len(text) > _LONGEST else "")
