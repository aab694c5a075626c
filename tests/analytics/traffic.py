"""Sending requests, and reading what was recorded of them."""

import io
import json

from django.core.management import call_command
from django.test import Client

from ratelimit_app.core.counting import CounterRequest, CounterResult, Event, PolicyCheck
from ratelimit_app.core.decision import Decision
from tests import internals

NOON = 1_800_014_400
ANN, BOB = "203.0.113.7", "203.0.113.8"
TWO_A_MINUTE = "{name: api, paths: [/plain/, /items/*, /made-up/*], limits: [{rate: 2/min}]}"


def send(times=1, path="/plain/", address=ANN, **headers):
    client = Client(REMOTE_ADDR=address, headers=headers)
    return [client.get(path).status_code for _ in range(times)]


def record(client, refused=False, path="/plain/", method="GET"):
    """One event under the policy "api", far faster than a request."""
    engine = internals.engine()
    effective = engine.snapshot.policies["api"].effective_for("anonymous")
    request = CounterRequest(effective.counters[0], "", 1)
    result = CounterResult(request, None, *((30_000, 0) if refused else (0, 1)))
    checks = {"api": PolicyCheck(effective, client, 1, [request], [result])}
    refusal = Decision(False) if refused else None
    engine.record(Event(engine.clock.frozen, checks, refusal, client, "anonymous", "plain/", method, path))


def flush():
    internals.recorder().flush()


def run(command, *arguments):
    output = io.StringIO()
    call_command(command, *arguments, stdout=output)
    return output.getvalue()


def figures(*arguments):
    return json.loads(run("ratelimit_report", "--json", *arguments))


def totals(*arguments):
    found = figures(*arguments)
    return found["requests"], found["allowed"], found["denied"]
