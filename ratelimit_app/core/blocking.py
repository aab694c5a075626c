"""Lets one implementation serve sync and async callers: on an event loop, blocking work moves to a thread."""

from collections.abc import Callable
from contextvars import ContextVar
from typing import Any, TypeVar

_Result = TypeVar("_Result")

on_event_loop = ContextVar("ratelimit_app.on_event_loop", default=False)


class WouldBlock(BaseException):
    """Blocking work was reached on an event loop. Not an Exception, so no fault handler swallows it."""


def about_to_block() -> None:
    """Call before I/O or a project's own code: under ASGI the step is then run again in a thread."""
    if on_event_loop.get():
        raise WouldBlock


def without_blocking(function: Callable[..., _Result], *args: Any) -> _Result:
    """Call a function, which raises WouldBlock where it would have blocked."""
    token = on_event_loop.set(True)
    try:
        return function(*args)
    finally:
        on_event_loop.reset(token)
