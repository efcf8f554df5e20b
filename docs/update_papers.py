"""Run the experiments that papers.md marks, and rewrite their tables and pictures.

    python docs/update_papers.py [NAME...]

A mark is `<!-- NAME -->`, up to `<!-- end -->`. The pictures need Chromium on the path.
"""

import os
import re
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from driftline.evaluation.experiments.catalogue import catalogue
from driftline.evaluation.experiments.page import figure
from driftline.evaluation.experiments.result import Result
from driftline.evaluation.recovery import analyse_recovery, load_streams, report
from driftline.learners.registry import create_learner

DOCS = Path(__file__).resolve().parent
MARK = re.compile(r"<!-- ([\w-]+) -->\n.*?<!-- end -->", re.S)
WIDTH = 760


def recovery() -> Result:
    streams = load_streams("agrawal:1", "agrawal:3")
    kinds = ("flora4", "adaptive-tree", "hoeffding-tree")
    found = {kind: analyse_recovery(create_learner(kind, {}), streams) for kind in kinds}
    return report("Recovery from agrawal:1 to agrawal:3", found)


def draw(result: Result, picture: Path) -> None:
    browser = next(filter(None, map(shutil.which, ("chromium", "google-chrome"))), None)
    if browser is None:
        sys.exit("The pictures need chromium or google-chrome on the path.")
    drawn = figure(result.charts).update_layout(width=WIDTH)
    charts = drawn.to_html(full_html=False, config={"staticPlot": True})
    with tempfile.TemporaryDirectory() as folder:
        page = Path(folder, "page.html")
        page.write_text(f'<meta charset="utf-8"><body style="margin:0">{charts}', encoding="utf-8")
        command = [
            browser,
            "--headless",
            "--hide-scrollbars",
            "--disable-lcd-text",
            "--disable-background-networking",
            f"--user-data-dir={folder}",
            f"--window-size={WIDTH},{drawn.layout.height}",
            f"--screenshot={picture}",
            *(["--no-sandbox"] if os.geteuid() == 0 else []),  # as root, it has none to offer
            page.as_uri(),
        ]
        subprocess.run(command, check=True, capture_output=True, timeout=120)


def section(name: str) -> str:
    result = (catalogue() | {"recovery": recovery})[name]()
    draw(result, DOCS / "images" / f"{name}.png")
    if result.claims:
        rows = [
            f"| {claim.paper} | {claim.measured} | {'yes' if claim.holds else '**no**'} |"
            for claim in result.claims
        ]
        lines = [result.method, "", "| Claim | Measured | Holds |", "|---|---|---|", *rows]
    else:
        lines = [f"- {line}" for line in result.method.splitlines()]
    picture = f"![{result.title}](images/{name}.png)"
    return "\n".join([f"<!-- {name} -->", *lines, "", picture, "<!-- end -->"])


def main(names: list[str]) -> None:
    def renewed(mark: re.Match[str]) -> str:
        return section(mark[1]) if mark[1] in names or not names else mark[0]

    path = DOCS / "papers.md"
    path.write_text(MARK.sub(renewed, path.read_text(encoding="utf-8")), encoding="utf-8")


if __name__ == "__main__":
    main(sys.argv[1:])
