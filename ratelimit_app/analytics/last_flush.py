"""uvicorn ends by raising SIGTERM again, which skips `atexit`, and Django takes no lifespan events."""

import asyncio
import signal
from collections.abc import Callable
from typing import Any


def after_uvicorn_stops(job: Callable[[], None]) -> None:
    """Run a job once the last request is answered. Does nothing under any other server."""
    server: Any = getattr(signal.getsignal(signal.SIGTERM), "__self__", None)
    if type(server).__module__ != "uvicorn.server":
        return
    shut_down = server.shutdown

    async def shutdown(*args: Any, **kwargs: Any) -> None:
        await shut_down(*args, **kwargs)
        await asyncio.to_thread(job)

    server.shutdown = shutdown
