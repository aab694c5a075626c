"""The paths that different servers may take one request line to mean."""

import re
from collections.abc import Callable
from urllib.parse import unquote

from ratelimit_app.policies.matching import normal_path

MOST_READINGS = 32

_DISPUTED = re.compile(r"[%#;\\]|/\.")
_PARAMETERS = re.compile(r";[^/]*")
_ESCAPED_SLASH = re.compile("(%2f)", re.IGNORECASE)


def decoded(path: str) -> str:
    """Undo percent-encoding as a WSGI server does: to one character for each byte."""
    return unquote(path, "latin-1")


def _decoded_but_for_slashes(path: str) -> str:
    pieces = _ESCAPED_SLASH.split(path)
    pieces[::2] = map(decoded, pieces[::2])
    return "".join(pieces)


def _without_dots(path: str) -> str:
    if "/." not in path:
        return path
    kept: list[str] = []
    segments = path.split("/")[1:]
    for segment in segments:
        if segment == "..":
            del kept[-1:]
        elif segment != ".":
            kept.append(segment)
    if segments[-1] in (".", ".."):
        kept.append("")
    return "/" + "/".join(kept)


# Some servers take each of these steps, and others do not.
_STEPS: tuple[Callable[[str], str], ...] = (
    lambda path: path.partition("#")[0],
    lambda path: _PARAMETERS.sub("", path),
    _without_dots,
    _decoded_but_for_slashes,
    lambda path: path.replace("\\", "/"),
    _without_dots,
    lambda path: _ESCAPED_SLASH.sub("/", path),
    normal_path,
    _without_dots,
)


def readings(path: str) -> list[str]:
    """`path` is as the client sent it, from its first slash. ValueError if there are too many."""
    found = [path]
    if _DISPUTED.search(path):
        for step in _STEPS:
            found = list(dict.fromkeys([*found, *map(step, found)]))
            if len(found) > MOST_READINGS:
                raise ValueError("The path can be read in too many ways.")
    return [reading.encode("latin-1").decode(errors="replace") for reading in found]
