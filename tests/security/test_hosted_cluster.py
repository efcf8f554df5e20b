"""Apache Kafka with two plug-ins that make it act like Amazon MSK: a topic policy, and IAM tokens.

Nothing here reaches AWS. The credentials are made up, and the instance metadata lookup is off.
"""

import base64
import datetime
import os
import subprocess
import sys
import threading
import time
from pathlib import Path
from types import SimpleNamespace

import pytest
from aws_msk_iam_sasl_signer import MSKAuthTokenProvider
from botocore.session import Session
from confluent_kafka.admin import AdminClient, ConfigResource

from driftline.config import load_config
from driftline.errors import ClusterError, ConfigError
from driftline.streaming import clients, msk, topics
from driftline.streaming.probe import connect
from driftline.streaming.worker import run_worker
from tests.kafka.broker import JavaCluster, free_port
from tests.kafka.topics import eventually, publish, unique
from tests.monitoring.stack import get, program
from tests.onboarding.commands import check, driftline, payments
from tests.security.cluster import LOGINS, self_signed
from tests.streaming.pipelines import DRIFTLINE, Pipeline, Worker


@pytest.fixture(scope="module")
def cluster(kafka_jars, tmp_path_factory):
    folder, address = tmp_path_factory.mktemp("hosted"), f"127.0.0.1:{free_port()}"
    sources = Path(__file__).with_name("hosted").glob("*.java")
    compiler = program("javac"), "-proc:none", "-cp", kafka_jars, "-d", folder
    subprocess.run([*compiler, *sources], check=True)
    certificate, keystore = self_signed(folder)

    def configure(settings):
        for name in "listeners", "advertised.listeners":
            settings[name] += f",IAM://{address}"
        settings["listener.security.protocol.map"] += ",IAM:SASL_SSL"
        settings |= {"ssl.keystore.type": "PEM", "ssl.keystore.location": keystore}
        settings["sasl.enabled.mechanisms"] = "OAUTHBEARER"
        sasl = "listener.name.iam.oauthbearer"
        settings[f"{sasl}.sasl.server.callback.handler.class"] = "IamLogin"
        settings[f"{sasl}.connections.max.reauth.ms"] = 3_600_000
        settings[f"{sasl}.sasl.jaas.config"] = (
            f"{LOGINS}.oauthbearer.OAuthBearerLoginModule required "
            'unsecuredLoginStringClaim_sub="broker";'
        )
        settings["create.topic.policy.class.name"] = "TopicPolicy"

    broker = JavaCluster(configure=configure)
    broker.java[-1] += f"{os.pathsep}{folder}"
    login = {"bootstrap.servers": address, "ssl.ca.location": str(certificate)}
    with broker:
        yield SimpleNamespace(open=broker.bootstrap, iam=login | {"sasl.mechanism": "AWS_MSK_IAM"})


@pytest.fixture(autouse=True)
def made_up_credentials(monkeypatch):
    for name in [name for name in os.environ if name.startswith("AWS_")]:
        monkeypatch.delenv(name)
    monkeypatch.setenv("AWS_EC2_METADATA_DISABLED", "true")
    monkeypatch.setenv("AWS_CONFIG_FILE", os.devnull)
    monkeypatch.setenv("AWS_SHARED_CREDENTIALS_FILE", os.devnull)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "FAKEKEY")
    monkeypatch.setenv("AWS_SECRET_ACCESS_KEY", "fake-secret")
    monkeypatch.setenv("AWS_REGION", "eu-west-1")
    msk._provider.cache_clear()


def under_policy(kind, cluster, folder, **sections):
    live = Pipeline(cluster.open, folder, **sections)
    live.name = live.document["name"] = unique(kind)
    return live


def settings_of(admin, topic):
    resource = ConfigResource(ConfigResource.Type.TOPIC, topic)
    found = admin.describe_configs([resource])[resource].result()
    return {name: entry.value for name, entry in found.items() if entry.source == 1}


@pytest.mark.parametrize(
    ("kind", "refused"),
    [
        ("lenient", ""),
        ("fixed-segments", "segment.bytes"),
        ("serverless", "delete.retention.ms, min.cleanable.dirty.ratio, segment.bytes, segment.ms"),
    ],
)
def test_topics_get_every_setting_but_the_optional_ones_that_are_refused(
    cluster, tmp_path, kind, refused
):
    live, admin = under_policy(kind, cluster, tmp_path), clients.admin(cluster.iam)
    report, error = check(tmp_path, live.config.read_text())
    assert error is None
    assert f"refuses {refused}," in " ".join(report.split()) if refused else "refuses" not in report
    assert live.partition_count(f"{live.name}.log") == 0

    topics.create_topics(admin, config := load_config(live.config))
    for spec in topics.own_topics(config).values():
        allowed = {k: v for k, v in spec.optional.items() if k not in refused.split(", ")}
        assert settings_of(admin, spec.name) == spec.required | allowed
    log = settings_of(admin, config.topic("log"))
    assert (log["retention.ms"], log["retention.bytes"]) == ("-1", "-1")
    assert settings_of(admin, config.topic("state"))["cleanup.policy"] == "compact"


def test_topics_are_created_where_a_dry_run_passes_what_a_real_one_refuses(cluster, tmp_path):
    class Credulous(AdminClient):
        def create_topics(self, wanted, validate_only, **options):
            if validate_only:
                wanted[0].config = {}
            return super().create_topics(wanted, validate_only=validate_only, **options)

    config = load_config(under_policy("serverless", cluster, tmp_path).config)
    topics.create_topics(admin := Credulous({"bootstrap.servers": cluster.open}), config)
    assert settings_of(admin, config.topic("log")) == topics.own_topics(config)["log"].required


