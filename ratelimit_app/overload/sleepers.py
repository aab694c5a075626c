"""How many requests may wait at once, where waiting holds a worker."""

import os
import secrets
import socket
import sys
import traceback
from types import FrameType
from typing import NamedTuple

from django.core.handlers.asgi import ASGIRequest
from django.http import HttpRequest

from ratelimit_app import process
from ratelimit_app.conf import Conf
from ratelimit_app.core.counting import SLOTS, Counter, Line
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


def seats(conf: Conf, store: Store, request: HttpRequest | None) -> list[Line]:
    """The slots that a request must hold while it sleeps: none if it occupies no worker."""
    if not (server := _server(request)):
        return []
    cap = server.processes * server.threads // 2 if conf.max_sleepers is None else conf.max_sleepers
    if store.redis is None:
        # This process cannot see the others' sleepers, so it keeps to its own share.
        cap //= server.processes
    caps = {"all": cap}
    if server.processes > 1 and 1 < server.threads <= cap and conf.max_sleepers is None:
        # A threaded worker goes on accepting connections when all its threads are asleep.
        caps[str(os.getpid())] = server.threads - 1

    stem = f"{store.prefix}{{sleepers:{socket.gethostname()}:{os.getppid()}}}"
    lifetime, name = round(conf.max_wait * 1000) + _MARGIN, secrets.token_urlsafe(9)
    return [
        Line(Counter(SLOTS, "", f"{SLOTS} {most} {lifetime} 0 0 e n sleepers"), f"{stem}:{whose}", 1, name)
        for whose, most in caps.items()
    ]


def _server(request: HttpRequest | None) -> Server | None:
    """WSGI has no way to ask a server its size, but the server is on the stack of its requests."""
    on_loop = process.thread.on_event_loop
    if isinstance(request, ASGIRequest):
        return None if on_loop else _ELASTIC
    frames = _frames_by_module(sys._getframe())
    if not (on_loop or "asgiref.sync" in frames):
        return _wsgi_server(frames)
    # Under WSGI, async code runs in another thread, while the worker waits for it.
    return _wsgi_server(_frames_by_module(*sys._current_frames().values())) or (None if on_loop else _ELASTIC)


def _frames_by_module(*stacks: FrameType) -> dict[str, FrameType]:
    frames = (frame for stack in stacks for frame, _ in traceback.walk_stack(stack))
    return {frame.f_globals.get("__name__", ""): frame for frame in frames}


def _wsgi_server(frames: dict[str, FrameType]) -> Server | None:
    for module in _GUNICORN_WORKERS:
        if module in frames and (cfg := getattr(frames[module].f_locals.get("self"), "cfg", None)):
            return Server(cfg.workers, cfg.worker_connections if module.endswith("async") else cfg.threads)
    if not frames.keys().isdisjoint(_THREAD_FOR_EACH_REQUEST):
        return _ELASTIC
    if not (handler := frames.get("django.core.handlers.wsgi")):
        return None
    if uwsgi := sys.modules.get("uwsgi"):
        return Server(uwsgi.numproc, uwsgi.cores)
    environ = handler.f_locals.get("environ", {})
    return _UNKNOWN if environ.get("wsgi.multithread") or environ.get("wsgi.multiprocess") else Server(1, 1)
