"""What the limiter needs to know about a view."""

from typing import NamedTuple


class ViewTraits(NamedTuple):
    drf: bool = False
    scope: str = ""
    exempt: bool = False
    for_operators: bool = False
    unseen: bool = False  # it applies the allow and block rules itself


NO_VIEW = ViewTraits()
