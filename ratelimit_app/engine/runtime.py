"""This process's engine: started by its first request, kept fresh, and made anew after a fork."""

import atexit
import os
import threading
from time import monotonic
from typing import Any

from django.conf import settings
from django.core.signals import setting_changed
from django.dispatch import receiver

from ratelimit_app import process
from ratelimit_app.analytics.recorder import Recorder
from ratelimit_app.conf import get_conf
from ratelimit_app.core.clock import process_clock
from ratelimit_app.engine.engine import Engine
from ratelimit_app.identity.cache import ClientCache
from ratelimit_app.identity.context import IdentityContext
from ratelimit_app.models import known_names
from ratelimit_app.models.changes import local_edits
from ratelimit_app.policies.compiled import CompiledPolicy
from ratelimit_app.policies.counters import SLOT_LIFETIME
from ratelimit_app.policies.reload import POLL_SECONDS, Watcher
from ratelimit_app.policies.snapshot import Snapshot
from ratelimit_app.store.factory import open_store


class UnknownPolicy(LookupError):
    """Code names a policy that is not stored."""


class Running:
    def __init__(self) -> None:
        conf = get_conf()
        store = open_store(conf)
        identity = IdentityContext(conf, process_clock, ClientCache())
        self.recorder = Recorder(identity, store)
        self.engine = Engine(identity, store, self.recorder.record)
        self.watcher = Watcher(store, self.publish, identity.directory.forget)
        self.publish(self.engine.snapshot)
        self._stopped = threading.Event()
        process.repeat(self.watcher.poll, POLL_SECONDS, self._stopped)
        process.repeat(self.recorder.flush, 1, self._stopped)
        process.repeat(self.engine.tidy, 0.25, self._stopped)
        process.repeat(self.engine.renew_slots, SLOT_LIFETIME / 3000, self._stopped)
        process.repeat(self.sample_load, 0.5, self._stopped)
        process.repeat(self.exchange_load, 0.5, self._stopped)

    def publish(self, stored: Snapshot) -> None:
        self.stored = stored
        self.engine.snapshot = _pinned or stored
        self.watcher.optional = _pinned is not None

    def sample_load(self) -> None:
        if self.engine.snapshot.adaptive:
            self.engine.load.sample()

    def exchange_load(self) -> None:
        if self.engine.snapshot.adaptive:
            self.engine.load.exchange()

    def stop(self) -> None:
        self._stopped.set()
        self.engine.leases.expire(None, everything=True)
        try:
            self.engine.tidy()
            self.recorder.flush()
        except Exception:
            process.report("exit", "Cannot send the last counts.", exc_info=True)
        self.engine.store.close()


_running: Running | None = None
_starting = threading.Lock()
_pinned: Snapshot | None = None
_left_by_parent: list[Running | None] = []


def running() -> Running | None:
    """None while ENABLED is off."""
    global _running
    if _running is None and get_conf().enabled:
        with _starting:
            _running = _running or Running()
    return _running


def engine() -> Engine | None:
    """The engine with every edit of this process in it. May raise WouldBlock; None while ENABLED is off."""
    current = _running or running()
    if current is None:
        return None
    watcher = current.watcher
    if watcher.edits_seen != local_edits.count or monotonic() > watcher.fresh_until:
        watcher.catch_up()
    return current.engine


def policy_named(engine: Engine, name: str, *, in_view: bool = False) -> CompiledPolicy | None:
    """Return a stored policy, or None if it is off or cannot be known. In production, a view never fails."""
    if policy := engine.snapshot.policies.get(name):
        return policy if policy.active else None
    if engine.snapshot.loaded:
        message = f"There is no policy named {name!r}. Add it in the admin, or with ratelimit_import."
        if not in_view or settings.DEBUG or _pinned:
            raise UnknownPolicy(message)
        process.report(f"missing:{name}", "%s Until then its requests are not limited.", message)
    return None


def pin(snapshot: Snapshot | None) -> Snapshot | None:
    """Use these policies in place of the stored ones, and return those pinned before."""
    global _pinned
    before, _pinned = _pinned, snapshot
    known_names.pin(snapshot.source if snapshot else None)
    if _running:
        _running.publish(_running.stored)
    return before


@atexit.register
def stop(discard: bool = False) -> None:
    global _running
    current, _running = _running, None
    if current:
        if discard:
            current.recorder.discard()
        current.stop()


@receiver(setting_changed)
def _restart(setting: str, **kwargs: Any) -> None:
    if setting in ("RATELIMIT_APP", "CACHES", "SECRET_KEY"):
        stop(discard=True)
        get_conf.cache_clear()


def _forked() -> None:
    global _running, _starting
    # The parent's locks may be held and its sockets are shared, so its engine is neither used nor freed.
    _left_by_parent.append(_running)
    _running, _starting = None, threading.Lock()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_forked)
