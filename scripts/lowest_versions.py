"""Print pip constraints that hold everything a user may install at its lower bound in pyproject.toml."""

import re
import sys
import tomllib
from pathlib import Path

PYPROJECT = Path(__file__).resolve().parent.parent / "pyproject.toml"
# A constraint may not name extras.
BOUNDED = re.compile(r"(?P<name>[\w.-]+)(\[.*?\])?[^;]*?>=\s*(?P<version>[\w.]+)[^;]*(?P<marker>;.*)?")


def pins(project):
    extras = [
        each for name, extra in project["optional-dependencies"].items() if name != "dev" for each in extra
    ]
    for requirement in project["dependencies"] + extras:
        if requirement.startswith(f"{project['name']}["):
            continue
        if not (found := BOUNDED.fullmatch(requirement)):
            sys.exit(f"{requirement!r} in pyproject.toml needs a lower bound, written with >=.")
        yield found.expand(r"\g<name>==\g<version>\g<marker>")


if __name__ == "__main__":
    print(*pins(tomllib.loads(PYPROJECT.read_text(encoding="utf-8"))["project"]), sep="\n")
