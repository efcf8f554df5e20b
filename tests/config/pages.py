"""The docs, as something to test against."""

import re
from pathlib import Path

DOCS = Path(__file__).parents[2] / "docs"


def section(page, heading):
    text = (DOCS / page).read_text()
    return re.search(rf"^## {re.escape(heading)}\n(.*?)(?=^## |\Z)", text, re.M | re.S)[1]


def table(text):
    """The cells of a section's table, without its header or their code marks."""
    rows = re.findall(r"^\| (.*) \|$", text, re.M)[1:]
    return [[cell.strip("`") for cell in row.split(" | ")] for row in rows]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (DOCS / page).read_text(), re.M | re.S)
