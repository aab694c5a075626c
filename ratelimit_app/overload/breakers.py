"""Which breakers may be open. Only the script knows, so this is a list of those worth asking it about."""

from redis import RedisError

from ratelimit_app.core.clock import process_clock
from ratelimit_app.core.counting import BREAKER, PolicyCheck
from ratelimit_app.overload.board import Board, Notice
from ratelimit_app.store.base import Store
from ratelimit_app.worker import Worker

_POST_AFTER = 0.25  # seconds


class Breakers:
    def __init__(self, store: Store, worker: Worker) -> None:
        self.board = Board(store, "breakers")  # (policy, endpoint, the breaker's key)
        self._store, self._worker = store, worker
        self._unposted: dict[Notice, float] = {}

    def note_failure(self, checks: dict[str, PolicyCheck], endpoint: str) -> None:
        """A view answered 5xx, which is the only thing that opens a breaker."""
        for name, check in checks.items():
            if breaker := check.policy.breaker:
                until = process_clock.time() + (2 * breaker.open_for + breaker.within) / 1000
                for result in check.results_of(BREAKER):
                    self._unposted[name, endpoint, result.request.key] = until
                self._worker.schedule(self.post, _POST_AFTER)

    def post(self) -> None:
        if notices := self._unposted:
            self._unposted = {}
            try:
                self.board.post(notices.copy())
            except RedisError:
                self._unposted = notices | self._unposted
                self._worker.schedule(self.post, _POST_AFTER)
