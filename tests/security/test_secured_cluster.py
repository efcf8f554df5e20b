import ssl
from urllib.request import urlopen

import pytest
from confluent_kafka.admin import AdminClient

from driftline.config import Events
from driftline.errors import ClusterError
from driftline.events.records.decoder import RecordDecoder, RegistryUnavailable
from driftline.streaming.probe import connect
from driftline.streaming.topics import offsets
from tests.config.pages import section, table
from tests.kafka.broker import free_port
from tests.kafka.topics import create_topic, eventually, publish, unique
from tests.monitoring.stack import get
from tests.onboarding.commands import check, driftline, payments
from tests.records.decoding import outcomes
from tests.records.registry import StandInRegistry
from tests.security.cluster import PASSWORD, USER, secured_cluster, self_signed, token_endpoint
from tests.streaming.pipelines import DRIFTLINE, Pipeline, Worker


@pytest.fixture(scope="module")
def cluster(kafka_jars, tmp_path_factory):
    with secured_cluster(tmp_path_factory.mktemp("tls")) as secured:
        yield secured


@pytest.mark.parametrize("mechanism", ["SCRAM-SHA-512", "PLAIN"])
def test_a_password_logs_in_over_tls(cluster, mechanism):
    assert connect(cluster.login(mechanism), timeout=30).brokers


def test_oauth_logs_in_and_a_refused_token_request_is_named(cluster):
    with token_endpoint() as url:
        oauth = {"method": "oidc", "client.id": USER, "token.endpoint.url": url}
        login = cluster.login("OAUTHBEARER") | {
            f"sasl.oauthbearer.{k}": v for k, v in oauth.items()
        }
        assert connect(login | {"sasl.oauthbearer.client.secret": PASSWORD}, timeout=30).brokers
        with pytest.raises(ClusterError, match="token"):
            connect(login | {"sasl.oauthbearer.client.secret": "wrong"})


@pytest.mark.parametrize(
    ("change", "says"),
    [
        ({"sasl.password": "wrong-horse"}, "refused the login"),
        ({"sasl.mechanism": "SCRAM-SHA-256"}, "sasl.mechanism"),
        ({"ssl.ca.location": None}, "not trusted. Set ssl.ca.location"),
        ({"security.protocol": "PLAINTEXT"}, "security.protocol"),
        ({"security.protocol": "SASL_PLAINTEXT"}, "security.protocol"),
        ({"security.protocol": "SSL"}, "security.protocol"),
    ],
)
def test_each_wrong_security_setting_is_named(cluster, change, says):
    settings = {name: value for name, value in (cluster.login() | change).items() if value}
    with pytest.raises(ClusterError, match=says) as caught:
        connect(settings)
    assert "horse" not in str(caught.value)


def test_check_prints_an_advertised_address_that_cannot_be_reached(cluster, tmp_path):
    config = (
        f'name = "p"\nkafka."bootstrap.servers" = "{cluster.misadvertised}"\nevents.topic = "t"'
    )
    report, error = check(tmp_path, config)
    assert error
    assert f"advertises the address {cluster.advertised}" in report
    assert "advertised.listeners" in report


def test_asking_for_a_topic_does_not_create_it_where_the_broker_would(cluster):
    topic = unique("misspelt")
    assert "does not exist" in driftline("init", "--brokers", cluster.open, "--topic", topic)[1]
    assert topic not in AdminClient({"bootstrap.servers": cluster.open}).list_topics().topics


def test_init_needs_only_read_and_check_names_each_missing_right(cluster, tmp_path, monkeypatch):
    topic = create_topic(cluster.open, unique("payments"))
    publish(cluster.open, topic, payments(300))
    options = [f"-X{name}={value}" for name, value in cluster.login().items()]
    init = "init", "--brokers", cluster.secure, "--topic", topic, "--label", "fraud", *options
    assert "may not see the topic" in driftline(*init)[1]
    cluster.grant("TOPIC", topic, "LITERAL", ["DESCRIBE"])
    assert "Grant this user Read" in driftline(*init)[1]
    cluster.grant("TOPIC", topic, "LITERAL", ["READ"])
    config, error = driftline(*init)
    assert error is None
    assert PASSWORD not in config

    monkeypatch.setenv("KAFKA_SASL_PASSWORD", PASSWORD)
    create_topic(cluster.open, f"{topic}.log")
    cluster.grant("TOPIC", f"{topic}.log", "LITERAL", ["READ"])
    report, error = check(tmp_path, config)
    assert error
    assert f"Cannot create {topic}." in report
    assert f"Delete and Write on the topic {topic}.log" in report
    assert f"Read on the consumer group {topic}.workers" in report


