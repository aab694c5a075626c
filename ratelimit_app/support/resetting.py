"""Clearing usage and bans. Requests in flight keep their slots, and breakers stay as they are."""

import re
from collections.abc import Iterable, Iterator
from contextlib import suppress
from typing import NamedTuple

from django.utils.translation import gettext as _

from ratelimit_app.analytics.recorder import STORE_FAULTS
from ratelimit_app.core.counting import BAN, EffectivePolicy, PolicyCheck
from ratelimit_app.core.policy import Algorithm, Limit, Policy
from ratelimit_app.core.rate import MONTH, Rate, parse_rate
from ratelimit_app.engine.checks import build_check
from ratelimit_app.engine.engine import Engine
from ratelimit_app.engine.state import RequestState
from ratelimit_app.limiter import operations
from ratelimit_app.models import Override
from ratelimit_app.models.changes import database
from ratelimit_app.policies.compiled import CompiledPolicy
from ratelimit_app.policies.counters import build_effective
from ratelimit_app.quotas.checkpoints import forget_quotas
from ratelimit_app.store.base import RESET, UNANSWERED, Call
from ratelimit_app.store.redis import SharedStore
from ratelimit_app.support.client_query import SupportError
from ratelimit_app.support.counter_keys import MOST_KEYS, counter_keys, key_of
from ratelimit_app.support.simulated_client import SimulatedClient
from ratelimit_app.support.usage import KEYS_PER_CALL, report_on

# How the keys of rates and bans end: see policies/counters.py.
_USAGE_OR_BAN = re.compile(rb"\}:[^:}]+:(?:ban|[a-z]\d+[a-z]+)\Z")


class Reset(NamedTuple):
    cleared: list[str]  # the policies in which the client has a counter of its own
    warning: str = ""  # if some of its counters were out of reach


def reset_client(client: SimulatedClient, policies: Iterable[CompiledPolicy]) -> Reset:
    """Clear the counters that are this client's alone."""
    cleared, capped = [], []
    for policy in policies:
        keys = counter_keys(client, policy.policy)
        own = [parts for parts in keys.found if any(part.own for part in parts)]
        if own and keys.capped:
            capped.append(policy.name)
        certain = any(all(part.likely for part in parts if part.own) for parts in own)
        if certain or (own and any(key.own for key, _usage in report_on(client, policy).counters)):
            cleared.append(policy.name)
        reset_counters(client, policy.policy, [key_of(parts) for parts in own])
    if not capped:
        return Reset(cleared)
    warning = _(
        "In %(policies)s, stopped at the first %(most)d of the client's possible counters, so usage may "
        "remain. ratelimit_reset --policy NAME, with no client, clears the whole policy."
    )
    return Reset(cleared, warning % {"policies": ", ".join(capped), "most": MOST_KEYS})


def reset_counters(client: SimulatedClient, policy: Policy, keys: list[str]) -> None:
    rule = _every_counter(policy)
    size = max(1, KEYS_PER_CALL * 4 // max(1, len(rule.counters)))
    for start in range(0, len(keys), size):
        state = RequestState(client.engine, client, None)
        charges = [build_check(state, rule, key, 0) for key in keys[start : start + size]]
        lines = [line for charge in charges for line in charge.lines]
        for step in operations.reset(state, PolicyCheck(rule, keys[start], 0, lines)):
            step.run()
            if isinstance(step, Call) and step.operation == RESET:
                _must_be_answered(step)


def lift_ban(client: SimulatedClient, policy: Policy, key: str) -> None:
    """Usage stays, and the refusals that led to the ban are forgotten."""
    engine = client.engine
    state = RequestState(engine, client, None)
    lines = build_check(state, _every_counter(policy), key, 0).lines
    if bans := [line for line in lines if line.counter.kind is BAN]:
        call = Call(engine.store, RESET, bans, state.timeout, state.now)
        call.run()
        _must_be_answered(call)


def _every_counter(policy: Policy) -> EffectivePolicy:
    """Any tier or override may have counted under a key, with any algorithm that its period allows."""
    rates = [limit.rate for limit in policy.limits]
    overrides = Override.objects.using(database()).filter(policy=policy.name)
    for text in overrides.values_list("rate", flat=True).distinct():
        with suppress(ValueError):
            rates.append(parse_rate(text))
    limits = [
        Limit(Rate(1, period), algorithm)
        for period in {rate.period for rate in rates if rate}
        for algorithm in ([Algorithm.FIXED_WINDOW] if period == MONTH else Algorithm)
    ]
    return build_effective(policy, limits)


def _must_be_answered(call: Call) -> None:
    if call.verdict == UNANSWERED:
        raise _store_is_down()


def _store_is_down() -> SupportError:
    return SupportError(_("Redis does not answer, so this was not done, or only in part. Try again."))


def reset_everyone(engine: Engine, policy: str | None = None) -> Iterator[int]:
    """Search Redis for the counters of one policy or of all, and yield how many each step deleted."""
    store = engine.store
    if not isinstance(store, SharedStore):
        if policy:
            raise SupportError(_("The memory store cannot be searched. Name a client, or reset everything."))
        store.clear()
    else:
        try:
            store.redis.ping()
            forget_quotas(store, policy=policy)
            for shard in store.shards().values():
                for keys in store.scan(shard, f"{{*}}:{policy or '*'}:*"):
                    pipeline = shard.pipeline(transaction=False)
                    for key in filter(_USAGE_OR_BAN.search, keys):
                        pipeline.unlink(key)
                    yield sum(pipeline.execute())
        except STORE_FAULTS as error:
            raise _store_is_down() from error
    engine.refusals.clear()
