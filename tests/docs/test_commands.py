"""Each `driftline` command that a page shows, run on the files and topics that it speaks of."""

import re
import shlex
import shutil
import tomllib
from itertools import pairwise

import pytest

from tests.backtest.running import driftline, generate
from tests.docs.markdown import PAGES, ROOT, blocks
from tests.kafka.topics import Reader, eventually, unique
from tests.streaming.pipelines import DRIFTLINE, Worker

DOCUMENTED_BROKER = "localhost:9092"
ON_KAFKA = {"replay", "init", "check", "run", "exporter", "status", "explain", "reset"}
EVENTS = 1000


def shown():
    """Leaves out those for a secured cluster, which tests/config parses."""
    shell = "".join(block for page in PAGES for block in blocks(page, "sh")).replace("\\\n", "")
    lines = re.findall(r"^(?:\.venv/bin/)?driftline .*", shell, re.M)
    words = (tuple(shlex.split(line, comments=True)[1:]) for line in lines)
    return list(dict.fromkeys(w for w in words if "example.com" not in " ".join(w)))


def needs_kafka(words):
    return words[0] in ON_KAFKA or "--topic" in words


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shown")
    generate(folder / "payments.csv", "payments", EVENTS)
    generate(folder / "events.csv", "payments", 3 * EVENTS, "--labels-out", folder / "labels.csv")
    for block in (block for page in PAGES for block in blocks(page, "toml")):
        if named := re.match(r"# (\S+\.toml)\n", block):
            (folder / named[1]).write_text(block)
    return folder


@pytest.fixture
def folder(files, tmp_path, monkeypatch):
    monkeypatch.chdir(shutil.copytree(files, tmp_path, dirs_exist_ok=True))
    return tmp_path


@pytest.fixture(scope="module")
def stand_ins(kafka, files):
    """What takes the place of the docs' broker and topics. Also drafts `payments.toml`."""
    payments, chargebacks = unique("payments"), unique("chargebacks")
    fill = "generate", "card-payments", "--events", EVENTS, "--brokers", kafka, "--topic"
    succeed(*fill, payments)
    succeed(*fill, unique("unlabelled"), "--labels-topic", chargebacks, "--chargebacks")
    config = succeed("init", "--brokers", kafka, "--topic", payments, "--label", "fraud")
    (files / "payments.toml").write_text(config)
    topics = {"payments": payments, "chargebacks": chargebacks}
    return {
        DOCUMENTED_BROKER: kafka,
        **topics,
        "cards": unique("cards"),
        "disputes": unique("disputes"),
    }


def succeed(*words):
    result = driftline(*words)
    assert result.exit_code == 0, result.output
    return result.stdout


def run_until(words, folder, working):
    """Run a command that has no end, and stop it once it is seen to work."""
    command = Worker([*DRIFTLINE, *words], folder / "said.log")
    try:
        eventually(lambda: command.process.poll() is not None or working(command), 240)
        command.stop()
    finally:
        command.kill()


def finish(words, folder):
    """Run a command that ends, and see that it leaves what it names."""
    arguments = words[: words.index(">")] if ">" in words else words
    output = succeed(*arguments)
    if ">" in words:
        (folder / words[-1]).write_text(output)
    for option, value in pairwise(words):
        if option in (">", "--out", "--labels-out", "--report", "--predictions"):
            assert (folder / value).stat().st_size


@pytest.mark.parametrize("words", [w for w in shown() if not needs_kafka(w)], ids=" ".join)
def test_a_command_on_files_works(words, folder):
    if words[0] == "demo":
        words += ("--seconds", "1")
    if words[0] == "experiment" and len(words) > 1:
        words += ("--runs", "2")
    finish(words, folder)


@pytest.mark.parametrize("words", list(filter(needs_kafka, shown())), ids=" ".join)
def test_a_command_on_kafka_works(words, kafka, stand_ins, folder, monkeypatch):
    monkeypatch.setenv("DRIFTLINE_PORT", "0")
    name, topic = words[0], stand_ins["payments"]
    words = words[:2] + tuple(stand_ins.get(word, word) for word in words[2:])
    if name in ("run", "status", "explain"):
        predictions = Reader(kafka, f"{topic}.predictions")
        run_until(
            words if name == "run" else ("run", "payments.toml"),
            folder,
            lambda worker: worker.slots() and predictions.wait_for(EVENTS),
        )
    if name == "exporter":
        run_until(words, folder, lambda exporter: "Serving" in exporter.said())
    elif name == "generate" and "--events" not in words:
        events = Reader(kafka, topic)
        before = len(events.everything())
        run_until(words, folder, lambda _: len(events.poll()) > before)
    elif name != "run":
        finish(words, folder)


def test_the_walk_through_shows_the_config_that_its_commands_draft(kafka):
    page, topic = ROOT / "docs" / "attach.md", unique("payments")
    init, fill = (
        shlex.split(block.splitlines()[0].partition(">")[0]) for block in blocks(page, "sh")[:2]
    )
    own = {DOCUMENTED_BROKER: kafka, "payments": topic}
    _, draft = (succeed(*(own.get(word, word) for word in words[1:])) for words in (fill, init))
    draft = draft.replace(topic, "payments").replace(kafka, DOCUMENTED_BROKER)
    assert tomllib.loads(draft) == tomllib.loads(blocks(page, "toml")[0])