@pytest.mark.parametrize(("kind", "needs"), [("finite", "retention.ms=-1"), ("narrow", "3 partit")])
def test_check_and_run_agree_on_a_topic_that_cannot_be_had(cluster, tmp_path, kind, needs):
    with under_policy(kind, cluster, tmp_path) as live:
        report, error = check(tmp_path, live.config.read_text())
        assert error
        for said in " ".join(report.split()), live.start().failure():
            assert f"Cannot create {live.name}.log" in said
            assert needs in said
            assert "Grant" not in said
        assert live.partition_count(f"{live.name}.log") == 0


def test_every_command_works_with_an_iam_login_on_a_serverless_cluster(cluster, tmp_path):
    sections = {"kafka": cluster.iam, "events": {"id": "id"}, "labels": {"label": "fraud"}}
    with under_policy("serverless", cluster, tmp_path, **sections) as live:
        for topic in live.events, live.labels:
            publish(cluster.open, topic, payments(200))
        options = [f"-X{name}={value}" for name, value in cluster.iam.items()]
        address = cluster.iam["bootstrap.servers"]
        config, error = driftline("init", "--brokers", address, "--topic", live.events, *options)
        assert error is None
        assert check(tmp_path, config)[1] is None

        worker, port = live.start(), free_port()
        command = [*DRIFTLINE, "exporter", live.config, "--port", str(port)]
        live.workers.append(exporter := Worker(command, tmp_path / "exporter.log"))
        live.reader("predictions").wait_for(200, 240)
        eventually(lambda: "majority" in (get(f"http://127.0.0.1:{port}/metrics") or ""))
        worker.stop()
        exporter.stop()

        feed = "sea", "--events", 5, "--topic", unique("sea"), "--config", live.config
        for words in ("generate", *feed), ("status", live.config), ("reset", live.config, "--yes"):
            assert driftline(*words)[1] is None


def test_a_client_that_is_never_polled_outlives_its_token(cluster, monkeypatch):
    monkeypatch.setattr(MSKAuthTokenProvider, "DEFAULT_TOKEN_EXPIRY_SECONDS", 4)
    admin = clients.admin(cluster.iam)
    assert admin.list_topics(timeout=30).brokers
    time.sleep(5)
    assert admin.list_topics(timeout=30).brokers


def test_a_token_reaches_no_log(cluster, caplog):
    with caplog.at_level("DEBUG", "driftline"):
        admin = clients.admin(cluster.iam | {"debug": "all"})
        admin.list_topics(timeout=30)
        admin.poll(0.1)
    assert "OAUTHBEARER authentication successful" in caplog.text
    assert base64.b64encode(b"https://kafka.e").decode() not in caplog.text


def test_fixed_keys_are_read_again_and_a_role_session_is_kept(cluster, monkeypatch):
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "OLDKEY")
    with pytest.raises(ClusterError, match="refused the login"):
        connect(cluster.iam)
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "FAKEKEY")
    tomorrow = datetime.datetime.now(datetime.UTC) + datetime.timedelta(days=1)
    monkeypatch.setenv("AWS_CREDENTIAL_EXPIRATION", tomorrow.isoformat())
    assert connect(cluster.iam, timeout=30).brokers
    monkeypatch.setenv("AWS_ACCESS_KEY_ID", "OTHERSESSION")
    assert connect(cluster.iam, timeout=30).brokers


def test_missing_credentials_stop_a_start_but_not_a_running_worker(
    cluster, tmp_path, monkeypatch, caplog
):
    def lose_credentials(_):
        outage.setattr(Session, "get_credentials", lambda _: None)

    stop = threading.Event()
    with (
        Pipeline(cluster.open, tmp_path, kafka=cluster.iam) as live,
        monkeypatch.context() as outage,
    ):
        live.document["worker"]["state_dir"] = str(tmp_path)
        monkeypatch.setattr("driftline.streaming.worker.compile_kernels", lose_credentials)
        worker = threading.Thread(target=run_worker, args=[load_config(live.config), stop])
        worker.start()
        try:
            eventually(lambda: "Trying again" in caplog.text, 60)
            with pytest.raises(ClusterError, match=r"Unable to locate credentials.*AWS_PROFILE"):
                connect(cluster.iam)
            outage.undo()
            eventually(lambda: live.partition_count(f"{live.name}.log"), 60)
        finally:
            stop.set()
            worker.join()


@pytest.mark.parametrize(
    ("servers", "region"),
    [
        ("b-1.shop.a1b2c3.c2.kafka.us-east-2.amazonaws.com:9098,other:9098", "us-east-2"),
        ("boot-a1b2c3.c1.kafka-serverless.ap-south-1.amazonaws.com:9098", "ap-south-1"),
        ("b-1.shop.a1b2c3.c2.kafka.cn-north-1.amazonaws.com.cn:9098", "cn-north-1"),
        ("kafka.example.com:9098", "eu-west-1"),
    ],
)
def test_the_region_is_the_clusters_own_or_else_the_environments(servers, region):
    assert msk.region(servers) == region


def test_what_an_iam_login_lacks_is_named(cluster, monkeypatch):
    with pytest.raises(ConfigError, match='needs "SASL_SSL"'):
        connect(cluster.iam | {"security.protocol": "SASL_PLAINTEXT"})
    monkeypatch.setitem(sys.modules, "aws_msk_iam_sasl_signer", None)
    with pytest.raises(ConfigError, match=r"pip install '\.\[msk\]'"):
        connect(cluster.iam)
    monkeypatch.delenv("AWS_REGION")
    with pytest.raises(ConfigError, match="Export AWS_REGION"):
        connect(cluster.iam)
