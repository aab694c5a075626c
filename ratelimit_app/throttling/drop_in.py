"""DRF's own four throttles, counting atomically. DRF's classes still choose the scope, rate and key."""

import math
import time
from functools import partial
from types import BuiltinFunctionType
from typing import Any, NoReturn

from django.core.exceptions import ImproperlyConfigured
from django.utils.functional import classproperty
from rest_framework import throttling
from rest_framework.request import Request
from rest_framework.settings import api_settings

from ratelimit_app import compat
from ratelimit_app.core.counting import NEVER, EffectivePolicy, PolicyCheck
from ratelimit_app.engine import runtime
from ratelimit_app.engine.checks import build_check
from ratelimit_app.engine.engine import Engine
from ratelimit_app.engine.pipeline import apply, finish
from ratelimit_app.engine.state import RequestState
from ratelimit_app.engine.steps import run
from ratelimit_app.engine.verdicts import refusal_of
from ratelimit_app.identity.client import Client
from ratelimit_app.store.base import HIT, PEEK
from ratelimit_app.throttling.rates import PREFIX, amount_and_seconds, policy_of, renamed
from ratelimit_app.web import drf
from ratelimit_app.web.views import traits_of

# The attribute of a view that holds the checks that did not fit, until DRF acts on the refusal.
_UNFIT = "_ratelimit_unfit"
_INSTEAD = {
    "history": "Read wait(), or use a stored policy with free_statuses or count_statuses, or limiter.peek.",
    "cache": "Counters live in RATELIMIT_APP['STORE']. To empty them in tests, call testing.reset().",
}


class NotKept(ImproperlyConfigured, AttributeError):
    """Also an AttributeError, so that code which lists a class's members passes over it."""


class _Missing:
    def __set_name__(self, owner: type, name: str) -> None:
        self.name = name

    def __get__(self, *args: Any) -> NoReturn:
        raise NotKept(f"The throttles of ratelimit_app have no {self.name}. {_INSTEAD[self.name]}")

    def __set__(self, *args: Any) -> NoReturn:
        self.__get__()


