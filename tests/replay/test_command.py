import gzip
import io
import json
from pathlib import Path

import pytest
from django.core.management import CommandError, call_command

from tests.replay.logs import document, line, policy

pytestmark = pytest.mark.django_db


class Terminal(io.StringIO):
    def isatty(self):
        return True


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("draft.json").write_text(document(policy()))
    Path("access.log").write_text(line(0) + line(1) + line(2) + "\x1b[31mjunk?pin=1234\n")


def command(*args):
    call_command("ratelimit_replay", *args, stdout=(output := io.StringIO()))
    return output.getvalue()


def test_files_and_standard_input_are_one_log_in_time_order(monkeypatch):
    Path("access.log.2.gz").write_bytes(gzip.compress((line(-86_400) * 2 + line(3)).encode()))
    Path("just-rotated.log").touch()
    monkeypatch.setattr("sys.stdin", io.TextIOWrapper(io.BytesIO(line(-86_399).encode())))
    logs = "access.log", "just-rotated.log", "access.log.2.gz", "-"
    report = json.loads(command(*logs, "--policies", "draft.json", "--json"))
    assert report.items() >= {"requests": 7, "allowed": 4, "denied": 3, "skipped": 1}.items()
    assert report["policies"]["p"].items() >= {"matched": 7, "denied": 3}.items()


def test_the_report_is_printed_in_words_and_tables():
    Path("stored.json").write_text(document(policy("5/min"), policy(name="login", key=["body:name"])))
    call_command("ratelimit_import", "stored.json", verbosity=0)
    output = command("access.log", "--policies", "draft.json")
    rows = [" ".join(row.split()) for row in output.splitlines()]
    assert {
        "The draft would refuse 1 (33.3%). Clients hit: 1 of 1.",
        "p enforce 3 1 33.3% 1 1",
        "All requests 0 1 +1",
        "p ip:203.0.113.7 3 1 33.3%",
        "p rolling_window 3/min 3/min",
        r"access.log:4 \x1b[31mjunk?…",
        f"2025-01-29 12:00:02 {'#' * 40} 1 1",
    } <= set(rows)
    assert "All requests" not in command("access.log", "--policies", "draft.json", "--no-compare")
    assert "login   It counts per body field “name”" in command("access.log")


def test_progress_is_shown_only_on_a_terminal(monkeypatch):
    for stream, shown in (Terminal(), True), (io.StringIO(), False):
        monkeypatch.setattr("sys.stderr", stream)
        command("access.log", "--policies", "draft.json")
        assert ("Reading" in stream.getvalue(), "Replaying" in stream.getvalue()) == (shown, shown)


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("access.log", "There is no policy to replay"),
        ("missing.log --policies draft.json", "Cannot read missing.log: No such file"),
        (". --policies draft.json", "Cannot read .: Is a directory"),
        ("access.log --policies missing.yaml", "Cannot read missing.yaml"),
        ("access.log --policies bad.json", "bad.json: Policy .p., limit 1, field .rate."),
        ("access.log bad.json --policies draft.json", "bad.json has no readable line"),
        ("access.log ./access.log --policies draft.json", "given twice"),
        ("- --policies -", "given twice"),
    ],
)
def test_bad_input_gets_a_plain_error(arguments, message):
    Path("bad.json").write_text(document(policy("often")))
    with pytest.raises(CommandError, match=message):
        command(*arguments.split())
