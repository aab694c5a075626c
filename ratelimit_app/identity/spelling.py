"""One spelling for all that a login form, or a database that ignores case and accents, takes for one name."""

import re
import unicodedata
from contextlib import suppress
from functools import lru_cache
from typing import Any

from django.conf import settings

# For what no honest client sends. All of it shares this value's counter.
AMBIGUOUS = "<ambiguous>"

_MOST_DISTINCT_CHARACTERS = 5000
_WEIGHTLESS = ("Mn", "Me", "Cc", "Cf")
# Collations equate these, and neither a decomposition nor the character's name says so.
_EQUALS = {"ð": "d", "\u0640": "", "\u07fa": "", "\u180a": ""}
_LATIN_LETTERS = re.compile(
    r"\bLATIN .*?(?:LETTER|LIGATURE) (?:[A-Z-]+ )*?([A-Z]{1,2})(?: WITH .*| ROTUNDA)?$"
)
_VARIANT = re.compile(r"^COMBINING |(?<=LETTER )(?:SMALL|FINAL) | WITH .*")
_DOUBLED_S = re.compile("ss+")


def folded(value: Any) -> str:
    if isinstance(value, float) and value.is_integer():
        value = int(value)
    try:
        text = "" if value is None else str(value)
    except RecursionError:
        return ""
    if not (text.isascii() and text.isprintable()):
        # Character by character, since normalising a whole text takes quadratic time if it is crafted.
        if len(characters := set(text)) > _MOST_DISTINCT_CHARACTERS:
            return AMBIGUOUS
        text = text.translate({ord(each): _plain(each) for each in characters})
    text = text.strip().lower()
    # Some of MySQL's collations take ß for ss, and others for s.
    return _DOUBLED_S.sub("s", text) if "ss" in text and _uses_mysql() else text


def _uses_mysql() -> bool:
    return any("mysql" in str(database.get("ENGINE")) for database in settings.DATABASES.values())


@lru_cache(maxsize=8192)
def _plain(character: str) -> str:
    simpler = unicodedata.normalize("NFKD", character).casefold()
    if simpler == character:
        simpler = _base(character)
    return character if simpler == character else "".join(map(_plain, simpler))


def _base(character: str) -> str:
    """What a character with no decomposition is a form of: o for ø, 3 for ٣, and nothing for an accent."""
    if character in _EQUALS:
        return _EQUALS[character]
    if (number := unicodedata.numeric(character, -1)) in range(10) and not character.isalpha():
        return str(int(number))
    name = unicodedata.name(character, "")
    if latin := _LATIN_LETTERS.search(name):
        return latin[1].lower()
    usual = _VARIANT.sub("", name.replace("KATAKANA LETTER", "HIRAGANA LETTER"))
    if usual != name and " LETTER " in usual:
        with suppress(KeyError):
            return unicodedata.lookup(usual)
    return "" if unicodedata.category(character) in _WEIGHTLESS else character