def test_a_registry_over_tls_is_trusted_by_its_authority(tmp_path):
    certificate, keystore = self_signed(tmp_path)
    tls = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    tls.load_cert_chain(keystore)
    source, record = Events(topic="t", format="json-schema"), b'\0\0\0\0\1{"a": 1}'
    with StandInRegistry(tls) as registry:
        registry.register("t-value", {"schema": "{}", "schemaType": "JSON"})
        with pytest.raises(RegistryUnavailable, match=r"ssl\.ca\.location"):
            outcomes(RecordDecoder(source, {"url": registry.url}), [record])
        trusting = {"url": registry.url, "ssl.ca.location": str(certificate)}
        assert outcomes(RecordDecoder(source, trusting), [record]) == [{"a": 1}]


def test_the_documented_acls_are_enough_for_a_worker_over_scram_and_tls(cluster, tmp_path):
    sections = {"kafka": cluster.login() | {"debug": "conf"}, "events": {"id": "id"}}
    sections |= {"labels": {"label": "fraud"}, "worker": {"snapshot_seconds": 0.5}}
    with Pipeline(cluster.open, tmp_path, **sections) as pipeline:
        names = {"EVENTS": pipeline.events, "LABELS": pipeline.labels, "NAME.": f"{pipeline.name}."}
        for kind, name, pattern, operations in table(section("security.md", "ACLs")):
            if kind == "Transactional id":
                assert "transactional" in pipeline.start().failure().lower()
            rights = operations.upper().split(", ")
            cluster.grant(kind.upper().replace(" ", "_"), names[name], pattern.upper(), rights)
        events = list(payments(200))
        publish(cluster.open, pipeline.events, [*events[:100], b"junk"])
        publish(cluster.open, pipeline.labels, events[:100])
        assert check(tmp_path, pipeline.config.read_text())[1] is None

        first, predictions = pipeline.start(), pipeline.reader("predictions")
        predictions.wait_for(100, 240)
        pipeline.reader("dead-letters").wait_for(1)
        admin = AdminClient({"bootstrap.servers": cluster.open})
        eventually(lambda: offsets(admin, f"{pipeline.name}.log", [0], earliest=True)[0] > 0)
        first.stop()

        publish(cluster.open, pipeline.events, events[100:])
        second = pipeline.start()
        assert [record["id"] for record in predictions.wait_for(200)] == [e["id"] for e in events]
        for command in "status", "explain":
            assert driftline(command, pipeline.config)[1] is None
        port = free_port()
        command = [*DRIFTLINE, "exporter", pipeline.config, "--port", str(port)]
        pipeline.workers.append(exporter := Worker(command, tmp_path / "exporter.log"))
        eventually(lambda: "Serving" in exporter.said())
        eventually(lambda: b"majority" in urlopen(f"http://127.0.0.1:{port}/metrics").read(), 30)
        assert "authorization" not in exporter.said().lower()
        second.stop()
        assert PASSWORD not in first.said() + second.said()

        cluster.grant("GROUP", names["NAME."], "PREFIXED", ["DELETE"])
        assert driftline("reset", pipeline.config, "--yes")[1] is None


def test_a_log_that_cannot_be_trimmed_is_said_and_exported_until_it_can(cluster, tmp_path):
    sections = {"kafka": cluster.login(), "worker": {"snapshot_seconds": 0.5}}
    with Pipeline(cluster.open, tmp_path, **sections) as pipeline:
        cluster.grant("TOPIC", pipeline.name, "PREFIXED", ["CREATE", "READ", "WRITE"])
        cluster.grant("GROUP", pipeline.name, "PREFIXED", ["READ"])
        cluster.grant("TRANSACTIONAL_ID", pipeline.name, "PREFIXED", ["WRITE"])
        publish(cluster.open, pipeline.events, [{"label": 1}] * 10)
        worker, port = pipeline.start(), free_port()
        command = [*DRIFTLINE, "exporter", pipeline.config, "--port", str(port)]
        pipeline.workers.append(Worker(command, tmp_path / "exporter.log"))

        def exported(count):
            line = f'driftline_untrimmed_slots{{pipeline="{pipeline.name}"}} {count}'
            return line in (get(f"http://127.0.0.1:{port}/metrics") or "")

        eventually(lambda: exported(1), 240)
        assert "log cannot be trimmed" in worker.said()
        cluster.grant("TOPIC", pipeline.name, "PREFIXED", ["DELETE"])
        eventually(lambda: exported(0))
