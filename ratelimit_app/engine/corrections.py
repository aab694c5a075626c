"""Correcting an earlier stage, which charged before the view said who is asking or what it costs."""

from collections.abc import Sequence

from django.http import HttpRequest
from django.utils.functional import SimpleLazyObject

from ratelimit_app.core.blocking import WouldBlock
from ratelimit_app.core.counting import PolicyCheck
from ratelimit_app.engine.checks import effective_policy
from ratelimit_app.engine.refunds import withdraw
from ratelimit_app.engine.state import RequestState
from ratelimit_app.engine.steps import InThread, Steps
from ratelimit_app.policies.compiled import CompiledPolicy

Costs = Sequence[tuple[CompiledPolicy, object]]  # None leaves a policy's cost as it is


def correct(state: RequestState, policies: Costs) -> Steps:
    """Withdraw what an earlier stage charged at another cost, or before it was known who is asking."""
    try:
        outdated = _outdated(state, policies)
    except WouldBlock:
        yield (step := InThread(_outdated, state, policies))
        outdated = step.result
    for name in outdated:
        yield from withdraw(state, name)


def _outdated(state: RequestState, policies: Costs) -> set[str]:
    client = state.client
    if again := client.identified and not state.view.drf and _signed_in_by_view(client.http):
        client.identify()
    return {
        policy.name
        for policy, cost in policies
        if (check := state.checks.get(policy.name))
        and (cost not in (None, check.cost) or (again and _was_anothers(state, policy, check)))
    }


def _signed_in_by_view(request: HttpRequest) -> bool:
    """As django-ninja does it, or a decorator that checks a token. A session's user is a lazy object."""
    given = vars(request)
    return "auth" in given or ("user" in given and not issubclass(type(given["user"]), SimpleLazyObject))


def _was_anothers(state: RequestState, policy: CompiledPolicy, check: PolicyCheck) -> bool:
    if state.client.key(policy.key) != check.key:
        return True
    counters = effective_policy(state, policy).counters
    return [counter.encoded for counter in counters] != [
        counter.encoded for counter in check.effective.counters
    ]
