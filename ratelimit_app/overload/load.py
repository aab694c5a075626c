"""How loaded this process is, and what that leaves of an adaptive limit."""

from django.http import HttpRequest

from ratelimit_app.conf import Conf
from ratelimit_app.core.policy import Adaptive
from ratelimit_app.policies.snapshot import Snapshot
from ratelimit_app.store.base import Store


class Load:
    def __init__(self, conf: Conf, store: Store) -> None:
        self.level = 0.0

    def observe(self, request: HttpRequest) -> None:
        """Note a request that came from a trusted proxy."""

    def sample(self) -> None:
        """Update the level, on a background thread."""

    def share(self, adaptive: Adaptive, tier: str, snapshot: Snapshot) -> float:
        return 1 - self.level * (1 - adaptive.floor) if tier in adaptive.tiers else 1.0
