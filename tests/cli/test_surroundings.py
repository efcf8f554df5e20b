"""Starting as a container platform does: its variables, any uid, and little that can be written."""

import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import pytest

import driftline
from tests.kafka.broker import free_port
from tests.kafka.topics import eventually, publish
from tests.monitoring.stack import get, program
from tests.streaming.pipelines import DRIFTLINE, Pipeline, Worker

UID = 54321


def unprivileged(**variables):
    """The start of a command. Root becomes a uid with no account, which may only read."""
    unset = "-u", "XDG_CACHE_HOME", "-u", "NUMBA_CACHE_DIR"
    command = ["env", *unset, *(f"{name}={value}" for name, value in variables.items())]
    if os.geteuid() != 0:
        return command
    # Python itself may be installed in root's home.
    reading = "--inh-caps=+dac_read_search", "--ambient-caps=+dac_read_search"
    user = f"--reuid={UID}", f"--regid={UID}", "--clear-groups"
    return [program("setpriv"), *user, *reading, *command]


@pytest.fixture
def tmp_path():
    """One that any uid may enter, unlike pytest's."""
    with tempfile.TemporaryDirectory() as folder:
        Path(folder).chmod(0o755)
        yield Path(folder)


def read_only(folder):
    subprocess.run(["chmod", "-R", "a-w", folder], check=True)


@pytest.mark.parametrize(("command", "section"), [("run", "worker"), ("exporter", "exporter")])
@pytest.mark.parametrize("is_link", [True, False])
def test_a_port_variable_overrides_the_config_unless_kubernetes_set_it(
    kafka, tmp_path, monkeypatch, command, section, is_link
):
    configured, named = free_port(), free_port()
    monkeypatch.setenv("DRIFTLINE_PORT", f"tcp://127.0.0.1:{named}" if is_link else str(named))
    with Pipeline(kafka, tmp_path, **{section: {"port": configured}}) as live:
        live.workers.append(server := Worker([*DRIFTLINE, command, live.config], tmp_path / "log"))
        url = f"http://127.0.0.1:{configured if is_link else named}/metrics"
        eventually(lambda: server.process.poll() is not None or get(url))
        assert get(url)


def test_a_port_variable_that_is_no_port_is_named(kafka, tmp_path, monkeypatch):
    monkeypatch.setenv("DRIFTLINE_PORT", "94640")
    with Pipeline(kafka, tmp_path) as live:
        assert "DRIFTLINE_PORT: '94640' is not a port" in live.start().failure()


def test_kernels_are_compiled_and_loaded_where_nothing_can_be_written(tmp_path):
    (script := tmp_path / "script.py").write_text(
        "import sys\n"
        "from driftline.kernels.compiler import kernel\n"
        "@kernel\ndef twice(x):\n    return 2 * x\n"
        "print(twice(eval(sys.argv[1])), sum(twice.stats.cache_hits.values()))"
    )

    def run(start, number):
        return subprocess.check_output([*start, sys.executable, script, number], text=True).split()

    assert run(["env", "-u", "NUMBA_CACHE_DIR"], "2") == ["4", "0"]
    read_only(tmp_path)
    assert run(unprivileged(HOME=tmp_path), "2") == ["4", "1"]
    assert run(unprivileged(HOME=tmp_path), "2.5") == ["5.0", "0"]


def test_a_worker_runs_without_compiling_from_a_read_only_install_home_and_directory(
    kafka, tmp_path, monkeypatch
):
    monkeypatch.delenv("NUMBA_CACHE_DIR", raising=False)
    with Pipeline(kafka, tmp_path) as live:
        live.start().wait_ready().stop()
        image = tmp_path / "image"
        shutil.copytree(Path(driftline.__file__).parent, image / "driftline")
        read_only(image)
        start = unprivileged(HOME=image, PYTHONPATH=image)
        worker = live.start([*start, "env", f"--chdir={image}", *DRIFTLINE]).wait_ready()
        publish(kafka, live.events, [{"amount": 1, "label": 1}] * 5)
        live.reader("predictions").wait_for(5)
        worker.stop()
        assert "Compiling" not in worker.said()


@pytest.mark.parametrize(
    ("folder", "cause"),
    [("file", "Not a directory"), ("file/in", "Not a directory"), ("shut", "Permission denied")],
)
def test_an_unusable_state_dir_is_one_line_before_the_cluster_is_touched(
    kafka, tmp_path, folder, cause
):
    (tmp_path / "file").touch()
    (tmp_path / "shut").mkdir(0o555)
    with Pipeline(kafka, tmp_path, worker={"state_dir": folder}) as live:
        (line,) = live.start([*unprivileged(), *DRIFTLINE]).failure().splitlines()
        assert f"worker.state_dir: cannot write to {folder} ({cause})" in line
        assert live.partition_count(f"{live.name}.log") == 0
