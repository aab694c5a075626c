"""Adds a batch to the tables, in one transaction and at most once."""

from collections import Counter, defaultdict
from operator import attrgetter
from typing import Any

from ratelimit_app.analytics import follow_ups, top_clients, usage
from ratelimit_app.analytics.batch import MEASURES, Batch, Refusal, Totals
from ratelimit_app.analytics.tables import ERROR, as_datetime, chunks, note, now, rows, sole_writer, write
from ratelimit_app.core.counting import NEVER
from ratelimit_app.core.duration import DAY, HOUR, MINUTE
from ratelimit_app.models.log import ThrottleLog
from ratelimit_app.models.rollups import (
    ALL_POLICIES,
    ALL_TIME,
    EndpointRollup,
    Receipt,
    TrafficRollup,
)

GRAINS = MINUTE, HOUR, DAY
_ENDPOINT_MEASURES = "requests", "refused"

_Sums = defaultdict[tuple[Any, ...], Counter[str]]


def add(batch: Batch) -> int:
    """Return how many requests this added: none if the batch was added before."""
    visits, refusals = batch.read_details()
    with sole_writer():
        if rows(Receipt).filter(token=batch.token).exists():
            return 0
        rows(Receipt).create(token=batch.token)
        _add_totals(batch.totals + follow_ups.follow(visits, refusals))
        _log(refusals)
        top_clients.add(visits, refusals)
        usage.add(visits)
        note({ERROR + name: at for name, at in batch.errors.items()})
    return sum(count for key, count in batch.totals.items() if (key[1], key[3]) == (ALL_POLICIES, "requests"))


def close_waits() -> None:
    """Call when no batch is waiting, or a client's return could still be on its way."""
    with sole_writer():
        _add_totals(follow_ups.give_up_on(now()))


def _log(refusals: list[Refusal]) -> None:
    copied = "client", "path", "method", "policy", "tier", "endpoint", "outcome", "shadow"
    copy = attrgetter(*copied)
    values = [
        (
            *copy(each),
            as_datetime(each.first),
            None if each.retry == NEVER else each.retry / 1000,
            each.requests,
        )
        for each in refusals
    ]
    write(ThrottleLog, (*copied, "at", "retry_after", "count"), values)


def _add_totals(totals: Totals) -> None:
    traffic: _Sums = defaultdict(Counter)
    endpoints: _Sums = defaultdict(Counter)
    for (minute, policy, tier, measure, endpoint), count in totals.items():
        traffic[ALL_TIME, 0, policy, tier][measure] += count
        for grain in GRAINS:
            key = grain, minute - minute % grain, policy, tier
            traffic[key][measure] += count
            if measure in _ENDPOINT_MEASURES:
                endpoints[*key, endpoint][measure] += count
    _increase(TrafficRollup, ("grain", "start", "policy", "tier"), MEASURES, traffic)
    _increase(EndpointRollup, ("grain", "start", "policy", "tier", "endpoint"), _ENDPOINT_MEASURES, endpoints)


def _increase(model: type[Any], names: tuple[str, ...], measures: tuple[str, ...], sums: _Sums) -> None:
    known = {}
    for grain in {key[0] for key in sums}:
        stored = rows(model).filter(grain=grain, policy__in={key[2] for key in sums})
        for starts in chunks(list({key[1] for key in sums if key[0] == grain})):
            for values in stored.filter(start__in=starts).values_list(*names, "pk", *measures):
                known[values[: len(names)]] = values[len(names) :]
    changed, replaced = [], []
    for key, counts in sums.items():
        if key in known:
            pk, *before = known[key]
            replaced.append(pk)
            counts.update(dict(zip(measures, before, strict=True)))
        changed.append((*key, *(counts[measure] for measure in measures)))
    write(model, names + measures, changed, replaced)
