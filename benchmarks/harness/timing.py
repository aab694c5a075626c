"""Time cases in many short, interleaved rounds, so that a noisy moment hits them all alike."""

import contextlib
import gc
import ipaddress
import itertools
import random
import statistics
import time

from tqdm import tqdm

CLIENTS = 2000
FIRST_ADDRESS = ipaddress.ip_address("11.0.0.1")


class Case:
    """One thing to time. `send(address)` makes one call for that client, and returns its outcome.

    Every timed call must return `expect`. `context()` is entered around each turn, outside the clock, for
    state that cases cannot share.
    """

    def __init__(self, name, send, *, expect, baseline=None, clients=CLIENTS, context=contextlib.nullcontext):
        self.name = name
        self.send = send
        self.expect = expect
        self.baseline = baseline
        self.context = context
        self.addresses = [str(FIRST_ADDRESS + number) for number in range(clients)]
        self.samples = []
        self._upcoming = itertools.cycle(self.addresses)

    def send_all(self, addresses):
        """The timed loop. An async case overrides this to run it in its event loop."""
        return list(map(self.send, addresses))

    def warm_up(self):
        self.check_outcomes(self.send_all(self.addresses))

    def verify(self):
        """After the timing, prove that the case did its job."""

    def check_outcomes(self, outcomes):
        assert set(outcomes) == {self.expect}, f"{self.name}: got {set(outcomes)}, not {self.expect}"

    def take_turn(self, calls):
        addresses = list(itertools.islice(self._upcoming, calls))
        self.send_all([next(self._upcoming)])  # pays for whatever `context` reloaded
        start = time.perf_counter()
        outcomes = self.send_all(addresses)
        self.samples.append((time.perf_counter() - start) / calls * 1e6)
        self.check_outcomes(outcomes)

    @property
    def total(self):
        """Microseconds a call: the median of the rounds."""
        return statistics.median(self.samples)

    @property
    def overhead(self):
        """Microseconds above the baseline in the same round: the median of the rounds."""
        if self.baseline is None:
            return self.total
        return statistics.median(a - b for a, b in zip(self.samples, self.baseline.samples, strict=True))


def in_tables(tables):
    """Every case of some comparisons, each of which maps our cases to their peers."""
    return [case for table in tables for own, others in table.items() for case in (own, *others)]


def measure(cases, rounds=100, calls=100):
    """Warm up, time and verify the cases and their baselines."""
    cases = list(dict.fromkeys([*cases, *(case.baseline for case in cases if case.baseline)]))
    for case in cases:
        case.samples = []
        with case.context():
            case.warm_up()
    # Otherwise a full collection would walk every case's set-up, on one case's time.
    gc.collect()
    gc.freeze()
    order = random.Random(0)
    for _ in tqdm(range(rounds), unit="round", leave=False, disable=None):
        for case in order.sample(cases, len(cases)):
            with case.context():
                case.take_turn(calls)
    for case in cases:
        with case.context():
            case.verify()
