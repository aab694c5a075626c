"""One request's passage through the limiter, shared by its stages."""

from collections.abc import Callable, Mapping
from types import MappingProxyType
from typing import Any

from ratelimit_app.core.counting import PolicyCheck
from ratelimit_app.core.decision import Decision
from ratelimit_app.core.view_traits import NO_VIEW, ViewTraits
from ratelimit_app.engine.engine import Engine
from ratelimit_app.identity.client import Client
from ratelimit_app.policies.compiled import CompiledPolicy

_OWN_COSTS: Mapping[str, Any] = MappingProxyType({})


class RequestState:
    matched = True  # False if a view's own stage opened it before the request was matched to policies

    def __init__(
        self,
        engine: Engine,
        client: Client,
        pending: tuple[CompiledPolicy, ...] | None,
        view: ViewTraits = NO_VIEW,
    ) -> None:
        self.engine = engine
        self.client = client
        self.view = view
        # The policies still to be decided. Empty if only the allow and block rules are; None if nothing is.
        self.pending = pending
        self.costs: Mapping[str, int | Callable[[Any], int]] = _OWN_COSTS  # by policy, where not its own
        self.now = engine.clock.frozen
        self.timeout = engine.conf.store_timeout  # what is left of it
        self.longest_wait: int | None = None  # milliseconds, where not the policies' and the settings' own

        self.checks: dict[str, PolicyCheck] = {}
        self.refusal: Decision | None = None
        self.refused_late = False  # after the view had answered
        self.exempt = False
        self.follows_up = False
        self.shadowed = False  # it met a shadow policy
        self.finished = False
        self.status: int | None = None  # the view's, once it has answered
        self.waited = 0
        self.at = 0  # the store's time at the last answer

    def add_pending(self, policies: tuple[CompiledPolicy, ...]) -> None:
        """However many stages name a policy, it is decided once."""
        self.pending = tuple(dict.fromkeys(self.pending + policies)) if self.pending else policies
