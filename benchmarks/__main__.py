"""Measure Driftline beside its peers, and write the tables into docs/benchmarks.md."""

import argparse
import contextlib
import sys
import tempfile
import time
import traceback
from pathlib import Path

from benchmarks import business, interfaces, kafka, learners, streams
from benchmarks.bench import Bench
from benchmarks.page import PAGE, with_section

SECTIONS = {
    section.__name__: section
    for section in (
        interfaces.machine,
        learners.speed,
        learners.accuracy,
        business.business,
        business.text,
        interfaces.python,
        learners.shapes,
        learners.scaling,
        learners.long,
        interfaces.backtest,
        interfaces.generators,
        interfaces.startup,
        kafka.kafka,
        kafka.history,
        kafka.latency,
    )
}
NEED_DATA = dict.fromkeys(("speed", "accuracy", "python"), streams.REAL) | {
    "business": [case.name for case in business.TABULAR],
    "text": [business.TEXT.name],
}


def read_arguments():
    parser = argparse.ArgumentParser(
        "python -m benchmarks",
        description=__doc__,
        epilog="\n".join(f"{name:12}{section.__doc__}" for name, section in SECTIONS.items()),
        formatter_class=argparse.RawDescriptionHelpFormatter,
    )
    parser.add_argument("data", type=Path, help="the folder that holds the real streams")
    parser.add_argument("--only", nargs="+", choices=SECTIONS, default=SECTIONS, metavar="SECTION")
    parser.add_argument("--quick", action="store_true", help="tiny sizes; leaves the page alone")
    parser.add_argument(
        "--scale", type=float, default=1, help="a share of the rows; under 1 leaves the page alone"
    )
    arguments = parser.parse_args()
    if not 0 < arguments.scale <= 1:
        parser.error("--scale is a share of the rows: over 0, and at most 1.")
    files = (f"{name}.csv.gz" for section in arguments.only for name in NEED_DATA.get(section, ()))
    if missing := [name for name in dict.fromkeys(files) if not (arguments.data / name).exists()]:
        parser.error(
            f"{arguments.data} lacks {', '.join(missing)}. "
            f"Without real streams, use --only with any section but {', '.join(NEED_DATA)}."
        )
    return arguments


def main():
    arguments, failed = read_arguments(), []
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="driftline-bench-")))
        bench = Bench(arguments.data, folder, arguments.quick, cleanup, arguments.scale)
        for name in dict.fromkeys(arguments.only):
            start = time.monotonic()
            try:
                content = "\n\n".join(SECTIONS[name](bench))
            except Exception:  # The other sections have taken, or will take, minutes.
                traceback.print_exc()
                failed.append(name)
                continue
            print(f"## {name} ({time.monotonic() - start:.0f} s)\n\n{content}\n", flush=True)
            if not arguments.quick and arguments.scale == 1:
                PAGE.write_text(with_section(PAGE.read_text(), name, content))
    if failed:
        sys.exit(f"These sections failed, and keep their old tables: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
