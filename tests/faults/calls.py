"""Asking a store directly, from threads or from tasks."""

import asyncio
import contextlib
import itertools
import threading
import time
from concurrent.futures import ThreadPoolExecutor

from django.test import override_settings

from ratelimit_app.conf import Conf
from ratelimit_app.core.budget import Budget
from ratelimit_app.core.counting import RATE, CounterRequest, CounterSpec
from ratelimit_app.core.duration import DAY
from ratelimit_app.core.policy import Limit
from ratelimit_app.store.base import HIT, Call
from ratelimit_app.store.factory import open_store
from ratelimit_app.worker import BackgroundWorker

NOON = 1_800_014_400_000
PLENTY = 10**9
PATIENT = 10.0  # a timeout that a loaded machine does not reach


def cache(location, backend="django_redis.cache.RedisCache", **options):
    return {"BACKEND": backend, "LOCATION": location, "OPTIONS": options}


@contextlib.contextmanager
def opened(where, timeout=PATIENT):
    """A store on a cluster URL, a Redis URL or a cache's settings."""
    worker = BackgroundWorker()
    is_cluster = "+cluster" in where
    entry = where if isinstance(where, dict) else cache(where)
    with override_settings(CACHES={"default": entry}):
        store = open_store(Conf(store=where if is_cluster else "default", store_timeout=timeout), worker)
    with contextlib.closing(store):
        yield store
    worker.stop()


def daily(client="a", amount=PLENTY, cost=1):
    spec = CounterSpec(RATE, "", f"fixed_window {amount} {DAY} 0 0 e n api", size=amount, limit=Limit())
    return CounterRequest(spec, f"rl:{{{client}}}:api:f1d", cost)


def call_for(store, *requests, operation=HIT):
    return Call(store, operation, list(requests) or [daily()], Budget(store.timeout), NOON)


def answered(call):
    return call.reply is not None


def used(call):
    return call.requests[0].spec.size - call.reply.results[0].remaining


class Threads:
    def ask(self, call):
        call.run()
        return call

    def ask_together(self, calls, width=16):
        with ThreadPoolExecutor(width) as pool:
            return list(pool.map(self.ask, calls))

    def close(self):
        pass


class Tasks:
    """One event loop that keeps running, as a server's does."""

    def __init__(self):
        self.loop = asyncio.new_event_loop()
        self._thread = threading.Thread(target=self.loop.run_forever)
        self._thread.start()

    def complete(self, coroutine):
        return asyncio.run_coroutine_threadsafe(coroutine, self.loop).result()

    def ask(self, call):
        self.complete(call.arun())
        return call

    def ask_together(self, calls, width=16):
        async def work(queue):
            for call in queue:
                await call.arun()

        async def everyone(queue):
            await asyncio.gather(*(work(queue) for _ in range(width)))

        self.complete(everyone(iter(calls)))
        return calls

    def close(self):
        self.loop.call_soon_threadsafe(self.loop.stop)
        self._thread.join()
        self.loop.close()


@contextlib.contextmanager
def traffic(ask, make_call, width=4):
    """Keeps asking during the block. Gives the list of finished calls; whatever one raises is raised here."""
    calls, numbers, over = [], itertools.count(), threading.Event()

    def work():
        while not over.wait(0.003):
            call, started = make_call(next(numbers)), time.monotonic()
            ask(call)
            calls.append((call, time.monotonic() - started))

    with ThreadPoolExecutor(width) as pool:
        workers = [pool.submit(work) for _ in range(width)]
        try:
            yield calls
        finally:
            over.set()
        for worker in workers:
            worker.result()


def flowing(calls, count=20):
    """A condition that holds once `count` calls in a row, all later than now, were answered."""
    start = len(calls)
    return lambda: len(calls) >= start + count and all(answered(call) for call, _ in calls[-count:])
