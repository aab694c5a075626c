"""Requests sent on a schedule, whether or not earlier ones are answered, and a chart of their latencies."""

import asyncio
import contextlib
import math
import time
from typing import NamedTuple

TIMEOUT = 3  # seconds until a client gives up


class Answer(NamedTuple):
    at: float  # when it was due, in seconds from the start
    seconds: float  # from then, so a generator that falls behind flatters nobody
    status: int  # 0 if the client gave up


async def send(port, schedule):
    """`schedule` holds (second, client address, function of that address that gives the request)."""
    start = time.monotonic()

    async def one(at, address, request):
        await asyncio.sleep(start + at - time.monotonic())
        status = 0
        with contextlib.suppress(OSError, IndexError):
            async with asyncio.timeout(TIMEOUT):
                reader, writer = await asyncio.open_connection("127.0.0.1", port)
                with contextlib.closing(writer):
                    writer.write(request(address))
                    status = int((await reader.read()).split()[1])
        return Answer(at, time.monotonic() - start - at, status)

    return await asyncio.gather(*(one(*planned) for planned in schedule))


def chart(runs, surge, length):
    """One panel for each run, by its title, with a dot for each answer. `surge` is its start and end."""
    left, top, width, height, gap = 52, 58, 250, 190, 22
    ticks = [0.3, 0.5, 1, 2, TIMEOUT]

    def y(seconds):
        share = math.log(min(max(seconds, ticks[0]), TIMEOUT) / ticks[0]) / math.log(TIMEOUT / ticks[0])
        return round(top + height - share * (height - 8), 1)

    def text(x, y, words, anchor="start", weight="normal"):
        return f'<text x="{x}" y="{y}" text-anchor="{anchor}" font-weight="{weight}">{words}</text>'

    parts = [text(left, 20, "Latency of each request of the pro client. Red: it failed. Shaded: the surge.")]
    parts += [text(left - 6, y(tick) + 4, f"{tick:g} s", "end") for tick in ticks]
    for number, (title, answers) in enumerate(runs.items()):
        x, scale = left + number * (width + gap), width / length
        shade = f'x="{x + surge[0] * scale:.1f}" y="{top}" width="{(surge[1] - surge[0]) * scale:.1f}"'
        parts += [
            text(x, top - 10, title, weight="bold"),
            f'<rect {shade} height="{height}" fill="#fbf1dc"/>',
        ]
        parts += [f'<path d="M{x} {y(tick)}h{width}" stroke="#d5d5d5"/>' for tick in ticks]
        parts += [
            text(round(x + at * scale), top + height + 18, f"{at} s", "middle") for at in range(0, length, 4)
        ]
        for at, seconds, status in answers:
            colour = "#2472a4" if status == 200 else "#d1352f"
            parts.append(f'<circle cx="{x + at * scale:.1f}" cy="{y(seconds)}" r="2" fill="{colour}"/>')
    size = left + len(runs) * (width + gap), top + height + 32
    return "\n".join(
        [
            '<svg xmlns="http://www.w3.org/2000/svg" viewBox="0 0 {} {}"'.format(*size),
            ' font-family="sans-serif" font-size="12" fill="#333">',
            '<rect width="100%" height="100%" fill="#fff"/>',
            *parts,
            "</svg>\n",
        ]
    )
