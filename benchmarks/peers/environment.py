"""The Python peers, in an environment of their own: Quix Streams pins an older Kafka client."""

import json
import subprocess
import sys
from functools import cache
from pathlib import Path

from benchmarks.timing import Run

ROOT = Path(__file__).parents[2]
HOME = ROOT / ".cache" / "peers"
REQUIREMENTS = Path(__file__).with_name("requirements.txt")


@cache
def _python():
    python, installed = HOME / "bin" / "python", HOME / "requirements.txt"
    if not installed.exists() or installed.read_text() != REQUIREMENTS.read_text():
        subprocess.run([sys.executable, "-m", "venv", HOME], check=True)
        subprocess.run([python, "-m", "pip", "install", "-q", "-r", REQUIREMENTS], check=True)
        installed.write_text(REQUIREMENTS.read_text())
    return python


def command(module, **arguments):
    """The command that calls a peer's `main`. Run it from `ROOT`."""
    return [_python(), "-m", f"benchmarks.peers.{module}", json.dumps(arguments, default=str)]


def ask_river(**arguments):
    answer = subprocess.check_output(command("with_river", **arguments), cwd=ROOT)
    return Run(*json.loads(answer))
