"""Markdown tables, and their places in docs/benchmarks.md."""

import re
from pathlib import Path

PAGE = Path(__file__).parents[1] / "docs" / "benchmarks.md"


def table(header, rows):
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(f"| {' | '.join(map(str, cells))} |" for cells in lines)


def rate(value):
    """To three figures, which is more than a rerun will repeat."""
    return f"{float(f'{value:.3g}'):,.0f}"


def times(ratio):
    return f"{ratio:.0f}x" if ratio >= 20 else f"{ratio:.1f}x" if ratio >= 1 else f"{ratio:.2f}x"


def percent(share):
    return f"{100 * share:.1f}"


def verdict(target, met):
    return f"{target}: {'met' if met else '**missed**'}"


def with_section(text, name, content):
    """`text`, with `content` between the section's markers."""
    start, stop = f"<!-- {name} -->", f"<!-- /{name} -->"
    pattern = re.compile(f"{start}.*?{stop}", re.DOTALL)
    if not pattern.search(text):
        raise ValueError(f"The page has no {start} and {stop} to write between.")
    return pattern.sub(lambda _: f"{start}\n{content}\n{stop}", text)
