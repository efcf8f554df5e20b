import json
import tomllib
from types import SimpleNamespace

from confluent_kafka import Message

from driftline.streaming.onboarding import draft


def test_init_declares_pure_fields_and_codes_and_leaves_a_mixed_field_undeclared(monkeypatch):
    events = [
        {"x": n % 7, "sim": 2**62 + n % 2, "age": n % 9 if n else "unknown", "day": 19_700}
        for n in range(100)
    ]
    records = [Message("t", 0, n, value=json.dumps(e).encode()) for n, e in enumerate(events)]
    monkeypatch.setattr(draft, "connect", lambda *_: None)
    monkeypatch.setattr(draft, "TopicReader", lambda *_: SimpleNamespace(latest=lambda _: records))
    empty = SimpleNamespace(values={}, lines=list)
    roles = dict.fromkeys(["labels_topic", "label", "id", "key"])
    request = draft.Request(kafka=empty, registry=empty, topic="t", sample=100, **roles)
    text = draft.draft_config(request)
    drafted = tomllib.loads(text)["events"]
    assert drafted["types"] == {"x": "numeric", "sim": "categorical"}
    assert drafted["exclude"] == ["day"]
    assert '# "age" holds numbers and text' in text
