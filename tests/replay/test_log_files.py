import gzip
import io
import random
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from ratelimit_app.replay import external_sort
from ratelimit_app.replay.excerpts import excerpt
from ratelimit_app.replay.log_files import MEBIBYTE, Log, ReplayError
from tests.replay.logs import line, policy, replay

pytestmark = pytest.mark.django_db

LINES = [line(at) for at in (0, 1, 2, 3, 61, 62)]
CLEAN = "".join(LINES).encode()


class Endless(io.RawIOBase):
    def __init__(self, piece):
        self.piece, self.given = piece, 0

    def read(self, size):
        self.given += size
        return self.piece * (size // len(self.piece))


@pytest.mark.parametrize(
    "data",
    [
        b"\xef\xbb\xbf" + CLEAN,
        CLEAN.replace(b"\n", b"\r\n"),
        CLEAN.replace(b"\n", b"\r"),
        CLEAN.replace(b"\n", b"\n \n\n"),
        CLEAN.rstrip(),
        CLEAN.replace(b"curl", b"\xff\xe2\x80\xa8"),
        CLEAN.replace(b"GET", b"get"),
        gzip.compress(CLEAN),
        gzip.compress(CLEAN[:100]) + gzip.compress(CLEAN[100:]),
        "".join(reversed(LINES)).encode(),
    ],
    ids=range(10),
)
def test_a_log_gives_the_same_report_however_it_was_saved(data):
    report = replay(data, policy(methods=["GET"]))
    assert report == replay(CLEAN, policy(methods=["GET"]))
    assert (report["requests"], report["denied"], report["skipped"]) == (6, 2, 0)


@given(st.lists(st.lists(st.integers(0, 30), min_size=1), min_size=1))
def test_entries_come_out_by_time_and_then_as_they_came(monkeypatch, batches):
    monkeypatch.setattr(external_sort, "_RUN", 4)
    monkeypatch.setattr(external_sort, "_BLOCK", 3)
    sorter, entries = external_sort.Sorter(io.BytesIO()), []
    for times in batches:
        batch = [(at, position) for position, at in enumerate(times, len(entries))]
        sorter.add(batch, 0)
        entries += batch
    assert sorter.finish() == (min(entries)[0], max(entries)[0])
    assert list(sorter) == sorted(entries)


def test_unreadable_lines_are_counted_and_the_first_few_shown():
    report = replay([line(), "\n", *(f"junk {index}\n" for index in range(9))], policy())
    assert (report["requests"], report["skipped"], len(report["first_skipped"])) == (1, 9, 5)
    assert report["first_skipped"][0] == {"file": "access.log", "line": 3, "text": "junk 0"}


@pytest.mark.parametrize(
    "text",
    [
        '1.2.3.4 - - [bad] "GET /reset?code=hunter2 HTTP/1.1"',
        '1.2.3.4 - hunter2 [bad] "GET / HTTP/1.1"',
        '1.2.3.4 - - [29/Jan/2025:12:00:00 +0000] "pin=hunter2" 400',
        "GET https://ann:hunter2@example.com/",
        "GET /reset/hunter2hunter2hunter2hunter2/",
        "Authorization: Bearer hunter2",
        "X-API-Key: hunter2",
        '{"headers": {"X-Auth": ["hunter2"]}, "pin": hunter2, "uri": "/?a=hunter2',
        "p\0a\0s\0s\0w\0o\0r\0d\0 hunter2",
    ],
)
def test_an_excerpt_holds_no_secret(text):
    assert "hunter2" not in excerpt(text)
    assert excerpt(text)[0] == text[0]


def test_an_excerpt_is_short_and_holds_no_control_character():
    assert excerpt("a\x1b[2J\x9b\u202eb") == r"a\x1b[2J\x9b\u202eb"
    assert len(excerpt("word " * 1000)) == 121


@pytest.mark.parametrize(
    ("data", "message"),
    [
        (b"", "The log is empty. Expected"),
        (
            b"time,client\n1,2\n",
            r"access.log has no readable line. It starts:\n  time,client\n.*\n.*GET /path",
        ),
        (CLEAN.decode().encode("utf-16"), "Expected UTF-8 text"),
        (gzip.compress(CLEAN)[:-9], "damaged or incomplete gzip"),
        (b"\x1f\x8b" + CLEAN, "damaged or incomplete gzip"),
        (gzip.compress(CLEAN + b"\n" * 20 * MEBIBYTE), "unpacks to over 500 times its size"),
    ],
    ids=range(6),
)
def test_a_file_that_is_no_log_is_an_error(data, message):
    with pytest.raises(ReplayError, match=message):
        replay(data, policy())


@pytest.mark.parametrize(("piece", "message"), [(b"a", "longer than 1 MiB"), (b"no\r\n", "no readable line")])
def test_endless_input_that_is_no_log_is_refused_early(piece, message):
    stream = Endless(piece)
    with pytest.raises(ReplayError, match=message):
        Log(io.BytesIO()).read("pipe", stream)
    assert stream.given < 2 * MEBIBYTE


def test_the_largest_size_is_for_all_files_once_unpacked():
    packed = gzip.compress("".join(line(at) for at in range(7000)).encode())
    log = Log(io.BytesIO(), largest=MEBIBYTE)
    log.read("one", io.BytesIO(packed))
    with pytest.raises(ReplayError, match="more than 1 MiB"):
        log.read("two", io.BytesIO(packed))


@pytest.mark.parametrize("per_second", [1, 1000])
def test_ten_times_the_lines_take_no_more_memory(monkeypatch, per_second):
    monkeypatch.setattr(external_sort, "_RUN", 500)
    monkeypatch.setattr(external_sort, "_BLOCK", 20)
    monkeypatch.setattr("ratelimit_app.replay.session.MEBIBYTE", 1)

    def peak(count):
        chance = random.Random(1)
        data = "".join(
            line(at // per_second, f"10.0.0.{chance.randrange(20)}") for at in range(count)
        ).encode()
        tracemalloc.start()
        try:
            assert replay(data, policy("2/day"))["denied"] == count - 40
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(2500) * 1.25 > peak(25_000)
