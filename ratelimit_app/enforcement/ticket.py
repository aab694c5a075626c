"""One request's passage through the limiter, shared by its stages."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

from ratelimit_app.core.counting import Charge
from ratelimit_app.core.decision import Decision
from ratelimit_app.enforcement.engine import Engine
from ratelimit_app.enforcement.view_traits import NO_VIEW, ViewTraits
from ratelimit_app.identity.client import Client
from ratelimit_app.policies.compiled import CompiledPolicy


class Ticket:
    # Defaults stand on the class, so that a plain request sets none of them.
    costs: Mapping[str, int | Callable[[Any], int]] = MappingProxyType({})  # by policy, where not its own
    refusal: Decision | None = None
    refused_late = False  # after the view had answered
    exempt = False
    follows_up = False
    finished = False
    status: int | None = None  # the view's, once it has answered
    longest_wait: int | None = None  # milliseconds, where not the policies' and the settings' own
    waited = 0
    at = 0  # the store's time at the last answer

    def __init__(
        self,
        engine: Engine,
        client: Client,
        pending: tuple[CompiledPolicy, ...] | None,
        view: ViewTraits = NO_VIEW,
    ) -> None:
        self.engine = engine
        self.client = client
        # The policies still to be decided. Empty if only the allow and block rules are; None if nothing is.
        self.pending = pending
        self.view = view
        self.charges: dict[str, Charge] = {}
        self.now = engine.clock.frozen
        self.timeout = engine.conf.store_timeout  # what is left of it

    def add_pending(self, policies: tuple[CompiledPolicy, ...]) -> None:
        """However many stages name a policy, it is decided once."""
        self.pending = tuple(dict.fromkeys(self.pending + policies)) if self.pending else policies
