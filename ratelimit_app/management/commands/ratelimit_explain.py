from typing import Any

from django.core.management.base import CommandParser

from ratelimit_app.identity.names import describe
from ratelimit_app.management.client_options import OUT_OF_REACH, ClientCommand, client_query
from ratelimit_app.management.errors import plain_errors
from ratelimit_app.policies import wording
from ratelimit_app.support.client_query import working_engine
from ratelimit_app.support.explanation import Explanation, explain
from ratelimit_app.support.usage import PolicyReport


class Command(ClientCommand):
    help = "Show which policies a request would meet and why, and what is left of them. Charges nothing."

    def add_arguments(self, parser: CommandParser) -> None:
        parser.add_argument("method", help="such as GET")
        parser.add_argument("path", help="a path or a whole URL, with its query if a key uses that")
        super().add_arguments(parser)

    def handle(self, *, method: str, path: str, **options: Any) -> None:
        with plain_errors():
            engine = working_engine()
            counters = self.reaches_counters(engine)
            found = explain(engine, method, path, client_query(options), counters=counters)
            self.introduce(found)
            for report, reason in found.met:
                self.show(report, reason)
        if found.in_code:
            self.heading("Written in code, so their usage is not shown")
            for limit in found.in_code:
                self.stdout.write(f"  {limit}")
        if found.passed_over:
            self.heading("Do not apply")
            for policy, reason in found.passed_over:
                self.stdout.write(f"  {policy.name}: {reason}")
        self.stdout.write("")
        for warning in filter(None, [*found.client.caveats, found.warning if counters else OUT_OF_REACH]):
            self.stdout.write(self.style.WARNING(warning))
        styles = {"ok": self.style.SUCCESS, "warn": self.style.WARNING, "bad": self.style.ERROR}
        self.stdout.write(styles[found.tone](found.verdict))

    def introduce(self, found: Explanation) -> None:
        client, target = found.client, found.target
        subjects = [name for name in dict.fromkeys([client.query.client, client.organization]) if name]
        who = [f"{name} ({subject})" for subject, name in describe(subjects).items()]
        origin = f" from {client.query.address}" if client.query.address else ""
        self.stdout.write(f"Request  {target.method} {target.path}")
        self.stdout.write(f"View     {target.view or 'none: no URL pattern matches'}")
        self.stdout.write(f"Client   {' in '.join(who) or 'anonymous'}{origin}")
        self.stdout.write(f"Tier     {client.tier or 'none'} ({client.tier_origin})")

    def heading(self, text: str) -> None:
        self.stdout.write(self.style.MIGRATE_HEADING(f"\n{text}"))

    def show(self, report: PolicyReport, reason: str) -> None:
        self.heading(f"{report.policy.name}{' (shadow: never refuses)' if report.shadow else ''}")
        self.stdout.write("  " + " ".join([reason, *wording.describe_extras(report.policy)]))
        if not report.counters:
            self.stdout.write(f"  Limit: {report.limits}")
        for key, counter in report.counters:
            self.stdout.write(f"  Counter: {key.label}{'' if key.own else ' (shared)'}")
            if counter.banned_for is not None:
                self.stdout.write(
                    self.style.ERROR(f"    banned for {wording.describe_wait(counter.banned_for)}")
                )
            for usage in counter.limits:
                line = f"    {wording.describe_limit(usage.definition)}: {wording.describe_usage(usage)}"
                self.stdout.write(self.style.ERROR(line) if usage.refuses else line)
        if report.note:
            self.stdout.write(f"  {report.note}")
