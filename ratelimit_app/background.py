"""Stored policies for Celery tasks, counted across all workers."""

import inspect
import random
from collections.abc import Callable
from contextlib import ExitStack
from functools import wraps
from typing import Any, NoReturn, ParamSpec, TypeVar

from celery import Task, current_task
from celery.exceptions import Retry

from ratelimit_app.limiter.slots import Refused, slot

__all__ = ["limited"]

_Arguments = ParamSpec("_Arguments")
_Result = TypeVar("_Result")

_DEFERRALS = "ratelimit_deferrals"  # a header of the task's message
# Seconds. Together they stay under the half hour after which a broker may deliver a held message again.
_LONGEST_DELAY, _MOST_JITTER = 900, 300
_LEAST_JITTER = 0.5


def limited(
    policy: str,
    key: Any = "tasks",
    cost: int | Callable[..., int] | None = None,
    tier: str | Callable[..., str | None] | None = None,
) -> Callable[[Callable[_Arguments, _Result]], Callable[_Arguments, _Result]]:
    """Put this under `@shared_task`. A task that the policy refuses goes back on its queue, for later.

    `key`, `cost` and `tier` are as for `limiter.hit`, or functions that are given the task's arguments.
    """
    if not isinstance(policy, str):
        raise TypeError("Name a policy, as in @limited('sms').")

    def decorate(function: Callable[_Arguments, _Result]) -> Callable[_Arguments, _Result]:
        if not inspect.isroutine(function):
            raise TypeError("@limited goes on a function: put it under the decorator that makes the task.")

        @wraps(function)
        def run(*args: _Arguments.args, **kwargs: _Arguments.kwargs) -> _Result:
            terms: list[Any] = [
                term(*args, **kwargs) if callable(term) else term for term in (key, cost, tier)
            ]
            with ExitStack() as stack:
                try:
                    stack.enter_context(slot(policy, *terms, wait=False))
                except Refused as refused:
                    _defer(function, refused)
                result: _Result = function(*args, **kwargs)
            return result

        # Celery checks a call's arguments before it queues the task, and does not look through `wraps`.
        run.__signature__ = inspect.signature(function)  # type: ignore[attr-defined]
        return run

    return decorate


def _defer(function: Callable[..., Any], refused: Refused) -> NoReturn:
    task, decision = current_task, refused.decision
    paused = decision.limit == 0  # by a rate of 0, which an operator may lift
    if not _is_from_a_queue(task, function) or (decision.retry_after is None and not paused):
        raise refused
    # Unlike `task.retry`, this leaves the count of retries as it is.
    again = task.signature_from_request()
    headers = again.options.get("headers") or {}
    deferrals = headers.get(_DEFERRALS, 0)
    # A backlog spreads itself out, instead of coming back all at once for each free unit.
    jitter = min(_LEAST_JITTER * 2 ** min(deferrals, 16), _MOST_JITTER)
    delay = min(decision.retry_after or 0, _LONGEST_DELAY) + random.uniform(0, jitter)
    again.apply_async(countdown=delay, headers={**headers, _DEFERRALS: deferrals + 1})
    raise Retry(f"Deferred for {delay:.1f} s. {refused}", when=delay)  # type: ignore[arg-type]


def _is_from_a_queue(task: "Task[Any, Any]", function: Callable[..., Any]) -> bool:
    """Otherwise the caller is waiting for the result, and may be another task."""
    if not task or task.request.called_directly or task.request.is_eager:
        return False
    return inspect.unwrap(task.run) is inspect.unwrap(function)
