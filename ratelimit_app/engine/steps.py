"""The pipeline does no I/O: it yields steps, and one of two small drivers carries them out."""

import asyncio
import time
from collections.abc import Callable, Generator, Iterator
from typing import Any, Generic, Protocol, TypeVar

from asgiref.sync import sync_to_async

from ratelimit_app.core.blocking import WouldBlock, without_blocking

_Result = TypeVar("_Result")


class Step(Protocol):
    def run(self) -> None: ...
    async def arun(self) -> None: ...


Steps = Iterator[Step]
StepsFor = Generator[Step, None, _Result]  # with a result


class Sleep:
    def __init__(self, seconds: float) -> None:
        self.seconds = seconds

    def run(self) -> None:
        time.sleep(self.seconds)

    async def arun(self) -> None:
        await asyncio.sleep(self.seconds)


class InThread(Generic[_Result]):
    result: _Result

    def __init__(self, function: Callable[..., _Result], *args: Any) -> None:
        self.function = function
        self.args = args

    def run(self) -> None:
        self.result = self.function(*self.args)

    async def arun(self) -> None:
        await sync_to_async(self.run)()


def run(steps: Steps) -> None:
    for step in steps:
        step.run()


def result_of(steps: StepsFor[_Result]) -> _Result:
    try:
        while True:
            next(steps).run()
    except StopIteration as end:
        return end.value  # type: ignore[no-any-return]


async def arun(steps: Steps) -> None:
    while step := without_blocking(next, steps, None):
        await step.arun()


async def off_loop(function: Callable[..., _Result], *args: Any) -> _Result:
    """Call a function on the event loop, and again in a thread if it turns out to need blocking work."""
    try:
        return without_blocking(function, *args)
    except WouldBlock:
        return await sync_to_async(function)(*args)
