"""Time that tests and replay can set."""

import time


class Clock:
    """While `frozen` is None, each store keeps its own time."""

    __slots__ = ("frozen",)

    def __init__(self, frozen: int | None = None) -> None:
        self.frozen = frozen  # Unix milliseconds

    def time(self) -> float:
        return time.time() if self.frozen is None else self.frozen / 1000

    def monotonic(self) -> float:
        return time.monotonic() if self.frozen is None else self.frozen / 1000

    def advance(self, seconds: float) -> None:
        self.frozen = round((self.time() + seconds) * 1000)


process_clock = Clock()
