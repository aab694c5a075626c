"""How many requests may wait at once, where waiting holds a worker."""

import os
import secrets
import socket
import sys
from collections.abc import Callable
from typing import Any, NamedTuple

from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest

from ratelimit_app import compat
from ratelimit_app.conf import Conf
from ratelimit_app.core.blocking import on_event_loop
from ratelimit_app.core.counting import SLOTS, CounterRequest, CounterSpec
from ratelimit_app.store.base import Store

# Milliseconds that a seat outlives MAX_WAIT, if nobody frees it.
_MARGIN = 2000
_GUNICORN_WORKERS = "gunicorn.workers.sync", "gunicorn.workers.gthread", "gunicorn.workers.base_async"
_THREAD_FOR_EACH_REQUEST = "django.core.servers.basehttp", "django.test.client"


class Server(NamedTuple):
    processes: int
    threads: int  # in each process


# It starts threads as it needs them, so only memory limits its sleepers.
_ELASTIC = Server(1, 400)
# All that is known is that it can serve two requests at once.
_UNKNOWN = Server(1, 2)


def seats(conf: Conf, store: Store, request: HttpRequest | None) -> list[CounterRequest]:
    """The slots that a request must hold while it sleeps: none if it occupies no worker."""
    if not (server := _server(request)):
        return []
    cap = server.processes * server.threads // 2 if conf.max_sleepers is None else conf.max_sleepers
    if not store.shared:
        # This process cannot see the others' sleepers, so it keeps to its own share.
        cap //= server.processes
    caps = {"all": cap}
    if server.processes > 1 and 1 < server.threads <= cap and conf.max_sleepers is None:
        # A threaded worker goes on accepting connections when all its threads are asleep.
        caps[str(os.getpid())] = server.threads - 1

    stem = f"{store.prefix}{{sleepers:{socket.gethostname()}:{os.getppid()}}}"
    lifetime, name = round(conf.max_wait * 1000) + _MARGIN, secrets.token_urlsafe(9)
    return [
        CounterRequest(
            CounterSpec(SLOTS, "", f"{SLOTS} {most} {lifetime} 0 0 e n sleepers"), f"{stem}:{whose}", 1, name
        )
        for whose, most in caps.items()
    ]


def _server(request: HttpRequest | None) -> Server | None:
    """WSGI has no way to ask a server its size, but the server is on the stack of its requests."""
    on_loop = on_event_loop.get()
    if isinstance(request, ASGIRequest):
        return None if on_loop else _ELASTIC
    calls = compat.locals_by_module(all_threads=False)
    if not (on_loop or calls("asgiref.sync") is not None):
        return _wsgi_server(calls)
    # Under WSGI, async code runs in another thread, while the worker waits for it.
    return _wsgi_server(compat.locals_by_module(all_threads=True)) or (None if on_loop else _ELASTIC)


def _wsgi_server(calls: Callable[[str], dict[str, Any] | None]) -> Server | None:
    for module in _GUNICORN_WORKERS:
        if cfg := getattr((calls(module) or {}).get("self"), "cfg", None):
            return Server(cfg.workers, cfg.worker_connections if module.endswith("async") else cfg.threads)
    if any(calls(module) is not None for module in _THREAD_FOR_EACH_REQUEST):
        return _ELASTIC
    if (handler := calls("django.core.handlers.wsgi")) is None:
        return None
    if uwsgi := sys.modules.get("uwsgi"):
        return Server(uwsgi.numproc, uwsgi.cores)
    environ = handler.get("environ", {})
    return _UNKNOWN if environ.get("wsgi.multithread") or environ.get("wsgi.multiprocess") else Server(1, 1)
