"""Markdown tables of measured cases."""


def print_table(title, header, rows):
    alignment = ["---", *["--:"] * (len(header) - 1)]
    lines = [f"| {' | '.join(map(str, row))} |" for row in (header, alignment, *rows)]
    print(f"### {title}\n", *lines, "", sep="\n", flush=True)


def print_cases(title, cases):
    print_table(title, ["Case", "µs"], [[case.name, f"{case.total:.1f}"] for case in cases])


def print_comparison(title, matches):
    """`matches` maps each of our cases to its peers. Cases without a baseline are compared whole."""
    rows = []
    for ours, peers in matches.items():
        lead = min(peer.overhead for peer in peers) / ours.overhead
        rows.append([*_figures(ours), f"**{lead:.1f}x**"])
        rows += [[*_figures(peer), ""] for peer in peers]
    print_table(title, ["Limiter", "Request, µs", "Overhead, µs", "Best peer over ours"], rows)


def _figures(case):
    return case.name, f"{case.total:.1f}", f"{case.overhead:.1f}" if case.baseline else ""
