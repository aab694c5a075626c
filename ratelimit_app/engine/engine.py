"""All that requests share. A process has one live engine; a replay builds its own."""

import weakref
from collections import deque
from collections.abc import Callable
from functools import cached_property

from ratelimit_app.core.counting import SLOTS, Event, Line
from ratelimit_app.core.policy import PolicySet
from ratelimit_app.engine.leases import Leases
from ratelimit_app.engine.refusal_cache import RefusalCache
from ratelimit_app.identity.context import IdentityContext
from ratelimit_app.overload.breakers import Breakers
from ratelimit_app.overload.load import Load
from ratelimit_app.policies.snapshot import Snapshot
from ratelimit_app.store.base import ADJUST, Call, Store
from ratelimit_app.store.memory import MemoryStore

_LINES_PER_CALL = 100


class Engine:
    sends_signals = True

    def __init__(self, identity: IdentityContext, store: Store, record: Callable[[Event], None]) -> None:
        self.identity = identity
        self.conf = identity.conf
        self.clock = identity.clock
        self.directory = identity.directory
        self.store = store
        self.record = record
        self.longest_sleep = round(self.conf.max_wait * 1000)
        self.snapshot = Snapshot(PolicySet(), loaded=False)
        self.load = Load(self.conf, store)
        self.breakers = Breakers(store)
        self.refusals = RefusalCache()
        # Adjustments that no request is left to send. Each line names its store.
        self.unsent: deque[Line] = deque(maxlen=10_000)
        self.leases = Leases(self.unsent.append)
        # Held weakly, so that a slot whose request is gone lapses.
        self.slots: weakref.WeakValueDictionary[int | str, Line] = weakref.WeakValueDictionary()

    @cached_property
    def fallback(self) -> MemoryStore:
        """Where this process counts while the store does not answer."""
        return MemoryStore()

    def tidy(self) -> None:
        """Give back lapsed leases, and send what requests left behind."""
        self.leases.expire(self.clock.frozen)
        lines = [self.unsent.popleft() for _ in range(len(self.unsent))]
        for store in {line.store for line in lines}:
            own = [line for line in lines if line.store is store]
            for start in range(0, len(own), _LINES_PER_CALL):
                batch = own[start : start + _LINES_PER_CALL]
                Call(store, ADJUST, batch, self.conf.store_timeout, self.clock.frozen).run()
        self.breakers.post()

    def keep_renewing(self, lines: list[Line]) -> None:
        """Note the slots that these lines took."""
        for line in lines:
            if line.counter.kind is SLOTS and line.taken:
                self.slots[line.extra] = line

    def renew_slots(self) -> None:
        for reference in self.slots.valuerefs():
            if slot := reference():
                self.unsent.append(slot.adjustment(0))
