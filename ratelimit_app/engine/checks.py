"""From a request's pending policies to the charges that the store is asked about."""

import secrets

from ratelimit_app import process
from ratelimit_app.core.counting import BREAKER, RATE, SLOTS, Counter, EffectivePolicy, Line, PolicyCheck
from ratelimit_app.core.decision import Decision
from ratelimit_app.core.rate import LARGEST_AMOUNT
from ratelimit_app.engine.receipts import RECEIPT, unpaid
from ratelimit_app.engine.state import RequestState
from ratelimit_app.identity.keys import endpoint_subject
from ratelimit_app.models.clients import AccessRule
from ratelimit_app.policies.compiled import CompiledPolicy


def plan(state: RequestState, authenticated: bool) -> list[PolicyCheck]:
    """Until DRF has authenticated, what needs an identity stays pending. Safe to repeat after WouldBlock."""
    client, directory = state.client, state.engine.directory
    needs_screening = directory.has_rules or state.view.for_operators or state.exempt
    if needs_screening and _screened(state, authenticated):
        return []
    charges = []
    waiting: tuple[CompiledPolicy, ...] = ()
    for policy in state.pending or ():
        if policy.name in state.checks:
            continue
        overridden = policy.name in directory.personally_overridden
        if (policy.needs_identity or overridden) and not client.identified:
            if not authenticated:
                waiting += (policy,)
                continue
            client.identify()
        if (key := client.key(policy.key)) is not None:
            cost = _cost(state, policy) if state.costs else policy.cost
            charges.append(build_check(state, rule_for(state, policy), key, cost))
    state.pending = waiting if waiting or (directory.has_personal_rules and not authenticated) else None
    return unpaid(state, charges) if RECEIPT in client.http.META else charges


def _screened(state: RequestState, authenticated: bool) -> bool:
    """Whether the request is an operator's, or an allow or block rule settles it."""
    client, directory = state.client, state.engine.directory
    if state.view.for_operators and client.is_operator():
        state.exempt, state.pending = True, None
        return True
    if authenticated and directory.has_personal_rules and not client.identified:
        client.identify()
    access = client.access()
    if access == AccessRule.Action.BLOCK:
        state.refusal, state.pending = Decision(False, retry_after=None, status=403), None
        return True
    if access == AccessRule.Action.ALLOW:
        # An allowed network may still hold a blocked user.
        state.exempt = True
        state.pending = () if directory.has_personal_rules and not authenticated else None
    return state.exempt


def rule_for(state: RequestState, policy: CompiledPolicy) -> EffectivePolicy:
    client, engine = state.client, state.engine
    directory, name, share = engine.directory, policy.name, 1.0
    overridden = name in directory.networks.overridden or name in directory.personally_overridden
    if policy.rule and not overridden:
        return policy.tier_rules.get(client.tier, policy.rule)
    if adaptive := policy.policy.adaptive:
        # Our own holding, and a view's work, are not time spent in the server's queue.
        just_arrived = not (state.waited or state.finished)
        if just_arrived and engine.identity.addresses.from_trusted_proxy(client.http.META):
            engine.load.observe(client.http, client.name)
        share = engine.load.share(adaptive, client.tier, client.snapshot)
    region = client.region if policy.by_region else ""
    return policy.rule_for(client.tier, region, client.overrides(name) if overridden else (), share)


def checked_cost(cost: object) -> int:
    if not isinstance(cost, int) or cost < 0:
        raise ValueError(f"A cost must be a whole number, 0 or more, not {cost!r}.")
    # Larger numbers would lose digits in Lua, and none fits any limit.
    return min(int(cost), 2 * LARGEST_AMOUNT + 1)


def _cost(state: RequestState, policy: CompiledPolicy) -> int:
    cost = state.costs.get(policy.name)
    if callable(cost):
        cost = state.client.ask(cost)
    try:
        return policy.cost if cost is None else checked_cost(cost)
    except ValueError as error:
        # A cost often comes from what the client sent, and must not be a way to go free.
        process.report("cost", "The policy %r is charged its own cost instead: %.200s", policy.name, error)
        return policy.cost


def build_check(state: RequestState, rule: EffectivePolicy, key: str, cost: int) -> PolicyCheck:
    engine = state.engine
    # The braces keep all of a key's counters on one shard of a cluster.
    stem = f"{engine.store.prefix}{{{engine.identity.digest(key) if engine.conf.hash_identities else key}"
    lines = []
    for counter in rule.counters:
        if counter.kind is RATE:
            lines.append(Line(counter, stem + counter.suffix, cost))
        else:
            lines.append(_guard_line(state, counter, stem))
    return PolicyCheck(rule, key, cost, lines)


def _guard_line(state: RequestState, counter: Counter, stem: str) -> Line:
    client, engine = state.client, state.engine
    if counter.kind is BREAKER:
        key = breaker_key(engine.store.prefix, client.route.route if client.route else "", counter)
        return Line(counter, key, 1, engine.identity.digest(client.name))
    return Line(counter, stem + counter.suffix, 1, secrets.token_urlsafe(9) if counter.kind is SLOTS else 0)


def breaker_key(prefix: str, endpoint: str, counter: Counter) -> str:
    """A breaker belongs to a URL pattern, whoever is asking."""
    return f"{prefix}{{{endpoint_subject(endpoint)}{counter.suffix}"
