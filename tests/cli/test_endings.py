"""However a command ends, it prints no traceback."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.streaming.pipelines import DRIFTLINE


def backtest(file, **streams):
    command = [*DRIFTLINE, "backtest", file, "--learner", "majority"]
    return subprocess.Popen(command, stderr=subprocess.PIPE, text=True, **streams)


@pytest.fixture
def data(tmp_path):
    (path := tmp_path / "data.csv").write_text("x,label\n1,a\n2,b\n")
    return path


@pytest.mark.skipif(not Path("/dev/full").exists(), reason="needs /dev/full")
def test_a_full_disk_is_one_line(data):
    with Path("/dev/full").open("w") as full:
        process = backtest(data, stdout=full)
        assert process.communicate()[1].endswith("Error: No space left on device.\n")
    assert process.returncode == 1


def test_a_closed_pipe_ends_it_quietly(data):
    reading, writing = os.pipe()
    os.close(reading)
    process = backtest(data, stdout=writing)
    os.close(writing)
    assert "Error" not in process.communicate()[1]
    assert process.returncode == 1


def test_ctrl_c_ends_it_with_130(tmp_path):
    os.mkfifo(path := tmp_path / "data.csv")
    process = backtest(path, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL))
    with path.open("w"):  # returns once the command has opened it too
        process.send_signal(signal.SIGINT)
        assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130


INTERRUPTED_IN_A_CALLBACK = """
import ctypes
from driftline.cli.main import app, main

def interrupt():
    raise KeyboardInterrupt

app.command("compile")(lambda: ctypes.CFUNCTYPE(None)(interrupt)())
main()
"""


def test_ctrl_c_in_a_callback_from_the_compiler_is_not_swallowed():
    command = [sys.executable, "-c", INTERRUPTED_IN_A_CALLBACK, "compile"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (130, "")
