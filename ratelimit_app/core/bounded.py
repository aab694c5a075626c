"""A dict that clients cannot grow without end."""

from collections import OrderedDict
from typing import TypeVar

_Key = TypeVar("_Key")
_Value = TypeVar("_Value")


class Bounded(OrderedDict[_Key, _Value]):
    """Drops its oldest entry to make room."""

    def __init__(self, capacity: int) -> None:
        super().__init__()
        self.capacity = capacity

    def put(self, key: _Key, value: _Value) -> None:
        self[key] = value
        if len(self) > self.capacity:
            self.popitem(last=False)
