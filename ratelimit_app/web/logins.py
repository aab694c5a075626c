"""One try of a password: charged before it is checked, and given back if it was right."""

import math
from collections.abc import Callable
from typing import Any

from django.http import HttpRequest
from django.http.response import HttpResponseBase

from ratelimit_app import compat
from ratelimit_app.core.policy import USERNAME, Mode
from ratelimit_app.engine import runtime
from ratelimit_app.engine.engine import Engine
from ratelimit_app.engine.pipeline import decide, finish
from ratelimit_app.engine.refunds import adjust, changes_for
from ratelimit_app.engine.state import RequestState
from ratelimit_app.engine.steps import run
from ratelimit_app.identity.login_client import LoginClient
from ratelimit_app.policies.compiled import CompiledPolicy
from ratelimit_app.policies.matching import Target, ruled_out_by
from ratelimit_app.web.drf import join_view
from ratelimit_app.web.known_devices import Device
from ratelimit_app.web.requests import LOGINS, STATE, UNSEEN, current_request, host_of, join

_NEED_NO_REQUEST = {USERNAME, "global"}


class Login:
    """It has states of its own, since one request can try many passwords, and each is charged."""

    def __init__(
        self, engine: Engine, http: HttpRequest | None, name: str, policies: tuple[CompiledPolicy, ...]
    ) -> None:
        self._engine, self._http, self._name, self._policies = engine, http or HttpRequest(), name, policies
        self._charged: list[RequestState] = []
        self._right = False
        self.state = self._decide(self._client(), policies)  # the one that has the last word
        self._device = Device(engine, self.state.client, name) if http and self.state.checks else None
        if self._device and self._device.known_as:
            self.state = self._with_own_counters(self.state, self._client(self._device.known_as))

    def _client(self, known_as: str = "") -> LoginClient:
        return LoginClient(self._engine.identity, self._engine.snapshot, self._http, self._name, known_as)

    def _decide(self, client: LoginClient, policies: tuple[CompiledPolicy, ...]) -> RequestState:
        state = RequestState(self._engine, client, policies)
        run(decide(state))
        self._charged.append(state)
        return state

    def _with_own_counters(self, shared: RequestState, client: LoginClient) -> RequestState:
        """Charge both, and pass if either has room. So resetting the shared counters frees everyone."""
        checks = shared.checks
        apart = {name for name, check in checks.items() if client.key(check.policy.key) != check.key}
        if any(
            check.retry and not check.effective.shadow for name, check in checks.items() if name not in apart
        ):
            return shared
        # A stage that refuses has taken nothing, so then the other policies are still to be charged.
        own = self._decide(
            client, tuple(each for each in self._policies if shared.refusal or each.name in apart)
        )
        if not any(checks[name].retry for name in apart) or _wait(own) > _wait(shared):
            return shared
        own.add_checks([check for name, check in checks.items() if name not in own.checks])
        return own

    def succeed(self, *, certain: bool) -> None:
        """Unless it is `certain` that the password was this name's, the device does not become known."""
        self._right = True
        self._device = self._device if certain else None
        for state in self._charged:
            changes = [each for check in state.checks.values() for each in changes_for(check, None, True)]
            run(adjust(state, changes))
        if self._device:
            self._device.remember_address()

    def report_to(self, request: RequestState, response: HttpResponseBase) -> None:
        for check in self.state.checks.values():
            # A wrong password stays charged whatever becomes of the request. A right one leaves the headers
            # to the request's own limits.
            shown = [each for each in check.results if each.retry or not self._right]
            check.results = [each if each.retry else each._replace(taken=0) for each in shown]
        request.include(self.state)
        if self._right and self._device and any(each.policy.mode is Mode.ENFORCE for each in self._policies):
            self._device.remember_browser(response)


def _wait(state: RequestState) -> float:
    return (state.refusal.retry_after or math.inf) if state.refusal else 0


def begin_logins(request: Any, names: Callable[[], list[str]]) -> list[Login]:
    """Charge a try to each name, since any could be the one that a backend goes by.

    `request` is whatever `authenticate` was given.
    """
    engine = runtime.engine()
    if not (engine and engine.snapshot.logins):
        return []
    given = compat.django_request(request)
    http = current_request.get() or (given if isinstance(given, HttpRequest) else None)
    if not (policies := _selecting(engine, http)):
        return []
    logins = [Login(engine, http, name, policies) for name in names()]
    if http and _will_be_closed(engine, http, request):
        vars(http).setdefault(LOGINS, []).extend(logins)
    else:
        for login in logins:
            run(finish(login.state, None))
    return logins


def _selecting(engine: Engine, http: HttpRequest | None) -> tuple[CompiledPolicy, ...]:
    policies = engine.snapshot.logins
    if http is None:
        return tuple(each for each in policies if _NEED_NO_REQUEST.issuperset(each.key))
    target = Target(http.method or "", http.path_info, host=host_of(http))
    return tuple(each for each in policies if not ruled_out_by(each.policy, target))


def _will_be_closed(engine: Engine, http: HttpRequest, request: Any) -> bool:
    """Whether anything of ours will see the response. Where something can, this arranges it."""
    state = getattr(http, STATE, UNSEEN)
    if state is None:
        join(engine, http)
    elif state is not UNSEEN:
        return not state.finished
    elif current_request.get() is None:
        if not (view := getattr(request, "parser_context", {}).get("view")):
            return False
        join_view(engine, request, view)
    return True
