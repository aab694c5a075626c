"""Sending requests, and reading what was recorded of them."""

import io
import json

from django.core.management import call_command
from django.test import Client

from ratelimit_app.core.counting import Event, Line, PolicyCheck
from ratelimit_app.core.decision import Decision
from ratelimit_app.engine import runtime

NOON = 1_800_014_400
ANN, BOB = "203.0.113.7", "203.0.113.8"
TWO_A_MINUTE = "{name: api, paths: [/plain/, /items/*, /made-up/*], limits: [{rate: 2/min}]}"


def send(times=1, path="/plain/", address=ANN, **headers):
    client = Client(REMOTE_ADDR=address, headers=headers)
    return [client.get(path).status_code for _ in range(times)]


def record(client, refused=False, path="/plain/", method="GET"):
    """One event under the policy "api", far faster than a request."""
    engine = runtime.engine()
    rule = engine.snapshot.policies["api"].rule_for("anonymous")
    line = Line(rule.counters[0], "", 1)
    line.retry, line.remaining = (30_000, 0) if refused else (0, 1)
    charges, refusal = {"api": PolicyCheck(rule, client, 1, [line])}, Decision(False) if refused else None
    engine.record(Event(engine.clock.frozen, charges, refusal, client, "anonymous", "plain/", method, path))


def flush():
    runtime.running().recorder.flush()


def run(command, *arguments):
    output = io.StringIO()
    call_command(command, *arguments, stdout=output)
    return output.getvalue()


def figures(*arguments):
    return json.loads(run("ratelimit_report", "--json", *arguments))


def totals(*arguments):
    found = figures(*arguments)
    return found["requests"], found["allowed"], found["denied"]
