import json
import os
import sys
from argparse import ArgumentParser
from collections.abc import Iterator
from contextlib import contextmanager, nullcontext, suppress
from pathlib import Path
from typing import IO, Any

from django.core.management.base import BaseCommand, CommandError
from tqdm import tqdm

from ratelimit_app.core.validation import InvalidPolicy
from ratelimit_app.policies.syntax import LARGEST_FILE
from ratelimit_app.replay import layout
from ratelimit_app.replay.excerpts import printable
from ratelimit_app.replay.log_files import ReplayError
from ratelimit_app.replay.report import Report
from ratelimit_app.replay.session import Replay


class Command(BaseCommand):
    help = (
        "Show what the policies would have done to the requests in access logs. No live counter is touched."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "logs", nargs="+", metavar="LOG", help="plain or gzipped, or - for standard input"
        )
        parser.add_argument("--policies", metavar="FILE", help="a draft, to compare with the stored policies")
        parser.add_argument(
            "--no-compare", action="store_true", help="replay the draft alone, which is faster"
        )
        parser.add_argument("--tier", default="", help="take every client to be in this tier")
        parser.add_argument("--json", action="store_true", dest="as_json", help="print the report as JSON")

    def handle(self, *, logs: list[str], policies: str | None, as_json: bool, **options: Any) -> None:
        files = [os.path.realpath(name) if name != "-" else name for name in (*logs, policies) if name]
        if len(set(files)) < len(files):
            raise CommandError("A file, or standard input, is given twice.")
        draft = None
        if policies is not None:
            with _opened(policies) as stream:
                draft = stream.read(LARGEST_FILE + 1)
        try:
            with Replay(draft, compare=not options["no_compare"], tier=options["tier"]) as replay:
                report = self.replay(replay, logs, quiet=not options["verbosity"])
        except InvalidPolicy as error:
            raise CommandError(f"{policies}: {error}") from None
        except ReplayError as error:
            raise CommandError(str(error)) from None
        self.stdout.write(json.dumps(report, indent=2) if as_json else "\n".join(self.lines(report)))

    def replay(self, replay: Replay, logs: list[str], quiet: bool) -> Report:
        bar: dict[str, Any] = {"disable": quiet or None, "leave": False, "unit_scale": True}
        with tqdm(desc="Reading", total=_size(logs), unit="B", **bar) as reading:
            for name in logs:
                with _opened(name) as stream:
                    replay.log.read("standard input" if name == "-" else name, stream, reading.update)
        with tqdm(desc="Replaying", total=replay.log.entries.count, unit=" requests", **bar) as replaying:
            return replay.run(replaying.update)

    def lines(self, report: Report) -> Iterator[str]:
        yield from layout.summary(report)
        for section in (*layout.sections(report), layout.timeline(report)):
            yield "\n" + self.style.MIGRATE_HEADING(section.title)
            yield from self.table(section)
            yield from (f"  {note}" for note in section.notes)

    def table(self, section: layout.Section) -> Iterator[str]:
        rows = [section.head, *section.rows]
        widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
        for row in rows:
            cells = (
                cell.ljust(width) if index < section.text_columns else cell.rjust(width)
                for index, (cell, width) in enumerate(zip(row, widths, strict=True))
            )
            yield f"  {'  '.join(cells)}".rstrip()


def _size(logs: list[str]) -> int | None:
    paths = [Path(name) for name in logs]
    with suppress(OSError):  # reported when the file is opened
        if all(map(Path.is_file, paths)):
            return sum(path.stat().st_size for path in paths)
    return None


@contextmanager
def _opened(name: str) -> Iterator[IO[bytes]]:
    try:
        with nullcontext(sys.stdin.buffer) if name == "-" else Path(name).open("rb") as stream:
            yield stream
    except OSError as error:
        raise CommandError(f"Cannot read {printable(name)}: {error.strerror}.") from None
