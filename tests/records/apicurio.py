"""A real Schema Registry for the tests: Apicurio in memory, from Maven's archive."""

import contextlib
import fcntl
import shutil
import subprocess
import tempfile
import urllib.request
from pathlib import Path

from tests.kafka.broker import JARS, free_port
from tests.kafka.topics import eventually

VERSION = "2.3.1.Final"
HOME = JARS.with_name(f"apicurio-{VERSION}")


def can_run():
    return shutil.which("java") and (HOME.is_dir() or shutil.which("mvn"))


def _runner():
    """The jar to run, fetched on first use."""
    HOME.parent.mkdir(exist_ok=True)
    with (HOME.parent / "apicurio.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not HOME.is_dir():
            with tempfile.TemporaryDirectory(dir=HOME.parent) as draft:
                artifact = f"io.apicurio:apicurio-registry-app:{VERSION}:tar.gz:all"
                goal = ["dependency:copy", f"-Dartifact={artifact}", f"-DoutputDirectory={draft}"]
                subprocess.run(["mvn", "-B", "-q", *goal], check=True)
                (archive,) = Path(draft).glob("*.tar.gz")
                shutil.unpack_archive(archive, Path(draft, "unpacked"))
                Path(draft, "unpacked").rename(HOME)
    return HOME / f"apicurio-registry-app-{VERSION}-runner.jar"


@contextlib.contextmanager
def apicurio(folder):
    """The URL of its Confluent-compatible API."""
    port, log = free_port(), folder / "apicurio.log"
    url = f"http://127.0.0.1:{port}/apis/ccompat/v6"
    java = ["java", "-Xmx400m", "-XX:+UseSerialGC", "-XX:TieredStopAtLevel=1"]
    java += ["-Dquarkus.http.host=127.0.0.1", f"-Dquarkus.http.port={port}", "-jar", _runner()]
    with log.open("w") as file:
        process = subprocess.Popen(java, stdout=file, stderr=file, cwd=folder)

    def answers():
        assert process.poll() is None, log.read_text()[-3000:]
        with contextlib.suppress(OSError), urllib.request.urlopen(f"{url}/subjects", timeout=10):
            return True

    try:
        eventually(answers, 180)
        yield url
    finally:
        process.kill()
        process.wait()