class SimpleRateThrottle(throttling.SimpleRateThrottle):
    history: Any = _Missing()
    cache: Any = _Missing()
    timer: Any = time.time
    num_requests: Any
    duration: Any
    THROTTLE_RATES: Any = classproperty(lambda cls: api_settings.DEFAULT_THROTTLE_RATES)

    _retry = 0  # as a check's
    _check: PolicyCheck | None = None
    _unpaid: tuple[Engine, Any, Any] | None = None

    def __init_subclass__(cls, **kwargs: Any) -> None:
        super().__init_subclass__(**kwargs)
        for name in _INSTEAD.keys() & vars(cls).keys():
            vars(SimpleRateThrottle)[name].__get__()

    def parse_rate(self, rate: str | None) -> tuple[int | None, int | None]:
        return (None, None) if rate is None else amount_and_seconds(rate)

    def get_ident(self, request: Request) -> Any:
        if api_settings.NUM_PROXIES is not None:
            return super().get_ident(request)
        if running := runtime.running():
            return running.engine.identity.addresses.client(request.META).subject.partition(":")[2]
        return request.META.get("REMOTE_ADDR")

    def allow_request(self, request: Request, view: Any) -> bool:
        engine = runtime.engine()
        if engine is None or self.rate is None:
            return True
        self.key = self.get_cache_key(request, view)
        if self.key is None or self.num_requests is None:
            return True
        self.now = self.timer()
        # In DRF it is throttle_success that charges, so an override may decide not to.
        charges_later = type(self).throttle_success is not SimpleRateThrottle.throttle_success
        fits = self._ask(engine, request, view, PEEK if charges_later else HIT)
        self._unpaid = (engine, request, view) if fits and charges_later else None
        return self.throttle_success() if fits else self.throttle_failure()

    def throttle_success(self) -> bool:
        unpaid, self._unpaid = self._unpaid, None
        return unpaid is None or self._ask(*unpaid, HIT) or self.throttle_failure()

    def wait(self) -> float | None:
        """The seconds until a retry passes, or None if none will."""
        return None if self._retry == NEVER else self._retry / 1000

    def _ask(self, engine: Engine, request: Any, view: Any, operation: str) -> bool:
        http = compat.django_request(request)
        in_view = getattr(view, "request", None) is request and hasattr(view, "throttled")
        if in_view and request is not http and not hasattr(view, "response"):
            state = drf.join_view(engine, request, view)
            traits = state.view if state.view.drf else traits_of(view.__class__, http.method)
            return traits.exempt or self._ask_in_view(state, request, view, operation)
        # Called by hand: nothing else will finish it.
        state = RequestState(engine, Client(engine.identity, engine.snapshot, http))
        self._decide(state, operation)
        if operation == HIT or state.refusal:
            run(finish(state, None))
        return not self._retry

    def _ask_in_view(self, state: RequestState, request: Request, view: Any, operation: str) -> bool:
        self._retry = 0
        if state.engine.clients.has_rules:
            state.expect()
            drf.decide_in_view(state, request)
        refused = state.refusal
        if state.exempt and not refused:
            return True
        if refused is None or refused.status != 403:
            # Once the request is refused, the others only say how long they would make it wait.
            check = self._decide(state, PEEK if refused else operation)
            if state.refusal is None:
                return True
            if not (refused or self._has_last_word(view)):
                # A subclass may yet let the request through, which must then leave no trace of a refusal.
                vars(view).setdefault(_UNFIT, []).append(state.withdraw(check.policy.name))
                state.lift_refusal()
        view.throttled = partial(self._refuse, state, view)
        return not (self._retry or (refused and refused.status == 403))

    def _decide(self, state: RequestState, operation: str) -> PolicyCheck:
        kind: type = self.__class__
        effective = policy_of(kind, self.scope, self.num_requests, self.duration)
        if state.checks:
            effective = self._with_free_name(state, effective)
        # A cache key is any text, and may hold a token.
        check = self._check = build_check(
            state, effective, "drf:" + state.engine.identity.digest(self.key), 1
        )
        now = state.now
        state.use_time(self._own_time(state))
        run(apply(state, [check], operation))
        state.use_time(now)
        self._retry = check.retry
        return check

    def _own_time(self, state: RequestState) -> int | None:
        return state.now if type(self.timer) is BuiltinFunctionType else math.floor(self.now * 1000 + 0.5)

    def _with_free_name(self, state: RequestState, effective: EffectivePolicy) -> EffectivePolicy:
        name, number = effective.policy.name, 1
        while (held := state.checks.get(name)) and (held is not self._check or held.results[0].taken):
            number += 1
            name = f"{effective.policy.name}.{number}"
        return effective if number == 1 else renamed(effective, name)

    def _has_last_word(self, view: Any) -> bool:
        """Whether DRF is sure to refuse the request when this throttle's limit is used up."""
        own, kind = type(self), type(view)
        return (
            own.allow_request in _ASKED_AS_IN_DRF
            and own.throttle_failure is SimpleRateThrottle.throttle_failure
            and own.throttle_success is SimpleRateThrottle.throttle_success
            and own in view.throttle_classes
            and kind.check_throttles.__module__ == kind.throttled.__module__ == "rest_framework.views"
        )

    def _refuse(self, state: RequestState, view: Any, request: Request, wait: float | None) -> None:
        """Stands in for the view's `throttled`, which DRF calls with the longest of the throttles' waits."""
        earlier, unfit = state.refusal, vars(view).get(_UNFIT, [])
        if unfit and not (earlier and earlier.status == 403):
            state.add_checks(unfit)
            state.refuse(refusal_of(state))
        refusal, now = state.refusal, state.now
        assert refusal
        if refusal.status == 429:
            only_ours = all(name.startswith(PREFIX) for name in state.checks)
            if wait is not None and refusal.retry_after is not None:
                refusal.retry_after = wait if only_ours else max(wait, refusal.retry_after)
            if only_ours:
                state.use_time(self._own_time(state))  # what is refunded was charged by this clock
            if not state.client.identified:
                state.client.identify()  # for the log
        if earlier or type(view).throttled.__module__ == "rest_framework.views":
            drf.raise_refusal(state, view, request)
        type(view).throttled(view, request, wait)
        # The view's own `throttled` did not raise, so the request goes on.
        state.lift_refusal()
        state.use_time(now)
        for check in unfit:
            state.withdraw(check.policy.name)


class AnonRateThrottle(throttling.AnonRateThrottle, SimpleRateThrottle):
    """Counts requests that are not authenticated, by address, at the rate of the scope `anon`."""


class UserRateThrottle(throttling.UserRateThrottle, SimpleRateThrottle):
    """Counts by user, else by address, at the rate of the scope `user`."""


class ScopedRateThrottle(throttling.ScopedRateThrottle, SimpleRateThrottle):
    """Counts by user, else by address, at the rate of the view's `throttle_scope`."""


_ASKED_AS_IN_DRF = (SimpleRateThrottle.allow_request, ScopedRateThrottle.allow_request)
