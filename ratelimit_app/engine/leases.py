"""Units that this process has paid for ahead, and spends without asking the store."""

import threading
from collections.abc import Callable
from dataclasses import dataclass

from ratelimit_app.core.clock import steady_milliseconds
from ratelimit_app.core.counting import Line
from ratelimit_app.core.policy import Algorithm
from ratelimit_app.store.base import Call

LIFETIME = 1000
_MOST_LEASES = 10_000


@dataclass(slots=True)
class _Lease:
    payment: Line
    units: int
    spent: int
    since: int
    until: int
    clock_offset: int  # from this process's time to the store's

    def next_batch(self, now: int) -> int:
        """Enough for half a lifetime at the pace just seen, but never more than double."""
        batch = min(self.spent * LIFETIME // 2 // max(1, now - self.since), 2 * self.spent)
        if batch:
            self.spent = 0  # or each request that arrives before the answer would take a batch too
        return batch

    def stands_for(self, other: "_Lease") -> bool:
        """Whether it is for the same limit in the same store, and had not lapsed when the other began."""
        own, others = self.payment, other.payment
        return own.counter is others.counter and own.store is others.store and other.since < self.until


class Leases:
    def __init__(self, give_back: Callable[[Line], None]) -> None:
        self._give_back = give_back
        self._leases: dict[str, _Lease] = {}
        self._lock = threading.Lock()

    def spend(self, call: Call, now: int) -> None:
        """Answer the lines that leases cover, and leave the others in the call, to ask for a batch."""
        uncovered = []
        with self._lock:
            for line in call.lines:
                lease = self._leases.get(line.key) if line.counter.leased else None
                if not lease or lease.payment.counter is not line.counter:
                    uncovered.append(line)
                elif lease.since <= now < lease.until and lease.units >= line.cost:
                    lease.units -= line.cost
                    lease.spent += line.cost
                    payment = lease.payment
                    line.taken, line.remaining = line.cost, payment.remaining + lease.units
                    line.reset, line.mark, line.store = payment.reset, payment.mark, payment.store
                    call.at = now + lease.clock_offset
                else:
                    line.extra = lease.next_batch(now)
                    uncovered.append(line)
        call.lines = uncovered

    def keep(self, call: Call, sent_at: int) -> None:
        """Keep what an admitted call paid for beyond its own cost."""
        for line in call.lines:
            if not (line.counter.leased and line.taken):
                continue
            limit = line.counter.limit
            windowed = limit and limit.algorithm is not Algorithm.TOKEN_BUCKET
            lifetime = min(LIFETIME, line.reset - call.at) if windowed else LIFETIME
            payment = line.adjustment(0)
            payment.remaining, payment.reset, payment.mark = line.remaining, line.reset, line.mark
            units = line.taken - line.cost
            line.taken, line.remaining = line.cost, line.remaining + units
            lease = _Lease(payment, units, line.cost, sent_at, sent_at + lifetime, call.at - sent_at)
            with self._lock:
                self._keep_larger(line.key, lease)

    def restore(self, line: Line, units: int) -> bool:
        """Take units back into the lease that they came from, if it still stands."""
        with self._lock:
            lease = self._leases.get(line.key)
            if not lease or lease.payment.mark != line.mark or lease.payment.store is not line.store:
                return False
            lease.units += units
            line.taken, line.remaining = line.taken - units, line.remaining + units
            return True

    def expire(self, frozen: int | None, everything: bool = False) -> None:
        now = steady_milliseconds(frozen)
        with self._lock:
            for key, lease in list(self._leases.items()):
                if everything or not lease.since <= now < lease.until:
                    self._end(key)

    def drop(self, key: str) -> None:
        """Forget a lease whose counter was reset, and so is owed nothing."""
        with self._lock:
            self._leases.pop(key, None)

    def _keep_larger(self, key: str, new: _Lease) -> None:
        """Answers come in any order, and one without a batch must not end the lease that another began."""
        old = self._leases.get(key)
        if old and old.stands_for(new) and old.units >= new.units:
            old.spent += new.spent
            self._return_units(new)
            return
        self._end(key)
        self._leases[key] = new
        if len(self._leases) > _MOST_LEASES:
            self._end(key)

    def _end(self, key: str) -> None:
        if lease := self._leases.pop(key, None):
            self._return_units(lease)

    def _return_units(self, lease: _Lease) -> None:
        if lease.units:
            self._give_back(lease.payment.adjustment(-lease.units))
