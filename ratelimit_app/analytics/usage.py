"""How much of its limit each client uses. A client counts once in each period, by its peak."""

from bisect import bisect_left
from collections import defaultdict
from heapq import nlargest
from itertools import accumulate
from zlib import crc32

from ratelimit_app.analytics.batch import Visit
from ratelimit_app.analytics.tables import rows, write
from ratelimit_app.core.duration import DAY, HOUR
from ratelimit_app.models.rollups import UsageRollup

# Of more clients than this, those with the lowest hashes are a fair sample.
SAMPLE_SIZE = 1000
_GRAINS = HOUR, DAY


def add(visits: list[Visit]) -> None:
    hours: defaultdict[tuple[int, str, str], dict[str, int]] = defaultdict(dict)
    for client, tier, policies, _, first, _, peaks in visits:
        short_hash = f"{crc32(client.encode()) >> 8:06x}"
        for policy, peak in zip(policies, peaks, strict=True):
            if peak >= 0:
                sample = hours[first - first % HOUR, policy, tier]
                sample[short_hash] = max(peak, sample.get(short_hash, 0))
    if not hours:
        return
    starts = [start for start, _, _ in hours]
    for grain in _GRAINS:
        stored = rows(UsageRollup).filter(grain=grain, start__range=(min(starts) - grain + 1, max(starts)))
        known = {(row.start, row.policy, row.tier): row for row in stored}
        changed: dict[tuple[int, str, str], UsageRollup] = {}
        for (start, policy, tier), sample in hours.items():
            key = start - start % grain, policy, tier
            row = changed.get(key) or known.get(key) or UsageRollup(histogram=[0] * 101)
            _raise_peaks(row, sample)
            changed[key] = row
        values = [(grain, *key, row.histogram, row.sample) for key, row in changed.items()]
        names = "grain", "start", "policy", "tier", "histogram", "sample"
        write(UsageRollup, names, values, replacing=[row.pk for row in changed.values() if row.pk])


def _raise_peaks(row: UsageRollup, peaks: dict[str, int]) -> None:
    sample, histogram = row.sample, row.histogram
    for client, peak in peaks.items():
        before = sample.get(client, -1)
        if peak > before:
            if before >= 0:
                histogram[before] -= 1
            histogram[peak] += 1
            sample[client] = peak
    for client in nlargest(len(sample) - SAMPLE_SIZE, sample):
        histogram[sample.pop(client)] -= 1


def percentile(histogram: list[int], percent: int) -> int:
    """The use that this many percent of clients stayed within."""
    running = list(accumulate(histogram))
    return bisect_left(running, running[-1] * percent / 100)
