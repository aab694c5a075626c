"""What a refused client did next. Each wait that it was told to make gets one verdict."""

from collections import Counter, defaultdict
from typing import NamedTuple

from ratelimit_app.analytics.batch import Refusal, Totals, Visit
from ratelimit_app.analytics.tables import rows, write
from ratelimit_app.core.counting import NEVER
from ratelimit_app.core.duration import MINUTE
from ratelimit_app.models.rollups import ALL_POLICIES, Wait

# A client has left if it is not seen for this long after its wait was over.
PATIENCE = 15 * MINUTE
MOST_FOLLOWED = 5000


class _Step(NamedTuple):
    at: int
    retry: int = 0  # 0 unless the request was refused
    tier: str = ""


def follow(visits: list[Visit], refusals: list[Refusal]) -> Totals:
    steps: defaultdict[tuple[str, str], list[_Step]] = defaultdict(list)
    stored = {(wait.client, wait.policy): wait for wait in rows(Wait)} if visits or refusals else {}
    for refusal in refusals:
        key = refusal.client, refusal.policy
        followed = key in stored or len(stored) < MOST_FOLLOWED
        if followed and not refusal.shadow and refusal.retry != NEVER:
            own = steps[key]
            own.append(_Step(refusal.first, refusal.retry, refusal.tier))
            if refusal.requests > 1:
                own.append(
                    _Step(refusal.last, max(1, refusal.first + refusal.retry - refusal.last), refusal.tier)
                )
    for visit in visits:
        for policy in visit.policies:
            if (key := (visit.client, policy)) in steps or key in stored:
                steps[key] += _Step(visit.first), _Step(visit.last)

    verdicts: Totals = Counter()
    changed, replaced, room = [], [], MOST_FOLLOWED - len(stored)
    for key, own in steps.items():
        if before := stored.get(key):
            replaced.append(before.pk)
            room += 1
        # At the same instant, the request that passed came before the one that was refused.
        if room > 0 and (wait := _walk(key, before, sorted(own), verdicts)):
            changed.append((*key, wait.tier, wait.since, wait.until, wait.broken))
            room -= 1
    write(Wait, ("client", "policy", "tier", "since", "until", "broken"), changed, replaced)
    return verdicts


def give_up_on(now: int) -> Totals:
    verdicts: Totals = Counter()
    overdue = rows(Wait).filter(until__lt=now - PATIENCE)
    for wait in overdue.filter(broken=False):
        _count(verdicts, wait, "gave_up")
    overdue.delete()
    return verdicts


def _walk(key: tuple[str, str], wait: Wait | None, steps: list[_Step], verdicts: Totals) -> Wait | None:
    for at, retry, tier in steps:
        if wait and at >= wait.until:
            if not wait.broken:
                _count(verdicts, wait, "came_back" if at <= wait.until + PATIENCE else "gave_up")
            wait = None
        elif wait and not wait.broken and (retry or at > wait.since):
            wait.broken = True
            _count(verdicts, wait, "retried_early")
        if retry and not wait:
            wait = Wait(client=key[0], policy=key[1], tier=tier, since=at, until=at + retry)
    return wait


def _count(verdicts: Totals, wait: Wait, verdict: str) -> None:
    for policy in ALL_POLICIES, wait.policy:
        verdicts[wait.since - wait.since % MINUTE, policy, wait.tier, verdict, ""] += 1
