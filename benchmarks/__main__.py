"""Measure Driftline beside its peers, and write the tables into docs/benchmarks.md."""

import argparse
import contextlib
import sys
import tempfile
import time
import traceback
from pathlib import Path

from benchmarks import interfaces, kafka, learners, streams
from benchmarks.bench import Bench
from benchmarks.page import PAGE, with_section

SECTIONS = {
    section.__name__: section
    for section in (
        interfaces.machine,
        learners.speed,
        learners.accuracy,
        interfaces.python,
        learners.shapes,
        learners.scaling,
        learners.long,
        interfaces.backtest,
        interfaces.generators,
        interfaces.startup,
        kafka.kafka,
        kafka.latency,
    )
}
NEED_DATA = {"speed", "accuracy", "python"}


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
    arguments = parser.parse_args()
    files = (arguments.data / f"{name}.csv.gz" for name in streams.REAL)
    missing = [file.name for file in files if not file.exists()]
    if missing and (needy := NEED_DATA.intersection(arguments.only)):
        parser.error(
            f"{arguments.data} lacks {', '.join(missing)}. "
            f"Without them, use --only with any section but {', '.join(sorted(needy))}."
        )
    return arguments


def main():
    arguments, failed = read_arguments(), []
    with contextlib.ExitStack() as cleanup:
        folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="driftline-bench-")))
        bench = Bench(arguments.data, folder, arguments.quick, cleanup)
        for name in dict.fromkeys(arguments.only):
            start = time.monotonic()
            try:
                content = "\n\n".join(SECTIONS[name](bench))
            except Exception:  # The other sections have taken, or will take, minutes.
                traceback.print_exc()
                failed.append(name)
                continue
            print(f"## {name} ({time.monotonic() - start:.0f} s)\n\n{content}\n", flush=True)
            if not arguments.quick:
                PAGE.write_text(with_section(PAGE.read_text(), name, content))
    if failed:
        sys.exit(f"These sections failed, and keep their old tables: {', '.join(failed)}.")


if __name__ == "__main__":
    main()
