from enum import StrEnum
from typing import NamedTuple


class Level(StrEnum):
    OK = "ok"
    WARNING = "warning"  # limits hold today, but something puts them at risk
    PROBLEM = "problem"  # limits do not work as configured


class Finding(NamedTuple):
    level: Level
    topic: str
    text: str
    advice: str = ""
