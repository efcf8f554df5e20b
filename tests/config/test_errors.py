import pytest

from driftline.config import load_config
from driftline.errors import ConfigError

HEAD = 'name = "p"\nkafka.bootstrap.servers = "localhost:9092"\n'
EVENTS = HEAD + '[events]\ntopic = "t"\n'
LABELS = EVENTS + 'id = "id"\n[labels]\ntopic = "l"\n'


@pytest.fixture
def load(tmp_path):
    def load(text):
        (tmp_path / "p.toml").write_text(text, encoding="utf-8")
        return load_config(tmp_path / "p.toml")

    return load


@pytest.mark.parametrize(
    ("text", "says"),
    [
        ("name = ", "not valid TOML"),
        (HEAD, "events is missing"),
        (HEAD + "[events]", "events.topic is missing"),
        ('name = "p"\nevents.topic = "t"', '"bootstrap.servers"'),
        (EVENTS.replace('"p"', '"my pipeline"'), "name: "),
        (EVENTS + 'lable = "y"', "events.lable is not a setting. Did you mean 'label'?"),
        (EVENTS + "[workers]", "workers is not a setting. Did you mean 'worker'?"),
        (EVENTS + 'format = "xml"', "events.format: 'xml' is not one of json, avro"),
        (EVENTS + 'exclude = "id"', "events.exclude: Expected `array`"),
        (EVENTS + 'types.a = "number"', "not one of numeric or categorical"),
        (EVENTS + 'label = "${NOT_SET_ANYWHERE}"', "events.label: the environment variable"),
        (EVENTS + "[worker]\nport = 70000", "worker.port: "),
        (EVENTS + '[[learners]]\ntype = "auto"', "events.label is missing"),
        (EVENTS + 'label = "y"\n[learners]\ntype = "auto"', "[[learners]]"),
        (EVENTS + 'label = "y"\n' + '[[learners]]\ntype = "mrl"\n' * 2, "two are called 'mrl'"),
        (EVENTS + "[decision]\nthreshold = 0.2", "decision.positive is missing"),
        (EVENTS.replace('"t"', '"p.predictions"'), "would write to p.predictions"),
        (EVENTS + '[labels]\ntopic = "l"\nvalue = true', "events.id is missing"),
        (LABELS, "labels.label: name the field"),
        (LABELS + 'label = "y"\nvalue = true', "labels.label: name the field"),
        (LABELS + 'value = true\ndeadline = "a month"', "labels.deadline: 'a month' is not a"),
        (LABELS + 'value = true\nkey = "k"', "events.key is missing"),
    ],
    ids=lambda text: "" if "=" in text else text,
)
def test_a_mistake_is_named_by_its_key(load, text, says):
    with pytest.raises(ConfigError) as caught:
        load(text)
    assert says in str(caught.value)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(ConfigError, match=r"absent\.toml: No such file"):
        load_config(tmp_path / "absent.toml")


def test_variables_come_from_the_environment_and_secrets_stay_out_of_the_repr(load, monkeypatch):
    monkeypatch.setenv("SECRET", "hunter2")
    text = '\ufeffkafka.sasl.password = "${SECRET}"\n' + EVENTS
    config = load(text + '[worker]\nport = "${NOT_SET_ANYWHERE:-8000}"')
    assert (config.kafka["sasl.password"], config.worker.port) == ("hunter2", 8000)
    assert "hunter2" not in repr(config)


def test_labels_take_the_events_id_and_key_and_keep_their_json_type(load):
    labels = load(
        LABELS.replace("[labels]", 'key = "k"\n[labels]') + 'value = "1"\ndefault = 0'
    ).labels
    assert (labels.id, labels.key, labels.value, labels.default) == ("id", "k", "1", 0)
    assert labels.at_maturity
