"""Which breakers may be open. Only the script knows, so this is a list of those worth asking it about."""

from redis import RedisError

from ratelimit_app.core.clock import process_clock
from ratelimit_app.core.counting import BREAKER, PolicyCheck
from ratelimit_app.overload.board import Board, Notice
from ratelimit_app.store.base import Store


class Breakers:
    def __init__(self, store: Store) -> None:
        self.board = Board(store, "breakers")  # (policy, endpoint, the breaker's key)
        self._store = store
        self._unposted: dict[Notice, float] = {}

    def note_failure(self, charges: dict[str, PolicyCheck], endpoint: str) -> None:
        """A view answered 5xx, which is the only thing that opens a breaker."""
        for name, charge in charges.items():
            if breaker := charge.rule.policy.breaker:
                until = process_clock.time() + (2 * breaker.open_for + breaker.within) / 1000
                for line in charge.lines:
                    if line.counter.kind is BREAKER:
                        self._unposted[name, endpoint, line.key] = until

    def post(self) -> None:
        if self._unposted and not self._store.failing:
            notices, self._unposted = self._unposted, {}
            try:
                self.board.post(notices.copy())
            except RedisError:
                self._unposted = notices | self._unposted
                raise
