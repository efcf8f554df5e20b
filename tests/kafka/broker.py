"""Apache Kafka for the tests: in a container where Docker answers, otherwise from Maven's jars.

`python -m tests.kafka.broker` runs one on port 9092 until Ctrl-C.
"""

import contextlib
import fcntl
import os
import shutil
import signal
import socket
import subprocess
import tempfile
import time
from pathlib import Path

from confluent_kafka import KafkaException
from confluent_kafka.admin import AdminClient

IMAGE = "apache/kafka:4.3.2"
CLUSTER_ID = "ZHJpZnRsaW5lLXRlc3RzIQ"
JARS = Path(__file__).parents[2] / ".cache" / "kafka-4.3.2"


class NoKafkaError(Exception):
    pass


def free_port():
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        return probe.getsockname()[1]


def jars():
    """The broker's class path, fetched on first use."""
    if not shutil.which("java") or not (JARS.is_dir() or shutil.which("mvn")):
        raise NoKafkaError("this test needs Java 17 and Maven to run Kafka")
    JARS.parent.mkdir(exist_ok=True)
    with (JARS.parent / "kafka.lock").open("w") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        if not JARS.is_dir():
            draft, pom = JARS.with_name("kafka-download"), Path(__file__).with_name("pom.xml")
            goal = ["dependency:copy-dependencies", f"-DoutputDirectory={draft}"]
            subprocess.run(["mvn", "-B", "-q", "-f", pom, *goal], check=True)
            draft.rename(JARS)
    return f"{JARS}/*"


def settings(node, ports, controllers, host="127.0.0.1"):
    copies = len(ports)
    voters = ",".join(f"{i}@127.0.0.1:{port}" for i, port in enumerate(controllers))
    return {
        "process.roles": "broker,controller",
        "node.id": node,
        "controller.quorum.voters": voters,
        "listeners": f"PLAINTEXT://{host}:{ports[node]},CONTROLLER://{host}:{controllers[node]}",
        "advertised.listeners": f"PLAINTEXT://127.0.0.1:{ports[node]}",
        "controller.listener.names": "CONTROLLER",
        "inter.broker.listener.name": "PLAINTEXT",
        "listener.security.protocol.map": "CONTROLLER:PLAINTEXT,PLAINTEXT:PLAINTEXT",
        "auto.create.topics.enable": "false",
        "default.replication.factor": copies,
        "min.insync.replicas": min(copies, 2),
        "offsets.topic.num.partitions": 3,
        "offsets.topic.replication.factor": copies,
        "transaction.state.log.num.partitions": 3,
        "transaction.state.log.replication.factor": copies,
        "transaction.state.log.min.isr": min(copies, 2),
        "group.initial.rebalance.delay.ms": 0,
        "group.min.session.timeout.ms": 1000,
        "log.cleaner.backoff.ms": 1000,
        "log.cleaner.dedupe.buffer.size": 8 << 20,
    }


def wait_until_up(bootstrap, brokers=1, alive=lambda: True, client=None):
    admin = AdminClient({"bootstrap.servers": bootstrap, "log_level": 0, **(client or {})})
    deadline = time.monotonic() + 180
    while time.monotonic() < deadline and alive():
        with contextlib.suppress(KafkaException):
            if len(admin.list_topics(timeout=1).brokers) >= brokers:
                return
        time.sleep(0.2)
    raise TimeoutError(f"Kafka did not come up on {bootstrap}")


class JavaCluster:
    """Brokers as local processes, which a test can stop and start.

    `configure(settings)` may change a node's settings; `format_options` go to the storage tool;
    `client` holds the librdkafka settings with which to reach the first listener.
    """

    def __init__(self, nodes=1, *, port=None, configure=None, format_options=(), client=None):
        self.java = ["java", "-Xmx768m", "-XX:+UseSerialGC", "-cp", jars()]
        self.ports = [port or free_port() for _ in range(nodes)]
        self.bootstrap = ",".join(f"127.0.0.1:{port}" for port in self.ports)
        self.configure, self.format_options, self.client = configure, format_options, client
        self.processes = {}

    def __enter__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="kafka-"))
        try:
            controllers = [free_port() for _ in self.ports]
            for node in range(len(self.ports)):
                self._format(node, controllers)
            self.start(*range(len(self.ports)))
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_):
        for node in list(self.processes):
            self.stop(node)
        shutil.rmtree(self.folder)

    def _format(self, node, controllers):
        chosen = settings(node, self.ports, controllers) | {"log.dirs": self.folder / str(node)}
        if self.configure:
            self.configure(chosen)
        file = self.folder / f"{node}.properties"
        file.write_text("".join(f"{key}={value}\n" for key, value in chosen.items()))
        tool = ["-XX:TieredStopAtLevel=1", "kafka.tools.StorageTool", "format", "--config", file]
        command = [*self.java, *tool, f"--cluster-id={CLUSTER_ID}", *self.format_options]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr

    def start(self, *nodes):
        for node in nodes:
            quiet = "-Dorg.slf4j.simpleLogger.defaultLogLevel=warn"
            command = [*self.java, quiet, "kafka.Kafka", self.folder / f"{node}.properties"]
            with (self.folder / f"{node}.log").open("a") as log:
                self.processes[node] = subprocess.Popen(command, stdout=log, stderr=log)
        try:
            wait_until_up(self.bootstrap, len(self.processes), self._alive, self.client)
        except TimeoutError as error:
            error.add_note((self.folder / f"{nodes[0]}.log").read_text()[-3000:])
            raise

    def stop(self, node, how=signal.SIGKILL):
        process = self.processes.pop(node)
        process.send_signal(how)
        process.wait()

    def _alive(self):
        return all(process.poll() is None for process in self.processes.values())


def docker_answers():
    if not shutil.which("docker"):
        return False
    return subprocess.run(["docker", "info"], capture_output=True).returncode == 0


@contextlib.contextmanager
def container(port):
    from testcontainers.core.container import DockerContainer

    kafka = DockerContainer(IMAGE).with_env("CLUSTER_ID", CLUSTER_ID)
    kafka.ports[f"{port}/tcp"] = ("127.0.0.1", port)
    for key, value in settings(0, [port], [29093], host="").items():
        kafka.with_env("KAFKA_" + key.upper().replace(".", "_"), str(value))
    with kafka:
        wait_until_up(f"127.0.0.1:{port}")
        yield f"127.0.0.1:{port}"


@contextlib.contextmanager
def broker(port=None):
    """The address of one broker. `DRIFTLINE_TEST_BROKERS` names one that is already running."""
    if running := os.environ.get("DRIFTLINE_TEST_BROKERS"):
        yield running
    elif docker_answers():
        with container(port or free_port()) as bootstrap:
            yield bootstrap
    else:
        with JavaCluster(port=port) as cluster:
            yield cluster.bootstrap


if __name__ == "__main__":
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with contextlib.suppress(KeyboardInterrupt), broker(9092) as address:
        print(f"Kafka is on {address}. Ctrl-C stops it and deletes its data.", flush=True)
        signal.pause()
